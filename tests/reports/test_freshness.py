"""`fresh` means that nothing waits anywhere upstream."""

import pytest

from headwater.reports.watch import units_to_wake
from tests.workspace import GOLD, INGEST, SERVE, SILVER

pytestmark = pytest.mark.long

SOURCE = "include/sources/shop.yaml"
AFTER = "\nafter: {tell: {operator: airflow.providers.standard.operators.empty.EmptyOperator, profiles: [PROFILE]}}"


def test_what_is_downstream_of_a_paused_dag_waits_for_it_and_only_that_dag_is_woken(stocked):
    stocked.stock("fig,east,1")
    assert stocked.status(SERVE).reasons == [f"for {INGEST}, which is stale"]
    stocked.tasks(INGEST)
    assert stocked.states() == {INGEST: "fresh", SILVER: "stale", GOLD: "waiting", SERVE: "waiting"}
    assert stocked.status(SERVE).reasons == [f"for {SILVER}, which is stale"]
    assert units_to_wake(stocked.statuses()) == [SILVER]


def test_a_held_or_failed_dag_is_not_woken(stocked):
    stocked.act(GOLD, "rollback", to_release=1)
    stocked.stock("fig,east,1")
    stocked.run()
    stocked.stock("fig,east,1000")
    stocked.attempt()
    assert (stocked.status(SILVER).state, units_to_wake(stocked.statuses())) == ("failed", [])


@pytest.mark.parametrize(("profile", "state"), [("local", "stale"), ("gcp", "fresh")])
def test_the_tasks_of_after_are_owed_once_a_command_has_published(stocked, profile, state):
    file = stocked.root / "include/publications/shop.yaml"
    file.write_text(file.read_text() + AFTER.replace("PROFILE", profile))
    stocked.run()
    assert stocked.status(SERVE).state == "fresh"
    stocked.stock("fig,east,1")
    stocked.run()
    status = stocked.status(SERVE)
    assert (status.state, status.has_work) == (state, state == "stale")
    assert all(each.startswith("release 2 still owes after.tell") for each in status.reasons)


@pytest.mark.parametrize("folder", ["itmes", "stock"])
def test_a_mistyped_folder_needs_attention(stocked, folder):
    stocked.edit(SOURCE, "folder: items", f"folder: {folder}")
    status = stocked.status(INGEST)
    message = (
        f"{SOURCE}:6: {folder}/ has no file, and no source reads items/items.csv. Mend `folder`, or move the file."
    )
    assert (status.state, status.reasons[0]) == ("refused", message)


def test_so_does_a_first_file_in_any_other_folder(shop):
    shop.drop("stock/first.csv", "item,shop,price\nfig,east,1")
    assert shop.status(INGEST).needs_attention
    done = shop.command("run")
    assert (done.returncode, "no source reads stock/first.csv" in done.stderr) == (1, True)


def test_a_folder_of_old_files_does_not(stocked):
    stocked.move("data/inbox/items/items.csv", "data/inbox/items_done/items.csv")
    assert not stocked.status(INGEST).needs_attention
