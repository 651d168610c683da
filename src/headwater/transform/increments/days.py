"""Stretches of whole days. A day is its ordinal, and a stretch includes both its ends."""

from collections.abc import Iterable, Sequence
from datetime import date
from itertools import pairwise
from typing import NamedTuple

FIRST, LAST = date.min.toordinal(), date.max.toordinal()
_MOST_STRETCHES = 50
"""Each is two literals in a statement."""


class Stretch(NamedTuple):
    """An end that is `FIRST` or `LAST` is open."""

    since: int
    until: int

    def widened(self, low: int | None, high: int | None) -> "Stretch":
        """Returns the days that are from `low` to `high` days after one of these."""
        since = FIRST if low is None or self.since == FIRST else _within_the_calendar(self.since + low)
        until = LAST if high is None or self.until == LAST else _within_the_calendar(self.until + high)
        return Stretch(since, until)

    def __str__(self) -> str:
        since, until = map(date.fromordinal, self)
        if self.since == FIRST or self.until == LAST:
            return f"until {until}" if self.since == FIRST else f"from {since}"
        return f"on {since}" if since == until else f"from {since} to {until}"


ALWAYS = Stretch(FIRST, LAST)


def _within_the_calendar(day: int) -> int:
    return max(FIRST, min(day, LAST))


def day_of(value: object) -> int | None:
    """Returns None for a null, and for a day that Python cannot tell from infinity."""
    return value.toordinal() if isinstance(value, date) and FIRST < value.toordinal() < LAST else None


def joined(stretches: Iterable[Stretch]) -> list[Stretch]:
    """Returns few stretches that cover all these, in order. If there are too many, it closes the shortest gaps.

    >>> joined([Stretch(5, 6), Stretch(20, 30), Stretch(7, 9), Stretch(22, 23)])
    [Stretch(since=5, until=9), Stretch(since=20, until=30)]
    """
    apart = _joined_over(sorted(set(stretches)), gap=1)
    gaps = sorted((later.since - earlier.until for earlier, later in pairwise(apart)), reverse=True)
    return _joined_over(apart, gap=gaps[_MOST_STRETCHES - 1]) if len(apart) > _MOST_STRETCHES else apart


def _joined_over(in_order: Sequence[Stretch], gap: int) -> list[Stretch]:
    found = list(in_order[:1])
    for each in in_order[1:]:
        if each.since - found[-1].until <= gap:
            found[-1] = Stretch(found[-1].since, max(each.until, found[-1].until))
        else:
            found.append(each)
    return found


def covers(stretches: Sequence[Stretch], other: Stretch) -> bool:
    return any(each.since <= other.since and other.until <= each.until for each in stretches)


def length_of(stretches: Iterable[Stretch], within: Stretch) -> int:
    return sum(max(1, min(each.until, within.until) - max(each.since, within.since) + 1) for each in stretches)


def condition_on(term: str, stretches: Sequence[Stretch]) -> str | None:
    """Returns SQL that holds for a date or a timestamp on one of these days. Returns None if that is every day.

    >>> condition_on("at", [Stretch(date(2024, 1, 31).toordinal(), LAST)])
    "at >= cast('2024-01-31' as date)"
    """
    if ALWAYS in stretches:
        return None
    if len(stretches) == 1:
        since, until = stretches[0]
        start = [f"{term} >= {_literal(since)}"] if since > FIRST else []
        return " and ".join([*start, f"{term} < {_literal(until + 1)}"] if until < LAST else start)
    return f"({' or '.join(f'({condition_on(term, [each])})' for each in stretches) or '1 = 0'})"


def _literal(day: int) -> str:
    return f"cast('{date.fromordinal(day).isoformat()}' as date)"
