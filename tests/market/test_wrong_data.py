"""One fault at a time, in a market where nothing else moves. Each index has five members of one size at 100."""

import exchange_calendars
import pandas as pd
import pytest

from tests.market.market import Market, as_yfinance_saves

pytestmark = pytest.mark.long

SESSIONS = exchange_calendars.get_calendar("XNYS", start="2022-11-01", end="2025-03-31").sessions
FIRST, DAY, NEXT, LAST = "2024-12-02", "2025-02-03", "2025-02-04", "2025-03-31"
DAYS = SESSIONS[SESSIONS >= FIRST]
YEAR = SESSIONS[SESSIONS.year == 2024]


def steps(first=100, days=DAYS, **later):
    """Closes that hold from each of the days named."""
    closes = pd.DataFrame({"close": float(first), "dividends": 0.0, "stock_splits": 0.0}, days.rename("date"))
    for name, close in later.items():
        closes.loc[{"day": DAY, "next": NEXT}[name] :, "close"] = close
    return closes


def with_value(bars, day, **values):
    changed = bars.copy()
    changed.loc[day, list(values)] = list(values.values())
    return changed


def without(bars, first, last):
    return bars.drop(bars[first:last].index)


def snapshot(day=FIRST, price=100, cap=1e9, **more):
    return {"date": day, "currentPrice": price, "marketCap": cap, **more}


class Cases(Market):
    def case(self, key, bars, snapshots=None, others=None, days=DAYS, weighting="cap", **settings):
        """The member KEY has the fault. `others` is added to the snapshot of each of the rest."""
        symbol, rest = key.upper(), [f"{key.upper()}{n}" for n in range(2, 6)]
        self.drop(f"prices/{symbol}.csv", bars if isinstance(bars, bytes) else bars.to_csv().encode())
        self.drop_closes(pd.DataFrame(100.0, days, rest), f"{key}_others.csv")
        rows = [each | {"symbol": symbol} for each in snapshots or [snapshot(days[0].date())]]
        rows += [
            snapshot(days[0].date(), symbol=each, **(others(n) if others else {})) for n, each in enumerate(rest, 2)
        ]
        self.drop(f"fundamentals/{key}.csv", pd.DataFrame(rows).to_csv(index=False).encode())
        self.define(key, [settings.pop("member", symbol), *rest], weighting=weighting, **settings)

    def abroad(self, key, currency, rates, **settings):
        self.drop_closes(pd.DataFrame(100.0, DAYS, [key.upper(), f"{key.upper()}2"]), f"{key}.csv")
        self.drop(f"fx/{key}.csv", rates.close.rename(currency).to_csv().encode())
        members = [f"{{symbol: {key}, currency: {currency}}}", f"{{symbol: {key}2, currency: EUR}}"]
        self.define(key, members, "EUR", weighting="equal", **settings)

    def alone(self, key, content):
        self.drop(f"prices/{key}.csv", content)
        self.define(key, [key], weighting="equal")

    def factsheet(self, key):
        return self.store.get(f"stoxx_indices/{key}")

    def message(self, key, kind):
        """An index can have several findings of one kind."""
        found = self.rows(f"select message from gold.index_status where index_key = '{key}' and kind = '{kind}'")
        return "\n".join(sorted(each for (each,) in found))


