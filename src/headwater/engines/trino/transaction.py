"""Headwater's statements on Trino. Each commits by itself, and writes to one Iceberg table."""

import logging
import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, ClassVar
from uuid import uuid4

from sqlglot import exp, parse_one

from headwater.engines.distributed import DistributedTransaction
from headwater.engines.interface import Filled, arrow_schema, quote, quote_all, standard_literal
from headwater.engines.outside_tables import OutsideColumn, OutsideTable, column_of
from headwater.engines.trino.uploads import Uploads, as_uploaded
from headwater.errors import DataError, UsageError
from headwater.project.models.layout import date_of
from headwater.project.settings import TrinoWarehouse
from headwater.sql.dialects.translate import to_sql
from headwater.sql.dialects.trino import adapt, literal, type_of
from headwater.sql.queries import DIALECT
from headwater.sql.query import Query, Relation
from headwater.sql.types import Columns

if TYPE_CHECKING:
    import pyarrow as pa

_BATCH_ROWS = 10_000
_SMALL_FILE = "16MB"
"""Larger files are left apart, so that a day's work can go on skipping the older ones."""
_SNAPSHOT_LIFE, _SCRATCH_LIFE_SECONDS = "1d", 24 * 3600
"""No query or task runs for that long. Earlier releases are rows of a table, and need none of its snapshots."""

log = logging.getLogger(__name__)


class TooManyPartitions(UsageError):
    """A statement would write more than the catalog's iceberg.max-partitions-per-writer."""


