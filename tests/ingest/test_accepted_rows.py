"""A model holds rows back by a rule of its own, until a person accepts them."""

import pytest

from headwater.errors import ActionError
from headwater.releases.form import intent_of
from tests.workspace import INGEST


@pytest.fixture
def dear(shop):
    approved = (
        "  approved: {folder: approved, accepts: silver.dear, key: [shop, item], columns: {shop: text, item: text}}"
    )
    shop.edit("include/sources/shop.yaml", "tables:\n", f"tables:\n{approved}\n")
    waiting = "from bronze.items anti join bronze.approved using (shop, item) where price > 100"
    shop.write("include/sql/shop/silver/dear.sql", f"/* key: [item] */ select item, shop {waiting}")
    shop.edit("include/sql/shop/gold/items.sql", "silver.items", "silver.items anti join silver.dear using (item)")
    shop.stock("apple,north,1", "black truffle,north,500", "saffron,north,900")
    shop.run()
    return shop


def test_a_row_is_accepted_from_the_trigger_form_and_stays_so_in_a_new_warehouse(dear):
    form = {"action": "accept", "doubt": "north 'black truffle'"}
    dear.run(INGEST, intent=intent_of(form, is_by_hand=True))
    assert list(dear.served_shops()["north"]) == ["apple", "black truffle"]
    with pytest.raises(ActionError, match="Waiting in ingest_shop: north saffron"):
        dear.run(INGEST, intent=intent_of(form, is_by_hand=True))
    dear.remove("data/warehouse.duckdb")
    dear.run()
    assert (dear.rows("select item from silver.dear"), set(dear.states().values())) == ([("saffron",)], {"fresh"})


def test_several_rows_are_accepted_together_or_not_at_all(dear):
    assert dear.command("accept", "north", "saffron", "apple").returncode != 0
    assert dear.command("accept", "north", "Saffron", "black truffle").returncode == 0
    assert len(dear.served_shops()["north"]) == 3
