"""A table or a query of a database. It is only read."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from typing import Any

from headwater.errors import DataError, TransientError, UsageError
from headwater.ingest.deliveries import Delivery
from headwater.ingest.fetchers.cursors import Position, Progress
from headwater.ingest.fetchers.fetch import Fetch
from headwater.project.sources import SourceTable
from headwater.warehouse.engine import quote, quote_all, quote_table
from headwater.warehouse.opening import open_server

_ENGINES = {"postgres": "postgres", "mssql": "sqlserver", "sqlite": "sqlite"}
_BATCH_ROWS = 20_000


def deliveries(fetch: Fetch) -> Iterator[Delivery]:
    name = fetch.source.connection or ""
    kind = fetch.step.services.connections.get(name).conn_type or ""
    if kind not in _ENGINES:
        raise UsageError(f"the connection '{name}' is of type '{kind}'. A sql source reads {', '.join(_ENGINES)}.")
    for table in filter(fetch.takes_part, fetch.source.tables):
        yield from _fetch_table(fetch, table, _ENGINES[kind])


def _fetch_table(fetch: Fetch, name: str, engine: str) -> Iterator[Delivery]:
    table = fetch.source.tables[name]
    progress = Progress(fetch, name) if table.cursor else None
    # On lines of its own, in case it ends in a comment.
    rows = quote_table(table.table) if table.table else f"(\n{(table.query or '').strip().rstrip(';')}\n) as t"
    with _reading(fetch, engine, f"select * from {rows} where 1 = 0") as cursor:
        names = [each[0] for each in cursor.description]
    column = progress.column_in(names) if progress else None
    if progress and not column:
        raise DataError(f"{name} has no column '{progress.cursor.column}' for its cursor. It has: {', '.join(names)}.")

    if progress and column and fetch.backfill:
        with _reading(fetch, engine, f"select max({quote(column)}) from {rows}") as cursor:
            progress.write_like(cursor.fetchone()[0])

    sql = f"select * from {rows}"
    if progress and column and (start := progress.start) is not None:
        is_parsed = engine == "sqlite" and not isinstance(start, int)
        rest = f"or {'julianday' * is_parsed}({quote(column)}) is null"
        if (end := progress.end) is not None:
            rest = f"and {_compared(engine, quote(column), '<', end)}"
        sql += f" where {_compared(engine, quote(column), '>=', start)} {rest}"
    with _reading(fetch, engine, sql + _order(table, names)) as cursor:

        def batches() -> Iterator[Sequence[Sequence[object]]]:
            while batch := cursor.fetchmany(_BATCH_ROWS):
                if progress and column:
                    at = names.index(column)
                    progress.see(row[at] for row in batch)
                yield batch

        file = fetch.write_rows(name, names, batches())
    yield from fetch.deliver(name, file, progress.saved() if progress else None)


def _order(table: SourceTable, names: list[str]) -> str:
    """The same rows must give the same file."""
    key = [name for name in names if name.lower() in map(str.lower, table.key)]
    return f" order by {quote_all(key)}" if key else ""


def _compared(engine: str, column: str, sign: str, position: Position) -> str:
    """The position is a number or a time, never text. Sent as a parameter, it would make a user's `%` special."""
    if isinstance(position, int):
        return f"{column} {sign} {position}"
    if engine == "sqlite":
        return f"julianday({column}) {sign} julianday('{position.isoformat()}')"
    if engine == "sqlserver" and isinstance(position, datetime):
        kind = "datetimeoffset" if position.tzinfo else "datetime2"
        return f"{column} {sign} cast('{position.isoformat()}' as {kind})"
    return f"{column} {sign} '{position.isoformat()}'"


@contextmanager
def _reading(fetch: Fetch, engine: str, sql: str) -> Iterator[Any]:
    """A DB-API cursor on the query's rows, which it fetches as they are asked for."""
    connections, name = fetch.step.services.connections, fetch.source.connection or ""
    if engine != "sqlite":
        with open_server(connections.database(engine, name)).streaming(sql) as cursor:
            yield cursor
        return
    found = connections.get(name)
    path = fetch.step.project.root / (found.host or found.schema or "")
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=60)) as connection:
            yield connection.execute(sql)
    except sqlite3.Error as error:
        raise (TransientError if "locked" in str(error) else DataError)(f"{path}: {error}") from None
