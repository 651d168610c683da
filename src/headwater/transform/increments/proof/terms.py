"""A term is an expression that gives one value for each row, and that Headwater can work out again by itself."""

from collections.abc import Mapping

from sqlglot import exp

from headwater.sql.dialects.kinds import DATE_PARTS, UNKNOWN, WEEKDAYS, kind_of, unit_of

TIMES = ("date", "timestamp")
_MOST_NODES = 150
"""A chain of steps that each use a column several times would make a term grow exponentially."""
_NULL_IF_ANY_IS = (
    *(exp.Column, exp.Identifier, exp.Literal, exp.Boolean, exp.Var, exp.Interval, exp.Paren),
    *(exp.Cast, exp.TryCast, exp.DataType, exp.DataTypeParam),
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Neg, exp.Abs, exp.Floor, exp.Ceil, exp.Round),
    *(exp.Lower, exp.Upper, exp.Trim, exp.Replace, exp.Substring, exp.Left, exp.Length, exp.DPipe, exp.MD5),
    *(exp.DateTrunc, exp.TimestampTrunc, exp.DateFromParts, exp.Date, exp.LastDay, exp.Extract, exp.AtTimeZone),
    *(exp.TimeToStr, exp.DateDiff, *DATE_PARTS, *WEEKDAYS),
    *(exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Like, exp.Not),
)
_STRICT = frozenset(_NULL_IF_ANY_IS)
_SCALAR = _STRICT | {
    *(exp.Null, exp.Coalesce, exp.Nullif, exp.Case, exp.If, exp.Greatest, exp.Least, exp.Concat, exp.SplitPart),
    *(exp.And, exp.Or, exp.Is, exp.In, exp.Between),
}
"""sqlglot writes these back as it read them, and none is an aggregate."""


def is_term(node: exp.Expr) -> bool:
    """Returns whether it is made of known functions and at least one column."""
    parts = list(node.walk())
    return all(type(each) in _SCALAR for each in parts) and any(isinstance(each, exp.Column) for each in parts)


def is_strict(term: exp.Expr) -> bool:
    """Returns whether the term is null on a row that an outer join has filled with nulls."""
    return all(type(each) in _STRICT for each in term.walk())


def is_decided_by(node: exp.Expr, keys: set[exp.Expr]) -> bool:
    """Returns whether rows that agree on the keys also agree on this expression."""
    if node in keys:
        return True
    is_function = type(node) in _SCALAR and not isinstance(node, exp.Column)
    return is_function and all(is_decided_by(each, keys) for each in node.iter_expressions())


def type_of(node: exp.Expr) -> str | None:
    """Returns its kind, with a decimal's places, or None if that is not known."""
    mark = str(node.meta.get("kind", ""))
    return None if mark in ("", UNKNOWN, "json", "interval") else mark


def as_term(node: exp.Expr, *, is_date: bool) -> tuple[exp.Expr, int]:
    """Takes off names and parentheses. For a date, it also takes off whole days that are added, and returns those."""
    if isinstance(node, exp.Alias | exp.Paren | exp.Ordered) or (is_date and _keeps_the_day(node)):
        return as_term(node.this, is_date=is_date)
    is_shifted = is_date and isinstance(node, exp.Add | exp.Sub) and kind_of(node.this) in TIMES
    if is_shifted and (added := whole_days_in(node.expression)) is not None:
        term, days = as_term(node.this, is_date=is_date)
        return term, days + (added if isinstance(node, exp.Add) else -added)
    return node, 0


def _keeps_the_day(node: exp.Expr) -> bool:
    if isinstance(node, exp.DateTrunc | exp.TimestampTrunc):
        is_within_a_day = unit_of(node) in ("DAY", "HOUR", "MINUTE", "SECOND")
    else:
        is_within_a_day = isinstance(node, exp.Cast | exp.Date) and kind_of(node) in TIMES
    return is_within_a_day and kind_of(node.this) in TIMES


def whole_days_in(node: exp.Expr) -> int | None:
    """Returns the days in a whole number, or in an interval of days or weeks."""
    if not isinstance(node, exp.Interval):
        return count_in(node)
    length, number = {"DAY": 1, "WEEK": 7}.get(unit_of(node)), count_in(node.this)
    return number * length if length and number is not None else None


def count_in(node: exp.Expr | None) -> int | None:
    """Returns the value of a literal that is a whole number, and not negative."""
    return int(node.name) if isinstance(node, exp.Literal) and node.name.isdecimal() else None


def written_with(term: exp.Expr, outputs: Mapping[str, exp.Expr]) -> exp.Expr | None:
    """Puts in the place of each column the expression that a query gives it. Returns None if it cannot."""
    if isinstance(term, exp.Column):
        return outputs.get(term.name)
    if any(each.name not in outputs for each in term.find_all(exp.Column)):
        return None
    if sum(len(list(outputs[each.name].walk())) for each in term.find_all(exp.Column)) > _MOST_NODES:
        return None
    whole = term.copy()
    for column in list(whole.find_all(exp.Column)):
        output = outputs[column.name].copy()
        if not isinstance(output, exp.Column | exp.Func) or isinstance(output, exp.Binary):
            output = exp.Paren(this=(inner := output))
            output.meta["kind"] = inner.meta.get("kind", "")
        column.replace(output)
    return whole


def without_source(term: exp.Expr) -> exp.Expr:
    """Returns a copy whose columns do not name their source."""
    bare = term.copy()
    for column in bare.find_all(exp.Column):
        column.set("table", None)
    return bare
