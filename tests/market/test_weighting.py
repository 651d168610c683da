"""Corporate actions, rebalancing, attribution and the benchmark, against a portfolio that is kept share by share."""

import re

import exchange_calendars
import numpy as np
import pandas as pd
import pytest

from headwater.errors import UsageError
from tests.market.market import Market

pytestmark = pytest.mark.long

DAYS = exchange_calendars.get_calendar("XNYS", start="2024-10-01", end="2025-04-30").sessions
RNG = np.random.default_rng(3)
WALKS = pd.DataFrame(100 * np.exp(RNG.normal(0, 0.012, (len(DAYS), 4)).cumsum(axis=0)), DAYS, list("ABCD"))
SHARES = pd.Series([9e6, 5e6, 3e6, 2e6], list("ABCD"))
PER_EUR = pd.Series(1.1 * np.exp(RNG.normal(0, 0.004, len(DAYS)).cumsum()), DAYS)
THIRD_FRIDAYS = pd.to_datetime(["2024-10-18", "2024-11-15", "2024-12-20", "2025-01-17", "2025-02-21", "2025-03-21"])
REVIEWS = {"daily": DAYS, "monthly": [*THIRD_FRIDAYS, pd.Timestamp("2025-04-17")], "quarterly": THIRD_FRIDAYS[2::3]}

ACTIONS = """
    special_dividends: [{symbol: P, date: 2024-11-05, amount: 6}]
    spin_offs: [{symbol: Q, date: 2025-01-09, ratio: 0.5, price: 50}]
    rights_issues:
      - {symbol: OLD_R, date: 2025-01-22, ratio: 0.5, price: 40}
      - {symbol: S, date: 2025-01-22, ratio: 1, price: 900}
    ticker_changes: [{symbol: OLD_R, date: 2025-02-11, to: R}]
"""
# What each action makes of the previous close, and of the shares. The exchange was shut on 9 January.
EFFECTS = {
    ("P", "2024-11-05"): (lambda close: close - 6, 1),
    ("Q", "2025-01-10"): (lambda close: close - 25, 1),
    ("R", "2025-01-22"): (lambda close: (close + 20) / 1.5, 1.5),
    ("Q", "2025-03-04"): (lambda close: close / 2, 2),
}


def traded():
    closes = WALKS.set_axis(list("PQRS"), axis=1)
    for (symbol, day), (adjust, _) in EFFECTS.items():
        before = closes[symbol].shift()[day]
        closes.loc[day:, symbol] *= adjust(before) / before
    return closes


TRADED = traded()


def held_portfolio(closes, weighting, reviews=(), targets=1, effects=None):
    """The level is the portfolio's worth over a divisor, which takes up each change that is no trade."""
    held = pd.Series(1.0 if weighting == "price" else SHARES.to_numpy()[: closes.shape[1]], closes.columns)
    levels = [100]
    for before, day in zip(closes.index, closes.index[1:], strict=False):
        previous = closes.loc[before].copy()
        if weighting == "set" and (before == closes.index[0] or before in reviews):
            held = targets / previous
        for (symbol, ex_date), (adjust, more_shares) in (effects or {}).items():
            if day == pd.Timestamp(ex_date):
                adjusted = adjust(previous[symbol])
                held[symbol] *= {"cap": more_shares, "price": 1, "set": previous[symbol] / adjusted}[weighting]
                previous[symbol] = adjusted
        levels.append(levels[-1] * (held @ closes.loc[day]) / (held @ previous))
    return levels