class TrinoTransaction(DistributedTransaction):
    DIALECT, NAME = "trino", "Trino"
    commits_several_tables: ClassVar[bool] = False

    def __init__(
        self,
        connection: Any,
        settings: TrinoWarehouse,
        uploads: Uploads,
        own_errors: Callable[[], AbstractContextManager[None]],
    ) -> None:
        super().__init__(settings)
        self._connection, self._settings, self._uploads, self._own_errors = connection, settings, uploads, own_errors
        self.last_query, self.bytes_read, self.cpu_seconds = "", 0, 0.0

    # Statements and queries

    @contextmanager
    def _running(self, sql: str) -> Iterator[Any]:
        """Gives the cursor. A query that is left unfinished, as when its task is stopped, is cancelled."""
        cursor = self._connection.cursor()
        with self._own_errors():
            try:
                yield cursor.execute(sql)
            finally:
                if stats := cursor.stats:
                    self.last_query = cursor.query_id
                    self.bytes_read += stats.get("physicalInputBytes", 0)
                    self.cpu_seconds += stats.get("cpuTimeMillis", 0) / 1000
                cursor.close()

    def answer(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """Takes Trino's own SQL, and returns the names of the columns and the rows."""
        with self._running(sql) as cursor:
            rows = list(map(tuple, cursor.fetchall()))
            return [each.name for each in cursor.description or ()], rows

    def _change(self, sql: str) -> int:
        """Takes Trino's own SQL, and returns how many rows it has written."""
        with self._running(sql) as cursor:
            cursor.fetchall()
            return max(int(cursor.rowcount), 0)

    def _write(self, named: str, sql: str) -> int:
        """A statement can write only some 100 partitions. A table whose dates span more gets no further ones.

        Queries still skip its files by their least and greatest values.
        """
        try:
            return self._change(sql)
        except TooManyPartitions:
            log.warning("The dates of %s span too many partitions, so its new files are not partitioned.", named)
            self._change(f"alter table {named} set properties partitioning = array[]")
            return self._change(sql)

    def _in_its_sql(self, sql: str, values: Sequence[object] = ()) -> str:
        return self._with_values(parse_one(sql, read=DIALECT), values)

    def _with_values(self, tree: exp.Expr, values: Sequence[object]) -> str:
        for place, value in zip(list(tree.find_all(exp.Placeholder, bfs=False)), values, strict=True):
            place.replace(literal(value))
        return self._spell(adapt(tree))

    def _spell(self, tree: exp.Expr) -> str:
        """Names each of Headwater's tables in full. It changes the tree."""
        for table in (each for each in tree.find_all(exp.Table) if each.db and not each.catalog):
            table.set("db", exp.to_identifier(self._settings.schema_prefix + table.db))
            table.set("catalog", exp.to_identifier(self._settings.catalog))
        return to_sql(tree, self.DIALECT)

    def _named(self, table: str) -> str:
        return self._spell(exp.to_table(table, quoted=True))

    def execute(self, sql: str, *values: object) -> int:
        tree = parse_one(sql, read=DIALECT)
        if isinstance(tree, exp.DML) and (target := tree.this.find(exp.Table)):
            return self._write(self._named(f"{target.db}.{target.name}"), self._with_values(tree, values))
        return self._change(self._with_values(tree, values))

    def rows(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        return self.answer(self._in_its_sql(sql, values))[1]

    def records(self, query: Query, limit: int | None = None) -> list[dict[str, Any]]:
        if not (tree := self.pushed_down(query)):
            return self.records_embedded(query, limit)
        with self.running_translated():
            names, rows = self.answer(self._spell(self.limited(tree, limit)))
        return [dict(zip(query.formatted(names), row, strict=True)) for row in rows[:limit]]

    def arrow(self, relation: Relation, order_by: Sequence[str] = ()) -> "pa.RecordBatchReader":
        import pyarrow as pa

        schema, order = arrow_schema(relation.columns), f" order by {quote_all(order_by)}" if order_by else ""
        sql = self._in_its_sql(f"select {quote_all(relation.columns)} from ({relation.select}) as _hw_rows{order}")

        def batches() -> Iterator[pa.RecordBatch]:
            with self._running(sql) as cursor:
                while rows := cursor.fetchmany(_BATCH_ROWS):
                    yield pa.record_batch(list(map(list, zip(*rows, strict=True))), schema=schema)

        return pa.RecordBatchReader.from_batches(schema, batches())

    # Tables

    def tables_in(self, schema: str) -> list[str]:
        names = self._listed(self._settings.catalog, self._settings.schema_prefix + schema)
        return [f"{schema}.{name}" for name in names]

    def _listed(self, catalog: str, schema: str) -> list[str]:
        tables = f"{quote(catalog)}.information_schema.tables where table_schema = {standard_literal(schema)}"
        return [name for (name,) in self.answer(f"select table_name from {tables}")[1]]

    def has_table(self, table: str) -> bool:
        return table in self.tables_in(table.partition(".")[0])

    def outside_table(self, name: str) -> OutsideTable | None:
        """Describes a table in any of Trino's catalogs."""
        catalog, schema, table = [self._settings.catalog, *name.lower().split(".")][-3:]
        _, found = self.answer(
            f"select column_name, data_type from {quote(catalog)}.information_schema.columns "
            f"where table_schema = {standard_literal(schema)} and table_name = {standard_literal(table)}"
        )
        columns = {column: _outside_column(quote(column), own_type) for column, own_type in found}
        return OutsideTable((catalog, schema, table), columns) if found else None

    def create_schema(self, name: str) -> None:
        self._change(f"create schema if not exists {self._schema(self._settings.catalog, name)}")

    def schemas(self) -> list[str]:
        found, prefix = (
            self.answer(f"show schemas from {quote(self._settings.catalog)}")[1],
            self._settings.schema_prefix,
        )
        return [name.removeprefix(prefix) for (name,) in found if name.startswith(prefix)]

    def drop_schema(self, name: str) -> None:
        self._change(f"drop schema if exists {self._schema(self._settings.catalog, name)} cascade")

    def _schema(self, catalog: str, name: str) -> str:
        return f"{quote(catalog)}.{quote(self._settings.schema_prefix + name)}"

    def name_scratch_table(self) -> str:
        self._scratch_tables.append(table := f"pending.{_scratch_name()}")
        return table

    def drop_scratch_tables(self) -> None:
        while self._scratch_tables:
            self._change(f"drop table if exists {self._named(self._scratch_tables.pop())}")

    def create_table(self, table: str, columns: Columns, key: Sequence[str] = ()) -> None:
        if table.startswith("pending.") and table not in self._scratch_tables:  # every other name is new
            self._change(f"drop table if exists {self._named(table)}")
        self._change(f"create table {self._named(table)} ({_definition(columns)}) {self._properties(table, columns)}")

    def _properties(self, table: str, columns: Columns, *, is_partitioned: bool = True) -> str:
        properties, (key, _) = ["format = 'PARQUET'", "format_version = 2"], self.layouts.get(table, ((), None))
        date, size = date_of(columns, key) if is_partitioned else None, self._settings.partition_size
        # Iceberg names the partition like `order_date_year`, and refuses a column of that name.
        if date and f"{date}_{size}".lower() not in map(str.lower, columns):
            by_date = f"{size}({quote(date.lower())})"
            properties.append(f"partitioning = array[{standard_literal(by_date)}]")
        return f"with ({', '.join(properties)})"

    def create_from(self, table: str, columns: Columns, query: Query) -> Filled:
        """A CREATE TABLE AS that is killed leaves files of no table, which no erasure could find.

        So that is only for constants, such as a unit's head row, whose table must never be there without it.
        """
        if query.inputs or not (tree := self.pushed_down(query)):
            return super().create_from(table, columns, query)
        start = f"create table {self._named(table)} {self._properties(table, columns)} as"
        with self.running_translated():
            return Filled(table, self._change(f"{start} {_typed(self._spell(tree), columns)}"))

    def insert_query(self, table: str, columns: Columns, query: Query) -> int:
        if not (tree := self.pushed_down(query)):
            return self.insert_embedded(table, columns, query)
        select = _typed(self._spell(self.unordered(tree, query)), columns)
        with self.running_translated():
            return self._write(self._named(table), f"insert into {self._named(table)} {select}")

    def insert_arrow(self, table: str, columns: Columns, rows: "pa.RecordBatchReader") -> None:
        name, schema = _scratch_name(), self._schema(self._settings.uploads.catalog, "uploads")
        with self._uploads.holding(name, columns, rows) as row_count:
            if not row_count:
                return
            location = standard_literal(f"{self._uploads.location}/{name}")
            self._change(f"create schema if not exists {schema}")
            self._change(
                f"create table {schema}.{name} ({_definition(as_uploaded(columns))}) "
                f"with (format = 'PARQUET', external_location = {location})"
            )
            try:
                select = _typed(f"select * from {schema}.{name}", columns)
                if (
                    found := self._write(self._named(table), f"insert into {self._named(table)} {select}")
                ) != row_count:
                    raise DataError(
                        f"Trino found {found:,} of {row_count:,} rows in {location}. All nodes must see it."
                    )
            finally:
                self._change(f"drop table {schema}.{name}")

    # Views

    def put_view(self, view: str, select: str) -> None:
        """Trino takes each table's snapshot when it first meets its name, so the head row has to come first.

        Otherwise it could take the head of a release together with a table from before that was applied.
        """
        tree = parse_one(select, read=DIALECT, into=exp.Select)
        if releases := list(tree.find_all(exp.Subquery)):
            head = releases[0].this.copy()
            for each in releases:
                each.replace(exp.select("*").from_("_hw_head").subquery())
            head.set("expressions", [exp.alias_(head.selects[0], "release")])
            tree = tree.with_("_hw_head", head)
        self._change(f"create or replace view {self._named(view)} as {self._spell(adapt(tree))}")

    def delete_view(self, view: str) -> None:
        self._change(f"drop view if exists {self._named(view)}")

    def failing_if(self, condition: str, value: str, message: str) -> str:
        return f"case when {condition} then fail({standard_literal(message)}) else {value} end"

    # Housekeeping

    def compact(self, tables: Collection[str]) -> None:
        for table in map(self._named, tables):
            self._write(table, f"alter table {table} execute optimize (file_size_threshold => '{_SMALL_FILE}')")
        self._delete_old_files(tables, _SNAPSHOT_LIFE)
        self._drop_leftovers(made_before=time.time() - _SCRATCH_LIFE_SECONDS)

    def rewrite(self, columns_by_table: Mapping[str, Columns]) -> None:
        """Compacting would not do, since Iceberg's manifests keep the least and greatest values of a deleted file."""
        for table, columns in columns_by_table.items():
            named = self._named(table)
            start, rows = f"create or replace table {named}", f"as select * from {named}"
            try:
                self._change(f"{start} {self._properties(table, columns)} {rows}")
            except TooManyPartitions:
                self._change(f"{start} {self._properties(table, {}, is_partitioned=False)} {rows}")
        self._delete_old_files(columns_by_table, "0s")
        self._drop_leftovers(made_before=time.time())

    def _delete_old_files(self, tables: Collection[str], older_than: str) -> None:
        for procedure in ("expire_snapshots", "remove_orphan_files"):
            self._change(f"set session {quote(self._settings.catalog)}.{procedure}_min_retention = '{older_than}'")
            for table in map(self._named, tables):
                self._change(f"alter table {table} execute {procedure} (retention_threshold => '{older_than}')")

    def _drop_leftovers(self, made_before: float) -> None:
        """A killed task cannot drop its scratch tables and its uploads."""

        def is_old(name: str) -> bool:
            found = re.fullmatch(r"scratch_(\d+)_\w+", name)
            return found is not None and int(found[1]) <= made_before

        for catalog, schema in ((self._settings.catalog, "pending"), (self._settings.uploads.catalog, "uploads")):
            for name in filter(is_old, self._listed(catalog, self._settings.schema_prefix + schema)):
                self._change(f"drop table if exists {self._schema(catalog, schema)}.{name}")
        for name in filter(is_old, self._uploads.names()):
            self._uploads.remove(name)


def _scratch_name() -> str:
    return f"scratch_{int(time.time())}_{uuid4().hex[:12]}"


def _definition(columns: Columns) -> str:
    return ", ".join(f"{quote(name)} {type_of(kind)}" for name, kind in columns.items())


def _typed(select: str, columns: Columns) -> str:
    """Gives a SELECT's columns, by their places, the names and the types of a table's."""
    casts = (f"cast({quote(name)} as {type_of(kind)}) as {quote(name)}" for name, kind in columns.items())
    return f"select {', '.join(casts)} from ({select}) as _hw_typed ({quote_all(columns)})"


def _outside_column(stored: str, own_type: str) -> OutsideColumn:
    size = re.fullmatch(r"decimal\((\d+), ?(\d+)\)", own_type)
    column = column_of(stored, own_type, *map(int, size.groups() if size else ()))
    if column.has_zone:
        return column._replace(value=f"cast(at_timezone({stored}, 'UTC') as timestamp)")
    return column._replace(value=f"to_json({stored})") if column.kind == "json" else column
