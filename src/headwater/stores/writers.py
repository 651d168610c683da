"""Whether a file on this machine is still being written."""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

_FORGOTTEN_AFTER_SECONDS = 600
"""A program that has a file open, but has not written to it for this long, is taken to be done with it."""


def being_written(files: Collection[Path], quiet_seconds: float) -> set[Path]:
    """Waits until each has been left alone for that long. Returns those that were not, or are open for writing."""
    before = _stats(files)
    ages = {file: time.time() - stat.st_ctime for file, stat in before.items()}
    # Renaming a file or setting its time moves only its change time, and is the last thing that a copy tool does.
    waits = [
        quiet_seconds - max(ages[file], 0) for file, stat in before.items() if stat.st_ctime_ns == stat.st_mtime_ns
    ]
    time.sleep(max([0, *waits]))
    recent = {file for file, age in ages.items() if age < _FORGOTTEN_AFTER_SECONDS}
    opened = _open_for_writing() if recent else set()
    changed = {
        file for file, stat in _stats(files).items() if file in before and _version(stat) != _version(before[file])
    }
    return changed | {file for file in recent if os.path.realpath(file) in opened}


def _stats(files: Collection[Path]) -> dict[Path, os.stat_result]:
    found = {}
    for file in files:
        with suppress(FileNotFoundError):
            found[file] = file.stat()
    return found


def _version(stat: os.stat_result) -> tuple[int, int]:
    return stat.st_size, stat.st_mtime_ns


def _open_for_writing() -> set[str]:
    """Only Linux tells, and only of the processes that this user may look at."""
    import psutil

    opened = (file for process in psutil.process_iter(["open_files"]) for file in process.info["open_files"] or ())
    return {file.path for file in opened if getattr(file, "mode", "r") != "r"}
