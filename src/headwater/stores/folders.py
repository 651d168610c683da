"""Folders of files: the inbox, the stage and exports."""

import os
import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol
from uuid import uuid4

from headwater.files import finished_files, write_whole
from headwater.stores.writers import being_written


class Entry(NamedTuple):
    name: str
    size: int
    saved_at: datetime
    stamp: str | None = None
    """If there is one, it changes whenever the content does."""


class Folder(Protocol):
    """Names are relative to the folder, and use `/`."""

    times_every_write: ClassVar[bool]
    """Whether a file whose time is the same is sure to have the same content."""

    def entries(self, prefix: str = "") -> list[Entry]:
        """Every file below the subfolder `prefix`, by name, but for hidden and half-written ones."""

    def read(self, name: str) -> bytes:
        """Raises FileNotFoundError."""

    def local(self, name: str) -> AbstractContextManager[Path]:
        """Returns the file or a copy of it on this machine, for one too large to `read`. Raises FileNotFoundError."""

    def write(self, name: str, content: bytes | Path) -> None:
        """Replaces the file whole: no reader sees part of it."""

    def delete(self, name: str) -> None:
        """Does nothing if the file is not there."""

    def being_written(self, names: Collection[str], quiet_seconds: float) -> set[str]:
        """It may wait that long to tell."""


@dataclass(frozen=True)
class LocalFolder:
    times_every_write: ClassVar[bool] = False  # archives and `cp -p` set any time they like
    root: Path

    def entries(self, prefix: str = "") -> list[Entry]:
        found, listed_at = [], time.time()
        for name, file in finished_files(self.root, prefix):
            with suppress(FileNotFoundError):
                stat = file.stat()
                saved_at = datetime.fromtimestamp(stat.st_mtime, UTC)
                found.append(Entry(name, stat.st_size, saved_at, _stamp(stat, listed_at)))
        return sorted(found)

    def read(self, name: str) -> bytes:
        return (self.root / name).read_bytes()

    @contextmanager
    def local(self, name: str) -> Iterator[Path]:
        (file := self.root / name).stat()  # raises if it is not there
        yield file

    def write(self, name: str, content: bytes | Path) -> None:
        write_whole(self.root / name, content)

    def delete(self, name: str) -> None:
        (file := self.root / name).unlink(missing_ok=True)
        if file.parent != self.root:
            with suppress(OSError):  # it has other files
                file.parent.rmdir()

    def link(self, name: str, target: str) -> None:
        """Moves the link in one step, whatever it pointed to before."""
        if (self.root / name).is_dir() and not (self.root / name).is_symlink():  # a copy has followed the link
            (self.root / name).rename(self.root / f"{name}.replaced-{uuid4().hex[:8]}")
        (draft := self.root / f".{uuid4().hex}.part").symlink_to(target)
        draft.replace(self.root / name)

    def target_of(self, link: str) -> str | None:
        return str((self.root / link).readlink()) if (self.root / link).is_symlink() else None

    def being_written(self, names: Collection[str], quiet_seconds: float) -> set[str]:
        busy = being_written([self.root / name for name in names], quiet_seconds)
        return {name for name in names if self.root / name in busy}


def _stamp(stat: os.stat_result, now: float) -> str | None:
    """No program can set a file's change time. But two writes within one tick of its clock get the same."""
    tick_seconds = 0.05 if stat.st_ctime_ns % 10**9 else 2.5
    if abs(now - stat.st_ctime) <= tick_seconds:
        return None
    return f"{stat.st_ino}:{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"
