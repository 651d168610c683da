"""Files on this machine: which to pass over, which form of Unicode they have, and how to replace one."""

import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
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
    """Yields each file below the folder, in no order, with its name from the root."""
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


def is_writable(path: Path) -> bool:
    """Returns whether this user may change the file or make it, and make others beside it."""
    folder = next(each for each in path.absolute().parents if each.exists())
    return os.access(folder, os.W_OK) and (not path.exists() or os.access(path, os.W_OK))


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


def unicode_form(start: bytes) -> str:
    """UTF-8, unless a file's first four bytes are those of UTF-16 or UTF-32."""
    return json.detect_encoding(start)
