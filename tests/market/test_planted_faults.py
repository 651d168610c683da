"""Each kind of fault, somewhere in the simulated market: every published level is right, or the index is held."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest

from headwater.market.simulation import Size, write_market
from tests.market.market import Market, as_yfinance_saves

pytestmark = pytest.mark.long

SEEDS = range(int(os.environ.get("HEADWATER_TEST_SEEDS", "1")))
PRICES = ["Open", "High", "Low", "Close"]


class Index:
    """The files of one simulated index, and the member and day that a fault strikes."""

    def __init__(self, market, key, rng):
        self.market, self.key, self.rng = market, key, rng
        self.bars, self.snapshots = (pd.read_csv(self.file(each)) for each in ("prices", "fundamentals"))
        self.bars[PRICES] = self.bars[PRICES].round(2)
        by_symbol = self.bars.groupby("Symbol")
        plain = (by_symbol["Stock Splits"].sum() == 0) & (by_symbol.Dividends.sum() > 0) & (by_symbol.Close.min() > 0)
        self.symbol = rng.choice(sorted(set(plain[plain].index) - {min(plain.index), max(plain.index)}))
        self.own = self.bars.index[self.bars.Symbol == self.symbol]
        self.at = rng.integers(100, len(self.own) - 70)
        self.row, self.earlier = self.own[self.at], self.own[: self.at]
        self.snapshot = rng.choice(self.snapshots.index[self.snapshots.symbol == self.symbol])
        self.unknown_days = []
        """Those on which the fault leaves nothing of the member's price."""

    def file(self, folder):
        return self.market.root / f"data/inbox/{folder}/{self.key}.csv"

    def save(self):
        self.market.write(self.file("prices"), self.bars.to_csv(index=False).encode())
        self.market.write(self.file("fundamentals"), self.snapshots.to_csv(index=False).encode())

    def take_own_bars(self):
        own = self.bars.loc[self.own].set_index("Date").rename(columns=lambda name: name.lower().replace(" ", "_"))
        self.bars = self.bars.drop(self.own)
        return own

    def a_dividend(self):
        return self.rng.choice(self.own[1:-1][self.bars.Dividends[self.own[1:-1]] > 0])

    def split_shares(self, ratio):
        before = (self.snapshots.symbol == self.symbol) & (self.snapshots.date < self.bars.Date[self.row])
        self.snapshots.loc[before, "currentPrice"] *= ratio
        self.snapshots.loc[before, "floatShares"] /= ratio


def saved_by_history(index):
    index.market.drop(f"prices/{index.symbol}.csv", as_yfinance_saves(index.take_own_bars()))


def only_adj_close_shows_dividends(index):
    own = index.take_own_bars()
    factors = (1 - own.dividends / own.close.shift()).shift(-1).fillna(1)[::-1].cumprod()[::-1]
    index.market.drop(
        f"prices/{index.symbol}.csv", own[["close"]].assign(adj_close=own.close * factors).to_csv().encode()
    )


def halt(index):
    missing = index.own[index.at : index.at + index.rng.integers(10, 60)]
    # Its dividends are still paid, and cannot be reinvested at prices that nobody knows.
    missing = missing[index.bars.Dividends[missing].cumsum() == 0]
    index.unknown_days = index.bars.Date[index.own[index.at : index.at + len(missing) + 1]]
    index.bars = index.bars.drop(missing)


def close_outside_its_range(index):
    index.bars.loc[index.row, "Close"] *= index.rng.choice([0.01, 0.6, 0.9, 1.1, 10])
    index.unknown_days = index.bars.Date[[index.row, index.row + 1]]


def dividend_without_a_close(index):
    row = index.a_dividend()
    index.bars.loc[row, PRICES] = None
    index.unknown_days = index.bars.Date[[row, row + 1]]


def dividend_in_hundredths(index):
    index.bars.loc[index.a_dividend(), "Dividends"] *= 100


def prices_in_hundredths(index):
    index.bars.loc[index.own[index.at : index.at + index.rng.integers(1, 20)], PRICES] *= 100


def split_applied_twice(index):
    ratio = index.rng.choice([1.25, 1.5, 2, 10, 0.1])
    index.bars.loc[index.earlier, [*PRICES, "Dividends"]] /= ratio
    index.bars.loc[index.row, "Stock Splits"] = ratio
    index.split_shares(ratio)


