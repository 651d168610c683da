"""Marks each row with what it means for its key: whether it deletes it, where it comes in order, and what it lacks."""

from collections.abc import Mapping
from functools import cache, reduce

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from headwater.engines.duckdb.engine import connect
from headwater.engines.interface import arrow_type
from headwater.errors import DataError
from headwater.ingest.formats.changes.change_events import is_named
from headwater.ingest.formats.changes.debezium import UNAVAILABLE
from headwater.ingest.formats.grid import no_rows
from headwater.ingest.merge.event_tables import EventTables
from headwater.ingest.values import positions
from headwater.ingest.values.read_table import CHANGE, EVENT_POSITION, declared_names
from headwater.ingest.values.rules import Breach
from headwater.project.declarations.bronze_tables import SourceTable
from headwater.sql.types import Columns


def carried_columns(table: SourceTable) -> dict[str, str]:
    """Returns the columns that a newer version of a row may leave as they were, each with the mark that says so."""
    if not table.has_order:
        return {}
    columns = {name: table.columns[name] for name in declared_names(table) if name not in table.key}
    carried = [
        name
        for name, column in columns.items()
        if (column.keeps_value and table.apply == "upsert") or may_be_unavailable(table, name)
    ]
    return {name: f"_lacks_{at}" for at, name in enumerate(carried)}


def may_be_unavailable(table: SourceTable, name: str) -> bool:
    return table.changes == "debezium" and table.columns[name].type in ("text", "json") and name not in table.key


def mark_columns(table: SourceTable) -> Columns:
    marks = {"_is_deleted": "boolean"} if table.has_deletions or table.has_order else {}
    marks |= {"_position": "text"} if table.has_order else {}
    return marks | dict.fromkeys(carried_columns(table).values(), "boolean")


def changes_to_rows(table: SourceTable, cells: pa.RecordBatch) -> tuple[pa.RecordBatch, list[str], EventTables]:
    """Returns the table's events about rows, the positions of its truncations, and the tables that have events."""
    origins = positions.tables_of(cells[EVENT_POSITION])
    every = frozenset(origins.unique().to_pylist())
    taken = frozenset(each for each in every if is_named(each, table.changes_of or "*"))
    own = cells if taken == every else cells.filter(pc.is_in(origins, pa.array(taken, pa.string())))
    is_truncation = pc.equal(own[CHANGE], "truncate")
    truncations = own[EVENT_POSITION].filter(is_truncation).to_pylist()
    return own.filter(pc.invert(is_truncation)), truncations, EventTables(taken, every - taken)


def unavailable_cells(table: SourceTable, cells: pa.RecordBatch) -> dict[str, pa.Array]:
    """Returns, for each column that has any, the rows in which Debezium has left out a large value."""
    names = (name for name in declared_names(table) if name in cells.schema.names and may_be_unavailable(table, name))
    found = {name: pc.is_in(cells[name], pa.array([UNAVAILABLE, f'"{UNAVAILABLE}"'])) for name in names}
    return {name: rows for name, rows in found.items() if rows.true_count}


def marks_of(
    table: SourceTable,
    values: Mapping[str, pa.Array],
    unavailable: Mapping[str, pa.Array],
    breaches: Mapping[str, list[Breach]],
) -> dict[str, pa.Array]:
    """Returns the columns that `mark_columns` names. A row whose order cannot be read has no position."""
    nothing = no_rows(len(next(iter(values.values()))))
    is_deleted = pc.equal(values[CHANGE], "delete") if table.changes else nothing
    if table.deleted_when:
        is_deleted = pc.or_(is_deleted, deleted_rows(table, values))
    marks = {"_is_deleted": is_deleted}
    if table.changes:
        marks["_position"] = values[EVENT_POSITION]
    elif table.newest_by:
        unread = (
            pc.and_(rows.fill_null(False), values[name].is_null())
            for name in table.newest_by
            for rows, _ in breaches[name]
        )
        found = positions.of_columns([values[name] for name in table.newest_by], is_deleted)
        has_no_place = reduce(pc.and_, (values[name].is_null() for name in table.newest_by), is_deleted)
        unknown = pc.if_else(is_deleted, positions.UNKNOWN_DELETION, None)
        marks["_position"] = pc.if_else(reduce(pc.or_, unread, has_no_place), unknown, found)
    for name, mark in carried_columns(table).items():
        lacks = values[name].is_null() if table.columns[name].keeps_value else unavailable.get(name, nothing)
        marks[mark] = pc.and_not(lacks, is_deleted)
    return marks


def deleted_rows(table: SourceTable, values: Mapping[str, pa.Array]) -> pa.Array:
    rows = pa.table({name: values[name] for name in declared_names(table)})
    try:
        with _engine().cursor() as engine:
            found = engine.from_arrow(rows).project(f"({table.deleted_when}\n) is true").to_arrow_table()
    except duckdb.Error as error:
        raise DataError(f"its `deleted_when` cannot be worked out: {str(error).splitlines()[0]}") from None
    return found.column(0).combine_chunks()


def require_usable_condition(table: SourceTable) -> None:
    """Raises DataError if `deleted_when` does not fit the types of the columns."""
    if table.deleted_when:
        deleted_rows(table, {name: pa.nulls(1, arrow_type(each.type)) for name, each in table.columns.items()})


@cache
def _engine() -> duckdb.DuckDBPyConnection:
    return connect(threads="1")
