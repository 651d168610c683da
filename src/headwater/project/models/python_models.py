"""A model in Python: its header is its docstring, and its function `model` gives its rows. Reading runs none of it."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from sqlglot import exp

from headwater.errors import Problem, ProjectError
from headwater.project.files import read_text
from headwater.project.models.python_clocks import clock_readings
from headwater.project.models.python_files import files_named
from headwater.sql.included import Included

FUNCTION = "model"
TODAY = "today"
"""The parameter that is given the release's day."""


@dataclass(frozen=True)
class Script:
    header: str
    """On the lines that it has in the file."""
    code: str
    """All that follows the header."""
    parameters: list[str]
    line: int
    """Of its function."""


def read_script(text: str, path: str) -> Script:
    module = _parsed(text, path)
    if (header := ast.get_docstring(module, clean=False)) is None:
        advice = "start with a docstring that gives `key`, `inputs` and `types`."
        raise ProjectError(Problem(path, 1, f"{advice} If this is no model, start its name with _."))
    function = next((each for each in module.body if isinstance(each, ast.FunctionDef) and each.name == FUNCTION), None)
    if function is None:
        raise ProjectError(Problem(path, None, f"define the function `{FUNCTION}`, which returns the rows."))
    docstring = module.body[0]
    return Script(
        header="\n" * (docstring.lineno - 1) + header,
        code="\n".join(text.split("\n")[docstring.end_lineno :]).strip(),
        parameters=[each.arg for each in (*function.args.args, *function.args.kwonlyargs)],
        line=function.lineno,
    )


def stand_in_query(inputs: Iterable[str]) -> exp.Query:
    """Returns SQL that stands for the Python, and may use any row and column of these tables in an unknown way.

    >>> stand_in_query(["silver.orders"]).sql()
    'SELECT * FROM PYTHON((SELECT * FROM silver.orders))'
    """
    tables = [exp.select("*").from_(exp.to_table(each)).subquery() for each in dict.fromkeys(inputs)]
    return exp.select("*").from_(exp.Table(this=exp.Anonymous(this="python", expressions=tables)))


def require_no_clock(path: str, text: str, included: Iterable[Included]) -> None:
    modules = {path: _parsed(text, path)} | {each.path: _parsed(each.text, each.path) for each in included}
    if problems := list(clock_readings(path, modules, f"Have `{FUNCTION}` take the parameter `{TODAY}`.")):
        raise ProjectError(*problems)


def files_used(root: Path, path: str, text: str) -> tuple[Included, ...]:
    """Returns the project's modules that a model imports and the files that it reads. Their edits are its edits."""
    modules = modules_imported(root, path, text)
    code = {path: text} | {each.path: each.text for each in modules}
    others = files_named(root, [(name, _parsed(source, name)) for name, source in code.items()])
    return (*modules, *(each for each in others if each.path not in code))


def modules_imported(root: Path, path: str, text: str) -> tuple[Included, ...]:
    found: dict[str, Included] = {}
    files = [(path, text)]
    for importer, source in files:
        for name in _imports(_parsed(source, importer), importer):
            stem = name.replace(".", "/")
            file = next((each for each in (f"{stem}/__init__.py", f"{stem}.py") if (root / each).is_file()), None)
            if not file and name.startswith("_") and (root / importer).with_name(f"{name}.py").is_file():
                raise ProjectError(Problem(importer, None, f"import the module beside it with `from . import {name}`."))
            if file and name not in found:
                found[name] = Included(name, file, 1, read_text(root, file))
                files.append((file, found[name].text))
    return tuple(found.values())


def package_of(path: str) -> str:
    return ".".join(PurePosixPath(path).parent.parts)


def _imports(module: ast.Module, path: str) -> Iterator[str]:
    """Returns each name that may be a module, with the packages above it."""
    for node in ast.walk(module):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = _imported_from(node, path) if isinstance(node, ast.ImportFrom) else []
            for parts in ([*start, *each.name.split(".")] for each in node.names):
                yield from (".".join(parts[:length]) for length in range(1, len(parts) + 1))


def _imported_from(node: ast.ImportFrom, path: str) -> list[str]:
    above = PurePosixPath(path).parts[: -node.level] if node.level else ()
    return [*above, *(node.module.split(".") if node.module else ())]


def _parsed(text: str, path: str) -> ast.Module:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError) as error:
        message = getattr(error, "msg", error)
        raise ProjectError(Problem(path, getattr(error, "lineno", None), f"not valid Python: {message}.")) from None
