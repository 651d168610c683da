"""`headwater why`."""

import pytest

from headwater.errors import DataError, UsageError
from headwater.lineage.why import stories
from headwater.running.ledger_access import open_ledger
from tests.workspace import GOLD

pytestmark = pytest.mark.long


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
    assert "other candidates: up to 2" in stocked.command("why", "gold.steps", "item=pear").stdout


def test_a_release_is_explained_by_its_own_sql_and_not_by_todays(stocked):
    stocked.edit("include/sql/shop/silver/items.sql", "from bronze.items", "from bronze.items where item <> 'plum'")
    assert places(why(stocked, "gold.items", "item=plum")) == [("items/items.csv", 4)]
    stocked.run()
    story = why(stocked, "gold.items", "item=plum")
    assert (story.values, [each.change for each in story.versions]) == (None, ["removed", "added"])


def test_an_input_that_changed_only_in_other_rows_is_no_cause(stocked):
    select = (
        "select i.item, i.price, s.item_count from silver.items as i inner join silver.shops as s on i.shop = s.shop"
    )
    stocked.write("include/sql/shop/gold/joined.sql", f"/* key: [item] */ {select}")
    stocked.run()
    stocked.stock("pear,north,5", "fig,south,1", file="later.csv")
    stocked.run()
    assert why(stocked, "gold.joined", "item=pear").versions[0].causes == ["a change in silver.items"]
    assert why(stocked, "gold.joined", "item=plum").versions[0].causes == ["a change in silver.shops"]


def test_a_row_is_followed_through_a_longer_key_and_not_through_another(stocked):
    for old, new, changes in (
        ("[item]", "[item, shop]", ["added"]),
        ("[item, shop]", "[price]", ["first under this key"]),
    ):
        stocked.edit("include/sql/shop/gold/items.sql", old, new)
        stocked.run()
        assert [each.change for each in why(stocked, "gold.items", "item=pear").versions] == changes


def test_the_oldest_version_that_is_kept_is_not_said_to_be_the_first(stocked):
    stocked.use(retention={"days": 0, "releases": 2})
    for price in (5, 6, 7):
        stocked.stock(f"pear,north,{price}", file="later.csv")
        stocked.run()
    versions = why(stocked, "gold.items", "item=pear").versions
    assert (versions[0].change, versions[-1].change, versions[-1].causes) == ("changed", "oldest kept", [])


def test_an_edit_of_the_source_is_not_blamed_on_its_file(stocked):
    stocked.edit("include/sources/shop.yaml", "required: true}", "required: true, upper_case: true}")
    stocked.edit("include/sources/shop.yaml", "min: 0", "min: 2")
    stocked.run()
    assert [why(stocked, "bronze.items", f"item={each}").versions[0].causes for each in ("pear", "apple")] == [
        ["an edit of its source's settings, by which items/items.csv, line 3 was read again"],
        ["an edit of its source's settings, which rejects items/items.csv, line 2: price is below 2"],
    ]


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


@pytest.mark.parametrize(
    ("value", "items"),
    [
        ("(select price from bronze.items where item = 'plum')", ["apple", "plum"]),
        ("(select max(o.price) from bronze.items as o where o.shop = i.shop)", ["apple", "pear"]),
        ("(select o.item from bronze.items as o where o.price > i.price order by o.price limit 1)", ["apple", "pear"]),
    ],
)
def test_the_rows_of_a_scalar_subquery_are_listed(stocked, value, items):
    model = f"/* key: [item] */ select item, {value} as other from bronze.items as i"
    stocked.write("include/sql/shop/silver/others.sql", model)
    stocked.run()
    [behind] = why(stocked, "silver.others", "item=apple").behind
    assert (sorted(each["item"] for each in behind.rows), behind.other_candidates) == (items, 0)


def test_a_column_named_rowid_leads_to_no_wrong_row(stocked):
    stocked.write("include/sql/shop/silver/numbered.sql", "/* key: [item] */ select item, 0 as rowid from bronze.items")
    model = "/* key: [name] */ select upper(item) as name, rowid + 1 as next from silver.numbered"
    stocked.write("include/sql/shop/silver/named.sql", model)
    stocked.run()
    behind = why(stocked, "silver.named", "name=PEAR").behind[0]
    assert ({each["item"] for each in behind.rows} - {"pear"}, behind.other_candidates > 0) == (set(), True)


def test_an_as_of_join_on_generated_rows_leads_to_the_nearest_row(stocked):
    stocked.write(
        "include/sql/shop/silver/dearest.sql",
        """
        /* key: [budget] */
        select budget, i.item from generate_series(2, 4) as t (budget) asof join bronze.items as i on budget >= i.price
        """,
    )
    stocked.run()
    [behind] = why(stocked, "silver.dearest", "budget=2").behind
    assert [(each["item"], each["_line"]) for each in behind.rows] == [("pear", 3)]
