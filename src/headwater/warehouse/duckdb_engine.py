"""DuckDB admits one process at a time, so every connection queues on a lock file."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import duckdb
from filelock import FileLock, Timeout

from headwater.errors import DataError, TransientError, UsageError
from headwater.project.columns import Columns
from headwater.project.queries import DIALECT
from headwater.warehouse.engine import LOCK_WAIT_SECONDS, quote, quote_table, standard_literal
from headwater.warehouse.query import Query, Relation

if TYPE_CHECKING:
    import pyarrow as pa

TYPES = {"text": "varchar", "integer": "bigint"}

log = logging.getLogger(__name__)


def connect(path: str = ":memory:", *, read_only: bool = False, **config: str) -> duckdb.DuckDBPyConnection:
    """A connection that never downloads an extension, and never takes a Python variable for a table."""
    fixed = {"autoinstall_known_extensions": "false", "python_enable_replacements": "false"}
    return duckdb.connect(path, read_only=read_only, config={**fixed, **config})


class DuckDBTransaction:
    enforces_keys: ClassVar[bool] = False

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection

    def literal(self, value: object) -> str:
        return standard_literal(value)

    def execute(self, sql: str, *values: object) -> int:
        result = self.rows(sql, *values)
        return int(result[0][0]) if result else 0

    def rows(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        return self._connection.execute(sql, values).fetchall()

    def records(self, query: Query, limit: int | None = None) -> list[dict[str, Any]]:
        sql = query.as_written()
        result = self._connection.execute(sql if limit is None else f"select * from ({sql}) limit {limit}")
        names = [each[0] for each in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def arrow(self, relation: Relation) -> "pa.RecordBatchReader":
        return self._connection.sql(relation.select).to_arrow_reader(100_000)

    def lock(self, name: str, *, is_shared: bool = False) -> None:
        """The lock file already admits nobody else."""

    def seconds_between(self, start: str, end: str) -> str:
        return f"epoch({end} - {start})"

    def has_table(self, table: str) -> bool:
        sql = "select 1 from duckdb_tables() where schema_name = ? and table_name = ?"
        return bool(self.rows(sql, *table.split(".")))

    def create_schema(self, name: str) -> None:
        self.execute(f"create schema if not exists {quote(name)}")

    def create_table(self, table: str, columns: Columns, key: Sequence[str] = (), indexed: Sequence[str] = ()) -> None:
        listed = ", ".join(f"{quote(name)} {TYPES.get(kind, kind)}" for name, kind in columns.items())
        self.create_schema(table.partition(".")[0])
        self.execute(f"create or replace table {quote_table(table)} ({listed})")

    def create_view(self, view: str, select: str) -> None:
        self.execute(f"create or replace view {quote_table(view)} as {select}")

    def insert_query(self, table: str, query: Query) -> None:
        self.execute(f"insert into {quote_table(table)} {query.as_written()}")

    def insert_arrow(self, table: str, columns: Columns, rows: "pa.RecordBatchReader") -> None:
        self._connection.from_arrow(rows).insert_into(quote_table(table))

    def update_statistics(self, table: str) -> None:
        """DuckDB keeps its own up to date."""


class DuckDB:
    is_exclusive: ClassVar[bool] = True
    dialect: ClassVar[str] = DIALECT

    def __init__(self, path: Path, memory_limit: str, wait_seconds: float = LOCK_WAIT_SECONDS) -> None:
        self._path = path
        self._memory_limit = memory_limit
        self._wait_seconds = wait_seconds
        self._connection: duckdb.DuckDBPyConnection | None = None

    @property
    def location(self) -> str:
        return f"duckdb://{self._path}"

    @contextmanager
    def session(self) -> Iterator[duckdb.DuckDBPyConnection]:
        if self._connection is not None:
            yield self._connection
            return
        settings = {"memory_limit": self._memory_limit, "preserve_insertion_order": "false"}
        with (
            self._locked(),
            self._own_errors(),
            connect(str(self._path), read_only=False, **settings) as self._connection,
        ):
            try:
                yield self._connection
            finally:
                self._connection = None

    @contextmanager
    def frugal(self, memory: str) -> Iterator[None]:
        with self.session() as connection:
            connection.execute(f"set memory_limit = '{memory}'; set threads = 2")  # each thread needs its own buffers
            yield

    def lent(self, name: str, *, is_shared: bool = False) -> AbstractContextManager[object]:
        return self._locked()

    @contextmanager
    def transaction(self) -> Iterator[DuckDBTransaction]:
        with self.session() as connection, self._own_errors():
            connection.begin()
            try:
                yield DuckDBTransaction(connection)
            except BaseException:
                with suppress(duckdb.Error):  # the first error is the one that explains
                    connection.rollback()
                raise
            connection.commit()

    def ask(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        if not self._path.exists():
            raise UsageError("nothing has been built yet. Start with `headwater run`.")
        with (
            self._locked(),
            self._own_errors(),
            connect(str(self._path), read_only=True, memory_limit=self._memory_limit) as connection,
        ):
            result = connection.execute(sql)
            return ([each[0] for each in result.description], result.fetchall()) if result else ([], [])

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{self._path}.lock")
        try:
            lock.acquire(timeout=2, poll_interval=0.01)
        except Timeout:
            log.warning("Waiting for %s, which another step is using.", self._path.name)
            try:
                lock.acquire(timeout=self._wait_seconds)
            except Timeout:
                raise TransientError(f"{self._path} is still in use by another step. Try again.") from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            if isinstance(error, duckdb.IOException) and "lock" in str(error).lower().split():
                message = f"{self._path} is open in another program. Close it there, and try again.\n{error}"
                raise TransientError(message) from error
            if isinstance(error, duckdb.OutOfMemoryException):
                first = str(error).partition("\n")[0]
                raise DataError(f"{first}\nRaise the memory_limit of {self._path.name} in headwater.yaml.") from error
            if isinstance(error, duckdb.OperationalError | duckdb.FatalException):
                raise TransientError(f"{self._path}: {error}") from error
            raise DataError(str(error)) from error
