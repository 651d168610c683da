"""Reads a project folder into units. A mistake takes out the unit it is in, and no other."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from headwater.errors import Problem, ProjectError, UsageError, suggest
from headwater.project.declarations import seeds
from headwater.project.draft import ProjectReader, Read
from headwater.project.files import read_text
from headwater.project.models.model import Model
from headwater.project.settings import DEMO, DEMO_FOLDER, SETTINGS_FILE, Profile, Settings, demo_profile
from headwater.project.spec import Parsed, parse_yaml
from headwater.project.units import DbtUnit, IngestionUnit, ServingUnit, Unit
from headwater.sql.types import Columns


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings
    units: dict[str, Unit]
    """The sound units, upstream first."""
    broken: dict[str, list[Problem]]
    owners: dict[str, str]
    """The unit that owns each table."""
    declared: dict[str, Columns] = field(default_factory=dict)
    """The columns of each bronze table and each output of dbt or Dataform, as far as they can be made out."""
    models: list[Model] = field(default_factory=list)
    """Every model that could be parsed, in a sound unit or not."""
    unknown_reads: list[Read] = field(default_factory=list)
    """Of the tables that the project does not have."""
    unit_of_file: dict[str, str] = field(default_factory=dict)
    """The unit that each model's file is in, by its path."""
    shows_personal: bool = False
    """Someone has asked for personal values, on their own screen."""

    @cached_property
    def memo(self) -> dict[str, Any]:
        """Other packages keep here what they have worked out from the project."""
        return {}

    @property
    def problems(self) -> list[Problem]:
        return list(dict.fromkeys(problem for problems in self.broken.values() for problem in problems))

    @property
    def sources(self) -> list[IngestionUnit]:
        return [unit for unit in self.units.values() if isinstance(unit, IngestionUnit)]

    @cached_property
    def claims(self) -> dict[str, str]:
        """Returns the unit that declares each table, collection and control document."""
        return self.owners | {name: unit.name for unit in self.units.values() for name in unit.owns}

    def unit(self, name: str) -> Unit:
        if name in self.broken:
            raise ProjectError(*self.broken[name])
        if name not in self.units:
            raise UsageError(f"unknown DAG '{name}'.{suggest(name, self.units)}")
        return self.units[name]

    def profile(self, name: str) -> Profile:
        """A source's folder that the profile does not list is the one of that name in include/."""
        read = {each.source.folder for each in self.sources if each.source.reads_folder}
        own = {folder: f"include/{folder}" for folder in sorted(read)}
        if name == DEMO:
            profile = demo_profile({"inbox", *own}.union(*(each.folders for each in self.settings.profiles.values())))
        elif name in self.settings.profiles:
            profile = self.settings.profiles[name]
        else:
            raise UsageError(f"unknown profile '{name}'.{suggest(name, [*self.settings.profiles, DEMO])}")
        of_seeds = {seeds.FOLDER: seeds.PATH} if seeds.FOLDER in read else {}
        return profile.model_copy(update={"folders": own | profile.folders | of_seeds})

    def with_downstream(self, dags: Collection[str], stopping_at: Collection[str] = ()) -> list[Unit]:
        """Returns these units and all that are downstream of them, upstream first."""
        reached = {self.unit(name).name for name in dags}
        for unit in self.units.values():
            if unit.name not in stopping_at and not reached.isdisjoint(self.upstream(unit)):
                reached.add(unit.name)
        return [unit for unit in self.units.values() if unit.name in reached]

    def builds(self, model: Model) -> bool:
        """Returns whether the model's table is its own, and has not gone to another unit's model of the same name."""
        return self.owners[model.table] == self.unit_of_file[model.origin.path]

    def key_of(self, table: str) -> list[str]:
        """Empty if its unit has a mistake."""
        unit, name = self.units.get(self.owners[table]), table.partition(".")[2]
        if isinstance(unit, IngestionUnit):
            return unit.source.bronze()[table].key
        if isinstance(unit, DbtUnit):
            return unit.dbt.outputs[name].key
        if isinstance(unit, ServingUnit) and table in unit.publication.dataform_marts:
            return unit.publication.dataform_marts[table].key
        return next((model.header.key for model in self.models if model.table == table), [])

    def upstream(self, unit: Unit) -> list[str]:
        return sorted({self.owners[table] for table in unit.inputs})

    def ancestors(self, unit: Unit) -> set[str]:
        """Returns all that is upstream, however far."""
        found = set(self.upstream(unit))
        for other in reversed(self.units.values()):
            if other.name in found:
                found.update(self.upstream(other))
        return found


def load_project(root: Path) -> Project:
    root = root.resolve()
    reader = ProjectReader(root, load_settings(root))
    reader.add_sources()
    reader.read_models()
    reader.add_dbt_projects()
    reader.add_layers_and_publications()
    reader.settle_claims()
    reader.check_references()
    reader.find_circles()
    graph = {
        name: sorted({reader.owners[table] for table in unit.inputs})
        for name, unit in reader.units.items()
        if name not in reader.broken
    }
    sound = {name: reader.units[name] for name in TopologicalSorter(graph).static_order() if name in graph}
    return Project(
        root,
        reader.settings,
        sound,
        dict(reader.broken),
        reader.owners,
        reader.declared,
        reader.models,
        reader.unknown_reads,
        {each.path: each.unit for each in reader.model_files},
    )


def load_settings(root: Path) -> Settings:
    return parse_settings(root).spec


def parse_settings(root: Path) -> Parsed[Settings]:
    if not (root / SETTINGS_FILE).is_file():
        raise UsageError(f"no {SETTINGS_FILE} in {root}. Go to a project, or make one with `headwater init DIR`.")
    parsed = parse_yaml(Settings, read_text(root, SETTINGS_FILE), SETTINGS_FILE)
    demo = (root / DEMO_FOLDER).resolve()
    for name, profile in parsed.spec.profiles.items():
        places = [(root / path).resolve() for path in profile.local_paths()]
        if name == DEMO or any(demo.is_relative_to(place) or place.is_relative_to(demo) for place in places):
            message = f"the name '{DEMO}' and the folder {DEMO_FOLDER} are kept for simulated data. Use others."
            raise ProjectError(parsed.origin.problem(("profiles", name), message))
    return parsed
