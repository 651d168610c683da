"""The three ways to get a model's rows: run, have them checked, and then store them or keep them for inspection."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial

from sqlglot import exp

from headwater.errors import count
from headwater.project.checks import Check
from headwater.project.models import Model
from headwater.transform.inputs import Inputs
from headwater.transform.parts import Change, Part, query_for
from headwater.transform.promises.reading import Promise, Promises
from headwater.warehouse import checks, tables
from headwater.warehouse.engine import Filled, Transaction, quote_all, quote_table, standard_literal
from headwater.warehouse.query import Query, Relation
from headwater.warehouse.tables import TableState, Target

_MANY_ROWS = 150_000
_ROWS_FOR_EACH_PICKED = 50


@dataclass
class InFull:
    """Into a scratch table, whose difference from the stored one is kept."""

    db: Transaction
    model: Model
    target: Target
    inputs: Inputs
    promises: Promises
    filled: Filled = field(init=False)
    """Once it has run."""

    @property
    def extent(self) -> str:
        return ""

    @property
    def built(self) -> Relation:
        columns = self.target.columns
        return Relation(columns, f"select {quote_all(columns)} from {quote_table(self.filled.table)}")

    @property
    def table(self) -> Relation:
        """All of it, as it would be."""
        return self.built

    def replaced(self, before: TableState) -> str:
        """Selects the rows whose place the built ones would take."""
        return before.select()

    def run(self) -> None:
        before, rows = self.target.before, self.inputs.rows
        is_selective = before is not None and rows > max(_MANY_ROWS, _ROWS_FOR_EACH_PICKED * before.rows)
        query = replace(self.inputs.query(self.model), is_selective=is_selective)
        self.filled = self.db.scratch_from(self.target.columns, query)

    def check_queries(self) -> list[tuple[Check, Query]]:
        return checks.check_queries(self.model.table_checks, self.table, self.inputs.relations, self.built)

    def store(self, noisy: Collection[str]) -> TableState:
        if (before := self.target.before) and not before.rows and not self.filled.rows:
            return tables.unchanged(before, self.target)
        return tables.store_difference(self.db, self.target, self.filled.table, noisy=noisy)

    def keep_for_inspection(self) -> str:
        """Returns the table that then has them."""
        pending = tables.pending_name(self.model.table)
        self.db.create_table(pending, self.target.columns)
        self.db.execute(f"insert into {quote_table(pending)} {self.built.select}")
        return pending


@dataclass
class InPlace(InFull):
    """Straight into a new stored table, which no view knows yet. It gets its key once that has been checked."""

    _state: TableState = field(init=False)

    def run(self) -> None:
        rows, self._state = self.inputs.query(self.model), tables.new_state(self.target)
        versions = exp.convert(self.target.release).as_("_added"), exp.cast(exp.null(), "bigint").as_("_closed")
        tree = exp.select("*", *versions).from_(rows.tree.subquery("built"), copy=False)
        query, table = replace(rows, tree=tree), self._state.stored_as
        self.filled = Filled(table, self.db.create_from(table, self.target.stored_columns, query))

    def store(self, noisy: Collection[str]) -> TableState:
        tables.index_new_table(self.db, self._state)
        return replace(self._state, rows=self.filled.rows, added=self.filled.rows)

    def keep_for_inspection(self) -> str:
        pending = super().keep_for_inspection()
        self.db.execute(f"drop table {quote_table(self._state.stored_as)}")
        return pending


@dataclass
class InPart(InFull):
    """Only the parts that changes can reach, each from the input rows that it can depend on."""

    before: TableState
    relied_on: Collection[Promise]
    changes: list[Change]
    parts: list[Part]

    @property
    def extent(self) -> str:
        def spelled(part: Part) -> str:
            keys = f"for {count(len(part.values), 'value', 'values')} of {part.column}" if part.column else ""
            return " ".join(filter(None, [keys, f"from {part.since}" if part.since.year > 1 else ""]))

        return f" (built {' and '.join(map(spelled, self.parts))})" if self.parts else " (no change reaches it)"

    @property
    def _date(self) -> str | None:
        return self.model.header.incremental.date if self.model.header.incremental else None

    @property
    def table(self) -> Relation:
        rest = f"select * from ({self.before.select()}) as t where not ({self._within('t', standard_literal)})"
        return Relation(self.target.columns, f"{rest} union all {self.built.select}")

    def replaced(self, before: TableState) -> str:
        return f"select * from ({before.select()}) as t where {self._within('t', standard_literal)}"

    def run(self) -> None:
        if not self.parts:
            self.filled = Filled(self.db.scratch_table(self.target.columns), 0)
            return
        first, *others = map(self._query_for, range(len(self.parts)))
        table, rows = self.db.scratch_from(self.target.columns, first)
        more = sum(self.db.insert_query(table, self.target.columns, each) for each in others)
        self.filled = Filled(table, rows + more)

    def _query_for(self, at: int) -> Query:
        earlier = (each.condition(self._date, "built") for each in self.parts[:at])
        done = (f"case when {each} then 1 else 0 end = 0" for each in earlier)  # `not` would lose a null key
        return query_for(self.db, self.model, self.parts[at], self.relied_on, self.inputs, *done)

    def in_full(self) -> InFull:
        return InFull(self.db, self.model, self.target, self.inputs, self.promises)

    def store(self, noisy: Collection[str]) -> TableState:
        within = partial(self._within, literal=self.db.literal)
        return tables.store_difference(self.db, self.target, self.filled.table, within=within, noisy=noisy)

    def _within(self, table: str, literal: Callable[[object], str]) -> str:
        return " or ".join(f"({part.condition(self._date, table, literal)})" for part in self.parts) or "1 = 0"
