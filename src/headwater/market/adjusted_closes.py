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
_ROWS_OF_A_WEEK = 5
_ROWS_OF_A_MONTH = 20
_LARGEST_DIVIDEND = 0.25
"""A larger step in Adj Close that the close follows is a split that the file does not report."""

_NO_DIVIDENDS = "are probably adjusted for dividends, which it does not list. Accepting takes them as they are"
_ROUNDED = "were rounded, so they do not show whether they are adjusted for dividends. Accepting takes them as they are"
_ENDS_EARLY = "look adjusted for dividends that were paid after its last day. Accepting undoes those that it has"
_HUGE_DIVIDEND = "look adjusted for dividends, of which one is over half the price. Accepting takes them as they are"
_JOINED = "look adjusted for dividends, but not all for the same ones, as if from several downloads. Deliver each alone"


class Maker(Enum):
    """What a file's header and dates say of how it was made."""

    UNKNOWN = "nothing"
    LIKE_YFINANCE = "it has the columns of yfinance's adjusted prices"
    YFINANCE = "it also has its time zones, or its order of columns"


@dataclass(frozen=True)
class Bars:
    """The bars of one symbol, oldest first, with NaN for no value."""

    closes: Prices
    adj_closes: Prices
    dividends: Prices
    splits: Prices

    @property
    def later_splits(self) -> Prices:
        ratios = np.where(self.splits > 0, self.splits, 1)
        return np.asarray(np.cumprod(ratios[::-1])[::-1] / ratios)

    def around_last_dividend(self, closes: Prices) -> tuple[Prices, Prices]:
        """Returns the bars before the last dividend and those from it on, each on its own day's split basis."""
        ex_day = np.flatnonzero(self.dividends > 0).max(initial=0)
        earlier, last = np.split(closes * self.later_splits, [ex_day])
        return earlier[~np.isnan(earlier)], last[~np.isnan(last)]


@dataclass(frozen=True)
class Verdict:
    closes: Prices | None = None
    """As traded, but for splits. None if they are that already."""
    doubt: str | None = None


def judge(bars: Bars, maker: Maker) -> Verdict:
    verdict = _by_ticks_and_maker(bars, maker)
    if verdict.closes is None:
        return verdict
    # Undoing a wrong dividend would put a fall in the closes that bears it out.
    if (bars.dividends > _previous(bars.closes) / 2).any():
        return Verdict(doubt=_HUGE_DIVIDEND)
    return verdict


def _by_ticks_and_maker(bars: Bars, maker: Maker) -> Verdict:
    earlier, last = bars.around_last_dividend(bars.closes)
    if not len(earlier):
        return Verdict(doubt=_doubt_without_dividends(bars, maker))
    if ticks.places(earlier) <= 2:
        return _of_whole_cents(bars, maker)

    undone, is_scale_found = _undone(bars, maker)
    undone_earlier, undone_last = bars.around_last_dividend(undone)
    ends_in_cents = len(last) >= _ROWS_OF_A_WEEK and ticks.are_near_cents(undone_last)
    if ends_in_cents and ticks.leave_ticks(undone_earlier, ticks.rounding_unit(earlier)):
        if maker is not Maker.UNKNOWN:
            return Verdict(undone, _JOINED)
        return Verdict(doubt=_JOINED if _start_off_ticks(bars) else None)
    # A small dividend of whole cents moves closes from cent to cent, and so shows nothing.
    if len(earlier) >= _FEWEST_TO_TELL and ticks.are_near_cents(undone_earlier) and not ticks.are_near_cents(earlier):
        return Verdict(_in_cents(undone, bars.later_splits))

    # The numbers prove nothing, so the header decides.
    if maker is Maker.UNKNOWN:
        return Verdict()
    if is_scale_found or ticks.places(last) < ticks.places(earlier):
        return Verdict(undone)
    if ticks.places(last) > ticks.MOST_PLACES:
        return Verdict(undone, _ENDS_EARLY)
    if not ticks.rounding_unit(earlier):
        return Verdict()  # on the same ticks throughout, with Yahoo's own noise
    return Verdict(undone) if maker is Maker.YFINANCE else Verdict(doubt=_ROUNDED)


