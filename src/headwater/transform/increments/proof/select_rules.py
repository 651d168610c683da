"""What one SELECT does to a bound: its DISTINCT ON, windows, groups and joins, from the result back to its sources.

A bound on a source's term is a proof that the source's other rows can be left out. Leaving a row out of an outer join
makes a row with nulls in its place, which is why most rules here are about nulls.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from headwater.sql.queries import conjuncts
from headwater.sql.selects import (
    aliases_in,
    group_keys,
    joins_of,
    may_be_unmatched,
    outputs_of,
    own_nodes,
    resolved,
    sources_of,
)
from headwater.transform.increments.proof import obstacles
from headwater.transform.increments.proof.bounds import (
    EQUAL,
    Bounds,
    Link,
    Span,
    links_in,
    links_within,
    spread,
    tighten,
)
from headwater.transform.increments.proof.obstacles import Obstacle
from headwater.transform.increments.proof.terms import as_term, is_decided_by, is_strict, is_term, written_with
from headwater.transform.increments.proof.windows import days_read, ordered_by

_ONLY_TESTED = ("SEMI", "ANTI")


@dataclass(frozen=True)
class Traced:
    """What is known of the joined rows, before anything has mixed them."""

    bounds: Bounds
    window_orders: list[exp.Expr]
    """The bounds hold only if these are never null, since a null has no place among dates."""
    obstacle: Obstacle | None = None
    """If no bound is left, this is what took the last one."""


class SelectRules:
    def __init__(self, select: exp.Select, *, is_date: bool) -> None:
        self.select = select
        self.is_date = is_date
        self.aliases = {each.alias_or_name for each in sources_of(select)}
        self.nullable = {each for each in self.aliases if may_be_unmatched(select, exp.column("any", each))}
        self.nullable -= {join.this.alias_or_name for join in joins_of(select) if join.kind in _ONLY_TESTED}
        self.outputs = outputs_of(select)
        self.windows = [each for each in own_nodes(select, exp.Window) if each.arg_key != "windows"]

    def before_mixing(self, wanted: Bounds, *, trusts_order: bool = True) -> Traced:
        """Takes bounds on the SELECT's own columns back through its clauses, in the reverse of their order."""
        select, bounds, orders = self.select, self._on_expressions(wanted), []
        if not any(is_term(each) or self._is_extreme(each) for each in bounds):
            return Traced({}, [], obstacles.at(select.selects[0], obstacles.COMPUTED))
        on = select.args["distinct"].args.get("on") if select.args.get("distinct") else None
        if on and not (bounds := self._shared_within(bounds, on.expressions)):
            return Traced({}, [], obstacles.at(on, obstacles.GROUP))
        in_every_window = bounds
        for window in self.windows:
            kept, order = self._through_window(bounds, window, trusts_order=trusts_order)
            orders += [order] if order else []
            if not (in_every_window := _widened(in_every_window, kept)):
                reason = obstacles.WINDOW if window.args.get("partition_by") else obstacles.WHOLE_WINDOW
                return Traced({}, [], obstacles.at(window, reason))
        bounds = in_every_window
        if group := select.args.get("group"):
            keys = group_keys(select, group)
            if not (bounds := self._shared_within(self._with_extremes(bounds), keys)):
                return Traced({}, [], obstacles.at(group, obstacles.GROUP if keys else obstacles.TOTALS))
        # A row that loses its match gets a null there, so a change could move any row into the group of nulls.
        bounds = {term: span for term, span in bounds.items() if not self.may_lose_its_match(term)}
        return Traced(bounds, orders, None if bounds else obstacles.at(select.selects[0], obstacles.OUTER_SIDE))

    def _on_expressions(self, wanted: Bounds) -> Bounds:
        bounds: Bounds = {}
        for outer_term, span in wanted.items():
            if (expression := written_with(outer_term, self.outputs)) is not None:
                term, days = as_term(expression, is_date=self.is_date)
                if term.find(exp.Column):
                    tighten(bounds, term, span.moved(-days, -days))
        return spread(bounds, self._links_of_every_row)

    def _shared_within(self, bounds: Bounds, keys: list[exp.Expr]) -> Bounds:
        """A row of a group affects the whole group, so only what the group's rows share stays bounded."""
        written = [resolved(self.select, each) for each in keys]
        values = {as_term(each, is_date=False)[0] for each in written}
        days = {as_term(each, is_date=self.is_date)[0] for each in written}
        shared = {term: span for term, span in bounds.items() if term in days or is_decided_by(term, values)}
        return spread(shared, self._links_of_every_row)

    def _through_window(
        self, bounds: Bounds, window: exp.Window, *, trusts_order: bool
    ) -> tuple[Bounds, exp.Expr | None]:
        """Returns the bounds on the rows that the window reads, and its order if they rest on that."""
        kept = self._shared_within(bounds, window.args.get("partition_by") or [])
        order = ordered_by(window) if self.is_date and trusts_order else None
        if order is None or order not in bounds:
            return kept, None
        closer = dict(kept)
        tighten(closer, order, bounds[order].moved(*days_read(window)))
        if closer == kept:
            return kept, None
        return spread(closer, self._links_of_every_row), None if order in self._never_null else order

    def _is_extreme(self, node: exp.Expr) -> bool:
        return isinstance(node, exp.Min | exp.Max) and not node.expressions and bool(self.select.args.get("group"))

    def _with_extremes(self, bounds: Bounds) -> Bounds:
        """A group has a row with its `min` or `max`, and the joins may tie that row's value to the group's keys."""
        found = dict(bounds)
        for extreme in filter(self._is_extreme, bounds):
            term, days = as_term(extreme.this, is_date=self.is_date)
            of_one_row = spread({term: bounds[extreme].moved(-days, -days)}, self._links_of_every_row)
            for shared, span in self._shared_within(
                of_one_row, group_keys(self.select, self.select.args["group"])
            ).items():
                tighten(found, shared, span)
        return found

    def may_lose_its_match(self, term: exp.Expr) -> bool:
        return term not in self._never_null and may_be_unmatched(self.select, term)

    def through_joins(self, bounds: Bounds) -> Bounds:
        return spread(bounds, self._links)

    def links_into(self, alias: str) -> list[Link]:
        """Returns the links by which rows of this source can be left out."""
        join = self._join_of(alias)
        own = [] if join is None or join.side in ("RIGHT", "FULL") else self._links_of_condition(join)
        if join is not None and join.method == "ASOF":  # which row is the nearest does not depend on anything else
            links = own if _has_one_inequality(join) else []
        else:
            is_outer = join is not None and join.side == "LEFT"
            links = [each for each in self._links if self._can_narrow(each.target)] + (own if is_outer else [])
        return [each for each in links if aliases_in(each.target) == {alias} and alias not in aliases_in(each.source)]

    def of_source(self, alias: str, bounds: Bounds) -> Bounds:
        """Of all the bounds on the joined rows, returns those by which rows of this source can be left out."""
        join = self._join_of(alias)
        is_nearest = join is not None and join.method == "ASOF"
        own = {} if is_nearest else {term: span for term, span in bounds.items() if aliases_in(term) == {alias}}
        found = {term: span for term, span in own.items() if is_term(term) and self._can_narrow(term)}
        for link in self.links_into(alias):
            if link.source in bounds:
                tighten(found, link.target, bounds[link.source].moved(*link.span))
        return found

    def of_members(self, inner: exp.Expr, bounds: Bounds) -> Bounds:
        """For `where x in (select y …)`, returns the bound on `y`."""
        found: Bounds = {}
        for link in self.links_to_members(inner):
            if link.source in bounds:
                tighten(found, link.target, bounds[link.source].moved(*link.span))
        return found

    def links_to_members(self, inner: exp.Expr) -> Iterator[Link]:
        for test in conjuncts(self.select.args.get("where")):
            if isinstance(test, exp.In) and test.args.get("query") is inner and isinstance(inner, exp.Query):
                member = exp.column(inner.named_selects[0], quoted=True)
                member.meta["kind"] = inner.meta.get("kind", "")
                same = exp.EQ(this=member, expression=test.this.copy())
                yield from (each for each in links_in(same, is_date=self.is_date) if each.target is member)

    def _join_of(self, alias: str) -> exp.Join | None:
        return next((each for each in joins_of(self.select) if each.this.alias_or_name == alias), None)

    def _can_narrow(self, term: exp.Expr) -> bool:
        """A row of nulls, in the place of one that was left out, must not pass where that one would have failed."""
        return is_strict(term) or not aliases_in(term) & self.nullable

    def _links_of_condition(self, clause: exp.Join | exp.Where | None) -> list[Link]:
        condition = clause.args.get("on") if isinstance(clause, exp.Join) else clause
        links = links_in(condition, is_date=self.is_date)
        always_there = self.aliases - self.nullable
        return [each for each in links if not each.matches_nulls or aliases_in(each.source) <= always_there]

    def _can_be_passed_on(self, link: Link) -> bool:
        return not aliases_in(link.target) & self.nullable or (is_strict(link.target) and not link.matches_nulls)

    @cached_property
    def _conditions_of_every_row(self) -> list[Link]:
        """Returns the conditions of WHERE and of inner joins, unless a later join brings back rows that fail them."""
        links = self._links_of_condition(self.select.args.get("where"))
        for join in reversed(joins_of(self.select)):
            if join.side in ("RIGHT", "FULL"):
                break
            if not join.side and join.kind not in _ONLY_TESTED:
                links += self._links_of_condition(join)
        return links

    @cached_property
    def _never_null(self) -> set[exp.Expr]:
        return {each.source for each in self._conditions_of_every_row if not each.matches_nulls}

    @cached_property
    def _links_of_every_row(self) -> list[Link]:
        of_dates = links_within(own_nodes(self.select, exp.Expr)) if self.is_date else ()
        return [*filter(self._can_be_passed_on, self._conditions_of_every_row), *of_dates]

    @cached_property
    def _links(self) -> list[Link]:
        """Includes the links that hold only where an outer join has found a match."""
        links = list(self._links_of_every_row)
        for join in joins_of(self.select):
            for link in self._links_of_condition(join):
                links += _links_from_either_side(join, link)
                if _may_bound(join, link.target) and self._can_be_passed_on(link):
                    links.append(link)
        return list(dict.fromkeys(links))


