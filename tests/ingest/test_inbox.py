"""Which files of the inbox are read, and which count as new."""

import time

import pytest

from headwater.ingest import inbox
from tests.workspace import GOOD, INGEST

ITEMS = "data/inbox/items"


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
