"""What is wrong with a folder's DAGs, and what would mend it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from headwater.errors import count, suggest
from headwater.inventory.estate import read_estate
from headwater.inventory.links import (
    Edge,
    Links,
    assets_in,
    formatted,
    link_of,
    longest_chain,
    name_of,
    schedule_of,
    setting,
    without_circles,
)
from headwater.inventory.values import Dag, Made, Place, Task, Unknown, inside, reads_clock


@dataclass(frozen=True, order=True)
class Finding:
    place: Place
    kind: str
    dag: str
    message: str


@dataclass(frozen=True)
class Report:
    dags: dict[str, Place]
    edges: list[Edge]
    longest_chain: list[str]
    findings: list[Finding]
    unresolved: list[tuple[Place, str]]


def take_inventory(folder: Path) -> Report:
    estate = read_estate(folder)
    links = Links(estate)
    namesakes: dict[str, list[Dag]] = {}
    findings = []
    for dag in estate.dags:
        label = formatted(dag.get("dag_id"))
        if name := name_of(dag):
            earlier = namesakes.setdefault(name, [])
            if twin := next((each for each in earlier if _are_duplicates(each, dag)), None):
                findings.append(Finding(dag.place, "duplicate_dag", name, f"{twin.place} has the same DAG id."))
            earlier.append(dag)
        findings += [Finding(dag.place, kind, label, message) for kind, message in _dag_faults(dag)]
        if not isinstance(shared := dag.get("default_args") or {}, dict) or "**" in shared:
            links.unresolved.append((dag.place, f"the default_args of {label} are not known, nor what they settle."))
    named = {name: dags[0] for name, dags in namesakes.items()}
    is_complete = all(map(name_of, estate.dags)) and not estate.unresolved
    for task in estate.tasks:
        label = formatted(task.dag.get("dag_id")) if task.dag else ""
        findings += [Finding(task.place, kind, label, text) for kind, text in _task_faults(task, named, is_complete)]

    edges = sorted(links.edges)
    _, circles = without_circles(edges)
    findings += [
        Finding(edge.place, "circle", edge.downstream, f"these lead back to the first: {' -> '.join(circle)}.")
        for circle, edge in circles
    ]
    unresolved = sorted({*estate.unresolved, *links.unresolved})
    places = {name: named[name].place for name in sorted(named)}
    return Report(places, edges, longest_chain(edges), sorted(set(findings)), unresolved)


def _are_duplicates(one: Dag, other: Dag) -> bool:
    are_exclusive = any(other.branches.get(choice, branch) != branch for choice, branch in one.branches.items())
    return one.place.file != other.place.file and not are_exclusive


def _dag_faults(dag: Dag) -> Iterator[tuple[str, str]]:
    shared = dag.get("default_args")
    shared = shared if isinstance(shared, dict) else {}
    starts = [dag.get("start_date"), shared.get("start_date"), *(each.get("start_date") for each in dag.tasks)]
    if moving := next((each for each in inside(starts) if isinstance(each, Unknown) and reads_clock(each)), None):
        yield "moving_start_date", f"its start_date moves at every parse: {moving.source}. Give a fixed day."

    schedule = schedule_of(dag, None if dag.is_airflow_3 else "@daily")
    is_timed = schedule not in ("@once", "@continuous") if isinstance(schedule, str) else _is_timetable(schedule)
    if is_timed and dag.get("catchup") is None:
        if "catchup" in shared and not (dag.is_airflow_3 and shared["catchup"] is False):
            yield "accidental_catchup", "`catchup` does nothing in default_args. Give it to the DAG."
        elif not dag.is_airflow_3:
            why = "so Airflow 2 runs every interval since its start_date"
            yield "accidental_catchup", f"`catchup` is not given, {why}. Say catchup=False, or True if that is meant."

    working = [each for each in dag.tasks if each.maker.last not in ("EmptyOperator", "DummyOperator")]
    for kind, name, tasks in (("no_retries", "retries", working), ("no_owner", "owner", dag.tasks)):
        if lacking := [each for each in tasks if setting(each, name) in (None, "", "airflow")]:
            which = f"{count(len(lacking), 'task has', 'tasks have')} no `{name}`"
            yield kind, f"{which}, such as {formatted(lacking[0].get('task_id'))}. Set it in default_args."


def _is_timetable(schedule: object) -> bool:
    return isinstance(schedule, Made) and not any(isinstance(each, list) for each in assets_in(schedule))


def _task_faults(task: Task, dags: dict[str, Dag], is_complete: bool) -> Iterator[tuple[str, str]]:
    name, kind = formatted(task.get("task_id")), task.maker.last
    # What another package's sensor does by default is not known.
    is_sensor = kind.lower().endswith(("sensor", "sensoroperator")) and task.maker.name.startswith("airflow.")
    if (is_sensor or "mode" in task.kwargs) and setting(task, "mode", "poke") == "poke":
        if setting(task, "deferrable", False) is False:
            yield "poke_mode", f'{name} holds a worker slot while it waits. Give it mode="reschedule", or defer it.'
    elif setting(task, "wait_for_completion") is True and link_of(task) and setting(task, "deferrable", False) is False:
        yield "poke_mode", f"{name} holds a worker slot until the DAG that it starts is done. Give it deferrable=True."

    if not (link := link_of(task)) or not isinstance(other := link[1], str) or "{{" in other:
        return
    if other not in dags:
        verb = {"sensor": "waits for", "trigger": "triggers", "marker": "marks a task of"}[link[0]]
        doubt = "" if is_complete else ", unless it is one of the unresolved"
        hint = suggest(other, dags)
        yield "missing_dag", f"{name} {verb} {other}, which does not exist{doubt}.{hint if 'mean' in hint else ''}"
    elif link[0] == "sensor" and other == name_of(task.dag):
        yield (
            "own_sensor",
            f"{name} waits for an earlier run of its own DAG. Use depends_on_past or wait_for_downstream.",
        )
    elif link[0] == "sensor":
        yield "sensor", f"{name} waits for {other}. {_proposal(task, other, dags[other])}"


def _proposal(sensor: Task, name: str, upstream: Dag) -> str:
    awaited = sensor.get("external_task_id", "external_task_ids", "external_task_group_id")
    awaited = [each for each in (awaited if isinstance(awaited, list | tuple) else [awaited]) if isinstance(each, str)]
    by_id = {formatted(each.get("task_id")): each for each in upstream.tasks}
    word = "Asset" if upstream.is_airflow_3 else "Dataset"
    steps, assets = [], []
    for task_id in awaited or [""]:
        task = by_id.get(task_id) or by_id.get(task_id.rpartition(".")[2])
        known = [each[0] for each in assets_in(task.kwargs.get("outlets")) if isinstance(each, list)] if task else []
        asset = known[0] if known else f"{name}.{task_id}".rstrip(".")
        assets.append(f'{word}("{asset}")')
        if not known:
            where = f"{task_id} ({task.place})" if task else _where_else(sensor, task_id, name, upstream)
            steps.append(f"give {where} outlets=[{assets[-1]}]")
    steps.append(f"schedule this DAG on {' and '.join(assets)}")
    unseen = [each for each in awaited if each.rpartition(".")[2] not in by_id and each not in by_id]
    are_all_known = all(isinstance(each.get("task_id"), str) for each in upstream.tasks)
    is_missing = unseen and are_all_known and not sensor.get("external_task_group_id")
    doubt = f"No task {unseen[0]} was found there. " if is_missing else ""
    return f"{doubt}In its place, {', and '.join(steps)}."


def _where_else(sensor: Task, task_id: str, name: str, upstream: Dag) -> str:
    """Says where else there is an awaited task that was not found.

    It may be made in a loop over what is known only when that runs.
    """
    if task_id and sensor.get("external_task_group_id"):
        return f"the last task of {task_id} ({upstream.place})"
    if task_id and (unnamed := [each for each in upstream.tasks if not isinstance(each.get("task_id"), str)]):
        return f"{task_id} (perhaps {unnamed[0].place})"
    return f"the last task of {name} ({upstream.place})"