def split_lost(index):
    ratio = index.rng.choice([1.25, 1.5, 2, 10, 0.1])
    index.bars.loc[index.earlier, [*PRICES, "Dividends"]] *= ratio
    index.split_shares(ratio)


def undeclared_spin_off(index):
    index.bars.loc[index.own[index.at :], [*PRICES, "Dividends"]] *= index.rng.uniform(0.3, 0.68)


def wrong_shares(index):
    index.snapshots.loc[index.snapshot, "marketCap"] *= index.rng.choice([0.01, 0.1, 10, 100])


def wrong_float(index):
    index.snapshots.loc[index.snapshot, "floatShares"] *= index.rng.choice([0.01, 0.1, 10])


def missing_float(index):
    index.snapshots.loc[index.snapshot, "floatShares"] = None


MENDED = [
    saved_by_history,
    only_adj_close_shows_dividends,
    halt,
    close_outside_its_range,
    dividend_without_a_close,
    wrong_shares,
    wrong_float,
    missing_float,
]
FAULTS = [*MENDED, dividend_in_hundredths, prices_in_hundredths, split_applied_twice, split_lost, undeclared_spin_off]


def served(market, key):
    if not (root := market.store.get(f"stoxx_indices/{key}")):
        return None
    years = market.store.collection(f"stoxx_indices/{key}/snapshots/{root['snapshot']}/performance").values()
    return pd.DataFrame([day for each in years for day in each["days"]]).set_index("date").sort_index()


def assert_right(found, right, unknown_days=(), name=""):
    if len(unknown_days):
        found = found.drop(found.index[(found.index >= min(unknown_days)) & (found.index < max(unknown_days))])
    both = found.index.intersection(right.index)
    assert both[-1] == right.index[-1], name
    np.testing.assert_allclose(found.level[both], right.level[both], rtol=1e-5, err_msg=name)
    # A dividend that counts a day late is reinvested at other prices.
    np.testing.assert_allclose(found.gross_level[both], right.gross_level[both], rtol=1e-4, err_msg=name)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_published_level_equals_the_clean_markets_or_the_index_is_held(seed, tmp_path):
    rng, market = np.random.default_rng(seed), Market(tmp_path / "dirty")
    size = Size(indices=2 * len(FAULTS), members=9, years=2, seed=seed)
    write_market(market.root / "data/inbox", market.root / "include/indices", size)
    indices = [Index(market, file.stem, rng) for file in sorted(market.root.glob("include/indices/*.yaml"))]
    for index in indices:
        index.save()
    clean = Market(tmp_path / "clean")
    for folder in ("data", "include/indices"):
        shutil.copytree(market.root / folder, clean.root / folder, dirs_exist_ok=True)
    clean.run()
    right = {index.key: served(clean, index.key) for index in indices}
    assert len(clean.control["indexes"]) == len(indices), "no guard holds the clean market"

    faults = dict(zip(indices, rng.permutation(FAULTS * 2), strict=True))
    for index, fault in faults.items():
        fault(index)
        index.save()
    market.run()
    for index, fault in faults.items():
        name = f"{fault.__name__} of {index.symbol}"
        if (found := served(market, index.key)) is None:
            assert fault not in MENDED, name
            assert any(subject.startswith(index.symbol) for _, subject in market.findings(index.key)), name
        else:
            assert_right(found, right[index.key], index.unknown_days, name)

    # Rates reach many indices at once, so these come on top of the clean market's publication.
    file = clean.root / "data/inbox/fx/simulated.csv"
    rates, at = pd.read_csv(file), rng.integers(20, 400)
    rates.loc[at, "GBP"] *= rng.choice([0.1, 10, 1.2])
    rates.loc[at : at + rng.integers(10, 70), "JPY"] = None
    holed = Market(tmp_path / "rates")
    for folder in ("data/inbox", "include/indices"):
        shutil.copytree(clean.root / folder, holed.root / folder, dirs_exist_ok=True)
    holed.drop("fx/simulated.csv", rates.to_csv(index=False).encode())
    holed.run()
    for key, levels in right.items():
        if "europe" in key:
            assert served(holed, key) is None
        else:
            np.testing.assert_allclose((found := served(holed, key)).level, levels.level[found.index], rtol=2e-3)
            assert ("asia" in key) == (len(found) < len(levels))
