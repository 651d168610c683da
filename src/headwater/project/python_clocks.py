"""Finds where a Python model, or a function of the project that it uses, reads the clock."""

import ast
import re
from collections.abc import Iterator, Mapping

from headwater.errors import Problem

_CLOCK_METHODS = ("today", "now", "utcnow")
_CLOCK_CALL = re.compile(
    r"time\.(time|time_ns|localtime|gmtime|ctime|asctime)\(\)|time\.strftime\([^,]*\)"
    r"|.*(Timestamp|to_datetime|datetime64)\('(now|today)'.*"
)
_CLOCK_PASSED_ON = re.compile(r"(.*\.)?(date|datetime|Timestamp|pendulum)\.(today|now|utcnow)|time\.time(_ns)?")
"""A clock that is not called on the spot, as in `default_factory=date.today`."""
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def clock_readings(model_path: str, modules: Mapping[str, ast.Module], advice: str) -> Iterator[Problem]:
    """Looks at all of the model's own file, and at what it can reach of the other modules, which are given by path.

    A module may be shared with a source, whose functions are free to read the clock.
    """
    for path, code in _reachable(model_path, modules):
        full_names = _imported_names(modules[path])
        for node in ast.walk(code):
            if isinstance(node, ast.Call | ast.Attribute) and _reads_clock(node, full_names):
                why = "depends on the clock, so the same inputs would give other rows."
                yield Problem(path, node.lineno, f"{ast.unparse(node)} {why} {advice}")
                break


def _reads_clock(node: ast.Call | ast.Attribute, full_names: Mapping[str, str]) -> bool:
    text = re.sub(r"^\w+", lambda start: full_names.get(start[0], start[0]), ast.unparse(node))
    if isinstance(node, ast.Call):
        is_method = getattr(node.func, "attr", None) in _CLOCK_METHODS
        return is_method or bool(_CLOCK_CALL.fullmatch(text) or _CLOCK_PASSED_ON.fullmatch(text.partition("(")[0]))
    return bool(_CLOCK_PASSED_ON.fullmatch(text))


def _imported_names(module: ast.Module) -> dict[str, str]:
    """Returns the full name of each thing that the module imports, by the name that it has there."""
    names: dict[str, str] = {}
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            names |= {each.asname: each.name for each in node.names if each.asname}
        elif isinstance(node, ast.ImportFrom):
            names |= {each.asname or each.name: f"{node.module}.{each.name}" for each in node.names}
    return names


def _reachable(model_path: str, modules: Mapping[str, ast.Module]) -> list[tuple[str, ast.stmt]]:
    """Returns what runs on import, and each function or class whose name is used by code that is reached."""
    statements = [(path, each) for path, module in modules.items() for each in module.body]
    reached = [(path, each) for path, each in statements if path == model_path or not isinstance(each, _Definition)]
    unreached = [each for each in statements if each not in reached]
    for _, code in reached:
        used = {getattr(node, part, None) for node in ast.walk(code) for part in ("id", "attr", "name")}
        named = [each for each in unreached if getattr(each[1], "name", None) in used]
        unreached = [each for each in unreached if each not in named]
        reached += named
    return reached
