"""Finds what a SELECT reads, and points it at other tables or at a day."""

from collections.abc import Iterator, Mapping
from datetime import date
from typing import Any, TypeVar, cast

from sqlglot import exp
from sqlglot.errors import UnsupportedError

from headwater.errors import Problem
from headwater.sql.sql_text import Piece
from headwater.sql.types import Columns
from headwater.sql.verbatim import fill_in_day

DIALECT = "duckdb"
E = TypeVar("E", bound=exp.Expr)


def _nearest_placed(node: exp.Expr) -> exp.Expr:
    """Only some nodes keep their line."""
    around: exp.Expr | None = node
    while around is not None:
        if placed := next((each for each in around.walk() if each.meta.get("line")), None):
            return placed
        around = around.parent
    return node


def line_of(node: exp.Expr) -> int | None:
    """Returns the node's line in its model's file. For what a macro has brought in, that of the call."""
    line = _nearest_placed(node).meta.get("line")
    return int(line) if line else None


def problem_at(node: exp.Expr, path: str, message: str, line: int | None = None) -> Problem:
    """Places a problem in a file's query, on the node's own line unless one is given.

    What a macro has brought in is the macro's.
    """
    line = line or line_of(node)
    if place := _nearest_placed(node).meta.get("macro"):
        return Piece("", place[0], place[1], (path, line or 1)).problem(message)
    return Problem(path, line, message)


def _name(table: exp.Table) -> str:
    return f"{table.db}.{table.name}".lower()


def tables_read(query: exp.Query) -> dict[str, int]:
    """Returns each table, and a line that names it.

    >>> tables_read(exp.maybe_parse("with a as (select * from Silver.Prices) select * from a"))
    {'silver.prices': 1}
    """
    return {_name(table): line_of(table) or 1 for table in query.find_all(exp.Table) if table.db}


def conjuncts(condition: exp.Expr | None) -> Iterator[exp.Expr]:
    """Yields its parts between `and`."""
    if isinstance(condition, exp.Where | exp.Paren):
        yield from conjuncts(condition.this)
    elif isinstance(condition, exp.And):
        for each in condition.flatten():
            yield from conjuncts(each)
    elif condition is not None:
        yield condition


def names_used(query: exp.Query) -> set[str] | None:
    """Returns the names in lower case. None if the SELECT has any way to use a column without its name."""
    names, rows, bare = set(), set(), set()
    for node in query.walk():
        if isinstance(node, exp.Identifier):
            names.add(node.name.lower())
        elif isinstance(node, exp.Column):
            bare.add("" if node.table else node.name.lower())
        elif isinstance(node, exp.Table) and node.db and not node.alias_column_names:
            rows.add(node.alias_or_name.lower())
        elif _uses_columns_unnamed(node):
            return None
    return None if rows & bare else names


def _uses_columns_unnamed(node: exp.Expr) -> bool:
    if isinstance(node, exp.Table):
        return bool(node.db)  # it gives its columns other names
    if isinstance(node, exp.Join):
        return bool(node.method)
    if is_whole_row(node):
        return not _is_of_steps_only(node)
    return isinstance(node, exp.Columns | exp.Pivot | exp.PositionalColumn)


def _is_of_steps_only(star: exp.Expr) -> bool:
    """A plain `select *` from subqueries and `with` steps takes only what those have named."""
    select = star.parent
    if not isinstance(select, exp.Select):
        return False
    return not any(table.db and table.parent_select is select for table in select.find_all(exp.Table))


def is_whole_row(node: exp.Expr) -> bool:
    return isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count)


def qualified(query: exp.Query, inputs: Mapping[str, Columns]) -> exp.Query:
    """Returns a copy in lower case, in which each column names its source. Raises SqlglotError."""
    from sqlglot.optimizer.qualify import qualify
    from sqlglot.transforms import eliminate_window_clause

    if query.find(exp.Pivot):
        raise UnsupportedError("a pivot cannot be followed")
    schema: dict[str, Any] = {}
    for table, columns in inputs.items():
        layer, _, name = table.partition(".")
        schema.setdefault(layer, {})[name] = {column.lower(): kind for column, kind in columns.items()}
    return cast(exp.Query, qualify(query.transform(eliminate_window_clause), dialect=DIALECT, schema=schema))


def on_day(query: exp.Query, day: date | None) -> exp.Query:
    """Returns the query with that day in the place of `current_date`.

    >>> on_day(exp.maybe_parse("select current_date - 90 as since"), date(2026, 3, 1)).sql()
    "SELECT CAST('2026-03-01' AS DATE) - 90 AS since"
    """
    if day is None:
        return query
    pinned = exp.cast(exp.Literal.string(day.isoformat()), "date")

    def in_place_of(node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.CurrentDate):
            return node
        is_output = isinstance(node.parent, exp.Select) and node.arg_key == "expressions"
        return pinned.as_("current_date", quoted=True) if is_output else pinned.copy()

    fill_in_day(dated := query.transform(in_place_of), day)
    return cast(exp.Query, dated)


def redirect(query: E, selects: Mapping[str, exp.Expr]) -> E:
    """Returns a copy of the query that reads each given SELECT in place of the table of that name.

    >>> query = exp.maybe_parse("select p.close from silver.prices as p")
    >>> redirect(query, {"silver.prices": exp.select("1 as close")}).sql()
    'SELECT p.close FROM (SELECT 1 AS close) AS p'
    """
    query = query.copy()
    for node in list(query.find_all(exp.Column, exp.Table)):
        if isinstance(node, exp.Column) and f"{node.db}.{node.table}".lower() in selects:
            node.set("db", None)
            node.set("catalog", None)
        elif isinstance(table := node, exp.Table) and _name(table) in selects:
            # The table node stays, with whatever alias, joins and pivots hang on it.
            select = selects[_name(table)].copy()
            table.set("alias", table.args.get("alias") or exp.TableAlias(this=table.this))
            table.set("this", exp.Subquery(this=select))
            table.set("db", None)
            table.set("catalog", None)
    return query
