"""Parses one SELECT, whose result depends on the project's tables and the day, and on nothing else."""

from collections.abc import Iterable, Iterator

from sqlglot import ErrorLevel, exp
from sqlglot.tokenizer_core import TokenType

from headwater.errors import Problem, ProjectError
from headwater.sql.included import Included
from headwater.sql.macros import Macros
from headwater.sql.queries import DIALECT, problem_at
from headwater.sql.sql_text import SqlText
from headwater.sql.syntax import statements_of, tokens_of
from headwater.sql.verbatim import keep_text, words_of

_CLOCK_NODES = (exp.CurrentTime, exp.CurrentTimestamp, exp.Localtime, exp.Localtimestamp)
_CLOCK_FUNCTIONS = {
    *("now", "ago", "get_current_time", "get_current_timestamp", "transaction_timestamp"),
    *("current_localtime", "current_localtimestamp", "pg_conf_load_time", "pg_postmaster_start_time"),
}
_CLOCK_KEYWORDS = ("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp")
_CHANCE_NODES = (exp.Rand, exp.Uuid, exp.TableSample)
_CHANCE_FUNCTIONS = {
    *("random", "uuid", "gen_random_uuid"),  # sqlglot does not know them after a schema's name
    *("uuidv4", "uuidv7", "nextval", "currval", "setval", "setseed", "txid_current"),
    *("current_connection_id", "current_query", "current_query_id", "current_transaction_id"),
}
_TABLE_FUNCTIONS = ("generate_series", "range", "unnest", "json_each", "json_tree", "repeat")
"""Those that give rows from their arguments alone."""


def written_out(text: str, path: str, macros: Iterable[Included] = ()) -> SqlText:
    """Returns the SQL with each call of a macro replaced by its body."""
    if "\0" in text:
        raise ProjectError(Problem(path, text.count("\n", 0, text.index("\0")) + 1, "this line has a null byte."))
    return Macros({each.name: each for each in macros}).written_out(SqlText.of_file(text, path))


def parse_select(text: str, path: str, macros: Iterable[Included] = ()) -> exp.Query:
    """It carries its text, and so is not to be changed."""
    sql = written_out(text, path, macros)
    query = parse_tree(sql)
    keep_text(query, sql.text, [each for each in tokens_of(sql) if each.token_type != TokenType.SEMICOLON])
    return query


def parse_condition(select: str, condition: str, path: str, macros: Iterable[Included] = ()) -> exp.Query:
    """Returns the rows of a SELECT for which the condition is false. Only the condition carries its text."""
    start = f"{select} where not "
    sql = written_out(f"{start}({condition}\n)", path, macros)
    query = parse_tree(sql)
    negation = query.args["where"].this if query.args.get("where") else None
    has_more = any(query.args.get(each) for each in ("group", "having", "qualify", "order", "limit"))
    if has_more or not isinstance(negation, exp.Not) or not isinstance(negation.this, exp.Paren | exp.Subquery):
        raise ProjectError(Problem(path, None, "write one condition, like `price < 1000`."))
    tested = negation.this
    keep_text(tested, sql.text, [each for each in tokens_of(sql) if each.start >= len(start)])
    return query


def parse_tree(sql: SqlText) -> exp.Query:
    path, statements = sql.pieces[0].path, statements_of(sql)
    if len(statements) != 1 or not isinstance(statement := statements[0], exp.Query | exp.Pivot | exp.Values):
        raise ProjectError(Problem(path, None, "write exactly one SELECT."))
    query = statement if isinstance(statement, exp.Query) else _selecting_from(statement)
    if problems := dict.fromkeys(problem_at(node, path, message) for node, message in _refusals(query)):
        raise ProjectError(*problems)
    return query


def meaning_of(query: exp.Query) -> object:
    """Returns the form of the query that goes into a code hash.

    Comments, layout and the case of keywords do not count.
    """
    return query.sql(DIALECT, comments=False, unsupported_level=ErrorLevel.IGNORE), words_of(query)


def _selecting_from(rows: exp.Expr) -> exp.Select:
    return exp.select("*").from_(exp.Subquery(this=rows, alias=exp.TableAlias(this=exp.to_identifier("t"))))


def _refusals(query: exp.Query) -> Iterator[tuple[exp.Expr, str]]:
    nodes = list(query.walk())
    steps = {each.alias.lower() for each in nodes if isinstance(each, exp.CTE)}
    differs = "so the same inputs would give other rows."
    for node in nodes:
        function = node.name.lower() if isinstance(node, exp.Anonymous) else None
        if _is_unpinned_day(node, function):
            yield node, f"{_formatted(node)} reads the clock when written so. Write current_date, which a release pins."
        elif isinstance(node, _CLOCK_NODES) or function in _CLOCK_FUNCTIONS or _is_clock_in_disguise(node, function):
            yield node, f"{_formatted(node)} depends on the clock, {differs} Use current_date, which a release pins."
        elif isinstance(node, _CHANCE_NODES) or function in _CHANCE_FUNCTIONS:
            yield node, f"{_formatted(node)} depends on chance, {differs} Take a hash of the row's key."
        elif isinstance(node, exp.Table | exp.Lateral) and not _is_readable(node, steps):
            yield node, f"cannot read {node.sql(DIALECT)}. Name a table with its layer, like silver.prices."
        elif isinstance(node, exp.Pivot) and _has_open_columns(node):
            advice = "List them, like `on year in (2025, 2026)`."
            yield node, f"this pivot's columns would depend on the data. {advice}"


def _is_unpinned_day(node: exp.Expr, function: str | None) -> bool:
    """Returns whether this is the day in a spelling that a release cannot fill in, such as `main.today()`."""
    return function in ("today", "current_date") or _bare_name(node) == "current_date"


def _is_clock_in_disguise(node: exp.Expr, function: str | None) -> bool:
    """`age(t)` and `t.age()` count from now. A quoted `"current_timestamp"` is the clock unless it is a column."""
    if function == "age":
        before_dot = node.parent.this if isinstance(node.parent, exp.Dot) and node.arg_key == "expression" else None
        is_method = before_dot is not None and before_dot.name.lower() not in ("main", "system", "pg_catalog")
        return len(node.expressions) + is_method == 1
    return _bare_name(node) in _CLOCK_KEYWORDS


def _bare_name(node: exp.Expr) -> str | None:
    """Returns the name of a column that is given without its table, unless the query itself gives one that name."""
    if not isinstance(node, exp.Column) or node.table or (name := node.name.lower()) not in _CLOCK_KEYWORDS:
        return None
    aliases = (each for each in node.root().find_all(exp.Alias) if each is not node.find_ancestor(exp.Alias))
    return None if any(each.alias.lower() == name for each in aliases) else name


def _is_readable(table: exp.Table | exp.Lateral, steps: set[str]) -> bool:
    if isinstance(table.this, exp.Func):
        return table.this.sql(DIALECT).partition("(")[0].lower() in _TABLE_FUNCTIONS and not table.args.get("db")
    if isinstance(table, exp.Lateral):
        return True
    return (
        isinstance(table.this, exp.Identifier) and not table.catalog and bool(table.db or table.name.lower() in steps)
    )


def _has_open_columns(pivot: exp.Pivot) -> bool:
    if pivot.args.get("unpivot"):
        return False
    pivoted_on = pivot.expressions if pivot.this else pivot.args.get("fields") or []
    return not all(isinstance(each, exp.In) and each.expressions and not each.find(exp.Query) for each in pivoted_on)


def _formatted(node: exp.Expr) -> str:
    return node.sql(DIALECT).lower()
