"""Which files of the inbox are read, and which count as new."""

import time

import pytest

from headwater.ingest.files import inbox
from tests.workspace import GOOD, INGEST

ITEMS, SOURCE = "data/inbox/items", "include/sources/shop.yaml"


def test_a_file_whose_permissions_changed_is_read_once_more_and_not_again(stocked, monkeypatch):
    (stocked.root / ITEMS / "items.csv").chmod(0o600)
    time.sleep(0.1)  # until its change time can be trusted
    assert stocked.run()[INGEST, "fetch"].is_skipped
    monkeypatch.setattr(inbox, "checksum", lambda file: pytest.fail(f"{file} was read again"))
    assert stocked.run()[INGEST, "fetch"].is_skipped


@pytest.mark.parametrize("runs_between", [False, True])
def test_a_file_that_was_tidied_away_is_not_new_when_its_old_name_is_used_again(stocked, runs_between):
    stocked.stock("apple,north,7", file="fix.csv")
    stocked.run()
    stocked.move(f"{ITEMS}/items.csv", f"{ITEMS}/done/monday.csv")
    if runs_between:
        stocked.run()
    stocked.stock("plum,south,4")
    stocked.run()
    assert stocked.served_shops() == {"north": {"apple": 7, "pear": 2}, "south": {"plum": 4}}


@pytest.mark.long
@pytest.mark.parametrize("apply", ["key: [item]", "apply: replace_file"])
def test_a_withdrawn_file_that_is_set_aside_for_its_correction_stays_withdrawn(shop, apply):
    shop.edit("include/sources/shop.yaml", "key: [item]", apply)
    shop.stock("apple,north,1.5", "pear,north,2", "plum,south,3")
    shop.run()
    shop.stock("typo,west,1", file="monday.csv")
    shop.run()
    shop.act(INGEST, "rollback", to_release=1)
    shop.move(f"{ITEMS}/monday.csv", f"{ITEMS}/monday.old.csv")
    shop.stock("fig,west,1", file="monday.csv")
    shop.act(INGEST, "resume")
    assert shop.served_shops() == GOOD | {"west": {"fig": 1}}


def test_rotated_exports_are_not_applied_again(stocked):
    stocked.move(f"{ITEMS}/items.csv", f"{ITEMS}/items.1.csv")
    stocked.stock("apple,north,100")
    stocked.stock("apple,north,1.5", file="fix.csv")
    stocked.run()
    stocked.move(f"{ITEMS}/items.1.csv", f"{ITEMS}/items.2.csv")
    stocked.move(f"{ITEMS}/items.csv", f"{ITEMS}/items.1.csv")
    stocked.stock("plum,south,4")
    stocked.run()
    assert stocked.served_shops() == GOOD | {"south": {"plum": 4}}


@pytest.mark.long
@pytest.mark.parametrize("between", ["item,shop,price\napple,north,-1", "no,such\ncolumns,here", None])
def test_a_correction_replaces_the_rows_that_its_file_had_under_another_name(stocked, between):
    """The file was renamed while it could not be loaded, or before its table replaced by file."""
    for step in ("declare", "rename") if between else ("rename", "declare"):
        if step == "declare":
            stocked.edit(SOURCE, "key: [item]", "apply: replace_file")
            stocked.drop("items/items.csv", between) if between else None
        else:
            stocked.move(f"{ITEMS}/items.csv", f"{ITEMS}/january.csv")
        stocked.run(INGEST)
        assert stocked.served_shops() == GOOD
    stocked.stock("apple,north,7", file="january.csv")
    stocked.run()
    assert stocked.rows("select item, price from bronze.items") == [("apple", 7)]


@pytest.mark.long
def test_a_refused_file_that_was_renamed_and_replaced_does_not_come_back_with_a_new_alias(stocked):
    stocked.drop("items/odd.csv", "item,store,price\nfig,north,900")
    stocked.run()
    stocked.move(f"{ITEMS}/odd.csv", f"{ITEMS}/new.csv")
    stocked.run()
    stocked.stock("plum,south,4", file="new.csv")
    stocked.run()
    stocked.edit(SOURCE, "required: true", "required: true, aliases: [store]")
    stocked.run()
    assert stocked.served_shops() == GOOD | {"south": {"plum": 4}}
