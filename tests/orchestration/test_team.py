"""Three domains in a diamond under a real scheduler, with no sweep."""

import pytest

from headwater.orchestration.local.folder_watch import Watcher
from headwater.orchestration.operators import trigger_form
from tests.orchestration.scheduled import NEVER, Scheduled, summary
from tests.team import CRM, FEES, FINANCE, ORDERS, SERVE_BOARD, SERVE_CRM, Team

pytestmark = pytest.mark.airflow

AFTER = """
after:
  tell:
    operator: airflow.providers.standard.operators.bash.BashOperator
    arguments: {bash_command: "echo {{ ti.xcom_pull('update_control_document', key='publish_id') }} >> ROOT/told"}
"""


class ScheduledTeam(Scheduled, Team):
    @property
    def folder(self):
        return self.root.parent

    def look(self, times=3):
        """Does what `up` does in that many seconds, and returns the runs that come of it."""
        self.mark()
        for _ in range(times):
            self.watcher.look()
        return self.settle()

    def states_of_units(self):
        return Team.states(self)

    def told(self):
        return (self.root / "told").read_text().split()

    def publish_id(self):
        return self.store.get("serving_control/board")["publish_id"]


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    scene = ScheduledTeam(tmp_path_factory.mktemp("team") / "main").set_up()
    for cron in ("0 * * * *", "*/15 * * * *"):
        scene.edit("headwater.yaml", cron, NEVER)
    board = scene.root / "include/publications/board.yaml"
    board.write_text(board.read_text() + AFTER.replace("ROOT", str(scene.root)))
    scene.order((1, 1, 100))
    scene.charge(1)
    scene.run()
    with scene.under_airflow():
        scene.owed = scene.status(SERVE_BOARD).state
        scene.watcher = Watcher(scene.project, scene.services, scene.api)
        scene.look()
        scene.remember()
        yield scene


@pytest.fixture
def scene(started):
    """One customer, with a gross of 100 and a cost of 11. Airflow has made up for what the first `run` left out."""
    started.reset().watcher = Watcher(started.project, started.services, started.api)
    return started


def test_the_next_run_makes_up_for_the_tasks_that_a_command_left_out_once(scene):
    assert scene.owed == "stale"
    assert (scene.told(), set(scene.states_of_units().values())) == ([scene.publish_id()], {"fresh"})
    [idle] = scene.trigger(SERVE_BOARD, force=False)
    assert (set(scene.states(idle).values()), len(scene.told())) == ({"skipped"}, 1)


def test_the_diamond_reaches_its_control_documents_also_when_the_middle_rows_do_not_change(scene):
    scene.order((2, 1, 200))
    assert {run["state"] for run in scene.look()} == {"success"}
    assert (scene.customers(), scene.margins()) == ({1: (300, 31, 6, 200)}, {1: 269})

    scene.api.set_paused(FINANCE, True)
    scene.order((2, 1, 201))
    scene.look()
    assert (scene.customers(), scene.status(SERVE_CRM).state) == ({1: (300, 31, 6, 200)}, "waiting")
    scene.api.set_paused(FINANCE, False)
    runs = scene.look(times=1)
    assert (runs[0]["dag_id"], runs[0]["dag_run_id"].partition("__")[0]) == (FINANCE, "catch_up")
    assert {run["run_type"] for run in runs[1:]} == {"asset_triggered"}
    assert (scene.customers(), scene.margins()) == ({1: (301, 31, 6, 201)}, {1: 270})
    assert (scene.told()[-1], set(scene.states_of_units().values())) == (scene.publish_id(), {"fresh"})


def test_the_watch_wakes_what_is_stale_and_leaves_a_paused_dag_one_run(scene):
    scene.charge(2)
    scene.run_all_but(CRM, SERVE_CRM, SERVE_BOARD)
    scene.api.set_paused(CRM, True)
    woken = [run["dag_id"] for _ in range(2) for run in scene.trigger("watch_freshness")]
    assert (woken.count(CRM), scene.margins(), scene.customers()[1][1]) == (1, {1: 88}, 11)
    scene.api.set_paused(CRM, False)
    scene.settle()
    assert scene.customers()[1][1] == 12


