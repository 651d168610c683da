"""Reads the finished runs of any Airflow 2 or 3, through its REST API. It changes nothing there."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

from headwater.errors import UsageError
from headwater.orchestration.local.api import AirflowApi, Record

_USER, _PASSWORD, _TOKEN = (f"HEADWATER_INVENTORY_{each}" for each in ("USER", "PASSWORD", "TOKEN"))
_SIDE_BY_SIDE = 4


def past_runs(url: str, days: int) -> list[tuple[Record, list[Record]]]:
    """Returns each run that ended in those days, with its tasks."""
    user, password, token = (os.environ.get(each, "") for each in (_USER, _PASSWORD, _TOKEN))
    if not token and not (user and password):
        raise UsageError(f"set {_USER} and {_PASSWORD}, or {_TOKEN}, to a login that may view the DAGs.")
    if not re.fullmatch(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/\S*)?", url):
        raise UsageError("give Airflow's address like https://airflow.example.com:8080.")
    now = datetime.now(UTC)
    window = {"end_date_gte": (now - timedelta(days=days)).isoformat(), "end_date_lte": now.isoformat()}
    with closing(AirflowApi(url, user, password, token or None)) as api:
        if not _answers(api):
            api.use_airflow_2()
            if not _answers(api):
                raise UsageError(f"{url} has no REST API of Airflow 2 or 3. Give the address of its UI.")
        runs = api.runs(state=["success", "failed"], **window)
        with ThreadPoolExecutor(_SIDE_BY_SIDE) as threads:
            found = list(zip(runs, threads.map(api.task_instances, runs), strict=True))
        if api.version == 1:
            _note_when_ready(api, found)
        return found


def _note_when_ready(api: AirflowApi, runs: list[tuple[Record, list[Record]]]) -> None:
    """Airflow 2 gives a rescheduled sensor the start of its last poke. It has waited since those before it ended."""
    graphs = {dag: api.call("GET", f"/dags/{dag}/tasks", tolerate=404) for dag in {run["dag_id"] for run, _ in runs}}
    for run, tasks in runs:
        downstream = {
            each["task_id"]: each["downstream_task_ids"] for each in (graphs[run["dag_id"]] or {}).get("tasks", ())
        }
        for task in (each for each in tasks if each["task_id"] in downstream and each["try_number"]):
            ends = (each["end_date"] for each in tasks if task["task_id"] in downstream.get(each["task_id"], ()))
            task["ready_at"] = max(filter(None, [run["start_date"], *ends]), key=datetime.fromisoformat, default=None)


def _answers(api: AirflowApi) -> bool:
    try:
        return api.call("GET", "/version", tolerate=404) is not None
    except ValueError:  # some other page
        return False
