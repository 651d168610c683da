"""After any changes, every table of the stock pipeline equals its SELECT run from scratch, on every engine."""

import os
import re
from collections import Counter, defaultdict

import duckdb
import exchange_calendars
import numpy as np
import pandas as pd
import pytest

from headwater.engines.interface import arrow_schema
from headwater.project.units import TransformUnit
from tests.backends import warehouse_on
from tests.market.market import Market

pytestmark = pytest.mark.long

SEEDS = range(int(os.environ.get("HEADWATER_TEST_SEEDS", "1")))
START, FIRST_END = "2023-03-01", "2023-12-12"
"""Longer than the longest look-back, and new days soon cross a review and a year's end."""
CALENDARS = {"": "XNYS", ".DE": "XETR", ".L": "XLON", ".T": "XTKS"}
SYMBOLS = {f"S{n}{suffix}": calendar for n in range(3) for suffix, calendar in CALENDARS.items()}
EDITS = (
    ("silver/price_trends", "lag(worth, 5)", "lag(worth, 4)"),
    ("silver/bars", "y.volume) as volume", "y.volume, 7) as volume"),
    ("gold/member_days", ">= 10 then true", ">= 3 then true"),
    ("gold/index_tallies", "    date,\n    count(*)", "    date,\n    max(size) as largest,\n    count(*)"),
)


class Story:
    """A market, and the things that can happen to it."""

    def __init__(self, seed, market):
        self.rng, self.market, self.files = np.random.default_rng(seed), market, 0
        self.today, self.edits = pd.Timestamp(FIRST_END), list(EDITS)
        self.actions = defaultdict(list)
        self.bars = pd.concat([self.draw_bars(*each) for each in SYMBOLS.items()], ignore_index=True)
        days = pd.bdate_range("2023-02-20", "2024-12-31")
        walks = np.exp(self.rng.normal(0, 0.004, (len(days), 3)).cumsum(axis=0)) * [1.1, 0.85, 160]
        self.rates = pd.DataFrame(walks, columns=["USD", "GBP", "JPY"]).assign(date=days)
        self.lags = {self.symbol(): self.day(), self.symbol(): self.today - pd.Timedelta(days=20)}
        for key in "abc":
            self.change_members(key)
        self.send("fundamentals", pd.DataFrame([self.snapshot(each, self.day()) for each in [*SYMBOLS, *SYMBOLS]]))
        self.send_until(pd.Timestamp("2023-01-01"))

    def draw_bars(self, symbol, calendar):
        days = exchange_calendars.get_calendar(calendar, start=START, end="2024-12-31").sessions
        close = self.rng.lognormal(4, 1) * np.exp(self.rng.normal(0, 0.015, len(days)).cumsum())
        dividends = (self.rng.random(len(days)) < 0.02) * close / 100
        bars = pd.DataFrame({"symbol": symbol, "date": days, "close": close, "dividends": dividends})
        return bars.assign(stock_splits=0.0, is_sent=False)

    def symbol(self):
        return self.rng.choice(list(SYMBOLS))

    def day(self):
        """Often a recent one."""
        return self.today - pd.Timedelta(days=int(self.rng.integers(self.rng.choice([5, 40, 280]))))

    def snapshot(self, symbol, day):
        figures = ("sharesOutstanding", "forwardPE", "priceToBook", "grossMargins", "currentPrice", "beta")
        values = {name: self.rng.lognormal(2, 0.5) for name in figures if self.rng.random() < 0.9}
        values["financialCurrency"] = self.rng.choice(["USD", "JPY"])
        return {"symbol": symbol, "date": day, "sector": self.rng.choice(["Energy", "Technology"]), **values}

    def send(self, folder, frame):
        self.files += 1
        if len(frame):
            self.market.drop(f"{folder}/{self.files}.csv", frame.to_csv(index=False).encode())

    def send_bars(self, chosen):
        self.bars.loc[chosen, "is_sent"] = True
        self.send("prices", self.bars[chosen].drop(columns="is_sent"))

    def send_until(self, last):
        bars, is_kept_back = self.bars, self.rng.random(len(self.bars)) < 0.004
        for symbol, since in self.lags.items():
            is_kept_back |= (bars.symbol == symbol) & (bars.date > since)
        self.send_bars((bars.date > last) & (bars.date <= self.today) & ~is_kept_back)
        self.send("fx", self.rates[(self.rates.date > last) & (self.rates.date <= self.today)])

    def new_days(self):
        last, self.today = self.today, self.today + pd.Timedelta(days=int(self.rng.choice([1, 3, 12])))
        self.send_until(last)

    def late_rows(self):
        late = ~self.bars.is_sent & (self.bars.date <= self.today)
        self.send_bars(late & (self.bars.date > self.day()) & (self.rng.random(len(late)) < self.rng.choice([0.3, 1])))

    def correction(self):
        """One in four is wild, and holds its indices."""
        chosen = (self.bars.symbol == self.symbol()) & self.bars.date.between(
            day := self.day(), day + pd.Timedelta(days=3)
        )
        chosen &= self.bars.date <= self.today
        self.bars.loc[chosen, "close"] *= (factor := self.rng.choice([0.97, 1.02, 1.05, 3]))
        self.bars.loc[chosen, "dividends"] = self.rng.choice([0, 0.1])
        self.send_bars(chosen)
        if factor == 3:
            self.check()
            self.bars.loc[chosen, "close"] /= factor
            self.send_bars(chosen)

    def split(self):
        """As traded from its day on, or with all the history restated."""
        own, ratio = self.bars.symbol == self.symbol(), self.rng.choice([0.1, 2, 4])
        after = own & (self.bars.date >= self.day())
        self.bars.loc[after.idxmax(), "stock_splits"] = ratio
        rescaled = own if self.rng.random() < 0.5 else after
        self.bars.loc[rescaled, ["close", "dividends"]] /= ratio
        self.send_bars(rescaled & (self.bars.date <= self.today))

    def change_members(self, key=None):
        joiner, leaver, *members = self.rng.choice(list(SYMBOLS), self.rng.integers(7, 12), replace=False)
        members += [
            f"{{symbol: {joiner}, from: {self.day().date()}}}",
            f"{{symbol: {leaver}, until: {self.day().date()}}}",
        ]
        weighting, currency = self.rng.choice(["cap", "price", "equal"]), self.rng.choice(["USD", "EUR"])
        settings = {"weighting": weighting, "cap": 0.3, "benchmark": self.symbol()}
        if weighting == "equal":
            settings["rebalance"] = self.rng.choice(["daily", "monthly", "quarterly"])
        self.market.define(key or self.rng.choice(list("abcd")), members, currency, **settings)

    def corporate_action(self):
        """A small one, which holds nothing whatever the closes do."""
        symbol, day = self.symbol(), self.day()
        close = self.bars.close[(self.bars.symbol == symbol) & (self.bars.date >= day)].iloc[0]
        kind = self.rng.choice(["spin_offs", "rights_issues"])
        self.actions[kind].append(f"{{symbol: {symbol}, date: {day.date()}, ratio: 0.03, price: {close / 2}}}")
        self.write_actions()

    def ticker_change(self):
        """The old ticker has the bars that have been kept back too."""
        symbol, day = self.rng.choice(["S0", "S1", "S2"]), self.day()
        old = self.bars[(self.bars.symbol == symbol) & (self.bars.date < day)].assign(symbol=f"OLD{self.files}")
        self.actions["ticker_changes"].append(f"{{symbol: OLD{self.files}, date: {day.date()}, to: {symbol}}}")
        self.send("prices", old.drop(columns="is_sent"))
        self.write_actions()

    def write_actions(self):
        lines = (f"{kind}: [{', '.join(entries)}]" for kind, entries in self.actions.items())
        self.market.write("include/indices/_actions.yaml", "\n".join(lines))

    def dividend_without_close(self):
        self.send(
            "prices", pd.DataFrame([{"symbol": self.symbol(), "date": self.day(), "close": None, "dividends": 0.2}])
        )

    def fundamentals(self):
        self.send("fundamentals", pd.DataFrame([self.snapshot(self.symbol(), self.day())]))

    def new_rate(self):
        self.send("fx", pd.DataFrame([{"date": self.day(), "USD": self.rng.uniform(1, 1.2)}]))

    def edit(self):
        name, old, new = self.edits.pop(self.rng.integers(len(self.edits)))
        self.market.edit(f"include/sql/stoxx/{name}.sql", old, new)

    def check(self):
        """Returns the models that were built in part."""
        results, project = self.market.run(), self.market.project
        with self.market.transaction() as db:
            newest = db.ledger.tables.pinned(db.ledger.releases.newest_numbers(project.units))
            stored = {name: db.engine.arrow(each.relation()).read_all() for name, each in newest.items()}
        scratch = duckdb.connect()
        scratch.execute("create schema bronze; create schema silver; create schema gold")
        for name, columns in project.declared.items():
            scratch.from_arrow(stored.get(name) or arrow_schema(columns).empty_table()).to_table(name)
        for unit in (each for each in project.units.values() if isinstance(each, TransformUnit)):
            for model in unit.models.values():
                scratch.execute(f"create table {model.table} as {model.text}")
                expected = scratch.table(model.table).to_arrow_table().cast(stored[model.table].schema)
                assert_same(stored[model.table], expected, model.header.key, model.table)
                assert newest[model.table].rows == len(expected)
        for name in project.units["serve_stoxx"].inputs if "serve_stoxx" in project.units else ():
            with duckdb.connect(self.market.root / "data/analytics.duckdb", read_only=True) as replica:
                assert_same(replica.table(name).to_arrow_table(), stored[name], newest[name].key, f"the copy of {name}")
        return [task for (_, task), result in results.items() if re.search(r"\(built (?!in full)", result.message)]


