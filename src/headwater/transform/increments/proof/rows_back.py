"""Finds the table of which `lag`, or a frame like `rows 6 preceding`, reads only a few earlier rows."""

from typing import NamedTuple

from sqlglot import exp

from headwater.sql.selects import group_keys, joins_of, own_nodes, resolved, sources_of
from headwater.transform.increments.proof.query_tree import Node, Selection, TableRead
from headwater.transform.increments.proof.terms import as_term
from headwater.transform.increments.proof.windows import ordered_by, rows_back


class FewRows(NamedTuple):
    """The rows from a day on depend on at most `rows` earlier days that have a row, in each partition."""

    read: TableRead
    date: str
    partition: frozenset[str]
    rows: int


def few_rows_behind(node: Node, date: str, partition: frozenset[str] | None = None, count: int = 0) -> FewRows | None:
    """The names are the node's own columns. The `partition` is that of the windows above it, if there are any."""
    if isinstance(node, TableRead):
        return None if partition is None else FewRows(node, date, partition, count)
    if not isinstance(node, Selection) or date not in (outputs := node.for_dates.outputs):
        return None
    select, (day, shift) = node.select, as_term(outputs[date], is_date=True)
    if shift or not _is_of_first_source(node, day) or select.args.get("distinct"):
        return None
    if partition is not None and (select.args.get("qualify") or not partition <= outputs.keys()):
        return None
    partitions = [] if partition is None else [{outputs[name] for name in partition}]
    counts = []
    for window in node.for_dates.windows:
        counts.append(rows_back(window) if ordered_by(window) == day else None)
        partitions.append({resolved(select, each).unalias() for each in window.args.get("partition_by") or []})
    if None in counts or any(each != partitions[0] for each in partitions):
        return None
    keys = partitions[0] if partitions else set()
    if not all(_is_of_first_source(node, each) for each in keys) or not _keeps_days_apart(node, day, keys):
        return None
    if partitions and _may_drop_rows(select):
        return None
    names = frozenset(each.name for each in keys) if partitions else None
    return few_rows_behind(
        node.sources[day.text("table")], day.name, names, count + max(filter(None, counts), default=0)
    )


def _is_of_first_source(node: Selection, term: exp.Expr) -> bool:
    first = [each.alias_or_name for each in sources_of(node.select)[:1]]
    is_column = isinstance(term, exp.Column) and [term.table] == first and term.table in node.sources
    return is_column and not node.for_dates.nullable & set(first)


def _keeps_days_apart(node: Selection, day: exp.Expr, partition: set[exp.Expr]) -> bool:
    if not (group := node.select.args.get("group")):
        return True
    keys = group_keys(node.select, group)
    return day in {as_term(each, is_date=True)[0] for each in keys} and partition <= {each.unalias() for each in keys}


def _may_drop_rows(select: exp.Select) -> bool:
    """Then a window would reach further back to find its rows."""
    has_filter = bool(select.args.get("where") or select.args.get("having") or own_nodes(select, exp.Explode))
    return has_filter or any(join.side != "LEFT" or join.kind in ("SEMI", "ANTI") for join in joins_of(select))
