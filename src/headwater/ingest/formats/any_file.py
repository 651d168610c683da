"""Opens a file of any format as a grid."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath

from headwater.errors import DataError
from headwater.ingest.formats.archives import Limit, unpacked
from headwater.ingest.formats.columnar import read_orc, read_parquet
from headwater.ingest.formats.delimited import read_delimited
from headwater.ingest.formats.grid import Grid, require_few
from headwater.ingest.formats.parts import read_dataset
from headwater.ingest.formats.record_files import read_avro, read_json, read_json_lines, read_parquet_events
from headwater.ingest.formats.signatures import binary_format
from headwater.ingest.formats.text import Decode, Text, text_of
from headwater.project.declarations.bronze_tables import SourceTable

_ARCHIVES = (".zip", ".gz", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".tar", ".rar")
_STARTS_OF_MARKUP = ("<?xml", "<html", "<!doctype", "<table", "<meta")


@contextmanager
def open_grid(
    name: str, file: Path, table: SourceTable, limit: Limit, decode: Decode = text_of
) -> Iterator[tuple[str, Grid]]:
    """Gives the grid and its name, which for an archive is that of the file inside."""
    if binary_format(file) == "dataset":
        yield name, read_dataset(file, table, partial(open_grid, table=table, limit=limit, decode=decode))
        return
    with unpacked(name, file, limit) as (inner, content):
        yield inner, _read_grid(inner, content, table, decode)


def _read_grid(name: str, file: Path, table: SourceTable, decode: Decode) -> Grid:
    suffix, kind = PurePosixPath(name).suffix.lower(), binary_format(file)
    if kind == "parquet" or suffix == ".parquet":
        grid = read_parquet_events(file, table) if table.changes else read_parquet(file, table)
    elif kind == "avro" or suffix == ".avro":
        grid = read_avro(file, table)
    elif table.changes and kind:
        raise DataError("change events are read from JSON, Avro and Parquet, and it is none of those.")
    elif kind == "orc" or suffix == ".orc":
        grid = read_orc(file, table)
    elif suffix in _ARCHIVES:
        raise DataError("it is an archive, and only .gz and .zip are unpacked, once. Unpack it.")
    elif kind in ("zip", "xls"):
        from headwater.ingest.formats.spreadsheets.workbooks import read_workbook

        grid = read_workbook(file, table)
    else:
        grid = _of_text(suffix, decode(lambda: file.open("rb"), table.encoding), table)
    require_few(grid.header)
    return grid


def _of_text(suffix: str, text: Text, table: SourceTable) -> Grid:
    if suffix == ".json":
        return read_json(text, table)
    if suffix in (".jsonl", ".ndjson") or table.changes:
        return read_json_lines(text, table)
    first_line = next(filter(str.strip, text.lines()), "").strip()
    if first_line.startswith('{"') and first_line.endswith("}") and not table.header:  # under any other name
        return read_json_lines(text, table)
    if first_line.lower().startswith(_STARTS_OF_MARKUP):
        raise DataError("it is a web page or XML. Open it in a spreadsheet, and save it as .xlsx or .csv.")
    return read_delimited(text, table)