def _of_whole_cents(bars: Bars, maker: Maker) -> Verdict:
    earlier, last = bars.around_last_dividend(bars.closes)
    is_rounded = bool(ticks.rounding_unit(np.append(earlier, last)))
    is_from_yfinance = maker is Maker.YFINANCE or (maker is Maker.LIKE_YFINANCE and not is_rounded)
    # The close just before a dividend is in cents either way: adjusting takes the dividend off it.
    if is_from_yfinance and len(earlier) < _ROWS_OF_A_WEEK and len(np.unique(earlier)) == 1:
        return Verdict(bars.closes * (1 + _addends(bars)))
    return Verdict(doubt=_ROUNDED if is_from_yfinance and is_rounded else None)


def _undone(bars: Bars, maker: Maker) -> tuple[Prices, bool]:
    """Returns the closes as traded, and whether their ticks showed the scale."""
    written, has_close = bars.closes * bars.later_splits, ~np.isnan(bars.closes)
    addends = _addends(bars)
    # In downloads that were joined, no dividend reaches back past closes that are as they were quoted.
    are_quotes = ticks.stretches_of_quotes(written, breaks=bars.dividends > 0)
    addends -= np.maximum.accumulate(np.where(are_quotes, addends, 0)[::-1])[::-1]

    last_places = ticks.places(bars.around_last_dividend(bars.closes)[1])
    is_worth_a_search = last_places > (ticks.MOST_PLACES if maker is Maker.UNKNOWN else 2)
    scale = ticks.find_scale(written[has_close], addends[has_close]) if is_worth_a_search else None
    return bars.closes * ((scale or 1) + addends), scale is not None


def _doubt_without_dividends(bars: Bars, maker: Maker) -> str | None:
    _, written = bars.around_last_dividend(bars.closes)
    if maker is not Maker.YFINANCE or not len(written):
        return _NO_DIVIDENDS if _start_off_ticks(bars) else None
    if not ticks.could_be_quotes(written):
        return _NO_DIVIDENDS
    could_hide_one = np.isnan(bars.dividends).all() and len(written) > _ROWS_OF_A_MONTH
    return _ROUNDED if could_hide_one and ticks.rounding_unit(written) else None


def _start_off_ticks(bars: Bars) -> bool:
    """Tries the closes both as they are written, and with the splits that the file reports undone."""
    has_close = ~np.isnan(bars.closes)
    return all(ticks.start_off_ticks(closes[has_close]) for closes in (bars.closes, bars.closes * bars.later_splits))


def _addends(bars: Bars) -> Prices:
    yields = np.nan_to_num(bars.dividends / _previous(bars.closes))
    return np.append(np.cumsum(yields[:0:-1])[::-1], 0)


def _previous(values: Prices) -> Prices:
    """Returns the last value before each place."""
    places = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))))
    return np.append(np.nan, values[places][:-1])


def _in_cents(closes: Prices, later_splits: Prices) -> Prices:
    """Rounds to cents, so that two downloads of one day agree."""
    rounded = (closes * later_splits).round(2) / later_splits
    return np.where(np.abs(closes - rounded) * later_splits < 0.002, rounded, closes)


def implied_dividends(bars: Bars) -> Prices:
    """Infers a dividend from each step in Adj Close / Close that rounding cannot explain.

    NaN where it cannot be told.
    """
    adj_closes = np.where((bars.adj_closes > 0) & (bars.closes > 0), bars.adj_closes, np.nan)
    closes = np.where(np.isnan(adj_closes), np.nan, bars.closes)
    known = adj_closes[~np.isnan(adj_closes)]
    unit = min(ticks.rounding_unit(known), 0.01)
    noise = 2e-5 + 2 * unit / adj_closes

    share = 1 - _previous(adj_closes / closes) / (adj_closes / closes)
    is_split = (bars.splits > 0) & (np.abs((1 - share) * bars.splits - 1) < 0.05)
    is_split |= (share > _LARGEST_DIVIDEND) & (closes / _previous(closes) < 1 - share / 2)
    dividends = np.where((share > noise) & ~is_split, share * _previous(closes), 0)
    return np.where(np.isnan(share), np.nan, dividends.round(6))
