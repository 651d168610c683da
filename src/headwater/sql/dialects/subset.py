"""Refuses what is not known to mean the same everywhere. Transpilers pass most of it on without a word."""

import re
from collections.abc import Iterator

from sqlglot import ErrorLevel, exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from headwater.sql.dialects import texts
from headwater.sql.dialects.kinds import (
    CAST_KINDS,
    DATE_PARTS,
    DOUBLE_FUNCTIONS,
    NUMBERS,
    RANKS,
    WEEKDAYS,
    kind_of,
    scale_of,
    unit_of,
)
from headwater.sql.queries import DIALECT, conjuncts
from headwater.sql.selects import aliases_in, subqueries_of

Refusal = tuple[exp.Expr, str]

_ALLOWED = frozenset(
    (
        *(exp.Select, exp.Union, exp.Except, exp.Intersect, exp.With, exp.CTE, exp.Subquery, exp.Values, exp.Tuple),
        *(exp.From, exp.Join, exp.Where, exp.Group, exp.Having, exp.Qualify, exp.Order, exp.Ordered, exp.Limit),
        *(exp.Table, exp.TableAlias, exp.Alias, exp.Column, exp.Identifier, exp.Star, exp.Distinct, exp.Paren),
        *(exp.Literal, exp.Null, exp.Boolean, exp.Var, exp.Interval, exp.Cast, exp.DataType, exp.DataTypeParam),
        *(exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ),
        *(exp.And, exp.Or, exp.Not, exp.Is, exp.In, exp.Between, exp.Like, exp.Exists),
        *(exp.Case, exp.If, exp.Coalesce, exp.Nullif, exp.Greatest, exp.Least),
        *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Abs, exp.Sign),
        *(exp.Floor, exp.Ceil, exp.Round, exp.Log, exp.Pow, *DOUBLE_FUNCTIONS),
        *(exp.Concat, exp.DPipe, exp.Lower, exp.Upper, exp.Trim, exp.Replace, exp.Substring, exp.Left, exp.Length),
        *(exp.DateDiff, exp.DateTrunc, exp.TimestampTrunc, exp.DateFromParts, exp.Extract, *DATE_PARTS, *WEEKDAYS),
        *(exp.Count, exp.Sum, exp.Min, exp.Max, exp.Filter),
        *(exp.Window, exp.WindowSpec, exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue, *RANKS),
        *(exp.TryCast, exp.ArgMax, exp.ArgMin, exp.Unnest, *texts.FUNCTIONS),
        *(exp.JSONPath, exp.JSONPathRoot, exp.JSONPathKey, exp.JSONPathSubscript),
    )
)
_FILL = "Fill forward with `count(v) over (…) as run`, then `max(v) over (partition by …, run)`."
_QUALIFY = "Use `qualify row_number() over (…) = 1`."
_INSTEAD: dict[type[exp.Expr], str] = {
    exp.IgnoreNulls: _FILL,
    exp.Median: "Number the rows with row_number(), and average the middle ones.",
    exp.IntDiv: "Write floor(a / b).",
    exp.ILike: "Compare lower(…) with `like`.",
}
_SELECT_PARTS = {"expressions", "from_", "joins", "where", "group", "having", "qualify", "order", "limit", "distinct"}
_CASTS_FROM = {
    "integer": (*NUMBERS, "boolean"),
    "double": NUMBERS,
    "decimal": NUMBERS,
    "text": ("text", "integer", "date"),
    "boolean": ("boolean", "integer"),
    "date": ("date", "timestamp"),
    "timestamp": ("date", "timestamp"),
}
_MOST_EXACT_PLACES = 9
_UNITS = ("SECOND", "MINUTE", "HOUR", "DAY", "MONTH", "QUARTER", "YEAR")
_TIMES = ("date", "timestamp")
_WRITE_ISO = "text is a portable date or time only as a literal like '2024-01-31' or '2024-01-31 17:30:00'."


