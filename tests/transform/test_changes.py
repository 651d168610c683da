"""What counts as a change, of a number and of a model's code."""

import pytest

from tests.workspace import GOLD, SERVE, SILVER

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
def test_other_rewrites_rebuild_the_models_that_are_translated(stocked, engine, monkeypatch):
    monkeypatch.setattr("headwater.warehouse.portable.version.rewrites_version", lambda: "a later one")
    results = stocked.run()
    built = {dag for dag in (SILVER, GOLD, SERVE) if not results[dag, "plan"].is_skipped}
    assert built == (set() if engine == "duckdb" else {SILVER, GOLD})
    assert engine == "duckdb" or results[GOLD, "items"].message == "3 rows, unchanged"
