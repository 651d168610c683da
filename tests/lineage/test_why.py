"""`headwater why`."""

import pytest

from headwater.errors import DataError, UsageError
from headwater.lineage.why import stories
from headwater.running.opening import open_ledger
from tests.workspace import GOLD


def why(shop, table, *values):
    project, services = shop.project, shop.services
    with open_ledger(project, services) as db:
        [story] = stories(db, project, services, table, values)
    return story


def places(story):
    return sorted(
        (row["_file"], row["_line"]) for each in story.behind if each.table == "bronze.items" for row in each.rows
    )


@pytest.mark.every_engine
def test_each_version_has_its_cause_and_the_rows_lead_back_to_file_and_line(stocked):
    stocked.stock("plum,south,4", "pear,north,5", file="later.csv")
    stocked.run()
    stocked.edit("include/sql/shop/gold/items.sql", "shop, price from", "shop, price * 2 as price from")
    stocked.run()
    stocked.act(GOLD, "rollback", to_release=2)

    story = why(stocked, "gold.items", "item=pear")
    assert [(each.release, each.values["price"], each.causes) for each in story.versions] == [
        (4, 5, ["a rollback to release 2"]),
        (3, 10, ["an edit of include/sql/shop/gold/items.sql"]),
        (2, 5, ["a change in silver.items"]),
        (1, 2, ["the table's first build"]),
    ]
    assert story.versions[1].edit[-1] == "+select item, shop, price * 2 as price from silver.items"
    assert places(story) == [("items/later.csv", 3)]


def test_an_aggregate_and_a_window_leave_candidates_and_say_so(stocked):
    select = "select item, price - lag(price) over (order by item) as step from silver.items"
    stocked.write("include/sql/shop/gold/steps.sql", f"/* key: [item] */ {select}")
    stocked.run()
    assert places(why(stocked, "marts.fronts", "shop=north")) == [("items/items.csv", 2), ("items/items.csv", 3)]
    assert "2 rows, taken together, so each is a candidate" in stocked.command("why", "gold.shops", "shop=north").stdout
    assert "up to 2 more are candidates" in stocked.command("why", "gold.steps", "item=pear").stdout


def test_a_release_is_explained_by_its_own_sql_and_not_by_todays(stocked):
    stocked.edit("include/sql/shop/silver/items.sql", "from bronze.items", "from bronze.items where item <> 'plum'")
    assert places(why(stocked, "gold.items", "item=plum")) == [("items/items.csv", 4)]
    stocked.run()
    story = why(stocked, "gold.items", "item=plum")
    assert (story.values, [each.change for each in story.versions]) == (None, ["removed", "added"])


@pytest.mark.parametrize(
    ("table", "value", "error", "message"),
    [
        ("gold.item", "item=pear", UsageError, "Did you mean 'gold.items'"),
        ("gold.items", "pear", UsageError, "not like COLUMN=VALUE"),
        ("gold.items", "price=dear", UsageError, "price is double"),
        ("gold.items", "item=x' or '1'='1", DataError, "no row of gold.items"),
    ],
)
def test_a_wrong_question_gets_a_clear_answer(stocked, table, value, error, message):
    with pytest.raises(error, match=message):
        why(stocked, table, value)
