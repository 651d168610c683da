"""Calls a Python model, and holds what it returns to the types that it declares."""

import sys
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from headwater.engines.frames import as_frame
from headwater.engines.interface import arrow_schema
from headwater.errors import DataError, Problem, describe, suggest
from headwater.files import is_finished_file
from headwater.json_values import compact_json, to_json
from headwater.project.functions import running_a_model
from headwater.project.loading import Project
from headwater.project.models.model import Model, PythonHeader
from headwater.project.models.python_models import FUNCTION, TODAY, package_of

_NOISE = 1e-9
"""A double this close to a decimal is that decimal."""
_FAMILIES = {
    "text": (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view),
    "number": (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal),
    "time": (pa.types.is_date, pa.types.is_timestamp),
    "boolean": (pa.types.is_boolean,),
}


def call_model(project: Project, model: Model, inputs: Mapping[str, pa.Table]) -> pa.Table:
    """Each input is put in the order of its key, since a warehouse gives rows in any order."""
    root, header = project.root, model.header
    assert isinstance(header, PythonHeader)
    try:
        with running_a_model(root) as opened:
            function = getattr(_imported(root, model), FUNCTION)
            arguments: dict[str, object] = {
                name: _as_annotated(_in_order(inputs[table], project.key_of(table)), function.__annotations__.get(name))
                for name, table in header.inputs.items()
            }
            if model.rows_depend_on_day:
                arguments[TODAY] = model.day
            returned = function(**arguments)
    except (Exception, SystemExit) as error:  # the code is the user's, and may raise anything
        message = _explained(root, model, error)
        raise DataError(message).passing_on(f"{message.partition(': ')[0]}: {type(error).__name__}") from error
    known = {root / path for path in (model.origin.path, *(each.path for each in model.included))}
    for file in (each for each in _project_modules(root).values() if each not in known):
        why = "in a way that Headwater cannot see, so an edit there would rebuild nothing. Use a plain `import`."
        raise DataError(f"{model.origin.path} has loaded {file.relative_to(root)} {why}")
    for file in (each for each in sorted(opened) if _is_project_file(root, each) and each not in known):
        why = "under a name that Headwater cannot see, so an edit there would rebuild nothing."
        advice = "Write the file's name in the code, or a pattern like 'rates_*.csv'."
        raise DataError(f"{model.origin.path} has read {file.relative_to(root)} {why} {advice}")
    return _as_declared(model, header, returned)


def _is_project_file(root: Path, file: Path) -> bool:
    """Modules are checked apart. Outside include/ lie also the environment's own files, which libraries read."""
    is_inside = file.is_relative_to(root) and not file.is_relative_to(Path(sys.prefix).resolve())
    is_data = is_inside and file.suffix not in (".py", ".pyc") and is_finished_file(file.relative_to(root).as_posix())
    return is_data and file.is_file()


def _imported(root: Path, model: Model) -> ModuleType:
    """Imports the very text that its code hash is of, with no module left over from an earlier version."""
    for name in _project_modules(root):
        del sys.modules[name]
    for each in model.included:
        sys.modules.pop(each.name, None)
        with suppress(OSError):  # Python would go by the file's size and time
            Path(cache_from_source(str(root / each.path))).unlink()
    package = package_of(model.origin.path)
    module = ModuleType(f"{package}.{model.name}")
    module.__package__, module.__file__ = package, str(root / model.origin.path)
    sys.modules[module.__name__] = module  # a dataclass looks its module up
    exec(compile(model.text, module.__file__, "exec"), vars(module))
    return module


def _project_modules(root: Path) -> dict[str, Path]:
    files = {
        name: str(vars(module).get("__file__"))
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
    }
    return {name: Path(file) for name, file in files.items() if file.startswith(f"{root / 'include'}/")}


def _in_order(rows: pa.Table, key: Sequence[str]) -> pa.Table:
    names = [name for name in key if name in rows.column_names] or rows.column_names
    return rows.take(pc.sort_indices(rows.select(names), [(at, "ascending") for at in range(len(names))]))


