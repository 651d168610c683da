"""Brings one symbol's stored bars up to date, all on one split basis."""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise

from headwater.market.ticks import is_outside_range
from headwater.market.yahoo.client import Bar, History, YahooError

Bars = Mapping[date, Bar]

OVERLAP_BARS = 6
_PRICES = ("open", "high", "low", "close", "dividends")
_NEARBY = timedelta(days=14)


@dataclass(frozen=True)
class Update:
    currency: str | None
    bars: dict[date, Bar]
    """To store."""
    doubt: str | None
    """What was not taken as Yahoo gave it."""


def update(fetch: Callable[[date], History], start: date, overlap: Bars, all_stored: Callable[[], Bars]) -> Update:
    """Starting from what is stored, and not from the clock, heals an outage of any length."""
    if overlap:
        anchor = min(overlap)
        recent = fetch(anchor)
        if not _outside_range(recent.bars) and _agrees(recent.bars, overlap):
            # The first bar is only compared: it may hold a dividend that was moved to it from an earlier day.
            later = {day: bar for day, bar in recent.bars.items() if day > anchor}
            return Update(recent.currency, _with_closes(later, overlap), None)

    stored, whole = all_stored(), fetch(start)
    impossible = _outside_range(whole.bars)
    fresh = _with_closes(whole.bars | {day: whole.bars[day] | {"close": None} for day in impossible}, stored)
    withdrawn = _withdrawn_splits(stored, fresh)
    fresh |= {day: fresh[day] | {"stock_splits": stored[day]["stock_splits"]} for day in withdrawn}
    doubts = [f"its close of {day} is outside the day's high and low, and is left out" for day in impossible]
    doubts += [f"its split of {day} is gone, and is kept" for day in withdrawn]
    return Update(whole.currency, _rescaled_leftovers(stored, fresh) | fresh, doubts[-1] if doubts else None)


def _outside_range(bars: Bars) -> list[date]:
    return sorted(
        day for day, bar in bars.items() if is_outside_range(*(bar[each] or 0 for each in ("close", "high", "low")))
    )


def _withdrawn_splits(stored: Bars, fresh: Bars) -> list[date]:
    """Yahoo now and then loses a split. One that never happened goes with the jump that it had put in the closes."""
    shared = sorted(stored.keys() & fresh.keys())
    withdrawn = []
    for before, day in pairwise(shared):
        if not (ratio := stored[day]["stock_splits"]):
            continue
        is_reported = any(bar["stock_splits"] for other, bar in fresh.items() if abs(other - day) <= _NEARBY)
        was_a_jump = abs(math.log(stored[day]["close"] / stored[before]["close"] / ratio)) < abs(math.log(ratio)) / 2
        if not is_reported and not was_a_jump:
            withdrawn.append(day)
    return withdrawn


def _agrees(fetched: Bars, stored: Bars) -> bool:
    """Yahoo rescales all earlier closes after a split, and now and then restates them."""
    shared = [day for day in stored if day in fetched and fetched[day]["close"]]
    has_new_split = any(
        bar["stock_splits"] and bar["stock_splits"] != stored.get(day, {}).get("stock_splits")
        for day, bar in fetched.items()
    )
    has_lost_split = any(stored[day]["stock_splits"] and not fetched[day]["stock_splits"] for day in shared)
    is_same = all(math.isclose(fetched[day]["close"], stored[day]["close"], rel_tol=1e-4) for day in shared)
    return bool(shared) and is_same and not has_new_split and not has_lost_split


def _with_closes(bars: Bars, stored: Bars) -> dict[date, Bar]:
    """A bar with no close never replaces a stored one. If there is none, its dividend or split moves to the next."""
    kept = {}
    dividends, ratio = 0.0, 1.0
    for day, bar in sorted(bars.items()):
        has_close = (bar["close"] or 0) > 0
        if has_close or day not in stored:
            dividends, ratio = dividends + (bar["dividends"] or 0), ratio * (bar["stock_splits"] or 1)
        if has_close:
            kept[day] = bar | {"dividends": dividends, "stock_splits": 0.0 if ratio == 1 else ratio}
            dividends, ratio = 0.0, 1.0
    return kept


def _rescaled_leftovers(stored: Bars, fresh: Bars) -> dict[date, Bar]:
    """Sessions that Yahoo once gave and now leaves out. Left on the old basis, each would be a false jump."""
    shared = sorted(stored.keys() & fresh.keys())
    if stored and not shared:
        raise YahooError("Yahoo's history has no day in common with what is stored")
    leftovers = {}
    for day in stored.keys() - fresh.keys():
        near = shared[min(bisect_left(shared, day), len(shared) - 1)]
        ratio, bar = fresh[near]["close"] / stored[near]["close"], stored[day]
        scaled = {name: bar[name] and bar[name] * ratio for name in _PRICES}
        leftovers[day] = bar | scaled | {"volume": bar["volume"] and bar["volume"] / ratio}
    return leftovers
