"""Follows one output column down through a SELECT, to which rows of each table can affect an output row.

It errs one way: what it cannot follow has no bound. So a bound is a proof, and the lack of one proves nothing.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from sqlglot import exp

from headwater.project.queries import conjuncts, line_of
from headwater.project.selects import (
    aliases_in,
    group_keys,
    joins_of,
    may_be_unmatched,
    own_nodes,
    sources_of,
    spelled_out,
    step_named_by,
    subqueries_of,
)
from headwater.transform.promises.bounds import (
    ANY,
    EQUAL,
    Bounds,
    Link,
    Span,
    as_term,
    function_of,
    links_in,
    ordered_by,
    spread,
    through_groups,
    through_window,
)

T = TypeVar("T")


@dataclass(frozen=True)
class Use:
    """What the query does with a column, as far as that can show a promise to be false."""

    kind: Literal["output", "joined", "unpartitioned", "running total", "lead"]
    line: int | None = None
    other: str = ""
    """The column that it is joined to, or that a running total is partitioned by."""


_OUTPUT = Use("output")
_PASS_VALUES_ON = (exp.Alias, exp.Paren, exp.Cast, exp.Round, exp.Add, exp.Mul, exp.Div, exp.Coalesce, exp.Exp)


@dataclass(frozen=True)
class Read:
    """One place where the query reads a table."""

    table: str
    line: int | None
    bounds: Mapping[str, Span]
    uses: Mapping[str, Use]
    beyond_comparing: frozenset[str] = frozenset()
    """The columns with any other use than being compared with a date that is no later than the output's."""

    def span(self, column: str) -> Span:
        return self.bounds.get(column.lower(), ANY)


def reads_behind(query: exp.Query, column: str, *, is_date: bool) -> list[Read]:
    """The query is qualified: each column names its source, and no `*`, USING or named window is left."""
    walk = _Walk(is_date)
    walk.query(query, {column.lower(): EQUAL}, dict.fromkeys(query.named_selects, _OUTPUT), {})
    return walk.reads


