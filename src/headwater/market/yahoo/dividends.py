"""Converts the dividends that a company pays in another currency than its shares trade in."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date, timedelta

from headwater.market.exchanges import WHOLE_UNITS
from headwater.market.yahoo.client import History, YahooError

Fetch = Callable[[str, date], History]

_WEEK = timedelta(days=7)


def in_own_currency(history: History, fetch: Fetch) -> History:
    """Converts at the rates of each ex-date. Without them the symbol fails, rather than store dollars as pence."""
    foreign = {day: currency for day, currency in history.dividend_currencies.items() if day in history.bars}
    if not foreign or not history.currency:
        return history
    wanted = {WHOLE_UNITS.get(each, each) for each in (history.currency, *foreign.values())}
    rates = {each: _rates(each, min(foreign) - _WEEK, fetch) for each in wanted - {"EUR"}} if len(wanted) > 1 else {}

    def per_eur(currency: str, day: date) -> float:
        whole = WHOLE_UNITS.get(currency, currency)
        units = 100 if currency in WHOLE_UNITS else 1
        if whole not in rates:
            return units
        if not (near := [each for each in rates[whole] if day - _WEEK <= each <= day]):
            raise YahooError(f"its dividend of {day} is in {foreign[day]}, and Yahoo has no {whole} rate for that day")
        return units * rates[whole][max(near)]

    bars = dict(history.bars)
    for day, currency in foreign.items():
        rate = per_eur(history.currency, day) / per_eur(currency, day)
        bars[day] = bars[day] | {"dividends": bars[day]["dividends"] * rate}
    return replace(history, bars=bars, dividend_currencies={})


def _rates(currency: str, start: date, fetch: Fetch) -> dict[date, float]:
    try:
        bars = fetch(f"EUR{currency}=X", start).bars
    except YahooError as error:
        raise type(error)(f"its dividends need the {currency} rate: {error}") from None
    return {day: bar["close"] for day, bar in bars.items() if bar["close"]}
