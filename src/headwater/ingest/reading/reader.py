"""Reads a file in batches, so that its size does not matter."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.compute as pc

from headwater.ingest.correcting import Layout
from headwater.ingest.deliveries import Delivery
from headwater.ingest.reading import dates, headers, numbers
from headwater.ingest.reading.grid import Grid, Settled
from headwater.ingest.reading.rules import Breach, Conventions, convert
from headwater.ingest.reading.totals import Batches, Total, find_totals
from headwater.project.sources import SourceTable
from headwater.warehouse.engine import arrow_schema

Screen = Callable[[pa.Table, Delivery], Mapping[int, str]]

_TOTAL = "it looks like a total of other rows (set total_rows to skip or keep)"
_NO_VALUE = ("", "-", "--", "null", "none", "nan", "nat", "na", "n/a", "#n/a", "<na>", "\N{EN DASH}", "\N{EM DASH}")


@dataclass(frozen=True)
class Reading:
    undeclared: list[str]
    """The file's other columns."""
    lacking: list[str]
    """The declared columns that it does not have."""
    layout: Layout
    batches: Iterator[pa.RecordBatch]
    """The declared columns and `_line`, with `_reason` and `_values` for each row that breaks a rule."""
    settled: list[Settled]
    """Has one, once the batches have begun."""


def read_rows(
    table: SourceTable, delivery: Delivery, grid: Grid, screen: Screen | None, *, name: str, source_type: str
) -> Reading:
    """This, or going through its batches, raises DataError if the file as a whole cannot be read.

    `name` is the delivery's path, or that of the file in its archive.
    """
    untrimmed = _untrimmed(table, is_from_database=source_type == "sql" and not delivery.is_from_0_2)
    cells = headers.declared_cells(table, name, grid, untrimmed)
    # Headwater wrote a fetched file itself, so it has no footer, and its decimal mark is known.
    is_fetched = source_type != "files"
    rows = (_data_rows(table, each, untrimmed, is_fetched) for each in cells)
    first = list(islice(rows, 1))
    first_row: dict[str, str | None] = next((row for each in first for row in each.slice(0, 1).to_pylist()), {})
    layout = Layout(grid.header, {name: text for name, text in first_row.items() if name in table.columns})
    settled: list[Settled] = []
    batches = _batches(table, delivery, grid, chain(first, rows), screen, is_fetched, settled.append)
    return Reading(
        headers.undeclared(table, grid.header), headers.lacking(table, grid.header), layout, batches, settled
    )


def _untrimmed(table: SourceTable, *, is_from_database: bool) -> list[str]:
    """Nobody typed a stray space around a database's text, and there an empty text is not a null."""
    texts = {name: column for name, column in table.columns.items() if column.type == "text"}
    return [name for name, column in texts.items() if column.trim is False or (is_from_database and not column.trim)]


def _batches(
    table: SourceTable,
    delivery: Delivery,
    grid: Grid,
    rows: Iterator[pa.RecordBatch],
    screen: Screen | None,
    is_fetched: bool,
    on_settled: Callable[[Settled], None],
) -> Iterator[pa.RecordBatch]:
    """The last row can show how the first is to be read, so the text is set aside until all of it has been seen."""
    with _spooled(rows) as spooled:
        on_settled(settled := _settle(table, delivery, grid, spooled, is_fetched))
        totals = [] if table.total_rows == "keep" else [Total(*each) for each in settled.totals]
        conventions = Conventions(settled.marks, settled.date_order, delivery.received_at, delivery.is_from_0_2)
        for cells in spooled():
            yield _typed(table, _with_totals_judged(table, cells, totals), conventions, delivery, screen)


def _settle(table: SourceTable, delivery: Delivery, grid: Grid, spooled: Batches, is_fetched: bool) -> Settled:
    settings, is_from_0_2 = (table.decimal_mark, table.date_order), delivery.is_from_0_2
    if grid.settled and grid.settled.settings == settings:
        return grid.settled

    def texts(*kinds: str) -> Iterator[tuple[str, pa.Array]]:
        wanted = [name for name, column in table.columns.items() if column.kind in kinds]
        return ((name, each[name]) for each in spooled() for name in wanted if name in each.schema.names)

    marks: numbers.Marks = (table.decimal_mark or "point",)
    if not is_fetched or table.decimal_mark:
        all_numbers = partial(texts, "integer", "double", "decimal")
        marks = numbers.settle_marks(
            all_numbers, table.decimal_mark, is_point_usual=grid.is_point_usual, is_from_0_2=is_from_0_2
        )
    all_dates = (text for _, text in texts("date", "timestamp"))
    order = dates.settle_order(all_dates, table.date_order, is_from_0_2=is_from_0_2)
    if grid.settled:  # its totals no longer add up
        return replace(grid.settled, marks=marks, date_order=order, settings=settings)
    looks_for_totals = grid.may_have_totals and not is_fetched and table.total_rows != "keep"
    totals = find_totals(table, spooled, marks) if looks_for_totals else []
    return Settled(marks, order, [(int(each.line), bool(each.is_sure)) for each in totals], settings)


