"""Finds the Python functions that YAML files name."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from headwater.errors import UsageError, describe


def import_function(root: Path, reference: str) -> Any:
    """`include.shop:fetch` is the function `fetch` in the project's include/shop.py."""
    module, _, name = reference.partition(":")
    if not module or not name:
        raise UsageError(f"cannot import '{reference}'. Write it as module:function.")
    if str(root) not in sys.path:
        sys.path.append(str(root))
    try:
        return getattr(import_module(module), name)
    except Exception as error:  # the module is the user's, and may raise anything
        raise UsageError(f"cannot import '{reference}': {describe(error)}") from error
