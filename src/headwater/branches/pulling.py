"""The database of a branch whose profile is on a server. It copies the borrowed rows that a step reads, and no others.

The copies stay until the profile moves on, so that the next edit finds them here. A query that reads only borrowed
tables runs on the server.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlglot import exp, parse, parse_one

from headwater.branches.base import BaseUnit
from headwater.branches.database import BranchDatabase, BranchTransaction
from headwater.engines.duckdb.engine import TYPES, Connected, DuckDBTransaction
from headwater.engines.embedded import Limits, columns_needed, only, pull
from headwater.engines.interface import Database, Transaction, as_arrow, quote, quote_table
from headwater.engines.outside_tables import OutsideTable
from headwater.privacy.copies import refusal
from headwater.privacy.marks import Marks
from headwater.privacy.origins import decoded
from headwater.project.spec import digest
from headwater.sql.queries import DIALECT, redirect, tables_read
from headwater.sql.query import Query, Relation, whole
from headwater.sql.types import Columns

if TYPE_CHECKING:
    import pyarrow as pa

COPIES = "inputs"
"""The schema of the copies that have only some rows or columns. Each is named after its table, with a suffix."""


@dataclass(frozen=True)
class Lender:
    """The profile's engine, and the tables that are borrowed from it."""

    engine: Database
    units_by_table: Mapping[str, BaseUnit]
    marks: Marks
    """A column that is personal by these is not to be stored on this machine."""

    def as_borrowed(self, select: str) -> str:
        """Returns the SELECT for the profile's engine, where it must not see the rows of later releases.

        The profile may have given those the same numbers that the branch has given its own.
        """
        versions = {
            name.lower(): exp.var(self.units_by_table[name].versions_of(name).select) for name in _tables_in(select)
        }
        return redirect(parse_one(select, read=DIALECT), versions).sql(DIALECT)

    def personal(self, table: str, columns: Columns) -> list[str]:
        recorded = [decoded(each) for each in self.units_by_table[table].tables[table].origins]
        own = (name for name in columns if name not in ("_added", "_closed"))
        return [name for name in own if any(self.marks.is_personal(each.of(name)) for each in recorded)]


class PullingDatabase(BranchDatabase):
    def __init__(self, file: Path, limits: Limits, lender: Lender) -> None:
        super().__init__(file, limits)
        self._lender = lender

    def statements(self, connected: Connected) -> BranchTransaction:
        return _PullingTransaction(connected, self._lender)


