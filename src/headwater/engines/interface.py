"""What Headwater needs from a SQL database. Each engine is one file beside this one."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from headwater.engines.outside_tables import OutsideTable
from headwater.errors import DataError, Problem
from headwater.project.models.layout import Layout
from headwater.sql.query import Query, Relation
from headwater.sql.types import Columns, decimal_size

if TYPE_CHECKING:
    import pyarrow as pa

TABLE_SCHEMAS = ("store", "pending", "bronze", "quarantine", "silver", "gold", "marts")
LOCK_WAIT_SECONDS = 20 * 60
LOOKUP_ROWS = 150_000
"""In a smaller table, a server finds some rows about as quickly by reading them all."""
_VALUES_A_STATEMENT = 1000
T = TypeVar("T")


class RejectedQuery(DataError):
    """A server has failed on a translated query. The transaction cannot go on."""

    @classmethod
    def instead_of(cls, error: DataError) -> DataError:
        return cls(str(error)).passing_on(error.own_words or "")


@dataclass(frozen=True)
class Filled:
    table: str
    count: int | Callable[[], int]
    """An engine that starts jobs fills the table, and counts its rows, only once that is needed."""

    @property
    def rows(self) -> int:
        return self.count if isinstance(self.count, int) else self.count()


class Transaction(Protocol):
    """A transaction on any engine. It takes the SQL that all engines share, with `?` for a value."""

    is_distributed: ClassVar[bool]
    """A distributed engine has no index, lock or rollback, and skips rows only for a literal bound."""
    starts_jobs: ClassVar[bool]
    """Each answer is a job that takes seconds, even how many rows a statement has written."""
    commits_several_tables: ClassVar[bool]
    """Without such a commit there is no `all_or_nothing`, and a release is applied one table at a time."""
    keeps_changes_apart: bool
    """When this is true, a build leaves its changes in a table of their own, until its release applies them."""
    borrowed_tables: Collection[str]
    """In a branch, these stored tables are its profile's. To change one, take a `writable_copy`."""
    not_pushed_down: list[Problem]
    """Why queries of this transaction were run in the embedded engine, and not on the server."""
    rejection: str | None
    """If it is set, to the server's error in an earlier transaction, they all are."""

    def execute(self, sql: str, *values: object) -> int:
        """Returns how many rows it changed."""

    def send_later(self, sql: str) -> None:
        """Runs a statement whose count nobody needs, at the latest before the next answer or the commit."""

    def all_or_nothing(self, guard: str, work: Callable[[], None]) -> None:
        """Runs an UPDATE and, if it changes a row, the work. Readers see both or neither. The work asks nothing."""

    def rows(self, sql: str, *values: object) -> list[tuple[Any, ...]]: ...

    def peek(self, table: str, columns: Columns, sql: str, *values: object) -> list[tuple[Any, ...]]:
        """Does what `rows` does, for a query of only this table. If that is small, it starts no job."""

    def rows_of_tiny_tables(self, tables: Sequence[str]) -> list[tuple[Any, ...]]:
        """Returns all the rows of these tables, which have the same columns. It starts no job."""

    def require_few_rows(self, query: Query, why: str) -> None:
        """Refuses to let the query's inputs leave the engine, if that has a limit and they exceed it."""

    def records(self, query: Query, limit: int | None = None) -> list[dict[str, Any]]: ...

    def arrow(self, relation: Relation, order_by: Sequence[str] = ()) -> "pa.RecordBatchReader":
        """Read it to its end before the next statement."""

    def has_table(self, table: str) -> bool: ...

    def outside_table(self, name: str) -> OutsideTable | None:
        """Describes a table or a view that another program keeps in the warehouse, if there is one of this name."""

    def tables_in(self, schema: str) -> list[str]:
        """Returns their full names."""

    def create_schema(self, name: str) -> None:
        """Does nothing if the schema exists."""

    def create_table(self, table: str, columns: Columns, key: Sequence[str] = ()) -> None:
        """Replaces a table of that name. Besides a model's types there is `label`, short text that can be indexed."""

    def lay_out(self, table: str, key: Sequence[str], layout: Layout | None) -> None:
        """Says how a table that is about to be made should be partitioned and clustered, if the engine does that."""

    def hand_over(self, name: str, old: str, new: str) -> None:
        """Protects a new stored table as the one that it replaces was, or refuses. Only BigQuery protects those."""

    def protection_of(self, table: str) -> str | None:
        """Says in words what keeps readers from some columns or rows of a stored table. Only BigQuery has that."""

    def writable_copy(self, table: str, columns: Columns, new_name: str) -> str:
        """Copies a borrowed table, and returns the copy's name. That is the same name, if a rollback can undo it."""

    def create_from(self, table: str, columns: Columns, query: Query) -> Filled:
        """Creates a new table."""

    def add_rows(self, filled: Filled, columns: Columns, query: Query) -> Filled: ...

    def scratch_table(self, columns: Columns) -> str:
        """Returns the name of a new table, which ends with the transaction."""

    def scratch_from(self, columns: Columns, query: Query) -> Filled: ...

    def scratch_of(self, rows: Relation) -> Filled:
        """Returns a scratch table with these rows, whose SELECT needs no translation."""

    def scratch_with(self, columns: Columns, batches: Iterable["pa.RecordBatch"]) -> Filled:
        """Returns a scratch table with these rows, whose columns are taken by their places."""

    def create_key(self, table: str, key: Sequence[str]) -> None:
        """Adds a key to a table that has its rows, and no null or repeat in these columns. Their text is `label`."""

    def create_index(self, table: str, columns: Sequence[str]) -> None:
        """An engine that scans faster than it seeks may ignore indexes, and keys too."""

    def index_for_lookups(self, table: str, column: str, kind: str) -> None:
        """Indexes a stored table by this column, unless it has such an index or the engine would not use one."""

    def distinct_values(self, table: str, column: str) -> int | None:
        """Returns about how many a stored table has, if the engine's statistics say."""

    def looking_up(self, scratch_tables: Sequence[str], stored_rows: int) -> AbstractContextManager[object]:
        """The statements inside join these few rows to a stored table of that many, by its key."""

    def create_view(self, view: str, select: str) -> None:
        """Replaces a view of that name, and keeps its grants. Others' views on it stay, or are named in the error."""

    def failing_if(self, condition: str, value: str, message: str) -> str:
        """Returns an expression for a view. It is just the value, where views change within the transaction."""

    def drop_view(self, view: str) -> None:
        """Does nothing if there is none."""

    def insert_query(self, table: str, columns: Columns, query: Query) -> int:
        """Returns how many rows it added."""

    def insert_arrow(self, table: str, columns: Columns, rows: "pa.RecordBatchReader") -> None: ...

    def insert_values(self, table: str, columns: Columns, rows: Collection[Sequence[object]]) -> None: ...

    def update_rows(self, table: str, assignment: str, condition: str, *, joined: str = "", rows: int) -> None:
        """Updates about this many `rows`, which may be found by a join."""

    def update_statistics(self, table: str) -> None:
        """Tells the planner about rows that this transaction wrote."""

    def compact(self, tables: Collection[str]) -> None:
        """Merges the tables' small files and deletes their old ones, where the engine leaves that to its user."""

    def rewrite(self, columns_by_table: Mapping[str, Columns]) -> None:
        """Has such an engine write these tables anew, and delete every other file of theirs and all scratch files.

        Say first how each is laid out. Nobody else may be writing to the warehouse.
        """


