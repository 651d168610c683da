"""What a transaction keeps track of on every engine: its scratch tables, and the ways that most engines share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, ClassVar
from uuid import uuid4

from headwater.engines.interface import Filled, arrow_schema, quote, quote_all, quote_table
from headwater.engines.outside_tables import OutsideTable, column_of
from headwater.errors import Problem
from headwater.project.models.layout import Layout
from headwater.sql.query import Query, Relation
from headwater.sql.types import Columns

if TYPE_CHECKING:
    import pyarrow as pa


class BaseTransaction(ABC):
    USUAL_TYPE_NAMES: ClassVar[dict[str, str]] = {}
    """Gives the usual name for each of the engine's types whose own name means something else in standard SQL."""
    is_distributed: ClassVar[bool] = False
    starts_jobs: ClassVar[bool] = False
    commits_several_tables: ClassVar[bool] = True

    def __init__(self) -> None:
        self.keeps_changes_apart = False
        self.borrowed_tables: Collection[str] = ()
        self.not_pushed_down: list[Problem] = []
        self.rejection: str | None = None
        self._scratch_tables: list[str] = []

    @abstractmethod
    def execute(self, sql: str, *values: object) -> int: ...

    @abstractmethod
    def rows(self, sql: str, *values: object) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def arrow(self, relation: Relation, order_by: Sequence[str] = ()) -> "pa.RecordBatchReader": ...

    @abstractmethod
    def create_table(self, table: str, columns: Columns, key: Sequence[str] = ()) -> None: ...

    @abstractmethod
    def insert_query(self, table: str, columns: Columns, query: Query) -> int: ...

    @abstractmethod
    def insert_arrow(self, table: str, columns: Columns, rows: "pa.RecordBatchReader") -> None: ...

    def send_later(self, sql: str) -> None:
        self.execute(sql)

    def all_or_nothing(self, guard: str, work: Callable[[], None]) -> None:
        if self.execute(guard):
            work()

    def peek(self, table: str, columns: Columns, sql: str, *values: object) -> list[tuple[Any, ...]]:
        return self.rows(sql, *values)

    def rows_of_tiny_tables(self, tables: Sequence[str]) -> list[tuple[Any, ...]]:
        return self.rows(" union all ".join(f"select * from {quote_table(each)}" for each in tables)) if tables else []

    def failing_if(self, condition: str, value: str, message: str) -> str:
        return value

    def require_few_rows(self, query: Query, why: str) -> None:  # noqa: B027 - a server has no limit
        pass

    def lay_out(self, table: str, key: Sequence[str], layout: Layout | None) -> None:  # noqa: B027
        pass

    def compact(self, tables: Collection[str]) -> None:  # noqa: B027
        pass

    def rewrite(self, columns_by_table: Mapping[str, Columns]) -> None:  # noqa: B027
        pass

    def hand_over(self, name: str, old: str, new: str) -> None:  # noqa: B027
        pass

    def protection_of(self, table: str) -> str | None:
        return None

    def index_for_lookups(self, table: str, column: str, kind: str) -> None:  # noqa: B027 - only PostgreSQL needs one
        pass

    def distinct_values(self, table: str, column: str) -> int | None:
        return None

    def looking_up(self, scratch_tables: Sequence[str], stored_rows: int) -> AbstractContextManager[object]:
        return nullcontext()

    def update_rows(self, table: str, assignment: str, condition: str, *, joined: str = "", rows: int) -> None:
        source = f" from {joined}" if joined else ""
        self.send_later(f"update {quote_table(table)} set {assignment}{source} where {condition}")

    def drop_view(self, view: str) -> None:
        self.execute(f"drop view if exists {quote_table(view)}")

    def writable_copy(self, table: str, columns: Columns, new_name: str) -> str:
        self.create_table(new_name, columns)
        self.send_later(f"insert into {quote_table(new_name)} select {quote_all(columns)} from {quote_table(table)}")
        return new_name

    def create_from(self, table: str, columns: Columns, query: Query) -> Filled:
        self.create_table(table, columns)
        return self.add_rows(Filled(table, 0), columns, query)

    def add_rows(self, filled: Filled, columns: Columns, query: Query) -> Filled:
        return Filled(filled.table, filled.rows + self.insert_query(filled.table, columns, query))

    def scratch_table(self, columns: Columns) -> str:
        self.create_table(table := self.name_scratch_table(), columns)
        return table

    def name_scratch_table(self) -> str:
        """Returns a name for a scratch table that is about to be made."""
        self._scratch_tables.append(table := f"pending.scratch_{uuid4().hex[:12]}")
        return table

    def scratch_from(self, columns: Columns, query: Query) -> Filled:
        table = self.scratch_table(columns)
        return Filled(table, self.insert_query(table, columns, query))

    def scratch_of(self, rows: Relation) -> Filled:
        table = self.scratch_table(rows.columns)
        return Filled(table, self.execute(f"insert into {quote_table(table)} {rows.select}"))

    def scratch_with(self, columns: Columns, batches: Iterable["pa.RecordBatch"]) -> Filled:
        import pyarrow as pa

        table, schema, counts = self.scratch_table(columns), arrow_schema(columns), []

        def counted(batch: pa.RecordBatch) -> pa.RecordBatch:
            counts.append(len(batch))
            return pa.record_batch(batch.columns, schema=schema)

        self.insert_arrow(table, columns, pa.RecordBatchReader.from_batches(schema, map(counted, batches)))
        return Filled(table, sum(counts))

    def tables_in(self, schema: str) -> list[str]:
        sql = "select TABLE_NAME from INFORMATION_SCHEMA.TABLES where TABLE_SCHEMA = ?"
        return [f"{schema}.{name}" for (name,) in self.rows(sql, schema)]

    def outside_table(self, name: str) -> OutsideTable | None:
        """Describes a table of the warehouse's own database. Of names that differ in case, the exact one wins."""
        *database, schema, table = name.split(".")
        found = self.rows(
            "select TABLE_CATALOG, TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME, DATA_TYPE, NUMERIC_PRECISION, NUMERIC_SCALE "
            "from INFORMATION_SCHEMA.COLUMNS where lower(TABLE_SCHEMA) = ? and lower(TABLE_NAME) = ?",
            schema.lower(),
            table.lower(),
        )
        names = [row[1:3] for row in found if not database or row[0].lower() == ".".join(database).lower()]
        if not names:
            return None
        parts = (schema, table) if (schema, table) in names else min(names)
        own = (row[3:] for row in found if row[1:3] == parts)
        columns = {
            name: column_of(quote(name), self.USUAL_TYPE_NAMES.get(kind, kind), *size) for name, kind, *size in own
        }
        return OutsideTable(parts, columns)

    def drop_scratch_tables(self) -> None:
        """Call it before the commit."""
        if self._scratch_tables:
            self.execute("; ".join(f"drop table {quote_table(each)}" for each in self._scratch_tables))


class LockingTransaction(BaseTransaction):
    """A transaction on an engine that can keep the ledger."""

    _locks: frozenset[str] = frozenset()
    _shared_locks: frozenset[str] = frozenset()

    @abstractmethod
    def wait_for_locks(self, shared: Sequence[str], exclusive: Sequence[str]) -> None:
        """Takes the locks in the order given."""

    def lock(self, *names: str, shared: Sequence[str] = ()) -> bool:
        new_shared = [name for name in shared if name not in self._locks | self._shared_locks]
        new = [name for name in names if name not in self._locks]
        if new_shared or new:
            self.wait_for_locks(new_shared, new)
            self._shared_locks |= set(new_shared)
            self._locks |= set(new)
        return bool(new_shared or new)
