"""Runs the project's own Python: the functions that YAML files name, and models."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from headwater.errors import UsageError, describe

_opened_by_model: ContextVar[set[Path] | None] = ContextVar("opened_by_model", default=None)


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
def running_a_model(root: Path) -> Iterator[set[Path]]:
    """Yields a set, which gets each file that the model opens for reading through Python."""
    _make_importable(root)
    _watch_opened_files()
    token = _opened_by_model.set(opened := set[Path]())
    try:
        yield opened
    finally:
        _opened_by_model.reset(token)


def is_in_model() -> bool:
    return _opened_by_model.get() is not None


@cache
def _watch_opened_files() -> None:
    """A hook cannot be removed, so a process adds it once."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (opened := _opened_by_model.get()) is not None:
            file, _, flags = arguments
            if not isinstance(file, int) and not flags & (os.O_WRONLY | os.O_RDWR):
                opened.add(Path(os.fsdecode(file)).resolve())

    sys.addaudithook(note)


def _make_importable(root: Path) -> None:
    if str(root) not in sys.path:
        sys.path.append(str(root))
