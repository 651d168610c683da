"""A symbol's exchange and currency follow from its Yahoo suffix."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

from headwater.extensions import Delivery

if TYPE_CHECKING:
    import pyarrow as pa

WEEKDAYS = "weekdays"
"""The calendar of a symbol whose suffix is unknown."""

WHOLE_UNITS = {"GBp": "GBP", "GBX": "GBP", "ZAc": "ZAR", "ZAC": "ZAR", "ILA": "ILS"}

UNFINISHED = "its session had not closed when the file was saved"

_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Exchange:
    calendar: str
    currency: str | None


_SUFFIXES = {
    "": Exchange("XNYS", "USD"),
    "AS": Exchange("XAMS", "EUR"),
    "AT": Exchange("ASEX", "EUR"),
    "AX": Exchange("XASX", "AUD"),
    "BK": Exchange("XBKK", "THB"),
    "BO": Exchange("XBOM", "INR"),
    "BR": Exchange("XBRU", "EUR"),
    "CO": Exchange("XCSE", "DKK"),
    "DE": Exchange("XETR", "EUR"),
    "F": Exchange("XFRA", "EUR"),
    "HE": Exchange("XHEL", "EUR"),
    "HK": Exchange("XHKG", "HKD"),
    "IR": Exchange("XDUB", "EUR"),
    "IS": Exchange("XIST", "TRY"),
    "JK": Exchange("XIDX", "IDR"),
    "JO": Exchange("XJSE", "ZAc"),
    "KL": Exchange("XKLS", "MYR"),
    "KQ": Exchange("XKRX", "KRW"),
    "KS": Exchange("XKRX", "KRW"),
    "L": Exchange("XLON", "GBp"),
    "LS": Exchange("XLIS", "EUR"),
    "MC": Exchange("XMAD", "EUR"),
    "MI": Exchange("XMIL", "EUR"),
    "MX": Exchange("XMEX", "MXN"),
    "NS": Exchange("XBOM", "INR"),
    "NZ": Exchange("XNZE", "NZD"),
    "OL": Exchange("XOSL", "NOK"),
    "PA": Exchange("XPAR", "EUR"),
    "SA": Exchange("BVMF", "BRL"),
    "SI": Exchange("XSES", "SGD"),
    "SS": Exchange("XSHG", "CNY"),
    "ST": Exchange("XSTO", "SEK"),
    "SW": Exchange("XSWX", "CHF"),
    "SZ": Exchange("XSHG", "CNY"),
    "T": Exchange("XTKS", "JPY"),
    "TA": Exchange("XTAE", "ILA"),
    "TO": Exchange("XTSE", "CAD"),
    "TW": Exchange("XTAI", "TWD"),
    "VI": Exchange("XWBO", "EUR"),
    "WA": Exchange("XWAR", "PLN"),
}


def exchange_of(symbol: str) -> Exchange:
    """
    >>> exchange_of("7203.T"), exchange_of("BRK-B").calendar, exchange_of("ABC.XX").calendar
    (Exchange(calendar='XTKS', currency='JPY'), 'XNYS', 'weekdays')
    """
    return _SUFFIXES.get(symbol.rpartition(".")[2] if "." in symbol else "", Exchange(WEEKDAYS, None))


def calendar_names() -> list[str]:
    import exchange_calendars

    return list(exchange_calendars.get_calendar_names(include_aliases=False))


def open_days(calendar: str, first: date, last: date) -> dict[date, bool]:
    """Returns every day from first to last. Outside what the calendar knows, weekdays are sessions."""
    days = {(day := first + offset * _DAY): day.weekday() < 5 for offset in range((last - first).days + 1)}
    start, end, closes = _schedule(calendar, first, last)
    return {day: day in closes if start <= day <= end else is_weekday for day, is_weekday in days.items()}


def local_date(calendar: str, at: datetime) -> date:
    return (at if calendar == WEEKDAYS else at.replace(tzinfo=UTC).astimezone(_class_of(calendar).tz)).date()


def last_closed_session(calendar: str, at: datetime) -> date:
    days = open_days(calendar, at.date() - 31 * _DAY, at.date() + 31 * _DAY)
    return max(day for day, is_open in days.items() if is_open and not _is_unfinished(calendar, day, at))


def _class_of(calendar: str) -> Any:
    """The library raises past a calendar's bounds, and shows them only on the class."""
    from exchange_calendars.calendar_utils import global_calendar_dispatcher

    return global_calendar_dispatcher._calendar_factories[calendar]


@cache
def _schedule(calendar: str, first: date, last: date) -> tuple[date, date, dict[date, datetime]]:
    """Returns the part of the range that the calendar knows, and when each session in it closes."""
    if calendar == WEEKDAYS:
        return date.max, date.min, {}
    kind = _class_of(calendar)
    start = max(first, kind.bound_min().date()) if kind.bound_min() else first
    end = min(last, kind.bound_max().date()) if kind.bound_max() else last
    if start >= end:
        return date.max, date.min, {}
    closes = kind(start=start, end=end).closes.dt.tz_localize(None)
    return start, end, dict(zip(closes.index.date, closes.dt.to_pydatetime(), strict=True))


def unfinished_bars(rows: "pa.Table", delivery: Delivery) -> dict[int, str]:
    """Screens a price file for bars whose session had not closed when the file was saved."""
    import pyarrow.compute as pc

    saved = min(delivery.saved_at, delivery.received_at)
    recent = pc.indices_nonzero(pc.greater_equal(rows["date"], saved.date() - _DAY).combine_chunks())
    reasons = {}
    for at, bar in zip(recent.to_pylist(), rows.select(["symbol", "date"]).take(recent).to_pylist(), strict=True):
        # A file cannot have been saved days before its own bars: an archive has reset its time.
        cutoff = saved if bar["date"] <= saved.date() + _DAY else delivery.received_at
        if _is_unfinished(exchange_of(bar["symbol"] or "").calendar, bar["date"], cutoff):
            reasons[at] = UNFINISHED
    return reasons


def _is_unfinished(calendar: str, day: date, at: datetime) -> bool:
    if abs(day - at.date()) > _DAY:
        return day > at.date()
    _, _, closes = _schedule(calendar, at.date() - 31 * _DAY, at.date() + 31 * _DAY)
    return at < closes.get(day, datetime.combine(day + _DAY, time()))
