"""Turns a column's text into its type, and finds the rows that break its rules."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from headwater.errors import count
from headwater.ingest.reading import dates, numbers
from headwater.project.columns import BOOLEANS, Column, decimal_size
from headwater.project.sources import MAX_KEY_LENGTH, DateOrder, SourceTable

Breach = tuple[pa.Array, str]
"""Which rows break a rule, and what is then said of the column."""

_NOT_A = {"integer": "a whole number", "date": "a date", "timestamp": "a time", "boolean": "true or false"}
_UNIT = "ends in a letter that may be a unit (a million is written like 5M)"
_PADDED_KEY = "starts or ends with a space (set its trim: true if that makes no other key, and false if it does)"
_ENDINGS_OF_UNITS = pa.array([*(before + unit for before in "0123456789 " for unit in "mbt"), " B", " K", " T"])


@dataclass(frozen=True)
class Conventions:
    """What a whole file shows about how it is written."""

    marks: numbers.Marks
    date_order: DateOrder
    received_at: datetime
    is_from_0_2: bool


def convert(table: SourceTable, name: str, text: pa.Array, conventions: Conventions) -> tuple[pa.Array, list[Breach]]:
    column = table.columns[name]
    breaches = [(pc.is_null(text), "is missing")] if table.is_required(name) else []
    if column.is_number:
        value, own = _number(column, text, conventions.marks)
        if not conventions.is_from_0_2:
            own.append((pc.and_(_may_end_in_unit(text), pc.is_valid(value)), _UNIT))
    elif column.type == "text":
        value = _text(column, text)
        own = list(_text_breaches(column, value, is_key=name in table.key))
    else:
        value = _time_or_boolean(column, text, conventions.date_order)
        own = [_unreadable(column, text, value), *_out_of_range(column, value)]
        if column.not_future:  # east of Greenwich it may be tomorrow already
            own.append((pc.greater(value, conventions.received_at + timedelta(days=1)), "is in the future"))
    return value, [(rows, f"{name} {what}") for rows, what in breaches + own]


def _unreadable(column: Column, text: pa.Array, value: pa.Array) -> Breach:
    is_unread = pc.and_(pc.is_valid(text), pc.is_null(value))
    what = f"a time in {column.epoch} since 1970" if column.epoch else _NOT_A.get(column.type, "a number")
    if column.type == "timestamp" and not column.epoch and dates.look_like_epochs(text.filter(is_unread)):
        what += " (if it counts from 1970, set its epoch)"
    return is_unread, f"is not {what}"


def _number(column: Column, text: pa.Array, marks: numbers.Marks) -> tuple[pa.Array, list[Breach]]:
    digits = numbers.digits(text, marks)
    value = near = numbers.doubles(digits)
    breaches = list(_out_of_range(column, near))
    if column.allowed:
        is_allowed = pc.is_in(near, pa.array(map(float, column.allowed), pa.float64()))
        breaches.append((pc.and_(pc.is_valid(near), pc.invert(is_allowed)), _not_one_of(column.allowed)))
    if column.type == "double" and column.decimals is None:
        return value, [_unreadable(column, text, value), *breaches]

    short = numbers.shortest(digits)
    places = numbers.places(short)
    if column.type != "double":
        value = numbers.exact(short, column.type)
    if column.type == "integer":
        scale, own = 0, [_unreadable(column, text, pc.if_else(pc.equal(places, 0), short, None))]
    else:
        scale = decimal_size(column.type)[1] if column.kind == "decimal" else 38
        most = scale if column.decimals is None else min(scale, column.decimals)
        too_precise = f"has more than {count(most, 'decimal', 'decimals')}"
        own = [_unreadable(column, text, short), (pc.greater(places, most), too_precise)]
    own.append((pc.and_(pc.less_equal(places, scale), pc.is_null(value)), f"is too large for {column.type}"))
    return value, own + breaches


def _may_end_in_unit(text: pa.Array) -> pa.Array:
    """Such as metres, tonnes or bytes."""
    return pc.is_in(pc.utf8_slice_codeunits(text, -2), _ENDINGS_OF_UNITS)


def _out_of_range(column: Column, value: pa.Array) -> Iterator[Breach]:
    rules = (
        (pc.less, column.min, "below"),
        (pc.less_equal, column.above, "not above"),
        (pc.greater, column.max, "above"),
    )
    for breaks, bound, word in rules:
        if bound is not None:
            spelled = f"{bound:.15g}" if isinstance(bound, float) else str(bound).removesuffix(" 00:00:00")
            yield breaks(value, bound), f"is {word} {spelled}"


def _text(column: Column, text: pa.Array) -> pa.Array:
    """Spellings that look alike must be alike, or one sector becomes two."""
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.utf8_normalize(pc.replace_substring(text, "\N{NO-BREAK SPACE}", " "), "NFC")
    return pc.utf8_upper(text) if column.upper_case else text


def _text_breaches(column: Column, value: pa.Array, *, is_key: bool) -> Iterator[Breach]:
    if is_key:
        yield pc.greater(pc.binary_length(value), MAX_KEY_LENGTH), f"is over {MAX_KEY_LENGTH} bytes long"
    if is_key and column.trim is None:  # only a database's text has kept its spaces
        yield pc.not_equal(value, pc.utf8_trim_whitespace(value)), _PADDED_KEY
    if column.prefix:
        yield pc.invert(pc.starts_with(value, column.prefix)), f"does not start with '{column.prefix}'"
    if column.pattern:
        yield pc.invert(pc.match_substring_regex(value, f"^(?:{column.pattern})$")), f"does not match {column.pattern}"
    if column.allowed:
        is_allowed = pc.is_in(value, _text(column, pa.array(column.allowed)))
        yield pc.and_(pc.is_valid(value), pc.invert(is_allowed)), _not_one_of(column.allowed)


def _not_one_of(allowed: list[str]) -> str:
    return f"is not one of {', '.join(allowed[:5])}{', …' * (len(allowed) > 5)}"


def _time_or_boolean(column: Column, text: pa.Array, order: DateOrder) -> pa.Array:
    if column.type == "boolean":
        return pa.array(list(BOOLEANS.values())).take(pc.index_in(pc.ascii_lower(text), pa.array(list(BOOLEANS))))
    if column.epoch:
        return dates.parse_epochs(text, column.epoch)
    return (dates.parse_dates if column.type == "date" else dates.parse_timestamps)(text, order)
