"""Whether a file mentions a value anywhere, for bytes that cannot be read as rows."""

import gzip
import html
import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.orc import ORCFile

from headwater.ingest.signatures import SIGNATURE_BYTES, format_of

_BLOCK = 2**20
_MOST_BLOCKS = 2048
"""Of one unpacked file. What lies beyond them is taken to mention it."""
_MOST_NESTED = 3
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, pa.ArrowException)


def pattern_for(values: Iterable[object], encoding: str | None) -> re.Pattern[bytes]:
    """Not as a part of a longer word or number."""
    spellings = set()
    for text in map(str, values):
        for each in (text, json.dumps(text)[1:-1], html.escape(text, quote=False)):
            for name in ("utf-8", "utf-16-le", "utf-16-be", encoding or "cp1252"):
                with suppress(UnicodeError):
                    spellings.add(each.encode(name))
    return re.compile(b"(?<![A-Za-z0-9])(?:%s)(?![A-Za-z0-9])" % b"|".join(map(re.escape, sorted(spellings))))


def mentions(file: Path, pattern: re.Pattern[bytes]) -> bool:
    with file.open("rb") as content:
        return _is_in(content, pattern, 0)


def _is_in(content: IO[bytes], pattern: re.Pattern[bytes], depth: int) -> bool:
    kind = format_of(content.read(SIGNATURE_BYTES))
    content.seek(0)
    with suppress(*_DAMAGE):
        if kind in ("parquet", "orc", "avro"):
            return any(map(pattern.search, _cells(content, kind)))
        if kind == "gzip" and depth < _MOST_NESTED:
            return _is_in(gzip.GzipFile(fileobj=content), pattern, depth + 1)  # type: ignore[arg-type]
        if kind in ("zip", "dataset") and depth < _MOST_NESTED:
            archive = zipfile.ZipFile(content)
            return any(_is_in(archive.open(each), pattern, depth + 1) for each in archive.infolist())
    content.seek(0)
    before = b""
    for _ in range(_MOST_BLOCKS):
        if not (block := content.read(_BLOCK)):
            return False
        if pattern.search(before + block):
            return True
        before = block[-len(pattern.pattern) :]
    return True


def _cells(content: IO[bytes], kind: str) -> Iterator[bytes]:
    """Yields the values of a file whose format compresses them, so that its bytes cannot be searched."""
    if kind == "avro":
        yield from (str(record).encode() for record in fastavro.reader(content))
        return
    if kind == "orc":
        batches = map((stripes := ORCFile(content)).read_stripe, range(stripes.nstripes))
    else:
        batches = pq.ParquetFile(content).iter_batches()
    for rows in batches:
        yield from ("\n".join(map(str, column.to_pylist())).encode() for column in rows.columns)
