"""A table or a query of a database. It is only read."""

import logging
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from operator import ge, lt
from typing import Any

import sqlalchemy as sa

from headwater.engines.interface import quote
from headwater.errors import DataError
from headwater.ingest.fetchers import ranges
from headwater.ingest.fetchers.cursors import Position, Progress
from headwater.ingest.fetchers.databases import open_transactions, reading
from headwater.ingest.fetchers.differences import KeyInOtherRanges
from headwater.ingest.fetchers.fetch import Fetch
from headwater.ingest.fetchers.table_fetches import TableFetch
from headwater.ingest.values import headers
from headwater.ingest.values.read_table import HASHES
from headwater.ledger.deliveries import Delivery

_BATCH_ROWS = 20_000

log = logging.getLogger(__name__)

Rows = Sequence[Sequence[object]]
Condition = sa.ColumnElement[bool]


def deliveries(fetch: Fetch) -> Iterator[Delivery]:
    for name in filter(fetch.takes_part, fetch.source.tables):
        with reading(fetch.step.services, fetch.source.connection or "") as database:
            try:
                yield from _fetch_table(fetch, name, database, compares_ranges=True)
                continue
            except KeyInOtherRanges:
                log.info("%s has rows that differ only in how their key is written, so all of it is read.", name)
        with reading(fetch.step.services, fetch.source.connection or "") as database:
            yield from _fetch_table(fetch, name, database, compares_ranges=False)


def _fetch_table(fetch: Fetch, name: str, database: sa.Connection, *, compares_ranges: bool) -> Iterator[Delivery]:
    table = fetch.source.tables[name]
    rows = relation(table.table, table.query)
    with database.execute(_select_all(rows).where(sa.text("1 = 0"))) as nothing:
        names = list(nothing.keys())
    _require_stored_columns(fetch, name, names)
    progress = Progress(fetch, name) if table.cursor else None
    column = _cursor_column(name, progress, names) if progress else None
    plan = TableFetch(fetch, name, has_position=progress is not None and progress.start is not None)
    key = [spelling for each in table.key if (spelling := headers.spelling_of(table, each, names))]
    hashed = ranges.hashed(database, rows, names, key) if fetch.source.compares(table) else None
    query, differing = _select_all(rows if hashed is None else hashed), None
    if progress and column:
        progress.stay_behind(open_transactions(database))
        if fetch.backfill:
            progress.write_like(database.scalar(_select_all(rows).with_only_columns(sa.func.max(sa.column(column)))))
        if not plan.reads_all:
            query = query.where(*_from_cursor(database, _select_all(rows), sa.column(column), progress))
        elif compares_ranges and hashed is not None and plan.stored and plan.can_compare_ranges:
            differing, highest = ranges.differing_ranges(database, hashed, column, plan.stored)
            progress.see(highest)
    if differing:
        query = query.where(sa.text(differing.condition() if differing.differing else "1 = 0"))
    # The same rows must give the same file.
    query = query.order_by(*map(sa.column, key))

    def batches() -> Iterator[Rows]:
        # PostgreSQL does not scan in parallel for a result that is streamed.
        is_small = differing and plan.row_count * len(differing.differing) / differing.count < 5 * _BATCH_ROWS
        with database.execute(query if is_small else query.execution_options(yield_per=_BATCH_ROWS)) as result:
            for batch in result.partitions(_BATCH_ROWS):
                if progress and column and not differing:  # rows in the other ranges may have changed since their sums
                    at = names.index(column)
                    progress.see(row[at] for row in batch)
                yield _unpadded(batch) if database.dialect.name == "mssql" else batch

    file = fetch.write_rows(name, names if hashed is None else [*names, *HASHES], batches())
    database.rollback()  # it is not to hold its locks while the rows are compared
    cursor = progress.saved() if progress else None
    yield from plan.deliveries(file, cursor, has_hashes=hashed is not None, ranges=differing)


def _select_all(rows: sa.FromClause) -> sa.Select[Any]:
    return sa.select(sa.text("*")).select_from(rows)


def relation(table: str | None, query: str | None) -> sa.FromClause:
    if table:
        schema, _, name = table.rpartition(".")
        return sa.table(name, schema=schema or None).alias("t")
    # A colon would start a parameter. The line break ends a comment.
    query = (query or "").strip().rstrip(";").replace(":", r"\:")
    return sa.text(f"{query}\n").columns().subquery("t")


def _cursor_column(name: str, progress: Progress, names: list[str]) -> str:
    if not (column := progress.column_in(names)):
        raise DataError(f"{name} has no column '{progress.cursor.column}' for its cursor. It has: {', '.join(names)}.")
    return column


def _require_stored_columns(fetch: Fetch, name: str, names: list[str]) -> None:
    """A declared column may be yet to come. One that has gone would take its stored values along."""
    table, unit = fetch.source.tables[name], fetch.step.unit
    kept = [each for each, column in table.columns.items() if column.keeps_value and table.apply == "upsert"]
    lacking = [each for each in headers.lacking(table, names) if each not in kept and not table.is_required(each)]
    if not lacking:
        return
    with fetch.reader.transaction() as db:
        stored = db.ledger.tables.newest(unit.name, f"bronze.{name}")
        for column in filter(stored.columns.get, lacking) if stored else ():
            assert stored is not None
            if db.engine.rows(f"select count({quote(column)}) from ({stored.select()}) as t")[0][0]:
                raise DataError(
                    f"{name} no longer has the column '{column}', whose stored values would be erased. If it was "
                    f"renamed, list its new name under `aliases` in {unit.path}. If it is gone, remove it there."
                )


def _from_cursor(
    database: sa.Connection, query: sa.Select[Any], column: sa.ColumnElement[Any], progress: Progress
) -> list[Condition]:
    if (start := progress.start) is None:
        return []
    dialect = database.dialect.name
    if dialect == "sqlite" and not isinstance(start, int):
        column = sa.func.julianday(column)
    elif isinstance(start, int) and isinstance(database.scalar(query.with_only_columns(sa.func.max(column))), str):
        column = sa.cast(column, sa.BigInteger)  # as text, 10 is below 9

    def compared(sign: Callable[[Any, Any], Condition], position: Position) -> Condition:
        return sign(column, _value(dialect, position))

    if (end := progress.end) is not None:
        return [compared(ge, start), compared(lt, end)]
    return [sa.or_(compared(ge, start), column.is_(None))]


def _value(dialect: str, position: Position) -> sa.ColumnElement[Any]:
    """PostgreSQL takes an untyped literal for the column's type. SQL Server's driver would round a time."""
    if isinstance(position, int):
        return sa.literal_column(str(position))
    spelled = f"'{position.isoformat()}'"
    if dialect == "sqlite":
        return sa.literal_column(f"julianday({spelled})")
    if dialect == "mssql" and isinstance(position, datetime):
        return sa.literal_column(f"cast({spelled} as {'datetimeoffset' if position.tzinfo else 'datetime2'})")
    return sa.literal_column(spelled) if dialect in ("postgresql", "mssql") else sa.literal(position)


def _unpadded(rows: Rows) -> Rows:
    """SQL Server pads char(n), and tells no two texts apart by the spaces at their end."""
    return [[value.rstrip(" ") if isinstance(value, str) else value for value in row] for row in rows]
