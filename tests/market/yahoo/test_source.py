"""The real yfinance library, on recorded replies."""

import copy
from datetime import UTC, date, datetime
from types import SimpleNamespace

import pytest
from curl_cffi.requests import exceptions

from headwater.errors import TransientError
from headwater.market.yahoo import client, source
from tests.backends import SERVERS, on, warehouse_on
from tests.market.market import Market
from tests.standins.yahoo import PRICES, Replay

pytestmark = pytest.mark.long

YAHOO = "ingest_stoxx_yahoo"
END = "2022-01-28 23:00"


class Wired(Market):
    is_offline = False

    def at(self, time, *, whole=False, force=False):
        """Fetches at that UTC time, and builds the rest only if asked."""
        self.yahoo.now = datetime.fromisoformat(time)
        self.yahoo.asked.clear()
        if whole:
            return self.run(force=force)
        run_id = f"{time} {force}"
        if not self.task(YAHOO, "fetch", run_id, force=force).is_skipped:
            for task in ("load", "validate", "release"):
                outcome = self.task(YAHOO, task, run_id)
            return outcome
        return None

    def closes(self, symbol):
        where = f"where symbol = '{symbol}' order by date"
        return dict(self.rows(f'select date, "close" from bronze.yahoo_prices {where}'))

    def recorded(self, symbol, until=date.max, factor=1):
        chart = self.yahoo.chart(symbol)
        days = (datetime.fromtimestamp(each, UTC).date() for each in chart["timestamp"])
        closes = zip(days, chart["indicators"]["quote"][0]["close"], strict=True)
        return pytest.approx({day: close * factor for day, close in closes if day <= until and close})

    def starts(self, symbol):
        asked = (
            params for path, params in self.yahoo.asked if path.endswith(f"chart/{symbol}") and "period1" in params
        )
        return [str(datetime.fromtimestamp(each["period1"], UTC).date()) for each in asked]

    def failures(self, kind="prices"):
        return dict(self.rows(f"select symbol, error from bronze.yahoo_fetches where is_failing and kind = '{kind}'"))


@pytest.fixture
def market(tmp_path, market_data, monkeypatch):
    market = Wired(tmp_path)
    market.yahoo, market.pauses = Replay(market_data / "yahoo-replies"), []
    monkeypatch.setattr(client, "new_session", lambda: market.yahoo)
    monkeypatch.setattr(client, "sleep", market.pauses.append)
    monkeypatch.setattr(source, "clock", SimpleNamespace(now=lambda: market.yahoo.now))
    market.define("chips", ["NVDA", "MSFT"], weighting="equal")
    return market


def test_a_first_fetch_stores_closes_dividends_and_splits(market):
    market.at(END)
    assert (market.closes("NVDA"), market.closes("MSFT")) == (market.recorded("NVDA"), market.recorded("MSFT"))
    actions = market.rows(
        "select symbol, sum(dividends), sum(stock_splits) from bronze.yahoo_prices group by 1 order by 1"
    )
    assert actions == [("MSFT", pytest.approx(2.3), 0), ("NVDA", 0, 4)]


def test_an_outage_heals_from_the_last_stored_days_and_a_repeat_asks_for_no_prices(market):
    market.at("2021-08-13 23:00")
    market.at("2021-09-10 23:00")
    assert market.starts("MSFT") == ["2021-08-06"]
    assert market.closes("MSFT") == market.recorded("MSFT", date(2021, 9, 10))
    market.at(END)
    assert market.starts("MSFT") == ["2021-01-01"], "a month has passed since the whole history was asked for"
    assert market.closes("MSFT") == market.recorded("MSFT")
    outcome = market.at("2022-01-30 12:00")
    assert (market.starts("MSFT"), outcome.is_skipped) == ([], True)


def test_a_new_split_refetches_the_history_and_a_files_correction_follows_it(market):
    market.yahoo.blank("NVDA", "2021-04-01")
    market.drop("prices/NVDA.csv", "date,close\n2021-03-01,56\n2021-04-01,55")
    market.at("2021-07-16 23:00", whole=True)
    assert market.closes("NVDA") == market.recorded("NVDA", date(2021, 7, 16), factor=4)
    before = market.levels("chips")

    market.at("2021-07-23 23:00", whole=True)
    assert (market.starts("NVDA"), market.starts("MSFT")) == (["2021-07-09", "2021-01-01"], ["2021-07-09"])
    assert market.closes("NVDA") == market.recorded("NVDA", date(2021, 7, 23))
    assert market.rows("select close from silver.prices where symbol = 'NVDA' and date = '2021-03-01'") == [
        (pytest.approx(14),)
    ]
    assert market.levels("chips")[before.index].to_list() == pytest.approx(before.to_list())
    assert market.store.get("stoxx_indices/chips")["as_of"] == "2021-07-23"


