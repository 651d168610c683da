"""Makes each task of `before` and `after` as its DAG file would, so that its operator finds what is wrong."""

import inspect
import os
import sys
import warnings
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from headwater.errors import Problem, UsageError, describe, suggest
from headwater.project.declarations.own_tasks import DURATIONS, OwnTask, names_a_function
from headwater.project.functions import import_function
from headwater.project.loading import Project
from headwater.project.spec import Location, parse_duration
from headwater.project.units import IngestionUnit, ServingUnit

Mistakes = Iterator[tuple[Location, str]]


def own_task_problems(project: Project) -> list[Problem]:
    """Airflow writes to its home when it is imported, and has the DAGs folder on its import path."""
    units = [each for each in project.units.values() if isinstance(each, IngestionUnit | ServingUnit)]
    with (
        TemporaryDirectory(prefix="headwater-") as home,
        patch.dict(os.environ, AIRFLOW_HOME=home),
        patch.object(sys, "path", [*sys.path, str(project.root / "dags")]),
        warnings.catch_warnings(action="ignore"),
    ):
        return [
            unit.origin.problem((*task_id.split("."), *location), message)
            for unit in units
            for task_id, task in unit.own_tasks.items()
            for location, message in (*_unknown_profiles(project, task), *_mistakes(project.root, task))
        ]


def _unknown_profiles(project: Project, task: OwnTask) -> Mistakes:
    for name in (each for each in task.profiles or () if each not in project.settings.profiles):
        yield ("profiles",), f"unknown profile '{name}'.{suggest(name, project.settings.profiles)}"


def _mistakes(root: Path, task: OwnTask) -> Mistakes:
    try:
        operator = _operator(task.operator)
    except UsageError as error:
        yield ("operator",), str(error)
        return
    known = _parameters(operator)
    if unknown := [name for name in task.arguments if name not in known]:
        for name in unknown:
            yield ("arguments", name), f"{operator.__name__} has no argument '{name}'.{suggest(name, known)}"
        return
    try:
        operator(task_id="checked", **{name: _value(root, name, each) for name, each in task.arguments.items()})
    except Exception as error:  # the operator is anyone's, and may raise anything
        yield ("arguments",), f"{operator.__name__}: {describe(error)}"


def _operator(reference: str) -> type:
    from airflow.sdk import BaseOperator

    module_name, _, name = reference.rpartition(".")
    try:
        module = import_module(module_name)
    except Exception as error:
        raise UsageError(f"cannot import {module_name}: {describe(error)}. Is its package installed?") from None
    found = getattr(module, name, None)
    if not (isinstance(found, type) and issubclass(found, BaseOperator)):
        operators = [key for key, each in vars(module).items() if isinstance(each, type(BaseOperator))]
        raise UsageError(f"{module_name} has no operator '{name}'.{suggest(name, operators)}")
    return found


def _parameters(operator: type) -> set[str]:
    """Returns its own parameters, and those that it hands on to its bases."""
    signatures = (inspect.signature(vars(each)["__init__"]) for each in operator.__mro__ if "__init__" in vars(each))
    return {name for each in signatures for name in each.parameters} - {"self", "args", "kwargs"}


def _value(root: Path, name: str, value: Any) -> Any:
    if name in DURATIONS:
        return parse_duration(value)
    return import_function(root, str(value)) if names_a_function(name) else value