def unknown_syntax(tree: exp.Query) -> Iterator[Refusal]:
    """Looks at the query as it was written."""
    for node in tree.dfs(prune=lambda each: type(each) not in _ALLOWED):
        if type(node) not in _ALLOWED:
            yield node, f"{_formatted(node)} is not portable. {_INSTEAD.get(type(node), '')}".strip()
        elif reason := _syntax(node):
            yield node, reason


def _syntax(node: exp.Expr) -> str | None:
    given = {name for name, value in node.args.items() if value}
    match node:
        case exp.Select() if extra := given - _SELECT_PARTS - {"with_", "windows"}:
            return f"`{min(extra)}` is not portable."
        case exp.Join() if node.method or node.kind not in ("", "INNER", "OUTER", "CROSS"):
            return f"{(node.method or node.kind).lower()} joins are not portable. Join on a range, or use `exists`."
        case exp.Group() if given - {"expressions", "all"}:
            return "name the columns to group by."
        case exp.Group(parent=exp.Select() as select) if "all" in given and subqueries_of(select):
            return "beside a subquery, name the columns to group by."
        case exp.ArgMax() | exp.ArgMin() if given - {"this", "expression"} or isinstance(
            node.parent, exp.Window | exp.Filter
        ):
            return f"{_formatted(node)} is not portable. {_QUALIFY}"
        case exp.Unnest() if not _is_split_in_a_join(node):
            return "only `unnest(string_split(…))` is portable: as the one of a plain SELECT, or in a cross join."
        case exp.Order() if isinstance(node.parent, exp.Func) or node.expressions[0].name.upper() == "ALL":
            return "order a query or a window, by named columns."
        case exp.Table() if node.alias_column_names:
            return "other names for a table's columns are not portable. Give each with `as`."
        case exp.With() if "recursive" in given:
            return "recursive queries are not portable."
        case exp.Distinct() if "on" in given or len(node.expressions) > 1:
            return "this `distinct` is not portable. Use `group by`, or `qualify row_number() over (…) = 1`."
        case exp.SetOperation() if "by_name" in given or not (isinstance(node, exp.Union) or "distinct" in given):
            return f"this `{node.key}` is not portable."
        case exp.SetOperation(left=exp.SetOperation() as left) if _operator(left) != _operator(node):
            return "put parentheses around each kind of `union`, `except` and `intersect`."
        case exp.Limit() if not (node.parent and node.parent.args.get("order")):
            return "`limit` needs an `order by`, or each engine keeps other rows."
        case exp.Order(parent=exp.Select() as select) if select.args.get("distinct") or select.args.get("qualify"):
            return "with `distinct` or `qualify`, put the `order by` in an outer query."
        case exp.AggFunc() if node.find(exp.Query):
            return "a subquery inside an aggregate is not portable. Move it to a `with` step."
        case exp.Window() if node.find(exp.Distinct):
            return "`distinct` in a window is not portable."
        case exp.WindowSpec() if node.text("kind").lower() != "rows" or "exclude" in given:
            return "only `rows between` frames are portable."
        case exp.Tuple() if not isinstance(node.parent, exp.Values):
            return "row values are not portable. Compare the columns one by one."
        case exp.Trim() if given - {"this"}:
            return "trim is portable only with one argument."
        case exp.Like() if not node.expression.is_string or set(node.expression.name) & set("[\\"):
            return "a portable `like` pattern is a literal with no [ and no \\."
        case exp.Substring() if not _is_fixed(node.args.get("start"), 1) or not _is_fixed(node.args.get("length"), 0):
            return "substring is portable only from a fixed place, counted from 1, and for a fixed length."
        case exp.Left() if not _is_fixed(node.expression, 0):
            return "left is portable only for a fixed length that is not negative."
        case exp.Length() if given - {"this"}:
            return "only the length in characters is portable."
        case exp.Round() if "decimals" in given and not node.args["decimals"].is_int:
            return "round to a fixed number of places."
    return None


def _is_split_in_a_join(node: exp.Unnest) -> bool:
    join = node.parent
    is_cross = isinstance(join, exp.Join) and not (join.side or join.args.get("on") or node.args.get("offset"))
    is_one_text = len(node.expressions) == len(node.alias_column_names) == 1
    return is_cross and is_one_text and isinstance(node.expressions[0], exp.Split)


