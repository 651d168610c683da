"""What counts as a change, of a number and of a model's code."""

import pytest

from headwater.releases.plans import translations
from headwater.sql.dialects import translate
from tests.workspace import SILVER

ITEMS = "include/sql/shop/silver/items.sql"


@pytest.mark.every_engine
@pytest.mark.parametrize(("wrong", "right"), [(45000000000000, 45000000000040), (1e-13, 5e-13), (1, 1 + 2**-50)])
def test_the_smallest_correction_of_a_delivered_number_is_served(shop, wrong, right):
    shop.edit(ITEMS, "price < 1000", "price > 0")
    for price in (wrong, right):
        shop.stock(f"apple,north,{price}")
        shop.run()
        assert shop.served_shops() == {"north": {"apple": price}}
    shop.act(SILVER, "rollback", to_release=1)
    assert shop.served_shops() == {"north": {"apple": wrong}}


def test_a_small_correction_of_a_large_sum_is_served(shop):
    shop.edit(ITEMS, "price < 1000", "price > 0")
    for price in (45000000000000, 45000000000001):
        shop.stock(f"apple,north,{price}", "pear,north,0.5")
        shop.run()
        assert shop.store.get("shops/north")["total"] == price + 0.5


def test_a_comment_a_description_or_a_new_layout_rebuilds_nothing(stocked):
    stocked.edit(ITEMS, "key:", "description: What is on the shelves.\nkey:")
    stocked.edit(ITEMS, "select item,", "-- One row an item.\nSELECT\n    item, /* its name */")
    stocked.edit("include/sql/shop/marts/shelves.sql", "select", "-- For the app.\nselect")
    assert set(stocked.states().values()) == {"fresh"}
    assert all(each.is_skipped for each in stocked.run().values())


def test_a_new_check_is_run_on_the_rows_that_are_there(stocked):
    stocked.edit(ITEMS, "price < 1000", "price < 3")
    assert "check 'price < 3' failed" in str(stocked.attempt()[SILVER, "items"])


@pytest.mark.every_engine
def test_another_translator_rebuilds_only_the_models_whose_sql_it_changes(stocked, engine, monkeypatch):
    monkeypatch.setattr(translations, "version_of", lambda package: "a later one")
    assert all(each.is_skipped for each in stocked.run().values())

    def with_other_counts(tree, dialect, to_sql=translate.to_sql):
        return to_sql(tree, dialect).replace("COUNT(*)", "COUNT(1)")

    monkeypatch.setattr(translations, "version_of", lambda package: "a still later one")
    monkeypatch.setattr(translate, "to_sql", with_other_counts)
    results = stocked.run()
    built = {task for task, each in results.items() if "rows, unchanged" in each.message}
    assert built == (set() if engine == "duckdb" else {(SILVER, "shops")})