@pytest.mark.parametrize("server", on(*SERVERS))
def test_a_server_warehouse_gives_the_same_fetches(market, server, request, monkeypatch):
    with warehouse_on(server, request, monkeypatch) as warehouse:
        market.use(warehouse=warehouse)
        market.at("2021-07-16 23:00")
        market.at("2021-07-23 23:00")
        assert (market.starts("NVDA"), market.starts("MSFT")) == (["2021-07-09", "2021-01-01"], ["2021-07-09"])
        assert market.closes("NVDA") == market.recorded("NVDA", date(2021, 7, 23))


def test_a_dividend_adjusted_download_cannot_replace_yahoos_closes(market):
    market.at(END)
    days, [adjusted] = market.closes("MSFT"), market.yahoo.chart("MSFT")["indicators"]["adjclose"]
    lines = (f"{day},{close}" for day, close in zip(days, adjusted["adjclose"], strict=True))
    market.drop("prices/MSFT.csv", "\n".join(["date,close", *lines]))
    market.tasks("ingest_stoxx_files", stop_before="notify")
    assert "probably adjusted for dividends" in market.task("ingest_stoxx_files", "notify").message


def test_an_overlap_that_disagrees_refetches_and_a_session_that_vanished_is_rescaled(market):
    market.at("2022-01-14 23:00")
    kept = market.closes("MSFT")[date(2021, 3, 1)]
    quote = market.yahoo.chart("MSFT")["indicators"]["quote"][0]
    quote |= {name: [each / 2 for each in quote[name]] for name in PRICES}
    market.yahoo.blank("MSFT", "2021-03-01")
    market.at(END)
    closes = market.closes("MSFT")
    assert closes.pop(date(2021, 3, 1)) == pytest.approx(kept / 2)
    assert closes == market.recorded("MSFT")


@pytest.mark.parametrize("time", ["2021-03-02 18:00", "2021-03-02 21:10"], ids=["open", "just closed"])
def test_an_unfinished_session_is_not_stored(market, time):
    market.at(time)
    assert max(market.closes("MSFT")) == date(2021, 3, 1)
    market.at("2021-03-02 21:45")
    assert max(market.closes("MSFT")) == date(2021, 3, 2)


def test_a_split_in_an_unfinished_session_waits_for_the_close(market):
    market.at("2021-07-16 23:00")
    market.at("2021-07-20 15:00")
    assert market.closes("NVDA") == market.recorded("NVDA", date(2021, 7, 16), factor=4)
    assert "it has split" in market.failures()["NVDA"]


def test_a_split_whose_bar_has_no_close_yet_waits_for_one(market):
    market.at("2021-07-19 23:00")
    before = market.closes("NVDA")
    market.yahoo.blank("NVDA", "2021-07-20")
    market.at("2021-07-20 23:00")
    assert (market.closes("NVDA"), list(market.failures())) == (before, ["NVDA"])
    market.at("2021-07-21 23:00")
    assert market.rows("select date from bronze.yahoo_prices where stock_splits = 4") == [(date(2021, 7, 21),)]


@pytest.mark.parametrize("force", [False, True])
def test_a_dividend_counts_once_when_yahoo_drops_its_session(market, force):
    market.at("2021-02-18 23:00")
    market.yahoo.leave_out("MSFT", "2021-02-17", "2021-02-17")
    market.at("2021-02-19 23:00", force=force)
    assert market.rows("select date from bronze.yahoo_prices where dividends > 0") == [(date(2021, 2, 17),)]


def test_a_manual_run_finds_an_old_bar_that_yahoo_has_mended(market):
    market.at(END)
    market.yahoo.chart("MSFT")["indicators"]["quote"][0]["close"][3] = 241
    market.at(END, force=True)
    assert market.closes("MSFT")[date(2021, 2, 4)] == 241


def test_delisted_former_members_and_a_broken_definition_stop_nothing(market):
    market.define("old", ["MSFT", *(f"{{symbol: GONE{n}, until: 2021-06-01}}" for n in range(3))])
    market.write("include/indices/broken.yaml", "name: [")
    market.at(END)
    assert (market.closes("MSFT"), len(market.failures())) == (market.recorded("MSFT"), 3)


