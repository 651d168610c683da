"""The `screen` and `correct` functions of a table of prices."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headwater.extensions import Corrected, Delivery, Layout
from headwater.market.adjusted_closes import Bars, Maker, implied_dividends, judge
from headwater.market.exchanges import UNFINISHED, unfinished_bars
from headwater.market.ticks import Prices, is_outside_range

_PRICES = ("open", "high", "low", "close", "adj_close", "volume")
_HISTORY = ["Date", "Open", "High", "Low", "Close", "Volume", "Dividends", "Stock Splits"]
_UNADJUSTED_HISTORY = [*_HISTORY[:5], "Adj Close", *_HISTORY[5:]]
_DOWNLOAD = ["Close", "High", "Low", "Open", "Volume"]
_LOCAL_MIDNIGHT = re.compile(r"[ T]00:00:00(\.0+)?[+-]\d\d:?\d\d$")
_ONLY_PRICES_FAIL = rf"^((({'|'.join(_PRICES)}) [^;]*|{UNFINISHED})(; |$))+$"


def screen(rows: pa.Table, delivery: Delivery) -> dict[int, str]:
    outside = np.flatnonzero(is_outside_range(*(rows[name].to_numpy() for name in ("close", "high", "low")))).tolist()
    return dict.fromkeys(outside, "close is outside the day's high and low") | unfinished_bars(rows, delivery)


@np.errstate(all="ignore")  # absurd numbers give NaN or infinity, which pass no test
def correct(rows: pa.Table, layout: Layout) -> Corrected:
    """Gives closes as traded, and keeps or finds the dividends and splits that would be lost."""
    rejects = rows.filter(rows["_reason"].is_valid())
    valid = rows.filter(rows["_reason"].is_null())
    rescued = _rescued_events(rejects, valid)
    bars = pa.concat_tables([valid, rescued]).sort_by([("symbol", "ascending"), ("date", "ascending")])
    columns = {name: bars[name].to_numpy().copy() for name in (*_PRICES, "dividends", "stock_splits")}
    columns["implied_dividends"] = np.full(len(bars), np.nan)
    maker, doubts = _maker(layout), []
    is_changed = bool(len(rescued)) or (columns["stock_splits"] > 0).any()

    for symbol, own in _symbols(bars, maker):
        series = Bars(*(columns[name][own] for name in ("close", "adj_close", "dividends", "stock_splits")))
        if (np.abs(series.adj_closes / series.closes - 1) > 1e-6).any():
            if np.isnan(series.dividends).all():
                columns["implied_dividends"][own], is_changed = implied_dividends(series), True
            continue
        verdict = judge(series, maker)
        if verdict.doubt:
            doubts.append(f"{symbol}'s closes {verdict.doubt}. With yfinance, pass auto_adjust=False.")
        if verdict.closes is not None:
            _restate(columns, own, verdict.closes)
            is_changed = True

    doubt = doubts[0] if doubts else None
    if not is_changed:
        return Corrected(doubt=doubt)
    for name, values in columns.items():
        bars = _with_column(bars, name, pa.array(values, from_pandas=True))
    is_from_yahoo = maker is Maker.YFINANCE or list(layout.header)[: len(_UNADJUSTED_HISTORY)] == _UNADJUSTED_HISTORY
    return Corrected(pa.concat_tables([_with_split_marks(bars, is_from_yahoo=is_from_yahoo), rejects]), doubt)


def _with_split_marks(bars: pa.Table, *, is_from_yahoo: bool) -> pa.Table:
    """Later files replace some of its rows, and then nothing else shows which were saved after a split."""
    is_split = pc.greater(bars["stock_splits"], 0)
    last_splits = bars.filter(is_split).group_by("symbol").aggregate([("date", "max")])
    last_split_on = last_splits["date_max"].take(pc.index_in(bars["symbol"], last_splits["symbol"]))
    bars = _with_column(bars, "later_split_on", pc.if_else(pc.less(bars["date"], last_split_on), last_split_on, None))
    return _with_column(bars, "is_split_applied", pc.if_else(is_split, is_from_yahoo, None))


def _maker(layout: Layout) -> Maker:
    header = [each.strip() for each in layout.header]
    if "adj_close" in layout.first_row:
        return Maker.UNKNOWN
    has_time_zones = "Close" in header and _LOCAL_MIDNIGHT.search(layout.first_row.get("date") or "")
    if has_time_zones or [each for each in header if each in _DOWNLOAD] == _DOWNLOAD:
        return Maker.YFINANCE
    return Maker.LIKE_YFINANCE if header[: len(_HISTORY)] == _HISTORY else Maker.UNKNOWN


def _symbols(bars: pa.Table, maker: Maker) -> Iterator[tuple[str, slice]]:
    """Yields each symbol's rows. One bar alone shows nothing, unless yfinance wrote it."""
    start = 0
    for each in pc.value_counts(bars["symbol"]).to_pylist():
        if each["counts"] > 1 or maker is Maker.YFINANCE:
            yield each["values"], slice(start, start + each["counts"])
        start += each["counts"]


def _restate(columns: dict[str, Prices], own: slice, closes: Prices) -> None:
    factors = closes / columns["close"][own]
    for name in ("open", "high", "low"):
        columns[name][own] *= factors
    columns["close"][own] = closes


def _rescued_events(rejects: pa.Table, valid: pa.Table) -> pa.Table:
    """Returns a row without prices for each dividend or split whose row was rejected for its prices alone."""
    events = rejects.filter(pc.or_kleene(pc.greater(rejects["dividends"], 0), pc.greater(rejects["stock_splits"], 0)))
    events = events.filter(pc.match_substring_regex(events["_reason"], _ONLY_PRICES_FAIL))
    if not len(events):
        return events
    events = events.join(valid.select(["symbol", "date"]), ["symbol", "date"], join_type="left anti")
    for name in (*_PRICES, "_reason", "_values"):
        events = _with_column(events, name, pa.nulls(len(events), events[name].type))
    return events


def _with_column(rows: pa.Table, name: str, values: pa.Array) -> pa.Table:
    return rows.set_column(rows.schema.get_field_index(name), name, values)
