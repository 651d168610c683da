"""The warehouse of a preview: a copy of the ledger, and of each stored table once a step names it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlglot import exp, parse, parse_one

from headwater.engines.duckdb.engine import DuckDBTransaction
from headwater.engines.embedded import Embedded, Limits, columns_needed, only, pull
from headwater.engines.interface import as_arrow
from headwater.engines.outside_tables import OutsideTable
from headwater.ledger import schema
from headwater.preview.released import Released
from headwater.project.settings import DuckDBFile
from headwater.project.spec import digest
from headwater.sql.queries import DIALECT, redirect, tables_read
from headwater.sql.query import Query, Relation, whole
from headwater.sql.types import Columns

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass
class _Pulled:
    tables: set[str] = field(default_factory=set)
    """Stored tables, with all their columns, so that steps can write to them."""
    inputs: dict[str, Relation] = field(default_factory=dict)
    """By their SELECT: rows that are only read, with the columns that have been needed."""


class ScratchEngine(Embedded):
    def __init__(self, folder: Path, role: Limits, released: Released) -> None:
        super().__init__(folder, role if isinstance(role, DuckDBFile) else None)
        self.released = released
        self.pulled = _Pulled()

    def copy_ledger(self) -> None:
        with self.transaction() as db:
            for name in schema.SCHEMAS:
                db.create_schema(name)
            if self.released.ledger:
                self.released.ledger.write_to(db)

    def statements(self) -> DuckDBTransaction:
        return _PullingTransaction(self)

    @contextmanager
    def transaction(self) -> Iterator[DuckDBTransaction]:
        before = _Pulled(set(self.pulled.tables), dict(self.pulled.inputs))
        try:
            with super().transaction() as db:
                yield db
        except BaseException:
            self.pulled = before  # what it pulled is rolled back with it
            raise


class _PullingTransaction(DuckDBTransaction):
    def __init__(self, engine: ScratchEngine) -> None:
        super().__init__(engine.connection)
        self._engine, self._released = engine, engine.released
        self._plain = DuckDBTransaction(engine.connection)

    def answer(self, sql: str, values: Sequence[object] = ()) -> tuple[list[str], list[tuple[Any, ...]]]:
        self._pull_tables(sql)
        return super().answer(sql, values)

    def arrow(self, relation: Relation, order_by: Sequence[str] = ()) -> "pa.RecordBatchReader":
        self._pull_tables(relation.select)
        return super().arrow(relation, order_by)

    def records(self, query: Query, limit: int | None = None) -> list[dict[str, Any]]:
        return self._plain.records(self._with_inputs_here(query), limit)

    def insert_query(self, table: str, columns: Columns, query: Query) -> int:
        self._pull_if_elsewhere(table)
        if self._released.warehouse and any(each.is_outside for each in query.inputs.values()):
            with self._released.warehouse.engine.transaction() as source:
                source.require_few_rows(query, f"A preview copies the rows of {query.path}.")
                rows = [dict(zip(columns, each.values(), strict=True)) for each in source.records(query)]
            self._plain.insert_arrow(table, columns, as_arrow(rows, columns))
            return len(rows)
        return self._plain.insert_query(table, columns, self._with_inputs_here(query))

    def outside_table(self, name: str) -> OutsideTable | None:
        if not self._released.warehouse:
            return None
        with self._released.warehouse.engine.transaction() as source:
            return source.outside_table(name)

    def create_view(self, view: str, select: str) -> None:
        """No step reads one, and it would have its table pulled."""

    def _pull_tables(self, sql: str) -> None:
        for table in _tables_in(sql):
            self._pull_if_elsewhere(table)

    def _pull_if_elsewhere(self, table: str) -> None:
        if self._is_elsewhere(table):
            with self._released.reading(table) as source:
                pull(source, self._released.versions_of(table), self._plain, table)
            self._engine.pulled.tables.add(table)

    def _with_inputs_here(self, query: Query) -> Query:
        inputs = {name: self._input(query, name) for name in tables_read(query.tree)}
        return replace(query, inputs=inputs)

    def _input(self, query: Query, name: str) -> Relation:
        """Of a table that no step has written to, it takes only the rows and columns that the query needs."""
        rows, pulled = query.inputs[name], self._engine.pulled.inputs
        tables = _tables_in(rows.select)
        if len(tables) != 1 or not self._is_elsewhere(table := tables[0]):
            self._pull_tables(rows.select)
            return rows
        here, needed = pulled.get(rows.select), columns_needed(query, name)
        if here and here.columns.keys() >= needed.keys():
            return here
        columns = {
            each: kind for each, kind in rows.columns.items() if each in needed or (here and each in here.columns)
        }
        versions = exp.var(self._released.versions_of(table).select)
        select = redirect(parse_one(rows.select, read=DIALECT), {table.lower(): versions}).sql(DIALECT)
        copy = f"inputs.rows_{digest(rows.select)}"
        with self._released.reading(table) as source:
            pull(source, only(Relation(rows.columns, select), columns), self._plain, copy)
        pulled[rows.select] = whole(copy, columns)
        return pulled[rows.select]

    def _is_elsewhere(self, table: str) -> bool:
        return table in self._released.stored and table not in self._engine.pulled.tables


@cache
def _tables_in(sql: str) -> list[str]:
    """Returns the tables that Headwater's own statements name. No user's SQL comes here."""
    statements = filter(None, parse(sql, read=DIALECT))
    return sorted({f"{table.db}.{table.name}" for each in statements for table in each.find_all(exp.Table)})
