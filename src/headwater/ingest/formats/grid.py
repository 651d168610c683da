"""A file as a header and rows of cells. Nothing here guesses a type: a sniffer misreads without a word."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import islice

import pyarrow as pa

from headwater.errors import DataError
from headwater.ingest.values.headers import MAX_COLUMNS, Row
from headwater.project.declarations.bronze_tables import DateOrder, DecimalMark

BATCH_ROWS = 100_000
BATCH_BYTES = 16 * 2**20
_BATCH_CELLS = 500_000
_BYTES_A_CELL = BATCH_BYTES // _BATCH_CELLS

Wanted = Mapping[int, str]
"""The declared column that each wanted position of the header fills."""


class Misshape(StrEnum):
    """The flaws of a row whose cells may not be in their columns. A copy of a file stores these names."""

    SHORT = "short"
    SHIFTED = "shifted"
    SWALLOWS_ROWS = "swallows_rows"


@dataclass(frozen=True)
class Batch:
    columns: dict[int, pa.Array]
    """By position in the header. Each is text or, in a typed grid, may have its declared column's type."""
    lines: pa.Array
    """Where each row starts: its line, its row in a sheet, or its position in JSON or Parquet."""
    is_too_wide: pa.Array
    flaws: dict[int | None, dict[int, str]] = field(default_factory=dict)
    """Why a cell cannot be trusted, by position and line. Those of a whole row, like a Misshape, have none."""
    part: str | None = None
    """In a dataset, the file that the rows are from."""


@dataclass(frozen=True)
class Settled:
    """What a whole file has shown of how it is to be read."""

    marks: tuple[DecimalMark, ...]
    date_order: DateOrder
    totals: list[tuple[int, bool]]
    """Their lines, and whether each is sure."""
    settings: tuple[DecimalMark | None, DateOrder | None]
    """The table's, at the time."""
    erased_count: int = 0
    """The rows that it has lost since."""


@dataclass(frozen=True)
class Grid:
    header: Sequence[str]
    read: Callable[[Wanted], Iterator[Batch]]
    """Call it once."""
    is_point_usual: bool = True
    """Whether `1.234` can be trusted to be a little over one. Not so between semicolons or tabs."""
    may_have_totals: bool = False
    settled: Settled | None = None
    """If this is a copy of a file's rows, such as an erasure leaves."""
    is_typed: bool = False
    """A program wrote its values, as in Parquet or JSON. So none is trimmed, and each row is a row of data."""
    objection: DataError | None = None
    """Why the file is refused, although it has cells that could be read."""
    types: Mapping[str, pa.DataType] = field(default_factory=dict)
    """A file that states its columns' types has them here, by header."""
    sheets: Sequence[str] = ()
    """A workbook's sheets are named here, starting with the one that is read."""


def require_few(header: Sized) -> None:
    if len(header) > MAX_COLUMNS:
        raise DataError(f"it has over {MAX_COLUMNS:,} columns.")


def no_rows(count: int) -> pa.Array:
    """Returns a mask that is false for each of so many rows."""
    return pa.Array.from_buffers(pa.bool_(), count, [None, pa.py_buffer(bytes(count // 8 + 1))])


def in_small_lists(rows: Iterable[list[str | None]]) -> Iterator[list[list[str | None]]]:
    """Cuts rows of text into lists that are each small enough for a batch, however long their texts are."""
    some, size = [], 0
    for row in rows:
        some.append(row)
        size += sum(map(len, filter(None, row))) + _BYTES_A_CELL * len(row)
        if size >= BATCH_BYTES or len(some) >= BATCH_ROWS:
            yield some
            some, size = [], 0
    if some:
        yield some


def as_batches(columns: dict[int, pa.Array], first_line: int) -> Iterator[Batch]:
    """Makes batches of whole columns, whose rows have a line each and no flaw."""
    row_count = len(next(iter(columns.values())))
    for start in range(0, row_count, BATCH_ROWS):
        end = min(start + BATCH_ROWS, row_count)
        lines = pa.arange(first_line + start, first_line + end)
        yield Batch({at: cells[start:end] for at, cells in columns.items()}, lines, no_rows(end - start))


def without_last_row(grid: Grid) -> Grid:
    def read(wanted: Wanted) -> Iterator[Batch]:
        last = None
        for batch in grid.read(wanted):
            yield from [last] if last else []
            last = batch
        if last:
            columns = {at: cells[:-1] for at, cells in last.columns.items()}
            yield replace(last, columns=columns, lines=last.lines[:-1], is_too_wide=last.is_too_wide[:-1])

    return replace(grid, read=read)


def batches(rows: Iterator[Row], width: int, positions: Sequence[int]) -> Iterator[Batch]:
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
