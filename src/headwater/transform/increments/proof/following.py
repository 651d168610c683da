"""Follows bounds down a query's tree to its tables, and values back to where they come from."""

from dataclasses import dataclass, field
from typing import NamedTuple

from sqlglot import exp

from headwater.sql.selects import aliases_in, group_keys, outputs_of
from headwater.transform.increments.proof import obstacles
from headwater.transform.increments.proof.bounds import Bounds, tighten
from headwater.transform.increments.proof.obstacles import Obstacle
from headwater.transform.increments.proof.query_tree import (
    Branches,
    Limited,
    Node,
    Opaque,
    Selection,
    TableRead,
    reads_below,
)
from headwater.transform.increments.proof.terms import (
    as_term,
    is_strict,
    is_term,
    type_of,
    without_source,
    written_with,
)


class Origin(NamedTuple):
    read: TableRead
    term: exp.Expr
    may_be_unmatched: bool = False
    """If so, the value can also be a null from an outer join."""


class Lost(NamedTuple):
    depth: int
    obstacle: Obstacle


@dataclass
class Follower:
    """Follows one column, and collects what it finds."""

    is_date: bool
    trusts_order: bool = True
    """Whether it may follow a date through a window that is ordered by it."""
    bounds: dict[TableRead, Bounds] = field(default_factory=dict)
    lost: dict[TableRead, Lost] = field(default_factory=dict)
    window_orders: list[Origin] = field(default_factory=list)

    def follow(self, node: Node, wanted: Bounds, outer: Bounds, depth: int = 0) -> None:
        """`wanted` are bounds on the node's own columns. `outer` are those that a correlated subquery can rely on."""
        match node:
            case TableRead():
                self.bounds[node] = wanted
            case Opaque():
                self._lose(node, node.obstacle, depth + 1)
            case Limited():
                self._follow_if_any(node.rows, {}, outer, depth + 1, obstacles.at(node.limit, obstacles.LIMIT))
            case Branches():
                for side, rows in node.sides:
                    terms = ((_in_side(node, side, term), span) for term, span in wanted.items())
                    own = {term: span for term, span in terms if term is not None}
                    self._follow_if_any(rows, own, outer, depth + 1, obstacles.at(side, obstacles.COMPUTED))
            case Selection():
                self._follow_selection(node, wanted, outer, depth + 1)

    def _follow_if_any(self, node: Node, wanted: Bounds, outer: Bounds, depth: int, otherwise: Obstacle) -> None:
        if not wanted:
            self._lose(node, otherwise, depth)
        if wanted or outer:
            self.follow(node, wanted, outer, depth)

    def _lose(self, node: Node, obstacle: Obstacle, depth: int) -> None:
        for read in reads_below(node):
            self.lost.setdefault(read, Lost(depth, obstacle))

    def _follow_selection(self, node: Selection, wanted: Bounds, outer: Bounds, depth: int) -> None:
        rules = node.rules(is_date=self.is_date)
        traced = rules.before_mixing(wanted, trusts_order=self.trusts_order)
        orders = [origins_in(node, each) for each in traced.window_orders]
        if all(found and not any(each.may_be_unmatched for each in found) for found in orders):
            self.window_orders += [each for found in orders for each in found]
        else:
            traced = rules.before_mixing(wanted, trusts_order=False)
        if traced.obstacle:
            self._lose(node, traced.obstacle, depth - (traced.obstacle.reason == obstacles.COMPUTED))
        known = {term: span for term, span in outer.items() if not aliases_in(term) & rules.aliases}
        for term, span in traced.bounds.items():
            tighten(known, term, span)
        if not known:
            return
        bounds = rules.through_joins(known)
        for alias, source in node.sources.items():
            own = {without_source(term): span for term, span in rules.of_source(alias, bounds).items()}
            self._follow_if_any(source, own, {}, depth + 1, _not_joined(node, alias))
        for inner, rows in node.subqueries:
            self._follow_if_any(rows, rules.of_members(inner, bounds), bounds, depth + 1, _not_correlated(inner))


def _not_joined(node: Selection, alias: str) -> Obstacle:
    names = (each for each in node.select.find_all(exp.Table, exp.Subquery) if each.parent_select is node.select)
    return obstacles.at(
        next((each for each in names if each.alias_or_name == alias), node.select), obstacles.NOT_JOINED
    )


def _not_correlated(inner: exp.Expr) -> Obstacle:
    is_not_in = isinstance(inner.parent, exp.In) and isinstance(inner.parent.parent, exp.Not)
    return obstacles.at(inner, obstacles.NOT_IN if is_not_in else obstacles.SUBQUERY)


def _in_side(node: Branches, side: exp.Query, term: exp.Expr) -> exp.Expr | None:
    """Returns the term in one side's own names, unless the operation converts one of its columns to another type."""
    names, own_names = node.operation.named_selects, side.named_selects
    if node.operation.args.get("by_name"):
        return None
    columns = {}
    for column in term.find_all(exp.Column):
        if names.count(column.name) != 1 or len(own_names) != len(names):
            return None
        own = own_names[names.index(column.name)]
        if own_names.count(own) != 1 or type_of(column) is None or _types_of(side, own) - {type_of(column)}:
            return None
        columns[column.name] = exp.column(own, quoted=True)
        columns[column.name].meta["kind"] = type_of(column)
    return written_with(term, columns)


def _types_of(side: exp.Expr, name: str) -> set[str | None]:
    """Returns none for a side that has sides of its own, which are looked at in their turn."""
    query = side.unnest()
    output = outputs_of(query).get(name) if isinstance(query, exp.Select) else None
    return set() if output is None else {type_of(output)}


def origins_in(node: Selection, term: exp.Expr) -> list[Origin]:
    """Returns the tables that have every value of a term of the joined rows, or none if it cannot tell."""
    aliases = aliases_in(term)
    if len(aliases) != 1 or (alias := min(aliases)) not in node.sources or not is_term(term):
        return []
    found = _origins(node.sources[alias], without_source(term))
    if alias not in node.for_values.nullable:
        return found
    return [each._replace(may_be_unmatched=True) for each in found] if is_strict(term) else []


def _origins(node: Node, term: exp.Expr) -> list[Origin]:
    match node:
        case TableRead():
            return [Origin(node, term)]
        case Limited():
            return _origins(node.rows, term)
        case Branches():
            sides = node.sides if isinstance(node.operation, exp.Union) else node.sides[:1]
            terms = [(rows, _in_side(node, side, term)) for side, rows in sides]
            found = [[] if own is None else _origins(rows, own) for rows, own in terms]
            return [each for some in found for each in some] if all(found) else []
        case Selection():
            group, inner = node.select.args.get("group"), written_with(term, node.for_values.outputs)
            has_totals = group is not None and not group_keys(node.select, group)
            return [] if inner is None or has_totals else origins_in(node, as_term(inner, is_date=False)[0])
    return []
