"""What an Airflow's past runs say of its DAGs: where they fail and wait, and which to move first."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import median
from typing import Any

from headwater.inventory.links import Edge, heaviest_chain

Record = Mapping[str, Any]
"""As Airflow's REST API gives it. A task may also have `ready_at`, from which it could have started."""
Run = tuple[Record, Collection[Record]]
"""A finished run, and its tasks."""


@dataclass(frozen=True)
class DagFigures:
    run_count: int
    failed_run_count: int
    retried_run_count: int
    """Of the runs in which a task was tried again."""
    minutes: float
    """The median run, of those that passed if any did. So are the next two."""
    sensor_minutes: float
    work_minutes: float
    """While a task ran that does not wait for another DAG."""
    total_sensor_minutes: float


@dataclass(frozen=True)
class Domain:
    """DAGs that are linked, and so move together."""

    dags: list[str]
    sensor_minutes_a_day: float
    failed_run_count: int


@dataclass(frozen=True)
class History:
    days: int
    dags: dict[str, DagFigures]
    critical_path: list[str]
    critical_path_minutes: float
    domains: list[Domain]
    """The one with most to gain first."""


def history_of(runs: Iterable[Run], edges: Sequence[Edge], days: int) -> History:
    by_dag: defaultdict[str, list[Run]] = defaultdict(list)
    for run, tasks in runs:
        if run["start_date"] and run["end_date"]:  # one that was marked by hand never ran
            by_dag[run["dag_id"]].append((run, tasks))
    dags = {name: _figures(by_dag[name], name, edges) for name in sorted(by_dag)}
    path = heaviest_chain(edges, {name: each.work_minutes for name, each in dags.items()})
    domains = [
        Domain(
            group,
            round(sum(dags[name].total_sensor_minutes for name in group if name in dags) / days, 2),
            sum(dags[name].failed_run_count for name in group if name in dags),
        )
        for group in _linked_groups(dags, edges)
    ]
    domains.sort(key=lambda each: (-each.sensor_minutes_a_day, -each.failed_run_count, each.dags))
    return History(days, dags, path, round(sum(dags[name].work_minutes for name in path if name in dags), 2), domains)


def _figures(runs: list[Run], dag: str, edges: Sequence[Edge]) -> DagFigures:
    """The code knows a task by its own id, and Airflow with those of its groups in front."""
    sensors = {each.via for each in edges if each.kind == "sensor" and each.downstream == dag}
    triggers = {each.via for each in edges if each.kind == "trigger" and each.upstream == dag}

    def is_among(task: Record, ids: set[str]) -> bool:
        return not ids.isdisjoint((task["task_id"], task["task_id"].rpartition(".")[2]))

    def is_sensor(task: Record) -> bool:
        return "Sensor" in (task["operator"] or "") or is_among(task, sensors)

    def is_work(task: Record) -> bool:
        is_link = (task["operator"] or "").startswith(("ExternalTaskSensor", "TriggerDagRun"))
        return not is_link and not is_among(task, sensors | triggers)

    def waited(tasks: Collection[Record]) -> float:
        return _minutes(
            {**each, "start_date": each.get("ready_at") or each["start_date"]} for each in filter(is_sensor, tasks)
        )

    usual = [each for each in runs if each[0]["state"] == "success"] or runs
    return DagFigures(
        run_count=len(runs),
        failed_run_count=sum(run["state"] == "failed" for run, _ in runs),
        retried_run_count=sum(any(task["try_number"] > 1 for task in tasks) for _, tasks in runs),
        minutes=round(median(_minutes([run]) for run, _ in usual), 2),
        sensor_minutes=round(median(waited(tasks) for _, tasks in usual), 2),
        work_minutes=round(median(_minutes(filter(is_work, tasks)) for _, tasks in usual), 2),
        total_sensor_minutes=round(sum(waited(tasks) for _, tasks in runs), 2),
    )


def _minutes(records: Iterable[Record]) -> float:
    """Returns the minutes during which any of them ran."""
    spans = sorted(
        (datetime.fromisoformat(each["start_date"]).timestamp(), datetime.fromisoformat(each["end_date"]).timestamp())
        for each in records
        if each["start_date"] and each["end_date"]
    )
    seconds, reached = 0.0, 0.0
    for start, end in spans:
        seconds += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return seconds / 60


def _linked_groups(dags: Collection[str], edges: Sequence[Edge]) -> list[list[str]]:
    """Returns the groups with a DAG that has run."""
    groups = {name: {name} for name in (*dags, *(end for each in edges for end in (each.upstream, each.downstream)))}
    for edge in edges:
        joined = groups[edge.upstream] | groups[edge.downstream]
        groups |= dict.fromkeys(joined, joined)
    return [sorted(each) for each in {frozenset(groups[name]) for name in dags}]
