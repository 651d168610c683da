"""A table that is renamed, or moved to another source, keeps its deliveries."""

import shutil

import pytest

from tests.workspace import GOOD, INGEST, SHOP, SILVER

pytestmark = pytest.mark.long

SOURCE = "include/sources/shop.yaml"
OTHER = """
    type: files
    description: Another source.
    schedule: "0 * * * *"
    tables:
      notes: {folder: notes, key: [item], columns: {item: text}}
"""


def rename_table(shop, old, new):
    shop.edit(SOURCE, f"\n  {old}:", f"\n  {new}:")
    for model in ("items", "shops"):
        shop.edit(f"include/sql/shop/silver/{model}.sql", f"bronze.{old}", f"bronze.{new}")


@pytest.mark.every_engine
def test_a_renamed_table_keeps_its_rows_and_its_withdrawals_through_a_restore(spoiled, backups):
    spoiled.act(INGEST, "rollback", to_release=1)
    spoiled.act(INGEST, "resume")
    spoiled.remove("data/inbox/items/items.csv")
    backup = backups.take()
    rename_table(spoiled, "items", "goods")
    spoiled.stock("plum,south,4", file="next.csv")
    for then in (lambda: backups.restore(backup), lambda: rename_table(spoiled, "goods", "items"), backups.lose, str):
        spoiled.run()
        assert spoiled.served_shops() == GOOD | {"south": {"plum": 4}}
        then()


def test_a_table_that_is_renamed_while_its_source_is_held_is_not_read_as_empty(spoiled):
    spoiled.write("include/sources/other.yaml", OTHER)
    spoiled.write("include/sql/shop/silver/notes.sql", "/* key: [item] */ select item from bronze.notes")
    spoiled.act(INGEST, "rollback", to_release=1)
    rename_table(spoiled, "items", "goods")
    spoiled.run()
    assert (spoiled.status(SILVER).state, len(spoiled.rows("select * from silver.items"))) == ("waiting", 3)


def test_a_table_that_moves_to_another_source_waits_for_its_deliveries(stocked):
    stocked.remove("data/inbox")
    stocked.write(SOURCE, OTHER)
    stocked.write("include/sources/web.yaml", SHOP[SOURCE])
    stocked.run(INGEST)
    assert "was filled by ingest_shop" in str(stocked.attempt()["ingest_web", "fetch"])
    shutil.copytree(stocked.root / "data/stage/ingest_shop", stocked.root / "data/stage/ingest_web")
    stocked.run()
    assert (stocked.served_shops(), set(stocked.states().values())) == (GOOD, {"fresh"})
