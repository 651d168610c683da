"""A unit is one DAG and the tables it owns."""

from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import ClassVar

from headwater.project.declarations import dataform
from headwater.project.declarations.dbt import Dbt, DbtFolder
from headwater.project.declarations.own_tasks import GROUPS, OwnTask
from headwater.project.declarations.publications import Publication
from headwater.project.declarations.sources import Source
from headwater.project.models.model import Layer, Model
from headwater.project.spec import Origin, Parsed, digest

Tasks = dict[str, tuple[str, ...]]
"""Each task and the tasks right before it, in an order they can run in."""
_PROSE = {"description", "owner", "tags"}


@dataclass(frozen=True)
class Unit:
    kind: ClassVar[str]
    name: str
    path: str
    description: str
    owner: str | None
    tags: tuple[str, ...]
    inputs: tuple[str, ...]
    tables: tuple[str, ...]
    tasks: Tasks

    @cached_property
    def code_hash(self) -> str:
        return digest(*self._code())

    @property
    def all_tags(self) -> list[str]:
        """Airflow's tasks have no tags, so a DAG also has those of its models."""
        models: dict[str, Model] = getattr(self, "models", {})
        return list(dict.fromkeys([*self.tags, *sorted(tag for each in models.values() for tag in each.header.tags)]))

    @property
    def steps(self) -> str:
        """Returns the package that has them."""
        raise NotImplementedError

    @property
    def reads_views(self) -> bool:
        """Tells whether another program reads its inputs, and so can see only their newest releases."""
        return False

    def _code(self) -> tuple[object, ...]:
        """Returns all that decides what it builds."""
        raise NotImplementedError

    @property
    def owns(self) -> tuple[str, ...]:
        """Returns all that it writes for others to read, by name."""
        return self.tables

    @property
    def outlets(self) -> tuple[str, ...]:
        return self.tables

    @property
    def reads_day(self) -> bool:
        """Tells whether the day is one of its inputs."""
        return False

    @property
    def own_tasks(self) -> dict[str, OwnTask]:
        """Returns the tasks of `before` and `after`, which only Airflow runs."""
        return {}

    @property
    def is_remote(self) -> bool:
        """Tells whether `--offline` leaves it out."""
        return False

    @property
    def pool(self) -> str:
        return f"headwater_{self.kind}"

    @property
    def first_task(self) -> str:
        return next(iter(self.tasks))

    @property
    def last_task(self) -> str:
        """Returns the one that commits the release, and the only one with outlets."""
        return next(reversed(self.tasks))

    def is_side_branch(self, task: str) -> bool:
        """Such a task may outlast the commit, and only reads."""
        return task != self.last_task and task not in self._awaited_tasks

    @cached_property
    def _awaited_tasks(self) -> set[str]:
        return {task for before in self.tasks.values() for task in before}

    def tasks_after(self, task: str) -> list[str]:
        reached = {task}
        for name, before in self.tasks.items():
            if not reached.isdisjoint(before):
                reached.add(name)
        return sorted(reached - {task})


@dataclass(frozen=True)
class IngestionUnit(Unit):
    kind = "ingestion"
    source: Source
    origin: Origin
    seed_checksums: tuple[str, ...] = ()

    @property
    def steps(self) -> str:
        return "ingest.warehouse_tables" if self.source.type == "table" else "ingest"

    def _code(self) -> tuple[object, ...]:
        return ({"tables": {name: self.source.reading(name) for name in self.source.tables}}, *self.seed_checksums)

    @property
    def owns(self) -> tuple[str, ...]:
        return (*self.tables, *(f"quarantine.{name}" for name in self.source.tables))

    @property
    def own_tasks(self) -> dict[str, OwnTask]:
        return self.source.own_tasks

    @property
    def is_remote(self) -> bool:
        return self.source.is_remote

    @property
    def pool(self) -> str:
        return self.source.airflow.pool or super().pool


@dataclass(frozen=True)
class TransformUnit(Unit):
    kind = "transform"
    steps = "transform"
    models: dict[str, Model]
    """By task, in an order they can be built in."""

    def _code(self) -> tuple[object, ...]:
        return ({model.table: model.code_hash for model in self.models.values()},)

    @property
    def reads_day(self) -> bool:
        return any(model.reads_day for model in self.models.values())


@dataclass(frozen=True)
class DbtUnit(Unit):
    kind = "transform"
    steps = "dbt"
    dbt: Dbt
    dbt_profile: str
    origin: Origin
    reads: dict[str, tuple[str, int]]
    """Each input, and the file and line that name it."""
    files_hash: str
    names_the_clock: bool
    reads_views = True

    def _code(self) -> tuple[object, ...]:
        return self.files_hash, self.dbt.model_dump(exclude=_PROSE, exclude_defaults=True)

    @property
    def reads_day(self) -> bool:
        return self.names_the_clock if self.dbt.depends_on_day is None else self.dbt.depends_on_day


