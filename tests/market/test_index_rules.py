"""Each rule of the methodology, as an index of its own in one invented market."""

import exchange_calendars
import numpy as np
import pandas as pd
import pytest

from headwater.errors import ProjectError
from tests.market.market import Market

pytestmark = pytest.mark.long

DAYS = exchange_calendars.get_calendar("XNYS", start="2024-03-01", end="2024-06-28").sessions
RNG = np.random.default_rng(1)
WALKS = pd.DataFrame(100 * np.exp(RNG.normal(0, 0.02, (len(DAYS), 5)).cumsum(axis=0)), DAYS, list("ABCDE"))
SHARES = pd.Series([60, 25, 8, 4, 3], list("ABCDE")) * 1e6
SPLIT_DAY = "2024-04-15"


def on(day, value, symbol):
    return pd.DataFrame({symbol: [value]}, pd.to_datetime([day]))


def before(day, series, factor):
    return series.where(series.index >= day, series * factor)


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    market = Market(tmp_path_factory.mktemp("rules"))
    a = WALKS["A"]
    closes = WALKS.assign(
        RAW=before(SPLIT_DAY, a, 4),
        LATE=before("2024-04-10", a, 4),
        ADJUSTED=a,
        JUMP=before(SPLIT_DAY, a, 100),
        GAP=a.mask(a.index == "2024-05-01"),
        GONE=a[:"2024-05-01"],
        STRAY=a,
    )
    splits = pd.concat([on(SPLIT_DAY, 4, each) for each in ("RAW", "LATE", "ADJUSTED")], axis=1)
    market.drop_closes(closes, stock_splits=splits)
    market.drop("prices/A.csv", "date,close\n2024-03-29,1")
    market.drop("prices/pence.L.csv", "date,close\n2024-05-02,200\n2024-05-03,220\n2024-05-07,220")
    market.drop("prices/yen.T.csv", "date,close\n2024-05-02,3000\n2024-05-07,3000")
    market.drop("prices/swiss.SW.csv", "date,close\n2024-05-02,10\n2024-05-03,11")
    market.drop("fx/ecb.csv", "Date,USD,GBP,JPY\n2024-05-01,1,0.5,150\n2024-05-03,1.2,0.5,150")
    snapshots = [f"{symbol},2024-03-01,10,{10 * shares}" for symbol, shares in SHARES.items()]
    snapshots += ["RAW,2024-03-01,400,6e9", "GAP,2024-03-01,10,1e6", "GONE,2024-03-01,10,1e6"]
    market.drop("fundamentals/f.csv", "\n".join(["symbol,date,currentPrice,marketCap", *snapshots]))

    market.define("capped", "ABCDE", cap=0.3)
    market.define("equal", "ABC", weighting="equal")
    for symbol in ("RAW", "LATE", "ADJUSTED", "JUMP"):
        market.define(symbol.lower(), [symbol], weighting="equal")
    market.define("split_cap", ["RAW", "B"])
    market.define("split_price", ["ADJUSTED", "B"], weighting="price")
    market.define("big_gap", ["GAP", "B"], weighting="equal")
    market.define("small_gap", ["GAP", "B"])
    market.define("gone", [*"BCDE", "GONE"])
    market.define("abroad", ["PENCE.L", "YEN.T"], weighting="price")
    market.define("in_pounds", "B", "GBP")
    market.define("no_rate", ["SWISS.SW"], weighting="equal")
    market.define("no_prices", ["NO", "ON", "0700"])
    market.define("holiday_base", "AB", base="{date: 2024-03-29}")
    market.run()
    return market


def chained(returns):
    return 100 * (1 + returns.fillna(0)).cumprod()


def assert_levels(market, key, expected):
    levels = market.levels(key)
    assert list(levels.index) == list(expected.index)
    np.testing.assert_allclose(levels, expected, rtol=1e-9)


def capped(weights, cap):
    while (weights > cap + 1e-15).any():
        is_full = weights >= cap
        weights = (weights / weights[~is_full].sum() * (1 - cap * is_full.sum())).mask(is_full, cap)
    return weights


def test_the_cap_is_applied_at_each_review_and_weights_drift_between(market):
    level, levels, held = 100, [], None
    for day, prices in WALKS.iterrows():
        level = level if held is None else held @ prices
        levels.append(level)
        if str(day.date()) in ("2024-03-01", "2024-03-15", "2024-06-21"):
            weights = capped(SHARES * prices / (SHARES @ prices), 0.3)
            assert (weights == 0.3).sum() == 2, "capping the largest must push the second over"
            held = level * weights / prices
    assert_levels(market, "capped", pd.Series(levels, DAYS))


def test_equal_weights_reset_daily(market):
    assert_levels(market, "equal", chained(WALKS[list("ABC")].pct_change().mean(axis=1)))


