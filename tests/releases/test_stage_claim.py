"""A stage belongs to one warehouse."""

import json
import shutil

import pytest

from headwater.errors import UsageError
from tests.workspace import GOOD, INGEST, Workspace

OWN = {
    "stage": "other/stage",
    "warehouse": {"engine": "duckdb", "path": "other/warehouse.duckdb"},
    "analytics": {"engine": "duckdb", "path": "other/analytics.duckdb"},
    "documents": {"engine": "sqlite", "path": "other/documents.sqlite"},
}


def add_profile(shop, **roles):
    shop.use_analytics().use()
    settings = json.loads((shop.root / "headwater.yaml").read_text())
    settings["profiles"]["other"] = settings["profiles"]["local"] | roles
    shop.write("headwater.yaml", json.dumps(settings))


@pytest.mark.parametrize("shared", OWN)
def test_check_finds_two_profiles_that_share_only_part_of_their_state(shop, shared):
    add_profile(shop, **{role: setting for role, setting in OWN.items() if role != shared})
    result = shop.command("check")
    assert (result.returncode, f"have the same {shared}" in result.stderr) == (2, True)


def test_two_profiles_may_share_all_their_state_or_none(stocked):
    add_profile(stocked, **OWN)
    assert stocked.command("check").returncode == 0
    add_profile(stocked, alerts={"connection": "chat"})
    assert stocked.command("check").returncode == stocked.command("run", "--profile", "other").returncode == 0


@pytest.mark.parametrize("is_copied", [False, True], ids=["new", "copied"])
def test_a_second_profile_cannot_run_on_the_stage_of_the_first(stocked, monkeypatch, is_copied):
    monkeypatch.setenv("STAGE", "data/stage")
    add_profile(stocked, **OWN | {"stage": "${STAGE}"})
    if is_copied:
        stocked.write("other/warehouse.duckdb", (stocked.root / "data/warehouse.duckdb").read_bytes())
    stocked.profile = "other"
    with pytest.raises(UsageError, match="belongs to another warehouse"):
        stocked.run()
    stocked.profile = "local"
    assert stocked.status(INGEST).state == "fresh"


def test_of_two_copies_of_a_project_with_one_stage_only_the_last_goes_on(shop, tmp_path_factory):
    stage = tmp_path_factory.mktemp("stage")
    shop.use(stage=str(stage))
    shop.stock("apple,north,1.5", "pear,north,2", "plum,south,3")
    shop.run()
    copy = Workspace(tmp_path_factory.mktemp("copy")).become_shop()
    shutil.copytree(shop.root, copy.root, dirs_exist_ok=True)
    copy.run()
    with pytest.raises(UsageError, match=r"belongs to another warehouse.*delete .*warehouse\.json"):
        shop.run()
    (stage / "warehouse.json").unlink()
    shop.run()
    assert shop.served_shops() == GOOD
