"""A project while it is being read: its units, and the mistakes that take some of them out."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path, PurePosixPath

from headwater.errors import Problem, ProjectError, suggest
from headwater.project import units
from headwater.project.declarations import seeds
from headwater.project.declarations.bronze_tables import VALIDITY, history_name
from headwater.project.declarations.dbt import Dbt, DbtFolder
from headwater.project.declarations.publications import Publication
from headwater.project.declarations.sources import Outline, Source
from headwater.project.files import YAML_SUFFIXES, find_files, read_text, tables_mentioned
from headwater.project.layer_parts import part_of_each
from headwater.project.models.model import (
    LAYER_FILE,
    READABLE_LAYERS,
    Layer,
    Model,
    is_python_file,
    parse_model,
    place_of,
)
from headwater.project.models.python_models import files_used
from headwater.project.outlines import parse_remembered_yaml, require_sound_macro
from headwater.project.rendered import rendered_dags
from headwater.project.settings import SETTINGS_FILE, Settings
from headwater.project.spec import Location, Origin, Parsed, check_name
from headwater.project.units import DbtUnit, ServingUnit, Unit
from headwater.sql import macros
from headwater.sql.included import Included
from headwater.sql.types import Columns


@dataclass(frozen=True)
class _Declared:
    unit: str
    path: str
    line: int | None = None


@dataclass(frozen=True)
class Read:
    unit: str
    reader: str
    """A table or, for a publication, its unit."""
    table: str
    path: str
    line: int

    @property
    def is_within_layer(self) -> bool:
        return self.reader.partition(".")[0] == self.table.partition(".")[0]


@dataclass
class ModelFile:
    path: str
    table: str
    unit: str
    model: Model | None = None
    problems: tuple[Problem, ...] = ()
    """Why there is no model."""


@dataclass
class ProjectReader:
    root: Path
    settings: Settings
    units: dict[str, Unit] = field(default_factory=dict)
    broken: defaultdict[str, list[Problem]] = field(default_factory=lambda: defaultdict(list))
    claims: defaultdict[str, list[_Declared]] = field(default_factory=lambda: defaultdict(list))
    owners: dict[str, str] = field(default_factory=dict)
    declared: dict[str, Columns] = field(default_factory=dict)
    columns: dict[tuple[str, str], Columns] = field(default_factory=dict)
    """By unit and table."""
    models: list[Model] = field(default_factory=list)
    model_files: list[ModelFile] = field(default_factory=list)
    unread_sources: list[Problem] = field(default_factory=list)
    unknown_reads: list[Read] = field(default_factory=list)

    @contextmanager
    def blaming(self, unit: str) -> Iterator[None]:
        try:
            yield
        except ProjectError as error:
            self.broken[unit].extend(error.problems)
        except CycleError:
            self.broken.setdefault(unit, [])  # find_circles says where

    def add_sources(self) -> None:
        for path in find_files(self.root, "include/sources", YAML_SUFFIXES):
            name = f"ingest_{PurePosixPath(path).stem}"
            with self.blaming(name):
                self.claims[f"the DAG {name}"].append(_Declared(name, path))
                parsed = parse_remembered_yaml(Source, read_text(self.root, path), path)
                unit = units.ingestion_unit(_checked(name.removeprefix("ingest_"), path), parsed)
                if unit.source.is_seed:
                    unit = replace(unit, seed_checksums=tuple(seeds.checksums(self.root, unit.source, unit.origin)))
                elif unit.source.reads_folder and not (self.root / "include" / unit.source.folder).is_dir():
                    self._require_folder(unit.source.folder, unit.origin, ("folder",))
                self.units[name] = unit
                self._declare(name, parsed)
            if name in self.broken:
                # With the names and types of its tables, what reads them can still be checked, and can still run.
                try:
                    self._declare(name, parse_remembered_yaml(Outline, read_text(self.root, path), path))
                except ProjectError:
                    self.unread_sources.extend(self.broken[name])

    def _require_folder(self, folder: str, origin: Origin, location: Location) -> None:
        for name in (name for name, profile in self.settings.profiles.items() if folder not in profile.folders):
            way_out = f"Add it to its `folders` in {SETTINGS_FILE}, or make the folder include/{folder}."
            message = f"profile '{name}' has no folder '{folder}'. {way_out}"
            raise ProjectError(origin.problem(location, message))

    def _declare(self, unit: str, parsed: Parsed[Source] | Parsed[Outline]) -> None:
        for name, table in parsed.spec.tables.items():
            claim = _Declared(unit, parsed.origin.path, parsed.origin.lines["tables", name])
            self.claims[f"bronze.{name}"].append(claim)
            self.columns[unit, f"bronze.{name}"] = table.types()
            if table.keep_history:
                self.claims[f"bronze.{history_name(name)}"].append(claim)
                self.columns[unit, f"bronze.{history_name(name)}"] = table.types() | VALIDITY

    def read_models(self) -> None:
        paths = find_files(self.root, "include/sql", (".sql", ".py"))
        known = self._read_macros([path for path in paths if _has_macros(path)])
        for path in filter(_has_model, paths):
            with self.blaming(path):
                domain, table = place_of(path)
                file = ModelFile(path, table, units.unit_name(domain, table.partition(".")[0]))
                self.model_files.append(file)
                try:
                    file.model = self._read_model(path, known)
                except ProjectError as error:
                    file.problems = error.problems

    def _split_layers(self) -> None:
        """A model with a mistake takes part too, so that the DAGs stay as they are while it is being mended."""
        files = [each for each in self.model_files if not each.table.startswith("marts.")]
        layers = {each.table: each.unit for each in files}
        reads: dict[str, Collection[str]] = {
            each.table: each.model.reads if each.model else tables_mentioned(self.root / each.path) - {each.table}
            for each in files
        }
        dbt_units = [each for each in self.units.values() if isinstance(each, DbtUnit)]
        layers |= {table: unit.name for unit in dbt_units for table in unit.tables}
        reads |= {table: unit.inputs for unit in dbt_units for table in unit.tables}
        parts = part_of_each(layers, reads, unsplittable=[each.name for each in dbt_units])
        for file in (each for each in files if layers[each.table] == each.unit):
            file.unit = parts[file.table]

    def add_layers_and_publications(self) -> None:
        self._split_layers()
        groups: defaultdict[str, list[Model]] = defaultdict(list)
        for file in self.model_files:
            self.claims[file.table].append(_Declared(file.unit, file.path, 1))
            if file.model:
                groups[file.unit].append(file.model)
                self.models.append(file.model)
            else:
                self.broken[file.unit].extend(file.problems)

        for path in find_files(self.root, "include/publications", YAML_SUFFIXES):
            domain = PurePosixPath(path).stem
            name = units.unit_name(domain, "marts")
            marts = groups.pop(name, [])
            with self.blaming(name):
                self.claims[f"the DAG serve_{_checked(domain, path)}"].append(_Declared(name, path))
                parsed = parse_remembered_yaml(Publication, read_text(self.root, path), path)
                parsed = replace(parsed, spec=parsed.spec.in_domain(domain))
                places = dict.fromkeys(parsed.spec.collections, "collection") | {parsed.spec.control_asset: "control"}
                for place, setting in places.items():
                    self.claims[place].append(_Declared(name, path, parsed.origin.lines.get((setting,), 1)))
                for place, (export_name, export) in zip(
                    parsed.spec.export_places(), parsed.spec.exports.items(), strict=True
                ):
                    self._require_folder(export.folder, parsed.origin, ("exports", export_name, "folder"))
                    self.claims[place].append(_Declared(name, path, parsed.origin.lines.get(("exports", export_name))))
                for table, output in parsed.spec.dataform_marts.items():
                    line = parsed.origin.problem(("dataform", "outputs", table.partition(".")[2]), "").line
                    self.claims[table].append(_Declared(name, path, line))
                    self.columns[name, table] = dict(output.columns)
                self.units[name] = units.serving_unit(domain, marts, parsed)

        for name, models in groups.items():
            with self.blaming(name):
                if models[0].layer == "marts":
                    message = f"nothing publishes these. Add include/publications/{models[0].domain}.yaml."
                    raise ProjectError(Problem(models[0].layer_folder, None, message))
                self.units[name] = units.transform_unit(name, models, self._layer_of(models[0]))

    def _read_model(self, path: str, known: Mapping[str, Included]) -> Model:
        if PurePosixPath(path).stem in ("plan", "release"):
            raise ProjectError(Problem(path, None, f"'{PurePosixPath(path).stem}' names a task. Rename the file."))
        text = read_text(self.root, path)
        if is_python_file(path):
            return parse_model(path, text, files_used(self.root, path, text))
        return parse_model(path, text, macros.mentioned_in(text, known))

    def _read_macros(self, paths: list[str]) -> dict[str, Included]:
        known: dict[str, Included] = {}
        for path in paths:
            with self.blaming(path):
                for each in macros.find_macros(read_text(self.root, path), path):
                    if isinstance(each, Problem):
                        self.broken[path].append(each)
                    else:
                        known[each.name] = replace(known[each.name], twin=each.place) if each.name in known else each
        for macro in known.values():
            with self.blaming(macro.path):
                require_sound_macro(macro, known)
        return known

    def _layer_of(self, model: Model) -> Layer:
        path = f"{model.layer_folder}/{LAYER_FILE}"
        return (
            parse_remembered_yaml(Layer, read_text(self.root, path), path).spec
            if (self.root / path).exists()
            else Layer()
        )

    def add_dbt_projects(self) -> None:
        for file in sorted(each for suffix in YAML_SUFFIXES for each in self.root.glob(f"include/dbt/[!.]*{suffix}")):
            path = file.relative_to(self.root).as_posix()
            try:
                parsed = parse_remembered_yaml(Dbt, read_text(self.root, path), path)
            except ProjectError as error:
                rendered = (name for name, dag in rendered_dags(self.root).items() if dag.path == path)
                self.broken[next(rendered, units.unit_name(file.stem, "gold"))].extend(error.problems)
                continue
            name = units.unit_name(file.stem, parsed.spec.layer)
            if name in self.units or name in self.broken or any(each.unit == name for each in self.model_files):
                self.broken[path].append(Problem(path, None, f"there already is a DAG {name}. Rename this file."))
                continue
            for table, output in parsed.spec.outputs.items():
                asset = f"{parsed.spec.layer}.{table}"
                self.claims[asset].append(_Declared(name, path, parsed.origin.lines["outputs", table]))
                self.columns[name, asset] = dict(output.columns)
            with self.blaming(name):
                self.units[name] = units.dbt_unit(_checked(file.stem, path), parsed, DbtFolder(self.root, parsed))

    def settle_claims(self) -> None:
        for name, claims in self.claims.items():
            first, *others = sorted(claims, key=lambda each: self._seniority(each.unit, name)) if claims[1:] else claims
            if "." in name:
                self.owners[name] = first.unit
            if (first.unit, name) in self.columns:
                self.declared[name] = self.columns[first.unit, name]
            is_control = "/" in name and not name.endswith("/")
            fix = "Give this one its own, like `control: {document: mine}`." if is_control else "Rename one."
            for each in others:
                self.broken[each.unit].append(
                    Problem(each.path, each.line, f"{name} already belongs to {first.path}. {fix}")
                )

    def _seniority(self, unit: str, asset: str) -> tuple[bool, bool]:
        """A newcomer must not take a working DAG's table away, and the rendered files show who had it."""
        rendered = rendered_dags(self.root).get(unit)
        return not rendered or asset not in rendered.owns, not rendered

    def _reads(self) -> list[Read]:
        """Covers the reads of models and of dbt projects."""
        return [
            Read(file.unit, file.table, table, file.path, line)
            for file in self.model_files
            if file.model
            for table, line in file.model.reads.items()
        ] + [
            Read(unit.name, unit.tables[0], table, *place)
            for unit in self.units.values()
            if isinstance(unit, DbtUnit)
            for table, place in unit.reads.items()
        ]

    def check_references(self) -> None:
        published = [
            Read(unit.name, unit.name, table, unit.path, unit.origin.lines[location])
            for unit in self.units.values()
            if isinstance(unit, ServingUnit)
            for location, table in unit.publication.tables_named()
        ]
        for read in (*self._reads(), *published):
            name, table, path, line = read.unit, read.table, read.path, read.line
            layer = "marts" if read.reader == read.unit else read.reader.partition(".")[0]
            if table not in self.owners:
                # It may be a table of a source that cannot be read at all, and then this is no mistake of its own.
                unknown = Problem(path, line, f"unknown table '{table}'.{suggest(table, self.owners)}")
                self.broken[name].extend((table.startswith("bronze.") and self.unread_sources) or [unknown])
                self.unknown_reads.append(read)
            elif table.partition(".")[0] not in (readable := READABLE_LAYERS[layer]):
                message = f"{layer} reads only {' and '.join(readable)}, not {table}."
                self.broken[name].append(Problem(path, line, message))
            elif table.startswith("marts.") and self.owners[table] != name:
                self.broken[name].append(
                    Problem(path, line, f"{table} is another domain's mart. Read its gold tables.")
                )

    def find_circles(self) -> None:
        """Looks among models, then among the sound DAGs, since a dbt project is one DAG whatever its models read."""
        reads = [each for each in self._reads() if self.owners[each.reader] == each.unit]
        self._report_circles({(each.reader, each.table): each for each in reads if each.is_within_layer})
        sound = [each for each in reads if each.unit not in self.broken and self.owners[each.table] != each.unit]
        self._report_circles({(each.unit, self.owners[each.table]): each for each in sound})

    def _report_circles(self, edges: Mapping[tuple[str, str], Read]) -> None:
        for circle in _circles(edges):
            first = edges[circle[0], circle[1]]
            message = f"these read each other in a circle: {' -> '.join(circle)}. Remove one of the reads."
            for edge in pairwise(circle):
                self.broken[edges[edge].unit].append(Problem(first.path, first.line, message))


