"""The edges between DAGs, and the longest chain of them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal

from headwater.inventory.estate import Estate
from headwater.inventory.values import Dag, Foreign, Made, Method, Place, Task, Unknown, inside

_ASSETS = ("Asset", "Dataset", "asset")


@dataclass(frozen=True, order=True)
class Edge:
    upstream: str
    downstream: str
    kind: Literal["sensor", "trigger", "marker", "asset"]
    via: str
    """The task that waits, triggers or marks, or the Asset."""
    place: Place


def formatted(value: Any) -> str:
    match value:
        case Unknown():
            return value.source
        case Foreign():
            return value.name
        case Method():
            return f"its attribute {value.name}"
    return value if isinstance(value, str) else "an expression"


def name_of(dag: Dag | None) -> str | None:
    name = dag and dag.get("dag_id")
    return name if isinstance(name, str) else None


def schedule_of(dag: Dag, default: Any = None) -> Any:
    return dag.get("schedule", "schedule_interval", "timetable", position=1, default=default)


def setting(task: Task, name: str, default: Any = None) -> Any:
    """Returns its own setting, or else the one in `default_args`."""
    shared = task.dag and task.dag.get("default_args")
    if isinstance(shared, dict):
        default = shared.get(name, shared.get("**", default))
    return task.get(name, default=default if isinstance(shared, dict | None) else shared)


def link_of(task: Task) -> tuple[Literal["sensor", "trigger", "marker"], Any] | None:
    """Returns how it is tied to another DAG, and that DAG's id."""
    if "Marker" in task.maker.last:
        return "marker", setting(task, "external_dag_id")
    if "ExternalTaskSensor" in task.maker.last or "external_dag_id" in task.kwargs:
        return "sensor", setting(task, "external_dag_id")
    if task.maker.last == "TriggerDagRunOperator" or "trigger_dag_id" in task.kwargs:
        return "trigger", setting(task, "trigger_dag_id")
    return None


def assets_in(value: Any) -> Iterator[list[str] | Unknown]:
    """Returns the name and the URI of each Asset, as far as they are given."""
    for each in inside(value):
        if isinstance(each, Made) and (each.maker.last in _ASSETS or each.maker.name.endswith("Asset.ref")):
            names = [name for name in (each.get("name", position=0), each.get("uri", position=1)) if name is not None]
            is_known = names and all(isinstance(name, str) for name in names)
            yield [name.rstrip("/") for name in names] if is_known else Unknown(", ".join(map(formatted, names)))
        elif isinstance(each, Made) and each.maker.last.endswith("Alias"):
            yield Unknown(f"the alias {formatted(each.get('name', position=0))}")
        elif isinstance(each, Unknown | Foreign | Method):
            yield Unknown(formatted(each))


class Links:
    def __init__(self, estate: Estate) -> None:
        self.edges: set[Edge] = set()
        self.unresolved: list[tuple[Place, str]] = []
        self._producers: defaultdict[str, set[str]] = defaultdict(set)
        for task in estate.tasks:
            self._add_task(task)
        for dag in estate.dags:
            self._add_schedule(dag)

    def _add_task(self, task: Task) -> None:
        own, via = name_of(task.dag), formatted(task.get("task_id"))
        outlets = list(assets_in(task.kwargs.get("outlets")))
        if (link := link_of(task)) and (not isinstance(link[1], str) or "{{" in link[1]):
            self.unresolved.append(
                (task.place, f"which DAG {via} names is known only when it runs: {formatted(link[1])}")
            )
        elif (link or outlets) and not own:
            other = f", which names {link[1]}," if link else ""
            self.unresolved.append((task.place, f"the DAG of {via}{other} is not known."))
        elif link and own:
            upstream, downstream = (link[1], own) if link[0] == "sensor" else (own, link[1])
            self.edges.add(Edge(upstream, downstream, link[0], via, task.place))
        for names in outlets:
            if isinstance(names, Unknown):
                self.unresolved.append((task.place, f"an outlet of {via} is known only when it runs: {names.source}"))
            elif own:
                for name in names:
                    self._producers[name].add(own)

    def _add_schedule(self, dag: Dag) -> None:
        if not (own := name_of(dag)):
            self.unresolved.append(
                (dag.place, f"this DAG's id is known only when it runs: {formatted(dag.get('dag_id'))}")
            )
            return
        schedule = schedule_of(dag)
        if isinstance(schedule, Made) and not schedule.maker.last.startswith(_ASSETS) and schedule.maker.last != "ref":
            return
        if isinstance(schedule, Made) and schedule.maker.last.endswith("OrTimeSchedule"):
            schedule = schedule.get("assets", "datasets")
        for names in assets_in(schedule):
            if isinstance(names, Unknown):
                self.unresolved.append((dag.place, f"the schedule of {own} is known only when it runs: {names.source}"))
            elif producers := {each for name in names for each in self._producers[name]}:
                self.edges |= {Edge(each, own, "asset", names[0], dag.place) for each in producers}
            else:
                self.unresolved.append((dag.place, f"{own} waits for {names[0]}, which no task here has as an outlet."))


def longest_chain(edges: Sequence[Edge]) -> list[str]:
    return heaviest_chain(edges, {end: 1 for each in edges for end in _ends(each) if each.upstream != each.downstream})


def heaviest_chain(edges: Sequence[Edge], weights: Mapping[str, float]) -> list[str]:
    """A DAG without a weight has none."""

    def weight(chain: list[str]) -> float:
        return sum(weights.get(name, 0) for name in chain)

    graph, _ = without_circles(edges)
    chains: dict[str, list[str]] = {}
    for name in TopologicalSorter(graph | {name: graph.get(name, {}) for name in weights}).static_order():
        chains[name] = [*max((chains[each] for each in graph.get(name, ())), key=weight, default=[]), name]
    return max(chains.values(), key=weight, default=[])


def _ends(edge: Edge) -> tuple[str, str]:
    return edge.upstream, edge.downstream


def without_circles(edges: Sequence[Edge]) -> tuple[dict[str, dict[str, Edge]], list[tuple[list[str], Edge]]]:
    """Returns what is upstream of each DAG. Also each circle, with the edge of it that was left out."""
    graph: dict[str, dict[str, Edge]] = {}
    for edge in (each for each in edges if each.upstream != each.downstream):
        graph.setdefault(edge.downstream, {}).setdefault(edge.upstream, edge)
    circles = []
    while True:
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            circle = error.args[1]
            circles.append((circle, graph[circle[-1]].pop(circle[-2])))
        else:
            return graph, circles
