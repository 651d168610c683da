"""Builds a piece of a tree from SQL with named places."""

from functools import cache

import sqlglot
from sqlglot import exp


@cache
def _template(sql: str, dialect: str | None) -> exp.Expr:
    return sqlglot.parse_one(sql, read=dialect)


def build(sql: str, **parts: exp.Expr | int) -> exp.Expr:
    """
    >>> build("floor(:x * :n)", x=exp.column("a") + 1, n=2).sql()
    'FLOOR((a + 1) * 2)'
    """
    return build_in(None, sql, **parts)


def build_in(dialect: str | None, sql: str, /, **parts: exp.Expr | int) -> exp.Expr:
    """Does the same for SQL that only this engine has."""
    values = {name: tight(exp.convert(part)) for name, part in parts.items()}
    return tight(
        _template(sql, dialect).transform(lambda n: values[n.name].copy() if type(n) is exp.Placeholder else n)
    )


def call(name: str, *arguments: exp.Expr | str | int) -> exp.Expr:
    """Returns a call that sqlglot leaves as it is."""
    return exp.Anonymous(this=name, expressions=[exp.convert(each, copy=True) for each in arguments])


def tight(node: exp.Expr) -> exp.Expr:
    is_loose = isinstance(node, exp.Binary | exp.Predicate | exp.Not | exp.Neg)
    return exp.Paren(this=node) if is_loose else node