@dataclass(frozen=True)
class ServingUnit(Unit):
    kind = "serving"
    steps = "serve"
    domain: str
    models: dict[str, Model]
    publication: Publication
    origin: Origin

    def _code(self) -> tuple[object, ...]:
        marts = {model.table: model.code_hash for model in self.models.values()}
        return marts, self.publication.model_dump(exclude={*_PROSE, *GROUPS, "dashboard"}, exclude_defaults=True)

    @property
    def own_tasks(self) -> dict[str, OwnTask]:
        return self.publication.own_tasks

    @property
    def reads_views(self) -> bool:
        return self.publication.dataform is not None

    @property
    def reads_day(self) -> bool:
        return any(model.reads_day for model in self.models.values())

    @property
    def owns(self) -> tuple[str, ...]:
        publication = self.publication
        return (*publication.collections, publication.control_path(), *publication.export_places(), *self.tables)

    @property
    def outlets(self) -> tuple[str, ...]:
        return (*self.tables, self.publication.control_asset)


def unit_name(domain: str, layer: str) -> str:
    return f"serve_{domain}" if layer == "marts" else f"transform_{domain}_{layer}"


def is_source(unit: str) -> bool:
    """Goes by the name, since a source that is broken or has left the project still has its tables."""
    return unit.startswith("ingest_")


def is_serving(unit: str) -> bool:
    return unit.startswith("serve_")


def ingestion_unit(name: str, parsed: Parsed[Source]) -> IngestionUnit:
    source = parsed.spec
    loading = ("fetch",) if source.type == "table" else ("fetch", "load")
    return IngestionUnit(
        name=f"ingest_{name}",
        path=parsed.origin.path,
        description=source.description,
        owner=source.owner,
        tags=("bronze", name, *source.tags),
        inputs=(),
        tables=tuple(source.bronze()),
        tasks=_chain(*loading, "validate") | {"notify": ("validate",), "release": ("validate",)},
        source=source,
        origin=parsed.origin,
    )


def transform_unit(name: str, models: list[Model], settings: Layer) -> TransformUnit:
    """Raises graphlib.CycleError."""
    domain, layer = models[0].domain, models[0].layer
    before = _order(models)
    awaited = {name for each in before.values() for name in each}
    last = tuple(name for name in before if name not in awaited)
    by_name = {model.name: model for model in models}
    tables = f"the {layer} tables of {domain}"
    if name != unit_name(domain, layer):
        tables = f"those of {tables} that come after another domain's"
    return TransformUnit(
        name=name,
        path=models[0].layer_folder,
        description=settings.description or f"Builds and checks {tables}, and releases them together.",
        owner=settings.owner,
        tags=(layer, domain, *settings.tags),
        inputs=_inputs(models),
        tables=tuple(sorted(model.table for model in models)),
        tasks={"plan": (), **{name: each or ("plan",) for name, each in before.items()}, "release": last},
        models={name: by_name[name] for name in before},
    )


def dbt_unit(domain: str, parsed: Parsed[Dbt], folder: DbtFolder) -> DbtUnit:
    dbt = parsed.spec
    tables = tuple(sorted(f"{dbt.layer}.{name}" for name in dbt.outputs))
    reads = {name: place for name, place in folder.reads().items() if name not in tables}
    return DbtUnit(
        name=unit_name(domain, dbt.layer),
        path=parsed.origin.path,
        description=dbt.description,
        owner=dbt.owner,
        tags=(dbt.layer, domain, "dbt", *dbt.tags),
        inputs=tuple(sorted(reads)),
        tables=tables,
        tasks=_chain("plan", "dbt_build" if dbt.mode == "compact" else "collect", "release"),
        files_hash=folder.code_hash(),
        names_the_clock=folder.names_the_clock(),
        dbt=dbt,
        dbt_profile=folder.settings.profile,
        origin=parsed.origin,
        reads=reads,
    )


def serving_unit(domain: str, models: list[Model], parsed: Parsed[Publication]) -> ServingUnit:
    """Raises graphlib.CycleError."""
    publication = parsed.spec
    by_name = {model.name: model for model in models}
    read = _inputs(models, *(table for _, table in publication.tables_named()))
    return ServingUnit(
        name=unit_name(domain, "marts"),
        path=parsed.origin.path,
        description=publication.description,
        owner=publication.owner,
        tags=(domain, *publication.tags),
        inputs=tuple(table for table in read if table not in publication.dataform_marts),
        tables=tuple(sorted([*publication.dataform_marts, *(model.table for model in models)])),
        tasks=_chain(
            "plan",
            "sync_gold",
            *([dataform.TASK] if publication.dataform else []),
            "build_marts",
            *(["write_documents", "validate_serving"] if publication.has_documents else []),
            *(["write_exports"] if publication.exports else []),
            "update_control_document",
        ),
        domain=domain,
        models={name: by_name[name] for name in _order(models)},
        publication=publication,
        origin=parsed.origin,
    )


def _chain(*tasks: str) -> Tasks:
    return {tasks[0]: ()} | {after: (before,) for before, after in pairwise(tasks)}


def _inputs(models: list[Model], *others: str) -> tuple[str, ...]:
    read = {table for model in models for table in model.reads}.union(others)
    return tuple(sorted(read - {model.table for model in models}))


def _order(models: list[Model]) -> Tasks:
    """Leaves out each edge that a longer path implies, which keeps Airflow's graph readable."""
    names = {model.table: model.name for model in models}
    reads = {model.name: sorted(names[table] for table in model.reads if table in names) for model in models}
    ancestors: dict[str, set[str]] = {}
    tasks: Tasks = {}
    for name in TopologicalSorter(reads).static_order():
        implied = {far for near in reads[name] for far in ancestors[near]}
        ancestors[name] = implied.union(reads[name])
        tasks[name] = tuple(near for near in reads[name] if near not in implied)
    return tasks
