"""Closes that are adjusted for dividends, as yfinance saves them by default: how to tell, and how to undo it.

Yahoo multiplies each close before a dividend by 1 - dividend / the close before it. So a close as traded is the
adjusted one times 1 + the sum, over later dividends, of dividend / the adjusted close before it. Dividends that were
paid after a file's last day, and before it was saved, raise that 1 to some other scale.
"""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from headwater.market import ticks
from headwater.market.ticks import Prices

_FEWEST_TO_TELL = 10
_ROWS_OF_A_MONTH = 20
_LARGEST_DIVIDEND = 0.25
"""A larger step in Adj Close that the close follows is a split that the file does not report."""


class Maker(Enum):
    """What a file's header and dates say of how it was made."""

    UNKNOWN = "nothing"
    LIKE_YFINANCE = "it has the columns of yfinance's adjusted prices"
    YFINANCE = "it also has its time zones, or its order of columns"


@dataclass(frozen=True)
class Bars:
    """Of one symbol, oldest first, with NaN for no value."""

    closes: Prices
    adj_closes: Prices
    dividends: Prices
    splits: Prices

    @property
    def later_splits(self) -> Prices:
        ratios = np.where(self.splits > 0, self.splits, 1)
        return np.asarray(np.cumprod(ratios[::-1])[::-1] / ratios)


@dataclass(frozen=True)
class Verdict:
    closes: Prices | None = None
    """As traded, but for splits. None if they are that already."""
    doubt: str | None = None


def judge(bars: Bars, maker: Maker) -> Verdict:
    has_close = ~np.isnan(bars.closes)
    if not has_close.any():
        return Verdict()
    addends = _addends(bars)
    if not addends[has_close].any():
        return _without_dividends(bars, maker)

    written, addends_of_closes = (bars.closes * bars.later_splits)[has_close], addends[has_close]
    is_earlier = addends_of_closes > 0
    earlier, last = written[is_earlier], written[~is_earlier]
    if ticks.places(earlier) <= 2:
        is_open = maker is Maker.YFINANCE and ticks.were_rounded(earlier)
        return Verdict(doubt=_ROUNDED if is_open else None)

    is_worth_a_search = maker is not Maker.UNKNOWN or ticks.places(last) > ticks.MOST_PLACES
    scale = ticks.find_scale(written, addends_of_closes) if ticks.places(last) > 2 and is_worth_a_search else None
    undone = bars.closes * ((scale or 1) + addends)
    as_traded = (undone * bars.later_splits)[has_close][is_earlier]
    if len(earlier) >= _FEWEST_TO_TELL and ticks.are_near_cents(as_traded):
        return Verdict(_in_cents(undone, bars.later_splits))
    if maker is Maker.UNKNOWN:
        return Verdict()
    if scale or ticks.places(last) < ticks.places(earlier):
        return Verdict(undone)
    if ticks.places(last) > ticks.MOST_PLACES:
        return Verdict(undone, _ENDS_EARLY)
    if not ticks.were_rounded(earlier):
        return Verdict()
    return Verdict(undone) if maker is Maker.YFINANCE else Verdict(doubt=_ROUNDED)


_NO_DIVIDENDS = "look adjusted for dividends, and it does not have those dividends. Accepting takes them as they are"
_ROUNDED = "were rounded, so they do not show whether they are adjusted for dividends. Accepting takes them as they are"
_ENDS_EARLY = "look adjusted for dividends that were paid after its last day. Accepting undoes only those that it has"


def _without_dividends(bars: Bars, maker: Maker) -> Verdict:
    written = (bars.closes * bars.later_splits)[~np.isnan(bars.closes)]
    if maker is not Maker.YFINANCE:
        return Verdict()
    if not ticks.could_be_quotes(written):
        return Verdict(doubt=_NO_DIVIDENDS)
    could_hide_one = np.isnan(bars.dividends).all() and len(written) > _ROWS_OF_A_MONTH
    return Verdict(doubt=_ROUNDED if could_hide_one and ticks.were_rounded(written) else None)


def _addends(bars: Bars) -> Prices:
    yields = np.nan_to_num(bars.dividends / _previous(bars.closes))
    return np.append(np.cumsum(yields[:0:-1])[::-1], 0)


def _previous(values: Prices) -> Prices:
    """The last value before each place."""
    places = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))))
    return np.append(np.nan, values[places][:-1])


def _in_cents(closes: Prices, later_splits: Prices) -> Prices:
    """So that two downloads of one day agree."""
    rounded = (closes * later_splits).round(2) / later_splits
    return np.where(np.abs(closes - rounded) * later_splits < 0.002, rounded, closes)


def implied_dividends(bars: Bars) -> Prices:
    """From each step in Adj Close / Close that rounding cannot explain. NaN where it cannot be told."""
    adj_closes = np.where((bars.adj_closes > 0) & (bars.closes > 0), bars.adj_closes, np.nan)
    closes = np.where(np.isnan(adj_closes), np.nan, bars.closes)
    known = adj_closes[~np.isnan(adj_closes)]
    unit = 10.0 ** -max(ticks.places(known), 2) if ticks.were_rounded(known) else 0
    noise = 2e-5 + 2 * unit / adj_closes

    share = 1 - _previous(adj_closes / closes) / (adj_closes / closes)
    is_split = (bars.splits > 0) & (np.abs((1 - share) * bars.splits - 1) < 0.05)
    is_split |= (share > _LARGEST_DIVIDEND) & (closes / _previous(closes) < 1 - share / 2)
    dividends = np.where((share > noise) & ~is_split, share * _previous(closes), 0)
    return np.where(np.isnan(share), np.nan, dividends.round(6))
