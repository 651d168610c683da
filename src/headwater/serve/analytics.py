"""The analytics engine holds a replica of gold, and the marts built on it."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from headwater.project.columns import Columns
from headwater.warehouse.engine import Database, quote_table
from headwater.warehouse.query import Query, rows_of, whole
from headwater.warehouse.tables import pending_name

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Shape:
    columns: Columns
    key: Sequence[str]


class Analytics(Protocol):
    """New rows go to a table's pending twin, and reach readers by `promote`. Every call can be repeated."""

    @property
    def location(self) -> str: ...

    def session(self) -> AbstractContextManager[object]:
        """Keeps one connection for all the calls inside."""

    def load(self, table: str, shape: Shape, rows: "pa.Table") -> None: ...

    def build(self, table: str, shape: Shape, query: Query) -> None: ...

    def promote(self, shapes: Mapping[str, Shape]) -> None:
        """Replaces these tables together with their pending twins, which are dropped."""

    def records(self, query: Query, limit: int | None = None) -> list[dict[str, Any]]: ...

    def ask(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]: ...


@dataclass(frozen=True)
class DatabaseAnalytics:
    database: Database

    @property
    def location(self) -> str:
        return self.database.location

    def session(self) -> AbstractContextManager[object]:
        return self.database.session()

    def load(self, table: str, shape: Shape, rows: "pa.Table") -> None:
        with self.database.transaction() as db:
            db.create_table(pending_name(table), shape.columns)
            db.insert_arrow(pending_name(table), shape.columns, rows.to_reader())

    def build(self, table: str, shape: Shape, query: Query) -> None:
        with self.database.transaction() as db:
            db.create_table(pending_name(table), shape.columns)
            db.insert_query(pending_name(table), query)

    def promote(self, shapes: Mapping[str, Shape]) -> None:
        with self.database.transaction() as db:
            for table, shape in shapes.items():
                db.create_table(table, shape.columns)
                db.insert_query(table, rows_of(whole(pending_name(table), shape.columns)))
                db.execute(f"drop table {quote_table(pending_name(table))}")

    def records(self, query: Query, limit: int | None = None) -> list[dict[str, Any]]:
        with self.database.transaction() as db:
            return db.records(query, limit)

    def ask(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        return self.database.ask(sql)
