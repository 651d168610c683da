"""Mends the two things that a kill can leave of a DuckDB file, and that DuckDB itself then refuses to open.

A checkpoint writes new catalog entries into the free parts of a block that is in use, and rewrites that block in place.
A kill within that write leaves every live entry as it was, under a checksum that is for the finished block.
"""

import logging
import re
from collections.abc import Callable
from pathlib import Path

import duckdb

_HEADER_BYTES = 4096
_BLOCKS_START = 3 * _HEADER_BYTES
_CHECKSUM_BYTES = 8
_MISMATCH = re.compile(r"computed checksum (\d+) does not match stored checksum \d+ in block at location (\d+)")

ReadOnly = Callable[[], duckdb.DuckDBPyConnection]

log = logging.getLogger(__name__)


def recover(file: Path, open_to_read: ReadOnly) -> None:
    """Nobody else may be using the file."""
    if _was_never_finished(file):
        file.unlink()
    elif file.exists() and Path(f"{file}.wal").exists():  # a checkpoint that ends removes the log
        _mend_catalog(file, open_to_read)


def _was_never_finished(file: Path) -> bool:
    """It has only some of its three headers, and so nothing else."""
    size = file.stat().st_size if file.is_file() else _BLOCKS_START
    return size < _BLOCKS_START and (size == 0 or _read(file, _CHECKSUM_BYTES, 4) == b"DUCK")


def _mend_catalog(file: Path, open_to_read: ReadOnly) -> None:
    try:
        block_bytes, starts = _catalog_blocks(open_to_read)
    except duckdb.Error as error:
        if mismatch := _MISMATCH.search(str(error)):
            _mend_if_of_catalog(file, open_to_read, start=int(mismatch[2]), checksum=int(mismatch[1]))
        return
    # DuckDB reads the other blocks only when it needs them, and by then the log is gone.
    if _checksum(file, 0, _HEADER_BYTES) != _read(file, 0, _CHECKSUM_BYTES):
        return  # this version has another checksum
    for start in starts:
        if (checksum := _checksum(file, start, block_bytes)) != _read(file, start, _CHECKSUM_BYTES):
            _write(file, start, checksum)
            _report(file)


def _mend_if_of_catalog(file: Path, open_to_read: ReadOnly, *, start: int, checksum: int) -> None:
    """Only the opened file can tell. Any other block is really damaged, and must go on saying so."""
    stored, is_of_catalog = _read(file, start, _CHECKSUM_BYTES), False
    _write(file, start, checksum.to_bytes(_CHECKSUM_BYTES, "little"))
    try:
        is_of_catalog = start in _catalog_blocks(open_to_read)[1]
    except duckdb.Error:
        return
    finally:
        if is_of_catalog:
            _report(file)
        else:
            _write(file, start, stored)


def _catalog_blocks(open_to_read: ReadOnly) -> tuple[int, list[int]]:
    """Their size, and where each starts."""
    with open_to_read() as connection:
        [(size,)] = connection.execute("select block_size from pragma_database_size()").fetchall()
        blocks = connection.execute("select block_id from pragma_metadata_info()").fetchall()
    return size, [_BLOCKS_START + number * size for (number,) in blocks]


def _checksum(file: Path, start: int, size: int) -> bytes:
    checksum = 5381
    for word in memoryview(_read(file, start + _CHECKSUM_BYTES, size - _CHECKSUM_BYTES)).cast("Q"):
        checksum ^= word * 0xBF58476D1CE4E5B9 % 2**64
    return checksum.to_bytes(_CHECKSUM_BYTES, "little")


def _read(file: Path, start: int, size: int) -> bytes:
    with file.open("rb") as content:
        content.seek(start)
        return content.read(size)


def _write(file: Path, start: int, part: bytes) -> None:
    with file.open("r+b") as content:
        content.seek(start)
        content.write(part)


def _report(file: Path) -> None:
    log.warning(
        "A process was killed while it wrote the catalog of %s. That is mended, and nothing was lost.", file.name
    )
