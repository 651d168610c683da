"""DuckDB admits one process at a time, so every connection queues on a lock file."""

import json
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import duckdb

from headwater.engines.duckdb.lock import QueueLock
from headwater.engines.duckdb.watchdog import Watchdog
from headwater.engines.interface import LOCK_WAIT_SECONDS, quote, quote_all, quote_table, standard_literal
from headwater.engines.transactions import LockingTransaction
from headwater.errors import DamagedFile, DataError, HeadwaterError, OutOfMemory, TransientError, UsageError
from headwater.files import is_writable
from headwater.project.settings import DuckDBFile
from headwater.sql.queries import DIALECT
from headwater.sql.query import Query, Relation
from headwater.sql.types import Columns

if TYPE_CHECKING:
    import pyarrow as pa

TYPES = {"text": "varchar", "label": "varchar", "integer": "bigint"}
_SETTINGS = {
    "autoinstall_known_extensions": "false",
    "python_enable_replacements": "false",  # which takes a Python variable for a table
    "ieee_floating_point_ops": "false",  # so that x / 0 and ln(0) are errors, as on every other engine
}
_FOR_READERS = "A notebook can use headwater.query(), and a BI tool a publication's exports."
_WHEN_DAMAGED = (
    "A repaired file could have wrong values, so Headwater does not repair it. Restore a backup, or move the file "
    "and any .wal beside it to another folder. Then `headwater run` builds what is missing from the stage."
)
_IN_OWN_SCHEMA = "database_name = current_database() and schema_name = ?"
"""A branch has another database attached, whose schemas have the same names."""
_HEADER_BYTES = 3 * 4096
_ROWS_UPDATED_IN_ANY_ORDER, _ROWS_UPDATED_AT_ONCE = 200_000, 2_000_000
_LARGE_LOG_BYTES = 16 * 2**20
_NO_MEMORY_IN_A_COMMIT = re.compile(r"(pin|allocate) (block|data) of size")
"""There, DuckDB passes the error on as one of another class."""

ERRORS_OF_SQL = (duckdb.DataError, duckdb.ProgrammingError, duckdb.NotSupportedError)
"""Within a transaction they are still DuckDB's own. They become a DataError when it ends."""

Connected = tuple[duckdb.DuckDBPyConnection, Watchdog]


def connect(path: str = ":memory:", *, read_only: bool = False, **config: str) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(path, read_only=read_only, config={**_SETTINGS, **config})
    connection.execute("set global TimeZone = 'UTC'")  # or a model's rows would depend on the machine
    return connection


def as_data_error(error: duckdb.Error) -> DataError:
    """A model cannot change a setting, which is what DuckDB suggests for a division by zero."""
    problem, is_division, _ = str(error).partition(" Use TRY(...) to return NULL for this expression")
    if is_division:
        return DataError(f"{problem} For a null in that case, write x / nullif(y, 0).").passing_on("Division by zero")
    return DataError(problem).passing_on(type(error).__name__.removesuffix("Exception") + " error in the SQL")


def _was_never_finished(file: Path) -> bool:
    """Returns whether a kill has left only some of a new file's three headers, and so nothing that could be lost."""
    if not file.is_file() or file.stat().st_size >= _HEADER_BYTES:
        return False
    start = file.read_bytes()
    return not start or start[8:12] == b"DUCK"


