"""How far an expression can be from an output column, in the rows that make up an output row.

For a key, the only bound is "equal". For a date, it is a range of whole days.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from sqlglot import exp

from headwater.project.queries import conjuncts


class Span(NamedTuple):
    low: float
    high: float

    def moved(self, low: float, high: float) -> "Span":
        return Span(self.low + low, self.high + high)

    def meet(self, other: "Span") -> "Span":
        return Span(max(self.low, other.low), min(self.high, other.high))


EQUAL, ANY = Span(0, 0), Span(-inf, inf)
Bounds = dict[exp.Expr, Span]
"""By term: an expression, less the days that are added to it."""
_MAX_ROUNDS = 50
"""Conditions that contradict each other would tighten a bound for ever."""


@dataclass(frozen=True)
class Link:
    """`target - source` lies within the span, wherever a condition holds."""

    source: exp.Expr
    target: exp.Expr
    span: Span


def as_term(node: exp.Expr, *, is_date: bool) -> tuple[exp.Expr, int]:
    """
    >>> from sqlglot import parse_one
    >>> term, days = as_term(parse_one("cast(t.at as date) - interval 2 week + 1"), is_date=True)
    >>> term.sql(), days
    ('t.at', -13)
    """
    if isinstance(node, exp.Alias | exp.Paren | exp.Ordered) or (is_date and _keeps_the_day(node)):
        return as_term(node.this, is_date=is_date)
    if is_date and isinstance(node, exp.Add | exp.Sub) and (added := days_in(node.expression)) is not None:
        term, days = as_term(node.this, is_date=is_date)
        return term, days + (added if isinstance(node, exp.Add) else -added)
    return node, 0


def _keeps_the_day(node: exp.Expr) -> bool:
    return isinstance(node, exp.Cast) and node.to.is_type("date", "timestamp", "timestampntz")


def days_in(node: exp.Expr) -> int | None:
    """Of a whole number, or an interval of days or weeks."""
    each = 1
    if isinstance(node, exp.Interval):
        each, node = {"day": 1, "week": 7}.get(node.text("unit").lower().removesuffix("s"), 0), node.this
    return int(node.name) * each if each and isinstance(node, exp.Literal) and node.name.isdecimal() else None


def links_in(condition: exp.Expr | None, *, is_date: bool) -> Iterator[Link]:
    for each in conjuncts(condition):
        for left, right, span in _comparisons(each):
            if not is_date and span != EQUAL:
                continue
            (target, target_days), (source, source_days) = (as_term(side, is_date=is_date) for side in (left, right))
            apart = span.moved(source_days - target_days, source_days - target_days)
            yield Link(source, target, apart)
            yield Link(target, source, Span(-apart.high, -apart.low))


def _comparisons(node: exp.Expr) -> Iterator[tuple[exp.Expr, exp.Expr, Span]]:
    """Two sides, and the first less the second. An earlier time may be on the same day."""
    if isinstance(node, exp.EQ):
        yield node.this, node.expression, EQUAL
    elif isinstance(node, exp.LT | exp.LTE):
        yield node.this, node.expression, Span(-inf, 0)
    elif isinstance(node, exp.GT | exp.GTE):
        yield node.this, node.expression, Span(0, inf)
    elif isinstance(node, exp.Between) and not node.args.get("symmetric"):
        yield node.this, node.args["low"], Span(0, inf)
        yield node.this, node.args["high"], Span(-inf, 0)


def spread(bounds: Bounds, links: list[Link]) -> Bounds:
    """These bounds, and all that follow from them."""
    found = dict(bounds)
    for _ in range(_MAX_ROUNDS):
        before = dict(found)
        for link in links:
            if link.source in found:
                found[link.target] = found[link.source].moved(*link.span).meet(found.get(link.target, ANY))
        if found == before:
            break
    return found


def through_groups(bounds: Bounds, keys: list[exp.Expr], *, is_date: bool) -> Bounds:
    """A row of a group affects the whole group, so only what the group's rows share stays bounded."""
    shared = {as_term(each, is_date=is_date)[0] for each in keys}
    return {term: span for term, span in bounds.items() if term in shared}


def through_window(bounds: Bounds, window: exp.Window, *, is_date: bool) -> Bounds:
    kept = through_groups(bounds, window.args.get("partition_by") or [], is_date=is_date)
    term = ordered_by(window) if is_date else None
    if term is not None and term in bounds and term not in kept and not _looks_ahead(window):
        kept[term] = bounds[term].moved(-days_back(window), 0)
    return kept


def ordered_by(window: exp.Window) -> exp.Expr | None:
    """The term by which it runs from earlier to later, if it does."""
    order = window.args.get("order")
    first = order.expressions[0] if order else None
    return as_term(first, is_date=True)[0] if first and not first.args.get("desc") else None


def function_of(window: exp.Window) -> exp.Expr:
    function: exp.Expr = window.this
    while isinstance(function, exp.IgnoreNulls | exp.RespectNulls | exp.Filter):
        function = function.this
    return function


def _looks_ahead(window: exp.Window) -> bool:
    function, frame = function_of(window), window.args.get("spec")
    if isinstance(function, exp.Lag):
        offset = function.args.get("offset")
        return offset is not None and days_in(offset) is None
    if isinstance(function, exp.Lead | exp.Ntile | exp.PercentRank | exp.CumeDist):
        return True
    if not isinstance(function, exp.AggFunc | exp.RowNumber):  # such as `fill`, which takes from both sides
        return True
    return frame is not None and "following" in (frame.text("start_side") + frame.text("end_side")).lower()


def days_back(window: exp.Window) -> float:
    frame, function = window.args.get("spec"), function_of(window)
    ignores_frame = isinstance(function, exp.Lag | exp.RowNumber | exp.Rank | exp.DenseRank)
    if frame is None or ignores_frame or frame.text("kind").lower() != "range":
        return inf
    start = frame.args.get("start")
    days = days_in(start) if isinstance(start, exp.Expr) else None
    return inf if days is None else days
