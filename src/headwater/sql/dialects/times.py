"""The rewrites for dates and timestamps. Most are spelled out from parts and whole days, on which engines agree."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

from sqlglot import exp

from headwater.sql.dialects.kinds import DATE_PARTS, WEEKDAYS, kind_of, unit_of
from headwater.sql.dialects.templates import build, tight

_WITHIN_A_DAY = {"HOUR": 24, "MINUTE": 60, "SECOND": 60}
"""How many of each the unit before it has."""
_MULTIPLES = {"WEEK": (7, "DAY"), "QUARTER": (3, "MONTH"), "YEAR": (12, "MONTH")}


def _date(node: exp.Expr) -> exp.Expr:
    return node.copy() if kind_of(node) == "date" else exp.cast(node, "date")


def _timestamp(node: exp.Expr) -> exp.Expr:
    return node.copy() if kind_of(node) == "timestamp" else exp.cast(node, "timestampntz")


def _part(unit: str, value: exp.Expr, dialect: str) -> exp.Expr:
    value = _timestamp(value) if unit in _WITHIN_A_DAY else value.copy()
    if dialect == "tsql":
        return exp.Anonymous(this="DATEPART", expressions=[exp.var(unit), value])
    part = exp.Extract(this=exp.var(unit), expression=value)
    has_fraction = unit == "SECOND" and dialect == "postgres"
    return exp.cast(exp.Floor(this=part) if has_fraction else part, "bigint")


def _days_since_monday(day: exp.Expr, dialect: str) -> exp.Expr:
    """The year 1 began on a Monday."""
    return build(":since % 7", since=_days_between(exp.cast(exp.Literal.string("0001-01-01"), "date"), day, dialect))


def _date_part(node: exp.Func, dialect: str) -> exp.Expr:
    unit, value = (unit_of(node), node.expression) if isinstance(node, exp.Extract) else (node.key.upper(), node.this)
    if unit in ("ISODOW", "DAYOFWEEKISO"):
        return build(":days + 1", days=_days_since_monday(_date(value), dialect))
    if unit in ("DOW", "DAYOFWEEK"):
        return build("(:days + 1) % 7", days=_days_since_monday(_date(value), dialect))
    return _part(unit, value, dialect)


def _days_between(start: exp.Expr, end: exp.Expr, dialect: str) -> exp.Expr:
    if dialect == "postgres":
        return build(":end - :start", start=start, end=end)
    return exp.DateDiff(this=end, expression=start, unit=exp.var("DAY"))


def _add_days(day: exp.Expr, days: exp.Expr, dialect: str) -> exp.Expr:
    if dialect == "postgres":
        return build(":day + cast(:days as int)", day=day, days=days)
    return exp.DateAdd(this=day, expression=days, unit=exp.var("DAY"))


def _add(moment: exp.Expr, number: exp.Expr, unit: str, dialect: str) -> exp.Expr:
    """Adds to a timestamp. On every engine, a month after 31 January is the last day of February."""
    if unit in _MULTIPLES:
        size, unit = _MULTIPLES[unit]
        number = build(":number * :size", number=number, size=size)
    if dialect == "postgres":
        return build(f":moment + :number * interval '1' {unit}", moment=moment, number=number)
    if dialect in ("tsql", "trino"):
        return exp.DateAdd(this=moment, expression=exp.cast(number, "int"), unit=exp.var(unit))
    return exp.DatetimeAdd(this=moment, expression=tight(number), unit=exp.var(unit))


def _date_arithmetic(node: exp.Add | exp.Sub, dialect: str) -> exp.Expr:
    def signed(number: exp.Expr) -> exp.Expr:
        return build("-:number", number=number) if isinstance(node, exp.Sub) else number

    if isinstance(interval := node.right, exp.Interval):
        number = exp.convert(int(interval.name)) if interval.this.is_string else interval.this
        return _add(_timestamp(node.left), signed(number), unit_of(interval), dialect)
    if kind_of(node.left) != "date":
        return node
    if kind_of(node.right) == "date":
        return _days_between(node.right, node.left, dialect)
    return _add_days(node.left, signed(node.right), dialect)


def _units_down_to(unit: str) -> list[str]:
    """Lists the units from the hour down."""
    units = list(_WITHIN_A_DAY)
    return units[: units.index(unit) + 1] if unit in units else []


def _date_diff(node: exp.DateDiff, dialect: str) -> exp.Expr:
    """Counts the boundaries crossed, where PostgreSQL would count whole months."""
    unit, start, end = unit_of(node), _date(node.expression), _date(node.this)
    if unit == "DAY":
        return _days_between(start, end, dialect)
    if unit in _WITHIN_A_DAY:
        total: exp.Expr = exp.cast(_days_between(start, end, dialect), "bigint")
        for each in _units_down_to(unit):
            parts = {"end": _part(each, node.this, dialect), "start": _part(each, node.expression, dialect)}
            total = build(":total * :count + :end - :start", total=total, count=_WITHIN_A_DAY[each], **parts)
        return total
    years = build(":end - :start", end=_part("YEAR", end, dialect), start=_part("YEAR", start, dialect))
    if unit == "YEAR":
        return years
    within = {"end": _part(unit, end, dialect), "start": _part(unit, start, dialect)}
    return build(":years * :count + :end - :start", years=years, count=12 if unit == "MONTH" else 4, **within)


def _date_trunc(node: exp.DateTrunc | exp.TimestampTrunc, dialect: str) -> exp.Expr:
    unit, day = unit_of(node), _date(node.this)
    if unit == "WEEK":
        day = _add_days(day, build("-:days", days=_days_since_monday(day.copy(), dialect)), dialect)
    elif size := {"MONTH": 1, "QUARTER": 3, "YEAR": 12}.get(unit):
        month = build(":m - (:m - 1) % :size", m=_part("MONTH", day, dialect), size=size)
        day = _from_parts(exp.DateFromParts(year=_part("YEAR", day, dialect), month=month, day=exp.convert(1)), dialect)
    moment: exp.Expr = exp.cast(day, "timestampntz")
    for each in _units_down_to(unit):
        moment = _add(moment, _part(each, node.this, dialect), each, dialect)
    return moment


def _from_parts(node: exp.DateFromParts, dialect: str) -> exp.Expr:
    if dialect == "trino":  # which has no such function
        parts = {name: exp.cast(node.args[name], "text") for name in ("year", "month", "day")}
        return build("cast(:year || '-' || :month || '-' || :day as date)", **parts)
    return exp.DateFromParts(**{name: exp.cast(node.args[name], "int") for name in ("year", "month", "day")})


def typed_literal(node: exp.Literal, dialect: str) -> exp.Expr:
    """Trino compares no date with text, and reads no T before a time. BigQuery reads no time without its seconds."""
    if not node.is_string or not re.fullmatch(r"\d{4}-\d\d-\d\d([ T][\d:.]+)?", node.name):
        return node
    place = (
        node.parent.parent
        if isinstance(node.parent, exp.If) and isinstance(node.parent.parent, exp.Case)
        else node.parent
    )
    if not isinstance(
        place, exp.Cast | exp.Predicate | exp.Coalesce | exp.Greatest | exp.Least | exp.Nullif | exp.Case
    ):
        return node
    if isinstance(node.parent, exp.If) and node.arg_key == "this":  # `case day when '2024-01-31'`
        kinds = {kind_of(place.this)} if place.this else set()
    else:
        kinds = (
            {kind_of(place)} if isinstance(place, exp.Case) else set(map(kind_of, (place, *place.iter_expressions())))
        )
    if not (kind := next((each for each in ("timestamp", "date") if each in kinds), None)):
        return node
    try:
        moment = datetime.fromisoformat(node.name)
    except ValueError:  # the engine will fail on it, as DuckDB does
        return node
    text = exp.Literal.string(moment.date() if kind == "date" else moment)
    return text if isinstance(place, exp.Cast) else exp.cast(text, kind)


RULES: list[tuple[type | tuple[type, ...], Callable[[Any, str], exp.Expr]]] = [
    ((*DATE_PARTS, *WEEKDAYS, exp.Extract), _date_part),
    ((exp.Add, exp.Sub), _date_arithmetic),
    (exp.DateDiff, _date_diff),
    ((exp.DateTrunc, exp.TimestampTrunc), _date_trunc),
    (exp.DateFromParts, _from_parts),
]
