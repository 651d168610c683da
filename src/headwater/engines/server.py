"""What PostgreSQL and SQL Server share: a DB-API connection, transactions, and translated queries."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any, ClassVar, Self

from sqlglot import exp

from headwater.engines.embedded import Limits
from headwater.engines.interface import (
    arrow_schema,
    quote,
    quote_all,
    quote_table,
    require_one_query,
)
from headwater.engines.pushing_down import TranslatingTransaction
from headwater.engines.transactions import LockingTransaction
from headwater.errors import DataError, HeadwaterError
from headwater.project.spec import digest
from headwater.sql.dialects.translate import to_sql, translate
from headwater.sql.query import Query, Relation, ascending, rows_of
from headwater.sql.types import Columns
from headwater.stores.connections import DatabaseLink

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_ROWS = 10_000


def index_name(table: str, columns: Sequence[str]) -> str:
    return f"index_{digest(table, columns)}"  # PostgreSQL would cut a longer name


class ServerTransaction(TranslatingTransaction, LockingTransaction):
    TYPES: ClassVar[dict[str, str]]
    KEY_TEXT: ClassVar[str]
    adds_keys_in_place: ClassVar[bool] = True

    def __init__(self, cursor: Any, server: "Server") -> None:
        super().__init__(server.limits)
        self.cursor = cursor
        self.server = server

    @abstractmethod
    def create_key(self, table: str, key: Sequence[str]) -> None: ...

    @abstractmethod
    def seconds_between(self, start: str, end: str) -> str: ...

    @abstractmethod
    def send(self, sql: str, values: Sequence[object]) -> None: ...

    def execute(self, sql: str, *values: object) -> int:
        self.send(sql, values)
        return max(int(self.cursor.rowcount), 0)

    def rows(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        self.send(sql, values)
        return list(self.cursor.fetchall())

    @contextmanager
    def running_translated(self) -> Iterator[None]:
        with super().running_translated(), self.server.own_errors():
            yield

    def records(self, query: Query, limit: int | None = None) -> list[dict[str, Any]]:
        if not (tree := self.pushed_down(query)):
            return self.records_embedded(query, limit)
        with self.running_translated():
            rows = self.rows(to_sql(self.limited(tree, limit), self.DIALECT))[:limit]
        names = query.formatted([each[0] for each in self.cursor.description])
        return [dict(zip(names, row, strict=True)) for row in rows]

    def arrow(self, relation: Relation, order_by: Sequence[str] = ()) -> "pa.RecordBatchReader":
        import pyarrow as pa

        schema = arrow_schema(relation.columns)
        rows = self.stream(to_sql(translate(rows_of(relation, *ascending(order_by)), self.DIALECT), self.DIALECT))
        batches = (pa.record_batch(list(map(list, zip(*each, strict=True))), schema=schema) for each in rows)
        return pa.RecordBatchReader.from_batches(schema, batches)

    def stream(self, sql: str) -> Iterator[list[tuple[Any, ...]]]:
        self.send(sql, ())
        return iter(lambda: self.cursor.fetchmany(BATCH_ROWS), [])

    def has_table(self, table: str) -> bool:
        sql = "select 1 from INFORMATION_SCHEMA.TABLES where TABLE_SCHEMA = ? and TABLE_NAME = ?"
        return bool(self.rows(sql, *table.split(".")))

    def create_schema(self, name: str) -> None:
        if not self.rows("select 1 from INFORMATION_SCHEMA.SCHEMATA where SCHEMA_NAME = ?", name):
            self.execute(f"create schema {quote(name)}")

    def create_table(self, table: str, columns: Columns, key: Sequence[str] = ()) -> None:
        self.execute(f"drop table if exists {quote_table(table)}")
        self.execute(f"create table {quote_table(table)} ({self.definition(columns, key)})")

    def definition(self, columns: Columns, key: Sequence[str] = ()) -> str:
        parts = [self._column(name, kind, is_in_key=name in key) for name, kind in columns.items()]
        return ", ".join([*parts, f"primary key ({quote_all(key)})"] if key else parts)

    def create_index(self, table: str, columns: Sequence[str]) -> None:
        self.execute(f"create index {index_name(table, columns)} on {quote_table(table)} ({quote_all(columns)})")

    def add_column(self, table: str, name: str, kind: str) -> None:
        self.execute(f"alter table {quote_table(table)} add {self._column(name, kind, is_in_key=False)}")

    def add_key(self, table: str, columns: Columns, key: Sequence[str]) -> None:
        if self.adds_keys_in_place:
            self.execute(f"alter table {quote_table(table)} add primary key ({quote_all(key)})")
        else:
            self.create_table(table, columns, key)

    def _column(self, name: str, kind: str, *, is_in_key: bool) -> str:
        own_type = self.type_of("label" if kind == "text" and is_in_key else kind)
        return f"{quote(name)} {own_type} {'not null' if is_in_key else 'null'}"

    def type_of(self, kind: str) -> str:
        """JSON is stored as text. PostgreSQL's `json` cannot be compared, and its `jsonb` reorders an object."""
        own_types = self.TYPES | {"label": self.KEY_TEXT, "json": self.TYPES["text"]}
        return own_types.get(kind, kind)

    @abstractmethod
    def create_view(self, view: str, select: str) -> None: ...

    def insert_query(self, table: str, columns: Columns, query: Query) -> int:
        if not (tree := self.pushed_down(query)):
            return self.insert_embedded(table, columns, query)
        with self.running_translated():
            insert = exp.insert(self.unordered(tree, query), exp.to_table(table, quoted=True), copy=False)
            return self.execute(to_sql(insert, self.DIALECT))

    @abstractmethod
    def update_statistics(self, table: str) -> None: ...


