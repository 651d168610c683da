"""Reads JSON, JSON Lines and Avro, in which each row is a record with fields of its own."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import combinations, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from headwater.errors import DataError
from headwater.ingest.formats.changes import datastream, debezium
from headwater.ingest.formats.changes.change_events import as_rows
from headwater.ingest.formats.grid import Batch, Grid, Wanted, as_batches, in_small_lists, require_few
from headwater.ingest.formats.text import Text
from headwater.ingest.values import headers
from headwater.ingest.values.numbers import unmistakable
from headwater.ingest.values.records import as_text, flattened
from headwater.json_values import MalformedJson, parse_json, to_json
from headwater.project.declarations.bronze_tables import SourceTable
from headwater.project.declarations.columns import Column

Record = dict[str, Any]
Records = Callable[[], Iterable[Record]]
"""Goes through a file's records. It can be called again."""
Formatter = Callable[[object], str | None]

_USUAL_LISTS = ("data", "items", "records", "results", "rows", "value")
_EVENTS_A_BATCH = 2000


def read_json(text: Text, table: SourceTable) -> Grid:
    """BigQuery, Spark and mongoexport write JSON Lines, and name the file .json."""
    with text.open() as content:
        top = list(islice(filter(None, map(str.strip, content)), 2))
    if not top:
        raise DataError("it is empty.")
    objects = [each for each in top if each != "null" or not table.changes]
    if len(top) == 2 and all(each.endswith("}") for each in objects[:1]) and all(each[0] == "{" for each in objects):
        return read_json_lines(text, table)
    value = parse_json(text.read())
    rows, objection = _rows_in(value, table) if isinstance(value, dict) and not table.changes else (value, None)
    records = _records(rows, table)
    return replace(_grid(lambda: records, table, may_be_empty=not records), objection=objection)


def read_json_lines(text: Text, table: SourceTable) -> Grid:
    def records() -> Iterator[Record]:
        for number, line in enumerate(text.lines(), 1):
            try:
                yield from _records(parse_json(line), table) if line.strip() else ()
            except MalformedJson as error:
                raise DataError(f"in line {number}, {error}") from None

    return _grid(records, table, may_be_empty=False)


def read_avro(file: Path, table: SourceTable) -> Grid:
    fastavro = _fastavro()

    def records() -> Iterator[Record]:
        with file.open("rb") as content:
            try:
                reader = fastavro.reader(content)
                floats = [each["name"] for each in reader.writer_schema["fields"] if _is_float32(each["type"])]
                for record in reader:
                    if table.changes == "debezium":
                        yield debezium.with_avro_schema(record, reader.writer_schema)
                    else:
                        yield record | {
                            name: np.float32(record[name]) for name in floats if type(record[name]) is float
                        }
            except Exception as error:
                raise DataError(f"it cannot be read as Avro records: {error or type(error).__name__}") from None

    return _grid(records, table, may_be_empty=True)


def read_parquet_events(file: Path, table: SourceTable) -> Grid:
    """Reads change events that a sink has written as Parquet."""

    def records() -> Iterator[Record]:
        try:
            with pq.ParquetFile(file) as content:
                for batch in content.iter_batches(_EVENTS_A_BATCH):
                    yield from batch.to_pylist()
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"it cannot be read as Parquet: {str(error).strip()}") from None

    return _grid(records, table, may_be_empty=True)


def _is_float32(kind: object) -> bool:
    kinds = [
        each.get("type") if isinstance(each, dict) else each for each in (kind if isinstance(kind, list) else [kind])
    ]
    return "float" in kinds and "double" not in kinds


@cache
def _fastavro() -> Any:
    """Returns the library, set up so that a date beyond Python's years rejects only its own row."""
    import fastavro

    def or_as_text(read: Callable[..., object], kind: str) -> Callable[..., object]:
        def read_or_describe(count: object, *schemas: object) -> object:
            try:
                return read(count, *schemas)
            except (OverflowError, ValueError):
                return f"{count} as {kind}"

        return read_or_describe

    readers = fastavro.read.LOGICAL_READERS
    readers.update({kind: or_as_text(read, kind) for kind, read in readers.items() if re.search("date|time", kind)})
    return fastavro


