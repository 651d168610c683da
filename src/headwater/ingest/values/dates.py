"""Reads a file's dates. A file has one order of day and month, and its own values usually show which."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from headwater.errors import AmbiguityError, DataError
from headwater.ingest.formats.grid import no_rows
from headwater.ingest.values.text_bytes import has_only_bytes
from headwater.project.declarations.bronze_tables import DateOrder
from headwater.project.declarations.columns import PER_SECOND, DayCount, EpochUnit

_ORDERS: dict[DateOrder, str] = {"day_first": "dmy", "month_first": "mdy", "year_first": "ymd"}
_ORDER_SETTING = "date_order to day_first, month_first or year_first"
_TIME = re.compile(r"(?:T|,?\s+)(\d{1,2}):\d\d[\d:.,]*\s*(?:[AP]M)?\s*(Z|[A-Z]{2,5}|[+-]\d\d:?\d?\d?)?$", re.I)
_NUMERIC = re.compile(r"(\d{1,4})([-/.]) ?(\d{1,2})\2 ?(\d{1,4})\.?", re.ASCII)
_DAY_NUMBER = re.compile(r"[2-7]\d{4}(\.\d+)?", re.ASCII)
"""A spreadsheet's, from 1954 to 2119."""
_UTC = ("Z", "UTC", "GMT", "+00:00", "+0000", "+00")
_DEFAULTS = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 3, tzinfo=UTC))
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?P<offset>Z|[+-]\d\d(?::?\d\d)?)?)?")
_NAMED_OFFSET = re.compile(r"\s*(?:UTC|GMT) ?([+-])(\d\d?):?(\d\d)?(?: \(.*\))?")
"""dateutil would turn its sign round."""
_SIX_DECIMALS = r":\d\d[.,]\d{6}"
_UNIX_START, _SPREADSHEET_START = date(1970, 1, 1), date(1899, 12, 30)
_CALENDAR = ((date.min - _UNIX_START).days, (date.max - _UNIX_START).days + 1)
_MICROSECONDS_A_DAY = 86400 * 10**6

Readings = Mapping[DateOrder, date | None]


class Times(NamedTuple):
    values: pa.Array
    has_offset: pa.Array
    """Which of them had one, and are now in UTC."""
    is_too_fine: pa.Array
    """Which of them have lost digits beyond the microseconds."""


def settle_order(texts: Iterable[pa.Array], setting: DateOrder | None) -> DateOrder:
    """
    >>> text = pa.array(["01/02/2024", "31/01/2024", "2024-01-04 00:00:00+09:00", "soon"])
    >>> [str(day) for day in parse_dates(text, settle_order([text], None)).to_pylist()]
    ['2024-02-01', '2024-01-31', '2024-01-04', 'None']
    """
    readings: dict[str, Readings] = {}
    for column in texts:
        starts = pc.binary_slice(column.view(pa.binary()), 0, 3).view(pa.string())
        if has_only_bytes(starts, b"0", b"9"):
            continue  # each starts with its year
        distinct = pc.unique(column.filter(pc.match_substring_regex(column, r"^\d{1,2}[-/.]")))
        days = {_split(text)[0] for text in distinct.to_pylist()}
        readings |= {day: _readings(day) for day in sorted(days) if _NUMERIC.fullmatch(day)}
    order = _order_of(readings, setting)
    if setting and order != setting:
        against = [text for text, each in readings.items() if each[order] and not each[setting]]
        if len(against) == 1 < len(readings) - 1:
            raise DataError(f"only '{against[0]}' goes against date_order: {setting}. Correct it, or the setting.")
    return order


def parse_dates(text: pa.Array, order: DateOrder) -> pa.Array:
    """Null where the text is no date. The day is taken as written: moving it to UTC puts Tokyo a day back."""
    if _ISO_DATE.fullmatch(_first(text)):
        with suppress(pa.ArrowInvalid):
            return within_calendar(text.cast(pa.date32()))
    encoded = text.dictionary_encode()
    days = [_readings(_local_day(each))[order] for each in encoded.dictionary.to_pylist()]
    return pa.array(days, pa.date32()).take(encoded.indices)