class Server(ABC):
    is_exclusive: ClassVar[bool] = False
    models_at_once: ClassVar[int] = 1
    dialect: ClassVar[str]
    TRANSACTION: ClassVar[type[ServerTransaction]]
    DRIVER_ERRORS: ClassVar[tuple[type[Exception], ...]]

    def __init__(self, link: DatabaseLink, limits: Limits | None = None) -> None:
        self.limits = limits
        self.statistics: dict[str, dict[str, int]] = {}
        """About how many values each column has, for the tables that this process has asked about."""
        self._link = link
        self._connection: Any = None
        self._sessions = 0

    @abstractmethod
    def set_up(self, connection: Any) -> None: ...

    @abstractmethod
    def classify(self, error: Exception) -> tuple[type[HeadwaterError], str]:
        """This is the one place where the driver's errors become terminal or transient."""

    @property
    def location(self) -> str:
        return f"{self._link.engine}://{self._link.name}"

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

    def give_way(self) -> None:  # noqa: B027 - a connection keeps nobody out
        pass

    def left_free(self) -> AbstractContextManager[object]:
        return nullcontext()

    def with_memory_limit(self, memory: str) -> AbstractContextManager[object]:
        return self.session()

    @contextmanager
    def transaction(self) -> Iterator[ServerTransaction]:
        with self.session(), self.own_errors():
            try:
                if self._connection is None:
                    self._connection = self._link.connect()
                    self.set_up(self._connection)
                yield (db := self.TRANSACTION(self._connection.cursor(), self))
                db.drop_scratch_tables()
                self._connection.commit()
            except BaseException:
                self._disconnect()  # rolls back, and the next transaction starts on a sound connection
                raise

    @contextmanager
    def reserved(self, name: str, *, is_shared: bool = False) -> Iterator[None]:
        with self.transaction() as db:
            if is_shared:
                db.lock(shared=[f"{name} lent"])
            else:
                db.lock(f"{name} lent")
            yield

    @contextmanager
    def own_errors(self) -> Iterator[None]:
        try:
            yield
        except self.DRIVER_ERRORS as error:
            kind, message = self.classify(error)
            found = kind(self._link.without_secrets(f"{self.location}: {message}"))
            raise (
                found.passing_on(f"{self.location}: {type(error).__name__}") if kind is DataError else found
            ) from None

    def ask(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        require_one_query(sql, self.dialect)
        with self.transaction() as db:
            rows = db.rows(sql)
            columns = [each[0] for each in db.cursor.description]
            self._connection.rollback()
            return columns, rows

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(*self.DRIVER_ERRORS):
                connection.close()
