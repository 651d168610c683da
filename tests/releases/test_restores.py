"""The warehouse goes back to a backup, or is lost, while the stage, the copies and the documents stay."""

import json
import shutil

import pytest

from headwater.errors import DataError
from tests.workspace import GOLD, GOOD, INGEST, SERVE, SILVER

every_engine = pytest.mark.every_engine
STAGE = f"data/stage/{INGEST}"


@every_engine
def test_every_delivery_is_served_after_a_restore(stocked, backups):
    backup = backups.take()
    stocked.stock("b,north,1", file="b.csv")
    stocked.run()
    backups.restore(backup)
    for name in "cd":
        stocked.stock(f"{name},north,1", file=f"{name}.csv")
        stocked.run()
    assert stocked.served_shops()["north"] == GOOD["north"] | {"b": 1, "c": 1, "d": 1}


@every_engine
def test_a_restored_warehouse_is_not_fresh_and_takes_no_served_row_away(stocked, backups):
    backup = backups.take()
    stocked.stock("fig,north,1", file="b.csv")
    stocked.run()
    control = stocked.control
    stocked.remove("data/inbox")
    backups.restore(backup)
    assert (stocked.status(INGEST).state, stocked.status(SERVE).state) == ("stale", "waiting")
    stocked.run(SILVER, force=True)
    stocked.run(SERVE, force=True)
    assert stocked.control == control
    stocked.run()
    assert (stocked.control, set(stocked.states().values())) == (control, {"fresh"})
    assert "items/b.csv" in stocked.command("history", control["publish_id"]).stdout


@every_engine
@pytest.mark.parametrize("dag", [INGEST, SILVER, SERVE])
def test_a_rollback_that_the_backup_lacks_is_made_again(spoiled, backups, dag):
    backup = backups.take()
    spoiled.act(dag, "rollback", to_release=1)
    backups.restore(backup)
    spoiled.run(GOLD, force=True)
    assert spoiled.served_shops() == GOOD
    spoiled.run()
    assert (spoiled.layers()[dag], spoiled.served_shops()) == (spoiled.good[dag], GOOD)
    assert spoiled.status(dag).state == "held"


def test_withdrawn_deliveries_and_a_resume_outlast_a_restore(spoiled, backups):
    unheld = backups.take()
    spoiled.act(INGEST, "rollback", to_release=1)
    held = backups.take()
    spoiled.stock("plum,south,4", file="next.csv")
    spoiled.act(INGEST, "resume")
    for backup in (unheld, held):
        backups.restore(backup)
        spoiled.run()
        assert (spoiled.served_shops(), spoiled.status(INGEST).state) == (GOOD | {"south": {"plum": 4}}, "fresh")


@pytest.mark.long
def test_a_source_that_was_rolled_back_for_its_declaration_is_not_rebuilt_with_it(stocked, backups):
    stocked.edit("include/sources/shop.yaml", "min: 0", "min: 1.75")
    stocked.run()
    stocked.act(INGEST, "rollback", to_release=1)
    backups.lose()
    stocked.run()
    assert (stocked.served_shops(), stocked.status(INGEST).state) == (GOOD, "held")


@pytest.fixture
def thrice(stocked):
    for price in (2, 3):
        stocked.stock(f"apple,north,{price}", f"only{price},north,1", file=f"{price}.csv")
        stocked.run()
    return stocked


@pytest.mark.long
@pytest.mark.parametrize(("number", "content"), [(1, None), (2, None), (3, None), (2, b""), (3, b"{}")])
def test_a_stage_with_a_hole_publishes_nothing_until_it_is_mended(thrice, backups, number, content):
    before, manifest = (thrice.served_shops(), thrice.control), f"{STAGE}/manifests/{number:08}.json"
    kept = (thrice.root / manifest).read_bytes()
    thrice.remove(manifest) if content is None else thrice.write(manifest, content)
    backups.lose()
    with pytest.raises(DataError, match=f"{manifest} is (missing|damaged)"):
        thrice.act(INGEST, "replay")
    assert isinstance(thrice.attempt()[INGEST, "fetch"], DataError)
    assert (thrice.served_shops(), thrice.control) == before

    thrice.write(manifest, kept)
    thrice.run()
    assert (thrice.served_shops(), thrice.control) == before


