"""PostgreSQL, through psycopg."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import psycopg

from headwater.errors import DataError, HeadwaterError, InterruptedWork, TransientError, UsageError
from headwater.project.columns import Columns
from headwater.warehouse.engine import LOCK_WAIT_SECONDS, quote_table
from headwater.warehouse.server import Server, ServerTransaction

if TYPE_CHECKING:
    import pyarrow as pa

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

    def lock(self, name: str, *, is_shared: bool = False) -> None:
        self.execute(f"select pg_advisory_xact_lock{'_shared' * is_shared}(hashtextextended(?, 0))", name)

    def seconds_between(self, start: str, end: str) -> str:
        return f"cast(extract(epoch from {end} - {start}) as double precision)"

    def create_view(self, view: str, select: str) -> None:
        """Dropping a view would drop its grants, and fail if someone has a view on it."""
        try:
            with self.cursor.connection.transaction():
                self.execute(f"create or replace view {quote_table(view)} as {select}")
        except psycopg.errors.InvalidTableDefinition:  # its columns changed
            super().create_view(view, select)

    def insert_arrow(self, table: str, columns: Columns, rows: "pa.RecordBatchReader") -> None:
        with self.cursor.copy(f"copy {quote_table(table)} from stdin") as copy:
            for batch in rows:
                for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    copy.write_row(row)

    def update_statistics(self, table: str) -> None:
        self.execute(f"analyze {quote_table(table)}")


class Postgres(Server):
    dialect = PostgresTransaction.DIALECT
    TRANSACTION = PostgresTransaction
    DRIVER_ERRORS = (psycopg.Error,)

    def set_up(self, connection: Any) -> None:
        # Row counts are unknown after a few CTEs, and a nested loop chosen on a guess of one row runs for hours.
        # Ruling it out inflates every plan's cost, which would set off the JIT compiler.
        connection.execute(
            "set enable_nestloop = off; set jit = off; set work_mem = '64MB'; set datestyle = iso; "
            f"set default_transaction_isolation = 'read committed'; set lock_timeout = '{LOCK_WAIT_SECONDS}s'"
        )
        connection.commit()

    def classify(self, error: Exception) -> tuple[type[HeadwaterError], str]:
        state, message = getattr(error, "sqlstate", None), str(error).strip()
        if state is None and isinstance(error, psycopg.OperationalError | psycopg.InterfaceError):
            return InterruptedWork, message
        return next((kind for codes, kind in _ERRORS.items() if (state or "").startswith(codes)), DataError), message