def deliver_prices(market):
    ranged = steps().assign(high=101.0, low=99.0)
    market.case("outside_range", with_value(ranged, DAY, close=60, dividends=1), weighting="equal")
    market.case("cut_short", steps(9.87).to_csv().encode().rpartition(b"87,")[0], weighting="equal")
    market.case("dividend_100x", with_value(steps(), DAY, dividends=150))
    market.case("small_dividend_100x", with_value(with_value(steps(), DAY, dividends=8), "2025-01-02", dividends=0.08))
    market.case("special_20", with_value(steps(day=80), DAY, dividends=20))
    market.case("special_60", with_value(steps(day=40), DAY, dividends=60))
    market.case("split_twice", with_value(steps(200 / 3, day=100), DAY, stock_splits=1.5), weighting="equal")
    market.case("split_lost", steps(150, day=100), weighting="equal")
    market.case("split_without_close", with_value(steps(125, day=100), DAY, close=None, stock_splits=1.25))
    first_split = with_value(steps(300, day=100), DAY, close=None, stock_splits=2)
    market.case("two_splits_without_close", with_value(first_split, NEXT, close=None, stock_splits=1.5))
    market.case("spike", with_value(steps(), DAY, close=72), weighting="equal")
    market.case("dividend_twice", with_value(with_value(steps(), DAY, dividends=3), NEXT, dividends=3))
    market.case("on_a_holiday", with_value(steps(), pd.Timestamp("2025-01-20"), close=100, dividends=3))
    market.case("crash_by_a_split", with_value(steps(day=73), "2025-01-27", stock_splits=1.5), weighting="equal")
    market.case("spin_off", steps(day=70))
    market.case("rights", steps(day=75), [snapshot(), snapshot(DAY, 75, 1.5e9)])
    as_yahoo = steps().assign(Open=100, High=100, Low=100, Volume=1).rename_axis("Date")
    as_yahoo = as_yahoo.rename(columns={"close": "Close", "dividends": "Dividends", "stock_splits": "Stock Splits"})
    as_yahoo = as_yahoo[["Open", "High", "Low", "Close", "Volume", "Dividends", "Stock Splits"]]
    market.case("no_close", with_value(as_yahoo, DAY, Close=None, Dividends=2), weighting="equal")


def deliver_holes(market):
    market.case("suspended", without(steps(day=60), DAY, "2025-02-24"))
    for key, close in (("long_hole", 150), ("long_hole_3x", 300)):
        market.case(key, without(steps(days=SESSIONS, day=close), "2023-02-01", "2025-01-31"), days=SESSIONS)
    market.case(
        "joins_halted",
        without(steps(day=60), "2024-12-10", "2025-01-31"),
        member="{symbol: joins_halted, from: 2025-01-15}",
    )
    both = "{symbol: new_ticker, until: 2025-01-31}, {symbol: newer_ticker, from: 2025-02-03}"
    market.case("new_ticker", steps()[:"2025-01-31"], member=both, weighting="equal")
    market.drop("prices/newer_ticker.csv", steps(110)[DAY:].to_csv().encode())
    rising = steps()
    rising.loc["2024-12-31":, "close"] = 110
    rising.loc["2025-01-02":, "close"] = 121
    market.case("year_end", rising, weighting="price")
    market.drop_closes(
        pd.DataFrame(100.0, DAYS, [f"YEAR_END{n}" for n in range(2, 6)]).assign(
            YEAR_END2=without(steps(), "2024-12-31", "2024-12-31").close
        ),
        "year_end_others.csv",
    )
    market.alone("no_year_end", without(rising, "2024-12-31", "2024-12-31").to_csv().encode())
    market.abroad("bad_rate", "NOK", with_value(steps(11), DAY, close=1.1))
    market.abroad("inverted_rate", "CHF", with_value(steps(0.9), DAY, close=1 / 0.9))
    market.abroad("rate_hole", "SEK", without(steps(10, day=11), "2025-01-02", "2025-03-27"))


