"""Folders of files: the inbox and the stage."""

import io
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, ClassVar, Protocol, TextIO
from uuid import uuid4


@dataclass(frozen=True)
class Entry:
    name: str
    size: int
    saved_at: datetime
    stamp: str | None = field(default=None, compare=False)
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
        """The file or a copy of it on this machine, for one too large to `read`. Raises FileNotFoundError."""

    def write(self, name: str, content: bytes | Path) -> None:
        """Replaces the file whole: no reader sees part of it."""


def is_finished_file(name: str) -> bool:
    """Editors, browsers and copy tools keep their unfinished work under names like these.

    >>> [is_finished_file(name) for name in ("fx/ecb.csv", "fx/~$ecb.xlsx", "fx/ecb.csv.part", ".git/HEAD")]
    [True, False, False, False]
    """
    is_hidden = any(part.startswith((".", "~$")) for part in name.split("/"))
    return not is_hidden and not name.lower().endswith(
        (".part", ".tmp", ".crdownload", "~", "thumbs.db", "desktop.ini")
    )


@dataclass(frozen=True)
class LocalFolder:
    times_every_write: ClassVar[bool] = False  # archives and `cp -p` set any time they like
    root: Path

    def entries(self, prefix: str = "") -> list[Entry]:
        found = []
        for path in sorted((self.root / prefix).rglob("*")):
            name = path.relative_to(self.root).as_posix()
            if is_finished_file(name) and path.is_file():
                stat = path.stat()
                found.append(Entry(name, stat.st_size, datetime.fromtimestamp(stat.st_mtime, UTC), _stamp(stat)))
        return found

    def read(self, name: str) -> bytes:
        return (self.root / name).read_bytes()

    @contextmanager
    def local(self, name: str) -> Iterator[Path]:
        yield (self.root / name).resolve(strict=True)

    def write(self, name: str, content: bytes | Path) -> None:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{uuid4().hex}.part")
        try:
            if isinstance(content, Path):
                shutil.copyfile(content, draft)
            else:
                draft.write_bytes(content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _stamp(stat: os.stat_result) -> str | None:
    """No program can set a file's change time. But two writes within one tick of its clock get the same."""
    tick_seconds = 0.05 if stat.st_ctime_ns % 10**9 else 2.5
    is_settled = time.time() - stat.st_ctime > tick_seconds
    return f"{stat.st_ino}:{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}" if is_settled else None


def open_text(file: BinaryIO) -> TextIO:
    """Text as people save it: UTF-8, UTF-16 with its mark, or Windows-1252. Line ends stay as they are.

    A file may be larger than memory, so its first block that is not ASCII stands for it.
    """
    from bs4 import UnicodeDammit

    blocks = iter(lambda: file.read(2**20) + file.readline(2**20), b"")
    sample = next((each + b" " * (len(each) % 2) for each in blocks if not each.isascii()), b" ")
    encoding = UnicodeDammit(sample, user_encodings=["utf-8", "windows-1252"]).original_encoding
    file.seek(0)
    text = io.TextIOWrapper(file, encoding, errors="replace", newline="")
    if text.read(1) != "\N{BYTE ORDER MARK}":
        text.seek(0)
    return text


def decode(content: bytes) -> str:
    r"""
    >>> decode(b"Soci\xe9t\xe9") == decode("Société".encode("utf-16")) == "Société"
    True
    """
    return open_text(io.BytesIO(content)).read()
