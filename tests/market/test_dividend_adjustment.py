import pandas as pd
import pytest

from tests.market.market import Market

pytestmark = pytest.mark.long

FILES = "ingest_stoxx_files"


@pytest.fixture(scope="module")
def bars(market_data):
    """Three years of one real share, with both of Yahoo's closes."""
    return pd.read_csv(market_data / "euro/prices/ALV.DE.csv", index_col="Date").dropna()


def deliver(market, name, closes, **more):
    market.drop(
        f"prices/{name}.csv",
        pd.DataFrame({"symbol": "ALV.DE", "close": closes, **more}).to_csv(index_label="date").encode(),
    )


def ingest(market, run_id):
    if market.task(FILES, "fetch", run_id).is_skipped:
        return None
    return [market.task(FILES, task, run_id) for task in ("load", "validate", "notify", "release")][2]


def first_close(market):
    return market.rows("select close from bronze.file_prices order by date limit 1")[0][0]


@pytest.mark.parametrize("runs_between", [True, False])
def test_adjusted_closes_are_refused_until_accepted(tmp_path, bars, runs_between):
    market = Market(tmp_path)
    deliver(market, "raw", bars["Close"])
    if runs_between:
        ingest(market, "raw")
    deliver(market, "my download", bars["Adj Close"].round(2))
    refusal = ingest(market, "adjusted").message
    assert "stored closes by a few percent, so it is probably adjusted for dividends" in refusal
    assert "headwater accept 'prices/my download.csv'" in refusal

    # Reading the stage again does not let it in.
    market.edit("include/sources/stoxx_files.yaml", "aliases: [ticker]}", "aliases: [ticker, code]}")
    ingest(market, "replay")
    assert first_close(market) == bars["Close"].iloc[0]

    assert "These are: prices/my download.csv" in market.command("accept", "prices/raw.csv").stderr
    assert market.command("accept", "data/inbox/prices/my download.csv").returncode == 0
    assert (first_close(market), market.status(FILES).notices) == (bars["Adj Close"].round(2).iloc[0], [])
    assert ingest(market, "again") is None


def test_corrections_roundings_and_splits_are_not_doubted(tmp_path, bars):
    market, closes = Market(tmp_path), bars["Close"] / 100
    split = pd.Series({closes.index[-1]: 1.05})
    for name, columns in {
        "raw": {"closes": closes},
        "rounded": {"closes": closes.round(2)},
        "twenty lowered": {"closes": pd.concat([closes.round(2)[:20] * 0.97, closes.round(2)[20:]])},
        "small split": {"closes": closes / 1.05, "splits": split},
        "large split": {"closes": closes / 4.2},
    }.items():
        deliver(market, name, **columns)
        assert not ingest(market, name).has_refusals, name
        assert first_close(market) == pytest.approx(columns["closes"].iloc[0])


def test_a_file_that_loses_a_split_and_its_adjustment_is_doubted(tmp_path, bars):
    market, closes = Market(tmp_path), bars["Close"]
    splits = pd.Series(0.0, closes.index)
    deliver(market, "whole", closes, splits=splits.mask(splits.index == "2021-06-01", 1.25))
    ingest(market, "whole")
    deliver(market, "lost", closes.mask(closes.index < "2021-06-01", closes * 1.25), splits=splits)
    assert "it has no split of ALV.DE on 2021-06-01, where one is stored" in ingest(market, "lost").message
