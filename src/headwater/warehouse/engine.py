"""What Headwater needs from a SQL database. Each engine is one file beside this one."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from headwater.errors import DataError
from headwater.project.columns import Columns, decimal_size
from headwater.warehouse.query import Query, Relation

if TYPE_CHECKING:
    import pyarrow as pa

LOCK_WAIT_SECONDS = 20 * 60


class Transaction(Protocol):
    """Statements given as text use only SQL that every engine shares, with `?` for a value."""

    enforces_keys: ClassVar[bool]

    def literal(self, value: object) -> str:
        """Text, an integer or a date, for a statement in which a `?` could be part of a name."""

    def execute(self, sql: str, *values: object) -> int:
        """Returns how many rows it changed."""

    def rows(self, sql: str, *values: object) -> list[tuple[Any, ...]]: ...

    def records(self, query: Query, limit: int | None = None) -> list[dict[str, Any]]: ...

    def arrow(self, relation: Relation) -> "pa.RecordBatchReader":
        """Read it to its end before the next statement."""

    def lock(self, name: str, *, is_shared: bool = False) -> None:
        """Waits for the named lock, and holds it until the transaction ends."""

    def seconds_between(self, start: str, end: str) -> str:
        """An expression, from two timestamp columns."""

    def has_table(self, table: str) -> bool: ...

    def create_schema(self, name: str) -> None:
        """Unless it exists."""

    def create_table(self, table: str, columns: Columns, key: Sequence[str] = (), indexed: Sequence[str] = ()) -> None:
        """Replaces a table of that name. An engine that scans faster than it seeks may ignore key and indexes."""

    def create_view(self, view: str, select: str) -> None:
        """Replaces a view of that name."""

    def insert_query(self, table: str, query: Query) -> None: ...

    def insert_arrow(self, table: str, columns: Columns, rows: "pa.RecordBatchReader") -> None: ...

    def update_statistics(self, table: str) -> None:
        """Tells the planner about rows that this transaction wrote."""


class Database(Protocol):
    is_exclusive: ClassVar[bool]
    """Whether one connection keeps all others out."""

    dialect: ClassVar[str]
    """sqlglot's name for the SQL that `ask` takes."""

    @property
    def location(self) -> str:
        """Safe to show: it holds no secret."""

    def transaction(self) -> AbstractContextManager[Transaction]:
        """Commits on leaving, rolls back on an error, and turns the driver's errors into Headwater's."""

    def session(self) -> AbstractContextManager[object]:
        """Keeps one connection for all the transactions inside."""

    def frugal(self, memory: str) -> AbstractContextManager[object]:
        """A session in which an engine that runs in this process spills to disk beyond that much memory."""

    def lent(self, name: str, *, is_shared: bool = False) -> AbstractContextManager[object]:
        """While another program works in the database. Whoever else asks by this name waits. Open no session inside."""

    def ask(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """Column names and rows for a user's own query, which cannot write."""


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def standard_literal(value: object) -> str:
    """Of text, an integer or a date."""
    return str(value) if isinstance(value, int) else "'" + str(value).replace("'", "''") + "'"


def quote_all(names: Iterable[str]) -> str:
    return ", ".join(map(quote, names))


def quote_table(table: str) -> str:
    return ".".join(map(quote, table.split(".")))


def arrow_schema(columns: Columns) -> "pa.Schema":
    import pyarrow as pa

    plain = {
        "text": pa.string(),
        "integer": pa.int64(),
        "double": pa.float64(),
        "date": pa.date32(),
        "boolean": pa.bool_(),
        "timestamp": pa.timestamp("us"),
    }
    return pa.schema({name: plain.get(kind) or pa.decimal128(*decimal_size(kind)) for name, kind in columns.items()})


def require_one_query(sql: str, dialect: str) -> exp.Query:
    """For an engine that has no read-only connection."""
    try:
        statements = [each for each in sqlglot.parse(sql, read=dialect) if each]
    except SqlglotError as error:
        raise DataError(f"cannot parse the query: {str(error).splitlines()[0]}") from None
    query = statements[0] if len(statements) == 1 else None
    if not isinstance(query, exp.Query) or query.find(exp.DML, exp.Into):
        raise DataError("this is a read-only connection. Give one SELECT.")
    return query


def insert_row(db: Transaction, table: str, **row: object) -> None:
    db.execute(f"insert into {table} ({quote_all(row)}) values ({placeholders(list(row))})", *row.values())


def placeholders(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))