def test_a_lasting_429_on_fundamentals_is_waited_out_once_and_prices_are_kept(market):
    market.yahoo.charts |= {f"COPY{n}": market.yahoo.charts["MSFT"] for n in range(20)}
    market.define("copies", [f"COPY{n}" for n in range(20)])
    market.yahoo.faults["quoteSummary"] = [429] * 999
    market.at("2021-02-05 23:00")
    assert 1 <= market.pauses.count(60) <= 4
    assert (len(market.failures("fundamentals")), len(market.closes("COPY19"))) == (22, 5)


def test_a_bar_with_no_prices_keeps_its_dividend_once_and_never_replaces_a_good_one(market):
    whole = copy.deepcopy(market.yahoo.charts["MSFT"])
    market.yahoo.blank("MSFT", "2021-02-17")
    market.at("2021-02-19 23:00")
    assert date(2021, 2, 17) not in market.closes("MSFT")
    assert dividends(market) == [(date(2021, 2, 18), 0.56)]

    market.yahoo.charts["MSFT"] = whole
    market.at("2021-02-22 23:00")
    good = market.closes("MSFT")
    market.yahoo.blank("MSFT", "2021-02-17")
    market.at("2021-02-22 23:30", force=True)
    assert (market.closes("MSFT"), dividends(market)) == (good, [(date(2021, 2, 17), 0.56)])


