"""The analytics engine holds a replica of gold, and the marts built on it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from headwater.project.columns import Columns
from headwater.project.layout import Layout
from headwater.warehouse.engine import Database, insert_row, quote, quote_all, quote_table
from headwater.warehouse.query import Query, whole
from headwater.warehouse.tables import pending_name

if TYPE_CHECKING:
    import pyarrow as pa


IS_GONE = "_hw_is_gone"
VERSIONS = "pending.replica_versions"
VERSION_COLUMNS: Columns = {"table_name": "text", "version": "text"}


@dataclass(frozen=True)
class Shape:
    columns: Columns
    key: Sequence[str]
    layout: Layout | None = None

    @property
    def of_changes(self) -> "Shape":
        return Shape(self.columns | {IS_GONE: "boolean"}, self.key)


class Analytics(Protocol):
    """New rows go to a table's pending twin, and reach readers by `promote`. Every call can be repeated."""

    @property
    def location(self) -> str: ...

    def session(self) -> AbstractContextManager[object]:
        """Keeps one connection for all the calls inside."""

    def load(self, table: str, shape: Shape, rows: "pa.RecordBatchReader") -> None: ...

    def build(self, table: str, shape: Shape, query: Query) -> None: ...

    def promote(
        self, shapes: Mapping[str, Shape], versions: Mapping[str, str] = {}, in_part: Collection[str] = ()
    ) -> None:
        """Replaces these tables together with their pending twins, which are dropped, and notes their versions.

        The twin of a table `in_part` has the shape `of_changes`, and replaces or removes only the rows with its keys.
        """

    def versions(self) -> dict[str, str]:
        """Of the tables that are there, and were last promoted with one: the id of the release that each is from."""

    def has(self, table: str) -> bool: ...

    def pending(self) -> list[str]:
        """The twins that are there."""

    def drop(self, table: str) -> None:
        """If it is there."""

    def records(self, query: Query, limit: int | None = None) -> list[dict[str, Any]]: ...

    def in_order_of_key(self, table: str, shape: Shape) -> AbstractContextManager["pa.RecordBatchReader"]:
        """All its rows, a batch at a time."""

    def ask(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]: ...


@dataclass(frozen=True)
class DatabaseAnalytics:
    database: Database

    @property
    def location(self) -> str:
        return self.database.location

    def session(self) -> AbstractContextManager[object]:
        return self.database.session()

    def load(self, table: str, shape: Shape, rows: "pa.RecordBatchReader") -> None:
        with self.database.transaction() as db:
            db.create_table(pending_name(table), shape.columns)
            db.insert_arrow(pending_name(table), shape.columns, rows)

    def build(self, table: str, shape: Shape, query: Query) -> None:
        with self.database.transaction() as db:
            db.create_table(pending_name(table), shape.columns)
            db.insert_query(pending_name(table), shape.columns, query)

    def promote(
        self, shapes: Mapping[str, Shape], versions: Mapping[str, str] = {}, in_part: Collection[str] = ()
    ) -> None:
        with self.database.transaction() as db:
            for table, shape in shapes.items():
                live, pending = quote_table(table), quote_table(pending_name(table))
                if table in in_part:
                    same_key = " and ".join(f"{live}.{quote(name)} = _hw_new.{quote(name)}" for name in shape.key)
                    db.execute(f"delete from {live} using {pending} as _hw_new where {same_key}")
                else:
                    db.create_table(table, shape.columns)
                kept = f"where not {IS_GONE}" if table in in_part else ""
                db.execute(f"insert into {live} select {quote_all(shape.columns)} from {pending} {kept}")
                db.execute(f"drop table {pending}")
            if versions and not db.has_table(VERSIONS):
                db.create_table(VERSIONS, VERSION_COLUMNS)
            for table, version in versions.items():
                db.execute(f"delete from {VERSIONS} where table_name = ?", table)
                insert_row(db, VERSIONS, table_name=table, version=version)

    def versions(self) -> dict[str, str]:
        with self.database.transaction() as db:
            present = {".".join(row) for row in db.rows("select schema_name, table_name from duckdb_tables()")}
            noted = db.rows(f"select * from {VERSIONS}") if VERSIONS in present else []
            return {table: version for table, version in noted if table in present}

    def has(self, table: str) -> bool:
        with self.database.transaction() as db:
            return db.has_table(table)

    def pending(self) -> list[str]:
        with self.database.transaction() as db:
            return [
                f"pending.{name}"
                for (name,) in db.rows("select table_name from duckdb_tables() where schema_name = 'pending'")
            ]

    def drop(self, table: str) -> None:
        with self.database.transaction() as db:
            db.execute(f"drop table if exists {quote_table(table)}")
            if db.has_table(VERSIONS):
                db.execute(f"delete from {VERSIONS} where table_name = ?", table)

    def records(self, query: Query, limit: int | None = None) -> list[dict[str, Any]]:
        with self.database.transaction() as db:
            return db.records(query, limit)

    @contextmanager
    def in_order_of_key(self, table: str, shape: Shape) -> Iterator["pa.RecordBatchReader"]:
        with self.database.transaction() as db:
            yield db.arrow(whole(table, shape.columns), shape.key)

    def ask(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        return self.database.ask(sql)
