"""Turns a query into one that gives DuckDB's answer on another engine, or says why it cannot."""

from collections.abc import Iterable

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from headwater.errors import Problem, ProjectError
from headwater.project.queries import DIALECT, line_of, qualified, redirect, tables_read
from headwater.warehouse.portable import subset, tsql
from headwater.warehouse.portable.kinds import mark_kinds
from headwater.warehouse.portable.rewrites import rewrite
from headwater.warehouse.query import Query, Relation

DIALECTS = {"duckdb": DIALECT, "postgres": "postgres", "sqlserver": "tsql", "bigquery": "bigquery"}
"""sqlglot's name for each engine."""


def translate(query: Query, dialect: str) -> exp.Query:
    """Raises ProjectError, with a line for each thing that is outside the subset."""
    _refuse(query, subset.unknown_syntax(query.tree))
    columns = {
        table: {name.lower(): kind for name, kind in each.columns.items()} for table, each in query.inputs.items()
    }
    try:
        tree = qualified(query.tree, columns)
    except SqlglotError as error:
        raise ProjectError(Problem(query.path, query.line, f"cannot be translated: {error}")) from None
    mark_kinds(tree, columns)
    _refuse(query, subset.unknown_meaning(tree, dialect))

    for inner in tree.find_all(exp.Select, exp.SetOperation):
        if inner is not tree and not inner.args.get("limit"):
            inner.set("order", None)  # it means nothing there, and T-SQL refuses it
    selects = {name: parse_one(_in_lower_case(query.inputs[name]), read=DIALECT) for name in tables_read(tree)}
    tree = redirect(rewrite(tree, dialect), selects)
    return tsql.adapt(tree) if dialect == "tsql" else tree


def to_sql(tree: exp.Expr, dialect: str, *, pretty: bool = False) -> str:
    return tree.sql(dialect, identify=True, comments=False, pretty=pretty)


def _refuse(query: Query, refusals: Iterable[subset.Refusal]) -> None:
    if problems := dict.fromkeys(Problem(query.path, query.line or line_of(node), why) for node, why in refusals):
        raise ProjectError(*problems)


def _in_lower_case(relation: Relation) -> str:
    """DuckDB ignores the case of a name, and PostgreSQL does not."""
    if all(name == name.lower() for name in relation.columns):
        return relation.select
    names = (exp.column(name, quoted=True).as_(name.lower(), quoted=True).sql() for name in relation.columns)
    return f"select {', '.join(names)} from ({relation.select}) as t"