@pytest.mark.parametrize("key", ["raw", "late", "adjusted"])
def test_a_reported_split_never_shows_as_a_return(market, key):
    assert_levels(market, key, chained(WALKS["A"].pct_change()))


def test_shares_follow_the_split_basis(market):
    assert_levels(market, "split_cap", chained((WALKS[["A", "B"]] @ SHARES[["A", "B"]]).pct_change()))


def test_price_weights_use_prices_as_traded(market):
    basis = pd.DataFrame({"A": before(SPLIT_DAY, pd.Series(1.0, DAYS), 4), "B": 1})
    pair = WALKS[["A", "B"]]
    assert_levels(
        market,
        "split_price",
        chained((pair * basis).sum(axis=1) / (pair.shift() * basis).sum(axis=1, skipna=False) - 1),
    )


def test_a_suspect_jump_holds_its_index_alone(market):
    assert market.findings("jump") == [("suspect_jump", f"JUMP {SPLIT_DAY}")]
    assert str(market.levels("jump").index[-1].date()) == "2024-04-12"
    assert "jump" not in market.control["indexes"]
    assert "raw" in market.control["indexes"]
    assert any("JUMP moved by -99% on 2024-04-15" in each for each in market.status("transform_stoxx_gold").notices)


def test_a_day_with_too_little_weight_covered_is_left_out_and_the_next_spans_it(market):
    complete = WALKS[["A", "B"]].drop(pd.Timestamp("2024-05-01"))
    assert_levels(market, "big_gap", chained(complete.pct_change().mean(axis=1)))
    assert market.findings("big_gap") == [("incomplete", "2024-05-01")]


def test_a_small_gap_carries_the_last_close(market):
    carried = WALKS["A"].mask(DAYS == "2024-05-01").ffill()
    assert_levels(market, "small_gap", chained((carried * 1e5 + WALKS["B"] * SHARES["B"]).pct_change()))
    assert [str(day) for (day,) in market.rows("select date from silver.prices where is_filled")] == ["2024-05-01"]


def test_a_member_with_no_bar_for_ten_sessions_stays_at_its_last_price_and_is_named(market):
    carried = WALKS["A"].mask(DAYS > "2024-05-01").ffill()
    assert_levels(market, "gone", chained((carried * 1e5 + WALKS[list("BCDE")] @ SHARES[list("BCDE")]).pct_change()))
    assert market.findings("gone") == [("halted", "GONE")]
    factsheet = market.store.get("stoxx_indices/gone")
    assert (factsheet["is_old"], factsheet["is_incomplete"]) == (False, True)
    assert factsheet["notices"][0]["finding"] == "GONE has had no bar since 2024-05-01, and stays at that price."


def test_pence_yen_and_holidays_meet_in_the_index_currency(market):
    # London is shut on 6 May and Tokyo on the 3rd and 6th. In dollars: 4 + 20, then 5.28 + 24.
    days = pd.to_datetime(["2024-05-02", "2024-05-03", "2024-05-07"])
    assert_levels(market, "abroad", pd.Series([100, 122, 122], days))


def test_an_index_that_cannot_be_computed_says_why(market):
    assert market.findings("no_rate") == [("missing_rate", "CHF"), ("no_data", "no_rate")]
    assert market.findings("no_prices") == [("no_prices", "no_prices")]
    [(message,)] = market.rows("select message from gold.index_status where index_key = 'holiday_base'")
    assert "its base date 2024-03-29 is not a complete trading day" in message


def test_days_before_the_first_rate_and_a_week_after_the_last_are_left_out(market):
    assert [str(day.date()) for day in market.levels("in_pounds").index[[0, -1]]] == ["2024-05-01", "2024-05-10"]
    assert market.store.get("stoxx_indices/in_pounds")["is_old"]
    assert market.findings("in_pounds") == [("missing_rate", "USD"), ("old_rate", "GBP"), ("old_rate", "USD")]


def test_unused_bars_are_reported(market):
    notices = market.rows("select symbol, kind from silver.symbol_notices order by symbol")
    assert notices == [("A", "closed_day"), ("STRAY", "no_index")]


def test_tickers_in_a_definition_stay_text(market):
    members = market.rows("select symbol from silver.members where index_key = 'no_prices' order by symbol")
    assert members == [("0700",), ("NO",), ("ON",)]


