"""The shipped DAGs under a real scheduler. The tests share one Airflow, and each leaves it quiet and fresh."""

import itertools

import psutil
import pytest

from headwater.project.declarations.airflow_settings import load_airflow_settings
from tests.market.market import Market
from tests.orchestration.scheduled import NEVER, Scheduled, summary

pytestmark = pytest.mark.airflow

FILES, SILVER, GOLD, SERVE = "ingest_stoxx_files", "transform_stoxx_silver", "transform_stoxx_gold", "serve_stoxx"
SETTINGS = """
  connections:
    - {conn_id: lake, conn_uri: "postgresql://reader@127.0.0.1:5433/lake?sslmode=require"}
  variables:
    - {variable_name: team, variable_value: markets}
"""


class Scene(Market, Scheduled):
    """One index of one share, whose level is its last close."""

    closes = itertools.count(101)

    def deliver(self):
        close = next(self.closes)
        self.drop("prices/ACME.csv", f"date,close\n2024-01-02,100\n2024-01-03,{close}")
        return pytest.approx(close)

    @property
    def served_level(self):
        return self.store.get("stoxx_indices/solo")["level"]


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    scene = Scene(tmp_path_factory.mktemp("scheduler"))
    scene.edit("headwater.yaml", "0 * * * *", NEVER)
    scene.edit("headwater.yaml", "*/15 * * * *", NEVER)
    scene.edit("headwater.yaml", "retry_delay_seconds: 30", "retry_delay_seconds: 1")
    scene.edit("include/sources/stoxx_files.yaml", "15 * * * *", NEVER)
    scene.edit("include/sources/stoxx_indices.yaml", "10 * * * *", NEVER)
    scene.edit("include/sources/stoxx_yahoo.yaml", "45 9,17,21 * * 1-5", NEVER)
    scene.edit("include/sql/stoxx/silver/prices.sql", "expect: close > 0", "expect: close < 5000")
    scene.edit("airflow_settings.yaml", "  connections: []\n", "")
    scene.edit("airflow_settings.yaml", "  variables: []\n", SETTINGS)
    scene.define("solo", ["ACME"], weighting="price")
    scene.deliver()
    scene.run()
    with scene.under_airflow():
        yield scene


def test_one_new_file_runs_each_layer_in_turn_and_changes_the_control_document_once(scene):
    before, level = scene.control, scene.deliver()
    runs = scene.trigger(FILES)
    assert summary(runs) == [
        (FILES, "manual", "success"),
        *((dag, "asset_triggered", "success") for dag in (SILVER, GOLD, SERVE)),
    ]
    for earlier, later in itertools.pairwise(runs):
        assert scene.api.tasks(earlier)["release"]["end_date"] <= scene.api.tasks(later)["plan"]["start_date"]
    assert scene.served_level == level
    assert scene.control["sequence"] == before["sequence"] + 1
    assert scene.control["previous_publish_id"] == before["publish_id"]

    events = {each["name"]: each["extra"] for each in scene.api.listing("/assets/events", "asset_events")}
    assert events["serving_control/current"]["publish_id"] == scene.control["publish_id"]
    assert events["silver.prices"]["location"].endswith("warehouse.duckdb#silver.prices")


def test_the_same_file_again_wakes_nothing(scene):
    before = scene.control
    scene.drop("prices/ACME.csv", (scene.root / "data/inbox/prices/ACME.csv").read_bytes())
    [run] = scene.trigger(FILES)
    assert set(scene.states(run).values()) == {"skipped"}
    assert scene.control == before


@pytest.mark.parametrize(("dag", "follower"), [(SILVER, GOLD), (GOLD, SERVE)])
def test_a_manual_transform_run_rebuilds_its_layer_and_wakes_what_follows(scene, dag, follower):
    before, release = scene.control, scene.status(dag).release
    runs = scene.trigger(dag)
    assert summary(runs) == [(dag, "manual", "success"), (follower, "asset_triggered", "success")]
    assert set(scene.states(runs[0]).values()) == {"success"}
    assert "1 row, unchanged" in scene.log(runs[0], "indices", 1)
    assert scene.status(dag).release == release + 1
    assert set(scene.states(runs[1]).values()) == {"skipped"}
    assert scene.control == before


