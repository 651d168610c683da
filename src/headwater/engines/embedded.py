"""A DuckDB in this process, for building away from the warehouse. It spills to disk, and nothing in it lasts."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

import duckdb

from headwater.engines.duckdb.engine import DuckDBTransaction, as_data_error, connect
from headwater.engines.interface import Transaction, quote, quote_all
from headwater.errors import DataError
from headwater.project.settings import DatabaseServer, DistributedWarehouse, DuckDBFile
from headwater.sql.queries import names_used, tables_read
from headwater.sql.query import Query, Relation, whole
from headwater.sql.types import Columns
from headwater.temporary import temporary_folder

if TYPE_CHECKING:
    import pyarrow as pa

Limits = DuckDBFile | DatabaseServer | DistributedWarehouse


class HasRows(Protocol):
    def arrow(self, relation: Relation, order_by: Sequence[str] = ()) -> "pa.RecordBatchReader": ...


@contextmanager
def holding(rows: "pa.RecordBatchReader", columns: Columns) -> Iterator[DuckDBTransaction]:
    """Opens an embedded engine that has these rows as the table `held`."""
    with embedded() as db:
        db.create_table("main.held", columns)
        db.insert_arrow("main.held", columns, rows)
        yield db


@contextmanager
def embedded(limits: Limits | None = None) -> Iterator[DuckDBTransaction]:
    limits = limits or DuckDBFile(engine="duckdb", path="")
    sizes = {"memory_limit": limits.memory_limit, "max_temp_directory_size": limits.disk_limit}
    with (
        temporary_folder() as folder,
        closing(connect(read_only=False, temp_directory=str(folder), preserve_insertion_order="false", **sizes)) as own,
    ):
        try:
            own.begin()
            yield DuckDBTransaction(own)
        except duckdb.OutOfMemoryException as error:
            first = str(error).partition("\n")[0]
            raise DataError(f"{first}\nRaise the warehouse's memory_limit or disk_limit in headwater.yaml.") from error
        except duckdb.Error as error:
            raise as_data_error(error) from error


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
