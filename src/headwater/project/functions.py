"""Runs the project's own Python: the functions that YAML files name, and models."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from typing import Any

from headwater.errors import UsageError, describe

is_in_model = ContextVar("is_in_model", default=False)


def import_function(root: Path, reference: str) -> Any:
    """`include.shop:fetch` is the function `fetch` in the project's include/shop.py."""
    module, _, name = reference.partition(":")
    if not module or not name:
        raise UsageError(f"cannot import '{reference}'. Write it as module:function.")
    _make_importable(root)
    try:
        return getattr(import_module(module), name)
    except Exception as error:  # the module is the user's, and may raise anything
        raise UsageError(f"cannot import '{reference}': {describe(error)}") from error


@contextmanager
def running_a_model(root: Path) -> Iterator[None]:
    _make_importable(root)
    token = is_in_model.set(True)
    try:
        yield
    finally:
        is_in_model.reset(token)


def _make_importable(root: Path) -> None:
    if str(root) not in sys.path:
        sys.path.append(str(root))
