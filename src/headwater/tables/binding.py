"""Works out a model's columns from its inputs' columns, on an empty in-memory DuckDB.

The same types then hold on every engine, and `check` finds an unknown column without any data.
"""

import json
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import duckdb

from headwater.engines.duckdb.engine import TYPES, DuckDBTransaction, connect
from headwater.errors import Problem, ProjectError, suggest
from headwater.project.loading import Project
from headwater.project.models.checks import type_mistakes
from headwater.project.models.model import Model, PythonHeader
from headwater.project.spec import Location
from headwater.project.units import ServingUnit
from headwater.sql.parsing import written_out
from headwater.sql.queries import tables_read
from headwater.sql.query import Query, whole
from headwater.sql.sql_text import SqlText
from headwater.sql.types import Columns

_TYPES = {
    "varchar": "text",
    "float": "double",
    **{same: same for same in ("double", "boolean", "date", "timestamp", "json")},
    **{sign + size: "integer" for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint")},
    "hugeint": "integer",
    '"null"': "integer",
    "uuid": "text",
    **dict.fromkeys(("timestamp_s", "timestamp_ms", "timestamp with time zone"), "timestamp"),
}
_NESTED = re.compile(r"(struct|map)\(.*|.*\[\d*]", re.DOTALL)
"""Lists, structs and maps are stored as JSON."""
_DESCRIBE = "describe "

_empty_database = cache(lambda: connect(threads="1", errors_as_json="true"))
_in_use = threading.Lock()


@contextmanager
def _scratch() -> Iterator[DuckDBTransaction]:
    """Closing the cursor rolls back, so the next model finds the database empty again."""
    with _in_use, _empty_database().cursor() as cursor:
        cursor.begin()
        yield DuckDBTransaction(cursor)


def columns_of(model: Model, inputs: Mapping[str, Columns]) -> Columns:
    """Returns the columns of its SELECT. The header may still have mistakes."""
    with _scratch() as db:
        return _bind_select(db, model, inputs)


def nested_types_of(model: Model, inputs: Mapping[str, Columns]) -> dict[str, str]:
    """Returns DuckDB's type for each list, struct or map that its SELECT gives, and that is stored as JSON."""
    with _scratch() as db:
        _bind_select(db, model, inputs)
        described = db.rows(_DESCRIBE + written_out(model.text, model.origin.path, model.included).text)
    return {name: kind for name, kind, *_ in described if _NESTED.fullmatch(kind.lower())}


def _bind_select(db: DuckDBTransaction, model: Model, inputs: Mapping[str, Columns]) -> Columns:
    for table in inputs.keys() & model.reads.keys():
        db.create_table(table, inputs[table])
    if isinstance(model.header, PythonHeader):
        return _own_columns(model, [(name, TYPES.get(kind, kind)) for name, kind in model.header.types.items()])
    sql = written_out(model.text, model.origin.path, model.included)
    return _own_columns(model, _describe(db, sql, Problem(model.origin.path, None, "")))


def bind_model(model: Model, inputs: Mapping[str, Columns]) -> Columns:
    with _scratch() as db:
        columns = _bind_select(db, model, inputs)
        named: dict[str, Iterable[str]] = {
            "key": model.header.key,
            "notice": filter(None, [model.header.notice]),
            "columns": model.header.columns,
        }
        for setting, names in named.items():
            if problems := [model.origin.problem((setting,), each) for each in _unknown(names, columns)]:
                raise ProjectError(*problems)
        db.create_table(model.table, columns)
        selected = {name: inputs[name] for name in tables_read(model.query)}
        misfits = (
            model.header.incremental.misfits(model.header.key, columns, selected) if model.header.incremental else ()
        )
        problems = [model.origin.problem(("incremental", *location), message) for location, message in misfits]
        problems += [
            model.origin.problem(("bigquery", *at), message) for at, message in _layout_misfits(model, columns)
        ]
        tables = {name: whole(name, {}) for name in (*model.reads, model.table)}
        for check in model.checks:
            try:
                _describe(db, Query(check.query, tables).as_written(), Problem(model.origin.path, check.line, ""))
            except ProjectError as error:
                problems.extend(error.problems)
            else:
                problems += [
                    Problem(model.origin.path, check.line, each) for each in type_mistakes(check, columns, inputs)
                ]
        if problems:
            raise ProjectError(*problems)
        return columns


def _layout_misfits(model: Model, columns: Columns) -> Iterable[tuple[Location, str]]:
    if not (layout := model.header.bigquery):
        return ()
    return layout.misfits(columns, model.header.key) if model.layer == "marts" else [((), "`bigquery` is for marts.")]


def _describe(db: DuckDBTransaction, sql: SqlText | str, default: Problem) -> list[tuple[str, str]]:
    """`default` is the place of a mistake that cannot be traced to a line."""
    text = _DESCRIBE + (sql if isinstance(sql, str) else sql.text)
    try:
        return [(name, kind.lower()) for name, kind, *_ in db.rows(text)]
    except duckdb.Error as error:
        details = json.loads(str(error).partition(": ")[2])
        message = " ".join(details["exception_message"].split())
        message = re.sub(r'(?:Values list|Table) "(.+?)" does not have a column named', r"\1 has no column", message)
        message = re.sub(r"!? Candidate bindings:(?: :)?", ". There are:", message)
        message = message.partition(" Candidate functions:")[0]
        if isinstance(sql, str) or "position" not in details:
            raise ProjectError(replace(default, message=message)) from None
        before = text.encode()[len(_DESCRIBE) : int(details["position"])].decode(errors="ignore")
        raise ProjectError(sql.place(len(before)).problem(message)) from None


def _own_columns(model: Model, described: list[tuple[str, str]]) -> Columns:
    columns: Columns = {}
    for name, own_kind in described:
        mistake, kind = None, "json" if _NESTED.fullmatch(own_kind) else own_kind
        if own_kind == "json" and name in model.header.key:
            kind = "text"
        if name.lower() in map(str.lower, columns):
            mistake = f"two columns are named '{name}'. Rename one."
        elif name.lower() in ("_added", "_closed") or name.lower().startswith("_hw_"):
            mistake = f"Headwater keeps a column named '{name}' itself. Rename yours."
        elif kind == "json" and name in model.header.key:
            mistake = f"column '{name}' is {own_kind}, which cannot be in a key. Use one of its values."
        elif kind not in _TYPES and not re.fullmatch(r"decimal\(\d+, ?\d+\)", kind):
            mistake = (
                f"column '{name}' is {kind}, which not every engine has. "
                "Cast it to text, bigint, double, decimal, boolean, date, timestamp or json."
            )
        if mistake:
            raise ProjectError(Problem(model.origin.path, None, mistake))
        columns[name] = _TYPES.get(kind, kind)
    return columns


def _unknown(names: Iterable[str], columns: Columns) -> Iterator[str]:
    return (f"unknown column '{name}'.{suggest(name, columns)}" for name in names if name not in columns)


def publication_problems(unit: ServingUnit, columns: Mapping[str, Columns]) -> list[Problem]:
    return [
        unit.origin.problem(location, f"{table}: {message}")
        for location, table, names in unit.publication.uses()
        if table in columns
        for message in _unknown(names, columns[table])
    ]


def _key_problems(project: Project, unit: ServingUnit) -> Iterator[Problem]:
    table, own = unit.publication.document.table, unit.publication.id
    if not unit.publication.snapshots and (key := project.key_of(table)) and key != [own]:
        message = f"the key of {table} is {', '.join(key)}. With `snapshots: false`, it must be {own} alone."
        yield unit.origin.problem(("id",), message)


def bind_project(project: Project, given: Mapping[str, Columns] = {}) -> tuple[dict[str, Columns], list[Problem]]:
    """A model below a mistake is passed over: its own mistakes cannot be told from that one's effects.

    The tables that are `given` have those columns, whatever the project says.
    """
    columns = {**project.declared, **given}
    waiting = [model for model in project.models if model.table not in given]
    problems: list[Problem] = []
    while ready := [model for model in waiting if model.reads.keys() <= columns.keys()]:
        waiting = [model for model in waiting if not model.reads.keys() <= columns.keys()]
        for model in ready:
            try:
                own = bind_model(model, columns)
            except ProjectError as error:
                problems.extend(error.problems)
            else:
                if project.builds(model):
                    columns[model.table] = own
    for unit in project.units.values():
        if isinstance(unit, ServingUnit):
            problems.extend(publication_problems(unit, columns))
            problems.extend(_key_problems(project, unit))
    return columns, problems
