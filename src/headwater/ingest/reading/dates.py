"""Reads a file's dates. A file has one order of day and month, and its own values usually show which."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from headwater.errors import AmbiguityError, DataError
from headwater.project.columns import PER_SECOND, EpochUnit
from headwater.project.sources import DateOrder

_ORDERS: dict[DateOrder, str] = {"day_first": "dmy", "month_first": "mdy", "year_first": "ymd"}
_TIME = re.compile(r"(?:T|,?\s+)(\d{1,2}):\d\d[\d:.,]*\s*(?:[AP]M)?\s*(Z|[A-Z]{2,5}|[+-]\d\d:?\d?\d?)?$", re.I)
_NUMERIC = re.compile(r"(\d{1,4})([-/.]) ?(\d{1,2})\2 ?(\d{1,4})\.?", re.ASCII)
_DAY_NUMBER = re.compile(r"[2-7]\d{4}(\.\d+)?", re.ASCII)
"""A spreadsheet's, from 1954 to 2119."""
_UTC = ("Z", "UTC", "GMT", "+00:00", "+0000", "+00")
_DEFAULTS = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 3, tzinfo=UTC))

Readings = Mapping[DateOrder, date | None]


def settle_order(texts: Iterable[pa.Array], setting: DateOrder | None, *, is_from_0_2: bool = False) -> DateOrder:
    """
    >>> text = pa.array(["01/02/2024", "31/01/2024", "2024-01-04 00:00:00+09:00", "soon"])
    >>> [str(day) for day in parse_dates(text, settle_order([text], None)).to_pylist()]
    ['2024-02-01', '2024-01-31', '2024-01-04', 'None']
    """
    readings: dict[str, Readings] = {}
    for column in texts:
        distinct = pc.unique(column.filter(pc.match_substring_regex(column, r"^\d{1,2}[-/.]")))
        days = {_split(text)[0] for text in distinct.to_pylist()}
        readings |= {day: _readings(day) for day in sorted(days) if _NUMERIC.fullmatch(day)}
    order = _order_of(readings, setting)
    if setting and order != setting and not is_from_0_2:
        against = [text for text, each in readings.items() if each[order] and not each[setting]]
        if len(against) == 1 < len(readings) - 1:
            raise DataError(f"only '{against[0]}' goes against date_order: {setting}. Correct it, or the setting.")
    return order


def parse_dates(text: pa.Array, order: DateOrder) -> pa.Array:
    """Null where the text is no date. The day is taken as written: moving it to UTC puts Tokyo a day back."""
    encoded = text.dictionary_encode()
    days = [_readings(_local_day(each))[order] for each in encoded.dictionary.to_pylist()]
    return pa.array(days, pa.date32()).take(encoded.indices)


def parse_timestamps(text: pa.Array, order: DateOrder) -> pa.Array:
    """A time with an offset is moved to UTC, and one without is kept as written.

    >>> text = pa.array(["31.01.2024 5:30 PM", "2024-01-31T17:30:00+01:00", "2024-01-31 17:30 CST"])
    >>> [str(each) for each in parse_timestamps(text, "day_first").to_pylist()]
    ['2024-01-31 17:30:00', '2024-01-31 16:30:00', 'None']
    """
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.timestamp("us", zone)).cast(pa.timestamp("us"))
    encoded = text.dictionary_encode()
    times = [_timestamp(each, order) for each in encoded.dictionary.to_pylist()]
    return pa.array(times, pa.timestamp("us")).take(encoded.indices)


def parse_epochs(text: pa.Array, unit: EpochUnit) -> pa.Array:
    """Null beyond the years 1900 to 2200, which is where milliseconds end up if they are taken for seconds.

    >>> [str(each) for each in parse_epochs(pa.array(["1706722200.5", "1706722200500"]), "seconds").to_pylist()]
    ['2024-01-31 17:30:00.500000', 'None']
    """
    counts = pc.if_else(pc.match_substring_regex(text, r"^-?\d{1,17}(\.\d+)?$"), text, None).cast(pa.float64())
    seconds = pc.divide(counts, float(PER_SECOND[unit]))
    is_plausible = pc.and_(pc.greater(seconds, -2.2e9), pc.less(seconds, 7.3e9))
    microseconds = pc.round(pc.multiply(pc.if_else(is_plausible, counts, None), 1e6 / PER_SECOND[unit]))
    return microseconds.cast(pa.int64()).cast(pa.timestamp("us"))


def look_like_epochs(text: pa.Array) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, r"^\d{9,16}(\.\d+)?$")).as_py())


def _timestamp(text: str, order: DateOrder) -> datetime | None:
    written, clock = _split(text)
    if not (day := _readings(written)[order]):
        return None
    midnight = datetime.combine(day, time())
    if not clock:
        return midnight + timedelta(seconds=round(float(text) % 1 * 86400)) if _DAY_NUMBER.fullmatch(text) else midnight
    if clock[2] and clock[2].isalpha() and clock[2].upper() not in _UTC:
        return None  # CST is Chicago, Havana or Shanghai
    try:
        moment = parser.parse(clock[0].lstrip("Tt, "), default=midnight)
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None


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
        raise AmbiguityError(f"'{one}' and '{other}' put day and month in different orders.", "date_order")
    for text, each in readings.items():
        if len(days := sorted({day for order in orders if (day := each[order])})) > 1:
            choices = " or ".join(f"{day.day} {day:%B %Y}" for day in days)
            raise AmbiguityError(f"'{text}' could be {choices}.", "date_order")
    return orders[0]


def _split(text: str) -> tuple[str, re.Match[str] | None]:
    """The day, and the time after it."""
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
        return dict.fromkeys(_ORDERS, date(1899, 12, 30) + timedelta(days=int(text[:5])))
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
