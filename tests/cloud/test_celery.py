"""The shipped DAGs on CeleryExecutor, with Redis, PostgreSQL and two workers."""

import json
from urllib.parse import quote

import pytest

from headwater.orchestration.local import private_airflow
from headwater.orchestration.rendering.dag_files import write_dags
from tests.backends import scratch_database, warehouse_on
from tests.market.market import Market
from tests.orchestration.scheduled import NEVER
from tests.standins import servers

pytestmark = pytest.mark.cloud


def test_two_workers_share_the_chain(tmp_path, request, monkeypatch, firestore):
    market = Market(tmp_path)
    market.define("solo", ["ACME"], weighting="price")
    market.drop("prices/ACME.csv", "date,close\n2024-01-02,100\n2024-01-03,107")
    with (
        servers.redis() as broker,
        scratch_database("postgres", request, monkeypatch) as metadata,
        warehouse_on("postgres", request, monkeypatch) as warehouse,
    ):
        market.use(warehouse=warehouse, documents={"engine": "firestore"})
        market.edit("headwater.yaml", "*/15 * * * *", NEVER)  # or the watch may start a run before its Asset does
        market.run("ingest_stoxx_indices")
        write_dags(market.project)

        parts = json.loads(metadata)
        uri = "postgresql+psycopg://{login}:{password}@{host}:{port}/{schema}".format(
            **parts | {"password": quote(parts["password"], safe="")}
        )
        scaled_out = {
            "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": uri,
            "AIRFLOW__CELERY__BROKER_URL": broker,
            "AIRFLOW__CELERY__RESULT_BACKEND": broker,
        }
        environment = private_airflow._environment
        monkeypatch.setattr(private_airflow, "_environment", lambda *arguments: environment(*arguments) | scaled_out)

        with private_airflow.local_airflow(market.project, "local", is_offline=True) as airflow:
            for name in ("one", "two"):
                options = ("--concurrency=1", "--skip-serve-logs", f"--celery-hostname={name}", f"--pid={name}.pid")
                airflow.processes.start(name, "-m", "airflow", "celery", "worker", *options)
            airflow.wait_until(lambda: market.control and airflow.api.is_quiet(), "the publication", seconds=900)
            runs = airflow.api.runs()

        assert {each["state"] for each in runs} == {"success"}
        woken = {each["dag_id"] for each in runs if each["run_type"] == "asset_triggered"}
        assert woken == {"transform_stoxx_silver", "transform_stoxx_gold", "serve_stoxx"}
        assert market.store.get("stoxx_indices/solo")["level"] == pytest.approx(107)
        for name in ("one", "two"):
            assert (tmp_path / f"data/airflow/local/{name}.log").read_text().count("succeeded in") > 5