def deliver_fundamentals(market):
    gains, floating = steps(next=110), {"floatShares": 1e7}
    later = [snapshot(day, 110, 1.1e9) for day in (NEXT, "2025-02-05")]
    market.case("shares_10x", gains, [snapshot(), snapshot(DAY, cap=1e10), *later])
    market.case(
        "shares_10x_twice", gains, [snapshot(), snapshot("2025-01-31", cap=1e10), snapshot(DAY, cap=1e10), *later]
    )
    market.case(
        "shares_10x_first", gains, [snapshot(cap=1e10), *(snapshot(day) for day in ("2025-02-05", "2025-02-06"))]
    )
    market.case("shares_10x_last", gains, [snapshot(), snapshot(DAY, cap=1e10)])
    market.case("shares_doubled", gains, [snapshot(), snapshot("2025-01-30", cap=2e9), snapshot("2025-01-31", cap=2e9)])
    lagging = [snapshot(price=200), snapshot("2025-01-28", cap=5e8), snapshot("2025-01-29", cap=5e8)]
    market.case("split_lag", with_value(gains, "2025-01-27", stock_splits=2), lagging)
    dip = [snapshot(), snapshot(NEXT, 88, 4.4e8), snapshot("2025-02-05", 88, 8.8e8)]
    market.case("shares_dip", steps(day=88), dip)
    for key, snapshots in {
        "no_float": [snapshot(cap=5e9, **floating), snapshot(DAY, cap=5e9), snapshot(NEXT, 110, 5.5e9, **floating)],
        "no_float_first": [snapshot(cap=5e9), snapshot(LAST, 110, 5.5e9, **floating)],
        "low_float": [snapshot(cap=1e10, floatShares=5e6)],
    }.items():
        market.case(key, gains, snapshots, lambda _: floating, weighting="float_cap")
    market.case("two_classes", gains, [snapshot(sharesOutstanding=5e6)], member="two_classes, class_b")
    market.drop("prices/class_b.csv", gains.to_csv().encode())
    market.drop(
        "fundamentals/b.csv", f"symbol,date,currentPrice,marketCap,sharesOutstanding\nCLASS_B,{FIRST},100,1e9,5e6"
    )

    pays = with_value(steps(), DAY, dividends=2)
    market.case("no_yields", pays)
    market.case("lost_yield", pays, [snapshot(LAST)], lambda _: {"date": LAST, "dividendYield": 3})
    for key, currency, written in (("in_yen", "JPY", 0.06), ("converted", "JPY", 9), ("no_book_rate", "KRW", 0.06)):
        own = snapshot(LAST, financialCurrency=currency, priceToBook=written)
        market.case(key, steps(), [own], lambda n: {"date": LAST, "financialCurrency": "USD", "priceToBook": n})
    market.drop("fx/yen.csv", f"Date,USD,JPY\n{LAST},1.1,165")


def deliver_changes(market):
    """Another member lacks bars just when this one leaves or joins."""
    for key, bars, member, missing in (
        ("leaves", steps(day=75), f"until: {DAY}", (DAY, DAY)),
        ("joins", steps(day=130), "from: 2025-02-13", (DAY, LAST)),
    ):
        market.case(key, bars, member=f"{{symbol: {key}, {member}}}, {key}6", weighting="equal")
        market.drop(f"prices/{key}6.csv", without(steps(), *missing).to_csv().encode())
    market.abroad("spike_on_base", "DKK", with_value(steps(7), DAY, close=8.5), base=f"{{date: {DAY}}}")
    market.abroad("unseen", "PLN", without(steps(4), "2025-01-15", "2025-02-14"))
    market.edit("include/indices/unseen.yaml", "currency: PLN", f"currency: PLN, until: {DAY}")
    market.case("new_currency", steps(), [snapshot(currency="USD"), snapshot(DAY, currency="EUR")])


def deliver_yfinance(market):
    bars = steps(days=YEAR)
    bars.loc[["2024-03-01", "2024-06-03", "2024-09-03", "2024-12-02"], "dividends"] = 1
    market.alone("history", as_yfinance_saves(bars))
    market.alone("download", as_yfinance_saves(bars, download="DOWNLOAD"))
    # A month at a time, each on the basis of its last day. The last replaces the split's row.
    rolled = with_value(steps(), DAY, stock_splits=1.25)
    for name, bars_then in (("a", steps(125)[:"2025-01-31"]), ("b", rolled["2025-01-03":DAY])):
        market.drop(f"prices/{name}/rolling.csv", bars_then.to_csv().encode())
    market.drop("prices/c/rolling.csv", rolled["2025-01-06":].assign(volume=1).to_csv().encode())
    market.define("rolling", ["rolling"], weighting="equal")
    market.alone("stock_dividend", as_yfinance_saves(with_value(steps(day=97), DAY, stock_splits=1.03)))
    adjusted = 100 * 0.99 ** bars.dividends[::-1].cumsum()[::-1].shift(-1).fillna(0)
    market.alone("adj_close", bars[["close"]].assign(**{"Adj Close": adjusted}).to_csv().encode())


def deliver_wrong_data(market):
    for deliver in (deliver_prices, deliver_holes, deliver_fundamentals, deliver_changes, deliver_yfinance):
        deliver(market)


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    market = Cases(tmp_path_factory.mktemp("wrong"))
    deliver_wrong_data(market)
    market.run()
    return market