def _is_fixed(number: exp.Expr | None, least: int) -> bool:
    return number is None or (number.is_int and int(number.to_py()) >= least)


def _operator(node: exp.SetOperation) -> tuple[str, bool]:
    return node.key, bool(node.args.get("distinct"))


def unknown_meaning(tree: exp.Query, dialect: str) -> Iterator[Refusal]:
    """Looks at the query once its columns are qualified and its kinds are marked."""
    for node in tree.walk():
        if reason := _meaning(node, dialect):
            yield node, f"{_formatted(node)}: {reason}"
    if dialect == "postgres":
        for scope in traverse_scope(tree):
            if _is_correlated(scope) and not _is_a_join(scope.expression):
                yield scope.expression, "PostgreSQL would read this subquery's table once for each row."
    if dialect == "bigquery":
        for scope in traverse_scope(tree):
            if _is_correlated(scope) and not (_is_a_join(scope.expression) and _joins_on_equal_values(scope)):
                yield scope.expression, "BigQuery refuses most correlated subqueries. Write a join."


def _is_correlated(scope: Scope) -> bool:
    return scope.is_correlated_subquery and not isinstance(scope.expression, exp.Unnest)


def _joins_on_equal_values(scope: Scope) -> bool:
    """Returns whether a plain subquery's `where` says that a value of its own equals one of the outer query."""
    select, own = scope.expression, set(scope.selected_sources)
    if any(map(select.args.get, ("group", "having", "qualify", "limit"))):
        return False
    equalities = (each for each in conjuncts(select.args.get("where")) if isinstance(each, exp.EQ))
    sides = (sorted(map(aliases_in, (each.left, each.right)), key=own.issuperset) for each in equalities)
    return any(outer and inner and outer.isdisjoint(own) and inner <= own for outer, inner in sides)


def _is_a_join(subquery: exp.Expr) -> bool:
    """PostgreSQL makes one of `where [not] exists (…)`, and of no other correlated subquery."""
    test = subquery.parent
    if not isinstance(test, exp.Exists):
        return False
    condition = test.parent if isinstance(test.parent, exp.Not) else test
    return any(each is condition for each in conjuncts(test.find_ancestor(exp.Where)))