class DuckDBTransaction(LockingTransaction):
    adds_keys_in_place: ClassVar[bool] = True

    def __init__(self, connection: duckdb.DuckDBPyConnection, watchdog: Watchdog | None = None) -> None:
        super().__init__()
        self._connection = connection
        self._watchdog = watchdog

    def answer(self, sql: str, values: Sequence[object] = ()) -> tuple[list[str], list[tuple[Any, ...]]]:
        """Column names and rows."""

        def run() -> tuple[list[str], list[tuple[Any, ...]]]:
            result = self._connection.execute(sql, values)
            return ([each[0] for each in result.description], result.fetchall()) if result else ([], [])

        # Only a user's SQL can run away, and that takes no values. Watching doubles the cost of a small statement.
        return self._watchdog.run(run) if self._watchdog and not values else run()

    def literal(self, value: object) -> str:
        """Spells text, an integer or a date, for a statement in which a `?` could be part of a name."""
        return standard_literal(value)

    def execute(self, sql: str, *values: object) -> int:
        result = self.rows(sql, *values)
        return int(result[0][0]) if result else 0

    def rows(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        return self.answer(sql, values)[1]

    def records(self, query: Query, limit: int | None = None) -> list[dict[str, Any]]:
        sql = query.as_written()
        names, rows = self.answer(sql if limit is None else f"select * from ({sql}) limit {limit}")
        return list(map(dict, map(zip, repeat(names), rows)))

    def arrow(self, relation: Relation, order_by: Sequence[str] = ()) -> "pa.RecordBatchReader":
        rows = self._connection.sql(relation.select)
        return (rows.order(quote_all(order_by)) if order_by else rows).to_arrow_reader(100_000)

    def wait_for_locks(self, shared: Sequence[str], exclusive: Sequence[str]) -> None:
        """The lock file already admits nobody else."""

    def seconds_between(self, start: str, end: str) -> str:
        return f"epoch({end} - {start})"

    def has_table(self, table: str) -> bool:
        sql = f"select 1 from duckdb_tables() where {_IN_OWN_SCHEMA} and table_name = ?"
        return bool(self.rows(sql, *table.split(".")))

    def tables_in(self, schema: str) -> list[str]:
        both = "select * from (select database_name, schema_name, table_name from duckdb_tables() union all "
        both += "select database_name, schema_name, view_name from duckdb_views())"
        return [f"{schema}.{name}" for _, _, name in self.rows(f"{both} where {_IN_OWN_SCHEMA}", schema)]

    def create_schema(self, name: str) -> None:
        self._connection.execute(f"create schema if not exists {quote(name)}")

    def create_table(self, table: str, columns: Columns, key: Sequence[str] = ()) -> None:
        listed = ", ".join(f"{quote(name)} {TYPES.get(kind, kind)}" for name, kind in columns.items())
        self.create_schema(table.partition(".")[0])
        self._connection.execute(f"create or replace table {quote_table(table)} ({listed})")

    def create_key(self, table: str, key: Sequence[str]) -> None:
        """It keeps none."""

    def create_index(self, table: str, columns: Sequence[str]) -> None:
        """DuckDB scans faster."""

    def distinct_values(self, table: str, column: str) -> int | None:
        found = self.rows(f"select stats({quote(column)}) from {quote_table(table)} limit 1")
        return found[0][0].get("approx_unique") if found else None

    def add_column(self, table: str, name: str, kind: str) -> None:
        self.execute(f"alter table {quote_table(table)} add {quote(name)} {TYPES.get(kind, kind)}")

    def add_key(self, table: str, columns: Columns, key: Sequence[str]) -> None:
        """It keeps none."""

    def create_view(self, view: str, select: str) -> None:
        self.execute(f"create or replace view {quote_table(view)} as {select}")

    def insert_query(self, table: str, columns: Columns, query: Query) -> int:
        return self.execute(f"insert into {quote_table(table)} {query.as_written()}")

    def insert_arrow(self, table: str, columns: Columns, rows: "pa.RecordBatchReader") -> None:
        self._connection.from_arrow(rows).insert_into(quote_table(table))

    def insert_values(self, table: str, columns: Columns, rows: Collection[Sequence[object]]) -> None:
        """Sends the values as text in JSON.

        Importing Arrow, which imports pandas, takes longer than most builds in part.
        """
        lists = [
            json.dumps([None if each is None else str(each) for each in column]) for column in zip(*rows, strict=True)
        ]
        if lists:
            listed = ", ".join(["unnest(from_json(?, '[\"varchar\"]'))"] * len(lists))
            self.execute(f"insert into {quote_table(table)} select {listed}", *lists)

    def update_rows(self, table: str, assignment: str, condition: str, *, joined: str = "", rows: int) -> None:
        """Updates many rows in the order in which they are stored.

        A join that spills to disk gives its rows in no order, and DuckDB then takes minutes for what needs seconds.
        """
        if rows < _ROWS_UPDATED_IN_ANY_ORDER or self._hides_row_ids(table):
            super().update_rows(table, assignment, condition, joined=joined, rows=rows)
            return
        target, found = quote_table(table), quote_table(self.scratch_table({"id": "integer"}))
        sources = f"{target}, {joined}" if joined else target
        self.execute(f"insert into {found} select {target}.rowid from {sources} where {condition}")
        stretches = self.rows(f"select min(id), max(id) from {found} group by id // {_ROWS_UPDATED_AT_ONCE}")
        for first, last in stretches:
            self.execute(
                f"update {target} set {assignment} where rowid between {first} and {last} "
                f"and rowid in (select id from {found} where id between {first} and {last})"
            )

    def _hides_row_ids(self, table: str) -> bool:
        return "rowid" in map(str.lower, self._connection.table(quote_table(table)).columns)

    def update_statistics(self, table: str) -> None:
        """DuckDB keeps its own up to date."""


class DuckDB:
    is_exclusive: ClassVar[bool] = True
    models_at_once: ClassVar[int] = 1
    dialect: ClassVar[str] = DIALECT

    def __init__(
        self, root: Path, settings: DuckDBFile, wait_seconds: float = LOCK_WAIT_SECONDS, *, is_read_only: bool = False
    ) -> None:
        self._is_read_only = is_read_only
        self._path = root / settings.path
        self._settings = settings
        self._lock = QueueLock(self._path, wait_seconds)
        self._sessions = 0
        self._connected: Connected | None = None
        self._closing = ExitStack()

    @property
    def location(self) -> str:
        return f"duckdb://{self._path}"

    def for_task(self, dag: str, task: str) -> Self:
        return self

    @contextmanager
    def session(self) -> Iterator[None]:
        self._sessions += 1
        try:
            yield
        finally:
            self._sessions -= 1
            if not self._sessions:
                self._disconnect()

    def give_way(self) -> None:
        if self._connected and self._lock.is_wanted():
            self._disconnect()

    @contextmanager
    def left_free(self) -> Iterator[None]:
        sessions, self._sessions = self._sessions, 0
        try:
            self._disconnect()
            yield
        finally:
            self._sessions = sessions

    @contextmanager
    def with_memory_limit(self, memory: str) -> Iterator[None]:
        with self.session():
            db = DuckDBTransaction(*self._connect())
            db.execute(f"set memory_limit = '{memory}'; set threads = 2")  # each thread needs its own buffers
            try:
                yield
                if (log := Path(f"{self._path}.wal")).exists() and log.stat().st_size > _LARGE_LOG_BYTES:
                    with self._own_errors():  # or a later commit would do it, with all the memory that it may take
                        DuckDBTransaction(*self._connect()).execute("checkpoint")
            except OutOfMemory:
                self._disconnect()
                raise
            finally:
                if self._connected:
                    db.execute(f"set memory_limit = '{self._settings.memory_limit}'; reset threads")

    @contextmanager
    def reserved(self, name: str, *, is_shared: bool = False) -> Iterator[None]:
        with self.left_free(), self._lock.held():
            yield

    def statements(self, connected: Connected) -> DuckDBTransaction:
        return DuckDBTransaction(*connected)

    @contextmanager
    def transaction(self) -> Iterator[DuckDBTransaction]:
        with self.session(), self._own_errors():
            connection, _ = connected = self._connect()
            try:
                connection.begin()
                yield (db := self.statements(connected))
                db.drop_scratch_tables()
                connection.commit()
            except BaseException:
                with suppress(duckdb.Error):  # the first error is the one that explains
                    connection.rollback()
                with suppress(HeadwaterError):
                    self._disconnect()  # after some errors, DuckDB refuses everything until it is opened again
                raise

    def ask(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        with self._opened_to_ask() as connected:
            return DuckDBTransaction(*connected).answer(sql)

    def ask_for_arrow(self, sql: str) -> "pa.Table":
        with self._opened_to_ask() as (connection, watchdog):
            if (rows := connection.sql(sql)) is None:
                raise DataError("this is a read-only connection. Give one SELECT.")
            return watchdog.run(rows.to_arrow_table)

    def _opened_to_ask(self) -> AbstractContextManager[Connected]:
        if not self._path.exists():
            raise UsageError("nothing has been built yet. Start with `headwater run`.")
        return self._opened(read_only=True)

    def compact(self) -> None:
        """Writes the file anew, so that no byte of what was deleted is left in it."""
        self._disconnect()
        draft = self._path.with_name(f".{self._path.name}.part")
        with self._lock.held(), self._own_errors():
            for leftover in (draft, Path(f"{draft}.wal")):
                leftover.unlink(missing_ok=True)
            shutil.rmtree(f"{self._path}.tmp", ignore_errors=True)  # what a killed process had spilled
            with connect(str(self._path), memory_limit=self._settings.memory_limit) as connection:
                [(name,)] = connection.execute("select current_database()").fetchall()
                connection.execute(f"attach {standard_literal(str(draft))} as _draft")
                connection.execute(f"copy from database {quote(name)} to _draft")
            shutil.copymode(self._path, draft)
            draft.replace(self._path)

    def _connect(self) -> Connected:
        if not self._connected:
            opened = self._opened(read_only=self._is_read_only, preserve_insertion_order="false")
            self._connected = self._closing.enter_context(opened)
        return self._connected

    def _disconnect(self) -> None:
        self._connected = None
        self._closing.close()

    @contextmanager
    def _opened(self, *, read_only: bool = False, **config: str) -> Iterator[Connected]:
        may_write = is_writable(self._path)
        if not may_write and not self._path.exists():
            raise UsageError(f"{self._path} does not exist, and its folder is read-only.")
        config["memory_limit"] = self._settings.memory_limit
        with self._lock.held(), self._own_errors():
            if may_write and _was_never_finished(self._path):
                self._path.unlink()
            with (
                connect(str(self._path), read_only=read_only or not may_write, **config) as connection,
                closing(Watchdog(connection, self._path, self._settings.disk_limit)) as watchdog,
            ):
                yield connection, watchdog

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            if isinstance(error, duckdb.IOException) and "lock" in str(error).lower().split():
                message = (
                    f"{self._path} is open in another program. Close it there, and try again. {_FOR_READERS}\n{error}"
                )
                raise TransientError(message) from error
            if "Corrupt database file" in str(error):
                raise DamagedFile(f"{self._path} is damaged. {_WHEN_DAMAGED}\n{error}") from error
            if "read-only mode" in str(error) and not is_writable(self._path):
                raise UsageError(f"{self._path} is read-only here, and this has to write to it.") from error
            if isinstance(error, duckdb.OutOfMemoryException) or "could not allocate block" in str(
                error
            ):  # in a commit
                first = str(error).partition("\n")[0]
                raise OutOfMemory(f"{first}\nRaise the memory_limit of {self._path.name} in headwater.yaml.") from error
            if isinstance(error, duckdb.OperationalError | duckdb.FatalException):
                raise TransientError(f"{self._path}: {error}") from error
            raise as_data_error(error) from error
