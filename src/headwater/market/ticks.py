"""A traded price lies in its day's range, and is a whole number of ticks. One that was multiplied is not."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Prices = NDArray[np.float64]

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
_FEWEST_TO_SEARCH = 20
_LARGEST_SCALE = 1.5
_AUCTION = 1.005
"""A closing auction can end a little outside the range of the day's trades."""


def is_outside_range(close: Any, high: Any, low: Any) -> Any:
    """Of numbers or of arrays. Vendors write 0 for a high or a low that they lack.

    >>> is_outside_range(60, 101, 99), is_outside_range(101.1, 101, 99), is_outside_range(60, 0, 0)
    (True, False, False)
    """
    return (close > 0) & (((high > 0) & (close > high * _AUCTION)) | (close * _AUCTION < low))


def places(prices: Prices) -> int:
    """How many decimals the first and nearly all others have. Over MOST_PLACES, they are not counted.

    >>> places(np.array([15.600000381, 15.25])), places(np.array([96.05963, 100]))
    (2, 5)
    """
    for count in range(MOST_PLACES + 1):
        noise = _FLOAT32 * prices
        # Where the noise is about as large as a tick, any number would fit within it.
        tolerance = np.where(noise < 10.0**-count / 4, noise, _EXACT * prices)
        fits = np.abs(prices - prices.round(count)) <= tolerance
        if not len(fits) or (fits[0] and fits.mean() >= _NEARLY_ALL):
            return count
    return MOST_PLACES + 1


def could_be_quotes(prices: Prices) -> bool:
    whole_digits = len(str(int(np.median(prices))))
    return places(prices) <= max(_MOST_DIGITS - whole_digits, 2)


def were_rounded(prices: Prices) -> bool:
    """By whoever saved them, which hides whether they were on ticks before."""
    return bool(np.all(np.abs(prices - prices.round(places(prices))) <= _EXACT * prices))


def are_near_cents(prices: Prices) -> bool:
    return bool(_distance(prices, 0.01).mean() < _NEAR)


def find_scale(prices: Prices, addends: Prices) -> float | None:
    """The least scale from 1 up for which the last of `prices * (scale + addends)` are whole ticks.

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


def _distance(prices: Prices, tick: float) -> Prices:
    return np.abs(prices / tick - (prices / tick).round())
