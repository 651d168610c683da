"""A copy into the inbox that stalls leaves a file that is cut short, most likely in the middle of a row."""

import codecs
import hashlib
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path, PurePosixPath

from headwater.files import unicode_form
from headwater.ingest.formats.signatures import binary_format
from headwater.stores.folders import Entry

PATIENCE = timedelta(minutes=3)
"""How long a file that looks cut is given to grow."""
_BLOCK = 2**20


def is_recent(entry: Entry) -> bool:
    return abs(datetime.now(UTC) - entry.saved_at) < PATIENCE


def has_just_waited_enough(entry: Entry) -> bool:
    return PATIENCE <= datetime.now(UTC) - entry.saved_at < 2 * PATIENCE


def looks_cut(name: str, file: Path, earlier_ended_lines: Callable[[], bool]) -> bool:
    """Some programs reserve a file's space before they fill it. Others never end a file's last line."""
    if _end_of(file, 1) == b"\n":  # as nearly all do
        return False
    if kind := binary_format(file):
        return kind in ("parquet", "avro", "orc") and _end_of(file, 16) == bytes(16)
    last = _last_character(file)
    if last == "\0":
        return True
    is_json = PurePosixPath(name).suffix.lower() in (".json", ".jsonl", ".ndjson") and last in "}]"
    return last not in "\r\n\x1a" and not is_json and earlier_ended_lines()


def ends_its_last_line(file: Path) -> bool:
    return not binary_format(file) and _last_character(file) in ("\r", "\n")


def is_completed_by(earlier: Path, later: Path) -> bool:
    """Returns whether the later file goes on with the row in which the earlier one ends, or fills its empty space."""
    if binary_format(earlier):
        return False
    with earlier.open("rb") as cut, later.open("rb") as whole:
        while (block := cut.read(_BLOCK)) and block == (other := whole.read(len(block))):
            pass
        if block:  # they differ, which they may only where the earlier one has nothing but NUL
            rest = (block + cut.read()).rstrip(b"\0") if _last_character(earlier) == "\0" else None
            return rest is not None and other.startswith(rest)
        following = whole.read(4)
    goes_on_in_line = following.strip(b"\0")[:1] not in (b"", b"\r", b"\n")
    return goes_on_in_line and _last_character(earlier) not in "\r\n"


def checksum_of_start(file: Path, size: int) -> str:
    start = hashlib.sha256()
    with file.open("rb") as content:
        while block := content.read(min(_BLOCK, size - content.tell())):
            start.update(block)
    return start.hexdigest()


def _last_character(file: Path) -> str:
    """Returns an empty text for an empty file."""
    with file.open("rb") as content:
        encoding = unicode_form(start := content.read(4))
    if encoding in ("utf-16", "utf-32"):  # only its start says in which order its bytes are
        encoding += "-le" if start.startswith(codecs.BOM_LE) else "-be"
    return _end_of(file, 4).decode(encoding, "replace")[-1:]


def _end_of(file: Path, count: int) -> bytes:
    with file.open("rb") as content:
        content.seek(max(file.stat().st_size - count, 0))
        return content.read()