def parse_timestamps(text: pa.Array, order: DateOrder) -> Times:
    """A time with an offset is moved to UTC, and one without is kept as written.

    >>> text = pa.array(["31.01.2024 5:30 PM", "2024-01-31T17:30:00+01:00", "2024-01-31 17:30 CST"])
    >>> [str(each) for each in parse_timestamps(text, "day_first").values.to_pylist()]
    ['2024-01-31 17:30:00', '2024-01-31 16:30:00', 'None']
    """
    is_too_fine = has_offset = no_rows(len(text))
    first = _ISO_TIME.fullmatch(_first(text))
    if first and (values := _cast_iso(text, has_offset=bool(first["offset"]))) is not None:
        return Times(values, values.is_valid() if first["offset"] else has_offset, is_too_fine)

    is_too_fine = pc.match_substring_regex(text, rf"{_SIX_DECIMALS}0*[1-9]")
    text = without_nanoseconds(text)
    offsets = pc.struct_field(pc.extract_regex(text, f"^{_ISO_TIME.pattern}$"), "offset")
    values = pa.nulls(len(text), pa.timestamp("us"))
    for is_zoned, is_like in ((False, pc.equal(offsets, "")), (True, pc.not_equal(offsets, ""))):
        if (some := _cast_iso(pc.if_else(is_like, text, None), has_offset=is_zoned)) is not None:
            values, has_offset = pc.coalesce(values, some), some.is_valid() if is_zoned else has_offset

    others = pc.if_else(values.is_null(), text, None).dictionary_encode()
    times = [_timestamp(each, order) for each in others.dictionary.to_pylist()]
    values = pc.coalesce(values, pa.array(times, pa.timestamp("us")).take(others.indices))
    is_zoned = pa.array([bool(each and each.tzinfo) for each in times], pa.bool_()).take(others.indices)
    return Times(values, pc.or_(has_offset, is_zoned.fill_null(False)), is_too_fine)


def without_nanoseconds(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, rf"({_SIX_DECIMALS})\d+", r"\1")


def parse_epochs(text: pa.Array, unit: EpochUnit | DayCount) -> pa.Array:
    """Seconds and less are null beyond the years 1900 to 2200, where milliseconds end up if taken for seconds.

    >>> [str(each) for each in parse_epochs(pa.array(["1706722200.5", "1706722200500"]), "seconds").to_pylist()]
    ['2024-01-31 17:30:00.500000', 'None']
    >>> str(parse_epochs(pa.array(["20454"]), "days")[0])
    '2026-01-01 00:00:00'
    """
    counts = pc.if_else(pc.match_substring_regex(text, r"^-?\d{1,17}(\.\d+)?$"), text, None).cast(pa.float64())
    if unit in PER_SECOND:
        seconds = pc.divide(counts, float(PER_SECOND[unit]))
        is_plausible = pc.and_(pc.greater(seconds, -2.2e9), pc.less(seconds, 7.3e9))
        microseconds = pc.round(pc.multiply(pc.if_else(is_plausible, counts, None), 1e6 / PER_SECOND[unit]))
        return microseconds.cast(pa.int64()).cast(pa.timestamp("us"))
    days = pc.add(counts, (_SPREADSHEET_START - _UNIX_START).days) if unit == "spreadsheet_days" else counts
    seconds = pc.round(pc.multiply(pc.if_else(pc.less(pc.abs(days), 1e7), days, None), 86400))
    return within_calendar(seconds.cast(pa.int64()).cast(pa.timestamp("s")).cast(pa.timestamp("us")))


def look_like_epochs(text: pa.Array) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, r"^-?\d{9,16}(\.\d+)?$")).as_py())


def is_day_number(text: pa.Array) -> pa.Array:
    """Returns which values a spreadsheet would show as dates."""
    return pc.match_substring_regex(text, f"^{_DAY_NUMBER.pattern}$").fill_null(False)


def within_calendar(times: pa.Array) -> pa.Array:
    """Puts nulls for the dates or times outside the years 1 to 9999, which not every engine has."""
    is_date = pa.types.is_date32(times.type)
    counts = times.view(pa.int32() if is_date else pa.int64())
    least, most = (each * (1 if is_date else _MICROSECONDS_A_DAY) for each in _CALENDAR)
    found = pc.min_max(counts).as_py()
    if found["min"] is None or (least <= found["min"] and found["max"] < most):
        return times
    return pc.if_else(pc.and_(pc.greater_equal(counts, least), pc.less(counts, most)), times, None)


def from_zone_to_utc(times: pa.Array, zone: str) -> pa.Array:
    """Null for a time that the clocks there skip or show twice.

    >>> times = pa.array([datetime.fromisoformat(each) for each in ("2024-07-01 12:05", "2024-10-27 02:30")])
    >>> [str(each) for each in from_zone_to_utc(times, "Europe/Berlin").to_pylist()]
    ['2024-07-01 10:05:00', 'None']
    """
    clocks, quarters = ZoneInfo(zone), pc.floor_temporal(times, 15, "minute").dictionary_encode()

    def offset_at(moment: datetime) -> timedelta | None:
        first, second = (clocks.utcoffset(moment.replace(fold=fold)) for fold in (0, 1))
        return first if first == second else None

    offsets = pa.array(map(offset_at, quarters.dictionary.to_pylist()), pa.duration("us"))
    moved = pc.subtract(times, offsets.take(quarters.indices))
    # The first and the last day of the calendar stand for "always", and so are in no zone.
    return pc.if_else(moved.is_valid(), pc.coalesce(within_calendar(moved), times), None)


def _first(text: pa.Array) -> str:
    return next((str(each.as_py()) for each in text.drop_null()[:1]), "")


