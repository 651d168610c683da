"""A promise that only the rows can show to be false."""

from datetime import date, timedelta

import pytest

from headwater.errors import ProjectError
from headwater.transform import proving, sampling

pytestmark = pytest.mark.long

DAG, MODEL = "transform_till_silver", "include/sql/till/silver/changes.sql"
CHANGES = """
    /*
    key: [shop, date]
    incremental: {by: [shop], date: date, look_back: {bronze.till: 2 days}}
    */
    select shop, date, sold - lag(sold) over (partition by shop order by date) as change from bronze.till
"""
SHOPS = [f"shop {number}" for number in range(30)]


@pytest.fixture
def till(shop):
    """Every shop has every day, so the promise holds so far."""
    shop.remove("include")
    shop.write(
        "include/sources/till.yaml",
        """
        {type: files, description: Sold., schedule: "0 * * * *", tables: {till: {
          folder: till, key: [shop, date], columns: {shop: text, date: date, sold: integer}}}}
        """,
    )
    shop.write(MODEL, CHANGES)
    assert (
        deliver(shop, *(f"{name},{day(number)},{number}" for name in SHOPS for number in range(20)))
        == "600 rows, 600 added"
    )
    return shop


def day(number):
    return date(2024, 1, 1) + timedelta(number)


def deliver(till, *rows):
    till.drop("till/days.csv", "\n".join(["shop,date,sold", *rows]))
    return till.run()[DAG, "changes"].message


@pytest.mark.every_engine
def test_a_gap_that_breaks_a_look_back_gives_the_right_row_and_names_the_promise(till):
    assert deliver(till, f"shop 1,{day(20)},20") == "601 rows, 1 added (built from 2024-01-21)"
    message = deliver(till, f"shop 7,{day(25)},100")
    assert till.rows(f"select change from silver.changes where date = '{day(25)}'") == [(81,)]
    assert message == (
        f"602 rows, 1 added\n{MODEL}:3: `look_back: {{bronze.till: 2 days}}` is false: the row shop=shop 7, "
        "date=2024-01-26 depends on earlier rows of bronze.till. Until the model is edited, it is built in full."
    )
    assert deliver(till, f"shop 7,{day(26)},100") == message.replace("602", "603")
    assert till.status(DAG).notices == [message.partition("\n")[2]]

    till.edit(MODEL, "2 days", "all")
    till.run()
    assert deliver(till, f"shop 7,{day(27)},100") == "604 rows, 1 added (built from 2024-01-28)"
    assert till.status(DAG).notices == []


@pytest.mark.every_engine
def test_in_a_large_table_the_sample_has_the_key_that_comes_back_after_a_gap(till, monkeypatch):
    monkeypatch.setattr(sampling, "SMALL_INPUT_ROWS", 0)
    deliver(till, *(f"{name},{day(number)},{number}" for name in SHOPS[1:] for number in range(20, 24)))
    assert "is false" in deliver(till, *(f"{name},{day(24)},24" for name in SHOPS))
    assert till.rows(f"select max(change) from silver.changes where date = '{day(24)}'") == [(5,)]


def test_in_a_large_table_the_sample_has_a_key_that_is_corrected(till, monkeypatch):
    deliver(till, f"shop 0,{day(24)},24", f"shop 1,{day(20)},20", f"shop 1,{day(21)},21")
    monkeypatch.setattr(sampling, "SMALL_INPUT_ROWS", 0)
    assert "is false" in deliver(till, f"shop 0,{day(24)},30")
    assert till.rows(f"select change from silver.changes where date = '{day(24)}'") == [(11,)]


@pytest.mark.every_engine
@pytest.mark.parametrize(
    ("value", "breach"),
    [
        ("lag(sold, 5) over (partition by shop order by date)", "depends on earlier rows of bronze.till"),
        ("max(sold) over (partition by shop)", "depends on later rows of bronze.till"),
        ("sum(sold) over (partition by date)", "depends on rows with another shop of bronze.till"),
    ],
    ids=["earlier", "later", "by"],
)
def test_a_full_build_is_compared_with_a_slice_from_the_promised_rows(till, value, breach):
    till.edit(MODEL, "lag(sold) over (partition by shop order by date)", value)
    assert breach in till.run()[DAG, "changes"].message


def test_a_key_without_a_proof_is_not_relied_on_however_large_the_table(till, monkeypatch):
    monkeypatch.setattr(sampling, "SMALL_INPUT_ROWS", 0)
    till.edit(MODEL, "lag(sold) over (partition by shop order by date)", "max(sold) over (partition by date)")
    assert "is false" not in till.run()[DAG, "changes"].message  # all shops sell alike
    assert "does not prove `by: [shop]` for bronze.till" in till.command("check").stderr
    deliver(till, f"shop 3,{day(1)},50")
    assert till.rows(f"select count(*) from silver.changes where date = '{day(1)}' and change = -49") == [(29,)]


def test_a_manual_run_finds_what_a_sample_missed(till, monkeypatch):
    monkeypatch.setattr(proving.Proof, "find_breach", lambda self: None)
    deliver(till, *(f"{name},{day(25)},25" for name in SHOPS))
    assert "built again from the same inputs, its rows changed" in till.run(DAG, force=True)[DAG, "changes"].message
    assert till.rows(f"select distinct change from silver.changes where date = '{day(25)}'") == [(6,)]


def test_a_refuted_promise_stops_check_and_the_run(till):
    till.edit(MODEL, "sold - lag(sold)", "sum(sold)")
    refusal = f"{MODEL}:5: `look_back: {{bronze.till: 2 days}}` is false: a running total reads every earlier row."
    assert refusal in till.command("check").stderr
    with pytest.raises(ProjectError, match="Give it `all`"):
        till.run()


def test_check_suggests_a_key_that_it_can_prove(till):
    till.edit(MODEL, "incremental: {by: [shop], date: date, look_back: {bronze.till: 2 days}}", "")
    assert till.command("check").stderr == "`incremental: {by: [shop]}` would hold for silver.changes\n"


def test_a_replay_of_some_days_keeps_right_rows_right(till):
    deliver(till, f"shop 0,{day(24)},24", f"shop 1,{day(20)},20")
    assert till.act(DAG, "replay", days=2)[DAG, "changes"].message.startswith("602 rows, unchanged\n")


def test_a_range_whose_end_was_null_is_built_from_its_start(till):
    promotions = "promotions: {folder: promotions, key: [first], columns: {first: date, last: date}}, "
    till.edit("include/sources/till.yaml", "tables: {", "tables: {" + promotions)
    till.write(
        MODEL,
        """
        /* {key: [shop, date], incremental: {date: date, ranges: {bronze.promotions: [first, last]}}} */
        select t.shop, t.date, p.first from bronze.till as t
        left join bronze.promotions as p on t.date between p.first and p.last
        """,
    )
    for last in ("", day(4)):
        till.drop("promotions/all.csv", f"first,last\n{day(2)},{last}")
        till.run()
    assert till.rows("select count(first) from silver.changes") == [(3 * len(SHOPS),)]