def _rows_in(value: Record, table: SourceTable) -> tuple[Any, DataError | None]:
    """Returns the rows of a file that is one object, such as `{"data": [{…}]}`, and why they may be the wrong ones."""
    if (of_pandas := _rows_of_pandas(value, table)) is not None:
        return of_pandas, None
    lists = {
        name: each for name, each in value.items() if isinstance(each, list) and each and isinstance(each[0], dict)
    }
    fitting = [name for name, each in lists.items() if headers.could_hold_rows(table, list(flattened(each[0])))]
    is_a_row = headers.could_hold_rows(table, list(flattened(value)))
    objection = None
    if len(fitting) + is_a_row > 1:
        places = " and ".join([*map(repr, fitting), *["the object itself"] * is_a_row])
        objection = DataError(f"{places} could each be the rows. Save the rows as a list of their own.")
    if len(fitting) == 1 and not (is_a_row and len(lists) > 1):
        return lists[fitting[0]], objection
    if not is_a_row and not lists and any(value.get(name) == [] for name in _USUAL_LISTS):
        return [], None
    return next(iter(lists.values())) if len(lists) == 1 and not is_a_row else value, objection


def _rows_of_pandas(value: Record, table: SourceTable) -> list[Record] | None:
    """By default, pandas saves an object for each column, which has that column's values by the labels of the rows."""
    columns = list(value.values())
    if not columns or not all(isinstance(each, dict) and each.keys() == columns[0].keys() for each in columns):
        return None
    inner_fields = [name for name in flattened(value) if name not in value]
    if not headers.wanted_of(table, list(value)) or headers.wanted_of(table, inner_fields):
        return None
    return [{name: column[label] for name, column in value.items()} for label in columns[0]]


def _records(value: Any, table: SourceTable) -> list[Record]:
    records = value if isinstance(value, list) else [value]
    if table.changes:  # Debezium follows each deletion with a null
        records = [each for each in records if each is not None]
    if not all(isinstance(each, dict) for each in records):
        raise DataError("JSON must be a list of objects, one for each row.")
    return records


def _grid(records: Records, table: SourceTable, *, may_be_empty: bool) -> Grid:
    if table.changes:
        events, unwrap = records, debezium.events_in if table.changes == "debezium" else datastream.events_in
        records, may_be_empty = lambda: as_rows(events(), table, unwrap), True
    spellings = _spellings_by_header(records, table)
    if not spellings and not may_be_empty:
        raise DataError("it is empty.")
    header = list(spellings) or list(table.columns)

    def read(wanted: Wanted) -> Iterator[Batch]:
        fields = [(spellings.get(header[at], []), _formatter(table.columns[name])) for at, name in wanted.items()]
        rows = (
            [_cell(flat, names, format_value) for names, format_value in fields] for flat in map(flattened, records())
        )
        first_line = 1
        for some in in_small_lists(rows):
            columns = (pa.array(each, pa.string()) for each in zip(*some, strict=True))
            yield from as_batches(dict(zip(wanted, columns, strict=True)), first_line)
            first_line += len(some)

    return Grid(header, read, is_typed=True)


def _spellings_by_header(records: Records, table: SourceTable) -> dict[str, list[str]]:
    """Returns the names that each field has in the records.

    Two names that fit one column are one field, such as `zip` in older records and `postcode` in newer ones, unless
    some record has both.
    """
    column_of: dict[str, str | None] = {}
    together: set[frozenset[str]] = set()
    last_names: list[str] = []
    for record in records():
        if (names := list(flattened(record))) == last_names:
            continue
        column_of |= {name: headers.column_for(table, name) for name in names if name not in column_of}
        require_few(column_of)
        by_column: dict[str | None, list[str]] = {}
        for name in filter(column_of.get, names):
            by_column.setdefault(column_of[name], []).append(name)
        together.update(frozenset(pair) for alike in by_column.values() for pair in combinations(alike, 2))
        last_names = names

    spellings: dict[str, list[str]] = {}
    first_of: dict[str, str] = {}
    for name, column in column_of.items():
        first = first_of.setdefault(column, name) if column else name
        is_another_field = any(frozenset((name, each)) in together for each in spellings.get(first, []))
        spellings.setdefault(name if is_another_field else first, []).append(name)
    return spellings


def _formatter(column: Column) -> Formatter:
    if column.type == "json":
        return to_json
    return _number_as_text if column.is_number else as_text


def _number_as_text(value: object) -> str | None:
    text = as_text(value)
    return unmistakable(text) if text and not isinstance(value, str) else text


def _cell(record: Mapping[str, object], names: list[str], format_value: Formatter) -> str | None:
    value = record.get(names[0]) if len(names) == 1 else next((record[each] for each in names if each in record), None)
    return None if value is None else format_value(value)
