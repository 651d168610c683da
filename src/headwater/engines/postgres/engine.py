"""PostgreSQL, through psycopg."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, ClassVar
from uuid import uuid4

import psycopg

from headwater.engines.interface import LOCK_WAIT_SECONDS, LOOKUP_ROWS, Filled, quote, quote_all, quote_table
from headwater.engines.postgres import views as postgres_views
from headwater.engines.server import BATCH_ROWS, Server, ServerTransaction, index_name
from headwater.errors import DataError, HeadwaterError, InterruptedWork, TransientError, UsageError
from headwater.sql.dialects.translate import to_sql
from headwater.sql.query import Query, Relation
from headwater.sql.types import Columns

if TYPE_CHECKING:
    import pyarrow as pa

_ROWS_A_MILLISECOND = 2000
# Or the query of a process that was killed would run on, and hold its locks. Only some servers have the setting.
_END_WITH_THE_CLIENT = (
    "select set_config(name, '1s', false) from pg_settings "
    "where name = 'client_connection_check_interval' and strpos(version(), 'linux') > 0"
)
# By the start of the SQLSTATE. A failure to connect has none.
_ERRORS: dict[tuple[str, ...], type[HeadwaterError]] = {
    ("40", "08", "57P"): InterruptedWork,
    ("53", "55P03", "57", "58", "XX"): TransientError,
    ("28", "3D", "42501"): UsageError,
}


class PostgresTransaction(ServerTransaction):
    DIALECT = "postgres"
    KEY_TEXT = 'text collate "C"'  # sorts by code point, as DuckDB does
    TYPES: ClassVar = {"text": KEY_TEXT, "integer": "bigint", "double": "double precision"}

    def send(self, sql: str, values: Sequence[object]) -> None:
        self.cursor.execute(sql.replace("%", "%%").replace("?", "%s") if values else sql, values or None)

    def wait_for_locks(self, shared: Sequence[str], exclusive: Sequence[str]) -> None:
        functions = ["pg_advisory_xact_lock_shared"] * len(shared) + ["pg_advisory_xact_lock"] * len(exclusive)
        self.rows(f"select {', '.join(f'{each}(hashtextextended(?, 0))' for each in functions)}", *shared, *exclusive)

    def stream(self, sql: str) -> Iterator[list[tuple[Any, ...]]]:
        """A plain cursor would hold every row at once."""
        rows = self.cursor.stream(sql, size=BATCH_ROWS if psycopg.capabilities.has_stream_chunked() else 1)
        rows = chain(list(islice(rows, 1)), rows)  # so that a query which fails does so here
        return iter(lambda: list(islice(rows, BATCH_ROWS)), [])

    def create_from(self, table: str, columns: Columns, query: Query) -> Filled:
        """An INSERT would keep to one core."""
        if not (select := self._typed(query, columns)):
            return super().create_from(table, columns, query)
        with self.running_translated():
            return Filled(table, self.execute(f"create table {quote_table(table)} as {select}"))

    def scratch_table(self, columns: Columns) -> str:
        """A temporary table is not written to the log, and so neither to replicas nor to backups."""
        table = _temporary_name()
        self.execute(f"create temp table {quote_table(table)} ({self.definition(columns)}) on commit drop")
        return table

    def scratch_from(self, columns: Columns, query: Query) -> Filled:
        if not (select := self._typed(query, columns)):
            return super().scratch_from(columns, query)
        table = _temporary_name()
        sql = f"create temp table {quote_table(table)} on commit drop as {select}"
        with self.running_translated():
            rows = self._by_lookups(sql, query.input_rows) if query.is_selective else None
            return Filled(table, self.execute(sql) if rows is None else rows)

    def scratch_of(self, rows: Relation) -> Filled:
        table = _temporary_name()
        return Filled(table, self.execute(f"create temp table {quote_table(table)} on commit drop as {rows.select}"))

    def _by_lookups(self, sql: str, input_rows: int) -> int | None:
        """Lets nested loops look rows up by key. It gives None once it has taken as long as reading them all would."""
        milliseconds = 1000 + input_rows // _ROWS_A_MILLISECOND
        self.execute("savepoint lookups")
        self.rows(
            "select set_config('enable_nestloop', 'on', true), set_config('statement_timeout', ?, true)",
            str(milliseconds),
        )
        try:
            rows = self.execute(sql)
        except psycopg.errors.QueryCanceled:
            self.execute("rollback to lookups")
            return None
        self.rows("select set_config('enable_nestloop', 'off', true), set_config('statement_timeout', null, true)")
        return rows

    def index_for_lookups(self, table: str, column: str, kind: str) -> None:
        """A B-tree would refuse any later row with a long text. The lock keeps two tasks from making one index."""
        name = index_name(table, [column])
        if self.rows("select to_regclass(?)", f"{table.partition('.')[0]}.{name}")[0][0] is None:
            self.lock(name)
            method = "spgist" if kind == "text" else "btree"
            self.execute(f"create index if not exists {name} on {quote_table(table)} using {method} ({quote(column)})")

    def distinct_values(self, table: str, column: str) -> int | None:
        """A negative `n_distinct` is a share of the rows. Many models of a run ask about the same table."""
        if table not in self.server.statistics:
            sql = (
                "select s.attname, greatest(s.n_distinct, -s.n_distinct * c.reltuples)::bigint "
                "from pg_stats as s, pg_class as c "
                "where s.schemaname = ? and s.tablename = ? and c.oid = to_regclass(?)"
            )
            self.server.statistics[table] = dict(self.rows(sql, *table.split("."), quote_table(table)))
        return self.server.statistics[table].get(column)

    @contextmanager
    def looking_up(self, scratch_tables: Sequence[str], stored_rows: int) -> Iterator[None]:
        """Once the planner knows how few they are, it can be trusted with nested loops."""
        if stored_rows > LOOKUP_ROWS:
            self.execute(f"analyze {', '.join(map(quote_table, scratch_tables))}; set local enable_nestloop = on")
        yield
        if stored_rows > LOOKUP_ROWS:
            self.execute("set local enable_nestloop = off")

    def _typed(self, query: Query, columns: Columns) -> str | None:
        if not (tree := self.pushed_down(query)):
            return None
        typed = ", ".join(f"{quote(name)}::{self.type_of(kind)} as {quote(name)}" for name, kind in columns.items())
        return f"select {typed} from ({to_sql(self.unordered(tree, query), self.DIALECT)}) as t ({quote_all(columns)})"

    def create_key(self, table: str, key: Sequence[str]) -> None:
        self.execute(f"alter table {quote_table(table)} add primary key ({quote_all(key)})")

    def seconds_between(self, start: str, end: str) -> str:
        return f"cast(extract(epoch from {end} - {start}) as double precision)"

    def create_view(self, view: str, select: str) -> None:
        try:
            with self.cursor.connection.transaction():
                self.execute(f"create or replace view {quote_table(view)} as {select}")
        except psycopg.errors.InvalidTableDefinition:  # its columns changed
            postgres_views.reshape_view(self, view, select)

    def drop_view(self, view: str) -> None:
        postgres_views.drop_view(self, view)

    def insert_arrow(self, table: str, columns: Columns, rows: "pa.RecordBatchReader") -> None:
        """Sends the rows as CSV, which Arrow writes many times quicker than Python.

        Each text is quoted, so only a null is empty.
        """
        import pyarrow as pa
        from pyarrow import csv

        with self.cursor.copy(f"copy {quote_table(table)} from stdin (format csv, encoding 'utf8')") as copy:
            for batch in rows:
                csv.write_csv(batch, lines := pa.BufferOutputStream(), csv.WriteOptions(include_header=False))
                copy.write(memoryview(lines.getvalue()))

    def update_statistics(self, table: str) -> None:
        self.execute(f"analyze {quote_table(table)}")
        self.server.statistics.pop(table, None)


def _temporary_name() -> str:
    return f"pg_temp.scratch_{uuid4().hex[:12]}"


class Postgres(Server):
    dialect = PostgresTransaction.DIALECT
    TRANSACTION = PostgresTransaction
    DRIVER_ERRORS = (psycopg.Error,)

    def set_up(self, connection: Any) -> None:
        # Row counts are unknown after a few CTEs. On a guess of one row, a nested loop runs for hours, and a merge
        # join goes by part of its key. Ruling them out inflates plans' costs, which would set off the JIT compiler.
        # A parallel hash table needs more shared memory than a container has.
        # A transaction is idle while the embedded engine or dbt works.
        connection.execute(
            "set enable_nestloop = off; set enable_mergejoin = off; set jit = off; set enable_parallel_hash = off; "
            "set work_mem = '64MB'; set datestyle = iso; set timezone = 'UTC'; "
            "set idle_in_transaction_session_timeout = 0; "
            f"set default_transaction_isolation = 'read committed'; set lock_timeout = '{LOCK_WAIT_SECONDS}s'; "
            f"{_END_WITH_THE_CLIENT}"
        )
        connection.commit()

    def classify(self, error: Exception) -> tuple[type[HeadwaterError], str]:
        state, message = getattr(error, "sqlstate", None), str(error).strip()
        if state is None and isinstance(error, psycopg.OperationalError | psycopg.InterfaceError):
            return InterruptedWork, message
        return next((kind for codes, kind in _ERRORS.items() if (state or "").startswith(codes)), DataError), message
