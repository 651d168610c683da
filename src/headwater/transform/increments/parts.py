"""Gathers all that a change reaches into a few parts of the result. The query is run once for each."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf

from headwater.engines.interface import Transaction
from headwater.errors import count
from headwater.transform.increments import limits
from headwater.transform.increments.changes import Grain, Reached, Values
from headwater.transform.increments.changing import ChangingQuery
from headwater.transform.increments.days import ALWAYS, FIRST, Stretch, covers, joined, length_of
from headwater.transform.increments.limits import BuildInFull

_MOST_GROWTH = 4
"""A part takes in a finer one that adds at most this many times its own size. That is quicker than another query."""
_LEAST_SAVING = 3
"""A part is split in two if those are together this many times smaller."""


@dataclass
class Part:
    """The rows with one of the values in the grain's columns, if there is a grain, and on one of the days."""

    grain: Grain
    values: set[Values] = field(default_factory=set)
    days: list[Stretch] = field(default_factory=lambda: [ALWAYS])

    def described(self, date: str | None) -> str:
        names = self.grain[0] if len(self.grain) == 1 else f"({', '.join(self.grain)})"
        values = f"{count(len(self.values), 'value', 'values')} of {names}" if self.grain else "the rows"
        if self.days == [ALWAYS]:
            return values
        whole = Stretch(self.days[0].since, self.days[-1].until)
        days = f"in {len(self.days)} stretches {whole if whole != ALWAYS else ''}".strip() if self.days[1:] else whole
        return f"{values} with {date} {days}"


@dataclass
class _Crowding:
    """Tells when so many of a grain's values are reached that it is quicker to build them all."""

    db: Transaction
    subject: ChangingQuery
    _known: dict[str, float] = field(default_factory=dict)

    def all_or_some(self, grain: Grain, reached: Reached) -> tuple[list[Stretch], Reached]:
        """Returns the days to build for all values, and what is left. A new day is usually of the first kind."""
        by_days: defaultdict[Stretch, list[Values]] = defaultdict(list)
        for values, days in reached:
            by_days[days].append(values)
        for_all: list[Stretch] = []
        waiting, seen = [], [set[object]() for _ in grain]
        for days in sorted(by_days, reverse=True):
            waiting.append(days)
            for column, values in zip(seen, zip(*by_days[days], strict=True), strict=True):
                column.update(values)
            if all(len(column) > self._most_values(name) for name, column in zip(grain, seen, strict=True)):
                for_all += waiting
                waiting, seen = [], [set() for _ in grain]
        return for_all, {(values, days) for days in waiting for values in by_days[days]}

    def _most_values(self, name: str) -> float:
        if name not in self._known:
            table, column = self._copy_of(name)
            is_counted = self.subject.input_rows >= limits.SMALL_ROWS
            found = self.db.distinct_values(table, column) if table and is_counted else None
            self._known[name] = inf if found is None else limits.LARGEST_SHARE * found
        return self._known[name]

    def _copy_of(self, name: str) -> tuple[str | None, str]:
        """Returns the largest input with this column of the result, which may have few of its values, or the result."""
        terms = ((self.subject.tables[read.table], read.values.get(name)) for read in self.subject.dependencies.reads)
        copies = [(table.rows, table.stored_as or "", term.column) for table, term in terms if term and term.column]
        return max(copies)[1:] if copies else (self.subject.stored_as, name)


def parts_of(db: Transaction, subject: ChangingQuery, found: Iterable[tuple[Grain, Reached]]) -> list[Part]:
    """Raises BuildInFull."""
    crowding, for_all = _Crowding(db, subject), list[Stretch]()
    by_grain: defaultdict[Grain, Reached] = defaultdict(set)
    for grain, reached in found:
        # What is built anyway must not count, or a new day would make one value's whole history look like a crowd.
        rest = {(values, days) for values, days in by_grain[grain] | reached if not covers(for_all, days)}
        crowded, by_grain[grain] = crowding.all_or_some(grain, rest)
        if (for_all := joined([*for_all, *crowded])) == [ALWAYS]:
            widest = f"over a quarter of the values of {' and '.join(grain)}" if grain else "every day"
            raise BuildInFull(f"the change reaches {widest}")
    parts = [Part((), days=for_all)] if for_all else []
    for grain in sorted(by_grain, key=len):
        rest = {(values, days) for values, days in by_grain[grain] if not covers(for_all, days)}
        for some in _old_and_recent(rest):
            part = Part(grain, {values for values, _ in some}, joined(days for _, days in some))
            if not any(_take_in(coarser, part) for coarser in reversed(parts)):
                parts.append(part)
    return parts


def _old_and_recent(reached: Reached) -> list[Reached]:
    """Sets apart the few values that are reached far back, since a part has all its days for each of its values.

    >>> recent = {((shop,), Stretch(1000, 1001)) for shop in "abcdefgh"}
    >>> [len(each) for each in _old_and_recent(recent | {(("z",), Stretch(2, 1001))})]
    [1, 8]
    """
    first_days: dict[Values, int] = {}
    for values, days in reached:
        first_days[values] = min(days.since, first_days.get(values, days.since))
    in_order = sorted(first_days.values())
    if not in_order:
        return []
    end = max(days.since for _, days in reached) + 1
    # The size of both parts together, if the recent one begins with the value at each place.
    sizes = [at * (end - in_order[0]) + (len(in_order) - at) * (end - since) for at, since in enumerate(in_order)]
    if min(sizes) * _LEAST_SAVING > sizes[0]:
        return [reached]
    first_recent = in_order[sizes.index(min(sizes))]
    old = {(values, days) for values, days in reached if first_days[values] < first_recent}
    return [old, reached - old]


def _take_in(coarser: Part, finer: Part) -> bool:
    """Adds the finer part to the coarser one if that is worth it, and returns whether it has."""
    if not set(coarser.grain) < set(finer.grain):
        return False
    days = joined([*coarser.days, *finer.days])
    within = Stretch(FIRST, max(each.since for each in (*coarser.days, *finer.days)))  # later days are not there yet
    places = [finer.grain.index(name) for name in coarser.grain]
    values = coarser.values | {tuple(each[at] for at in places) for each in finer.values if places}
    before, after = (
        max(1, len(some)) * length_of(when, within) for some, when in ((coarser.values, coarser.days), (values, days))
    )
    if after > (1 + _MOST_GROWTH) * before or (not coarser.grain and days == [ALWAYS]):
        return False
    coarser.values, coarser.days = values, days
    return True