@pytest.mark.long
def test_a_delivery_that_is_gone_for_good_can_be_given_up(thrice, backups):
    for lost in (f"{STAGE}/manifests/00000002.json", "data/inbox"):
        thrice.remove(lost)
    backups.lose()
    assert 'add 2 to "withdrawn"' in str(thrice.attempt()[INGEST, "fetch"])
    log = json.loads((thrice.root / STAGE / "log.json").read_text())
    thrice.write(f"{STAGE}/log.json", json.dumps(log | {"withdrawn": [2]}))
    thrice.run()
    assert thrice.served_shops()["north"] == {"apple": 3, "pear": 2, "only3": 1}


@pytest.mark.long
def test_a_replay_writes_a_lost_manifest_again_from_the_ledger(thrice, backups):
    before = thrice.layers()
    thrice.remove(f"{STAGE}/manifests/00000002.json")
    thrice.act(INGEST, "replay")
    backups.lose()
    thrice.run()
    assert thrice.layers() == before


def copy_of(shop, path, tmp_path_factory):
    """Returns what puts it back."""
    copy = shutil.copytree(shop.root / path, tmp_path_factory.mktemp("copy") / "folder")

    def restore():
        shutil.rmtree(shop.root / path)
        shutil.copytree(copy, shop.root / path)

    return restore


@pytest.mark.long
def test_an_older_stage_gets_its_deliveries_back_from_the_inbox_or_says_which_it_lacks(
    stocked, backups, tmp_path_factory
):
    stocked.run()
    restore_stage = copy_of(stocked, "data/stage", tmp_path_factory)
    stocked.stock("plum,south,4", file="kept.csv")
    stocked.stock("fig,south,5", file="gone.csv")
    stocked.run()
    stocked.move("data/inbox/items/gone.csv", "gone.csv")
    restore_stage()
    stocked.stock("pear,north,6", file="next.csv")
    stocked.run()
    served = {"north": {"apple": 1.5, "pear": 6}, "south": {"plum": 4, "fig": 5}}
    assert (stocked.served_shops(), stocked.status(INGEST).state) == (served, "damaged")
    assert "lacks the bytes of 1 delivery (3)" in stocked.watch()[INGEST]

    stocked.move("gone.csv", "data/inbox/items/gone.csv")
    stocked.run()
    assert stocked.watch() == {}
    backups.lose()
    stocked.remove("data/inbox")
    stocked.run()
    assert stocked.served_shops() == served


def test_an_older_stage_learns_the_holds_and_resumes_that_it_missed(spoiled, backups, tmp_path_factory):
    spoiled.act(INGEST, "rollback", to_release=2)
    restore_stage, backup = copy_of(spoiled, "data/stage", tmp_path_factory), backups.take()
    spoiled.act(INGEST, "resume")
    spoiled.act(GOLD, "rollback", to_release=1)
    restore_stage()
    spoiled.run()
    backups.restore(backup)
    spoiled.run()
    assert [unit for unit, state in spoiled.states().items() if state == "held"] == [GOLD]
    assert spoiled.served_shops() == GOOD


@pytest.mark.long
def test_a_stage_that_went_another_way_is_refused_and_left_as_it_is(stocked, tmp_path_factory):
    restore_monday = copy_of(stocked, "data", tmp_path_factory)
    stocked.stock("plum,south,4", file="day.csv")
    stocked.run()
    restore_other_stage = copy_of(stocked, "data/stage", tmp_path_factory)
    restore_monday()
    stocked.stock("fig,south,5", file="day.csv")
    stocked.stock("fig,south,6", file="next.csv")
    stocked.run()
    restore_other_stage()
    head = (stocked.root / STAGE / "log.json").read_text()
    assert "is not what this warehouse was loaded from" in str(stocked.attempt()[INGEST, "fetch"])
    assert (stocked.root / STAGE / "log.json").read_text() == head
