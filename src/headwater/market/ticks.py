"""A traded price lies in its day's range, and is a whole number of ticks. One that was multiplied is not."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Prices = NDArray[np.float64]
Flags = NDArray[np.bool_]

MOST_PLACES = 4
_FLOAT32 = 1.2e-7
"""Yahoo keeps seven digits, so that 15.6 comes as 15.600000381."""
_EXACT = 1e-12
_MOST_DIGITS = 5
"""Of a price whose ticks are finer than cents."""
_NEARLY_ALL = 0.9
_TICKS = (0.01, 1, 0.001)
_MOST_TICKS_IN_A_PRICE = 300_000
"""With more, Yahoo's own noise blurs them."""
_NEAR = 0.08
"""In ticks, on average. Any numbers at all are 0.25 from the nearest."""
_FAR = 0.2
_STRETCH = 5
_ROWS_OF_THREE_YEARS = 750
_SPLITS_WITH_ENDLESS_DIGITS = (1, 1.5, 3, 4, 6, 7, 8, 9, 12, 15, 20, 28, 40)
_FEWEST_TO_SEARCH = 20
_LARGEST_SCALE = 1.5
_AUCTION = 1.005
"""A closing auction can end a little outside the range of the day's trades."""


def is_outside_range(close: Any, high: Any, low: Any) -> Any:
    """Takes numbers or arrays. Vendors write 0 for a high or a low that they lack.

    >>> is_outside_range(60, 101, 99), is_outside_range(101.1, 101, 99), is_outside_range(60, 0, 0)
    (True, False, False)
    """
    return (close > 0) & (((high > 0) & (close > high * _AUCTION)) | (close * _AUCTION < low))


def places(prices: Prices) -> int:
    """Returns how many decimals the first and nearly all others have. Over MOST_PLACES, they are not counted.

    >>> places(np.array([15.600000381, 15.25])), places(np.array([96.05963, 100]))
    (2, 5)
    """
    for count in range(MOST_PLACES + 1):
        fits = _have_places(prices, count)
        if not len(fits) or (fits[0] and fits.mean() >= _NEARLY_ALL):
            return count
    return MOST_PLACES + 1


def _have_places(prices: Prices, count: int) -> Flags:
    """Where Yahoo's noise is about as large as a tick, any number would fit within it."""
    noise = _FLOAT32 * prices
    return np.abs(prices - prices.round(count)) <= np.where(noise < 10.0**-count / 4, noise, _EXACT * prices)


def stretches_of_quotes(prices: Prices, breaks: Flags) -> Flags:
    """Marks the prices that are among five in a row that move, are whole cents, and span no break.

    One alone can be so by chance.
    """
    if len(prices) < _STRETCH:
        return np.zeros(len(prices), bool)
    are_cents = sliding_window_view(_have_places(prices, 2), _STRETCH).all(axis=1)
    move = np.count_nonzero(np.diff(sliding_window_view(prices, _STRETCH)), axis=1) > _STRETCH // 2
    are_broken = sliding_window_view(breaks, _STRETCH)[:, 1:].any(axis=1)
    return np.convolve(are_cents & move & ~are_broken, np.ones(_STRETCH)) > 0


def start_off_ticks(prices: Prices) -> bool:
    """Tells whether they end in whole cents, and start with more digits than a quote or a usual split gives."""
    first, last = prices[: 2 * _STRETCH], prices[-_STRETCH:]
    if len(prices) < 3 * _STRETCH or places(last) > 2 or len(np.unique(first)) < _STRETCH:
        return False
    return all(places(first * ratio) > MOST_PLACES for ratio in _SPLITS_WITH_ENDLESS_DIGITS)


def leave_ticks(prices: Prices, rounded_to: float) -> bool:
    """Tells whether any two weeks of their last three years are off the finest ticks that their digits can show.

    Older prices may be in sixteenths, or have been through too many splits.
    """
    prices = prices[-_ROWS_OF_THREE_YEARS:]
    if len(prices) < 2 * _STRETCH:
        return False
    tick = np.maximum(np.select([prices < 50, prices < 500], [0.001, 0.005], 0.01), 5 * rounded_to)
    distances = np.where(prices / tick < _MOST_TICKS_IN_A_PRICE, _distance(prices, tick), 0)
    return bool((sliding_window_view(distances, 2 * _STRETCH).mean(axis=1) > _FAR).any())


def could_be_quotes(prices: Prices) -> bool:
    whole_digits = max(np.floor(np.log10(np.median(prices))), 0) + 1
    return bool(places(prices) <= max(_MOST_DIGITS - whole_digits, 2))


def rounding_unit(prices: Prices) -> float:
    """Returns what whoever saved them rounded them to, which hides whether they were on ticks before. Or else 0."""
    count = places(prices)
    return 10.0**-count if np.all(np.abs(prices - prices.round(count)) <= _EXACT * prices) else 0


def are_near_cents(prices: Prices) -> bool:
    return bool(_distance(prices, 0.01).mean() < _NEAR)


def find_scale(prices: Prices, addends: Prices) -> float | None:
    """Returns the least scale from 1 up for which the last of `prices * (scale + addends)` are whole ticks.

    >>> traded = np.random.default_rng(1).uniform(40, 60, 30).round(2)
    >>> round(find_scale(traded / 1.03, np.zeros(30)), 6)
    1.03
    """
    prices, addends = prices[-2 * _FEWEST_TO_SEARCH :], addends[-2 * _FEWEST_TO_SEARCH :]
    if len(np.unique(prices)) < _FEWEST_TO_SEARCH:
        return None
    for tick in _TICKS:
        last = prices[-1] * (1 + addends[-1]) / tick
        if not 100 < last < _MOST_TICKS_IN_A_PRICE:
            continue
        scales = np.arange(round(last), last * _LARGEST_SCALE) * tick / prices[-1] - addends[-1]
        distances = sum(_distance(price * (scales + more), tick) for price, more in zip(prices, addends, strict=True))
        distances = np.asarray(distances) / len(prices)
        if (distances < _NEAR).any():
            first = scales[distances < _NEAR][0]
            return float(scales[np.where(scales < first * 1.005, distances, 1).argmin()])  # its neighbours fit nearly
    return None


def _distance(prices: Prices, tick: float | Prices) -> Prices:
    return np.abs(prices / tick - (prices / tick).round())