def _widened(one: Bounds, other: Bounds) -> Bounds:
    """Returns bounds that allow the rows of both."""
    found: Bounds = {}
    for term in one.keys() & other.keys():
        tighten(found, term, Span(min(one[term].low, other[term].low), max(one[term].high, other[term].high)))
    return {term: found[term] for term in one if term in found}


def _has_one_inequality(join: exp.Join) -> bool:
    return sum(not isinstance(each, exp.EQ) for each in conjuncts(join.args.get("on"))) == 1


def _may_bound(join: exp.Join, term: exp.Expr) -> bool:
    """An outer join keeps a row with no match, so its condition says nothing about that side."""
    joined = {join.this.alias_or_name}
    if join.side == "LEFT" or join.kind in _ONLY_TESTED:
        return aliases_in(term) == joined
    if join.side == "RIGHT":
        return not aliases_in(term) & joined
    return join.side != "FULL"


def _links_from_either_side(join: exp.Join, link: Link) -> list[Link]:
    """After any join on `a = b`, `coalesce(a, b)` is whichever of them the row has. USING is read as that."""
    sides, joined = [link.source, link.target], {join.this.alias_or_name}
    choices = [each for side in sides for each in _alternatives(side)]
    is_across = (aliases_in(link.source) == joined) != (aliases_in(link.target) == joined)
    are_plain = all(isinstance(each, exp.Column) for each in choices)
    if not (is_across and are_plain) or link.span != EQUAL or link.matches_nulls or join.kind in _ONLY_TESTED:
        return []
    either = exp.Coalesce(this=choices[0].copy(), expressions=[each.copy() for each in choices[1:]])
    return [Link(either, side, EQUAL) for side in sides]


def _alternatives(node: exp.Expr) -> list[exp.Expr]:
    return [node.this, *node.expressions] if isinstance(node, exp.Coalesce) else [node]
