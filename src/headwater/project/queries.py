"""Parses a SELECT, finds the tables it reads, and points it at other tables."""

from collections.abc import Iterator, Mapping
from typing import Any, cast

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from headwater.errors import Problem, ProjectError
from headwater.project.columns import Columns

DIALECT = "duckdb"

_VOLATILE_NODES = (
    exp.CurrentDate,
    exp.CurrentTime,
    exp.CurrentTimestamp,
    exp.Localtime,
    exp.Localtimestamp,
    exp.Rand,
    exp.Uuid,
    exp.TableSample,
)
_VOLATILE_FUNCTIONS = {
    "now",
    "today",
    "get_current_timestamp",
    "transaction_timestamp",
    "current_localtime",
    "current_localtimestamp",
    "age",
    "ago",
    "uuidv4",
    "uuidv7",
    "nextval",
}


def parse_select(text: str, path: str) -> exp.Query:
    """One SELECT whose result depends on the project's tables and on nothing else."""
    try:
        parsed = sqlglot.parse(text, read=DIALECT)
    except ParseError as error:
        first = error.errors[0] if error.errors else {}
        message = f"cannot parse the SQL near '{first.get('highlight', '')}'."
        raise ProjectError(Problem(path, first.get("line"), message)) from None
    except RecursionError:
        raise ProjectError(Problem(path, None, "the SQL nests too deeply to be read. Use `with` steps.")) from None
    except SqlglotError:
        raise ProjectError(Problem(path, None, "a quote or a comment is not closed.")) from None

    statements = [each for each in parsed if each is not None and not isinstance(each, exp.Semicolon)]
    if len(statements) != 1 or not isinstance(query := statements[0], exp.Query):
        raise ProjectError(Problem(path, None, "write exactly one SELECT."))
    if problems := [Problem(path, line_of(node), message) for node, message in _outside_inputs(query)]:
        raise ProjectError(*problems)
    return query


def _outside_inputs(query: exp.Query) -> Iterator[tuple[exp.Expr, str]]:
    nodes = list(query.walk())
    steps = {each.alias.lower() for each in nodes if isinstance(each, exp.CTE)}
    for node in nodes:
        if isinstance(node, _VOLATILE_NODES) or (
            isinstance(node, exp.Anonymous) and node.name.lower() in _VOLATILE_FUNCTIONS
        ):
            why = "so the same inputs would give other rows. Take dates from the data."
            yield node, f"{node.sql(DIALECT).lower()} depends on the clock or on chance, {why}"
        elif isinstance(node, exp.Table):
            is_named = isinstance(node.this, exp.Identifier) and not node.catalog
            if not is_named or not (node.db or node.name.lower() in steps):
                yield (
                    node,
                    f"cannot read {node.sql(DIALECT)}. Name a table with its layer, like silver.prices.",
                )


def line_of(node: exp.Expr) -> int | None:
    """Only some nodes keep their line: take the nearest that does."""
    around: exp.Expr | None = node
    while around is not None:
        for each in around.walk():
            if line := each.meta.get("line"):
                return int(line)
        around = around.parent
    return None


def _name(table: exp.Table) -> str:
    return f"{table.db}.{table.name}".lower()


def tables_read(query: exp.Query) -> dict[str, int]:
    """Each table, and a line that names it.

    >>> tables_read(parse_select("with a as (select * from Silver.Prices) select * from a", "x.sql"))
    {'silver.prices': 1}
    """
    return {_name(table): line_of(table) or 1 for table in query.find_all(exp.Table) if table.db}


def conjuncts(condition: exp.Expr | None) -> Iterator[exp.Expr]:
    """Its parts between `and`."""
    if isinstance(condition, exp.Where | exp.Paren):
        yield from conjuncts(condition.this)
    elif isinstance(condition, exp.And):
        for each in condition.flatten():
            yield from conjuncts(each)
    elif condition is not None:
        yield condition


def names_used(query: exp.Query) -> set[str] | None:
    """In lower case. None if the SELECT has any way to use a column without its name."""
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
    return is_whole_row(node) or isinstance(node, exp.Columns | exp.Pivot | exp.PositionalColumn)


def is_whole_row(node: exp.Expr) -> bool:
    return isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count)


def qualified(query: exp.Query, inputs: Mapping[str, Columns]) -> exp.Query:
    """A copy in lower case, in which each column names its source. Raises SqlglotError."""
    from sqlglot.optimizer.qualify import qualify
    from sqlglot.transforms import eliminate_window_clause

    schema: dict[str, Any] = {}
    for table, columns in inputs.items():
        layer, _, name = table.partition(".")
        schema.setdefault(layer, {})[name] = {column.lower(): kind for column, kind in columns.items()}
    return cast(exp.Query, qualify(query.transform(eliminate_window_clause), dialect=DIALECT, schema=schema))


def redirect(query: exp.Query, selects: Mapping[str, exp.Expr]) -> exp.Query:
    """A copy of the query that reads each given SELECT in place of the table of that name.

    >>> query = parse_select("select p.close from silver.prices as p", "x.sql")
    >>> redirect(query, {"silver.prices": exp.select("1 as close")}).sql()
    'SELECT p.close FROM (SELECT 1 AS close) AS p'
    """
    query = query.copy()
    for node in list(query.find_all(exp.Column, exp.Table)):
        if isinstance(node, exp.Column) and f"{node.db}.{node.table}".lower() in selects:
            node.set("db", None)
        elif isinstance(table := node, exp.Table) and _name(table) in selects:
            # The table node stays, with whatever alias, joins and pivots hang on it.
            select = selects[_name(table)].copy()
            table.set("alias", table.args.get("alias") or exp.TableAlias(this=table.this))
            table.set("this", exp.Subquery(this=select))
            table.set("db", None)
    return query
