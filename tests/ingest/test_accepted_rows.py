"""A model holds rows back by a rule of its own, until a person accepts them."""

import pytest

from headwater.errors import ActionError, ProjectError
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


@pytest.mark.long
def test_a_renamed_table_does_not_lose_what_was_accepted(dear):
    dear.command("accept", "north", "saffron")
    dear.edit("include/sources/shop.yaml", "approved: {", "allowed: {")
    dear.edit("include/sql/shop/silver/dear.sql", "approved", "allowed")
    with pytest.raises(ProjectError, match="former_tables"):
        dear.run()
    dear.edit("include/sources/shop.yaml", "tables:\n", "former_tables: {approved: allowed}\ntables:\n")
    again = "  approved: {folder: other, key: [item], columns: {item: text}}\n"
    dear.edit("include/sources/shop.yaml", "\ntables:\n", f"\ntables:\n{again}")
    with pytest.raises(ProjectError, match="Use its name again in a later run"):
        dear.run()
    dear.edit("include/sources/shop.yaml", again, "")
    dear.run()
    assert list(dear.served_shops()["north"]) == ["apple", "saffron"]


@pytest.mark.long
def test_a_key_is_stored_as_it_was_accepted_or_not_at_all(dear):
    dear.edit("include/sources/shop.yaml", "item: text}}", "item: {type: text, upper_case: true}}}")
    assert "Leave `upper_case` out" in str(dear.project.problems[0])
    dear.edit("include/sources/shop.yaml", "{type: text, upper_case: true}", "integer")
    dear.edit("include/sql/shop/silver/dear.sql", "using (shop, item)", "using (shop)")
    dear.run()
    with pytest.raises(ActionError, match="item is text"):
        dear.act(INGEST, "accept", doubt="north saffron")


@pytest.mark.long
def test_a_key_that_two_models_list_is_accepted_for_the_one_that_is_named(dear):
    tasted = "  tasted: {folder: tasted, accepts: silver.new, key: [shop, item], columns: {shop: text, item: text}}"
    dear.edit("include/sources/shop.yaml", "tables:\n", f"tables:\n{tasted}\n")
    new = "select item, shop from bronze.items anti join bronze.tasted using (shop, item)"
    dear.write("include/sql/shop/silver/new.sql", f"/* key: [item] */ {new}")
    dear.run()
    assert "silver.new north saffron" in " ".join(dear.command("accept", "north", "saffron").stderr.split())
    with pytest.raises(ActionError, match="several models"):
        dear.act(INGEST, "accept", doubt="north saffron")
    assert dear.command("accept", "silver.dear", "north", "saffron").returncode == 0
    assert dear.rows("select (select count(*) from bronze.approved), count(*) from bronze.tasted") == [(1, 0)]
