"""Finds the project's files that a Python model reads, such as a table of rates. An edit of one rebuilds the model.

They are found by the text in its code, since Arrow and DuckDB open files where Python cannot see it.
"""

import ast
import glob
import hashlib
import re
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from headwater.files import finished_files, is_finished_file
from headwater.sql.included import Included

_OF_HEADWATER = (".py", ".pyc", ".sql", ".test.yaml", "/_layer.yaml")
_FOLDERS_OF_HEADWATER = ("include/dbt/", "include/sources/", "include/publications/")
_WRITTEN_BY_HEADWATER = ("data", "dags", "build", "schemas")
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%(\(\w+\))?[\d.]*[sd]")
_LONGEST_PATH = 255


def files_named(root: Path, code: Iterable[tuple[str, ast.Module]]) -> list[Included]:
    """Returns each file that these modules name in full, by a pattern, or by its folder, with a hash as its text."""
    texts = {(path, text, pattern) for path, module in code for text, pattern in _texts(module)}
    in_include = [name for name, _ in finished_files(root, "include") if _may_be_data(name)]
    found = {name for _, _, pattern in texts for name in in_include if _is_named_by(name, pattern)}
    elsewhere = _files_outside_include(root, {pattern.lstrip("./").partition("/")[0] for _, _, pattern in texts})
    found |= {name for _, _, pattern in texts for name in elsewhere if "." in pattern and _is_named_by(name, pattern)}
    for path, text, _ in texts:
        places = ((folder / text).resolve() for folder in (root, *(root / path).parents[:2]))
        found |= {each.relative_to(root).as_posix() for each in places if each.is_relative_to(root) and each.is_file()}
    return [Included(name, name, 1, f"# sha256: {_checksum(root / name)}") for name in sorted(found)]


def _files_outside_include(root: Path, names: Collection[str]) -> list[str]:
    """Returns the files in the project's own folder, and in those of its other folders that the code names."""
    entries = [
        each for each in root.iterdir() if is_finished_file(each.name) and each.name not in _WRITTEN_BY_HEADWATER
    ]
    files = [each.name for each in entries if each.is_file()]
    for folder in (each for each in entries if each.is_dir() and each.name in names):
        files += [name for name, _ in finished_files(root, folder.name)]
    return list(filter(_may_be_data, files))


def _may_be_data(name: str) -> bool:
    """A pattern or a folder's name does not stand for the project's own code, or `"target"` would name dbt's output."""
    return not name.endswith(_OF_HEADWATER) and not name.startswith(_FOLDERS_OF_HEADWATER)


def _texts(module: ast.Module) -> Iterator[tuple[str, str]]:
    """Yields each text that could be a path, and the same as a pattern. What an f-string fills in may be anything."""
    for node in ast.walk(module):
        if isinstance(node, ast.JoinedStr):
            parts = (glob.escape(str(each.value)) if isinstance(each, ast.Constant) else "*" for each in node.values)
            yield "", "".join(parts)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            # A path may also stand in quotes within a query.
            for text in (node.value, *node.value.split("'")[1::2]):
                if text.isprintable() and 0 < len(text.encode()) <= _LONGEST_PATH:
                    yield text, _PLACEHOLDER.sub("*", text)


def _is_named_by(name: str, pattern: str) -> bool:
    """Returns whether the pattern fits the end of the file's path, or the end of its folder's.

    >>> patterns = ["rates.csv", "../fx/*.csv", "fx", ".csv", "rates", "*", "include"]
    >>> [_is_named_by("include/fx/rates.csv", each) for each in patterns]
    [True, True, True, True, False, False, False]
    """
    parts = [each for each in pattern.split("/") if each not in ("", ".", "..")]
    pattern = "/".join(parts).replace("**/", "*")
    if not any(each.isalpha() for each in pattern) or pattern == "include":
        return False
    if pattern.startswith("."):
        return name.endswith(pattern)
    return any(fnmatchcase(f"/{each}", f"*/{pattern}") for each in (name, PurePosixPath(name).parent))


def _checksum(file: Path) -> str:
    """Line ends do not count in text, so that a checkout on another system has the same code hash."""
    content = file.read_bytes()
    return hashlib.sha256(content if b"\0" in content else content.replace(b"\r\n", b"\n")).hexdigest()
