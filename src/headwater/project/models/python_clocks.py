"""Finds where a Python model, or a function of the project that it uses, reads the clock."""

import ast
import re
from collections.abc import Iterator, Mapping

from headwater.errors import Problem

_CLOCK_METHODS = ("today", "now", "utcnow")
_ARGUMENTS_FOR_NOW = {
    **dict.fromkeys(("time", "time_ns", "localtime", "gmtime", "ctime", "asctime"), 0),
    "strftime": 1,
}
"""The functions of the module `time` that read the clock when they are given only this many arguments."""
_READ_WORDS = ("Timestamp", "to_datetime", "datetime64")
"""These take "now" and "today" for a time."""
_CLOCK_PASSED_ON = re.compile(r"(.*\.)?(date|datetime|Timestamp|pendulum)\.(today|now|utcnow)|time\.time(_ns)?")
"""A clock that is not called on the spot, as in `default_factory=date.today`."""
_CLOCK_IN_SQL = re.compile(
    r"\bselect\b.*\b(now\(|today\(|current_date\b|current_timestamp\b)", re.IGNORECASE | re.DOTALL
)
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def clock_readings(model_path: str, modules: Mapping[str, ast.Module], advice: str) -> Iterator[Problem]:
    """Looks at all of the model's own file, and at what it can reach of the other modules, which are given by path.

    A module may be shared with a source, whose functions are free to read the clock.
    """
    for path, code in _reachable(model_path, modules):
        full_names, texts = _imported_names(modules[path]), _named_texts(modules[path])
        for node in ast.walk(code):
            if isinstance(node, ast.Call | ast.Attribute) and _reads_clock(node, full_names, texts):
                why = "depends on the clock, so the same inputs would give other rows."
                yield Problem(path, node.lineno, f"{ast.unparse(node)} {why} {advice}")
                break


def _reads_clock(node: ast.Call | ast.Attribute, full_names: Mapping[str, str], texts: Mapping[str, str]) -> bool:
    first, dot, rest = ast.unparse(node.func if isinstance(node, ast.Call) else node).partition(".")
    name = full_names.get(first, first) + dot + rest
    if not isinstance(node, ast.Call):
        return bool(_CLOCK_PASSED_ON.fullmatch(name))
    module, _, function = name.rpartition(".")
    if module == "time":
        return _ARGUMENTS_FOR_NOW.get(function) == len(node.args)
    given = _first_text(node, texts)
    if function in _READ_WORDS:
        return given in ("now", "today")
    if function in ("sql", "execute", "query"):
        return bool(_CLOCK_IN_SQL.search(given))
    return bool(module) and function in _CLOCK_METHODS


def _first_text(call: ast.Call, texts: Mapping[str, str]) -> str:
    """Returns the call's first argument, if that is text or the name of some."""
    match call.args:
        case [ast.Constant(value=str(text)), *_]:
            return text
        case [ast.JoinedStr() as template, *_]:
            return ast.unparse(template)
        case [ast.Name(id=name), *_]:
            return texts.get(name, "")
    return ""


def _named_texts(module: ast.Module) -> dict[str, str]:
    texts = {}
    for node in ast.walk(module):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=str(text))):
                texts[name] = text
    return texts


def _imported_names(module: ast.Module) -> dict[str, str]:
    """Returns the full name of each thing that the module imports, by the name that it has there."""
    names: dict[str, str] = {}
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            names |= {each.asname: each.name for each in node.names if each.asname}
        elif isinstance(node, ast.ImportFrom) and (node.module, node.names[0].name) == ("time", "*"):
            names |= {each: f"time.{each}" for each in _ARGUMENTS_FOR_NOW}
        elif isinstance(node, ast.ImportFrom):
            names |= {each.asname or each.name: f"{node.module}.{each.name}" for each in node.names}
    return names


def _is_main(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'"


def _reachable(model_path: str, modules: Mapping[str, ast.Module]) -> list[tuple[str, ast.stmt]]:
    """Returns what runs on import, and each function or class whose name is used by code that is reached."""
    statements = [(path, each) for path, module in modules.items() for each in module.body if not _is_main(each)]
    reached = [(path, each) for path, each in statements if path == model_path or not isinstance(each, _Definition)]
    unreached = [each for each in statements if each not in reached]
    for _, code in reached:
        used = {getattr(node, part, None) for node in ast.walk(code) for part in ("id", "attr", "name")}
        named = [each for each in unreached if getattr(each[1], "name", None) in used]
        unreached = [each for each in unreached if each not in named]
        reached += named
    return reached
