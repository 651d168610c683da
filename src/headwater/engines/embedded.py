"""A DuckDB in this process, for building away from the warehouse. It spills to disk, and nothing in it lasts."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import duckdb

from headwater.engines.duckdb.engine import DuckDBTransaction, as_data_error, connect
from headwater.engines.interface import Transaction, quote, quote_all, require_one_query
from headwater.engines.sessions import WithoutSessions
from headwater.errors import DataError
from headwater.project.settings import DatabaseServer, DistributedWarehouse, DuckDBFile
from headwater.sql.queries import DIALECT, names_used, tables_read
from headwater.sql.query import Query, Relation, whole
from headwater.sql.types import Columns

if TYPE_CHECKING:
    import pyarrow as pa

Limits = DuckDBFile | DatabaseServer | DistributedWarehouse


class HasRows(Protocol):
    def arrow(self, relation: Relation, order_by: Sequence[str] = ()) -> "pa.RecordBatchReader": ...


class Embedded(WithoutSessions):
    is_exclusive: ClassVar[bool] = False
    models_at_once: ClassVar[int] = 1
    dialect: ClassVar[str] = DIALECT
    location = "memory"

    def __init__(self, folder: Path, limits: Limits | None = None) -> None:
        limits = limits or DuckDBFile(engine="duckdb", path="")
        self.connection = connect(
            temp_directory=str(folder),
            memory_limit=limits.memory_limit,
            max_temp_directory_size=limits.disk_limit,
            preserve_insertion_order="false",
        )

    def close(self) -> None:
        self.connection.close()

    def statements(self) -> DuckDBTransaction:
        return DuckDBTransaction(self.connection)

    @contextmanager
    def transaction(self) -> Iterator[DuckDBTransaction]:
        try:
            self.connection.begin()
            yield (db := self.statements())
            db.drop_scratch_tables()
            self.connection.commit()
        except BaseException as error:
            with suppress(duckdb.Error):  # the first error is the one that explains
                self.connection.rollback()
            if isinstance(error, duckdb.OutOfMemoryException):
                first = str(error).partition("\n")[0]
                raise DataError(
                    f"{first}\nRaise the warehouse's memory_limit or disk_limit in headwater.yaml."
                ) from error
            if isinstance(error, duckdb.Error):
                raise as_data_error(error) from error
            raise

    def ask(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        require_one_query(sql, DIALECT)
        with self.transaction() as db:
            return db.answer(sql)

    def for_task(self, dag: str, task: str) -> Self:
        return self

    def reserved(self, name: str, *, is_shared: bool = False) -> AbstractContextManager[object]:
        return nullcontext()


@contextmanager
def holding(rows: "pa.RecordBatchReader", columns: Columns) -> Iterator[DuckDBTransaction]:
    """Opens an embedded engine that has these rows as the table `held`."""
    with embedded() as db:
        db.create_table("main.held", columns)
        db.insert_arrow("main.held", columns, rows)
        yield db


@contextmanager
def embedded(limits: Limits | None = None) -> Iterator[DuckDBTransaction]:
    with (
        TemporaryDirectory(prefix="headwater-") as folder,
        closing(Embedded(Path(folder), limits)) as engine,
        engine.transaction() as db,
    ):
        yield db


def hash_held(db: DuckDBTransaction, columns: Columns) -> str:
    """Hashes the rows in any order, and without the last digits of their doubles."""
    values = (f"printf('%.12g', {quote(name)})" if kind == "double" else quote(name) for name, kind in columns.items())
    [(total,)] = db.rows(f"select sum(md5_number_lower(json_array({', '.join(values)}))::hugeint) from held")
    return str(total)


def hash_rows(rows: "pa.RecordBatchReader", columns: Columns) -> str:
    with holding(rows, columns) as db:
        return hash_held(db, columns)


def pull(source: HasRows, rows: Relation, target: Transaction, table: str) -> None:
    """Copies the rows from any warehouse, a batch at a time."""
    import pyarrow as pa

    target.create_table(table, rows.columns)
    for batch in source.arrow(rows):  # read here, since DuckDB would take a lost connection for an error of its own
        target.insert_arrow(table, rows.columns, pa.Table.from_batches([batch]).to_reader())


def with_inputs_pulled(source: HasRows, query: Query, target: Transaction) -> Query:
    """Returns the same query, on copies that have only the columns which it names."""
    copies = {}
    for name in tables_read(query.tree):
        columns, copy = columns_needed(query, name), f"inputs.{name.replace('.', '_')}"
        pull(source, only(query.inputs[name], columns), target, copy)
        copies[name] = whole(copy, columns)
    return replace(query, inputs=copies)


def columns_needed(query: Query, table: str) -> Columns:
    """Returns the columns that the query needs of one of its inputs. To count its rows takes one column too."""
    columns, used = query.inputs[table].columns, names_used(query.tree)
    needed = {name: kind for name, kind in columns.items() if used is None or name.lower() in used}
    return needed or dict([next(iter(columns.items()))])


def only(rows: Relation, columns: Columns) -> Relation:
    return Relation(columns, f"select {quote_all(columns)} from ({rows.select}) as t")
