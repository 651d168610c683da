"""A real scheduler and Google's real operator, with a client that runs each job's arguments as a process."""

import json
import os
import shutil
from collections import Counter
from pathlib import Path
from urllib.parse import quote

import pytest

from headwater.orchestration.gcp.bundle import write_bundle
from headwater.orchestration.gcp.composer import NOT_FOR_COMPOSER
from headwater.orchestration.local.private_airflow import local_airflow
from headwater.orchestration.rendering.dag_files import write_dags
from tests.backends import SERVERS
from tests.orchestration.scheduled import NEVER
from tests.standins.pubsub import subscription_stand_in
from tests.workspace import GOLD, INGEST, SERVE, SILVER

pytestmark = pytest.mark.cloud

LOCAL_SETTINGS = """
import sys

sys.path.append({tests!r})
if "scheduler" in sys.argv:
    import cloud_run

    cloud_run.install({folder!r})
    sys.modules.update(dict.fromkeys({not_installed!r}))
if "triggerer" in sys.argv:
    import pubsub

    pubsub.install({pubsub!r})
sys.path.pop()
"""
DEAR = """
/*
key: [item]
checks: [{expect: price < 1, severity: warning}]
*/
select item, price from silver.items
"""
AIRFLOWS_OWN = {"apache-airflow", "psutil", "rich", "sqlalchemy"}


@pytest.fixture
def subscription():
    with subscription_stand_in("projects/test/subscriptions/new-files") as subscription:
        yield subscription


@pytest.fixture
def shop(shop, bucket, bigquery, subscription, tmp_path_factory, monkeypatch):
    profile = shop.services.profile
    shop.use(
        folders={"inbox": f"{bucket}/inbox"},
        stage=f"{bucket}/stage",
        warehouse=profile.warehouse.model_dump(),
        analytics=bigquery,
        documents={"engine": "firestore"},
        cloud_run={"job": "headwater-step", "region": "europe-west1"},
        file_events={"subscription": "${SUBSCRIPTION}"},
    )
    shop.edit("headwater.yaml", '"retries": 3', '"retries": 1')
    shop.edit("headwater.yaml", '"retry_delay_seconds": 30', '"retry_delay_seconds": 1')
    for path in ("headwater.yaml", "include/sources/shop.yaml"):
        shop.edit(path, "0 * * * *", NEVER)
    shop.edit("headwater.yaml", "*/15 * * * *", NEVER)  # or the watch may start a run before the test does
    shop.write("include/sql/shop/silver/dear.sql", DEAR)
    monkeypatch.setenv("SUBSCRIPTION", "new-files")
    write_dags(shop.project)

    monkeypatch.setenv("AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT", "google-cloud-platform://")
    monkeypatch.setenv("FIRESTORE_DATABASE", "not-the-default")  # which only Airflow is given
    variables = {name: value for name, value in os.environ.items() if name.endswith(("_EMULATOR_HOST", "_WAREHOUSE"))}
    job = {
        "name": "projects/test/locations/europe-west1/jobs/headwater-step",
        "env": variables | {"NO_GCE_CHECK": "true"},
    }
    shop.image = tmp_path_factory.mktemp("image")
    shutil.copytree(write_bundle(shop.project) / "headwater", shop.image / "headwater")
    shop.write("data/job.json", json.dumps(job | {"image": str(shop.image)}))
    settings = LOCAL_SETTINGS.format(
        tests=str(Path(__file__).parents[1] / "standins"),
        folder=str(shop.root / "data"),
        not_installed=[each.replace("-", "_") for each in NOT_FOR_COMPOSER - AIRFLOWS_OWN],
        pubsub=subscription.address,
    )
    shop.write("data/airflow/local/config/airflow_local_settings.py", settings)
    return shop