def deliver_weightings(market):
    renamed = TRADED.assign(OLD_R=TRADED.R[:"2025-02-10"], R=TRADED.R["2025-02-11":])
    market.drop_closes(
        pd.concat([WALKS, renamed], axis=1).assign(EURO=WALKS.D),
        stock_splits=pd.DataFrame({"Q": [2]}, pd.to_datetime(["2025-03-04"])),
        dividends=pd.DataFrame({"P": [7]}, pd.to_datetime(["2024-11-05"])),
    )
    market.drop("fx/usd.csv", PER_EUR.rename("USD").rename_axis("date").to_csv().encode())
    counts = zip([*"ABCD", "P", "Q", "OLD_R", "S"], [*SHARES, *SHARES], "XXYYXXYY", strict=True)
    lines = [f"{symbol},2024-10-01,{count},{sector}" for symbol, count, sector in counts]
    market.drop("fundamentals/f.csv", "\n".join(["symbol,date,sharesOutstanding,sector", *lines]))
    market.write("include/indices/_actions.yaml", ACTIONS)

    market.define("acts_cap", "PQRS", weighting="cap")
    market.define("acts_price", ["P", "Q", "OLD_R", "S"], weighting="price")
    market.define("acts_set", ["P", "Q", "OLD_R", "R", "S"], weighting="equal", rebalance="quarterly")
    weighted = [f"{{symbol: {symbol}, weight: {weight}}}" for symbol, weight in zip("ABC", (60, 30, 10), strict=True)]
    for rebalance in REVIEWS:
        market.define(f"equal_{rebalance}", "ABC", weighting="equal", rebalance=rebalance)
        market.define(f"custom_{rebalance}", weighted, weighting="custom", rebalance=rebalance)
    market.define("custom_capped", weighted, weighting="custom", rebalance="quarterly", cap=0.5)
    reweighed = ["{symbol: A, weight: 1, until: 2025-02-03}", "{symbol: A, weight: 3, from: 2025-02-04}"]
    market.define("reweighed", [*reweighed, "{symbol: B, weight: 1}"], weighting="custom", rebalance="quarterly")
    market.define("own_shares", ["{symbol: A, shares: 1e6, float: 0.5}", "{symbol: B, float: 0.2}"])
    dated = "{symbol: Q, shares: {count: 5e6, date: 2024-10-01}}"
    market.define("dated_shares", ["P", dated, "{symbol: R, shares: {count: 4.5e6, date: 2025-04-01}}", "S"])
    market.define("undated_shares", ["P", "{symbol: Q, shares: 5e6}"])
    abroad = ["A", "{symbol: B, until: 2025-02-14}", "C", "{symbol: EURO, currency: EUR}"]
    market.define("mixed", abroad, weighting="price", base="{date: 2024-10-01, level: 1000}")
    market.define("tracked", "ABC", weighting="price", benchmark="{symbol: PUBLISHED, yahoo: false}")
    market.define("untracked", "ABC", weighting="price", benchmark="NOWHERE")
    market.drop("prices/published.csv", published()[:-1].rename("level").rename_axis("date").to_csv().encode())


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    market = Market(tmp_path_factory.mktemp("weighting"))
    deliver_weightings(market)
    market.run()
    return market


def published():
    noise = np.random.default_rng(4).normal(0, 0.0005, len(DAYS)).cumsum()
    return 17 * WALKS[list("ABC")].sum(axis=1) * np.exp(noise)


@pytest.mark.parametrize("weighting", ["cap", "price", "set"])
def test_corporate_actions_leave_the_level_as_a_divisor_would(market, weighting):
    right = held_portfolio(TRADED, weighting, REVIEWS["quarterly"], effects=EFFECTS)
    np.testing.assert_allclose(market.levels(f"acts_{weighting}"), right, rtol=1e-9)
    assert [kind for kind, _ in market.findings(f"acts_{weighting}")] in ([], ["old_shares"])


def test_of_a_vendors_dividend_only_what_is_not_special_is_a_return(market):
    returns = market.rows(
        "select gross_return - price_return from gold.index_weights where symbol = 'P' order by 1 desc"
    )
    assert returns[0][0] == pytest.approx(1 / (TRADED.P["2024-11-04"] - 6))


def test_a_members_changes_allow_for_its_actions_and_its_old_ticker(market):
    ytd = dict(market.rows("select symbol, change_ytd from gold.constituents where index_key = 'acts_price'"))
    right = (WALKS.iloc[-1] / WALKS.loc["2024-12-31"] - 1).set_axis(list("PQRS"))
    assert ytd == pytest.approx(right.to_dict())
    assert market.rows("select symbol from silver.symbol_notices") == [("D",)], "the others are all put to use"


@pytest.mark.parametrize("rebalance", REVIEWS)
@pytest.mark.parametrize(("weighting", "targets"), [("equal", 1), ("custom", np.array([6, 3, 1]))])
def test_set_weights_drift_between_rebalancings(market, weighting, targets, rebalance):
    right = held_portfolio(WALKS[list("ABC")], "set", REVIEWS[rebalance], targets)
    np.testing.assert_allclose(market.levels(f"{weighting}_{rebalance}"), right, rtol=1e-9)


def test_set_weights_are_capped_and_a_new_one_counts_from_its_day(market):
    right = held_portfolio(WALKS[list("ABC")], "set", REVIEWS["quarterly"], np.array([4, 3, 1]))
    np.testing.assert_allclose(market.levels("custom_capped"), right, rtol=1e-9)
    weight = "select weight from gold.index_weights where index_key = 'reweighed' and date = '2025-02-04' order by 1"
    assert market.rows(weight) == [(pytest.approx(0.25),), (pytest.approx(0.75),)]