def _meaning(node: exp.Expr, dialect: str) -> str | None:
    kinds = [kind_of(each) for each in node.iter_expressions() if kind_of(each)]
    match node:
        case _ if isinstance(node, texts.FUNCTIONS):
            return texts.why_not_portable(node, dialect)
        case exp.ArgMax() | exp.ArgMin() | exp.TryCast() if dialect == "tsql":
            return "it is pushed down to all engines but SQL Server."
        case exp.Cast() if node.to.this not in CAST_KINDS:
            return "cast to text, bigint, double, decimal, boolean, date or timestamp."
        case exp.Cast() if kind_of(node) == "timestamp" and node.to.expressions:
            return "engines differ in cutting a time. Cast to timestamp, and use date_trunc."
        case exp.Cast() if kinds[:1] == ["double"] and scale_of(node) > _MOST_EXACT_PLACES:
            return f"engines differ in casting a double to more than {_MOST_EXACT_PLACES} places."
        case exp.Lag() | exp.Lead() if not _fits(node.args.get("default"), node.this):
            return "give it a default of its column's type."
        case exp.Cast() if dialect != "tsql" and texts.is_parsed(node):
            return None
        case exp.TryCast():
            return "it is portable only from a column of text to a number or a date."
        case exp.Cast() if node.this.is_string and kind_of(node) in _TIMES:
            return None if _is_iso_time(node.this) else _WRITE_ISO
        case exp.Predicate() | exp.Coalesce() | exp.Greatest() | exp.Least() | exp.Nullif() | exp.Case() if (
            _has_text_for_a_time(node)
        ):
            return _WRITE_ISO
        case exp.TableColumn():
            return "a whole row as a value is not portable."
        case exp.Cast() if kinds and kinds[0] not in _CASTS_FROM[kind_of(node)]:
            return f"engines differ in casting {kinds[0]} to {kind_of(node)}."
        case exp.Concat() | exp.DPipe() if set(kinds) - set(_CASTS_FROM["text"]):
            return "engines spell only text, integers and dates alike."
        case exp.Sum() | exp.Avg() | exp.Min() | exp.Max() if "boolean" in kinds:
            return "aggregate `case when … then 1 else 0 end`, not a boolean."
        case exp.Mul() if scale_of(node) > 6 and dialect != "postgres":
            return "the engine may cut a product of decimals to 6 places. Round a factor, or cast it to double."
        case exp.Group() if any(not each.find(exp.Column) for each in node.expressions):
            return "leave constants out of `group by`."
        case exp.Window() if isinstance(node.this, (*RANKS, exp.Lag, exp.Lead)):
            if node.args.get("spec") or not node.args.get("order"):
                return "this window needs an `order by`, and no frame."
        case exp.Window() if (order := node.args.get("order")) and not node.args.get("spec"):
            if "text" in map(kind_of, order.expressions):
                return "a window that is ordered by text needs a `rows between` frame."
        case exp.Mod() if set(kinds) != {"integer"}:
            return "% is portable only between integers."
        case exp.Interval() if not _is_whole_units(node):
            return "an interval is portable only as a whole number of one unit, added to a date or a timestamp."
        case exp.Add() | exp.Sub() if "timestamp" in kinds and not isinstance(node.right, exp.Interval):
            return "add an interval to a timestamp, or count between two with date_diff."
        case exp.Add() | exp.Sub() if kind_of(node) == "date" and kinds[0] != "date":
            return "add days to a date, with the date first."
        case exp.DateDiff() if unit_of(node) not in _UNITS:
            return "it is portable only from seconds to years, and not in weeks."
        case exp.DateTrunc() | exp.TimestampTrunc() if unit_of(node) not in (*_UNITS, "WEEK"):
            return "it is portable only from seconds to years."
        case exp.Extract() if unit_of(node) not in (*_UNITS, "DOW", "ISODOW"):
            return "it is portable only from seconds to years, and for dow and isodow."
    return None


def _fits(default: exp.Expr | None, value: exp.Expr) -> bool:
    """DuckDB casts a default to the type of the value, and other engines widen the value."""
    if default is None or not kind_of(default):
        return True
    if kind_of(default) == kind_of(value):
        return scale_of(default) <= scale_of(value)
    if kind_of(default) == "decimal":
        return kind_of(value) == "double"
    return kind_of(default) == "integer" and kind_of(value) in NUMBERS


def _has_text_for_a_time(node: exp.Expr) -> bool:
    """PostgreSQL would read 'today' off its clock, and '01/02/2024' in its own order."""
    values = list(node.iter_expressions())
    if isinstance(node, exp.Case):
        values = [each.args["true"] if isinstance(each, exp.If) else each for each in values if each is not node.this]
    texts = [each for each in values if kind_of(each) == "text"]
    return any(kind_of(each) in _TIMES for each in values) and not all(map(_is_iso_time, texts))


def _is_iso_time(node: exp.Expr) -> bool:
    return (
        node.is_string and re.fullmatch(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?", node.name) is not None
    )


def _is_whole_units(interval: exp.Interval) -> bool:
    around = interval.parent
    is_added = isinstance(around, exp.Add | exp.Sub) and kind_of(around.left) in _TIMES
    is_whole = (
        interval.name.removeprefix("-").isdigit() if interval.this.is_string else kind_of(interval.this) == "integer"
    )
    return is_added and is_whole and unit_of(interval) in (*_UNITS, "WEEK")


def _formatted(node: exp.Expr) -> str:
    text = node.sql(DIALECT, normalize_functions="lower", comments=False, unsupported_level=ErrorLevel.IGNORE).replace(
        '"', ""
    )
    return f"`{text if len(text) <= 60 else text[:59] + '…'}`"