class LedgerTransaction(Transaction, Protocol):
    """A transaction on an engine that can also keep the ledger. All of it is rolled back on an error."""

    adds_keys_in_place: ClassVar[bool]
    """When this is false, `add_key` replaces the table, and no view may be reading it."""

    def lock(self, *names: str, shared: Sequence[str] = ()) -> bool:
        """Holds the named locks until the transaction ends. Returns whether it had to take any of them now."""

    def seconds_between(self, start: str, end: str) -> str:
        """Returns an expression for the seconds between two timestamp columns."""

    def add_column(self, table: str, name: str, kind: str) -> None: ...

    def add_key(self, table: str, columns: Columns, key: Sequence[str]) -> None:
        """Adds a key to a table that has these columns, and no rows."""


class Database(Protocol):
    is_exclusive: ClassVar[bool]
    """Whether one connection keeps all others out."""

    models_at_once: ClassVar[int]
    """How many `headwater run` builds side by side. On one machine, a single model already takes all the cores."""

    dialect: ClassVar[str]
    """sqlglot's name for the SQL that `ask` takes."""

    @property
    def location(self) -> str:
        """Safe to show: it holds no secret."""

    def transaction(self) -> AbstractContextManager[Transaction]:
        """Commits on leaving, rolls back on an error, and turns the driver's errors into Headwater's."""

    def for_task(self, dag: str, task: str) -> "Database":
        """Returns the same database. An engine that bills its jobs labels them with these names."""

    def session(self) -> AbstractContextManager[object]:
        """Keeps one connection for all the transactions inside."""

    def give_way(self) -> None:
        """Lets in whoever the session is keeping out. Call it between two transactions."""

    def left_free(self) -> AbstractContextManager[object]:
        """Use it around slow work within a session. Meanwhile, only a transaction keeps others out."""

    def with_memory_limit(self, memory: str) -> AbstractContextManager[object]:
        """Opens a session in which an engine that runs in this process spills to disk beyond that much memory."""

    def ask(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """Column names and rows for a user's own query, which cannot write."""


class LedgerDatabase(Database, Protocol):
    def transaction(self) -> AbstractContextManager[LedgerTransaction]: ...

    def reserved(self, name: str, *, is_shared: bool = False) -> AbstractContextManager[object]:
        """Holds a lock while another program works in the database. Whoever else asks by this name waits."""


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def standard_literal(value: object) -> str:
    """Spells text, an integer or a date in standard SQL."""
    return str(value) if isinstance(value, int) else "'" + str(value).replace("'", "''") + "'"


def quote_all(names: Iterable[str]) -> str:
    return ", ".join(map(quote, names))


def quote_table(table: str) -> str:
    return ".".join(map(quote, table.split(".")))


def arrow_schema(columns: Columns) -> "pa.Schema":
    import pyarrow as pa

    return pa.schema({name: arrow_type(kind) for name, kind in columns.items()})


@cache
def arrow_type(kind: str) -> "pa.DataType":
    import pyarrow as pa

    plain = {
        "text": pa.string(),
        "json": pa.string(),
        "label": pa.string(),
        "integer": pa.int64(),
        "double": pa.float64(),
        "date": pa.date32(),
        "boolean": pa.bool_(),
        "timestamp": pa.timestamp("us"),
    }
    return plain.get(kind) or pa.decimal128(*decimal_size(kind))


def as_arrow(records: Sequence[Mapping[str, Any]], columns: Columns) -> "pa.RecordBatchReader":
    """A column that a record lacks is null."""
    import pyarrow as pa

    return pa.Table.from_pylist(records, arrow_schema(columns)).to_reader()


def require_one_query(sql: str, dialect: str) -> exp.Query:
    """Refuses all but one SELECT, for an engine that has no read-only connection."""
    try:
        statements = [each for each in sqlglot.parse(sql, read=dialect) if each]
    except SqlglotError as error:
        raise DataError(f"cannot parse the query: {str(error).splitlines()[0]}") from None
    query = statements[0] if len(statements) == 1 else None
    if not isinstance(query, exp.Query) or query.find(exp.DML, exp.Into):
        raise DataError("this is a read-only connection. Give one SELECT.")
    return query


def insert_row(db: Transaction, table: str, **row: object) -> None:
    insert_rows(db, table, [row])


def insert_rows(db: Transaction, table: str, rows: Sequence[Mapping[str, object]]) -> None:
    """All must have the same columns."""
    names = list(rows[0]) if rows else []
    for some in in_batches(rows, len(names)):
        listed = ", ".join([f"({placeholders(names)})"] * len(some))
        values = (row[name] for row in some for name in names)
        db.execute(f"insert into {table} ({quote_all(names)}) values {listed}", *values)


def in_batches(items: Iterable[T], values_each: int = 1) -> Iterator[list[T]]:
    """Yields as many at a time as one statement takes on every engine."""
    listed, size = list(items), _VALUES_A_STATEMENT // max(values_each, 1)
    return (listed[at : at + size] for at in range(0, len(listed), size))


def placeholders(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))
