"""Reads a grid as rows of a table, in batches, so that the file's size does not matter."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc

from headwater.engines.interface import arrow_type
from headwater.ingest.correcting import Layout
from headwater.ingest.formats.grid import Grid, Settled
from headwater.ingest.merge.event_tables import EventTables
from headwater.ingest.merge.spools import Spool, spool_space
from headwater.ingest.values import change_marks, dates, headers, numbers
from headwater.ingest.values.cells import declared_cells, folder_columns
from headwater.ingest.values.read_table import declared_names
from headwater.ingest.values.rules import Breach, Conventions, convert
from headwater.ingest.values.totals import Batches, Total, find_totals
from headwater.ingest.values.typed import formatted, formatted_for
from headwater.ledger.deliveries import Delivery
from headwater.project.declarations.bronze_tables import SourceTable

Screen = Callable[[pa.Table, Delivery], Mapping[int, str]]

_TOTAL = "it looks like a total of other rows (set total_rows to skip or keep)"
_KINDS_OF_NUMBERS, _KINDS_OF_TIMES = ("integer", "double", "decimal"), ("date", "timestamp")
_MEGABYTES_IN_MEMORY = 64


@dataclass
class Findings:
    """What a file shows only once its batches have been gone through."""

    settled: Settled | None = None
    notations: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    misshapen_lines: set[int] = field(default_factory=set)
    truncations: list[str] = field(default_factory=list)
    """The positions at which its change events say that a table was emptied."""
    event_tables: EventTables = field(default_factory=EventTables)


@dataclass(frozen=True)
class Reading:
    undeclared: list[str]
    """The file's other columns."""
    lacking: list[str]
    """The declared columns that it does not have."""
    layout: Layout
    batches: Iterator[pa.RecordBatch]
    """The table's columns, `_line` and its change marks, with `_reason` and `_values` for a row that breaks a rule."""
    findings: Findings
    is_typed: bool


def read_rows(
    table: SourceTable, delivery: Delivery, grid: Grid, screen: Screen | None, *, name: str, source_type: str
) -> Reading:
    """This, or going through its batches, raises DataError if the file as a whole cannot be read.

    `name` is the delivery's path, or that of the file in its archive.
    """
    if grid.objection:
        raise grid.objection
    # Headwater or a job wrote a fetched file, so it has no footer and no blank row, and its decimal mark is known.
    is_fetched = source_type != "files"
    rows = filter(len, declared_cells(table, delivery.path, name, grid, keeps_blank_rows=is_fetched or grid.is_typed))
    first = list(islice(rows, 1))
    first_row = _as_text(table, first[0][:1])[0] if first and table.correct else {}  # only that function is given it
    findings = Findings()
    batches = _batches(table, delivery, grid, chain(first, rows), screen, findings, is_fetched=is_fetched)
    lacking = headers.lacking(table, [*grid.header, *folder_columns(table, delivery.path, grid.header)])
    undeclared, layout = headers.undeclared(table, grid.header), Layout(grid.header, first_row)
    return Reading(undeclared, lacking, layout, batches, findings, grid.is_typed)


def _batches(
    table: SourceTable,
    delivery: Delivery,
    grid: Grid,
    rows: Iterator[pa.RecordBatch],
    screen: Screen | None,
    findings: Findings,
    *,
    is_fetched: bool,
) -> Iterator[pa.RecordBatch]:
    """The last row can show how the first is to be read, so text is set aside until all of it has been seen."""
    conventions = Conventions(("point",), "year_first", delivery.received_at, grid.is_typed)
    for cells in rows:
        if not grid.is_typed or any(_texts(table, [cells], _KINDS_OF_NUMBERS + _KINDS_OF_TIMES)):
            rows = chain([cells], rows)
            break
        yield _converted(table, cells, conventions, delivery, screen, findings)

    with spool_space(_MEGABYTES_IN_MEMORY) as space:
        spool = Spool(space, rows)
        settled = findings.settled = _settle(table, grid, spool.__iter__, is_fetched=is_fetched)
        totals = [] if table.total_rows == "keep" else [Total(*each) for each in settled.totals]
        conventions = replace(conventions, marks=settled.marks, date_order=settled.date_order)
        for cells in spool:
            yield _converted(table, _with_totals_judged(table, cells, totals), conventions, delivery, screen, findings)


def _texts(
    table: SourceTable, batches: Iterable[pa.RecordBatch], kinds: tuple[str, ...]
) -> Iterator[tuple[str, pa.Array]]:
    """Yields the cells that are text, of the columns of these kinds."""
    wanted = {name for name, column in table.columns.items() if column.kind in kinds}
    for batch in batches:
        for name, cells in zip(batch.schema.names, batch.columns, strict=True):
            if name in wanted and pa.types.is_string(cells.type):
                yield name, cells


def _settle(table: SourceTable, grid: Grid, batches: Batches, *, is_fetched: bool) -> Settled:
    settings = (table.decimal_mark, table.date_order)
    if grid.settled and grid.settled.settings == settings:
        return grid.settled
    marks: numbers.Marks = (table.decimal_mark or "point",)
    if not is_fetched or table.decimal_mark:
        marks = numbers.settle_marks(
            lambda: _texts(table, batches(), _KINDS_OF_NUMBERS), table.decimal_mark, is_point_usual=grid.is_point_usual
        )
    order = dates.settle_order((text for _, text in _texts(table, batches(), _KINDS_OF_TIMES)), table.date_order)
    if grid.settled:  # its totals no longer add up
        return replace(grid.settled, marks=marks, date_order=order, settings=settings)
    looks_for_totals = grid.may_have_totals and not is_fetched and table.total_rows != "keep"
    totals = find_totals(table, batches, marks) if looks_for_totals else []
    return Settled(marks, order, [(int(each.line), bool(each.is_sure)) for each in totals], settings)


