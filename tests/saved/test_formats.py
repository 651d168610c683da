import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from headwater.errors import UsageError
from headwater.ledger import schema
from headwater.stores.connections import EnvironmentConnections
from tests.backends import on, warehouse_on
from tests.backups import backups_of
from tests.traces import files_with
from tests.workspace import GOLD, INGEST, SERVE, SILVER, Workspace

pytestmark = pytest.mark.long

FIRST = {"north": {"apple": 1.5, "pear": 2}, "south": {"plum": 3}}
SECOND = FIRST | {"north": {"apple": 7, "pear": 2}}


def unpack(name, folder):
    shop = Workspace(folder)
    shop.remove("include")
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return shop


@pytest.fixture(params=range(1, schema.FORMAT + 1))
def saved(request, tmp_path):
    return unpack(f"format-{request.param}", tmp_path)


@pytest.fixture(params=on("duckdb", "postgres"))
def held_on(request):
    return request.param


@pytest.fixture(params=range(2, schema.FORMAT + 1))
def held(request, held_on, tmp_path, monkeypatch):
    """Format 1 had no rollbacks."""
    with warehouse_on(held_on, request, monkeypatch):
        if held_on == "duckdb":
            yield unpack(f"format-{request.param}-held", tmp_path)
            return
        shop = unpack(f"format-{request.param}-held-postgres", tmp_path)
        with closing(EnvironmentConnections().database(held_on, "headwater_warehouse").connect()) as connection:
            connection.execute((tmp_path / "data/warehouse.sql").read_text())
            connection.commit()
        yield shop


@pytest.fixture
def backups(held, request, tmp_path_factory):
    with backups_of(held, request, tmp_path_factory.mktemp("backups")) as backups:
        yield backups


def till(shop):
    return shop.rows("select item, sold from bronze.till")


def held_units(shop):
    return {unit for unit, state in shop.states().items() if state == "held"}


def assert_a_run_builds_nothing_needless(shop, saved_format):
    """From format 3 on, a model is built again if Headwater gives its engine other SQL than it did."""
    for may_build in ({SILVER, GOLD, SERVE} if saved_format >= 3 else set(), set()):
        assert {dag for (dag, _), each in shop.run().items() if not each.is_skipped} <= may_build


def test_what_each_format_stored_opens_whole_and_goes_on(saved, request):
    before, control = saved.layers(), saved.control
    assert before[SERVE] == SECOND
    assert_a_run_builds_nothing_needless(saved, request.node.callspec.params["saved"])
    assert (saved.layers(), saved.control) == (before, control)
    status = saved.status(INGEST)
    assert (status.state, status.notices) == ("refused", ["1 row is in quarantine.items"])
    checks = "select release, outcome from metrics.checks where check_name = 'price < 1000' order by release"
    assert saved.rows(checks)[:2] == [(1, "passed"), (2, "passed")]
    assert "items/second.csv" in saved.command("history", control["publish_id"]).stdout

    saved.act(INGEST, "rollback", to_release=1)
    assert saved.served_shops() == FIRST
    saved.stock("plum,south,4", file="third.csv")
    saved.act(INGEST, "resume")
    assert saved.served_shops() == FIRST | {"south": {"plum": 4}}


def test_each_formats_stage_rebuilds_a_lost_warehouse(saved):
    before = saved.layers()
    for lost in ("data/warehouse.duckdb", "data/inbox"):
        saved.remove(lost)
    saved.run()
    assert saved.layers() == before


def test_holds_and_withdrawals_outlast_an_upgrade(held, request):
    before, control = held.layers(), held.control
    assert held_units(held) == {INGEST, GOLD}
    assert_a_run_builds_nothing_needless(held, request.node.callspec.params["held"])
    assert (held.layers(), held.control, till(held)) == (before, control, [("apple", 1)])
    assert before[SERVE] == FIRST
    status = held.status("ingest_till")
    assert [each.split()[0] for each in (*status.notices, *status.reasons)] == ["till/c.csv", "refused"]

    for dag in (INGEST, GOLD):
        held.act(dag, "resume")
    assert held.served_shops() == SECOND
    held.drop("till/c.csv", "item,sold\napple,2")
    held.run()
    assert till(held) == [("apple", 2)]


