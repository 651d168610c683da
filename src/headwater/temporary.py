"""Temporary folders. They hold users' rows, so one that a killed process has left behind is deleted by the next."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

_PREFIX = "headwater-temporary-"


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Only this user can read the folder. A lock on it shows that it is in use, and ends with the process."""
    _delete_abandoned_folders_once()
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as folder, _locked(Path(folder), fcntl.LOCK_SH):
        yield Path(folder)


def delete_abandoned_folders() -> None:
    """Passes over a folder that is in use, or that belongs to another user."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError), _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            # An empty folder may be one that its process has just made, and is about to lock.
            if any(folder.iterdir()):
                shutil.rmtree(folder)


_delete_abandoned_folders_once = cache(delete_abandoned_folders)


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)
