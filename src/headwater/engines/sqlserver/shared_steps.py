"""SQL Server works a `with` step out again wherever it is named, and has no statistics of its rows."""

from collections import Counter
from collections.abc import Callable

from sqlglot import exp
from sqlglot.transforms import move_ctes_to_top_level


def keep_shared_steps(tree: exp.Query, keep: Callable[[exp.Select], str]) -> exp.Query:
    """Has each step that is named more than once kept in a table, which it then reads. `keep` returns the table.

    >>> from sqlglot import parse_one
    >>> sql = "with a as (select 1 as x), b as (select x from a) select * from b, b as c"
    >>> keep_shared_steps(parse_one(sql), lambda select: print(select.sql()) or "kept").sql()
    WITH a AS (SELECT 1 AS x), b AS (SELECT x FROM a) SELECT * FROM b
    'WITH b AS (SELECT * FROM kept) SELECT * FROM b, b AS c'
    """
    tree = move_ctes_to_top_level(tree)
    if not tree.ctes or tree.args["with_"].recursive:
        return tree
    uses = Counter(_steps_named_in(tree))
    for step in [each for each in tree.ctes if uses[each.alias] > 1]:
        own = exp.select("*").from_(exp.table_(step.alias))
        own.set("with_", exp.With(expressions=[each.copy() for each in _needed_by(own, tree.ctes)]))
        step.set("this", exp.select("*").from_(exp.to_table(keep(own))))
    tree.args["with_"].set("expressions", _needed_by(tree, tree.ctes))
    return tree


def _steps_named_in(node: exp.Expr) -> list[str]:
    return [table.name for table in node.find_all(exp.Table) if not table.db]


def _needed_by(query: exp.Query, steps: list[exp.CTE]) -> list[exp.CTE]:
    """Returns the steps that it needs, in their order. A step names only those before it."""
    parts = (each for each in query.iter_expressions() if not isinstance(each, exp.With))
    names = {name for part in parts for name in _steps_named_in(part)}
    needed = []
    for step in reversed(steps):
        if step.alias in names:
            needed.append(step)
            names.update(_steps_named_in(step))
    return needed[::-1]