@dataclass
class _Walk:
    is_date: bool
    reads: list[Read] = field(default_factory=list)
    _seen: set[object] = field(default_factory=set)

    def query(self, node: exp.Expr, bounds: Mapping[str, Span], uses: Mapping[str, Use], outer: Bounds) -> None:
        """`bounds` and `uses` are by output column. `outer` is what a correlated subquery can rely on."""
        visit = (id(node), frozenset(bounds.items()), frozenset(uses.items()), frozenset(outer.items()))
        if visit in self._seen:
            return
        self._seen.add(visit)
        if any(node.args.get(each) for each in ("limit", "offset", "pivots", "laterals", "connect", "by_name")):
            bounds = {}
        if isinstance(node, exp.Select):
            self._select(node, bounds, uses, outer)
        elif isinstance(node, exp.SetOperation):
            for side in (node.left, node.right):
                own = dict(zip(node.named_selects, side.named_selects, strict=False))
                self.query(side, _renamed(bounds, own), _renamed(uses, own), outer)
        elif isinstance(node, exp.Subquery) and isinstance(node.this, exp.Query) and not node.args.get("joins"):
            self.query(node.this, bounds, uses, outer)
        else:
            self._without_bounds(node)

    def _select(self, select: exp.Select, wanted: Mapping[str, Span], uses: Mapping[str, Use], outer: Bounds) -> None:
        sources = sources_of(select)
        aliases = {each.alias_or_name for each in sources}
        bounds = {term: span for term, span in outer.items() if not aliases_in(term) & aliases}
        bounds = spread(bounds | self._before_grouping(select, wanted), list(self._links(select)))
        bounds = self._without_nearest_rows(select, bounds)
        used = dict(self._uses(select, uses)) | dict(self._joined_elsewhere(select, bounds))
        for source in sources:
            alias = source.alias_or_name
            own_bounds, own_uses = _of_source(bounds, alias), _of_source(used, alias)
            self._source(source, own_bounds, own_uses, self._beyond_comparing(select, alias, bounds))
        for inner in subqueries_of(select):
            self.query(inner, self._bounds_of_members(select, inner, bounds), {}, bounds)

    def _source(
        self, source: exp.Expr, bounds: Mapping[str, Span], uses: Mapping[str, Use], beyond_comparing: frozenset[str]
    ) -> None:
        if source.alias_column_names or source.args.get("pivots") or source.args.get("joins"):
            self._without_bounds(source)
        elif not isinstance(source, exp.Table):
            self.query(source, bounds, uses, {})
        elif source.db:
            self.reads.append(Read(f"{source.db}.{source.name}", line_of(source), bounds, uses, beyond_comparing))
        elif step := step_named_by(source):
            is_plain = not step.alias_column_names and not (step.parent and step.parent.args.get("recursive"))
            self.query(step.this, bounds if is_plain else {}, uses if is_plain else {}, {})

    def _without_bounds(self, node: exp.Expr) -> None:
        for table in node.find_all(exp.Table):
            if table.db:
                self.reads.append(Read(f"{table.db}.{table.name}", line_of(table), {}, {}))
            elif step := step_named_by(table):
                self.query(step.this, {}, {}, {})

    def _before_grouping(self, select: exp.Select, wanted: Mapping[str, Span]) -> Bounds:
        """On the joined rows, before any window, group or DISTINCT ON has mixed them."""
        bounds: Bounds = {}
        names = select.named_selects
        for output in select.selects:
            if output.alias_or_name in wanted and names.count(output.alias_or_name) == 1:
                term, days = as_term(output, is_date=self.is_date)
                bounds[term] = wanted[output.alias_or_name].moved(-days, -days).meet(bounds.get(term, ANY))
        equalities = [link for link in self._links_of_every_row(select) if link.span == EQUAL]
        bounds = spread(bounds, equalities)
        if (distinct := select.args.get("distinct")) and (on := distinct.args.get("on")):
            bounds = through_groups(
                bounds, [spelled_out(select, each) for each in on.expressions], is_date=self.is_date
            )
        in_each = [through_window(bounds, each, is_date=self.is_date) for each in own_nodes(select, exp.Window)]
        bounds = {
            term: Span(min(each[term].low for each in [bounds, *in_each]), span.high)
            for term, span in bounds.items()
            if all(term in each for each in in_each)
        }
        if group := select.args.get("group"):
            bounds = through_groups(spread(bounds, equalities), group_keys(select, group), is_date=self.is_date)
        # A row that loses its match gets a null there, and so leaves every part without being in another.
        never_null = {link.source for link in self._links_of_every_row(select)}
        return {term: span for term, span in bounds.items() if term in never_null or not may_be_unmatched(select, term)}

    def _links_of_every_row(self, select: exp.Select) -> Iterator[Link]:
        """Those of WHERE and of inner joins, unless a later join brings back rows that fail them."""
        yield from links_in(select.args.get("where"), is_date=self.is_date)
        for join in reversed(joins_of(select)):
            if join.side in ("RIGHT", "FULL"):
                return
            if not join.side and join.kind not in ("SEMI", "ANTI"):
                yield from links_in(join.args.get("on"), is_date=self.is_date)

    def _links(self, select: exp.Select) -> Iterator[Link]:
        yield from links_in(select.args.get("where"), is_date=self.is_date)
        for join in joins_of(select):
            joined = {join.this.alias_or_name}
            for link in links_in(join.args.get("on"), is_date=self.is_date):
                is_across = (aliases_in(link.source) == joined) != (aliases_in(link.target) == joined)
                if is_across and link.span == EQUAL and join.kind not in ("SEMI", "ANTI"):
                    yield from _links_from_either_side(link)
                if _may_bound(join, link.target):
                    yield link

    def _without_nearest_rows(self, select: exp.Select, bounds: Bounds) -> Bounds:
        """Which row such a join takes depends on rows that the conditions after it would leave out."""
        for join in joins_of(select):
            if join.method == "POSITIONAL" or (join.method == "ASOF" and join.side not in ("", "LEFT")):
                return {}
            if join.method == "ASOF":
                joined = {join.this.alias_or_name}
                links = links_in(join.args.get("on"), is_date=self.is_date)
                others = {term: span for term, span in bounds.items() if not aliases_in(term) & joined}
                bounds = spread(others, [link for link in links if aliases_in(link.target) == joined])
        return bounds

    def _bounds_of_members(self, select: exp.Select, inner: exp.Query, bounds: Bounds) -> dict[str, Span]:
        """For `where x in (select y …)`."""
        for each in conjuncts(select.args.get("where")):
            if isinstance(each, exp.In) and each.args.get("query") is inner:
                term, days = as_term(each.this, is_date=self.is_date)
                return {inner.named_selects[0]: bounds[term].moved(days, days)} if term in bounds else {}
        return {}

    def _uses(self, select: exp.Select, uses: Mapping[str, Use]) -> Iterator[tuple[exp.Expr, Use]]:
        for output in select.selects:
            if use := uses.get(output.alias_or_name):
                yield from self._uses_in(output, use)

    def _uses_in(self, node: exp.Expr, use: Use) -> Iterator[tuple[exp.Expr, Use]]:
        if isinstance(node, exp.Column):
            yield node, use
        elif isinstance(node, exp.Alias) or (isinstance(node, _PASS_VALUES_ON) and use.kind != "joined"):
            for operand in node.iter_expressions():
                yield from self._uses_in(operand, use)
        elif isinstance(node, exp.Window) and use == _OUTPUT and (own := self._use_by(node)):
            yield from ((column, own) for column in (function_of(node) if self.is_date else node).find_all(exp.Column))

    def _use_by(self, window: exp.Window) -> Use | None:
        function, frame = function_of(window), window.args.get("spec")
        if not self.is_date:
            return None if window.args.get("partition_by") else Use("unpartitioned", line_of(window))
        if ordered_by(window) is None:
            return None
        if isinstance(function, exp.Lead):
            return Use("lead", line_of(window))
        is_from_the_start = frame is None or frame.text("start").lower() == "unbounded"
        first, *others = window.args.get("partition_by") or [exp.column("")]
        # Of several partitions, one may well be a period, such as the month.
        if (
            isinstance(function, exp.Sum | exp.Avg)
            and is_from_the_start
            and isinstance(first, exp.Column)
            and not others
        ):
            return Use("running total", line_of(window), first.name)
        return None

    def _joined_elsewhere(self, select: exp.Select, bounds: Bounds) -> Iterator[tuple[exp.Expr, Use]]:
        """The columns that are joined to a source that has the key, but to another of its columns."""
        keyed = {term.table for term in bounds if isinstance(term, exp.Column)}
        for link in () if self.is_date else self._links(select):
            source = link.source
            if isinstance(source, exp.Column) and source.table in keyed and not {source, link.target} & bounds.keys():
                yield link.target, Use("joined", line_of(source), source.name)

    def _beyond_comparing(self, select: exp.Select, alias: str, bounds: Bounds) -> frozenset[str]:
        def is_compared(column: exp.Column) -> bool:
            comparison = column.parent
            if isinstance(comparison, exp.Between) and column is not comparison.this:
                other = comparison.this
            elif isinstance(comparison, exp.LT | exp.LTE | exp.GT | exp.GTE):
                other = comparison.expression if column is comparison.this else comparison.this
            else:
                return False
            term, days = as_term(other, is_date=True)
            return aliases_in(term) != {alias} and bounds.get(term, ANY).high + days <= 0

        own = [each for each in own_nodes(select, exp.Column, into_subqueries=True) if each.table == alias]
        return frozenset(each.name for each in own if not is_compared(each))


