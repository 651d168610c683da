"""Turns a query into one that gives DuckDB's answer on another engine, or says why it cannot."""

from collections.abc import Iterable
from typing import cast

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from headwater.errors import Problem, ProjectError
from headwater.sql.dialects import bigquery, shorthands, subset, times, trino, tsql
from headwater.sql.dialects.kinds import mark_kinds
from headwater.sql.dialects.rewrites import Rules, rewrite
from headwater.sql.queries import DIALECT, problem_at, qualified, redirect, tables_read
from headwater.sql.query import Query, Relation

DIALECTS = {"duckdb": DIALECT, "postgres": "postgres", "sqlserver": "tsql", "bigquery": "bigquery", "trino": "trino"}
"""sqlglot's name for each engine."""
_OWN_RULES: dict[str, Rules] = {"trino": trino.RULES, "bigquery": [(exp.Literal, times.typed_literal)]}


def translate(query: Query, dialect: str) -> exp.Query:
    """Raises ProjectError, with a line for each thing that is outside the subset."""
    written = query.tree
    if written.find(exp.Anonymous, exp.Explode):
        shorthands.unnest_in_joins(written := cast(exp.Query, written.transform(shorthands.as_extract)))
    _refuse(query, subset.unknown_syntax(written))
    columns = {
        table: {name.lower(): kind for name, kind in each.columns.items()} for table, each in query.inputs.items()
    }
    try:
        tree = qualified(written, columns)
        shorthands.name_the_groups(tree)
        mark_kinds(tree, columns)
    except (SqlglotError, ValueError) as error:
        raise ProjectError(Problem(query.path, query.line, f"cannot be translated: {error}")) from None
    _refuse(query, subset.unknown_meaning(tree, dialect))

    for inner in tree.find_all(exp.Select, exp.SetOperation):
        if inner is not tree and not inner.args.get("limit"):
            inner.set("order", None)  # it means nothing there, and T-SQL refuses it
    selects = {name: parse_one(_in_lower_case(query.inputs[name]), read=DIALECT) for name in tables_read(tree)}
    for kind in (each for select in selects.values() for each in select.find_all(exp.DataType)):
        if kind.is_type("json"):  # of a table that has no rows yet. Only DuckDB stores it as other than text.
            kind.set("this", exp.DataType.Type.TEXT)
    tree = redirect(rewrite(tree, dialect, _OWN_RULES.get(dialect, ())), selects)
    if query.most_rows is not None:
        tree = tree.limit(query.most_rows, copy=False)
    if dialect == "bigquery":
        return bigquery.adapt(tree)
    if dialect == "trino":
        shorthands.rename_tables_that_hide_columns(tree, [name for each in columns.values() for name in each])
        return cast(exp.Query, trino.adapt(tree))
    return tsql.adapt(tree) if dialect == "tsql" else tree


def to_sql(tree: exp.Expr, dialect: str, *, pretty: bool = False) -> str:
    return tree.sql(dialect, identify=True, comments=False, pretty=pretty)


def _refuse(query: Query, refusals: Iterable[subset.Refusal]) -> None:
    if problems := dict.fromkeys(problem_at(node, query.path, why, query.line) for node, why in refusals):
        raise ProjectError(*problems)


def _in_lower_case(relation: Relation) -> str:
    """DuckDB ignores the case of a name, and PostgreSQL does not."""
    if all(name == name.lower() for name in relation.columns):
        return relation.select
    names = (exp.column(name, quoted=True).as_(name.lower(), quoted=True).sql() for name in relation.columns)
    return f"select {', '.join(names)} from ({relation.select}) as _hw_input"
