"""The parts of a query's result that a change reaches, and the queries for their rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

from sqlglot import exp

from headwater.engines.interface import Transaction, quote
from headwater.sql.query import Query, Relation
from headwater.transform.increments.changes import Grain, Reached, find_reached
from headwater.transform.increments.changing import ChangingQuery, ChangingTable
from headwater.transform.increments.days import Stretch, condition_on, joined
from headwater.transform.increments.limits import BuildInFull
from headwater.transform.increments.lookups import Match, has_match, picking, prepare_lookup, query_of
from headwater.transform.increments.narrowing import Narrowing, StoredPart
from headwater.transform.increments.parts import parts_of
from headwater.transform.increments.proof.dependencies import Term


@dataclass(frozen=True)
class Increment:
    db: Transaction
    subject: ChangingQuery
    parts: list[StoredPart]

    def __str__(self) -> str:
        return " and ".join(each.part.described(self.subject.dependencies.date) for each in self.parts)

    @property
    def columns(self) -> set[str]:
        """Returns the columns that decide whether a row is in one of the parts."""
        dated = {self.subject.dependencies.date or "" for each in self.parts if self._on_days(each)}
        return dated.union(*(each.part.grain for each in self.parts))

    def on_any_of_its_days(self, table: str) -> str:
        """Returns a condition that every row of the parts meets."""
        days = joined(stretch for each in self.parts for stretch in each.part.days)
        return condition_on(f"{table}.{quote(self.subject.dependencies.date or '')}", days) or "1 = 1"

    def new_rows(self) -> Iterator[Query]:
        """Yields a query for each part. It is the user's own, on fewer rows."""
        for at, part in enumerate(self.parts):
            whole = self.subject.numbered
            rows = exp.select("*").from_(whole.tree.subquery("built"), copy=False)
            tree = rows.where(*self._conditions(at), dialect="duckdb", copy=False)
            inputs = {**whole.inputs, **Narrowing(self.db, self.subject, part).inputs(), **self._values(at)}
            yield replace(whole, tree=tree, inputs=inputs)

    def old_rows(self, table: ChangingTable, most_rows: int | None) -> Iterator[Query]:
        """Yields a query for each part's rows in the table that has the result so far."""
        for at, part in enumerate(self.parts):
            date = self.subject.dependencies.date or ""
            names = part.part.grain or [date]
            prepare_lookup(self.db, table, [Term(quote(name), table.columns[name], name) for name in names])
            sql = f"select * from stored.t as built where {' and '.join(self._conditions(at))}"
            inputs = {"stored.t": table.relation} | self._values(at)
            yield query_of(sql, inputs, [table] if part.part.grain else [], most_rows)

    def _values(self, last: int) -> dict[str, Relation]:
        return {f"part.t{at}": each.values for at, each in enumerate(self.parts[: last + 1]) if each.part.grain}

    def _conditions(self, at: int) -> list[str]:
        """A row that is in several parts belongs to the first."""
        matches = self._matches(at)
        own = [self._on_days(self.parts[at]), *(picking(f"part.t{at}", matches) if matches else ())]
        for earlier, part in enumerate(self.parts[:at]):
            on_days = self._on_days(part)
            if part.part.grain:
                own.append("not " + has_match(f"part.t{earlier}", self._matches(earlier), *filter(None, [on_days])))
            else:
                own.append(f"case when {on_days} then 1 else 0 end = 0")  # `not` would lose a null
        return list(filter(None, own))

    def _on_days(self, part: StoredPart) -> str | None:
        return condition_on(f"built.{quote(self.subject.dependencies.date or '')}", part.part.days)

    def _matches(self, at: int) -> list[Match]:
        part = self.parts[at]
        return part.matches({name: Term(f"built.{quote(name)}", part.types[name], name) for name in part.part.grain})


def find_increment(db: Transaction, subject: ChangingQuery, days: Stretch | None = None) -> Increment:
    """It includes all the rows of these `days`, whatever has changed. Raises BuildInFull."""
    if not _are_windows_in_order(db, subject):
        if days:
            raise BuildInFull("a window is ordered by a date that has nulls")
        subject = replace(subject, dependencies=subject.dependencies.without_days())
    asked_for: list[tuple[Grain, Reached]] = [((), {((), days)})] if days else []
    parts = parts_of(db, subject, chain(asked_for, find_reached(db, subject)))
    return Increment(db, subject, [StoredPart(db, each, subject.dependencies.types) for each in parts])


def _are_windows_in_order(db: Transaction, subject: ChangingQuery) -> bool:
    """A null sorts before or after all dates, so a window can carry a change from it to any day, and back."""
    for name, term in subject.dependencies.window_orders:
        table = subject.tables[name]
        if term.column not in table.key:
            prepare_lookup(db, table, [term])
            sql = f"select 1 as found from input.t as t where {term.sql} is null"
            if db.records(query_of(sql, {"input.t": Relation(table.columns, table.ever)}), 1):
                return False
    return True
