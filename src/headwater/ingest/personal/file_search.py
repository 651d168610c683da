"""Searches the bytes of a file, whatever it is packed in, for text that cannot be read as rows."""

import gzip
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from headwater.ingest.formats.signatures import SIGNATURE_BYTES, format_of

Test = Callable[[bytes], object]
_BLOCK, _OVERLAP = 2**20, 2000
_MOST_BLOCKS = 2048
"""Whatever an unpacked file has beyond this many is taken to pass the test."""
_MOST_NESTED = 3
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, pa.ArrowException)


def has_block_that(file: Path, test: Test) -> bool:
    with file.open("rb") as content:
        return _is_in(content, test, 0)


def _is_in(content: IO[bytes], test: Test, depth: int) -> bool:
    kind = format_of(content.read(SIGNATURE_BYTES))
    content.seek(0)
    with suppress(*_DAMAGE):
        if kind in ("parquet", "orc", "avro"):
            return any(map(test, _cells(content, kind)))
        if kind == "gzip" and depth < _MOST_NESTED:
            return _is_in(gzip.GzipFile(fileobj=content), test, depth + 1)  # type: ignore[arg-type]
        if kind in ("zip", "dataset") and depth < _MOST_NESTED:
            archive = zipfile.ZipFile(content)
            return any(_is_in(archive.open(each), test, depth + 1) for each in archive.infolist())
    content.seek(0)
    before = b""
    for _ in range(_MOST_BLOCKS):
        if not (block := content.read(_BLOCK)):
            return False
        if test(before + block):
            return True
        before = block[-_OVERLAP:]
    return True


def _cells(content: IO[bytes], kind: str) -> Iterator[bytes]:
    """Yields the values of a file whose format compresses them, so that its bytes cannot be searched."""
    import fastavro
    from pyarrow.orc import ORCFile

    if kind == "avro":
        records = fastavro.reader(content)
        while some := list(islice(records, 1000)):
            yield "\n".join(map(str, some)).encode()
        return
    if kind == "orc":
        batches = map((stripes := ORCFile(content)).read_stripe, range(stripes.nstripes))
    else:
        batches = pq.ParquetFile(content).iter_batches()
    for rows in batches:
        yield from ("\n".join(map(str, column.to_pylist())).encode() for column in rows.columns)