@pytest.mark.parametrize(
    ("key", "field", "right"),
    [
        ("outside_range", "level", 100),
        ("outside_range", "gross_level", 100.2),
        ("cut_short", "level", 100),
        ("no_close", "gross_level", 100.4),
        ("special_20", "level", 100),
        ("special_20", "gross_level", 100),
        ("special_60", "level", 100),
        ("split_twice", "level", 100),
        ("split_without_close", "level", 100),
        ("two_splits_without_close", "level", 100),
        ("crash_by_a_split", "level", 100 - 27 / 5),
        ("rolling", "level", 100),
        ("stock_dividend", "level", 97),
        ("dividend_twice", "gross_level", 100.6),
        ("on_a_holiday", "gross_level", 100.6),
        ("leaves", "level", 100 - 25 / 6),
        ("joins", "level", 100),
        ("split_lag", "level", 102),
        ("shares_dip", "level", 100 - 12 / 5),
        ("suspended", "level", 92),
        ("long_hole", "level", 110),
        ("joins_halted", "level", 100),
        ("year_end", "return_ytd", 521 / 510 - 1),
        ("no_year_end", "return_ytd", None),
        ("rate_hole", "level", 100 * (1 + 10 / 11) / 2),
        ("shares_10x", "level", 102),
        ("shares_10x_twice", "level", 102),
        ("shares_10x_first", "level", 102),
        ("shares_10x_last", "level", 102),
        ("shares_doubled", "level", 100 + 10 * 2 / 6),
        ("no_float", "level", 102),
        ("no_float_first", "level", 102),
        ("low_float", "level", 100 + 10 / 9),
        ("two_classes", "level", 102),
        ("no_yields", "dividend_yield", None),
        ("lost_yield", "dividend_yield", 0.03),
        ("in_yen", "price_to_book", 5 / (1 / 9 + 1 / 2 + 1 / 3 + 1 / 4 + 1 / 5)),
        ("converted", "price_to_book", 5 / (1 / 9 + 1 / 2 + 1 / 3 + 1 / 4 + 1 / 5)),
        ("no_book_rate", "price_to_book", None),
        ("history", "level", 100),
        ("history", "gross_level", 100 * 1.01**4),
        ("adj_close", "gross_level", 100 * 1.01**4),
    ],
)
def test_where_the_data_shows_the_right_value_that_is_served(market, key, field, right):
    assert market.factsheet(key)[field] == pytest.approx(right)


@pytest.mark.parametrize(
    ("key", "evidence"),
    [
        ("dividend_100x", "moved by 0% on 2025-02-03, and its payout is worth 150% of its price. Correct the amount"),
        ("small_dividend_100x", "its payout is worth 8% of its price"),
        ("split_lost", "moved by -33% on 2025-02-03, and no split explains it"),
        ("spin_off", "declare the corporate action in _actions.yaml. If it was real, run: headwater accept SPIN_OFF"),
        ("rights", "moved by -25% on 2025-02-03, and it has more shares by 2025-02-03. Declare the rights issue"),
        ("long_hole_3x", "moved by 200% on 2025-02-03"),
        ("bad_rate", "too much for an exchange rate. Deliver the right rate to the fx folder"),
        ("spike_on_base", "DKK moved by -18% on 2025-02-04"),
        ("new_currency", "its currency changed from USD to EUR. Give the member its `currency`"),
        ("inverted_rate", "CHF moved by 23% on 2025-02-03"),
    ],
)
def test_where_it_does_not_the_index_is_held_with_the_evidence(market, key, evidence):
    assert market.factsheet(key) is None
    assert evidence in market.message(key, "suspect_jump")
    assert market.levels(key).to_list() == pytest.approx([100] * len(market.levels(key)))


@pytest.mark.parametrize(
    ("key", "kind", "words"),
    [
        ("new_ticker", "no_earlier_price", "NEWER_TICKER joins on 2025-02-03 with no price from just before"),
        ("joins_halted", "no_earlier_price", "JOINS_HALTED joins on 2025-01-15"),
        ("rate_hole", "missing_rate", "no rate from SEK to EUR, so 58 day(s) from 2025-01-02 to 2025-03-27"),
        ("year_end", "partial_day", "2024-12-31 ends its year"),
        ("shares_10x_last", "unconfirmed_shares", "share count on 2025-02-03 that is far from the one before"),
        ("long_hole", "old_shares", "5 member(s) are weighed by shares that are over half a year old"),
    ],
)
def test_the_factsheet_says_what_is_missing(market, key, kind, words):
    assert words in {each["kind"]: each["finding"] for each in market.factsheet(key)["notices"]}[kind]


