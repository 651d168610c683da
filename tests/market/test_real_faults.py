"""Real data in the states that lead a pipeline to publish wrong numbers."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.market.market import Market, as_yfinance_saves, load_real

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def us_in_one_delivery(market_data, tmp_path_factory):
    market = Market(tmp_path_factory.mktemp("whole"))
    load_real(market, market_data, "us")
    market.define("priced", (market_data / "members/stoxx_usa_50.txt").read_text().split(), weighting="price")
    market.run()
    return market


@pytest.mark.parametrize("basis", ["as traded each day", "as of each piece's last day"])
def test_us_prices_in_pieces_give_the_index_of_one_delivery(us_in_one_delivery, market_data, tmp_path, basis):
    market = Market(tmp_path)
    load_real(market, market_data, "us")
    market.remove("data/inbox/prices")
    market.write("include/indices/priced.yaml", (us_in_one_delivery.root / "include/indices/priced.yaml").read_bytes())

    bars = pd.read_csv(market_data / "us/prices.csv", parse_dates=["date"]).sort_values("date")
    bars["piece"] = bars.date.dt.to_period("Q")
    ratios = bars.stock_splits.replace(0, 1)
    still_to_come = ratios.groupby(bars.symbol).transform("prod") / ratios.groupby(bars.symbol).cumprod()
    if basis != "as traded each day":
        still_to_come = still_to_come.groupby([bars.symbol, bars.piece]).transform("last")
    bars[["close", "dividends"]] = bars[["close", "dividends"]].mul(still_to_come, axis=0)
    nvda = bars[bars.symbol == "NVDA"].set_index("date").close
    assert nvda["2024-03-28"] > 900
    assert (nvda["2024-06-07"] > 1200) == (basis == "as traded each day")

    for number, (piece, rows) in enumerate(bars.groupby("piece")):
        market.drop(f"prices/{piece}.csv", rows.drop(columns=["piece", "adj_close"]).to_csv(index=False).encode())
        if number in (0, 2):
            market.run()
    market.run()
    for key in ("us", "priced"):
        for column in ("level", "gross_level"):
            pd.testing.assert_series_equal(
                market.levels(key, column), us_in_one_delivery.levels(key, column), rtol=1e-9
            )


@pytest.mark.parametrize("saved", ["on their last day", "months later", "months later, without time zones"])
def test_us_prices_as_yfinance_saves_them_give_the_index_of_those_as_traded(
    us_in_one_delivery, market_data, tmp_path, saved
):
    market = Market(tmp_path)
    load_real(market, market_data, "us")
    market.remove("data/inbox/prices")
    for symbol, bars in pd.read_csv(market_data / "us/prices.csv", index_col="date").groupby("symbol"):
        content = as_yfinance_saves(bars.drop(columns="adj_close") if saved == "on their last day" else bars)
        market.drop(f"prices/{symbol}.csv", re.sub(rb" 00:00:00-0\d:00", b"", content) if "zones" in saved else content)
    market.run()
    assert market.status("ingest_stoxx_files").reasons == []
    for column in ("level", "gross_level"):
        gap = (market.levels("us", column) - us_in_one_delivery.levels("us", column)).abs().max(skipna=False)
        print(f"US, saved {saved}: {column} within {gap:.6f} points")
        assert gap < 0.001


# For each fault, the dates that hold its index. With none, it must give its fixed twin's returns.
FAULTS = {
    "4063-T-1d-bad-stock-split": [],
    "DEX-AX-1d-bad-stock-split": [],
    "AET-L-1d-100x-error": ["2022-05-09", "2022-05-20"],
    # The first four moves are in the fixed twin too. The last is the fault.
    "ALPHA-PA-1d-bad-stock-split": ["2023-04-24", "2023-04-25", "2023-04-27", "2023-04-28", "2023-05-08"],
}


@pytest.fixture(scope="module")
def faults(market_data, tmp_path_factory):
    market = Market(tmp_path_factory.mktemp("faults"))
    for number, name in enumerate(FAULTS):
        suffix = name.split("-")[1]
        currency = {"T": "JPY", "AX": "AUD", "L": "GBP", "PA": "EUR"}[suffix]
        for twin, file in (("bad", name), ("fixed", f"{name}-fixed")):
            market.drop(f"prices/{twin}{number}.{suffix}.csv", (market_data / f"yahoo-faults/{file}.csv").read_bytes())
            market.define(f"{twin}{number}", [f"{twin}{number}.{suffix}"], currency, weighting="equal")
    market.run()
    held = market.rows("select symbol, date from silver.suspect_jumps")
    # Someone looks at ALPHA.PA, and accepts the moves that were real.
    real = [str(day) for symbol, day in held if symbol == "FIXED3.PA" and day.month == 4]
    for symbol in ("FIXED3.PA", "BAD3.PA"):
        assert market.command("accept", symbol, *real).returncode == 0
    market.run()
    return market, held


@pytest.mark.parametrize(("number", "name"), list(enumerate(FAULTS)))
def test_a_fault_gives_its_fixed_twins_returns_or_is_held_on_its_date(faults, market_data, number, name):
    market, held = faults
    assert sorted(str(day) for symbol, day in held if symbol.startswith(f"BAD{number}")) == FAULTS[name]

    twin = pd.read_csv(market_data / f"yahoo-faults/{name}-fixed.csv")
    closes = twin.set_index(pd.to_datetime(twin.Date.str[:10])).Close.sort_index()
    ours = market.levels(f"bad{number}", "daily_return")[1:]
    np.testing.assert_allclose(ours, closes.pct_change()[ours.index], atol=1e-4)

    still_held = [subject[-10:] for kind, subject in market.findings(f"bad{number}") if kind == "suspect_jump"]
    assert still_held == [day for day in FAULTS[name] if day[5:7] != "04"]
    assert ours.index[-1] == closes.index[closes.index < min(still_held, default="2100")][-1]
    assert (f"bad{number}" in market.control["indexes"]) == (not still_held)


def test_an_asian_index_in_dollars_equals_an_independent_computation(market_data, tmp_path):
    market = Market(tmp_path)
    load_real(market, market_data, "asia")
    files = sorted((market_data / "asia/prices").iterdir())
    market.define("asia", [each.stem for each in files], weighting="price")
    market.define("equal", [each.stem for each in files], weighting="equal")
    market.run()

    def closes(file):
        frame = pd.read_csv(file).rename(columns=str.lower)
        days = frame.assign(day=pd.to_datetime(frame.iloc[:, 0].str[:10])).drop(columns=frame.columns[0])
        bars = days.drop_duplicates().drop_duplicates("day", keep=False).set_index("day")
        if "dividends" not in bars:
            return bars.close
        # Sydney's closes are adjusted for dividends. From the last row back, each is what it was traded at.
        traded, factor, dividend = {}, 1, 0
        for day, bar in bars[::-1].iterrows():
            traded[day] = bar.close / factor + dividend
            factor, dividend = bar.close / traded[day], bar.dividends
        return pd.Series(traded)

    local = pd.DataFrame({each.stem: closes(each) for each in files}).sort_index()
    tokyo = local.filter(like=".T").dropna(how="all").index
    local = local["2024-01-02" : tokyo.max()]
    per_euro = pd.read_csv(market_data / "asia/fx_ecb_per_eur.csv", index_col="Date", parse_dates=True)
    per_euro = per_euro.reindex(local.index, method="ffill")
    currencies = {"T": "JPY", "AX": "AUD", "HK": "HKD"}
    carried = pd.DataFrame({each.stem: closes(each) for each in files}).sort_index().ffill().loc[local.index]
    dollars = carried.apply(lambda each: each * per_euro.USD / per_euro[currencies[each.name.split(".")[1]]])

    for key in ("asia", "equal"):
        ours = market.levels(key)
        assert ours.index[-1] == tokyo.max()
        left_out = local.index.difference(ours.index)
        assert len(left_out) <= 10
        assert local.loc[left_out].isna().any(axis=1).all(), "only a day with a bar missing may be left out"
        only_tokyo_shut = local.index[local.filter(like=".T").isna().all(axis=1) & (local.count(axis=1) == 3)]
        assert len(only_tokyo_shut.intersection(ours.index)) > 15

        days = dollars.loc[ours.index]
        returns = days.sum(axis=1).pct_change() if key == "asia" else days.pct_change().mean(axis=1)
        np.testing.assert_allclose(ours, 100 * (1 + returns.fillna(0)).cumprod(), rtol=1e-6)
    assert market.rows("select close from silver.prices where date = '2024-01-02' and symbol = 'BHP.AX'") == [(50.54,)]