def assert_same(found, expected, key, name):
    found, expected = (each.to_pandas().sort_values(key, ignore_index=True) for each in (found, expected))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-9, atol=1e-10, obj=name)


@pytest.mark.every_engine
@pytest.mark.parametrize("seed", SEEDS)
def test_every_table_equals_a_build_from_scratch(seed, engine, tmp_path, request, monkeypatch, nothing_is_small):
    with warehouse_on(engine, request, monkeypatch) as warehouse:
        market = Market(tmp_path).use_analytics()
        market.use(warehouse=warehouse)
        story = Story(seed, market)
        story.check()
        kinds = ["late_rows", "correction", "split", "change_members", "fundamentals", "new_rate", "edit"]
        rarer = ["corporate_action", "corporate_action", "ticker_change", "dividend_without_close"]
        events, in_part = list(story.rng.permutation(kinds * 2 + rarer + ["new_days"] * 4)), Counter()
        while events:
            for _ in range(min(len(events), story.rng.integers(1, 4))):
                getattr(story, event := events.pop())()
                print(event, end=" ")
            print(f"by {story.today.date()}")
            in_part.update(story.check())
        assert market.rows("select count(*) from gold.index_performance")[0][0] > 100
        assert in_part.keys() >= {"bars", "prices", "price_trends", "member_days", "index_weights", "index_returns"}
