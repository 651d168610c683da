"""Files on this machine: which to pass over, how to read their text, and how to replace one."""

import io
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TextIO
from uuid import uuid4

_HIDDEN = (".", "~$")
_UNFINISHED = (".part", ".tmp", ".crdownload", "~", "thumbs.db", "desktop.ini")


def is_finished_file(name: str) -> bool:
    """Editors, browsers and copy tools keep their unfinished work under names like these.

    >>> [is_finished_file(name) for name in ("fx/ecb.csv", "fx/~$ecb.xlsx", "fx/ecb.csv.part", ".git/HEAD")]
    [True, False, False, False]
    """
    is_hidden = any(part.startswith(_HIDDEN) for part in name.split("/"))
    return not is_hidden and not name.lower().endswith(_UNFINISHED)


def finished_files(root: Path, folder: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Each one below the folder, in no order, with its name from the root."""
    try:
        entries = list(os.scandir(root / folder))
    except (FileNotFoundError, NotADirectoryError):
        return
    prefix = "".join(f"{part}/" for part in (root / folder).relative_to(root).parts)
    for entry in entries:
        if entry.name.startswith(_HIDDEN):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from finished_files(root, prefix + entry.name)
        elif entry.is_file() and not entry.name.lower().endswith(_UNFINISHED):
            yield prefix + entry.name, entry


def write_whole(path: Path, content: bytes | Path) -> None:
    """No reader sees part of the file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid4().hex}.part")
    try:
        if isinstance(content, Path):
            shutil.copyfile(content, partial)
        else:
            partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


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
