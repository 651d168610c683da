"""The whole pipeline on vendors' data, against published indices and an independent computation."""

import numpy as np
import pandas as pd
import pytest

from tests.market.market import Market, load_real

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def world(market_data, tmp_path_factory):
    """Dow and US prices share symbols but not their split basis, so each has a project of its own."""
    built = {}

    def build(name):
        if name not in built:
            built[name] = market = Market(tmp_path_factory.mktemp(name))
            load_real(market, market_data, name)
            market.run()
        return built[name]

    return build


def published(folder):
    return pd.read_csv(folder / "published.csv", index_col="date", parse_dates=True)["level"]


def test_the_dow_is_within_a_tenth_of_a_point_on_every_day(world, market_data):
    ours, theirs = world("dow").levels("dow"), published(market_data / "dow")
    assert list(ours.index) == list(theirs.index)
    gap = np.abs(ours.to_numpy() - theirs.to_numpy()).max()
    print(f"Dow: largest gap {gap:.3f} points on {len(ours)} days")
    assert gap <= 0.1
    reviews = "select distinct date from gold.index_weights where is_review and month(date) = 11"
    assert [str(day) for (day,) in world("dow").rows(reviews)] == ["2024-11-08"]


def test_the_euro_index_tracks_the_published_one(world, market_data):
    assert world("euro").rows("select distinct member_count from gold.index_performance") == [(44,)]
    both = pd.concat([world("euro").levels("euro"), published(market_data / "euro")], axis=1, sort=True).dropna()
    both = 100 * both / both.iloc[0]
    assert [str(day.date()) for day in both.index[[0, -1]]] == ["2020-12-30", "2022-12-30"]
    returns = both.pct_change().dropna()
    tracking_error = (returns.iloc[:, 0] - returns.iloc[:, 1]).std() * np.sqrt(252)
    gap = both.iloc[-1, 0] - both.iloc[-1, 1]
    print(f"Euro: tracking error {tracking_error:.2%}, ends {gap:+.1f} points, on {len(both)} days")
    assert tracking_error <= 0.026
    assert abs(gap) <= 7


def z_scores(values):
    return (values - values.mean()) / values.std() if values.count() >= 3 and values.nunique() > 1 else values * np.nan


def by_sector(values, sectors):
    groups = values.groupby(sectors)
    return groups.transform(z_scores).where(groups.transform("count") >= 3, z_scores(values))


def expected_scores(f):
    def inverse(multiple):
        return 1 / multiple.where(multiple.abs() > 0.05)

    value = [inverse(f.forwardPE), inverse(f.priceToBook), inverse(f.enterpriseToEbitda), f.dividendYield.fillna(0)]
    means = (f.fiftyDayAverage, f.twoHundredDayAverage, f.fiftyTwoWeekHigh)
    momentum = [f["52WeekChange"] - f.SandP52WeekChange, *(f.currentPrice / each for each in means)]
    sentiment = [f.targetMedianPrice / f.currentPrice - 1, -f.recommendationMean]
    leverage = -f.debtToEquity.where(f.debtToEquity >= 0)
    quality = [f.grossMargins, f.operatingMargins, f.returnOnEquity, f.freeCashflow / f.marketCap, leverage]
    parts = {
        "value": [by_sector(each, f.sector) for each in value],
        "momentum": [z_scores(each) for each in momentum],
        "sentiment": [z_scores(each) for each in sentiment],
        "quality": [by_sector(each, f.sector) for each in quality],
    }
    parts["composite"] = [pd.concat(parts[each], axis=1).mean(axis=1) for each in ("value", "momentum", "sentiment")]

    expected = pd.DataFrame(index=f.index)
    for name, each in parts.items():
        table = pd.concat(each, axis=1)
        expected[f"{name}_score"] = table.mean(axis=1)
        expected[f"{name}_count"] = table.count(axis=1)
        expected[f"{name}_rank"] = table.mean(axis=1).rank(method="dense", ascending=False)
    expected["governance_score"] = 10 - f.filter(like="Risk").mean(axis=1)
    expected["flag_count"] = sum(
        flag.astype(int)
        for flag in (
            f.currentRatio < 1,
            (f.debtToEquity > 200) | (f.debtToEquity < 0),
            f.freeCashflow < 0,
            (f.revenueGrowth < 0) & (f.earningsGrowth < 0),
        )
    )
    expected["is_fallen_favourite"] = (f.recommendationMean < 2.5) & (f["52WeekChange"] < -0.1)
    expected["market_cap"] = f.marketCap
    return expected


