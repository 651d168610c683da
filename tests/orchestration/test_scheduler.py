"""One chain of four DAGs under a real scheduler. tests/cli/test_local_airflow.py runs the stock pipeline there."""

import itertools
from contextlib import suppress

import psutil
import pytest

from headwater.errors import TransientError
from headwater.project.declarations.airflow_settings import load_airflow_settings
from tests.orchestration.scheduled import NEVER, Scheduled, summary
from tests.workspace import GOLD, INGEST, SERVE, SILVER

pytestmark = pytest.mark.airflow

SETTINGS = """
  connections:
    - {conn_id: lake, conn_uri: "postgresql://reader@127.0.0.1:5433/lake?sslmode=require"}
  variables:
    - {variable_name: team, variable_value: markets}
"""


class Scene(Scheduled):
    prices = itertools.count(101)

    def deliver(self):
        self.stock(f"apple,north,{(price := next(self.prices))}")
        return price

    @property
    def served_price(self):
        return self.served_shops()["north"]["apple"]


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    scene = Scene(tmp_path_factory.mktemp("scheduler")).become_shop()
    scene.edit("headwater.yaml", "0 * * * *", NEVER)
    scene.edit("headwater.yaml", "*/15 * * * *", NEVER)
    scene.edit("headwater.yaml", "retry_delay_seconds: 30", "retry_delay_seconds: 1")
    scene.edit("include/sources/shop.yaml", "0 * * * *", NEVER)
    scene.edit("airflow_settings.yaml", "  connections: []\n", "")
    scene.edit("airflow_settings.yaml", "  variables: []\n", SETTINGS)
    scene.deliver()
    scene.run()
    with scene.under_airflow():
        yield scene


@pytest.fixture
def scene(started):
    return started.reset()


def test_one_new_file_runs_each_layer_in_turn_and_changes_the_control_document_once(scene):
    before, price = scene.control, scene.deliver()
    runs = scene.trigger(INGEST)
    assert summary(runs) == [
        (INGEST, "manual", "success"),
        *((dag, "asset_triggered", "success") for dag in (SILVER, GOLD, SERVE)),
    ]
    for earlier, later in itertools.pairwise(runs):
        assert scene.api.tasks(earlier)["release"]["end_date"] <= scene.api.tasks(later)["plan"]["start_date"]
    assert scene.served_price == price
    assert scene.control["sequence"] == before["sequence"] + 1
    assert scene.control["previous_publish_id"] == before["publish_id"]

    events = {each["name"]: each["extra"] for each in scene.api.listing("/assets/events", "asset_events")}
    assert events["serving_control/current"]["publish_id"] == scene.control["publish_id"]
    assert events["silver.items"]["location"].endswith("warehouse.duckdb#silver.items")


def test_the_same_file_again_wakes_nothing(scene):
    before = scene.control
    scene.drop("items/items.csv", (scene.root / "data/inbox/items/items.csv").read_bytes())
    [run] = scene.trigger(INGEST)
    assert set(scene.states(run).values()) == {"skipped"}
    assert scene.control == before


@pytest.mark.parametrize(("dag", "follower"), [(SILVER, GOLD), (GOLD, SERVE)])
def test_a_manual_transform_run_rebuilds_its_layer_and_wakes_what_follows(scene, dag, follower):
    before, release = scene.control, scene.status(dag).release
    runs = scene.trigger(dag)
    assert summary(runs) == [(dag, "manual", "success"), (follower, "asset_triggered", "success")]
    assert set(scene.states(runs[0]).values()) == {"success"}
    assert "1 row, unchanged" in scene.log(runs[0], "shops", 1)
    assert scene.status(dag).release == release + 1
    assert set(scene.states(runs[1]).values()) == {"skipped"}
    assert scene.control == before


def test_a_manual_run_carries_edited_sql_to_the_documents_and_a_cleared_task_changes_nothing(scene):
    scene.edit("include/sql/shop/gold/items.sql", "shop, price", "shop, 7.0::double as price")
    runs = scene.trigger(GOLD)
    assert scene.served_price == 7

    before = scene.rows("select * from ledger.tables"), scene.rows("select * from gold.items")
    scene.clear(runs[0], "items")
    task = scene.api.tasks(runs[0])["items"]
    assert (task["state"], task["try_number"]) == ("failed", 2)
    assert "Rerun the whole DAG" in scene.log(runs[0], "items", 2)
    assert (scene.rows("select * from ledger.tables"), scene.rows("select * from gold.items")) == before


