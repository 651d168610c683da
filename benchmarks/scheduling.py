"""One new day under a real Airflow, from the trigger to the control document, with the tasks linked in three ways."""

import json
import shutil
import time
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

from benchmarks.market import NEW_DAYS, deliver
from benchmarks.timing import headwater
from headwater.orchestration.local.private_airflow import LocalAirflow, local_airflow
from headwater.project.loading import load_project
from headwater.serve.store import DocumentStore
from headwater.serve.stores import open_documents
from headwater.stores.profile import services_for

CHAIN = ("ingest_stoxx_files", "transform_stoxx_silver", "transform_stoxx_gold", "serve_stoxx")
SENSED = tuple(f"sensed_{name}" for name in CHAIN)
LINKS = {"assets": (CHAIN, CHAIN[:1]), "one_dag": (("one_dag",),) * 2, "sensors": (SENSED, SENSED)}
"""The DAGs that are unpaused, and those that are triggered."""


def measure(root: Path) -> dict[str, float]:
    """The median seconds of each, over three days."""
    headwater(root, "run")
    project = load_project(root)
    units = {name: {"pool": project.units[name].pool, "tasks": project.units[name].tasks} for name in CHAIN}
    (root / "dags/other").mkdir()
    (root / "dags/other/other_dags.json").write_text(json.dumps(units), "utf-8")
    shutil.copy(Path(__file__).with_name("other_dags.py"), root / "dags/other")

    store, days, seconds = open_documents(services_for(project, "local")), iter(NEW_DAYS), {}
    # Each sensor holds a slot while it waits, so there are three more than usual.
    with local_airflow(project, "local", is_offline=True, starts_paused=True, slots=6) as airflow:
        airflow.wait_until(lambda: SENSED[-1] in airflow.api.dags(), "Airflow to read the other DAGs")
        for link, (awake, triggered) in LINKS.items():
            for name in awake:
                airflow.api.set_paused(name, False)
            if link == "assets":  # each starts the run that its cron last asked for
                airflow.wait_until(lambda: all(map(airflow.api.runs, CHAIN)), "the first sweeps")
            times = []
            for _ in range(3):
                airflow.wait_until(airflow.api.is_quiet, "the runs to end")
                deliver(root, next(days))
                times.append(_to_control_document(airflow, store, triggered))
            airflow.wait_until(airflow.api.is_quiet, "the runs to end")
            for name in awake:
                airflow.api.set_paused(name, True)
            seconds[link] = median(times)
    return seconds


def _to_control_document(airflow: LocalAirflow, store: DocumentStore, dags: tuple[str, ...]) -> float:
    before, started = store.get("serving_control/current"), time.perf_counter()
    run = {"logical_date": datetime.now(UTC).isoformat(), "conf": {"force": False}}
    for name in dags:
        airflow.api.call("POST", f"/dags/{name}/dagRuns", json=run)
    airflow.wait_until(lambda: store.get("serving_control/current") != before, "the control document", seconds=600)
    return time.perf_counter() - started
