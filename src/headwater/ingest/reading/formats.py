"""Opens a file of any format as a grid of text."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from headwater.errors import DataError
from headwater.ingest.reading import headers
from headwater.ingest.reading.delimited import read_delimited
from headwater.ingest.reading.grid import BATCH_ROWS, Batch, Grid, Wanted, batches, require_few
from headwater.ingest.reading.numbers import LIKE_THOUSANDS, unmistakable
from headwater.ingest.reading.text import Text, text_as_in_0_2, text_of
from headwater.ingest.records import as_text, flattened, parse_json
from headwater.project.sources import SourceTable

_ARCHIVES = (".zip", ".gz", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".tar", ".rar")
_STARTS_OF_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_STARTS_OF_MARKUP = ("<?xml", "<html", "<!doctype", "<table", "<meta")


def read_grid(name: str, file: Path, table: SourceTable, *, is_from_0_2: bool) -> Grid:
    suffix = PurePosixPath(name).suffix.lower()
    if suffix in _ARCHIVES:
        raise DataError("it is an archive, and only .gz and .zip are unpacked, once. Unpack it.")
    if suffix == ".parquet":
        grid = _parquet(file, table)
    elif _is_workbook(file):
        from headwater.ingest.reading.workbooks import read_workbook

        grid = read_workbook(file, table, is_from_0_2=is_from_0_2)
    else:
        text = (text_as_in_0_2 if is_from_0_2 else text_of)(lambda: file.open("rb"), table.encoding)
        grid = _of_text(suffix, text, table, is_from_0_2=is_from_0_2)
    require_few(grid.header)
    return grid


def _is_workbook(file: Path) -> bool:
    """By content: many programs name their text exports .xls, so that a spreadsheet opens them."""
    with file.open("rb") as content:
        return content.read(4) in _STARTS_OF_WORKBOOKS


def _of_text(suffix: str, text: Text, table: SourceTable, *, is_from_0_2: bool) -> Grid:
    if suffix == ".json":
        records = _records(_unwrapped(parse_json(text.read() or "[]"), table, is_from_0_2=is_from_0_2))
        return _json(lambda: records, table)
    if suffix in (".jsonl", ".ndjson"):
        return _json(
            lambda: (each for line in text.lines() if line.strip() for each in _records(parse_json(line))), table
        )
    if next(filter(str.strip, text.lines()), "").lstrip().lower().startswith(_STARTS_OF_MARKUP):
        raise DataError("it is a web page or XML. Open it in a spreadsheet, and save it as .xlsx or .csv.")
    return read_delimited(text, table)


def _unwrapped(value: Any, table: SourceTable, *, is_from_0_2: bool) -> Any:
    """Takes the rows out of `{"data": [{…}]}`."""
    if not isinstance(value, dict):
        return value
    lists = {
        name: each for name, each in value.items() if isinstance(each, list) and each and isinstance(each[0], dict)
    }
    fitting = [name for name, each in lists.items() if headers.could_hold_rows(table, list(flattened(each[0])))]
    is_a_row = headers.could_hold_rows(table, list(flattened(value)))
    if len(fitting) + is_a_row > 1 and not is_from_0_2:
        places = " and ".join([*map(repr, fitting), *["the object itself"] * is_a_row])
        raise DataError(f"{places} could each be the rows. Save the rows as a list of their own.")
    if len(fitting) == 1 and not (is_a_row and len(lists) > 1):
        return lists[fitting[0]]
    return next(iter(lists.values())) if len(lists) == 1 and not is_a_row else value


def _records(value: Any) -> list[dict[str, Any]]:
    records = value if isinstance(value, list) else [value]
    if not all(isinstance(each, dict) for each in records):
        raise DataError("JSON must be a list of objects, one for each row.")
    return records


def _json(records: Callable[[], Iterable[dict[str, Any]]], table: SourceTable) -> Grid:
    names: dict[str, None] = {}
    for record in records():
        names.update(dict.fromkeys(flattened(record)))
        require_few(names)
    if not (header := list(names)):
        raise DataError("it is empty.")

    def read(wanted: Wanted) -> Iterator[Batch]:
        fields = [(header[at], table.columns[name].is_number) for at, name in wanted.items()]
        rows = ([_cell(flat.get(name), is_number) for name, is_number in fields] for flat in map(flattened, records()))
        for batch in batches(enumerate(rows, 1), len(fields), range(len(fields))):
            yield Batch(dict(zip(wanted, batch.columns.values(), strict=True)), batch.lines, batch.is_too_wide)

    return Grid(header, read)


def _cell(value: object, is_number: bool) -> str:
    text = as_text(value) or ""
    return unmistakable(text) if is_number and not isinstance(value, str) else text


def _parquet_text(values: pa.Array, is_number: bool) -> pa.Array:
    text = values.cast(pa.string())
    if is_number and (pa.types.is_floating(values.type) or pa.types.is_decimal(values.type)):
        return pc.replace_substring_regex(text, f"^({LIKE_THOUSANDS.pattern})$", r"\10")
    return text


def _parquet(file: Path, table: SourceTable) -> Grid:
    def refusal(error: Exception) -> DataError:
        return DataError(f"it is not a Parquet file of plain columns: {error}")

    def read(positions: Wanted) -> Iterator[Batch]:
        line = 1
        try:
            with pq.ParquetFile(file, pre_buffer=False) as content:
                for rows in content.iter_batches(BATCH_ROWS, columns=[header[at] for at in positions]):
                    columns = {
                        at: _parquet_text(rows[header[at]], table.columns[name].is_number)
                        for at, name in positions.items()
                    }
                    yield Batch(columns, pa.arange(line, line + len(rows)), pa.repeat(False, len(rows)))
                    line += len(rows)
        except (pa.ArrowException, OSError) as error:
            raise refusal(error) from None

    try:
        header = pq.read_schema(file).names
    except (pa.ArrowException, OSError) as error:
        raise refusal(error) from None
    return Grid(header, read)