def test_definitions_flow_downstream_and_only_deleting_one_unpublishes_it(tmp_path):
    market = Market(tmp_path)
    market.drop_closes(WALKS[["A", "B"]])
    market.define("one", "A", weighting="equal")
    market.define("two", "B", weighting="equal")
    market.run()
    first = market.store.get("stoxx_indices/one")

    market.drop("prices/A.csv", "date,close\n2024-07-01,1000\n")
    market.run()
    why = "A moved by 1020% on 2024-07-01, and no split explains it."
    assert market.store.get("stoxx_indices/one") == first | {"is_old": True, "held_because": why}

    assert "run: headwater accept A 2024-07-01" in market.command("status").stdout
    assert "These are: A 2024-07-01" in market.command("accept", "A", "2024-07-02").stderr
    assert why in "".join(market.status("serve_stoxx").reasons)
    assert market.command("accept", "a", "2024-07-01").returncode == 0
    market.edit("include/indices/two.yaml", "equal", "eqaul")
    with pytest.raises(ProjectError, match=r"include/indices/two\.yaml:3: unknown weighting"):
        market.run()
    assert market.control["indexes"] == ["one", "two"]

    market.remove("include/indices/two.yaml")
    market.run()
    assert market.control["indexes"] == ["one"]
    factsheet = market.store.get("stoxx_indices/one")
    assert (factsheet["as_of"], factsheet["is_old"], factsheet["held_because"]) == ("2024-07-01", False, None)


def test_splits_that_are_small_repeated_corrected_or_beside_a_real_fall(tmp_path):
    def bars(*closes, first=5):
        """From Monday 5 January 2026. A close may carry its split: '100,1.5'."""
        cells = (each if isinstance(each, str) else f"{each}," for each in closes)
        return "\n".join(["date,close,splits", *(f"2026-01-{day:02},{each}" for day, each in enumerate(cells, first))])

    cases = {
        "FALL": ([bars(100, "100,1.5", 100, 80)], 80),
        "TWICE": ([bars(150, "100,1.5", "100,1.5")], 100),
        "ROLLING": ([bars(100, 100, 100), bars(80, 80, "80,1.25", first=6)], 100),
        "DAILY": ([bars(105), bars("98,1.05", first=6)], 98),
        "CORRECTED": ([bars(150, "100,1.5"), "date,close\n2026-01-06,101"], 101),
        "UNCLEAR": ([bars(100, "97,1.05")], 100),
    }
    market = Market(tmp_path)
    for symbol in cases:
        market.define(symbol.lower(), [symbol], weighting="price")
    for turn in (0, 1):
        for symbol, (files, _) in cases.items():
            market.drop(f"prices/{symbol}.csv", files[min(turn, len(files) - 1)])
        market.run()
    levels = {symbol: market.levels(symbol.lower()).iloc[-1] for symbol in cases}
    assert levels == pytest.approx({symbol: level for symbol, (_, level) in cases.items()})
    assert market.rows("select subject from gold.index_status") == [("UNCLEAR 2026-01-06",)]


def test_a_day_with_a_quarter_of_its_bars_is_published_once_the_rest_arrive(tmp_path):
    market, closes = Market(tmp_path), WALKS[list("ABCD")]
    market.define("four", "ABCD", weighting="price")
    market.drop_closes(closes[:-1])
    market.run()
    before = market.store.get("stoxx_indices/four")

    market.drop_closes(closes[-1:][["A"]], "early.csv")
    market.run()
    waiting = market.store.get("stoxx_indices/four")
    assert (waiting["as_of"], waiting["level"], waiting["is_old"]) == (before["as_of"], before["level"], True)
    assert [each["finding"] for each in waiting["notices"]] == ["2024-06-28 is left out for want of bars."]

    market.drop_closes(closes[-1:][list("BCD")], "late.csv")
    market.run()
    factsheet, total = market.store.get("stoxx_indices/four"), closes.sum(axis=1)
    assert (factsheet["as_of"], factsheet["level"]) == (
        "2024-06-28",
        pytest.approx(100 * total.iloc[-1] / total.iloc[0]),
    )
    assert (market.findings("four"), factsheet["notices"], factsheet["is_old"]) == ([], [], False)


def test_scores_use_only_what_was_known_on_their_date(tmp_path):
    market = Market(tmp_path)
    market.define("known", "ABC")
    market.drop(
        "fundamentals/f.csv",
        """
        symbol,date,currentPrice,forwardPE,debtToEquity,mostRecentQuarter
        A,2024-03-01,10,5,50,2023-12-31
        B,2024-03-01,10,10,-50,2023-12-31
        C,2024-03-01,10,-2,,2023-12-31
        A,2024-04-01,10,0.01,50,2023-12-31
        B,2024-05-01,10,10,100,2024-03-31
        """,
    )
    market.run()
    # A loss ranks last. Once A's multiple is a vendor's error, two values are too few for a z-score.
    ranks = market.rows("select value_rank from gold.scores_daily order by date, symbol")
    assert [rank for (rank,) in ranks] == [1, 2, 3] + [None] * 6
    health = market.rows("select health from gold.scores_quarterly where symbol <> 'A' order by symbol, date")
    assert [each for (each,) in health] == ["watch", "watch", "healthy", "unknown", "unknown", "unknown"]
    assert market.rows("select count(*) from silver.signals_quarterly") == [(3,)]