@pytest.mark.parametrize("was_upgraded", [False, True])
def test_they_outlast_the_warehouse_too(held, backups, was_upgraded):
    if was_upgraded:
        held.run()
    control = held.control
    backups.lose()
    held.run()
    assert (held_units(held), held.control, till(held)) == ({INGEST, GOLD}, control, [("apple", 1)])
    for dag in (INGEST, GOLD):
        held.act(dag, "resume")
    assert held.served_shops() == SECOND


def test_a_rollback_from_before_the_upgrade_is_not_made_again_when_it_is_cleared(held):
    [(run_id,)] = held.rows("select run_id from ledger.releases where unit = 'ingest_till' and cause = 'rollback'")
    assert "does not repeat" in held.dag_run("ingest_till", run_id, "rollback", to_release=2).message
    assert held.status("ingest_till").state == "refused", "for one of its files, and not held"


def test_a_backup_from_before_the_upgrade_can_be_restored(saved):
    warehouse = saved.root / "data/warehouse.duckdb"
    backup = warehouse.read_bytes()
    saved.stock("plum,south,4", file="third.csv")
    saved.run()
    control = saved.control
    warehouse.write_bytes(backup)
    saved.run()
    assert (saved.served_shops(), saved.control) == (SECOND | {"south": {"plum": 4}}, control)


def test_a_later_format_of_any_store_is_refused(stocked):
    later = "has format 99, and this Headwater reads up to"
    with closing(sqlite3.connect(stocked.root / "data/documents.sqlite")) as connection:
        connection.execute("pragma user_version = 99")
    with pytest.raises(UsageError, match=f"documents.sqlite {later}"):
        stocked.run()

    with stocked.warehouse.transaction() as db:
        db.execute("update ledger.format set version = 99")
    for arguments in (["run"], ["sql", "select * from gold.items"], ["history"]):
        result = stocked.command(*arguments)
        assert (result.returncode, f"the warehouse {later}" in result.stderr) == (2, True)

    stocked.remove("data/warehouse.duckdb")
    manifest = stocked.root / "data/stage/ingest_shop/manifests/00000001.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    with pytest.raises(UsageError, match=f"the stage {later}"):
        stocked.run()


def test_a_hold_follows_a_layer_that_was_moved_before_the_upgrade(held):
    held.move("include/sql/shop/gold", "include/sql/retail/gold")
    held.command("run", "--offline", "--release-edits")  # the warehouse was saved from another checkout
    assert (held.status("transform_retail_gold").state, held.served_shops()) == ("held", FIRST)


def test_a_rollback_that_only_a_stage_of_format_2_knows_is_made_again(tmp_path):
    shop = unpack("format-2", tmp_path)
    shop.write("data/stage/ingest_shop/withdrawn.json", "[2, 3]")
    assert shop.status("transform_shop_silver").state == "waiting"
    shop.run()
    assert shop.served_shops() == FIRST


def test_a_file_that_was_renamed_under_format_2_is_not_applied_again_in_a_copy_of_the_project(tmp_path):
    shop = unpack("format-2", tmp_path)
    shop.move("data/inbox/items/items.csv", "data/inbox/items/done.csv")
    for name in ("second.csv", "done.csv"):
        shop.drop(f"items/{name}", (shop.root / "data/inbox/items" / name).read_bytes())
    shop.run()
    assert shop.served_shops() == SECOND


@pytest.mark.parametrize("version", range(4, schema.FORMAT + 1))
def test_an_erasure_and_a_mark_hold_after_the_upgrade_and_nothing_is_rebuilt(tmp_path, version):
    shop = unpack(f"format-{version}-erased", tmp_path)
    assert set(shop.states().values()) == {"fresh"}
    assert shop.command("report").returncode == 0
    page = (tmp_path / "data/report.html").read_text()
    assert ("south" in page, "wvjh9" in page) == (True, False)
    shop.stock("zq7xkpear,north,5", "kiwi,south,1", file="again.csv")
    shop.edit("include/sources/shop.yaml", "key: [item]", "key: [item]\n    allow_short_rows: true")
    shop.run()
    assert shop.rows("select item from gold.items order by 1") == [("apple",), ("fig",), ("kiwi",), ("wvjh9plum",)]
    assert (files_with(tmp_path, ["zq7xk"]), set(shop.states().values())) == ([], {"fresh"})
