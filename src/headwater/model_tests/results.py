"""Runs models' tests in an embedded DuckDB."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from headwater.engines.embedded import embedded
from headwater.engines.interface import as_arrow, quote_all, quote_table
from headwater.errors import DataError, ProjectError, UsageError
from headwater.json_values import compact_json
from headwater.model_tests.cases import Case, Row, file_for, find_test_files, read_cases
from headwater.model_tests.comparing import differences
from headwater.project.loading import Project
from headwater.project.models.model import Model
from headwater.project.selection import find_model, is_one_name, select
from headwater.sql.queries import tables_read
from headwater.sql.query import Query, whole
from headwater.sql.types import Columns
from headwater.tables.binding import bind_project
from headwater.transform.python import call_model


@dataclass(frozen=True)
class Result:
    case: Case
    differences: list[str]
    """None, if it passed."""


def bind(project: Project, models: Sequence[Model]) -> dict[str, Columns]:
    """Returns the columns of these models and of all that they read. A mistake elsewhere does not matter."""
    columns, problems = bind_project(project)
    if any(not {model.table, *model.reads} <= columns.keys() for model in models):
        raise ProjectError(*project.problems, *problems)
    return columns


def run_tests(project: Project, names: Sequence[str]) -> Iterator[Result]:
    """Runs the tests of these models, or of all if none are named. It runs none if a file has a mistake."""
    files, problems = find_test_files(project)
    if names:
        files = _of_selected_models(project, files, names)
    elif problems := [*project.problems, *problems]:
        raise ProjectError(*problems)
    columns = bind(project, list(files.values()))
    cases = [case for path, model in files.items() for case in read_cases(project, path, model, columns)]
    for case in cases:
        try:
            yield Result(case, list(differences(case, rows_from(project, case.model, columns, case.given))))
        except DataError as error:
            yield Result(case, [str(error)])


def _of_selected_models(project: Project, files: dict[str, Model], words: Sequence[str]) -> dict[str, Model]:
    """A model that is named by itself must have tests, and so must at least one of the others that are selected."""
    tested, tables = {model.table for model in files.values()}, set[str]()
    for word in words:
        if word in project.units:
            found = set(project.units[word].tables)
        elif is_one_name(word):
            found = {(model := find_model(project, word)).table}
            if model.table not in tested:
                raise UsageError(
                    f"{model.table} has no tests. Write them in {file_for(model)}, or make one with --from."
                )
        else:
            found = set(select(project, [word]).tables)
        if not found & tested:
            raise UsageError(f"no model of {word} has tests.")
        tables |= found
    return {path: model for path, model in files.items() if model.table in tables}


def rows_from(
    project: Project, model: Model, columns: Mapping[str, Columns], given: Mapping[str, list[Row]]
) -> list[Row]:
    """Returns the rows as they would be stored, in the order of their key."""
    with embedded() as db:
        inputs = {name: whole(name, columns[name]) for name in tables_read(model.query)}
        for name in inputs:
            db.create_table(name, columns[name])
            db.insert_arrow(name, columns[name], as_arrow(given.get(name, []), columns[name]))
        db.create_table(model.table, own := columns[model.table])
        if model.is_python:
            tables = {name: db.arrow(rows).read_all() for name, rows in inputs.items()}
            db.insert_arrow(model.table, own, call_model(project, model, tables).to_reader())
        else:
            db.insert_query(model.table, own, Query(model.query, inputs))
        names, found = db.answer(f"select * from {quote_table(model.table)} order by {quote_all(model.header.key)}")
        rows = [dict(zip(names, row, strict=True)) for row in found]
    nested = [name for name, kind in own.items() if kind == "json"]
    return [row | {name: compact_json(row[name]) for name in nested if row[name]} for row in rows]