def test_a_rollback_by_a_command_gets_its_tasks_and_leaves_the_dag_red(scene):
    scene.charge(2)
    scene.run()
    scene.act(SERVE_BOARD, "rollback", to_release=1)
    runs = scene.trigger(SERVE_BOARD, force=False)
    assert (scene.told()[-1], [run["state"] for run in runs]) == (scene.publish_id(), ["success", "failed"])
    assert summary(scene.trigger(SERVE_BOARD, action="resume")) == [(SERVE_BOARD, "manual", "success")]


def test_every_action_of_the_form_becomes_a_run_with_no_id_given_and_none_hides_a_hold(scene):
    scene.charge(2)
    scene.run()
    scene.look()
    forms = {
        "backfill": {"from": "2020-01-01", "to": "2020-01-02"},
        "run": {},
        "replay": {},
        "accept": {"delivery": 1},
        "withdraw": {"delivery": 1},
        "rollback": {"to_release": 2},
        "resume": {"dry_run": True},
    }
    assert sorted(forms) == sorted(trigger_form(is_source=True)["action"].schema["enum"])
    found = {}
    for action, fields in forms.items():
        own = [run for run in scene.trigger(FEES, action=action, **fields) if run["dag_id"] == FEES]
        found[action] = [(run["dag_run_id"].partition("__")[0], run["state"]) for run in own]
    assert found == {
        "backfill": [("backfill_range", "success")],
        "run": [("rerun", "success")],
        "replay": [("replay", "success")],
        "accept": [("accept", "failed")],  # nothing is doubted
        "withdraw": [("withdraw", "failed")],  # and nothing waits
        "rollback": [("rollback_to_2", "failed")],  # it changes no row, and so has no event to send
        "resume": [("dry_run_resume", "failed")],
    }
    assert "would fetch, and load again" in scene.log(own[0], "fetch", 1)

    own = [run for run in scene.trigger(FEES, action="rollback", to_release=1) if run["dag_id"] == FEES]
    assert [run["state"] for run in own] == ["success", "failed"]
    assert ("held until" in scene.log(own[1], "fetch", 1), scene.customers()[1][1]) == (True, 11)


def test_a_file_that_comes_while_a_dry_run_is_queued_is_loaded(scene):
    scene.api.set_paused(ORDERS, True)
    scene.api.trigger(ORDERS, dry_run=True)
    scene.order((2, 1, 202))
    scene.look()
    scene.api.set_paused(ORDERS, False)
    scene.settle()
    assert scene.customers()[1][0] == 302


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [("folder: orders", "folder: ordres", "ordres/ has no file"), ("key: [id]", "kye: [id]", "kye")],
)
def test_a_typo_in_a_source_turns_its_dag_red_until_it_is_mended(scene, right, wrong, message):
    scene.look()
    scene.edit("include/sources/orders.yaml", right, wrong)
    [run] = [each for each in scene.look(times=5) if each["dag_id"] == ORDERS]
    failed = next(task for task, state in scene.states(run).items() if state == "failed")
    assert message in scene.log(run, failed, 1)
    scene.edit("include/sources/orders.yaml", wrong, right)
    assert [each["state"] for each in scene.look(times=5) if each["dag_id"] == ORDERS] == ["success"]


def test_a_layer_that_has_left_is_retired_by_the_next_run_and_not_by_the_watch(scene):
    scene.write("include/sql/marketing/gold/leads.sql", "/* key: [customer] */ select customer from gold.gross")
    scene.run()
    scene.remove("include/sql/marketing")
    scene.watch()
    assert scene.rows("select * from gold.leads") == [(1,)]
    scene.trigger(FEES)
    assert "transform_marketing_gold" not in scene.states_of_units()