@contextmanager
def _spooled(rows: Iterator[pa.RecordBatch]) -> Iterator[Callable[[], Iterator[pa.RecordBatch]]]:
    """Gives them any number of times."""
    with TemporaryDirectory() as folder:
        parts: list[Path] = []
        for cells in rows:
            parts.append(Path(folder, str(len(parts))))
            with pa.ipc.new_stream(parts[-1], cells.schema) as writer:
                writer.write(cells)

        def again() -> Iterator[pa.RecordBatch]:
            for part in parts:
                with pa.OSFile(str(part)) as stream:
                    yield from pa.ipc.open_stream(stream)

        yield again


def _with_totals_judged(table: SourceTable, cells: pa.RecordBatch, totals: list[Total]) -> pa.RecordBatch:
    if not totals:
        return cells

    def among(lines: Iterable[int]) -> pa.Array:
        return pc.is_in(cells["_line"], pa.array(lines, pa.int64()))

    flawed = _with_column(cells, "_flaw", pc.if_else(among(each.line for each in totals), _TOTAL, cells["_flaw"]))
    if table.total_rows != "skip":
        return flawed
    return flawed.filter(pc.invert(among(each.line for each in totals if each.is_sure)))


def _with_column(cells: pa.RecordBatch, name: str, values: pa.Array) -> pa.RecordBatch:
    return cells.set_column(cells.schema.get_field_index(name), name, values)


def _data_rows(
    table: SourceTable, cells: pa.RecordBatch, untrimmed: Collection[str], is_fetched: bool
) -> pa.RecordBatch:
    """Puts nulls for blanks. `NA` is no value in a number, and a ticker in text."""
    names = [name for name in cells.schema.names if name in table.columns]
    for name in (each for each in names if each not in untrimmed or table.is_required(each)):
        blanks = pa.array([""] if table.columns[name].type == "text" else _NO_VALUE)
        cells = _with_column(cells, name, pc.if_else(pc.is_in(pc.ascii_lower(cells[name]), blanks), None, cells[name]))
    if is_fetched:
        return cells
    skips_keys = table.skip_empty_rows or table.unpivot  # a wide table's empty cell is no row
    valued = [name for name in names if not (skips_keys and name in table.key)] or names
    return cells.filter(reduce(pc.or_, [pc.is_valid(cells[name]) for name in valued], cells["_is_too_wide"]))


def _typed(
    table: SourceTable, cells: pa.RecordBatch, conventions: Conventions, delivery: Delivery, screen: Screen | None
) -> pa.RecordBatch:
    schema = arrow_schema(table.types())
    values = {name: pa.nulls(len(cells), schema.field(name).type) for name in table.columns}
    names = [name for name in table.columns if name in cells.schema.names]
    breaches: list[Breach] = [(cells["_is_too_wide"], "more cells than the header")]
    for name in names:
        values[name], own = convert(table, name, cells[name], conventions)
        breaches += own

    # Version 0.2 knew no flaws, and what it loaded must load again.
    flawed = [] if delivery.is_from_0_2 else pc.indices_nonzero(cells["_flaw"].is_valid()).to_pylist()
    reasons: dict[int, list[str]] = {at: [cells["_flaw"][at].as_py()] for at in flawed}
    for rows, reason in breaches:
        for at in pc.indices_nonzero(rows).to_pylist():
            reasons.setdefault(at, []).append(reason)
    for at, reason in (screen(pa.table(values), delivery) if screen and len(cells) else {}).items():
        reasons.setdefault(at, []).append(reason)

    rejected = pa.array(sorted(reasons), pa.int64())
    notes = {
        "_reason": ["; ".join(reasons[at]) for at in sorted(reasons)],
        "_values": [json.dumps(row, ensure_ascii=False) for row in cells.select(names).take(rejected).to_pylist()],
    }
    position = pc.index_in(pa.arange(0, len(cells)), rejected)
    noted = {name: pa.array(texts, pa.string()).take(position) for name, texts in notes.items()}
    return pa.record_batch({**values, "_line": cells["_line"], **noted})
