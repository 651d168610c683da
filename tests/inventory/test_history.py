import json

import pytest

from headwater.errors import UsageError
from headwater.inventory.history import history_of
from headwater.inventory.links import Edge
from headwater.inventory.values import Place
from headwater.orchestration.local.past_runs import past_runs
from tests.standins.web import Reply
from tests.workspace import Workspace

GRAPH = {"begin": ["wait"], "wait": []}


def span(start, end):
    return {"start_date": f"2024-01-01T00:{start:02}:00+00:00", "end_date": f"2024-01-01T00:{end:02}:00Z"}


def task(name, start, end, operator="BashOperator", try_number=1):
    return {"task_id": name, "operator": operator, "try_number": try_number, **span(start, end)}


def run(dag, *tasks, state="success"):
    return {"dag_id": dag, "state": state, **span(0, 50)}, tasks


def test_waits_side_by_side_count_once_and_the_critical_path_goes_by_minutes_of_work():
    links = [("slow", "sum"), ("quick", "mid"), ("mid", "sum")]
    edges = [Edge(*ends, "sensor", "wait", Place("a.py", 1)) for ends in links]
    waits = task("group.wait", 0, 20, "OurOwnWait"), task("file", 10, 30, "FileSensor")
    runs = [
        run("slow", task("a", 0, 20, try_number=2)),
        run("slow", task("a", 0, 1), state="failed"),
        run("quick", task("a", 0, 2)),
        run("mid", task("a", 0, 2)),
        run("sum", *waits, task("add", 30, 35)),
        run("flaky", task("a", 0, 1), state="failed"),
    ]
    history = history_of(runs, edges, days=2)
    slow, total = history.dags["slow"], history.dags["sum"]
    assert (slow.run_count, slow.failed_run_count, slow.retried_run_count, slow.work_minutes) == (2, 1, 1, 20)
    assert (total.minutes, total.sensor_minutes, total.work_minutes) == (50, 30, 25)
    assert (history.critical_path, history.critical_path_minutes) == (["slow", "sum"], 45)
    assert [(each.dags, each.sensor_minutes_a_day) for each in history.domains] == [
        (["mid", "quick", "slow", "sum"], 15),
        (["flaky"], 0),
    ]


def test_airflow_2_is_read_page_by_page_and_its_rescheduled_sensors_waited_from_when_they_were_ready(site, monkeypatch):
    runs = [run("a")[0] | {"dag_run_id": f"run/{at}"} for at in range(101)]

    def answer(request):
        if not request.path.startswith("/api/v1/"):
            return Reply(status=404)
        if request.headers["Authorization"] != "Basic bWU6c2VjcmV0":
            return Reply(status=401)
        at = int(request.query.get("offset", 0))
        if request.path.endswith("/dagRuns"):
            return {"dag_runs": runs[at : at + 100], "total_entries": len(runs)}
        if request.path.endswith("/tasks"):
            return {"tasks": [{"task_id": name, "downstream_task_ids": after} for name, after in GRAPH.items()]}
        return {"task_instances": [task("begin", 0, 5), task("wait", 44, 45, "FileSensor")], "total_entries": 2}

    site.answer = answer
    monkeypatch.setenv("HEADWATER_INVENTORY_USER", "me")
    monkeypatch.setenv("HEADWATER_INVENTORY_PASSWORD", "secret")
    figures = history_of(past_runs(site.url, 7), [], 7).dags["a"]
    assert (figures.run_count, figures.sensor_minutes) == (101, 40)
    assert "/api/v1/dags/a/dagRuns/run%2F100/taskInstances" in [each.path for each in site.requests]
    monkeypatch.setenv("HEADWATER_INVENTORY_PASSWORD", "wrong")
    with pytest.raises(UsageError, match="refused the login"):
        past_runs(site.url, 7)


def test_two_inventories_are_compared(tmp_path):
    folder = Workspace(tmp_path)
    start = "from airflow.sdk import DAG\nfrom airflow.sensors import ExternalTaskSensor\nDAG('a')\nwith DAG('b'):\n"
    folder.write("old/dags.py", f"{start} ExternalTaskSensor(task_id='wait', external_dag_id='a')")
    folder.write("new/dags.py", f"{start} DAG('c')")
    folder.write("old.json", folder.command("inventory", "old", "--format", "json").stdout)
    done = folder.command("inventory", "new", "--compare", "old.json", "--format", "json")
    measures = {each["measure"]: (each["before"], each["after"]) for each in json.loads(done.stdout)}
    assert (measures["DAGs"], measures["links by sensor"], "New: c" in done.stderr) == ((2, 3), (1, 0), True)
    refused = folder.command("inventory", "old.json", "--compare", "headwater.yaml")
    assert (refused.returncode, "headwater.yaml cannot be compared" in refused.stderr) == (2, True)
