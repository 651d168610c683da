"""Turns a column's cells into its type, and finds the rows that break its rules."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from headwater.engines.interface import arrow_type
from headwater.errors import AmbiguityError, DataError, count
from headwater.ingest.formats.grid import no_rows
from headwater.ingest.values import dates, numbers
from headwater.ingest.values.mixtures import WITH_OFFSET, WITHOUT_OFFSET
from headwater.ingest.values.text_bytes import has_byte, has_only_bytes
from headwater.json_values import compact_json
from headwater.project.declarations.bronze_tables import MAX_KEY_LENGTH, DateOrder, SourceTable
from headwater.project.declarations.columns import ANY_CURRENCY, Column
from headwater.sql.types import BOOLEANS, decimal_size

Breach = tuple[pa.Array, str]
"""Which rows break a rule, and what is then said of the column."""

_NOT_A = {"integer": "a whole number", "date": "a date", "timestamp": "a time", "boolean": "true or false"}
_UNIT = "ends in a letter that may be a unit (a million is written like 5M)"
_PADDED_KEY = "starts or ends with a space (set its trim: true if that makes no other key, and false if it does)"
_LEADING_ZERO = "starts with 0 (if it is a code, make it text; if it is a number, remove no_leading_zeros)"
_HAS_NUL = "holds a NUL character, which not every engine can store (set its trim: true to drop those)"
_TOO_FINE = "has digits beyond microseconds (set its drop_nanoseconds: true to load it without them)"
_ENDINGS_OF_UNITS = [*(before + unit for before in "0123456789 " for unit in "mbt"), " B", " K", " T"]


@dataclass(frozen=True)
class Conventions:
    """What a whole file shows about how it is written."""

    marks: numbers.Marks
    date_order: DateOrder
    received_at: datetime
    is_typed: bool


@dataclass(frozen=True)
class Converted:
    values: pa.Array
    breaches: list[Breach]
    notations: set[str] = field(default_factory=set)
    """The ways of writing that change what a value means, and that no setting has settled: see mixtures.py."""


def convert(table: SourceTable, name: str, cells: pa.Array, conventions: Conventions) -> Converted:
    """The cells are text, or already have the column's type."""
    column = table.columns[name]
    if column.is_number:
        found = _number(column, cells, conventions)
    elif column.type == "text":
        found = _text(
            column, cells, is_key=name in table.key, is_verbatim=column.is_verbatim(is_typed=conventions.is_typed)
        )
    elif column.type == "json":
        found = _json(cells)
    elif column.type == "boolean":
        found = _boolean(column, cells)
    else:
        found = _time(name, column, cells, conventions)
    missing = [(cells.is_null(), "is missing")] if cells.null_count and table.is_required(name) else []
    breaches = [(rows, f"{name} {what}") for rows, what in missing + found.breaches]
    return Converted(found.values, breaches, found.notations)


def normalized(text: pa.Array) -> pa.Array:
    """Spellings that look alike must be alike, or one sector becomes two."""
    if has_only_bytes(text, b"\0", b"\x7f"):
        return text
    return pc.utf8_normalize(pc.replace_substring(text, "\N{NO-BREAK SPACE}", " "), "NFC")


def _unreadable(column: Column, text: pa.Array, value: pa.Array) -> list[Breach]:
    if value.null_count == text.null_count:
        return []
    is_unread = pc.and_(pc.is_valid(text), pc.is_null(value))
    what = _NOT_A.get(column.type, "a number")
    if column.epoch:
        what += " in a spreadsheet's days" if column.epoch == "spreadsheet_days" else f" in {column.epoch} since 1970"
    elif column.type in ("date", "timestamp") and dates.look_like_epochs(text.filter(is_unread)):
        what += " (if it counts from 1970, set its epoch)"
    return [(is_unread, f"is not {what}")]


def _number(column: Column, cells: pa.Array, conventions: Conventions) -> Converted:
    if not pa.types.is_string(cells.type):
        return Converted(cells, _number_breaches(column, cells))
    value = numbers.cast_if_plain(cells, arrow_type(column.type), conventions.marks)
    if value is not None and column.decimals is None:
        found = Converted(value, _number_breaches(column, value))
    else:
        found = _written_number(column, cells, conventions.marks)
    if column.no_leading_zeros:
        found.breaches.append((pc.match_substring_regex(cells, r"^[-+]?0\d"), _LEADING_ZERO))
    if conventions.is_typed and column.type == "double":
        found.breaches.append((numbers.is_beyond_double(cells), "has more digits than a double holds"))
    return found


