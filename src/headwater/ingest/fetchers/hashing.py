"""Adds to each row of a fetched file a hash of all its values, declared or not, and takes rows out of such a file."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from headwater.engines.duckdb.engine import connect
from headwater.ingest.formats.columnar import rows_in_a_parquet_batch
from headwater.ingest.values.read_table import ROW_HASH
from headwater.ingest.values.typed import formatted

HASH_BITS = 62
_BYTES_A_ROW_GROUP = 16 * 2**20


def with_hashes(file: Path) -> Path | None:
    """Returns a copy with the column ROW_HASH. None for a file of several parts, which is stored as it is."""
    copy = file.with_stem(f"{file.stem}_hashed")
    if file.suffix == ".jsonl":
        with file.open("rb") as lines:
            hashes = _told_apart(np.frombuffer(b"".join(hashlib.sha256(each).digest()[:8] for each in lines), "<u8"))
        with file.open("rb") as lines, copy.open("wb") as hashed:
            for line, number in zip(lines, hashes.tolist(), strict=True):
                rest = line[1:] if line.startswith(b"{}") else b"," + line[1:]
                hashed.write(b'{"%b":%d%b' % (ROW_HASH.encode(), number, rest))
        return copy
    if file.suffix != ".parquet":
        return None
    hashes, first = _told_apart(np.concatenate([np.zeros(0, np.uint64), *_hashes_of_parquet(file)])), 0
    with pq.ParquetWriter(copy, pq.read_schema(file).append(pa.field(ROW_HASH, pa.int64()))) as writer:
        for batch in _batches(file):
            writer.write(batch.append_column(ROW_HASH, pa.array(hashes[first : first + len(batch)])))
            first += len(batch)
    return copy


def only_lines(file: Path, lines: pa.Array) -> Path:
    """Returns a copy with just the rows at these positions, which count from 1."""
    copy = file.with_stem(f"{file.stem}_changed")
    if file.suffix == ".jsonl":
        wanted = set(lines.to_pylist())
        with file.open("rb") as every, copy.open("wb") as some:
            some.writelines(line for number, line in enumerate(every, 1) if number in wanted)
        return copy
    first = 1
    with pq.ParquetWriter(copy, pq.read_schema(file), compression="zstd") as writer:
        kept: list[pa.RecordBatch] = []
        for batch in _batches(file):
            kept.append(batch.filter(pc.is_in(pa.arange(first, first + len(batch)), lines)))
            first += len(batch)
            if sum(each.nbytes for each in kept) > _BYTES_A_ROW_GROUP:
                writer.write(pa.Table.from_batches(kept))
                kept = []
        if any(map(len, kept)):
            writer.write(pa.Table.from_batches(kept))
    return copy


def _batches(file: Path) -> Iterator[pa.RecordBatch]:
    with pq.ParquetFile(file, pre_buffer=False) as content:
        yield from content.iter_batches(rows_in_a_parquet_batch(content))


def _hashes_of_parquet(file: Path) -> Iterator[np.ndarray]:
    """The names count too, so that a renamed column reaches the stage."""
    with connect() as engine:
        for batch in _batches(file):
            texts = pa.table({f"c{at}": _as_text(each) for at, each in enumerate(batch.columns)})
            names = hashlib.sha256(json.dumps(batch.schema.names).encode()).hexdigest()[:16]
            row = f"json_array('{names}', {', '.join(texts.schema.names)})"
            yield engine.from_arrow(texts).project(f"md5_number_lower({row}::text)").to_arrow_table()[0].to_numpy()


def _as_text(values: pa.Array) -> pa.Array:
    return values if pa.types.is_string(values.type) else formatted(values)


def _told_apart(hashes: np.ndarray) -> np.ndarray:
    """Identical rows each count, so the second of them gets the next number, and so on."""
    numbers: np.ndarray = (hashes >> np.uint64(64 - HASH_BITS)).astype(np.int64)
    order = np.argsort(numbers, kind="stable")
    in_order = numbers[order]
    numbers[order] += np.arange(len(numbers)) - np.searchsorted(in_order, in_order)
    return numbers
