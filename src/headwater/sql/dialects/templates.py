"""Builds a piece of a tree from SQL with named places."""

from functools import cache

import sqlglot
from sqlglot import exp


@cache
def _template(sql: str) -> exp.Expr:
    return sqlglot.parse_one(sql)


def build(sql: str, **parts: exp.Expr | int) -> exp.Expr:
    """
    >>> build("floor(:x * :n)", x=exp.column("a") + 1, n=2).sql()
    'FLOOR((a + 1) * 2)'
    """
    values = {name: tight(exp.convert(part)) for name, part in parts.items()}
    return tight(_template(sql).transform(lambda n: values[n.name].copy() if type(n) is exp.Placeholder else n))


def tight(node: exp.Expr) -> exp.Expr:
    is_loose = isinstance(node, exp.Binary | exp.Predicate | exp.Not | exp.Neg)
    return exp.Paren(this=node) if is_loose else node