def _written_number(column: Column, text: pa.Array, marks: numbers.Marks) -> Converted:
    digits = numbers.digits(text, marks)
    if column.type == "double" and column.decimals is None:
        value = numbers.doubles(digits)
        breaches = _unreadable(column, text, value)
    else:
        value, breaches = _counted_number(column, text, digits)
    breaches += _number_breaches(column, digits)
    if has_only_bytes(text, b"%", b"9"):  # no letter, and no sign of a currency
        return Converted(value, breaches)

    may_end_in_unit = pc.is_in(pc.utf8_slice_codeunits(text, -2), pa.array(_ENDINGS_OF_UNITS))
    breaches.append((pc.and_(may_end_in_unit, pc.is_valid(value)), _UNIT))
    signs = numbers.currency_signs(pc.if_else(pc.is_valid(value), text, None))
    if column.currency not in (None, ANY_CURRENCY):
        breaches.append((pc.not_equal(signs, column.currency), f"is not in {column.currency}"))
    return Converted(value, breaches, set() if column.currency else set(signs.unique().drop_null().to_pylist()))


def _counted_number(column: Column, text: pa.Array, digits: pa.Array) -> tuple[pa.Array, list[Breach]]:
    """Converts a number for a column that limits its digits."""
    short = numbers.shortest(digits)
    places = numbers.places(short)
    value = numbers.doubles(digits) if column.type == "double" else numbers.exact(short, column.type)
    if column.type == "integer":
        scale, breaches = 0, _unreadable(column, text, pc.if_else(pc.equal(places, 0), short, None))
    else:
        scale = decimal_size(column.type)[1] if column.kind == "decimal" else 38
        most = scale if column.decimals is None else min(scale, column.decimals)
        too_precise = f"has more than {count(most, 'decimal', 'decimals')}"
        breaches = [*_unreadable(column, text, short), (pc.greater(places, most), too_precise)]
    breaches.append((pc.and_(pc.less_equal(places, scale), pc.is_null(value)), f"is too large for {column.type}"))
    return value, breaches


def _number_breaches(column: Column, number: pa.Array) -> list[Breach]:
    if (column.min, column.above, column.max, column.allowed) == (None, None, None, None):
        return []
    # Arrow's cast from a decimal may miss the nearest double, and then 0.3 would be below a min of 0.3.
    near = numbers.doubles(number.cast(pa.string()) if pa.types.is_decimal(number.type) else number)
    breaches = list(_out_of_range(column, near))
    if column.allowed:
        is_allowed = pc.is_in(near, pa.array(map(float, column.allowed), pa.float64()))
        breaches.append((pc.and_(pc.is_valid(near), pc.invert(is_allowed)), column.not_allowed))
    return breaches


def _out_of_range(column: Column, value: pa.Array) -> Iterator[Breach]:
    comparisons = {"<": pc.less, "<=": pc.less_equal, ">": pc.greater}
    return ((comparisons[sign](value, bound), what) for sign, bound, what in column.bounds())


def _text(column: Column, text: pa.Array, *, is_key: bool, is_verbatim: bool) -> Converted:
    def as_stored(some: pa.Array) -> pa.Array:
        some = some if is_verbatim else normalized(some)
        return pc.utf8_upper(some) if column.upper_case else some

    value, breaches = as_stored(text), list[Breach]()
    if is_verbatim and has_byte(value, b"\0"):
        breaches.append((pc.match_substring(value, "\0"), _HAS_NUL))
        value = pc.replace_substring(value, "\0", "\N{REPLACEMENT CHARACTER}")  # the quarantine stores its key
    if is_key:
        breaches.append((pc.greater(pc.binary_length(value), MAX_KEY_LENGTH), f"is over {MAX_KEY_LENGTH} bytes long"))
    if is_key and is_verbatim and column.trim is None and not has_only_bytes(value, b"!", b"~"):
        breaches.append((pc.not_equal(value, pc.utf8_trim_whitespace(value)), _PADDED_KEY))
    if column.prefix:
        breaches.append((pc.invert(pc.starts_with(value, column.prefix)), f"does not start with '{column.prefix}'"))
    if column.pattern:
        matches = pc.match_substring_regex(value, f"^(?:{column.pattern})$")
        breaches.append((pc.invert(matches), f"does not match {column.pattern}"))
    if column.allowed:
        is_allowed = pc.is_in(value, as_stored(pa.array(column.allowed)))
        breaches.append((pc.and_(pc.is_valid(value), pc.invert(is_allowed)), column.not_allowed))
    return Converted(value, breaches)


def _json(text: pa.Array) -> Converted:
    def compact(each: str | None) -> str | None:
        try:
            return None if each is None else compact_json(each)
        except DataError:
            return None

    value = pa.array(map(compact, text.to_pylist()), pa.string())
    return Converted(value, [(pc.and_(pc.is_valid(text), pc.is_null(value)), "is not JSON, or nests too deeply")])


