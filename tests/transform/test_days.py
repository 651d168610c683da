"""`current_date` is an input, which a release pins."""

from datetime import date, datetime

import pytest

from headwater import clock
from headwater.errors import ProjectError
from headwater.model_tests.results import run_tests
from tests.workspace import GOLD, SERVE, SILVER

pytestmark = pytest.mark.long

AGES = "include/sql/shop/silver/ages.sql"


@pytest.fixture
def at(monkeypatch):
    return lambda moment: monkeypatch.setattr(clock, "now", lambda: datetime.fromisoformat(moment))


@pytest.fixture
def dated(shop, at):
    shop.write(
        AGES,
        """
        /*
        key: [item]
        incremental: {by: [item]}
        */
        select item, current_date - date '2030-01-01' as age from bronze.items
        """,
    )
    shop.write("include/sql/shop/gold/ages.sql", "/* key: [item] */ select item, age from silver.ages")
    shop.edit(
        "include/sql/shop/marts/fronts.sql",
        "date '2024-01-31' as date",
        "today() as date, (select max(age) from gold.ages) as age",
    )
    shop.stock("apple,north,1.5", "plum,south,3")
    at("2030-01-03 12:00")
    shop.run()
    return shop


def served(shop):
    root = shop.store.get("shops/north")
    return root["as_of"], root["age"]


@pytest.mark.every_engine
def test_the_day_advances_by_itself_and_rebuilds_only_what_reads_it(dated, at):
    assert served(dated) == ("2030-01-03", 2)
    at("2030-01-03 23:59")
    assert set(dated.states().values()) == {"fresh"}
    at("2030-01-04 00:00")
    assert dated.status(SILVER).reasons == ["the day changed"]
    dated.stock("fig,north,1")
    results = dated.run()
    assert dated.rows("select distinct age from gold.ages") == [(3,)]
    assert served(dated) == ("2030-01-04", 3)
    assert "the day" in results[SILVER, "plan"].message
    at("2030-01-05 00:00")
    assert "unchanged" in dated.run()[SILVER, "items"].message


def test_a_run_that_crosses_midnight_keeps_its_day(dated, at):
    at("2030-01-04 23:59")
    dated.tasks(SILVER, stop_before="ages")
    at("2030-01-05 00:01")
    tasks = list(dated.project.unit(SILVER).tasks)
    for task in tasks[tasks.index("ages") :]:
        dated.task(SILVER, task)
    assert dated.rows("select distinct age from silver.ages") == [(3,)]
    assert dated.states()[SILVER] == "stale"


def test_a_later_layer_waits_until_the_day_has_come_through_the_earlier_ones(dated, at):
    at("2030-01-04 00:00")
    assert dated.dag_run(SERVE, "sweep").message == f"waiting for {SILVER}"
    dated.dag_run(SILVER, "sweep")
    assert dated.dag_run(SERVE, "again").message == f"waiting for {GOLD}"
    assert served(dated) == ("2030-01-03", 2)


def test_a_rollback_goes_back_to_that_day(dated, at):
    at("2030-01-04 12:00")
    dated.run()
    dated.act(SERVE, "rollback", to_release=1)
    assert served(dated) == ("2030-01-03", 2)
    assert dated.rows("select distinct date from marts.fronts") == [(date(2030, 1, 3),)]
    story = dated.command("why", "silver.ages", "item=plum").stdout
    assert "the day becoming 2030-01-04" in story
    assert "items/items.csv" in story


def test_the_day_begins_in_the_projects_zone_and_a_dag_that_stays_behind_it_is_late(dated, at):
    dated.edit("headwater.yaml", "timezone: UTC", "timezone: Asia/Tokyo")
    at("2030-01-03 14:59")
    assert dated.states()[SILVER] == "fresh"
    at("2030-01-03 15:00")
    assert dated.states()[SILVER] == "stale"
    at("2030-01-03 21:01")
    assert dated.states()[SILVER] == "late"


def test_a_check_may_read_the_day(shop, at):
    shop.edit("include/sql/shop/silver/items.sql", "price < 1000", "price < day(current_date)")
    shop.stock("apple,north,2.5")
    at("2030-01-31 12:00")
    shop.run()
    at("2030-02-01 12:00")
    assert "price=2.5" in str(shop.attempt()[SILVER, "items"])


def test_a_models_test_says_which_day_it_is(shop):
    shop.write(AGES, "/* key: [item] */ select item, current_date - date '2030-01-01' as age from bronze.items")
    test = "ages:\n  given: {bronze.items: [item: a]}\n  expect: [age: 9]\n"
    shop.write(AGES.replace(".sql", ".test.yaml"), test)
    with pytest.raises(ProjectError, match="Give one, like `today"):
        list(run_tests(shop.project, []))
    shop.write(AGES.replace(".sql", ".test.yaml"), f"{test}  today: 2030-01-10")
    assert [each.differences for each in run_tests(shop.project, [])] == [[]]