def _may_bound(join: exp.Join, term: exp.Expr) -> bool:
    """An outer join keeps a row with no match, so its condition says nothing about that side."""
    joined = {join.this.alias_or_name}
    if join.side == "LEFT" or join.kind in ("SEMI", "ANTI"):
        return aliases_in(term) == joined
    if join.side == "RIGHT":
        return not aliases_in(term) & joined
    return join.side != "FULL"


def _links_from_either_side(link: Link) -> Iterator[Link]:
    """After any join on `a = b`, `coalesce(a, b)` is whichever of them the row has. USING is read as that."""
    sides = [link.source, link.target]
    first, *others = (each.copy() for side in sides for each in _alternatives(side))
    return (Link(exp.Coalesce(this=first, expressions=others), side, EQUAL) for side in sides)


def _alternatives(node: exp.Expr) -> list[exp.Expr]:
    return [node.this, *node.expressions] if isinstance(node, exp.Coalesce) else [node]


def _of_source(by_term: Mapping[exp.Expr, T], alias: str) -> dict[str, T]:
    return {term.name: each for term, each in by_term.items() if isinstance(term, exp.Column) and term.table == alias}


def _renamed(by_name: Mapping[str, T], names: Mapping[str, str]) -> dict[str, T]:
    return {names[name]: each for name, each in by_name.items() if name in names}
