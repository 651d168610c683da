"""Reads what a command is to work on: DAGs by name, and tables as dbt selects them.

`gold.cohorts` is one table. `gold.cohorts+` adds all that is downstream of it, and `+gold.cohorts` all that is
upstream. `tag:finance` is every table with that tag.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from headwater.errors import ProjectError, UsageError, suggest
from headwater.project.declarations.model_tests import SUFFIXES
from headwater.project.loading import Project
from headwater.project.models.model import Model

_TAG = "tag:"


@dataclass(frozen=True)
class Selection:
    named_dags: list[str]
    tables: frozenset[str]
    """Those that were selected, and not the ones of the named DAGs."""
    dags: list[str]
    """The named DAGs and the owners of the tables, upstream first."""


def select(project: Project, words: Collection[str]) -> Selection:
    """No words select every DAG."""
    if not words:
        return Selection(list(project.units), frozenset(), list(project.units))
    named = [project.unit(word).name for word in words if _is_dag(project, word)]
    tables = frozenset(table for word in words if word not in named for table in _tables_for(project, word))
    owners = {project.unit(project.owners[table]).name for table in sorted(tables)}
    return Selection(named, tables, [name for name in project.units if name in named or name in owners])


def is_one_name(word: str) -> bool:
    return word == word.strip("+") and not word.startswith(_TAG)


def find_model(project: Project, name: str) -> Model:
    """Finds it by its table, its file, the file of its tests or, if no other model has it, its name."""
    found = _models_named(project, name)
    if len(found) > 1:
        raise UsageError(f"several models are named {name}. Give one of: {', '.join(each.table for each in found)}.")
    if not found and project.problems:
        raise ProjectError(*project.problems)
    if not found:
        raise UsageError(f"unknown model '{name}'.{suggest(name, [each.table for each in project.models])}")
    return found[0]


def _models_named(project: Project, name: str) -> list[Model]:
    def names_of(model: Model) -> list[str]:
        tests = (str(PurePosixPath(model.origin.path).with_suffix(each)) for each in SUFFIXES)
        return [model.table, model.name, model.origin.path, *tests]

    return [model for model in project.models if name.removeprefix("./") in names_of(model)]


def _is_dag(project: Project, word: str) -> bool:
    """A mistyped name of a DAG counts as one, so that its message suggests the right one."""
    if word in project.units or word in project.broken:
        return True
    return word.startswith(("ingest_", "transform_", "serve_")) and not _models_named(project, word.strip("+"))


def _tables_for(project: Project, word: str) -> set[str]:
    name = word.removeprefix("+").removesuffix("+")
    if name.startswith(_TAG):
        start = _tagged(project, name.removeprefix(_TAG))
    else:
        start = {name if name in project.owners else find_model(project, name).table}
    inputs = _inputs_by_table(project)
    found = set(start)
    if word.startswith("+"):
        found |= _reached(start, inputs)
    if word.endswith("+"):
        readers: dict[str, list[str]] = {}
        for table, its_inputs in inputs.items():
            for each in its_inputs:
                readers.setdefault(each, []).append(table)
        found |= _reached(start, readers)
    return found & project.owners.keys()


def _tagged(project: Project, tag: str) -> set[str]:
    """A table has the tags in its own header, and those of its DAG."""
    found = {model.table for model in project.models if tag in model.header.tags}
    found.update(table for unit in project.units.values() if tag in unit.tags for table in unit.tables)
    if not found:
        known = {each for unit in project.units.values() for each in unit.all_tags}
        raise UsageError(f"no table has the tag '{tag}'.{suggest(tag, known)}")
    return found


def _inputs_by_table(project: Project) -> dict[str, Collection[str]]:
    """A table that dbt or Dataform builds may read any input of its DAG."""
    of_units: dict[str, Collection[str]] = {
        table: unit.inputs for unit in project.units.values() for table in unit.tables
    }
    return of_units | {model.table: model.reads for model in project.models}


def _reached(start: Iterable[str], edges: Mapping[str, Collection[str]]) -> set[str]:
    found, waiting = set[str](), list(start)
    while waiting:
        new = set(edges.get(waiting.pop(), ())) - found
        found |= new
        waiting += new
    return found
