"""Reads the test files, and gives each value the type of its column."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from headwater.errors import Problem, ProjectError, suggest
from headwater.project.declarations.model_tests import SUFFIXES, ModelTest, Rows
from headwater.project.files import YAML_SUFFIXES, find_files, read_text
from headwater.project.loading import Project
from headwater.project.models.model import Model
from headwater.project.spec import Location, Origin, checked, read_yaml
from headwater.project.values import parse_value
from headwater.sql.queries import tables_read
from headwater.sql.types import Columns

Row = dict[str, Any]
_DBT_PROPERTIES = re.compile(r"^(models|sources|seeds|snapshots|unit_tests):", re.MULTILINE)


@dataclass(frozen=True)
class Case:
    """One test of a model."""

    name: str
    model: Model
    origin: Origin
    given: dict[str, list[Row]]
    expected: list[Row]
    tolerance: float | None


def file_for(model: Model) -> str:
    return str(PurePosixPath(model.origin.path).with_suffix(SUFFIXES[0]))


def find_test_files(project: Project) -> tuple[dict[str, Model], list[Problem]]:
    """Returns each test file with its model.

    Any other YAML file there is a mistake, or its tests would pass by never being run.
    """
    models = {model.origin.path.rpartition(".")[0]: model for model in project.models}
    unreadable = {problem.path.rpartition(".")[0] for problem in project.problems}
    found, problems = {}, []
    for path in find_files(project.root, "include/sql", YAML_SUFFIXES):
        stem = next((path[: -len(each)] for each in SUFFIXES if path.lower().endswith(each)), None)
        if stem in models:
            found[path] = models[stem]
        elif stem is not None and stem not in unreadable:
            problems.append(
                Problem(path, None, f"there is no {PurePosixPath(stem).name}.sql or .py beside it to test.")
            )
        elif stem is None and re.search(r"[._-]tests?\.", path, re.IGNORECASE):
            problems.append(Problem(path, None, f"to have it run, name it after its model and {SUFFIXES[0]}."))
        elif stem is None and _DBT_PROPERTIES.search(read_text(project.root, path)):
            way_out = "Move its tests into the models' headers, as `headwater import-dbt` does, and delete it."
            problems.append(Problem(path, None, f"this is a file of dbt's, so its tests never run. {way_out}"))
    return found, problems


def read_cases(project: Project, path: str, model: Model, columns: Mapping[str, Columns]) -> list[Case]:
    """The model binds, and `columns` has its own and its inputs'. Raises ProjectError."""
    written, origin = read_yaml(read_text(project.root, path), path)
    if not isinstance(written, dict) or not written:
        raise ProjectError(Problem(path, 1, "give each test as its name, with `given` and `expect` below it."))
    cases, problems = [], list[Problem]()
    for name, settings in written.items():
        try:
            parsed = checked(ModelTest, settings, origin.below(name))
            cases.append(_case(name, model, parsed.spec, parsed.origin, columns))
        except ProjectError as error:
            problems += error.problems
    if problems:
        raise ProjectError(*problems)
    return cases


def _case(name: str, model: Model, test: ModelTest, origin: Origin, columns: Mapping[str, Columns]) -> Case:
    inputs, problems = tables_read(model.query), list[Problem]()

    def typed(location: Location, table: str, rows: Rows) -> Iterator[Row]:
        for at, row in enumerate(rows):
            values = {}
            for column, text in row.items():
                try:
                    values[column] = _value(table, columns[table], column, text)
                except ValueError as error:
                    problems.append(origin.problem((*location, at, column), str(error)))
            yield values

    given = {table: list(typed(("given", table), table, rows)) for table, rows in test.given.items() if table in inputs}
    for table in (each for each in test.given if each not in inputs):
        problems.append(origin.problem(("given", table), f"the model does not read {table}.{suggest(table, inputs)}"))
    expected = list(typed(("expect",), model.table, test.expect))
    for at in (at for at, row in enumerate(test.expect) if not row):
        problems.append(origin.problem(("expect", at), "name at least one column of this row."))
    if model.rows_depend_on_day and not test.today:
        problems.append(origin.problem((), "the model's rows depend on the day. Give one, like `today: 2026-03-31`."))
    if problems:
        raise ProjectError(*problems)
    return Case(name, model.on(test.today), origin, given, expected, test.tolerance)


def _value(table: str, columns: Columns, column: str, text: str | None) -> object:
    if column not in columns:
        raise ValueError(f"{table} has no column '{column}'.{suggest(column, columns)}")
    if text is None:
        return None
    try:
        return parse_value(text, columns[column])
    except (ValueError, KeyError):
        raise ValueError(f"{column} is {columns[column]}, and {text!r} is not.") from None


def problems_in_tests(project: Project, columns: Mapping[str, Columns]) -> list[Problem]:
    """Returns the problems that `headwater check` reports."""
    files, problems = find_test_files(project)
    for path, model in files.items():
        try:
            if {model.table, *model.reads} <= columns.keys():
                read_cases(project, path, model, columns)
        except ProjectError as error:
            problems += error.problems
    return problems