def test_the_us_scores_equal_an_independent_computation(world, market_data):
    fundamentals = pd.read_csv(market_data / "us/fundamentals.csv", index_col="symbol")
    expected = expected_scores(fundamentals).sort_index()
    daily, quarterly = (
        world("us").frame(f"select * from gold.scores_{each}").set_index("symbol") for each in ("daily", "quarterly")
    )
    ours = daily.join(quarterly[quarterly.columns.difference(daily.columns)])
    assert (len(ours), len(expected)) == (50, 48)
    pd.testing.assert_frame_equal(
        ours.loc[expected.index, expected.columns].astype(float), expected.astype(float), rtol=1e-9, atol=1e-12
    )
    unscored = ours.drop(expected.index)
    assert unscored["composite_rank"].isna().all()
    assert set(unscored["health"]) == {"unknown"}


def test_the_us_index_and_its_trends_equal_an_independent_computation(world, market_data):
    f = pd.read_csv(market_data / "us/fundamentals.csv", index_col="symbol")
    bars = pd.read_csv(market_data / "us/prices.csv", parse_dates=["date"]).pivot(index="date", columns="symbol")
    closes, dividends = bars["close"][f.index], bars["dividends"][f.index]
    shares = f.marketCap / f.currentPrice
    held = shares * (f.floatShares / shares).where(lambda factor: factor.between(0.1, 1), 1)
    worth = closes @ held
    returns = worth.pct_change()
    market = world("us")
    for column, expected in {
        "level": 100 * worth / worth.iloc[0],
        "gross_level": 100 * ((closes + dividends) @ held / worth.shift()).fillna(1).cumprod(),
        "return_30d": worth.pct_change(30),
        "return_ytd": worth / worth.index.year.map(lambda year: worth[: str(year - 1)].tail(1).mean()) - 1,
        "volatility_30d": returns.rolling(30).std() * np.sqrt(252),
        "forward_pe": worth / (closes @ (held / f.forwardPE)),
    }.items():
        np.testing.assert_allclose(market.levels("us", column), expected, rtol=1e-9, atol=1e-12, err_msg=column)

    ours = market.frame("select * from gold.scores_daily").set_index("symbol").loc[f.index]
    for column, expected in {
        "index_weight": closes.iloc[-1] * held / worth.iloc[-1],
        "change_5d": closes.pct_change(5).iloc[-1],
        "change_ytd": closes.iloc[-1] / closes.loc["2025-12-31"] - 1,
        "mean_close_90": closes.tail(90).mean(),
    }.items():
        np.testing.assert_allclose(ours[column].astype(float), expected, rtol=1e-9, err_msg=column)
    assert [kind for kind, _ in market.findings("us")] == ["left_out", "left_out"]


def test_a_factsheet_leads_a_reader_to_every_document(world):
    store = world("us").store
    factsheet = store.get("stoxx_indices/us")
    snapshot = f"stoxx_indices/us/snapshots/{factsheet['snapshot']}"
    assert (factsheet["as_of"], factsheet["top_ten"][0]["symbol"], len(factsheet["top_ten"])) == (
        "2026-02-27",
        "NVDA",
        10,
    )
    for weights in ("sector_weights", "country_weights"):
        assert sum(each["weight"] for each in factsheet[weights]) == pytest.approx(1)
    assert store.get(f"{snapshot}/constituents/AAPL")["size_bucket"] == "mega"
    assert store.get(f"{snapshot}/sectors/Technology")["member_count"] == 13
    years = store.collection(f"{snapshot}/performance")
    assert {year: len(each["days"]) for year, each in years.items()} == {"2024": 252, "2025": 250, "2026": 39}
    assert years["2026"]["days"][-1]["level"] == factsheet["level"]
