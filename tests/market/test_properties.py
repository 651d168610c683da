"""Laws that hold for any market. One seed draws many indices, so that one build tries them all."""

import exchange_calendars
import numpy as np
import pandas as pd
import pytest

from tests.market.market import Market

pytestmark = pytest.mark.long

START, MIDDLE, END = "2024-02-01", "2024-06-18", "2024-10-15"
EXCHANGES = {"": "XNYS", ".DE": "XETR", ".L": "XLON", ".T": "XTKS"}
LEVELS = "select index_key, date, level, gross_level, member_count from gold.index_performance order by 1, 2"


def draw_bars(rng, symbol, calendar):
    days = exchange_calendars.get_calendar(calendar, start="2024-01-01", end="2024-12-31").sessions_in_range(START, END)
    bars = pd.DataFrame({"symbol": symbol, "date": days, "dividends": 0.0, "stock_splits": 0.0})
    bars["close"] = rng.lognormal(4, 1) * np.exp(rng.normal(0, 0.02, len(days)).cumsum())
    bars.loc[rng.integers(len(days)), "dividends"] = bars.close.min() / 100
    bars = bars[rng.random(len(days)) > 0.003].reset_index(drop=True)
    if rng.random() < 0.3:  # as traded
        at, ratio = rng.integers(1, len(bars)), rng.choice([0.1, 2, 3, 10])
        bars.loc[at:, ["close", "dividends"]] /= ratio
        bars.loc[at, "stock_splits"] = ratio
    return bars


class World:
    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        symbols = {f"S{n}{suffix}": calendar for n in range(5) for suffix, calendar in EXCHANGES.items()}
        self.rng, self.bars = rng, pd.concat([draw_bars(rng, *each) for each in symbols.items()])
        dates = [START, *map(str, rng.choice(pd.date_range("2024-02-02", END).date, 4, replace=False))]
        self.snapshots = pd.DataFrame([{"symbol": each, "date": day} for each in symbols for day in dates])
        self.snapshots["sharesOutstanding"] = rng.lognormal(18, 1.2, len(self.snapshots))
        days = pd.bdate_range("2024-01-25", END)
        walks = np.exp(rng.normal(0, 0.004, (len(days), 3)).cumsum(axis=0)) * [1.1, 0.85, 160]
        self.rates = pd.DataFrame(walks, columns=["USD", "GBP", "JPY"]).assign(date=days)

        self.indices = {}
        for number in range(12):
            joiner, leaver, *members = rng.choice(list(symbols), rng.integers(7, 20), replace=False)
            joins, leaves = rng.choice(pd.date_range(START, END).date, 2)
            members += [f"{{symbol: {joiner}, from: {joins}}}", f"{{symbol: {leaver}, until: {leaves}}}"]
            settings = {"weighting": rng.choice(["cap", "float_cap", "price", "equal"]), "cap": rng.uniform(0.2, 0.4)}
            self.indices[f"drawn_{number}"] = (members, rng.choice(["USD", "EUR", "JPY"]), settings)

    def market(self, folder):
        market = Market(folder)
        for key, (members, currency, settings) in self.indices.items():
            market.define(key, members, currency, **settings)
        return market

    def deliver(self, market, name, keep):
        for folder, frame in (("prices", self.bars), ("fundamentals", self.snapshots), ("fx", self.rates)):
            market.drop(f"{folder}/{name}.csv", frame[keep(pd.to_datetime(frame.date))].to_csv(index=False).encode())
        market.run()
        return market.frame(LEVELS)


@pytest.fixture(scope="module", params=[11, 12])
def built(request, tmp_path_factory):
    """The world, its market, and the levels half way and at the end."""
    world = World(request.param)
    market = world.market(tmp_path_factory.mktemp("drawn"))
    early = world.deliver(market, "early", lambda dates: dates <= MIDDLE)
    return world, market, early, world.deliver(market, "late", lambda dates: dates > MIDDLE)


def test_weights_sum_to_one_and_respect_the_cap_at_each_review(built):
    _, market, _, _ = built
    days = market.frame(
        "select index_key, date, is_review, sum(weight) as total, sum(close_weight) as at_close, "
        "max(weight) / cap as used "
        "from gold.index_weights inner join gold.indices using (index_key) group by index_key, date, is_review, cap"
    )
    np.testing.assert_allclose(days[["total", "at_close"]], 1, rtol=1e-12)
    reviews = days[days.is_review]
    assert reviews.groupby("index_key").size().min() >= 4
    assert reviews.used.max() <= 1 + 1e-12
    assert np.isclose(reviews.used, 1).sum() > 10, "the cap must bind"
    assert days.used.max() > 1.01, "and weights must drift past it in between"


def test_rows_for_later_dates_never_change_an_earlier_level(built):
    _, _, early, late = built
    assert early.index_key.nunique() == 12
    assert len(late) > 1.5 * len(early)
    pd.testing.assert_frame_equal(
        late[late.date <= pd.Timestamp(MIDDLE).date()].reset_index(drop=True), early, rtol=1e-10
    )


def test_the_order_of_deliveries_for_different_symbols_does_not_matter(built, tmp_path):
    world, _, _, expected = built
    market = world.market(tmp_path)
    market.drop("fx/all.csv", world.rates.to_csv(index=False).encode())
    files = [
        (f"{folder}/{symbol}.csv", rows)
        for folder, frame in (("prices", world.bars), ("fundamentals", world.snapshots))
        for symbol, rows in frame.groupby("symbol")
    ]
    for turn, at in enumerate(world.rng.permutation(len(files))):
        market.drop(files[at][0], files[at][1].to_csv(index=False).encode())
        if turn == len(files) // 2:
            market.run()
    market.run()
    pd.testing.assert_frame_equal(market.frame(LEVELS), expected, rtol=1e-10)