def test_a_manual_serving_run_restores_a_deleted_document(scene):
    def path():
        return f"shops/north/snapshots/{scene.store.get('shops/north')['snapshot']}/items/apple"

    before, document = scene.control, scene.store.get(path())
    scene.store.write({path(): None})
    assert summary(scene.trigger(SERVE)) == [(SERVE, "manual", "success")]
    assert scene.store.get(path()) == document
    assert scene.control["sequence"] == before["sequence"] + 1


def test_a_failed_check_fails_at_once_and_leaves_every_reader_on_the_previous_release(scene):
    def visible():
        tables = [table for dag in (SILVER, GOLD) for table in scene.project.units[dag].outlets]
        return [scene.rows(f"select * from {table} order by all") for table in (*tables, "marts.shelves")]

    before = visible(), scene.control
    scene.stock("gem,north,9999", "plum,south,1", file="bad.csv")
    runs = scene.trigger(INGEST)
    assert summary(runs) == [(INGEST, "manual", "success"), (SILVER, "asset_triggered", "failed")]
    tasks = scene.api.tasks(runs[1])
    assert (tasks["items"]["state"], tasks["items"]["try_number"]) == ("failed", 1)
    assert (tasks["shops"]["state"], tasks["release"]["state"]) == ("success", "upstream_failed")
    assert (visible(), scene.control) == before


def test_a_passing_fault_is_retried(scene):
    blocker = scene.root / "data/documents.sqlite"
    aside = blocker.rename(blocker.with_name("aside"))
    blocker.mkdir()
    scene.mark()
    run = scene.api.trigger(SERVE)
    scene.airflow.wait_until(lambda: scene.status(SERVE).state == "failed", "the first try to fail")
    blocker.rmdir()
    aside.rename(blocker)
    assert summary(scene.settle()) == [(SERVE, "manual", "success")]
    assert scene.api.tasks(run)["plan"]["try_number"] > 1


def test_a_burst_of_five_deliveries_ends_on_the_last(scene):
    scene.mark()
    for _ in range(5):
        price, release = scene.deliver(), scene.status(INGEST).release
        with suppress(TransientError):  # on SQLite, a run that is starting can make Airflow answer 500 once
            scene.api.trigger(INGEST, run_id := f"burst_{price}")
        if run_id not in {run["dag_run_id"] for run in scene.api.runs(INGEST)}:
            scene.api.trigger(INGEST, run_id)
        scene.airflow.wait_until(lambda release=release: scene.status(INGEST).release > release, "the delivery")
    runs = scene.settle()
    assert {run["state"] for run in runs} == {"success"}
    first_served = next(run for run in runs if run["dag_id"] == SERVE)
    second = [run for run in runs if run["dag_id"] == INGEST][1]
    assert second["start_date"] < first_served["end_date"], "the deliveries must overlap the chain"
    assert scene.served_price == price


def test_a_paused_dag_catches_up_on_its_sweep(scene):
    scene.api.set_paused(GOLD, True)
    before, price = scene.control, scene.deliver()
    assert [run["dag_id"] for run in scene.trigger(INGEST)] == [INGEST, SILVER]
    assert (scene.control, scene.status(GOLD).state) == (before, "stale")

    scene.mark()
    scene.set_sweep(GOLD, "0 * * * *")
    scene.api.set_paused(GOLD, False)
    scene.airflow.wait_until(scene.new_runs, "the sweep")
    assert summary(scene.settle())[0] == (GOLD, "scheduled", "success")
    assert scene.served_price == price
    scene.set_sweep(GOLD, NEVER)


def test_airflow_settings_are_applied_and_keep_a_password_from_the_ui(scene):
    body = {"connection_id": "lake", "conn_type": "postgres", "password": "typed"}
    scene.api.call("PATCH", "/connections/lake", json=body, params={"update_mask": "password"})
    scene.edit("airflow_settings.yaml", "pool_slot: 3", "pool_slot: 4")
    scene.api.apply(load_airflow_settings(scene.root))

    lake = scene.api.call("GET", "/connections/lake")
    assert [lake[each] for each in ("conn_type", "login", "port", "schema")] == ["postgres", "reader", 5433, "lake"]
    assert lake["password"]
    assert scene.api.call("GET", "/variables/team")["value"] == "markets"
    assert scene.api.call("GET", "/pools/headwater_transform")["slots"] == 4


def test_airflow_listens_on_loopback_alone_and_its_home_is_private(scene):
    sockets = [each for process in scene.airflow.processes._family() for each in listening(process)]
    assert {f"http://{each.laddr.ip}:{each.laddr.port}" for each in sockets} == {scene.api.url}
    assert (scene.root / "data/airflow/local").stat().st_mode & 0o077 == 0


def listening(process):
    try:
        return [each for each in process.net_connections() if each.status == psutil.CONN_LISTEN]
    except psutil.NoSuchProcess:
        return []
