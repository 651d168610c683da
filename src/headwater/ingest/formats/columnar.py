"""Reads Parquet and ORC files, through Arrow."""

import json
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from headwater.errors import DataError
from headwater.ingest.formats.grid import BATCH_BYTES, BATCH_ROWS, Grid
from headwater.ingest.values.typed import typed_grid
from headwater.project.declarations.bronze_tables import SourceTable

_PERIOD = "pandas.period"


def read_parquet(file: Path, table: SourceTable) -> Grid:
    def read_columns(names: list[str]) -> Iterator[pa.RecordBatch]:
        stored = [name for name in names if name not in ranges]
        with _refusing("Parquet", names):
            batches = _parquet_batches(file, stored, "us")
            if int96 := [name for name in names if name in old_times]:
                batches = map(_with_nanoseconds, batches, _parquet_batches(file, int96, "ns"))
            first = 0
            for rows in batches:
                columns = {
                    name: _with_its_meaning(rows[name], schema.field(name), name in intervals) for name in stored
                }
                columns |= {name: pa.array(ranges[name][first : first + len(rows)]) for name in names if name in ranges}
                yield pa.record_batch(columns)
                first += len(rows)

    with _refusing("Parquet", []), pq.ParquetFile(file) as content:
        schema = content.schema_arrow
        old_times = {each.path for each in content.schema if each.physical_type == "INT96"}
        intervals = {each.path for each in content.schema if each.converted_type == "INTERVAL"}
        ranges = _pandas_ranges(schema, content.metadata.num_rows)
    return typed_grid(table, pa.schema([*schema, *(pa.field(name, pa.int64()) for name in ranges)]), read_columns)


def _pandas_ranges(schema: pa.Schema, row_count: int) -> dict[str, range]:
    """pandas stores an index of evenly spaced numbers as a note, and not as a column."""
    indexes = (each for each in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(each, dict))
    ranges = {each["name"]: range(each["start"], each["stop"], each["step"]) for each in indexes if each.get("name")}
    return {name: each for name, each in ranges.items() if len(each) == row_count and name not in schema.names}


def _with_its_meaning(values: pa.Array, field: pa.Field, is_interval: bool) -> pa.Array:
    """Arrow gives Parquet's intervals as bytes, and pandas' periods as numbers."""
    if is_interval:
        parts = (each and struct.unpack("<3I", each) for each in values.to_pylist())
        return pa.array([each and (each[0], each[1], each[2] * 10**6) for each in parts], pa.month_day_nano_interval())
    notes = field.metadata or {}
    if isinstance(values, pa.ExtensionArray) and values.type.extension_name == _PERIOD:
        return _periods(values.storage, values.type.freq)
    if notes.get(b"ARROW:extension:name") == _PERIOD.encode():
        return _periods(values, json.loads(notes[b"ARROW:extension:metadata"])["freq"])
    return values


def _periods(ordinals: pa.Array, frequency: str) -> pa.Array:
    import pandas as pd

    periods = (None if each is None else str(pd.Period(ordinal=each, freq=frequency)) for each in ordinals.to_pylist())
    return pa.array(periods, pa.string())


def read_orc(file: Path, table: SourceTable) -> Grid:
    from pyarrow.orc import ORCFile

    def read_columns(names: list[str]) -> Iterator[pa.RecordBatch]:
        with _refusing("ORC", names):
            for stripe in range(content.nstripes):
                rows = content.read_stripe(stripe, names)
                size = _rows_in_a_batch(len(rows), rows.nbytes)
                yield from (rows.slice(start, size) for start in range(0, len(rows), size))

    with _refusing("ORC", []):
        content = ORCFile(str(file))
        return typed_grid(table, content.schema, read_columns)


def rows_in_a_parquet_batch(content: pq.ParquetFile) -> int:
    groups = map(content.metadata.row_group, range(content.num_row_groups))
    return min((_rows_in_a_batch(each.num_rows, each.total_byte_size) for each in groups), default=BATCH_ROWS)


def _rows_in_a_batch(row_count: int, byte_count: int) -> int:
    return min(BATCH_ROWS, max(1, BATCH_BYTES * row_count // byte_count)) if row_count and byte_count else BATCH_ROWS


def _parquet_batches(file: Path, names: list[str], int96_unit: str) -> Iterator[pa.RecordBatch]:
    """Spark's and Hive's INT96 times wrap around beyond the years 1677 to 2262, if they are read as nanoseconds."""
    with pq.ParquetFile(
        file,
        pre_buffer=False,
        buffer_size=2**20,
        coerce_int96_timestamp_unit=int96_unit,
        page_checksum_verification=True,
    ) as content:
        yield from content.iter_batches(rows_in_a_parquet_batch(content), columns=names)


def _with_nanoseconds(rows: pa.RecordBatch, wrapped: pa.RecordBatch) -> pa.RecordBatch:
    """Spells out the INT96 times that microseconds cannot hold. A time that has wrapped still has its last digits."""
    for name in wrapped.schema.names:
        nanoseconds = pc.subtract(wrapped[name].cast(pa.int64()), pc.multiply(rows[name].cast(pa.int64()), 1000))
        if pc.any(pc.not_equal(nanoseconds, 0)).as_py():
            last_digits = pc.utf8_lpad(nanoseconds.cast(pa.string()), 3, "0")
            text = pc.binary_join_element_wise(rows[name].cast(pa.timestamp("us")).cast(pa.string()), last_digits, "")
            rows = rows.set_column(rows.schema.get_field_index(name), name, text)
    return rows


@contextmanager
def _refusing(kind: str, columns: list[str]) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        what = f"its columns {', '.join(map(repr, columns))} cannot" if columns else "it cannot"
        raise DataError(f"{what} be read as {kind}: {str(error).strip()}") from None
