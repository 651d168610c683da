"""The three ways to get a model's rows: run, have them checked, and then store them or keep them for inspection."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial

from sqlglot import exp

from headwater.errors import count
from headwater.project.checks import Check
from headwater.project.models import Model
from headwater.transform.parts import Change, Inputs, Part, query_for
from headwater.transform.promises.reading import Promise, Promises
from headwater.warehouse import checks, tables
from headwater.warehouse.engine import Transaction, quote_all, quote_table, standard_literal
from headwater.warehouse.query import Query, Relation, whole
from headwater.warehouse.tables import TableState, Target


@dataclass
class InFull:
    """Into a pending table, whose difference from the stored one is kept."""

    db: Transaction
    model: Model
    target: Target
    inputs: Inputs
    promises: Promises

    @property
    def extent(self) -> str:
        return ""

    @property
    def _pending(self) -> str:
        return tables.pending_name(self.model.table)

    @property
    def built(self) -> Relation:
        return whole(self._pending, self.target.columns)

    @property
    def table(self) -> Relation:
        """All of it, as it would be."""
        return self.built

    def replaced(self, before: TableState) -> str:
        """Selects the rows whose place the built ones would take."""
        return before.select()

    def run(self) -> None:
        self.db.create_table(self._pending, self.target.columns)
        self.db.insert_query(self._pending, Query(self.model.query, self.inputs.relations, self.model.origin.path))

    def check_queries(self) -> list[tuple[Check, Query]]:
        return checks.check_queries(self.model.table_checks, self.table, self.inputs.relations, self.built)

    def store(self, noisy: Collection[str]) -> TableState:
        return tables.store_difference(self.db, self.target, noisy=noisy)

    def keep_for_inspection(self) -> Relation | None:
        """In the pending table. Returns that, if they had to be moved there."""
        return None


@dataclass
class InPlace(InFull):
    """Straight into a new stored table, which no view knows yet. A repeated key must get as far as its check."""

    _state: TableState = field(init=False)

    @property
    def built(self) -> Relation:
        return self._state.relation()

    def run(self) -> None:
        model, versions = self.model, (exp.convert(self.target.release), exp.null())
        self._state = tables.new_stored_table(self.db, self.target)
        tree = exp.select("*", *versions).from_(model.query.subquery("built"), copy=False)
        self.db.insert_query(self._state.stored_as, Query(tree, self.inputs.relations, model.origin.path))

    def store(self, noisy: Collection[str]) -> TableState:
        [(rows,)] = self.db.rows(f"select count(*) from {quote_table(self._state.stored_as)}")
        return replace(self._state, rows=rows, added=rows)

    def keep_for_inspection(self) -> Relation:
        self.db.create_table(self._pending, self.target.columns)
        self.db.execute(f"insert into {quote_table(self._pending)} {self._state.select()}")
        self.db.execute(f"drop table {quote_table(self._state.stored_as)}")
        return super().built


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
        built = f"select {quote_all(self.target.columns)} from {quote_table(self._pending)}"
        return Relation(self.target.columns, f"{rest} union all {built}")

    def replaced(self, before: TableState) -> str:
        return f"select * from ({before.select()}) as t where {self._within('t', standard_literal)}"

    def run(self) -> None:
        self.db.create_table(self._pending, self.target.columns)
        for at, part in enumerate(self.parts):
            earlier = (each.condition(self._date, "built") for each in self.parts[:at])
            done = (f"case when {each} then 1 else 0 end = 0" for each in earlier)  # `not` would lose a null key
            query = query_for(self.db, self.model, part, self.relied_on, self.inputs, *done)
            self.db.insert_query(self._pending, query)

    def in_full(self) -> InFull:
        return InFull(self.db, self.model, self.target, self.inputs, self.promises)

    def store(self, noisy: Collection[str]) -> TableState:
        within = partial(self._within, literal=self.db.literal)
        return tables.store_difference(self.db, self.target, within=within, noisy=noisy)

    def _within(self, table: str, literal: Callable[[object], str]) -> str:
        return " or ".join(f"({part.condition(self._date, table, literal)})" for part in self.parts) or "1 = 0"