def _as_annotated(rows: pa.Table, annotation: object) -> object:
    return as_frame(rows) if "DataFrame" in str(annotation) else rows


def _explained(root: Path, model: Model, error: BaseException) -> str:
    """Places the error at the last line of the project's own code, with the lines that led there."""
    paths = {str(root / path): path for path in (model.origin.path, *(each.path for each in model.included))}
    own = [each for each in traceback.extract_tb(error.__traceback__) if each.filename in paths]
    if not own:
        return str(Problem(model.origin.path, None, describe(error)))
    *callers, last = (Problem(paths[each.filename], each.lineno, each.line or "") for each in own)
    return "\n    called from ".join(map(str, [Problem(last.path, last.line, describe(error)), *reversed(callers)]))


def _as_declared(model: Model, header: PythonHeader, returned: Any) -> pa.Table:
    def mistake(message: str, *location: str, detail: str = "") -> DataError:
        problem = str(model.origin.problem(("types", *location), message))
        return DataError(problem + detail).passing_on(problem) if detail else DataError(problem)

    if not (hasattr(returned, "__arrow_c_stream__") and hasattr(returned, "columns")):
        raise mistake(f"`{FUNCTION}` returned {type(returned).__name__}, and not an Arrow table or a DataFrame.")
    try:
        rows = pa.table(returned)
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise mistake(f"what `{FUNCTION}` returned is no table of plain values", detail=f": {error}") from None
    names = [name for name in rows.column_names if not name.startswith("__index_level_")]
    for name in (name for name in header.types if names.count(name) != 1):
        raise mistake(f"`{FUNCTION}` returned {names.count(name)} columns named '{name}'.{suggest(name, names)}", name)
    for name in (name for name in names if name not in header.types):
        raise mistake(f"`{FUNCTION}` returned the column '{name}'. Give its type here, or leave it out.")
    columns = {}
    for field in arrow_schema(header.types):
        try:
            values, is_json = rows[field.name], header.types[field.name] == "json"
            columns[field.name] = _as_json(values) if is_json else _converted(values, field.type)
        except (pa.ArrowException, ValueError, DataError) as error:
            message = f"{field.name} is declared as {header.types[field.name]}, which would alter its values"
            raise mistake(message, field.name, detail=f": {error}") from None
    return pa.table(columns)


def _as_json(values: pa.ChunkedArray) -> pa.Array:
    """Text is taken to be JSON already, as a model is given it."""
    format_value = compact_json if _family(values.type) == "text" else to_json
    return pa.array(
        [None if each is None else format_value(each) for each in values.to_pylist(maps_as_pydicts="strict")],
        pa.string(),
    )


def _converted(values: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """Raises ValueError rather than round or cut a value, which some of Arrow's casts would do."""
    if values.null_count == len(values):
        return pa.chunked_array([pa.nulls(len(values), kind)])
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if _family(values.type) != _family(kind):
        raise ValueError(f"they are {values.type}.")
    if pa.types.is_timestamp(values.type) and values.type.tz and pa.types.is_date(kind):
        raise ValueError("they are times with a zone. Take their `.dt.date`.")
    if pa.types.is_integer(values.type) and pa.types.is_decimal(kind):
        values = values.cast(pa.decimal128(38, 0))  # or Arrow would go by the largest that an integer could be
    converted = values.cast(kind)
    if pa.types.is_floating(values.type) and pa.types.is_decimal(kind):
        allowed = pc.add(pc.multiply(pc.abs(values), 1e-15), _NOISE)
        is_altered = pc.greater(pc.abs(pc.subtract(converted.cast(pa.float64()), values)), allowed)
    elif pa.types.is_date(kind) or (pa.types.is_decimal(values.type) and pa.types.is_floating(kind)):
        is_altered = pc.not_equal(converted.cast(values.type), values)
    else:
        return converted
    if altered := values.filter(is_altered)[:1].to_pylist():
        raise ValueError(f"one is {altered[0]}.")
    return converted


def _family(kind: pa.DataType) -> str | None:
    return next((name for name, tests in _FAMILIES.items() if any(test(kind) for test in tests)), None)
