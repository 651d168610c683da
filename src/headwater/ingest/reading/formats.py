"""Opens a file as a grid of text. Nothing here guesses a type: a sniffer misreads without a word."""

import csv
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from headwater.errors import DataError
from headwater.files import open_text
from headwater.ingest.records import flattened, parse_json

HEADER_WITHIN_LINES = 50
COMPLETE = 1_000_000
"""The least score of a row that names every required column."""
MAX_COLUMNS = 16_384
MAX_LINE_LENGTH = 2**22
MAX_UNPACKED_MEGABYTES = 1024
BATCH_ROWS = 100_000
_BATCH_CELLS = 500_000

Row = tuple[int, Sequence[str]]
Score = Callable[[Sequence[str]], int]
"""How much a row looks like the header."""


@dataclass(frozen=True)
class Batch:
    columns: dict[int, pa.Array]
    """By position in the header."""
    lines: pa.Array
    """Where each row starts: its line, its row in a sheet, or its position in JSON or Parquet."""
    is_too_wide: pa.Array


@dataclass(frozen=True)
class Grid:
    header: Sequence[str]
    read: Callable[[list[int]], Iterator[Batch]]
    """Gives the columns at these positions. Call it once."""
    is_point_usual: bool = True
    """Whether `1.234` can be trusted to be a little over one. Not so between semicolons or tabs."""


def read_grid(name: str, file: Path, score: Score) -> Grid:
    match PurePosixPath(name).suffix.lower():
        case ".parquet":
            grid = _parquet(file)
        case ".json":
            with open_text(file.open("rb")) as text:
                records = _records(_unwrapped(parse_json(text.read() or "[]")))
            grid = _json(lambda: records)
        case ".jsonl" | ".ndjson":
            grid = _json(lambda: (each for line in _lines(file) if line.strip() for each in _records(parse_json(line))))
        case ".xlsx" | ".xlsm" | ".xls" | ".ods":
            grid = _workbook(file, score)
        case ".zip" | ".gz" | ".bz2" | ".xz" | ".zst" | ".7z" | ".tar":
            raise DataError("it is an archive. Unpack it.")
        case _:
            grid = _delimited(file, score)
    _require_few(grid.header)
    return grid


def _lines(file: Path) -> Iterator[str]:
    with open_text(file.open("rb")) as text:
        for line in iter(partial(text.readline, MAX_LINE_LENGTH), ""):
            if len(line) == MAX_LINE_LENGTH:
                raise DataError(f"it has a line of over {MAX_LINE_LENGTH:,} characters.")
            yield line


def _require_few(header: Sequence[str] | dict[str, None]) -> None:
    if len(header) > MAX_COLUMNS:
        raise DataError(f"it has over {MAX_COLUMNS:,} columns.")


def _delimited(file: Path, score: Score) -> Grid:
    def rows(separator: str, *, is_strict: bool) -> Iterator[Row]:
        reader = csv.reader(_lines(file), delimiter=separator, skipinitialspace=True, strict=is_strict)
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            if is_strict:  # or an unclosed quote would swallow the rows after it
                raise DataError(f"line {line} cannot be read: {error}. Check its quotes.") from None

    headers = {each: _best_header(_one_header(rows(each, is_strict=False)), score) for each in ",;\t|"}
    separator = max(headers, key=lambda each: headers[each][0])
    return _grid(_one_header(rows(separator, is_strict=True)), headers[separator][1], is_point_usual=separator == ",")


def _one_header(rows: Iterator[Row]) -> Iterator[Row]:
    """pandas saves two levels of headers as three lines: `Price,Close`, `Ticker,7203.T`, `Date,`.

    Where the second level has one value, it becomes a column.
    """
    top = list(islice(rows, 3))
    if len(top) == 3:
        (_, names), (_, level), (line, index) = top
        is_alike = len(names) == len(level) == len(index) > 1 and len(set(level[1:])) == 1
        if is_alike and all(level) and index[0].casefold() in ("date", "datetime") and not any(index[1:]):
            header: Row = (line, [level[0], index[0], *names[1:]])
            return chain([header], ((at, [level[1], *cells] if any(cells) else cells) for at, cells in rows))
    return chain(top, rows)