def _has_macros(path: str) -> bool:
    """A domain may be named `macros` too."""
    if not path.startswith(f"{macros.FOLDER}/") or is_python_file(path):
        return False
    return PurePosixPath(path).parts[3] not in READABLE_LAYERS


def _has_model(path: str) -> bool:
    """Other Python files are there to be imported."""
    if not is_python_file(path):
        return not _has_macros(path)
    within_domain = PurePosixPath(path).parts[3:]
    is_in_layer = len(within_domain) > 1 and within_domain[0] in READABLE_LAYERS
    return is_in_layer and not any(part.startswith("_") for part in within_domain)


def _circles(edges: Iterable[tuple[str, str]]) -> Iterator[list[str]]:
    """Each edge is from a reader to what it reads, and so is each circle."""
    graph: defaultdict[str, set[str]] = defaultdict(set)
    for reader, read in edges:
        graph[reader].add(read)
    while True:
        try:
            TopologicalSorter({name: sorted(graph[name]) for name in sorted(graph)}).prepare()
        except CycleError as error:
            circle = error.args[1][::-1]
            graph[circle[0]].remove(circle[1])
            yield circle
        else:
            return


def _checked(name: str, path: str) -> str:
    try:
        return check_name(name)
    except ValueError as error:
        raise ProjectError(Problem(path, None, str(error))) from None
