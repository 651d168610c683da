"""The analytics engine holds copies of gold and of the marts, for BI tools and for Dataform."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from headwater.engines.interface import Database, insert_row, quote_all, quote_table
from headwater.project.models.layout import Layout
from headwater.sql.query import whole
from headwater.sql.types import Columns
from headwater.tables.pairing import same_key
from headwater.tables.versions import pending_name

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

    def promote(
        self, shapes: Mapping[str, Shape], versions: Mapping[str, str] = {}, in_part: Collection[str] = ()
    ) -> None:
        """Replaces these tables together with their pending twins, which are dropped, and notes their versions.

        The twin of a table `in_part` has the shape `of_changes`, and replaces or removes only the rows with its keys.
        """

    def versions(self) -> dict[str, str]:
        """Returns the id of the release that each table is from, where the table was promoted with one."""

    def pending(self) -> list[str]:
        """Returns the pending twins that are there."""

    def drop(self, table: str) -> None:
        """Does nothing if the table is not there."""

    def read(self, table: str, columns: Columns) -> AbstractContextManager["pa.RecordBatchReader"]:
        """Gives all its rows, a batch at a time."""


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

    def promote(
        self, shapes: Mapping[str, Shape], versions: Mapping[str, str] = {}, in_part: Collection[str] = ()
    ) -> None:
        with self.database.transaction() as db:
            for table, shape in shapes.items():
                live, pending = quote_table(table), quote_table(pending_name(table))
                if table in in_part:
                    db.execute(f"delete from {live} using {pending} as p where {same_key(shape.key, live, 'p')}")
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

    def pending(self) -> list[str]:
        with self.database.transaction() as db:
            return db.tables_in("pending")

    def drop(self, table: str) -> None:
        with self.database.transaction() as db:
            db.execute(f"drop table if exists {quote_table(table)}")
            if db.has_table(VERSIONS):
                db.execute(f"delete from {VERSIONS} where table_name = ?", table)

    @contextmanager
    def read(self, table: str, columns: Columns) -> Iterator["pa.RecordBatchReader"]:
        with self.database.transaction() as db:
            yield db.arrow(whole(table, columns))
