"""Reads a folder into its DAGs and tasks."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from headwater.errors import UsageError
from headwater.inventory.calls import Reader
from headwater.inventory.values import Dag, Place, Task

_LINKING = ("DAG", "dag", "ExternalTaskSensor", "TriggerDagRunOperator", "trigger_dag")


@dataclass(frozen=True)
class Estate:
    dags: list[Dag]
    tasks: list[Task]
    unresolved: list[tuple[Place, str]]


def read_estate(folder: Path) -> Estate:
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Give the one that holds the DAG files.")
    reader = Reader(root := folder.resolve())
    with warnings.catch_warnings(action="ignore"):  # of the files' own escapes and comparisons
        for file in _files(root, [], set()):
            name = file.relative_to(root).as_posix()
            if file.suffix == ".py":
                reader.read(name)
            elif file.suffix == ".zip":
                reader.give_up(Place(name, 1), "a packaged DAG is not read. Unpack it.")
    for task in (each for each in reader.tasks if not each.dag):  # `>>` gives it its neighbour's DAG
        if len(nearby := [each for each in reader.dags if each.place.file == task.place.file]) == 1:
            task.dag = nearby[0]
            task.dag.tasks.append(task)
    return Estate(reader.dags, reader.tasks, [*reader.unresolved, *_unreached(reader)])


def _files(folder: Path, ignored: list[tuple[Path, str]], seen: set[Path]) -> Iterator[Path]:
    seen.add(folder.resolve())
    if (own := folder / ".airflowignore").is_file():
        lines = (each.partition("#")[0].strip() for each in own.read_text("utf-8-sig", "replace").splitlines())
        ignored = [*ignored, *((folder, each) for each in lines if each)]
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or any(_matches(path.relative_to(base), each) for base, each in ignored):
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in seen and not (path / "pyvenv.cfg").exists():
            yield from _files(path, ignored, seen)


def _matches(path: Path, pattern: str) -> bool:
    """Matches as Airflow 3's glob, or as Airflow 2's regular expression."""
    glob = pattern.removeprefix("**/").strip("/")
    with suppress(re.error):
        if re.search(pattern, path.as_posix()):
            return True
    return fnmatch(path.name, glob) or fnmatch(path.as_posix(), glob)


def _unreached(reader: Reader) -> Iterator[tuple[Place, str]]:
    """Calls in a function that nothing here calls, such as a task's own."""
    for file, tree in reader.trees.items():
        for function in (
            each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef) and each not in reader.entered
        ):
            for node in (
                each for each in ast.walk(function) if isinstance(each, ast.Call) and each not in reader.reached
            ):
                if (name := getattr(node.func, "id", None) or getattr(node.func, "attr", None)) in _LINKING:
                    message = f"{name}(…) is in {function.name}, which nothing in this folder is seen to call."
                    yield Place(file, node.lineno), message