def test_a_close_that_goes_back_and_a_change_of_members_on_a_day_that_is_left_out_hold_too(market):
    assert "that undoes its move of 2025-02-03" in market.message("spike", "suspect_jump")
    assert "its members change after 2025-02-03, which lacks a rate" in market.message("unseen", "unseen_change")
    assert market.factsheet("spike") is market.factsheet("unseen") is None


def test_no_level_is_published_on_a_rate_from_before_a_hole_or_an_impossible_close(market):
    assert market.levels("rate_hole")["2025-01-01":"2025-03-27"].empty
    assert market.levels("outside_range").min() == pytest.approx(100)
    reasons = market.rows("select reason from quarantine.file_prices where file = 'prices/OUTSIDE_RANGE.csv'")
    assert reasons == [("close is outside the day's high and low",)]


def test_the_dearest_share_ranks_last_whatever_its_accounts_are_in(market):
    ranks = "select index_key, value_rank from gold.scores_daily where symbol in ('IN_YEN', 'NO_BOOK_RATE')"
    assert dict(market.rows(ranks)) == {"in_yen": 5, "no_book_rate": None}


def test_a_download_without_its_dividends_is_doubted(market):
    [doubt] = market.status("ingest_stoxx_files").reasons
    assert "prices/download.csv: DOWNLOAD's closes are probably adjusted for dividends" in doubt
    assert market.factsheet("download") is None


def test_each_way_out_ends_its_hold(market, tmp_path):
    mended = Cases(tmp_path)
    mended.copy_data_of(market)
    for file in market.root.glob("include/indices/*"):
        mended.write(file.relative_to(market.root), file.read_bytes())
    assert mended.command("accept", "long_hole_3x", DAY).returncode == 0
    assert mended.command("accept", "CHF", DAY, NEXT).returncode == 0
    mended.drop(
        "prices/mends.csv",
        f"symbol,date,close,dividends,splits\nDIVIDEND_100X,{DAY},100,1.5,\nSPLIT_LOST,{DAY},100,,1.5\n",
    )
    mended.drop("fx/mends.csv", f"Date,NOK\n{DAY},11\n")
    mended.write(
        "include/indices/_actions.yaml",
        f"""
        spin_offs: [{{symbol: SPIN_OFF, date: {DAY}, ratio: 0.5, price: 60}}]
        rights_issues: [{{symbol: RIGHTS, date: {DAY}, ratio: 1, price: 50}}]
        ticker_changes: [{{symbol: NEW_TICKER, date: {DAY}, to: NEWER_TICKER}}]
        """,
    )
    mended.run()
    right = {
        "long_hole_3x": 140,
        "dividend_100x": 100.3,
        "new_ticker": 102,
        "inverted_rate": 100 * 0.905 * (1 + 1 / 0.81) / 2,
    }
    right |= dict.fromkeys(("split_lost", "bad_rate", "spin_off", "rights"), 100)
    assert {key: mended.factsheet(key)["gross_level"] for key in right} == pytest.approx(right)
    assert mended.findings("rights") == mended.findings("new_ticker") == []


def test_the_screener_has_a_market_cap_in_the_currency_of_the_close_beside_it(tmp_path):
    market = Cases(tmp_path)
    market.case("abroad", steps(), currency="EUR")
    market.drop("fx/usd.csv", steps(1.25).close.rename("USD").to_csv().encode())
    market.run()
    member = market.rows("select close, market_cap from marts.constituent_screener where symbol = 'ABROAD'")
    assert member == [(100, 1e9)]


def test_status_names_an_index_without_prices_unless_it_is_an_example(tmp_path):
    market = Cases(tmp_path)
    market.case("sound", steps())
    market.define("based", ["NONE"], base=f"{{date: {DAY}}}")
    market.define("shipped", ["NONE"], example="true")
    market.run()
    status = market.command("status")
    assert (status.returncode, "based" in status.stdout, "shipped" in status.stdout) == (0, True, False)
    assert market.rows("select index_key from gold.indices where has_no_prices order by 1") == [
        ("based",),
        ("shipped",),
    ]
