"""How far a term can be from one column of the result, in the rows that make up a row of the result.

For most columns, the only bound is "equal". For a date, it is a range of whole days.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import ceil, floor, inf
from typing import NamedTuple

from sqlglot import exp

from headwater.sql.dialects.kinds import kind_of, unit_of
from headwater.sql.queries import conjuncts
from headwater.transform.increments.proof.terms import TIMES, as_term, count_in, is_term, type_of, whole_days_in


class Span(NamedTuple):
    low: float
    high: float

    def moved(self, low: float, high: float) -> "Span":
        return Span(self.low + low, self.high + high)

    def meet(self, other: "Span") -> "Span":
        return Span(max(self.low, other.low), min(self.high, other.high))

    def reversed(self) -> "Span":
        return Span(-self.high, -self.low)


EQUAL, ANY = Span(0, 0), Span(-inf, inf)
Bounds = dict[exp.Expr, Span]
"""For each term, its value less that of the result's column."""
_MAX_ROUNDS = 50
"""Conditions that contradict each other would tighten a bound for ever."""
_DAYS_IN = {
    **{"SECOND": (1 / 86400,) * 2, "MINUTE": (1 / 1440,) * 2, "HOUR": (1 / 24,) * 2, "WEEK": (7, 7)},
    **{"MONTH": (28, 31), "QUARTER": (89, 92), "YEAR": (365, 366)},
}
"""The fewest and the most days in each unit."""


@dataclass(frozen=True)
class Link:
    """`target - source` lies within the span, wherever a condition holds."""

    source: exp.Expr
    target: exp.Expr
    span: Span
    matches_nulls: bool = False


def links_in(condition: exp.Expr | None, *, is_date: bool) -> Iterator[Link]:
    """Yields two links for each comparison of two terms, one each way."""
    for each in conjuncts(condition):
        for left, right, span in _comparisons(each):
            if _can_be_linked(left, right, span, is_date=is_date):
                yield from _both_ways(right, left, span, is_date=is_date, matches_nulls=type(each) is exp.NullSafeEQ)


def _can_be_linked(left: exp.Expr, right: exp.Expr, span: Span, *, is_date: bool) -> bool:
    """Equality does not carry over between types: the texts '1' and '01' both equal the number 1."""
    if is_date:
        are_alike = kind_of(left) in TIMES and kind_of(right) in TIMES
    else:
        are_alike = span == EQUAL and type_of(left) is not None and type_of(left) == type_of(right)
    return are_alike and is_term(left) and is_term(right)


def _both_ways(one: exp.Expr, other: exp.Expr, span: Span, *, is_date: bool, matches_nulls: bool) -> Iterator[Link]:
    (source, source_days), (target, target_days) = (as_term(each, is_date=is_date) for each in (one, other))
    apart = span.moved(source_days - target_days, source_days - target_days)
    yield Link(source, target, apart, matches_nulls)
    yield Link(target, source, apart.reversed(), matches_nulls)


def _comparisons(node: exp.Expr) -> Iterator[tuple[exp.Expr, exp.Expr, Span]]:
    """Yields two sides, and the first less the second. An earlier time may be on the same day."""
    if isinstance(node, exp.EQ | exp.NullSafeEQ):
        yield node.this, node.expression, EQUAL
    elif isinstance(node, exp.LT | exp.LTE | exp.GT | exp.GTE):
        gap = int(isinstance(node, exp.LT | exp.GT) and kind_of(node.left) == kind_of(node.right) == "date")
        yield node.left, node.right, Span(-inf, -gap) if isinstance(node, exp.LT | exp.LTE) else Span(gap, inf)
    elif isinstance(node, exp.Between) and not node.args.get("symmetric"):
        yield node.this, node.args["low"], Span(0, inf)
        yield node.this, node.args["high"], Span(-inf, 0)


def links_within(nodes: Iterable[exp.Expr]) -> Iterator[Link]:
    """Links a date to what is worked out from it and stays near it, such as the first day of its month."""
    for node in nodes:
        if (span := _days_from_its_operand(node)) and kind_of(node.this) in TIMES and is_term(node):
            yield from _both_ways(node.this, node, span, is_date=True, matches_nulls=False)


def _days_from_its_operand(node: exp.Expr) -> Span | None:
    if isinstance(node, exp.DateTrunc | exp.TimestampTrunc) and _DAYS_IN.get(unit_of(node), (0, 0))[1] > 1:
        return Span(1 - _DAYS_IN[unit_of(node)][1], 0)
    if isinstance(node, exp.LastDay) and not node.args.get("unit"):
        return Span(0, 30)
    if isinstance(node, exp.Add | exp.Sub) and (length := days_in(node.expression)):
        return length if isinstance(node, exp.Add) else length.reversed()
    return None


def days_in(node: exp.Expr) -> Span | None:
    """Returns by how many days, at least and at most, a number or an interval moves a time."""
    if (days := whole_days_in(node)) is not None:
        return Span(days, days)
    if not isinstance(node, exp.Interval) or unit_of(node) not in _DAYS_IN or (number := count_in(node.this)) is None:
        return None
    fewest, most = _DAYS_IN[unit_of(node)]
    return Span(floor(number * fewest), ceil(number * most))


def spread(bounds: Bounds, links: list[Link]) -> Bounds:
    """Returns these bounds, and all that follow from them."""
    found = dict(bounds)
    for _ in range(_MAX_ROUNDS):
        before = dict(found)
        for link in links:
            if link.source in found:
                tighten(found, link.target, found[link.source].moved(*link.span))
        if found == before:
            break
    return found


def tighten(bounds: Bounds, term: exp.Expr, span: Span) -> None:
    if span != ANY:
        bounds[term] = span.meet(bounds.get(term, ANY))
