"""Gathers all that a change reaches into a few parts of the result. The query is run once for each."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from headwater.errors import count
from headwater.transform.increments import limits
from headwater.transform.increments.changes import Reached, Values
from headwater.transform.increments.changing import ChangingQuery
from headwater.transform.increments.days import ALWAYS, LAST, Stretch, covers, joined, length_of
from headwater.transform.increments.limits import BuildInFull

_MOST_GROWTH = 4
"""A part takes in a finer one that adds at most this many times its own size. That is quicker than another query."""
_RECENT_DAYS = 31
_ROWS_FOR_EACH_VALUE = 50


@dataclass
class Part:
    """The rows with one of the values in the grain's columns, if there is a grain, and on one of the days."""

    grain: tuple[str, ...]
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


def parts_of(subject: ChangingQuery, reached: Reached, stored_days: Stretch | None) -> list[Part]:
    """`stored_days` are the result's first and last, if its date is in its key. Raises BuildInFull."""
    for_all = [days for _, days in reached.get((), ())]
    if stored_days and _can_read_by_days(subject):
        for_all += _crowded_last_days(subject, reached, stored_days)
    parts = [Part((), days=joined(for_all))] if for_all else []
    for grain in sorted(filter(None, reached), key=len):
        rest = [(values, days) for values, days in reached[grain] if not parts or not _is_in(parts[0], days)]
        if not rest:
            continue
        part = Part(grain, {values for values, _ in rest}, joined(days for _, days in rest))
        if not any(_take_in(coarser, part, stored_days) for coarser in reversed(parts)):
            parts.append(part)
    if parts and not parts[0].grain and parts[0].days == [ALWAYS]:
        raise BuildInFull(f"the change reaches every {subject.dependencies.date}")
    return parts


def _is_in(first: Part, days: Stretch) -> bool:
    return not first.grain and covers(first.days, days)


def _can_read_by_days(subject: ChangingQuery) -> bool:
    """Returns whether the last days of the result need little more than the last days of its inputs."""
    dependencies = subject.dependencies
    by_join = {each.target for each in dependencies.joins if any(days.low is not None for _, days in each.days)}
    unbounded = {
        read.table
        for at, read in enumerate(dependencies.reads)
        if not (read.rows_back or at in by_join or any(each.low is not None for each in read.days))
    }
    return sum(subject.tables[name].rows for name in unbounded) <= limits.LARGEST_SHARE * subject.input_rows


def _crowded_last_days(subject: ChangingQuery, reached: Reached, stored: Stretch) -> Iterator[Stretch]:
    """Where many values have changed in the last days, those days are built for all values, which needs no lookups."""
    rows_a_day = subject.input_rows / length_of([stored], stored)
    recent = Counter(days for some in reached.values() for _, days in some if days.since > stored.until - _RECENT_DAYS)
    for first in sorted({each.since for each in recent}):
        later = {days: number for days, number in recent.items() if days.since >= first}
        rows = rows_a_day * length_of([Stretch(first, LAST)], stored)
        if rows <= max(min(limits.SMALL_ROWS, subject.input_rows / 50), _ROWS_FOR_EACH_VALUE * sum(later.values())):
            yield from later
            return


def _take_in(coarser: Part, finer: Part, stored_days: Stretch | None) -> bool:
    """Adds the finer part to the coarser one if that is worth it, and returns whether it has."""
    if not set(coarser.grain) < set(finer.grain):
        return False
    days, within = joined([*coarser.days, *finer.days]), stored_days or ALWAYS
    places = [finer.grain.index(name) for name in coarser.grain]
    values = coarser.values | {tuple(each[at] for at in places) for each in finer.values if places}
    before, after = (
        max(1, len(some)) * length_of(when, within) for some, when in ((coarser.values, coarser.days), (values, days))
    )
    if after > (1 + _MOST_GROWTH) * before or (not coarser.grain and days == [ALWAYS]):
        return False
    coarser.values, coarser.days = values, days
    return True
