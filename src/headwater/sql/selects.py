"""The parts of a qualified SELECT."""

from collections import Counter
from typing import TypeVar

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

E = TypeVar("E", bound=exp.Expr)


def joins_of(select: exp.Select) -> list[exp.Join]:
    return select.args.get("joins") or []


def sources_of(select: exp.Select) -> list[exp.Expr]:
    return [each.this for each in [select.args.get("from_"), *joins_of(select)] if each]


def outputs_of(select: exp.Select) -> dict[str, exp.Expr]:
    """Returns the expression of each column whose name no other has."""
    counts = Counter(select.named_selects)
    return {each.alias_or_name: each.unalias() for each in select.selects if counts[each.alias_or_name] == 1}


def may_be_unmatched(select: exp.Select, term: exp.Expr) -> bool:
    """Tells whether an outer join can give a row that has none of the term's sources."""
    sources = sources_of(select)
    # Each row has at least one of the sources in each of these sets.
    present = [{each.alias_or_name} for each in sources[:1]]
    for join in joins_of(select):
        joined = {join.this.alias_or_name}
        if join.side == "FULL":
            present = [each | joined for each in present]
        elif join.side == "RIGHT":
            present = [joined]
        elif not join.side:
            present.append(joined)
    return not any(each <= aliases_in(term) for each in present)


def subqueries_of(select: exp.Select) -> list[exp.Query]:
    """Returns the subqueries in its expressions."""
    return [each for each in own_nodes(select, exp.Query) if each is not select]


def own_nodes(select: exp.Select, kind: type[E]) -> list[E]:
    """Returns the nodes of its own expressions, and not those of its sources, its `with` or its subqueries."""
    elsewhere = {id(each) for each in (*sources_of(select), select.args.get("with_"))}

    def is_the_end(node: exp.Expr) -> bool:
        return id(node) in elsewhere or (isinstance(node, exp.Query) and node is not select)

    return [each for each in select.walk(prune=is_the_end) if isinstance(each, kind) and id(each) not in elsewhere]


def group_keys(select: exp.Select, group: exp.Group) -> list[exp.Expr]:
    has_totals = group.find(exp.Rollup, exp.Cube, exp.GroupingSets)
    if group.args.get("all"):
        return [each for each in select.selects if not each.find(exp.AggFunc, exp.Anonymous)]
    return [] if has_totals else [resolved(select, each) for each in group.expressions]


def resolved(select: exp.Select, node: exp.Expr) -> exp.Expr:
    """A column with no source is the name of an output."""
    if isinstance(node, exp.Column) and not node.table:
        return next((each for each in select.selects if each.alias_or_name == node.name), node)
    return node


class Steps:
    """Tells which `with` step each bare table name of a query stands for, by sqlglot's scopes.

    >>> query = exp.maybe_parse("with a as (select 1), b as (select * from a) select * from b, range(3)")
    >>> [step and step.alias for step in map(Steps(query).named_by, query.find_all(exp.Table))]
    ['b', None, 'a']
    """

    def __init__(self, query: exp.Expr) -> None:
        self._by_table: dict[int, exp.CTE] = {}
        for scope in traverse_scope(query):
            for table in (each for each in scope.tables if not each.db):
                found = scope.cte_sources.get(table.name)
                if isinstance(found, Scope) and (step := found.expression.find_ancestor(exp.CTE)):
                    self._by_table[id(table)] = step

    def named_by(self, table: exp.Table) -> exp.CTE | None:
        """Returns None for a table function, and for a name that sqlglot cannot place."""
        return self._by_table.get(id(table))


def aliases_in(term: exp.Expr) -> set[str]:
    return {column.table for column in term.find_all(exp.Column)}