class _PullingTransaction(BranchTransaction):
    def __init__(self, connected: Connected, lender: Lender) -> None:
        super().__init__(*connected)
        self._lender, self._plain = lender, _WithTemporaryTables(*connected)

    def answer(self, sql: str, values: Sequence[object] = ()) -> tuple[list[str], list[tuple[Any, ...]]]:
        self._pull_whole_tables(sql)
        return super().answer(sql, values)

    def rows(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        if not _is_select(sql) or not self._reads_only_elsewhere(sql):
            return super().rows(sql, *values)
        with self._server() as server:
            return server.rows(self._lender.as_borrowed(sql), *values)

    def arrow(self, relation: Relation, order_by: Sequence[str] = ()) -> "pa.RecordBatchReader":
        return self._plain.arrow(self._here(relation, relation.columns), order_by)

    def records(self, query: Query, limit: int | None = None) -> list[dict[str, Any]]:
        selects = [query.inputs[name].select for name in tables_read(query.tree)]
        if selects and not self.rejection and all(map(self._reads_only_elsewhere, selects)):
            inputs = {name: query.inputs[name] for name in tables_read(query.tree)}
            borrowed = {
                name: replace(each, select=self._lender.as_borrowed(each.select)) for name, each in inputs.items()
            }
            with self._server() as server:
                return server.records(replace(query, inputs=borrowed), limit)
        return self._plain.records(self.with_inputs_here(query), limit)

    def insert_query(self, table: str, columns: Columns, query: Query) -> int:
        if any(each.is_outside for each in query.inputs.values()):
            with self._server() as server:
                server.require_few_rows(query, f"A preview copies the rows of {query.path}.")
                rows = [dict(zip(columns, each.values(), strict=True)) for each in server.records(query)]
            self._plain.insert_arrow(table, columns, as_arrow(rows, columns))
            return len(rows)
        return self._plain.insert_query(table, columns, self.with_inputs_here(query))

    def outside_table(self, name: str) -> OutsideTable | None:
        with self._server() as server:
            return server.outside_table(name)

    def distinct_values(self, table: str, column: str) -> int | None:
        return None if self._is_elsewhere(table) else super().distinct_values(table, column)

    def writable_copy(self, table: str, columns: Columns, new_name: str) -> str:
        self._pull_whole(table)
        return table

    def with_inputs_here(self, query: Query) -> Query:
        read = (name for name in tables_read(query.tree) if name in query.inputs)
        return replace(
            query, inputs={name: self._here(query.inputs[name], columns_needed(query, name)) for name in read}
        )

    @contextmanager
    def _server(self) -> Iterator[Transaction]:
        with self._lender.engine.transaction() as server:
            yield server

    def _is_elsewhere(self, table: str) -> bool:
        return table in self._lender.units_by_table and not self._plain.has_table(table)

    def _reads_only_elsewhere(self, sql: str) -> bool:
        return bool(tables := _tables_in(sql)) and all(map(self._is_elsewhere, tables))

    def _pull_whole_tables(self, sql: str) -> None:
        for table in _tables_in(sql):
            self._pull_whole(table)

    def _pull_whole(self, table: str) -> None:
        if self._is_elsewhere(table):
            rows = self._lender.units_by_table[table].versions_of(table)
            if personal := self._lender.personal(table, rows.columns):
                raise refusal(_table_name(table), personal)
            with self._server() as server:
                pull(server, rows, self._plain, table)

    def _here(self, rows: Relation, needed: Columns) -> Relation:
        """Of a table that no step has changed, it copies only these rows, and only the columns that are needed."""
        tables = _tables_in(rows.select)
        if len(tables) != 1 or not self._is_elsewhere(table := tables[0]):
            self._pull_whole_tables(rows.select)
            return rows
        name = f"{table.partition('.')[2]}_{digest(rows.select)}"
        # A copy with a personal column ends with the connection.
        copy = f"temp.{name}_personal" if self._lender.personal(table, needed) else f"{COPIES}.{name}"
        sql = "select column_name from duckdb_columns() where table_name = ?"
        had = {column for (column,) in self._plain.rows(sql, copy.partition(".")[2])}
        columns = {column: kind for column, kind in rows.columns.items() if column in needed or column in had}
        if not had.issuperset(needed):
            select = self._lender.as_borrowed(rows.select)
            with self._server() as server:
                pull(server, only(Relation(rows.columns, select), columns), self._plain, copy)
        return whole(copy, columns)


class _WithTemporaryTables(DuckDBTransaction):
    def create_table(self, table: str, columns: Columns, key: Sequence[str] = ()) -> None:
        if not table.startswith("temp."):
            super().create_table(table, columns, key)
            return
        listed = ", ".join(f"{quote(name)} {TYPES.get(kind, kind)}" for name, kind in columns.items())
        self.execute(f"create or replace temp table {quote_table(table)} ({listed})")


def _table_name(stored: str) -> str:
    """
    >>> _table_name("store.gold_order_lines_3fa9c1")
    'gold.order_lines'
    """
    return stored.partition(".")[2].rpartition("_")[0].replace("_", ".", 1)


@cache
def _statements(sql: str) -> list[exp.Expr]:
    return list(filter(None, parse(sql, read=DIALECT)))


def _is_select(sql: str) -> bool:
    return all(isinstance(each, exp.Query) for each in _statements(sql))


def _tables_in(sql: str) -> list[str]:
    return sorted(
        {f"{each.db}.{each.name}" for tree in _statements(sql) for each in tree.find_all(exp.Table) if each.db}
    )
