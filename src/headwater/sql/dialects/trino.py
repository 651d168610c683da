"""Trino's own rules. They take the place of those in rewrites.py, and `adapt` makes any statement ready to send."""

from datetime import date, datetime
from decimal import Decimal

from sqlglot import exp

from headwater.sql.dialects import rewrites, texts, times
from headwater.sql.dialects.templates import build, call

_TYPES = {
    **dict.fromkeys(("text", "label", "json"), "varchar"),
    "integer": "bigint",
    "timestamp": "timestamp(6)",
}


def type_of(kind: str) -> str:
    return _TYPES.get(kind, kind)


def literal(value: object) -> exp.Expr:
    """
    >>> [adapt(literal(each)).sql("trino") for each in (0.1, Decimal("1E+2"), date(2024, 1, 31))]
    ["CAST('0.1' AS DOUBLE)", '100', "CAST('2024-01-31' AS DATE)"]
    """
    match value:
        case float():
            return exp.cast(exp.Literal.string(repr(value)), "double")
        case Decimal():
            return exp.maybe_parse(f"{value:f}")
        case date():
            return exp.cast(exp.Literal.string(value), "timestamp" if isinstance(value, datetime) else "date")
    return exp.convert(value)


def adapt(statement: exp.Expr) -> exp.Expr:
    """Changes the statement in place, and returns it or another in its place.

    >>> print(adapt(exp.maybe_parse("update a.t set n = s.n from b.s as s where a.t.id = s.id")).sql("trino"))
    MERGE INTO a.t USING b.s AS s ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = s.n
    """
    for kind in list(statement.find_all(exp.DataType)):
        if kind.is_type("json"):
            kind.set("this", exp.DataType.Type.TEXT)
        elif kind.is_type("timestamp", "timestampntz", "datetime"):  # which would otherwise keep milliseconds only
            kind.replace(exp.DataType.build("timestamp(6)", dialect="trino"))
    for value in [each for each in statement.find_all(exp.Anonymous) if each.name.lower() == "to_json"]:
        value.replace(call("JSON_FORMAT", exp.Cast(this=value.expressions[0], to=exp.var("JSON"))))
    for column in statement.find_all(exp.Column):
        column.set("db", None)
    if isinstance(statement, exp.Update) and (source := statement.args.get("from_")):
        update = exp.When(matched=True, then=exp.Update(expressions=statement.expressions))
        on, whens = statement.args["where"].this, exp.Whens(expressions=[update])
        return exp.Merge(this=statement.this, using=source.this, on=on, whens=whens)
    return statement


def _failing_if(condition: exp.Expr, value: exp.Expr, why: str) -> exp.Expr:
    """Trino would give infinity or NaN, where DuckDB fails."""
    return build("case when :fails then :error else :value end", fails=condition, error=call("FAIL", why), value=value)


def _divide(node: exp.Div, dialect: str) -> exp.Expr:
    divisor, quotient = node.right.copy(), rewrites.by_shared_rule(node, dialect)
    if divisor.is_number and divisor.to_py():
        return quotient
    return _failing_if(build(":x = 0", x=divisor), quotient, "Division by zero")


def _of_some_numbers(node: exp.Ln | exp.Log | exp.Sqrt, dialect: str) -> exp.Expr:
    value = node.args.get("expression") or node.this
    is_outside = build(":x < 0" if isinstance(node, exp.Sqrt) else ":x <= 0", x=value)
    return _failing_if(
        is_outside, rewrites.by_shared_rule(node, dialect), f"{node.key} is given a number it cannot take"
    )


def _power(node: exp.Pow, dialect: str) -> exp.Expr:
    """DuckDB gives NaN too, but compares it otherwise. So it is left to build such a model."""
    has_no_value = build(":x < 0 and :n <> floor(:n)", x=node.this, n=node.expression)
    return _failing_if(has_no_value, rewrites.by_shared_rule(node, dialect), "A negative number has no such power")


def _replace(node: exp.Replace, dialect: str) -> exp.Expr:
    """Trino would find an empty text between all characters."""
    if node.expression.is_string and node.expression.name:
        return node
    return build(
        "case when :old = '' then :text else :replaced end", old=node.expression, text=node.this, replaced=node.copy()
    )


def _arg_max(node: exp.ArgMax | exp.ArgMin, dialect: str) -> exp.Expr:
    by = build("case when :x is not null then :by end", x=node.this, by=node.expression)
    return call("MAX_BY" if isinstance(node, exp.ArgMax) else "MIN_BY", node.this, by)


def _md5(node: exp.MD5, dialect: str) -> exp.Expr:
    return call("LOWER", call("TO_HEX", call("MD5", call("TO_UTF8", node.this))))


def _split_part(node: exp.SplitPart, dialect: str) -> exp.Expr:
    return texts.or_empty(node.this, call("SPLIT_PART", node.this, node.args["delimiter"], node.args["part_index"]))


def _window(node: exp.Window, dialect: str) -> exp.Expr:
    """It can be told where nulls go, and so needs no further key."""
    return node


RULES: rewrites.Rules = [
    (exp.Div, _divide),
    ((exp.Ln, exp.Log, exp.Sqrt), _of_some_numbers),
    (exp.Pow, _power),
    (exp.Literal, times.typed_literal),
    (exp.Replace, _replace),
    ((exp.ArgMax, exp.ArgMin), _arg_max),
    (exp.MD5, _md5),
    (exp.SplitPart, _split_part),
    (exp.Window, _window),
]