def _cast_iso(text: pa.Array, *, has_offset: bool) -> pa.Array | None:
    try:
        return within_calendar(text.cast(pa.timestamp("us", "UTC" if has_offset else None)).view(pa.timestamp("us")))
    except pa.ArrowInvalid:
        return None


def _timestamp(text: str, order: DateOrder) -> datetime | None:
    """It is in UTC, and says so, if the text has an offset.

    >>> [str(_timestamp(each, "day_first")) for each in ("31.01.2024 17:30 GMT+1", "Wed Jan 31 17:30:00 2024")]
    ['2024-01-31 16:30:00+00:00', '2024-01-31 17:30:00']
    """
    text = _NAMED_OFFSET.sub(lambda found: f" {found[1]}{int(found[2]):02}:{found[3] or '00'}", text[:100])
    written, clock = _split(text)
    if not (day := _readings(written)[order]):
        return None
    midnight = datetime.combine(day, time())
    if not clock and not re.search("[A-Za-z]", text):
        return midnight + timedelta(seconds=round(float(text) % 1 * 86400)) if _DAY_NUMBER.fullmatch(text) else midnight
    try:
        # With the name of a month, the time may stand anywhere in the text.
        moment = parser.parse(clock[0].lstrip("Tt, ") if clock else text, default=midnight, tzinfos=_zone_for)
        return moment.astimezone(UTC) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None


def _zone_for(name: str | None, offset: int | None) -> tzinfo | None:
    if name and name.upper() not in _UTC:
        raise ValueError(name)  # CST is Chicago, Havana or Shanghai
    return timezone(timedelta(seconds=offset or 0)) if name or offset is not None else None


def _order_of(readings: Mapping[str, Readings], setting: DateOrder | None) -> DateOrder:
    """An order is ruled out only by another that reads all it reads, and more."""
    read = {order: {text for text, each in readings.items() if each[order]} for order in _ORDERS}
    orders = [order for order in _ORDERS if not any(read[order] < other for other in read.values())]
    open_texts = [text for text, each in readings.items() if len(set(each.values())) > 1]
    if setting is None and all(re.match(r"\d+\.", text) for text in open_texts):
        setting = "day_first"  # as everyone does who writes dates with dots
    if setting in orders:
        return setting
    if rival := next((order for order in orders if read[order] != read[orders[0]]), None):
        one, other = min(read[orders[0]] - read[rival]), min(read[rival] - read[orders[0]])
        raise AmbiguityError(f"'{one}' and '{other}' put day and month in different orders.", _ORDER_SETTING)
    for text, each in readings.items():
        if len(days := sorted({day for order in orders if (day := each[order])})) > 1:
            choices = " or ".join(f"{day.day} {day:%B %Y}" for day in days)
            raise AmbiguityError(f"'{text}' could be {choices}.", _ORDER_SETTING)
    return orders[0]


def _split(text: str) -> tuple[str, re.Match[str] | None]:
    """Returns the day, and the time after it."""
    clock = _TIME.search(text[:64])
    return text[: clock.start()] if clock else text, clock


def _local_day(text: str) -> str:
    day, clock = _split(text)
    if clock and (clock[2] or "").upper() in _UTC and int(clock[1]) >= 11:
        raise DataError(
            f"'{text}' is in UTC, and further east it is the next day. Save the local date, or declare a timestamp."
        )
    return day


@lru_cache(maxsize=2**16)
def _readings(text: str) -> Readings:
    if _DAY_NUMBER.fullmatch(text):
        return dict.fromkeys(_ORDERS, _SPREADSHEET_START + timedelta(days=int(text[:5])))
    if compact := re.fullmatch(r"(\d{4})(\d\d)(\d\d)", text, re.ASCII):
        text = "-".join(compact.groups())
    if not (numeric := _NUMERIC.fullmatch(text)):
        return dict.fromkeys(_ORDERS, _with_month_name(text))
    first, _, second, third = numeric.groups()
    if len(first) == 4:
        return dict.fromkeys(_ORDERS, _date("ymd", first, second, third))
    return {order: _date(parts, first, second, third) for order, parts in _ORDERS.items()}


def _date(order: str, *parts: str) -> date | None:
    year, month, day = (parts[order.index(each)] for each in "ymd")
    try:
        if len(year) == 2:
            year = str(int(year) + (1900 if int(year) >= 69 else 2000))  # POSIX's rule
        return date(int(year), int(month), int(day)) if len(year) == 4 else None
    except ValueError:
        return None


def _with_month_name(text: str) -> date | None:
    """Parsed against two defaults, so that a part the text lacks cannot be filled in unseen."""
    if len(text) > 40 or not re.search(r"[A-Za-z]{3}", text):
        return None
    try:
        days = {parser.parse(text, default=each, ignoretz=True).date() for each in _DEFAULTS}
    except (ValueError, OverflowError):
        return None
    return days.pop() if len(days) == 1 else None