def _workbook(file: Path, score: Score) -> Grid:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as packed:
                if sum(each.file_size for each in packed.infolist()) > MAX_UNPACKED_MEGABYTES * 2**20:
                    raise DataError(f"it unpacks to over {MAX_UNPACKED_MEGABYTES:,} MB. Save it as CSV.")
        with file.open("rb") as content:
            book = CalamineWorkbook.from_filelike(content)
        opened = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
        sheets = {sheet.name: sheet.to_python(skip_empty_area=False) for sheet in opened}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise DataError(f"it is not a workbook that can be opened: {error}.") from None

    def rows(sheet: str) -> Iterator[Row]:
        return ((line, [_cell(each) for each in cells]) for line, cells in enumerate(sheets[sheet], 1))

    headers = {name: _best_header(rows(name), score) for name in sheets}
    best = max(headers, key=lambda name: headers[name][0])
    if len(rivals := [name for name in headers if headers[name][0] >= COMPLETE]) > 1:
        raise DataError(f"the sheets {', '.join(rivals)} all hold such rows. Save each as a file of its own.")
    return _grid(rows(best), headers[best][1])


def _cell(value: object) -> str:
    """As the sheet shows it. It keeps the ticker 7203 as 7203.0, and 3 * 0.1 as 0.30000000000000004."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.15g}"
    return str(value)


def _unwrapped(value: Any) -> Any:
    """Takes the rows out of `{"data": [{…}]}`."""
    lists = [each for each in value.values() if isinstance(each, list)] if isinstance(value, dict) else []
    return lists[0] if len(lists) == 1 and lists[0] and isinstance(lists[0][0], dict) else value


def _records(value: Any) -> list[dict[str, Any]]:
    records = value if isinstance(value, list) else [value]
    if not all(isinstance(each, dict) for each in records):
        raise DataError("JSON must be a list of objects, one for each row.")
    return records


def _json(records: Callable[[], Iterable[dict[str, Any]]]) -> Grid:
    names: dict[str, None] = {}
    for record in records():
        names.update(dict.fromkeys(flattened(record)))
        _require_few(names)
    if not (header := list(names)):
        raise DataError("it is empty.")

    def read(positions: list[int]) -> Iterator[Batch]:
        wanted = [header[at] for at in positions]
        rows = ([_value(flat.get(name)) for name in wanted] for flat in map(flattened, records()))
        for batch in _batches(enumerate(rows, 1), len(wanted), list(range(len(wanted)))):
            yield Batch(dict(zip(positions, batch.columns.values(), strict=True)), batch.lines, batch.is_too_wide)

    return Grid(header, read)


def _value(value: object) -> str:
    if isinstance(value, dict | list | bool):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value)


def _parquet(file: Path) -> Grid:
    def refusal(error: Exception) -> DataError:
        return DataError(f"it is not a Parquet file of plain columns: {error}")

    def read(positions: list[int]) -> Iterator[Batch]:
        line = 1
        try:
            with pq.ParquetFile(file, pre_buffer=False) as table:
                for rows in table.iter_batches(BATCH_ROWS, columns=[header[at] for at in positions]):
                    columns = {at: rows[header[at]].cast(pa.string()) for at in positions}
                    yield Batch(columns, pa.arange(line, line + len(rows)), pa.repeat(False, len(rows)))
                    line += len(rows)
        except (pa.ArrowException, OSError) as error:
            raise refusal(error) from None

    try:
        header = pq.read_schema(file).names
    except (pa.ArrowException, OSError) as error:
        raise refusal(error) from None
    return Grid(header, read)


def _best_header(rows: Iterable[Row], score: Score) -> tuple[int, int]:
    """The best score among the first rows, and its line. Title rows above it are passed over."""
    top = islice(rows, HEADER_WITHIN_LINES)
    scores = [(score(cells[:MAX_COLUMNS]), line) for line, cells in top if any(cells)]
    return max(scores, key=lambda each: each[0], default=(-1, 0))


def _grid(rows: Iterator[Row], header_line: int, *, is_point_usual: bool = True) -> Grid:
    header = next((cells for line, cells in rows if line == header_line), None)
    if not header:
        raise DataError("it is empty.")
    return Grid(header, partial(_batches, rows, len(header)), is_point_usual)


def _batches(rows: Iterator[Row], width: int, positions: list[int]) -> Iterator[Batch]:
    padding = [""] * width
    while True:
        lines, even, too_wide = [], [], []
        for line, cells in islice(rows, min(BATCH_ROWS, _BATCH_CELLS // max(width, 1))):
            lines.append(line)
            too_wide.append(len(cells) > width and bool("".join(cells[width:]).strip()))
            even.append(cells if len(cells) == width else [*cells[:width], *padding][:width])
        if not lines:
            return
        columns = {at: pa.array([cells[at] for cells in even], pa.string()) for at in positions}
        yield Batch(columns, pa.array(lines, pa.int64()), pa.array(too_wide))