def test_a_members_own_shares_and_float_beat_the_vendors_and_follow_its_actions(market):
    worth = WALKS[["A", "B"]] @ [5e5, 1e6]
    np.testing.assert_allclose(market.levels("own_shares"), 100 * worth / worth.iloc[0], rtol=1e-9)
    np.testing.assert_allclose(market.levels("dated_shares"), market.levels("acts_cap"), rtol=1e-9)
    assert ("undated_shares", "Q") in market.findings("undated_shares")
    assert "undated_shares" not in market.control["indexes"]


@pytest.mark.parametrize(
    ("period", "field"),
    [("day", "daily_return"), ("year_to_date", "return_ytd"), ("since_start", "return_since_start")],
)
def test_attribution_adds_up_to_the_factsheets_return(market, period, field):
    root = market.store.get("stoxx_indices/mixed")
    rows = pd.DataFrame(
        market.store.get(f"stoxx_indices/mixed/snapshots/{root['snapshot']}/attribution/{period}")["contributions"]
    )
    totals = rows.groupby("dimension").contribution.sum().to_dict()
    assert totals == pytest.approx(dict.fromkeys(("member", "sector", "currency"), root[field]))
    parts = rows.set_index(["dimension", "name"])
    assert ("B" in parts.loc["member"].index) == (period != "day")
    assert parts.contribution["sector", "Y"] == pytest.approx(parts.contribution["member", "C"])
    assert parts.contribution["currency", "EUR"] == pytest.approx(parts.contribution["member", "EURO"])
    assert parts.currency_effect["currency", "USD"] == 0


def test_a_contribution_is_what_the_holding_gained_and_its_currency_effect_what_the_rate_did(market):
    def part(key, period, name):
        where = f"index_key = '{key}' and period = '{period}' and dimension = 'member' and name = '{name}'"
        return market.rows(f"select contribution, currency_effect from gold.attribution where {where}")[0]

    gain = WALKS.A.iloc[-1] - WALKS.A["2024-12-31"]
    assert part("tracked", "year_to_date", "A")[0] == pytest.approx(gain / WALKS.loc["2024-12-31", list("ABC")].sum())
    worth = (WALKS.A + WALKS.C + WALKS.D * PER_EUR).iloc[-2]
    assert part("mixed", "day", "EURO")[1] == pytest.approx(WALKS.D.iloc[-1] * PER_EUR.diff().iloc[-1] / worth)


def test_the_factsheet_compares_with_the_benchmark_and_a_day_far_from_it_alerts(market, tmp_path, caplog):
    ours, theirs = market.levels("tracked")[:-1], published()[:-1]
    root = market.store.get("stoxx_indices/tracked")
    differences = ours.pct_change().to_numpy() - theirs.pct_change()
    assert root["tracking_error"] == pytest.approx(differences.std() * np.sqrt(252))
    assert root["benchmark_gap"] == pytest.approx(ours.iloc[-1] - 100 * theirs.iloc[-1] / theirs.iloc[0])
    assert (root["benchmark_date"], root["notices"]) == ("2025-04-29", [])
    assert market.findings("untracked") == [("benchmark", "NOWHERE")]
    assert not any("benchmark'" in each for each in market.status("transform_stoxx_gold").notices)

    later = Market(tmp_path)
    later.copy_data_of(market)
    for file in market.root.glob("include/indices/*"):
        later.write(file.relative_to(market.root), file.read_bytes())
    later.drop("prices/published.csv", f"date,level\n2025-04-30,{published().iloc[-1] * 1.01}\n")
    later.run()
    assert re.search(r"in step with the benchmark' failed on .*\n.*\n +index_key=tracked, date=2025-04-30", caplog.text)
    assert later.store.get("stoxx_indices/tracked")["benchmark_date"] == "2025-04-30"


def test_an_action_that_the_closes_allow_for_already_holds_the_index(tmp_path):
    market = Market(tmp_path)
    market.drop_closes(WALKS[["A"]])
    market.define("twice", "A", weighting="price")
    market.write("include/indices/_actions.yaml", "spin_offs: [{symbol: A, date: 2025-01-22, ratio: 1, price: 12}]")
    market.run()
    [(message,)] = market.rows("select message from gold.index_status")
    assert "twice is held" in message
    assert "leave the action out if the closes allow for it already" in message


def test_a_source_with_no_place_for_a_setting_refuses_it_and_runs_without_it(tmp_path):
    market = Market(tmp_path)
    market.edit("include/sources/stoxx_indices.yaml", "      rebalance: {", "      # rebalance: {")
    market.define("one", "A", weighting="equal")
    assert not market.tasks("ingest_stoxx_indices").is_warning
    market.define("one", "A", weighting="equal", rebalance="monthly")
    with pytest.raises(UsageError, match="need the column rebalance of the table indices"):
        market.tasks("ingest_stoxx_indices", run_id="second")