@pytest.mark.parametrize("engine", SERVERS)
def test_the_chain_runs_as_jobs_and_leaks_no_secret(shop, subscription):
    log = shop.write("data/executions.jsonl", b"")
    inbox = shop.services.folder(shop.services.profile.folders["inbox"])

    def trigger(dag, **form):
        return after(lambda: api.trigger(dag, **form))

    def notify(name):
        before = len(api.runs(INGEST))
        subscription.notify(name)
        airflow.wait_until(lambda: len(api.runs(INGEST)) > before, "the message to wake the source", seconds=120)

    def after(start):
        """The runs that follow, and the tasks that started a job."""
        runs, executions = len(api.runs()), len(log.read_text().splitlines())
        start()
        airflow.wait_until(api.is_quiet, "the runs to end", seconds=900)
        requests = [json.loads(line)["request"] for line in log.read_text().splitlines()[executions:]]
        followed = api.runs()[runs:]
        return followed, sorted(tuple(each["overrides"]["container_overrides"][0]["args"][1:3]) for each in requests)

    with local_airflow(shop.project, "local") as airflow:
        api = airflow.api
        inbox.write("items/a.csv", b"item,shop,price\napple,north,1")
        runs, jobs = after(lambda: notify("inbox/items/a.csv"))
        assert (runs[0]["run_type"], subscription.unacknowledged) == ("asset_triggered", set())
        assert [(each["dag_id"], each["state"]) for each in runs] == [
            (dag, "success") for dag in (INGEST, SILVER, GOLD, SERVE)
        ]
        assert Counter(dag for dag, _ in jobs) == {INGEST: 1, SILVER: 1, GOLD: 1, SERVE: 2}
        paid = "select unit, task from metrics.costs where service = 'cloud_run' and container_seconds > 0.1"
        assert sorted(shop.rows(paid)) == jobs
        assert {each["state"] for each in api.tasks(runs[1]).values()} == {"success"}
        assert "has run this too" in task_logs(shop, SILVER, "dear")
        assert "check 'price < 1' failed on 1 row" in task_logs(shop, SILVER, "dear")
        assert shop.served_shops() == {"north": {"apple": 1}}
        events = {each["name"]: each["extra"] for each in api.listing("/assets/events", "asset_events")}
        assert events["serving_control/current"]["publish_id"] == shop.control["publish_id"]

        # A message about no file of its own wakes the source, which starts no job.
        runs, jobs = after(lambda: notify("inbox/elsewhere.csv"))
        assert ([(each["dag_id"], each["state"]) for each in runs], jobs) == ([(INGEST, "success")], [])

        # Only a job can look at new files, so it is the job that says what a backfill would do.
        inbox.write("items/b.csv", b"item,shop,price\napple,north,1\n")
        runs, jobs = trigger(INGEST, action="backfill", dry_run=True, **{"from": "2020-01-01", "to": "2999-12-31"})
        assert (jobs, "items/b.csv" in task_logs(shop, INGEST, "fetch")) == ([(INGEST, "fetch")], True)

        # Gold is woken, has nothing to do, and starts no job.
        runs, jobs = trigger(SILVER)
        assert ([each["dag_id"] for each in runs], len(jobs)) == ([SILVER, GOLD], 1)

        # A run is stopped while its last job is starting. That is cancelled, and could not publish if it came too late.
        shop.write("data/slow_update_control_document", b"")
        control, run = shop.control, api.trigger(SERVE)
        airflow.wait_until((shop.root / "data/starting.json").exists, "the last job")
        api.call("PATCH", f"/dags/{SERVE}/dagRuns/{quote(run['dag_run_id'])}", json={"state": "failed"})
        fenced = "select 1 from ledger.steps where task = 'update_control_document' and try_number = 2"
        airflow.wait_until(lambda: shop.rows(fenced), "the task to be stopped", seconds=60)
        airflow.wait_until((shop.root / "data/cancelled").exists, "the job to be cancelled", seconds=60)
        late = shop.command(*json.loads((shop.root / "data/starting.json").read_text()))
        assert ((shop.root / "data/cancelled").read_text(), shop.control) == ("executions/slow", control)
        assert "try 1 of update_control_document was replaced" in late.stderr
        shop.remove("data/slow_update_control_document")

        # A job that is killed for its memory is not tried again.
        shop.write("data/large_update_control_document", b"")
        runs, jobs = trigger(SERVE)
        assert api.tasks(runs[-1])["update_control_document"]["try_number"] == 1
        assert "ran out of memory, and was killed" in task_logs(shop, SERVE, "update_control_document")
        shop.remove("data/large_update_control_document")

        # A data error in a job fails the task at once, with the job's message.
        inbox.write("items/c.csv", b"item,shop,price\napple,north,5000")
        runs, jobs = trigger(INGEST)
        states = {name: (each["state"], each["try_number"]) for name, each in api.tasks(runs[-1]).items()}
        assert (states["items"], states["shops"], states["dear"][0]) == (
            ("failed", 1),
            ("success", 1),
            "upstream_failed",
        )
        assert "check 'price < 1000' failed" in task_logs(shop, SILVER, "items")

        # Another Headwater needs another image, and an edit of the project does not.
        shop.edit("include/sql/shop/silver/items.sql", "< 1000", "< 9000")
        (shop.image / "headwater/newer.py").touch()
        runs, jobs = trigger(SILVER)
        assert runs[-1]["state"] == "failed"
        assert "Deploy with a new image" in task_logs(shop, SILVER, "items")
        assert shop.rows("select price from silver.items") == [(1,)]
        (shop.image / "headwater/newer.py").unlink()
        trigger(SILVER)
        assert shop.served_shops() == {"north": {"apple": 5000}}

        xcoms = api.listing("/dags/~/dagRuns/~/taskInstances/~/xcomEntries", "xcom_entries")
        assert xcoms
        assert "return_value" not in {each["key"] for each in xcoms}

    # Airflow's database, with its XComs and events, all its logs, and each job's overrides and output.
    password = json.loads(os.environ["AIRFLOW_CONN_HEADWATER_WAREHOUSE"])["password"]
    files = [log, *(each for each in (shop.root / "data/airflow").rglob("*") if each.is_file())]
    assert len(files) > 30
    for secret in (password, quote(password, safe="")):
        assert [each for each in files if secret.encode() in each.read_bytes()] == []
    assert shop.rows("select * from ledger.reports where task not like '%update_control_document%'") == []


def task_logs(workspace, dag, task):
    return "".join(
        each.read_text() for each in workspace.root.glob(f"data/airflow/local/logs/dag_id={dag}/*/task_id={task}/*")
    )