def test_a_manual_run_carries_edited_sql_to_the_documents_and_a_cleared_task_changes_nothing(scene):
    scene.edit("include/sql/stoxx/gold/constituents.sql", "coalesce(s.country, 'Unknown')", "'Atlantis'")
    runs = scene.trigger(GOLD)
    assert scene.store.get("stoxx_indices/solo")["country_weights"][0]["country"] == "Atlantis"

    before = scene.rows("select * from ledger.tables"), scene.rows("select * from gold.constituents")
    scene.clear(runs[0], "constituents")
    task = scene.api.tasks(runs[0])["constituents"]
    assert (task["state"], task["try_number"]) == ("failed", 2)
    assert "Rerun the whole DAG" in scene.log(runs[0], "constituents", 2)
    assert (scene.rows("select * from ledger.tables"), scene.rows("select * from gold.constituents")) == before


def test_a_manual_serving_run_restores_a_deleted_document(scene):
    def path():
        return f"stoxx_indices/solo/snapshots/{scene.store.get('stoxx_indices/solo')['snapshot']}/constituents/ACME"

    before, document = scene.control, scene.store.get(path())
    scene.store.write({path(): None})
    assert summary(scene.trigger(SERVE)) == [(SERVE, "manual", "success")]
    assert scene.store.get(path()) == document
    assert scene.control["sequence"] == before["sequence"] + 1


def test_a_failed_check_fails_at_once_and_leaves_every_reader_on_the_previous_release(scene):
    def visible():
        tables = [table for dag in (SILVER, GOLD) for table in scene.project.units[dag].outlets]
        return [scene.rows(f"select * from {table} order by all") for table in (*tables, "marts.index_history")]

    before = visible(), scene.control
    scene.drop("prices/bad.csv", "symbol,date,close\nACME,2024-01-03,9999\nOTHER,2024-01-03,1")
    runs = scene.trigger(FILES)
    assert summary(runs) == [(FILES, "manual", "success"), (SILVER, "asset_triggered", "failed")]
    tasks = scene.api.tasks(runs[1])
    assert (tasks["prices"]["state"], tasks["prices"]["try_number"]) == ("failed", 1)
    assert (tasks["securities"]["state"], tasks["release"]["state"]) == ("success", "upstream_failed")
    assert (visible(), scene.control) == before

    scene.deliver()
    scene.run()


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
        level, release = scene.deliver(), scene.status(FILES).release
        scene.api.trigger(FILES)
        scene.airflow.wait_until(lambda release=release: scene.status(FILES).release > release, "the delivery")
    runs = scene.settle()
    assert {run["state"] for run in runs} == {"success"}
    first_served = next(run for run in runs if run["dag_id"] == SERVE)
    second = [run for run in runs if run["dag_id"] == FILES][1]
    assert second["start_date"] < first_served["end_date"], "the deliveries must overlap the chain"
    assert scene.served_level == level


def test_a_paused_dag_catches_up_on_its_sweep(scene):
    scene.api.set_paused(GOLD, True)
    before, level = scene.control, scene.deliver()
    assert [run["dag_id"] for run in scene.trigger(FILES)] == [FILES, SILVER]
    assert (scene.control, scene.status(GOLD).state) == (before, "stale")

    scene.mark()
    scene.set_sweep(GOLD, "0 * * * *")
    scene.api.set_paused(GOLD, False)
    scene.airflow.wait_until(scene.new_runs, "the sweep")
    assert summary(scene.settle())[0] == (GOLD, "scheduled", "success")
    assert scene.served_level == level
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
