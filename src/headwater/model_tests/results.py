"""Runs models' tests in an embedded DuckDB."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from headwater.engines.embedded import embedded
from headwater.engines.interface import as_arrow, quote_all, quote_table
from headwater.errors import DataError, ProjectError, UsageError, suggest
from headwater.json_values import compact_json
from headwater.model_tests.cases import Case, Row, file_for, find_test_files, read_cases
from headwater.model_tests.comparing import differences
from headwater.project.loading import Project
from headwater.project.models.model import Model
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


def find_model(project: Project, name: str) -> Model:
    """Finds it by its table, its file or, if no other has it, its name."""
    found = [each for each in project.models if name in (each.table, each.name, each.origin.path, file_for(each))]
    if len(found) > 1:
        raise UsageError(f"several models are named {name}. Give one of: {', '.join(each.table for each in found)}.")
    if not found and project.problems:
        raise ProjectError(*project.problems)
    if not found:
        raise UsageError(f"unknown model '{name}'.{suggest(name, [each.table for each in project.models])}")
    return found[0]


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
        chosen = {model.table: model for model in (find_model(project, name) for name in names)}
        files = {path: model for path, model in files.items() if model.table in chosen}
        for table in chosen.keys() - {model.table for model in files.values()}:
            raise UsageError(f"{table} has no tests. Write them in {file_for(chosen[table])}, or cut one with --from.")
    elif problems := [*project.problems, *problems]:
        raise ProjectError(*problems)
    columns = bind(project, list(files.values()))
    cases = [case for path, model in files.items() for case in read_cases(project, path, model, columns)]
    for case in cases:
        try:
            yield Result(case, list(differences(case, rows_from(project, case.model, columns, case.given))))
        except DataError as error:
            yield Result(case, [str(error)])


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
