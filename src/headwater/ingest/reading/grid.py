"""A file as a grid of text. Nothing here guesses a type: a sniffer misreads without a word."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from itertools import islice

import pyarrow as pa

from headwater.errors import DataError
from headwater.project.sources import DateOrder, DecimalMark

MAX_COLUMNS = 16_384
BATCH_ROWS = 100_000
_BATCH_CELLS = 500_000

Row = tuple[int, Sequence[str]]
Wanted = Mapping[int, str]
"""The declared column that each wanted position of the header fills."""


@dataclass(frozen=True)
class Batch:
    columns: dict[int, pa.Array]
    """By position in the header."""
    lines: pa.Array
    """Where each row starts: its line, its row in a sheet, or its position in JSON or Parquet."""
    is_too_wide: pa.Array
    flaws: dict[int | None, dict[int, str]] = field(default_factory=dict)
    """Why a cell cannot be trusted, by position and line. Those of a whole row have no position."""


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
    """If this is what an erasure has left of a file."""


def require_few(header: Sized) -> None:
    if len(header) > MAX_COLUMNS:
        raise DataError(f"it has over {MAX_COLUMNS:,} columns.")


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
