import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from headwater.errors import UsageError
from headwater.releases import schema
from tests.workspace import INGEST, SERVE, Workspace

FIRST = {"north": {"apple": 1.5, "pear": 2}, "south": {"plum": 3}}
SECOND = FIRST | {"north": {"apple": 7, "pear": 2}}


@pytest.fixture(params=range(1, schema.FORMAT + 1))
def saved(request, tmp_path):
    shop = Workspace(tmp_path)
    shop.remove("include")
    with tarfile.open(Path(__file__).with_name(f"format-{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return shop


def test_what_each_format_stored_opens_whole_and_goes_on(saved):
    before, control = saved.layers(), saved.control
    assert before[SERVE] == SECOND
    assert all(each.is_skipped for each in saved.run().values())
    assert (saved.layers(), saved.control) == (before, control)
    assert len(saved.status(INGEST).notices) == 2
    checks = "select release, outcome from metrics.checks where check_name = 'price < 1000' order by release"
    assert saved.rows(checks) == [(1, "passed"), (2, "passed")]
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
