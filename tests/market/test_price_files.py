"""What is made of a file of prices, by how it was saved."""

import io
from datetime import date

import numpy as np
import pandas as pd
import pytest

from headwater.market.price_files import correct
from tests.ingest.values.shipped import read_whole
from tests.market.market import as_yfinance_saves

DAYS = pd.bdate_range("2024-01-01", periods=200, name="date")


def traded(seed=0, price=80, places=2):
    closes = (price * np.exp(np.random.default_rng(seed).normal(0, 0.01, len(DAYS)).cumsum())).round(places)
    bars = pd.DataFrame({"close": closes, "dividends": 0.0, "stock_splits": 0.0}, DAYS)
    bars.iloc[[40, 100, 160], 1] = round(price / 90, 3)
    return bars


def corrected(content):
    """The rows that would be loaded, and the doubt."""
    rows, layout = read_whole(content, "prices/A.csv")
    result = correct(rows, layout)
    loaded = (rows if result.rows is None else result.rows).to_pandas()
    return loaded[loaded._reason.isna()].sort_values("date").set_index("date"), result.doubt


def resaved(content, change, **options):
    return change(pd.read_csv(io.BytesIO(content))).to_csv(index=False, **options)


def without_zones(frame):
    return frame.assign(Date=frame.Date.str[:10])


RESAVINGS = {
    "as it is": lambda frame: frame,
    "newest first": lambda frame: frame[::-1],
    "without time zones": without_zones,
    "with four decimals": lambda frame: without_zones(frame).round(4),
    "with names of its own": lambda frame: without_zones(frame).rename(columns=str.lower).assign(ticker="A"),
}


@pytest.mark.parametrize("resaving", RESAVINGS)
@pytest.mark.parametrize("rows", [200, 130], ids=["to the day it was saved", "ending before a dividend"])
def test_the_default_history_gives_the_closes_as_traded(resaving, rows):
    bars = traded()
    loaded, doubt = corrected(resaved(as_yfinance_saves(bars), lambda frame: RESAVINGS[resaving](frame[:rows])))
    assert (loaded.close.to_list(), doubt) == (bars.close[:rows].to_list(), None)
    np.testing.assert_allclose(loaded.high, bars.close[:rows] * 1.01, rtol=1e-5)


@pytest.mark.parametrize(("price", "places"), [(0.4, 4), (6, 3), (3000, 0), (70_000, -2)])
def test_it_does_at_any_price(price, places):
    bars = traded(price=price, places=places)
    loaded, doubt = corrected(as_yfinance_saves(bars))
    assert doubt is None
    np.testing.assert_allclose(loaded.close, bars.close, rtol=1e-6)


def test_it_does_across_a_split_and_in_a_week_of_bars():
    bars = traded()
    bars.iloc[:120, :2] /= 3
    bars.iloc[120, 2] = 3
    np.testing.assert_allclose(corrected(as_yfinance_saves(bars))[0].close, bars.close, rtol=1e-9)
    np.testing.assert_allclose(corrected(as_yfinance_saves(bars[158:163]))[0].close, bars.close[158:163], rtol=1e-6)


@pytest.mark.parametrize(
    ("content", "evidence"),
    [
        (as_yfinance_saves(traded(), download="A"), "which it does not list"),
        (resaved(as_yfinance_saves(traded()), lambda frame: frame[["Date", "Close"]]), "which it does not list"),
        (resaved(as_yfinance_saves(traded()), lambda frame: frame[:30]), "which it does not list"),
        (resaved(as_yfinance_saves(traded()), lambda frame: frame.round(2)), "were rounded"),
        (resaved(as_yfinance_saves(traded()), lambda frame: frame[98:104]), "paid after its last day"),
        (as_yfinance_saves(traded()).replace(b",0.889,", b",88.9,", 1), "one is over half the price"),
    ],
    ids=["download", "closes alone", "before the first dividend", "rounded", "a few old bars", "a huge dividend"],
)
def test_what_cannot_be_undone_is_doubted(content, evidence):
    assert evidence in corrected(content)[1]


@pytest.mark.parametrize("places", [2, 4, 12])
@pytest.mark.parametrize("seed", range(5))
def test_closes_as_traded_are_left_alone(seed, places):
    bars = traded(seed, places=places)
    loaded, doubt = corrected(bars.to_csv())
    assert (loaded.close.to_list(), doubt) == (bars.close.to_list(), None)


def test_so_are_yfinances_where_no_dividend_has_touched_them():
    bars = traded().assign(dividends=0.0)
    raw_with_dividends = as_yfinance_saves(traded().assign(adj_close=lambda each: each.close))
    for content in (as_yfinance_saves(bars), as_yfinance_saves(bars, download="A"), raw_with_dividends):
        loaded, doubt = corrected(content)
        assert (loaded.close.round(4).to_list(), doubt) == (bars.close.to_list(), None)


@pytest.mark.parametrize("places", [2, 6])
def test_adj_close_gives_the_dividends_and_neither_rounding_nor_a_split_does(places):
    bars = traded()
    adjusted = pd.read_csv(io.BytesIO(as_yfinance_saves(bars))).Close.round(places).to_numpy()
    as_quoted = bars.close.where(bars.index >= DAYS[180], bars.close * 2)
    loaded, _ = corrected(pd.DataFrame({"close": as_quoted, "adj close": adjusted}).to_csv())
    found = loaded.implied_dividends[loaded.implied_dividends > 0]
    assert list(found.index) == list(DAYS.date[[40, 100, 160]])
    np.testing.assert_allclose(found, 2 * 0.889, atol=3 * 10**-places + 1e-4)


def test_only_a_row_that_fails_on_its_prices_gives_up_its_events():
    loaded, _ = corrected(
        "date,close,high,dividends,splits\n"
        "2024-01-02,,,1,\n2024-01-03,-1,,,2\n2024-01-04,50,40,3,\n2024-01-05,,,4,x\n2024-01-08,,,5\n2024-01-09,,,0,0"
    )
    assert list(loaded.index) == [date(2024, 1, day) for day in (2, 3, 4)]
    assert loaded.close.isna().all()


def test_a_week_of_bars_whose_second_has_a_dividend_is_undone_though_its_first_is_in_cents():
    bars = traded()[159:164].replace(0.889, 0.89)
    np.testing.assert_allclose(corrected(as_yfinance_saves(bars))[0].close, bars.close, rtol=1e-6)


def joined(*parts):
    return pd.concat([pd.read_csv(io.BytesIO(as_yfinance_saves(bars)))[rows] for bars, rows in parts]).to_csv(
        index=False
    )


def test_a_later_download_that_was_appended_adjusts_nothing_before_it():
    bars = traded()
    loaded, doubt = corrected(joined((bars[:130], slice(None)), (bars, slice(130, None))))
    assert (loaded.close.to_list(), doubt) == (bars.close.to_list(), None)


def test_one_that_leaves_no_sign_of_where_it_starts_is_doubted():
    bars = traded()
    assert "several downloads" in corrected(joined((bars[:130], slice(80)), (bars, slice(80, None))))[1]


def test_adjusted_closes_with_nothing_else_are_doubted_and_those_divided_by_a_split_are_not():
    bars = traded()
    bare = resaved(as_yfinance_saves(bars), lambda frame: without_zones(frame)[["Date", "Close"]])
    assert "which it does not list" in corrected(bare)[1]
    assert corrected(bars.close.where(bars.index > DAYS[90], bars.close / 3).to_csv())[1] is None