def _boolean(column: Column, cells: pa.Array) -> Converted:
    if not pa.types.is_string(cells.type):
        return Converted(cells, [])
    encoded = cells.dictionary_encode()
    meanings = [BOOLEANS.get(each.lower()) for each in encoded.dictionary.to_pylist()]
    value = pa.array(meanings, pa.bool_()).take(encoded.indices)
    return Converted(value, _unreadable(column, cells, value))


def _time(name: str, column: Column, cells: pa.Array, conventions: Conventions) -> Converted:
    if conventions.is_typed and not column.epoch and pa.types.is_string(cells.type):
        text = _without_day_numbers(name, cells)
    else:
        text = cells
    if column.type == "date":
        value = _dates(column, text, conventions.date_order)
        found = Converted(value, _unreadable(column, cells, value))
    else:
        times = _timestamps(column, text, conventions.date_order)
        found = _in_its_zone(column, times)
        found.breaches.extend(_unreadable(column, cells, times.values))
        found.breaches.extend([] if column.drop_nanoseconds else [(times.is_too_fine, _TOO_FINE)])
    found.breaches.extend(_out_of_range(column, found.values))
    if column.not_future:  # east of Greenwich it may be tomorrow already
        found.breaches.append(
            (pc.greater(found.values, conventions.received_at + timedelta(days=1)), "is in the future")
        )
    return found


def _without_day_numbers(name: str, text: pa.Array) -> pa.Array:
    """Outside a spreadsheet, nothing says from when such a number counts."""
    is_day_number = dates.is_day_number(text)
    if 2 * is_day_number.true_count > len(text) - text.null_count:
        example = text.filter(is_day_number)[0]
        raise AmbiguityError(
            f"'{example}' in column {name} could count days since 1970, or as a spreadsheet does.",
            "its epoch to days or spreadsheet_days",
        )
    return pc.if_else(is_day_number, None, text) if is_day_number.true_count else text


def _dates(column: Column, cells: pa.Array, order: DateOrder) -> pa.Array:
    if not pa.types.is_string(cells.type):
        return cells
    if not column.epoch:
        return dates.parse_dates(cells, order)
    counted = dates.parse_epochs(cells, column.epoch)
    days = pc.floor_temporal(counted, unit="day")
    if column.epoch != "spreadsheet_days":  # at any other time than midnight, the local day may be another
        days = pc.if_else(pc.equal(days, counted), days, None)
    return pc.coalesce(days.cast(pa.date32()), dates.parse_dates(_other_than_numbers(cells), order))


def _timestamps(column: Column, cells: pa.Array, order: DateOrder) -> dates.Times:
    if not pa.types.is_string(cells.type):
        never = no_rows(len(cells))
        return dates.Times(cells.view(pa.timestamp("us")), cells.is_valid() if cells.type.tz else never, never)
    if not column.epoch:
        return dates.parse_timestamps(cells, order)
    counted, written = (
        dates.parse_epochs(cells, column.epoch),
        dates.parse_timestamps(_other_than_numbers(cells), order),
    )
    is_utc = (
        written.has_offset if column.epoch == "spreadsheet_days" else pc.or_(counted.is_valid(), written.has_offset)
    )
    return dates.Times(pc.coalesce(counted, written.values), is_utc, written.is_too_fine)


def _other_than_numbers(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(text, r"^-?\d+(\.\d+)?$"), None, text)


def _in_its_zone(column: Column, times: dates.Times) -> Converted:
    value, has_offset = times.values, times.has_offset
    if column.timezone:
        moved = pc.if_else(has_offset, value, dates.from_zone_to_utc(value, column.timezone))
        is_unclear = pc.and_(pc.is_valid(value), pc.is_null(moved))
        return Converted(moved, [(is_unclear, f"is a time that clocks in {column.timezone} skip, or show twice")])
    notations = {WITH_OFFSET} if has_offset.true_count else set()
    if has_offset.true_count < len(value) - value.null_count and _has_time_of_day(value, has_offset):
        notations.add(WITHOUT_OFFSET)
    return Converted(value, [], notations)


def _has_time_of_day(value: pa.Array, has_offset: pa.Array) -> bool:
    """A plain date among the times, such as 9999-12-31 for "never", says nothing of their zone."""
    local = value.filter(pc.invert(has_offset)) if has_offset.true_count else value
    return any(pc.any(pc.not_equal(some, pc.floor_temporal(some, unit="day"))).as_py() for some in (local[:1], local))
