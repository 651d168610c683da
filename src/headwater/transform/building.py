"""The three ways to get a model's rows: run, have them checked, and then store them or keep them for inspection."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from sqlglot import exp

from headwater.engines.interface import LOOKUP_ROWS, Filled, Transaction, quote, quote_all, quote_table
from headwater.ledger.ledger import Ledger
from headwater.project.models.checks import Check, TableChecks
from headwater.project.models.model import Model
from headwater.sql.query import Query, Relation
from headwater.tables import checks
from headwater.tables.storing import Replaced, store_difference
from headwater.tables.versions import TableState, Target, index_new_table, new_state, pending_name, unchanged
from headwater.transform.increments import limits
from headwater.transform.increments.changing import Changed, ChangingTable, between
from headwater.transform.increments.checks import ChecksInPart
from headwater.transform.increments.increment import Increment
from headwater.transform.increments.limits import BuildInFull
from headwater.transform.inputs import Inputs

_ROWS_FOR_EACH_PICKED = 50


@dataclass
class InFull:
    """Builds into a scratch table, whose difference from the stored one is kept."""

    db: Transaction
    model: Model
    target: Target
    inputs: Inputs
    why_in_full: str | None = None
    """It is given where a user would expect a build in part."""
    was_tried_in_part: bool = field(init=False, default=False)
    filled: Filled = field(init=False)
    """Once it has run."""

    @property
    def extent(self) -> str:
        return f" (built in full, since {self.why_in_full})" if self.why_in_full else ""

    @property
    def built(self) -> Relation:
        return self._rows_in(self.filled)

    def _rows_in(self, filled: Filled) -> Relation:
        return Relation(
            self.target.columns, f"select {quote_all(self.target.columns)} from {quote_table(filled.table)}"
        )

    @property
    def table(self) -> Relation:
        """Returns the whole table as it would be."""
        return self.built

    def replaced(self, before: TableState) -> str:
        """Selects the rows whose place the built ones would take."""
        return before.select()

    def run(self) -> None:
        before, rows = self.target.before, self.inputs.rows
        is_selective = before is not None and rows > max(LOOKUP_ROWS, _ROWS_FOR_EACH_PICKED * before.rows)
        query = replace(self.inputs.query(self.model), is_selective=is_selective)
        self.filled = self.db.scratch_from(self.target.columns, query)

    def check_queries(self) -> list[tuple[Check, Query]]:
        return checks.check_queries(self.model.table_checks, self.table, self.inputs.relations)

    def still_passes(self, check: Check, query: Query) -> bool:
        """Returns whether the check is known to pass, without running it on the whole table."""
        return False

    def store(self, noisy: Collection[str]) -> TableState:
        if (before := self.target.before) and not before.rows and not self.filled.rows:
            return unchanged(before, self.target)
        return store_difference(self.db, self.target, self.filled, noisy=noisy)

    def keep_for_inspection(self) -> str:
        """Returns the table that then has them."""
        pending = pending_name(self.model.table)
        self.db.create_table(pending, self.target.columns)
        self.db.send_later(f"insert into {quote_table(pending)} {self.built.select}")
        return pending


@dataclass
class InPlace(InFull):
    """Builds straight into a new stored table, which no view knows yet. It gets its key once that has been checked."""

    _state: TableState = field(init=False)

    def run(self) -> None:
        rows, self._state = self.inputs.query(self.model), new_state(self.db, self.target)
        versions = exp.convert(self.target.release).as_("_added"), exp.cast(exp.null(), "bigint").as_("_closed")
        tree = exp.select("*", *versions).from_(rows.tree.subquery("built"), copy=False)
        query, table = replace(rows, tree=tree), self._state.stored_as
        self.filled = self.db.create_from(table, self.target.stored_columns, query)

    def store(self, noisy: Collection[str]) -> TableState:
        index_new_table(self.db, self._state)
        return replace(self._state, rows=self.filled.rows, added=self.filled.rows)

    def keep_for_inspection(self) -> str:
        pending = super().keep_for_inspection()
        self.db.send_later(f"drop table {quote_table(self._state.stored_as)}")
        return pending


@dataclass(kw_only=True)
class InPart(InFull):
    """Builds only the parts that the changes can reach, each from the input rows that it can depend on."""

    ledger: Ledger
    unit: str
    before: TableState
    increment: Increment
    changing: Mapping[str, ChangingTable]
    """All that the model and its checks read."""
    old: Filled = field(init=False)
    """The stored rows of those parts."""

    @property
    def extent(self) -> str:
        return f" (built {self.increment})" if self.increment.parts else " (no change reaches it)"

    @property
    def _kept(self) -> str:
        same_key = " and ".join(f"old.{quote(name)} = t.{quote(name)}" for name in self.before.key)
        is_replaced = f"exists (select 1 from {quote_table(self.old.table)} as old where {same_key})"
        return f"select * from ({self.before.select()}) as t where not {is_replaced}"

    @property
    def table(self) -> Relation:
        return Relation(self.target.columns, f"{self._kept} union all {self.built.select}")

    def replaced(self, before: TableState) -> str:
        return self._rows_in(self.old).select

    def run(self) -> None:
        """Raises BuildInFull."""
        stored, most = between(self.before, self.before, self.before.columns), limits.most_of(self.before.rows)
        is_limited = not self.db.starts_jobs  # there, counting the rows now would take a job of its own
        self.old = self._fill(self.increment.old_rows(stored, most + 1 if is_limited else None))
        if is_limited and self.old.rows > most:
            raise BuildInFull("the change reaches over a quarter of its rows")
        self.filled = self._fill(self.increment.new_rows()) if self.increment.parts else self.old

    def _fill(self, queries: Iterable[Query]) -> Filled:
        columns, filled = self.target.columns, None
        for query in queries:
            if filled is None:
                filled = self.db.scratch_from(columns, query)
            else:
                filled = self.db.add_rows(filled, columns, query)
        return filled or Filled(self.db.scratch_table(columns), 0)

    def check_queries(self) -> list[tuple[Check, Query]]:
        """Two rows that agree on all that decides their part are both built, or neither is."""
        deciding, own = {name.lower() for name in self.increment.columns}, self.model.table_checks
        declared = [
            replace(each, is_local=not each.is_warning and deciding <= {name.lower() for name in each.unique})
            if each.unique
            else each
            for each in own.checks
        ]
        own = TableChecks(own.table, own.path, declared, own.key)
        queries = checks.check_queries(own, self.table, self.inputs.relations, self.built)
        return [(check, self._counting() if check.row_count else query) for check, query in queries]

    def _counting(self) -> Query:
        return Query(exp.select(exp.convert(self._row_count).as_("row_count")), {})

    @property
    def _row_count(self) -> int:
        return self.before.rows - self.old.rows + self.filled.rows

    def still_passes(self, check: Check, query: Query) -> bool:
        built, old = self.built.select, self.replaced(self.before)
        own = ChangingTable(
            self.target.columns,
            self.before.key,
            self._row_count,
            now=[self._kept, built],
            ever=f"{self.before.select()} union all {built}",
            changed=Changed(built, old) if self.old.rows or self.filled.rows else None,
            stored_as=self.before.stored_as,
        )
        in_part = ChecksInPart(
            self.db, self.ledger, self.model, self.before, {**self.changing, self.model.table: own}, self.unit
        )
        return in_part.still_passes(check, query)

    def needs_all_rows_to_show(self, verdict: checks.Verdict) -> bool:
        """The rows that fail a check stay for inspection, and some checks fail on rows that were not built."""
        local = {check.name for check, _ in self.check_queries() if check.is_local}
        return any(each.rows and each.check not in local for each in verdict.failures)

    def in_full(self, reason: str) -> InFull:
        return InFull(self.db, self.model, self.target, self.inputs, reason)

    def store(self, noisy: Collection[str]) -> TableState:
        if not self.old.rows and not self.filled.rows:
            return unchanged(self.before, self.target)
        is_scattered = any(each.part.grain for each in self.increment.parts)
        near = self.increment.on_any_of_its_days
        replaced = Replaced(self.replaced(self.before), near, is_scattered, is_empty=not self.old.rows)
        return store_difference(self.db, self.target, self.filled, replaced, noisy=noisy)