FAULTS = {
    "404": (404, "Yahoo has no prices for it"),
    "429": (429, "Yahoo kept answering 429, too many requests"),
    "500": (500, "Yahoo's reply could not be used (JSONDecodeError)"),
    "500 as JSON": ((500, {"chart": {"result": None, "error": {"description": "Internal"}}}), "Yahoo answered 500"),
    "timeout": (exceptions.Timeout("slow"), "Yahoo did not answer in time"),
    "reset": (exceptions.ConnectionError("reset"), "Yahoo's reply could not be used (ConnectionError)"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_passing_fault_is_waited_out(market, name):
    market.yahoo.faults["chart/MSFT"] = [FAULTS[name][0]] * 2
    market.at(END)
    assert (market.closes("MSFT"), market.failures()) == (market.recorded("MSFT"), {})
    assert (5 in market.pauses) == (name == "429")


@pytest.mark.parametrize("name", FAULTS)
def test_a_lasting_fault_is_recorded_keeps_what_is_stored_and_heals(market, name):
    fault, message = FAULTS[name]
    market.at("2021-08-13 23:00")
    before = market.closes("MSFT")
    market.yahoo.faults["chart/MSFT"] = [fault] * 99
    market.at(END)
    assert (market.closes("MSFT"), market.failures()) == (before, {"MSFT": message})
    assert market.closes("NVDA") == market.recorded("NVDA")
    assert name != "429" or [each for each in market.pauses if each >= 5] == [5, 20, 60]

    market.yahoo.faults.clear()
    market.at("2022-01-29 09:45")
    assert (market.closes("MSFT"), market.failures()) == (market.recorded("MSFT"), {})


def test_a_split_whose_history_cannot_be_refetched_stores_nothing_on_the_new_basis(market):
    market.at("2021-07-16 23:00")
    before = market.closes("NVDA")
    market.yahoo.faults["chart/NVDA"] = [None] + [500] * 99
    market.at("2021-07-23 23:00")
    assert (market.closes("NVDA"), list(market.failures())) == (before, ["NVDA"])


def test_too_many_failures_fail_the_run_early_and_few_requests_run_at_once(market):
    market.define("ghosts", [f"GONE{n}" for n in range(60)])
    with pytest.raises(TransientError, match=r"(?s)too many symbols failed.*GONE0: Yahoo has no prices for it"):
        market.at(END)
    assert 1 < market.yahoo.most_at_once <= 4
    assert len({path for path, _ in market.yahoo.asked if "GONE" in path}) < 30
    assert market.rows("select * from ledger.deliveries") == []


def test_with_no_network_it_says_so_after_one_request_and_the_files_still_flow(market):
    market.yahoo.now = datetime.fromisoformat(END)
    market.yahoo.faults["/"] = [exceptions.DNSError("no such host")] * 99
    market.drop("prices/p.csv", "symbol,date,close\nNVDA,2024-01-02,1\nMSFT,2024-01-02,1")
    message = str(market.attempt()[YAHOO, "fetch"])
    assert ("cannot reach Yahoo" in message, "--offline" in message, "headwater demo" in message) == (True, True, True)
    assert (len(market.yahoo.asked), market.control["indexes"]) == (1, ["chips"])


def test_offline_and_an_index_that_opts_out_ask_for_nothing(market):
    market.is_offline = True
    assert "needs a network" in market.at(END, whole=True)[YAHOO, "fetch"].message
    market.is_offline = False
    market.define("chips", ["NVDA", "MSFT"], yahoo="false")
    market.at(END)
    assert market.yahoo.asked == []


def test_fundamentals_currencies_and_local_dates_reach_silver(market, caplog):
    caplog.set_level("INFO")
    market.remove("include/indices")
    market.define("mixed", ["OCDO.L", "ORSTED.CO", "WSKT.JK"], base="{date: 2020-01-02}")
    market.at("2020-01-03 07:00", whole=True)

    assert market.rows("select symbol, date, close, currency from silver.prices order by 1") == [
        ("OCDO.L", date(2020, 1, 2), 12.595, "GBP"),
        ("ORSTED.CO", date(2020, 1, 2), 681, "DKK"),
        ("WSKT.JK", date(2020, 1, 2), 1505, "IDR"),
    ]
    [(shares,)] = market.rows("select shares from silver.shares where symbol = 'OCDO.L'")
    assert shares == pytest.approx(823_350_016, rel=0.01), "the price is in pence, and the market cap in pounds"
    [(quarter_end,)] = market.rows("select quarter_end from silver.signals_quarterly where symbol = 'OCDO.L'")
    assert quarter_end.year > 2020
    assert market.rows("select max(date) from bronze.yahoo_fx where currency = 'USD'") == [(date(2020, 1, 2),)]

    # No rates are recorded for these, and no fundamentals for the third share. Neither is guessed.
    assert list(market.failures("fundamentals")) == ["WSKT.JK"]
    assert set(market.failures("rates")) == {"DKK", "GBP", "IDR"}
    assert (
        "WSKT.JK keeps the fundamentals that it has: Yahoo answered 404."
        in market.status("transform_stoxx_silver").notices
    )
    assert (market.control, ("missing_rate", "GBP") in market.findings("mixed")) == (None, True)
    assert "Yahoo prices: 3 of 3" in caplog.text


def test_a_bar_keeps_its_local_day_where_utc_is_a_day_behind(market):
    chart = market.yahoo.chart("APS.AX")
    chart["timestamp"] = [int(datetime.fromisoformat("2021-02-02 10:00+11:00").timestamp())]
    chart["indicators"] = {
        "quote": [{name: [7] for name in ("open", "high", "low", "close", "volume")}],
        "adjclose": [{"adjclose": [7]}],
    }
    market.define("sydney", ["APS.AX"], "AUD")
    market.at("2021-02-02 09:45")
    assert market.closes("APS.AX") == {date(2021, 2, 2): 7}


def dividends(market):
    return market.rows("select date, dividends from bronze.yahoo_prices where dividends > 0 order by date")


def test_the_dividends_in_a_hole_count_on_the_bar_after_it(market):
    market.yahoo.leave_out("MSFT", "2021-02-10", "2021-05-28")
    market.at("2021-06-04 23:00")
    assert dividends(market) == [(date(2021, 6, 1), 1.12)]


@pytest.mark.parametrize(("quoted", "paid", "factor"), [("GBp", "USD", 75), ("GBp", "GBP", 100), ("USD", "EUR", 1.2)])
def test_a_dividend_in_another_currency_is_converted(market, quoted, paid, factor):
    market.yahoo.add_rates("USD", 1.2)
    market.yahoo.add_rates("GBP", 0.9)
    market.yahoo.chart("MSFT")["meta"]["currency"] = quoted
    min(market.yahoo.chart("MSFT")["events"]["dividends"].values(), key=lambda each: each["date"])["currency"] = paid
    market.at("2021-06-04 23:00")
    assert dividends(market) == [(date(2021, 2, 17), pytest.approx(0.56 * factor)), (date(2021, 5, 19), 0.56)]


def test_without_a_rate_for_its_dividend_a_symbol_stores_nothing(market):
    for each in market.yahoo.chart("MSFT")["events"]["dividends"].values():
        each["currency"] = "CHF"
    market.at("2021-06-04 23:00")
    assert market.closes("MSFT") == {}
    assert "its dividends need the" in market.failures()["MSFT"]


EMPTY_QUOTE = (200, {"quoteResponse": {"result": []}})
QUOTE_WITHOUT_YIELD = (200, {"quoteResponse": {"result": [{"symbol": "AAPL", "regularMarketPrice": 244.6}]}})


@pytest.mark.parametrize(
    "faults",
    [{}, {"v7/finance/quote": EMPTY_QUOTE}, {"v7/finance/quote": QUOTE_WITHOUT_YIELD}, {"timeseries": 500}],
    ids=["whole", "no quote", "no yield in the quote", "no PEG ratio"],
)
def test_a_snapshots_yield_is_a_percent_whichever_replies_came(market, faults):
    market.define("chips", ["AAPL"])
    market.yahoo.faults |= {path: [fault] * 9 for path, fault in faults.items()}
    market.edit("include/sources/stoxx_yahoo.yaml", "2021-01-01", "2020-01-01")
    market.at("2020-11-06 23:00")
    assert market.rows("select dividend_yield from bronze.yahoo_fundamentals") == [(pytest.approx(0.41),)]


def test_a_market_cap_without_its_summary_is_no_snapshot(market):
    market.define("chips", ["MSFT", "NVDA", "AAPL"])
    market.yahoo.faults["quoteSummary/AAPL"] = [(200, {"quoteSummary": {"result": []}})] * 9
    market.at("2021-02-05 23:00")
    assert market.rows("select * from bronze.yahoo_fundamentals") == []
    assert market.failures("fundamentals")["AAPL"] == "Yahoo has no fundamentals for it"


def test_a_symbol_that_holds_its_index_is_fetched_in_full_until_yahoo_mends_it(market):
    market.yahoo.scale("MSFT", 100, before="2021-02-05")
    market.at("2021-03-05 23:00", whole=True)
    assert market.control is None
    market.yahoo.scale("MSFT", 0.01, before="2021-02-05")
    market.at("2021-03-06 09:45", whole=True)
    assert (market.starts("MSFT"), market.starts("NVDA"), market.control["indexes"]) == (["2021-01-01"], [], ["chips"])
    market.at("2021-03-08 23:00")
    assert market.starts("MSFT") == ["2021-02-26"]


def test_a_close_outside_its_range_is_left_out_and_named_until_yahoo_mends_it(market):
    market.at("2021-03-01 23:00")
    closes, at = (
        market.yahoo.chart("MSFT")["indicators"]["quote"][0]["close"],
        market.yahoo.position("MSFT", "2021-03-02"),
    )
    closes[at] *= 0.8
    market.at("2021-03-19 23:00", whole=True)
    assert date(2021, 3, 2) not in market.closes("MSFT")
    assert any("its close of 2021-03-02 is outside" in each for each in market.status("transform_stoxx_silver").notices)
    closes[at] /= 0.8
    market.at("2021-03-20 09:45")
    assert market.closes("MSFT") == market.recorded("MSFT", date(2021, 3, 19))
    assert market.rows("select * from bronze.yahoo_fetches where doubt is not null") == []


@pytest.mark.parametrize("factor", [4, 1], ids=["and its adjustment", "alone"])
def test_a_split_that_yahoo_loses_changes_no_level(market, factor):
    market.define("chips", ["NVDA", "MSFT"], weighting="price")
    market.at("2021-07-22 23:00", whole=True)
    before = market.levels("chips")
    del market.yahoo.chart("NVDA")["events"]["splits"]
    market.yahoo.scale("NVDA", factor, before="2021-07-20")
    market.at("2021-07-23 23:00", whole=True)
    assert market.levels("chips")[:-1].to_list() == pytest.approx(before.to_list())
    assert any("its split of 2021-07-20 is gone" in each for each in market.status("transform_stoxx_silver").notices)


def test_a_benchmark_comes_from_yahoo_the_next_day_and_a_new_ticker_from_its_day_on(market):
    market.yahoo.charts |= {"^CHIPS": market.yahoo.charts["MSFT"], "NEW": market.yahoo.charts["MSFT"]}
    market.define("chips", ["MSFT"], weighting="price", benchmark="^CHIPS")
    market.write("include/indices/_actions.yaml", "ticker_changes: [{symbol: MSFT, date: 2021-03-08, to: NEW}]")
    market.at("2021-03-05 23:00", whole=True)
    root = market.store.get("stoxx_indices/chips")
    assert (root["as_of"], root["benchmark_date"], market.starts("NEW")) == ("2021-03-05", "2021-03-04", [])
    assert (root["tracking_error"], list(market.failures("fundamentals"))) == (pytest.approx(0, abs=1e-9), ["MSFT"])
    market.at("2021-03-08 23:00", whole=True)
    assert (market.starts("MSFT"), market.store.get("stoxx_indices/chips")["as_of"]) == ([], "2021-03-08")
