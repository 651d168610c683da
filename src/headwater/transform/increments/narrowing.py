"""Cuts each input of a query down to the rows that one part of its result can depend on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from headwater.engines.interface import LOOKUP_ROWS, Transaction, quote_all
from headwater.sql.queries import names_used
from headwater.sql.query import Relation, whole
from headwater.sql.types import Columns
from headwater.transform.increments import limits
from headwater.transform.increments.changing import ChangingQuery, ChangingTable
from headwater.transform.increments.days import ALWAYS, FIRST, LAST, Stretch, condition_on, day_of, joined
from headwater.transform.increments.lookups import Match, has_match, least_ids, picking, prepare_lookup, query_of
from headwater.transform.increments.parts import Part
from headwater.transform.increments.proof.dependencies import DayRange, Join, Read, RowsBack, Term
from headwater.transform.increments.routes import columns_for, worth_of

Selects = tuple[str, ...]
"""Together they have the rows, and no row twice."""


@dataclass
class StoredPart:
    """A part, whose values are put into a scratch table when they are first needed."""

    db: Transaction
    part: Part
    types: Columns

    @cached_property
    def values(self) -> Relation:
        columns = {f"_hw_{at}": self.types[name] for at, name in enumerate(self.part.grain)}
        self.db.insert_values(table := self.db.scratch_table(columns), columns, self.part.values)
        self.db.update_statistics(table)
        return whole(table, columns)

    @cached_property
    def _with_nulls(self) -> set[int]:
        return {at for values in self.part.values if None in values for at, each in enumerate(values) if each is None}

    def matches(self, terms: dict[str, Term]) -> list[Match]:
        """Takes the term that stands for each column of the result, and returns a match for those in the grain."""
        columns = enumerate(self.part.grain)
        return [
            Match(terms[name], f"_hw_{at}", at in self._with_nulls, self._least(at))
            for at, name in columns
            if name in terms
        ]

    def _least(self, at: int) -> int | None:
        is_bounded = (
            self.db.is_distributed and self.types[self.part.grain[at]] == "integer" and at not in self._with_nulls
        )
        return min(each[at] for each in self.part.values) if is_bounded else None


@dataclass
class _Filter:
    """The conditions on the rows of one read."""

    on_columns: list[str] = field(default_factory=list)
    """These have only plain columns and literals, and so mean the same on every engine."""
    others: list[str] = field(default_factory=list)
    reads: dict[str, Relation] = field(default_factory=dict)
    """What the other conditions read."""
    looked_up: list[Term] = field(default_factory=list)

    def add_days(self, ranges: Sequence[tuple[DayRange, list[Stretch]]]) -> None:
        """Each range is counted from the days beside it. A computed term is not needed where a column has a bound."""
        plain = [(each, days) for each, days in ranges if each.term.column]
        for each, days in sorted(plain or ranges, key=lambda pair: pair[0].term.sql):
            if condition := condition_on(each.term.sql, joined(one.widened(each.low, each.high) for one in days)):
                (self.on_columns if plain else self.others).append(condition)
                self.looked_up += [each.term] if each.low is not None else []

    def add_matches(self, others: Relation, matches: list[Match]) -> None:
        name = f"others.t{len(self.reads)}"
        self.reads[name] = others
        self.others += picking(name, matches)
        self.looked_up = [each.term for each in matches]


@dataclass
class Narrowing:
    db: Transaction
    subject: ChangingQuery
    stored: StoredPart
    _of_reads: dict[int, Selects | None] = field(default_factory=dict)
    _picked: dict[object, Selects | None] = field(default_factory=dict)
    _day_limits: dict[str, list[Stretch]] = field(default_factory=dict)

    def inputs(self) -> dict[str, Relation]:
        """Returns rows for each numbered read. A `with` step that is named twice gets the rows that either needs."""
        places: defaultdict[str, list[int]] = defaultdict(list)
        for at, read in enumerate(self._reads):
            places[read.name].append(at)
        return {name: self._for_any_of(each) for name, each in places.items()}

    @property
    def _reads(self) -> list[Read]:
        return self.subject.dependencies.reads

    def _table(self, at: int) -> ChangingTable:
        return self.subject.tables[self._reads[at].table]

    def _for_any_of(self, places: list[int]) -> Relation:
        table = self._table(places[0])
        if any(at not in self._plan for at in places):
            return table.relation
        if table.rows < min(LOOKUP_ROWS, self.subject.input_rows / 10):  # a copy of some rows would not pay
            return self._without_copy(table, places)
        if places[1:] and all(self._plan[at] is None and not self._needs_more_than_days(at) for at in places):
            return self._without_copy(table, places)
        found = list(dict.fromkeys(map(self._rows_of, places)))
        if None in found or (found[1:] and not table.key):
            return table.relation
        selects = [" union all ".join(each) for each in found if each]
        apart = (f"select * from ({each}) as t" for each in selects)
        return Relation(self._columns(table), " union ".join(apart) if selects[1:] else selects[0])

    def _without_copy(self, table: ChangingTable, places: list[int]) -> Relation:
        """Narrows by only those conditions that every engine can be sent as they are."""

        def conditions_of(at: int) -> list[str]:
            matches = [each for each in self.stored.matches(self._reads[at].values) if each.is_plain]
            by_value = [has_match(f"({self.stored.values.select})", matches)] if matches else []
            return [*self._with_days(at).on_columns, *by_value]

        conditions = dict.fromkeys(" and ".join(conditions_of(at)) for at in places)
        if "" in conditions:
            return table.relation
        selects = self._view(table, [" or ".join(f"({each})" for each in conditions)])
        return Relation(self._columns(table), " union all ".join(selects or ()))

    def _needs_more_than_days(self, at: int) -> bool:
        read = self._reads[at]
        return bool(read.rows_back or self.stored.matches(read.values) or self._with_days(at).others)

    def _with_days(self, at: int) -> _Filter:
        found = _Filter()
        found.add_days([(each, self.stored.part.days) for each in self._reads[at].days])
        return found

    def _columns(self, table: ChangingTable) -> Columns:
        used = self._names_used
        named = {
            name: kind
            for name, kind in table.columns.items()
            if used is None or name.lower() in used or name in table.key
        }
        return named or dict(table.columns)

    @cached_property
    def _names_used(self) -> set[str] | None:
        return names_used(self.subject.query.tree)

    @cached_property
    def _plan(self) -> dict[int, Join | None]:
        """Has each read that can be narrowed, and the join that narrows it beyond its own bounds, if one does."""
        strengths = {at: self._strength(read) for at, read in enumerate(self._reads)}
        plan: dict[int, Join | None] = {at: None for at, (is_enough, _) in strengths.items() if is_enough}
        while True:
            onward = [each for each in self.subject.dependencies.joins if each.source in plan]
            fresh = [each for each in onward if each.target not in plan]
            weak = [at for at, (_, bounds) in strengths.items() if bounds and at not in plan]
            if fresh:
                for join in sorted(fresh, key=worth_of, reverse=True):
                    plan.setdefault(join.target, join)
            elif weak:
                plan[max(weak, key=lambda at: strengths[at][1])] = None
            else:
                return plan

    def _strength(self, read: Read) -> tuple[bool, int]:
        """Returns whether the read's own bounds are narrow enough, and how many it has."""
        part = self.stored.part
        shared = [name for name in part.grain if name in read.values]
        own_key = columns_for(read, self.subject.tables[read.table].key)
        is_dated = part.days[0].since > FIRST
        has_first_day = is_dated and (bool(read.rows_back) or any(each.low is not None for each in read.days))
        has_grain = bool(shared) and (len(shared) == len(part.grain) and not is_dated)
        is_by_key = bool(own_key) and set(own_key) <= set(shared)
        return has_first_day or has_grain or is_by_key, 2 * len(shared) + bool(read.days and part.days != [ALWAYS])

    def _rows_of(self, at: int) -> Selects | None:
        """Returns None if all the table's rows may be needed."""
        if at not in self._of_reads:
            read, part, found = self._reads[at], self.stored.part, self._with_days(at)
            if matches := self.stored.matches(read.values):
                found.add_matches(self.stored.values, matches)
            if join := self._plan[at]:
                self._add_join(found, join)
            has_no_first_day = all(each.low is None for each in read.days)
            if read.rows_back and has_no_first_day and not found.others and part.days[0].since > FIRST:
                self._of_reads[at] = self._with_few_earlier_rows(self._table(at), read.rows_back, found)
            else:
                self._of_reads[at] = self._pick(self._table(at), found)
        return self._of_reads[at]

    def _add_join(self, found: _Filter, join: Join) -> None:
        if (selects := self._rows_of(join.source)) is None:
            return
        source = Relation(self._columns(self._table(join.source)), " union all ".join(selects))
        found.add_days([(each, self._days_in(source, term)) for term, each in join.days])
        if join.equal:
            name = f"others.t{len(found.reads)}"
            listed = ", ".join(f"{term.sql} as _hw_{at}" for at, (term, _) in enumerate(join.equal))
            least = least_ids(self.db, source, [term for term, _ in join.equal])
            matches = [Match(term, f"_hw_{at}", least=least[at]) for at, (_, term) in enumerate(join.equal)]
            found.reads[name] = source
            found.others += picking(f"(select {listed} from {name} as t)", matches)
            found.looked_up = [each.term for each in matches]

    def _days_in(self, rows: Relation, term: Term) -> list[Stretch]:
        sql = f"select min({term.sql}) as since, max({term.sql}) as until from others.t as t"
        if (asked := sql + rows.select) not in self._day_limits:
            [found] = self.db.records(query_of(sql, {"others.t": rows}))
            stretch = Stretch(day_of(found["since"]) or FIRST, day_of(found["until"]) or LAST)
            self._day_limits[asked] = [] if found["since"] is None else [stretch]
        return self._day_limits[asked]

    def _pick(self, table: ChangingTable, found: _Filter) -> Selects | None:
        asked = (*table.now, *found.on_columns, *found.others, *(each.select for each in found.reads.values()))
        if asked not in self._picked:
            prepare_lookup(self.db, table, found.looked_up)
            self._picked[asked] = self._copy(table, found) if found.others else self._view(table, found.on_columns)
        return self._picked[asked]

    def _view(self, table: ChangingTable, conditions: list[str]) -> Selects | None:
        listed, where = quote_all(self._columns(table)), " and ".join(conditions)
        return tuple(f"select {listed} from ({each}) as t where {where}" for each in table.now) if conditions else None

    def _copy(self, table: ChangingTable, found: _Filter) -> Selects | None:
        """A copy is read several times for the price of one, and a planner knows how large it is."""
        columns, most, copies = self._columns(table), limits.most_of(table.rows), []
        sql = f"select {quote_all(columns)} from picked.t as t where {' and '.join(found.on_columns + found.others)}"
        for select in table.now:
            inputs = {"picked.t": Relation(table.columns, select), **found.reads}
            is_limited = not self.db.starts_jobs  # there, counting the rows now would take a job of its own
            copy = self.db.scratch_from(columns, query_of(sql, inputs, [table], most + 1 if is_limited else None))
            if is_limited and copy.rows > most:
                return self._view(table, found.on_columns)
            self.db.update_statistics(copy.table)
            copies.append(whole(copy.table, columns).select)
        return tuple(copies)

    def _with_few_earlier_rows(self, table: ChangingTable, back: RowsBack, found: _Filter) -> Selects | None:
        """Reads enough days for a partition that has a row on each working day, and all days for any other."""
        since, day = self.stored.part.days[0].since, back.date.sql
        recent = Stretch(since, LAST).widened(-(back.count * 3 // 2 + 14), 0)
        if recent.since == FIRST:
            return self._pick(table, found)
        is_recent, is_earlier = condition_on(day, [recent]), condition_on(day, [Stretch(FIRST, recent.since - 1)])
        in_part, before = condition_on(day, [Stretch(since, LAST)]), condition_on(day, [Stretch(FIRST, since - 1)])
        columns = {f"_hw_{at}": table.columns[each.column or ""] for at, each in enumerate(back.partition)}
        listed = ", ".join(f"{each.sql} as _hw_{at}" for at, each in enumerate(back.partition)) or "count(*) as _hw_0"
        groups = f"group by {', '.join(each.sql for each in back.partition)}" if back.partition else ""
        sql = (
            f"select {listed} from picked.t as t where {is_recent} {groups} "
            f"having count(case when {in_part} then 1 end) > 0 "
            f"and count(distinct case when {before} then cast({day} as date) end) < {back.count}"
        )
        prepare_lookup(self.db, table, [back.date])
        sparse = self.db.scratch_from(columns or {"_hw_0": "integer"}, query_of(sql, {"picked.t": table.relation}))
        last_days = self._view(table, [*found.on_columns, str(is_recent)])
        if not sparse.rows or not last_days:
            return last_days
        if not back.partition:
            return self._pick(table, found)
        self.db.update_statistics(sparse.table)
        earlier = _Filter([str(is_earlier)])
        matches = [Match(each, f"_hw_{at}", each.column not in table.key) for at, each in enumerate(back.partition)]
        earlier.add_matches(whole(sparse.table, columns), matches)
        return (*last_days, *(self._pick(table, earlier) or ()))