def _with_totals_judged(table: SourceTable, cells: pa.RecordBatch, totals: list[Total]) -> pa.RecordBatch:
    if not totals:
        return cells

    def among(lines: Iterable[int]) -> pa.Array:
        return pc.is_in(cells["_line"], pa.array(lines, pa.int64()))

    flaws = pc.if_else(among(each.line for each in totals), _TOTAL, cells["_flaw"])
    flawed = cells.set_column(cells.schema.get_field_index("_flaw"), "_flaw", flaws)
    if table.total_rows != "skip":
        return flawed
    return flawed.filter(pc.invert(among(each.line for each in totals if each.is_sure)))


def _converted(
    table: SourceTable,
    cells: pa.RecordBatch,
    conventions: Conventions,
    delivery: Delivery,
    screen: Screen | None,
    findings: Findings,
) -> pa.RecordBatch:
    if table.changes:
        cells, truncations, tables = change_marks.changes_to_rows(table, cells)
        findings.truncations += truncations
        findings.event_tables |= tables
    if cells["_is_misshapen"].true_count:
        findings.misshapen_lines.update(cells["_line"].filter(cells["_is_misshapen"]).to_pylist())
    cells = _with_stand_ins(table, cells)
    unavailable = change_marks.unavailable_cells(table, cells)
    values: dict[str, pa.Array] = {}
    breaches: dict[str, list[Breach]] = {}
    for name, column in table.columns.items():
        if name in cells.schema.names:
            own = pc.if_else(unavailable[name], None, cells[name]) if name in unavailable else cells[name]
            found = convert(table, name, own, conventions)
            values[name], breaches[name] = found.values, _other_than(unavailable.get(name), found.breaches)
            findings.notations[name] |= found.notations
        else:
            values[name] = pa.nulls(len(cells), arrow_type(column.type))
            breaches[name] = [(values[name].is_null(), f"{name} is missing")] if table.is_required(name) else []

    marks = change_marks.marks_of(table, values, unavailable, breaches) if change_marks.mark_columns(table) else {}
    is_deleted = marks["_is_deleted"] if table.has_deletions else None
    if is_deleted is not None:
        breaches = _as_they_hold_for_deletions(table, cells, is_deleted, breaches)
    reasons = {at: [cells["_flaw"][at].as_py()] for at in _positions_of(cells["_flaw"].is_valid())}
    for rows, reason in chain([(cells["_is_too_wide"], "more cells than the header")], *breaches.values()):
        for at in _positions_of(rows):
            reasons.setdefault(at, []).append(reason)
    screened = screen(pa.table(values).select(declared_names(table)), delivery) if screen and len(cells) else {}
    for at, reason in screened.items():
        if is_deleted is None or not is_deleted[at].as_py():
            reasons.setdefault(at, []).append(reason)
    return pa.record_batch({**values, "_line": cells["_line"], **_notes_on_rejects(table, cells, reasons), **marks})


def _with_stand_ins(table: SourceTable, cells: pa.RecordBatch) -> pa.RecordBatch:
    """Puts each column's `when_missing` where it has no value."""
    for name, column in table.columns.items():
        if column.when_missing is not None and name not in cells.schema.names:
            cells = cells.append_column(name, pa.repeat(column.when_missing, len(cells)))
        elif column.when_missing is not None and cells[name].null_count:
            text = cells[name] if pa.types.is_string(cells[name].type) else formatted_for(cells[name], column)
            cells = cells.set_column(cells.schema.get_field_index(name), name, text.fill_null(column.when_missing))
    return cells


def _other_than(rows: pa.Array | None, breaches: list[Breach]) -> list[Breach]:
    return breaches if rows is None else [(pc.and_not(found, rows), reason) for found, reason in breaches]


def _as_they_hold_for_deletions(
    table: SourceTable, cells: pa.RecordBatch, is_deleted: pa.Array, breaches: dict[str, list[Breach]]
) -> dict[str, list[Breach]]:
    """A deletion needs only its key and its place in the order. Without a place, it would count as the oldest."""
    needed = (*table.key, *table.newest_by)
    held = {name: found if name in needed else _other_than(is_deleted, found) for name, found in breaches.items()}
    if table.newest_by and not any(map(table.is_required, table.newest_by)):
        has_no_place = reduce(pc.and_, (cells[name].is_null() for name in table.newest_by), is_deleted)
        held[table.newest_by[0]].append((has_no_place, f"it is a deletion, and {table.newest_by[0]} is missing"))
    return held


def _positions_of(mask: pa.Array) -> list[int]:
    return pc.indices_nonzero(mask).to_pylist() if mask.true_count else []


def _notes_on_rejects(table: SourceTable, cells: pa.RecordBatch, reasons: dict[int, list[str]]) -> dict[str, pa.Array]:
    if not reasons:
        return dict.fromkeys(("_reason", "_values"), pa.nulls(len(cells), pa.string()))
    rejected = pa.array(sorted(reasons), pa.int64())
    notes = {
        "_reason": ["; ".join(reasons[at]) for at in sorted(reasons)],
        "_values": [json.dumps(row, ensure_ascii=False) for row in _as_text(table, cells.take(rejected))],
    }
    position = pc.index_in(pa.arange(0, len(cells)), rejected)
    return {name: pa.array(texts, pa.string()).take(position) for name, texts in notes.items()}


def _as_text(table: SourceTable, cells: pa.RecordBatch) -> list[dict[str, str | None]]:
    texts = {name: formatted(cells[name]) for name in declared_names(table) if name in cells.schema.names}
    return list(pa.table(texts).to_pylist())
