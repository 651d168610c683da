"""A real scheduler and the real KubernetesPodOperator, against a stand-in for Kubernetes' API."""

import json
import os
import shutil
from pathlib import Path
from urllib.parse import quote

import pytest

from headwater.orchestration.environment import PROJECT_FILES
from headwater.orchestration.gcp.bundle import write_bundle
from headwater.orchestration.launch import JobRequest
from headwater.orchestration.local.private_airflow import local_airflow
from headwater.orchestration.pods import PodLaunch
from headwater.orchestration.rendering.dag_files import write_dags
from headwater.running.job_code import upload_project
from headwater.stores.connections import parse_connection
from tests.cloud.test_cloud_run import task_logs
from tests.dbt.conftest import DBT, UNIT
from tests.orchestration.scheduled import NEVER
from tests.standins.kubernetes_api import kubernetes_stand_in
from tests.workspace import GOLD, INGEST, SERVE, SILVER

pytestmark = [pytest.mark.cloud, pytest.mark.parametrize("engine", ["postgres"])]


@pytest.fixture
def cluster(shop, bucket, tmp_path_factory, monkeypatch):
    """The shop's gold is built by dbt, which only the pods have."""
    shop.use(
        folders={"inbox": f"{bucket}/inbox"},
        stage=f"{bucket}/stage",
        kubernetes={"image": "step:1", "namespace": "data", "secret": "headwater"},
    )
    for path in ("headwater.yaml", "include/sources/shop.yaml"):
        shop.edit(path, "0 * * * *", NEVER)
    for old, new in (("*/15 * * * *", NEVER), ('"retry_delay_seconds": 30', '"retry_delay_seconds": 1')):
        shop.edit("headwater.yaml", old, new)
    shop.remove("include/sql/shop/gold")
    shutil.copytree(Path(__file__).parents[1] / "dbt/shop", shop.root / "include/dbt/shop")
    shop.write("include/dbt/shop.yaml", f"{UNIT}    targets: {{local: postgres}}")
    write_dags(shop.project)

    image = tmp_path_factory.mktemp("image")
    shutil.copytree(write_bundle(shop.project) / "headwater", image / "headwater")
    secret = {name: value for name, value in os.environ.items() if name.endswith(("_EMULATOR_HOST", "_WAREHOUSE"))}
    secret |= {"NO_GCE_CHECK": "true", "DBT": str(DBT), **dbt_login()}
    with kubernetes_stand_in("data", {"step:1": image}, {"headwater": secret}) as cluster:
        monkeypatch.setenv("AIRFLOW_CONN_KUBERNETES_DEFAULT", cluster.connection)
        yield cluster


def dbt_login():
    server = parse_connection(os.environ["AIRFLOW_CONN_HEADWATER_WAREHOUSE"])
    return {
        "PGHOST": server.host,
        "PGPORT": str(server.port),
        "PGUSER": server.login,
        "PGPASSWORD": server.password,
        "PGDATABASE": server.schema,
    }


def test_the_chain_runs_as_pods_with_a_retry_a_pod_out_of_memory_and_a_stopped_task(shop, cluster):
    inbox = shop.services.folder(shop.services.profile.folders["inbox"])

    def tries(run):
        return {name: (each["state"], each["try_number"]) for name, each in api.tasks(run).items()}

    def pods():
        return [
            (*pod["spec"]["containers"][0]["args"][1:3], pod["metadata"]["labels"]["try_number"])
            for pod in cluster.created
        ]

    with local_airflow(shop.project, "local") as airflow:
        api = airflow.api
        inbox.write("items/a.csv", b"item,shop,price\napple,north,1")
        cluster.fates["fetch"] = "Error"
        api.trigger(INGEST)
        airflow.wait_until(lambda: shop.control and api.is_quiet(), "the publication", seconds=600)
        assert (shop.served_shops(), cluster.pods) == ({"north": {"apple": 1}}, {})
        assert pods()[:2] == [(INGEST, "fetch", "1"), (INGEST, "fetch", "2")]
        assert (GOLD, "dbt_build", "1") in pods()
        assert "dbt passed" in task_logs(shop, GOLD, "dbt_build")
        assert shop.rows("select count(*) from metrics.costs where service = 'kubernetes'") == [(len(pods()),)]

        cluster.fates |= dict.fromkeys(["items", "shops"], "OOMKilled")
        run = api.trigger(SILVER)
        airflow.wait_until(api.is_quiet, "the run to fail")
        assert tries(run)["items"] == ("failed", 1)
        assert "ran out of memory, and was killed. Raise `memory`" in task_logs(shop, SILVER, "items")

        cluster.fates["build_marts"] = "Running"
        control, run = shop.control, api.trigger(SERVE)
        airflow.wait_until(lambda: cluster.pods, "the pod")
        [(name, pod)] = cluster.pods.items()
        api.call("PATCH", f"/dags/{SERVE}/dagRuns/{quote(run['dag_run_id'])}", json={"state": "failed"})
        fenced = "select 1 from ledger.reports where task like 'stop of build_marts%'"
        airflow.wait_until(lambda: name in cluster.deleted and shop.rows(fenced), "the pod to be deleted", seconds=60)
        code, output = cluster.execute(pod["spec"]["containers"][0])
        assert (code, "was replaced" in output, shop.control) == (1, True, control)
    assert dbt_login()["PGPASSWORD"] not in json.dumps(cluster.created)


def test_what_a_user_types_into_a_form_is_not_expanded_by_kubernetes(shop, cluster):
    asked = ["sql", "select '$(PGPASSWORD) $$'", "--format=csv"]
    variables = {PROJECT_FILES: upload_project(shop.services)}
    operator = PodLaunch(
        shop.services.profile.kubernetes, JobRequest(INGEST, "fetch", asked, variables, None)
    )._operator
    container = {
        "image": "step:1",
        "args": operator.arguments,
        "env": [{"name": name, "value": value} for name, value in operator.env_vars.items()],
        "envFrom": [{"secretRef": {"name": "headwater"}}],
    }
    assert cluster.execute(container)[1].splitlines()[1] == "$(PGPASSWORD) $$"
