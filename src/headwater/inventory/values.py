"""What an expression of a DAG file can stand for, besides plain Python data."""

import ast
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

Scope = ChainMap[str, Any]
Branches = dict[object, int]
"""For each unknown condition around a statement, which of its branches that is in."""


@dataclass(frozen=True, order=True)
class Place:
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Unknown:
    """Only running the code would tell."""

    source: str
    reads_clock: bool = False


@dataclass(frozen=True)
class Foreign:
    """Something imported from outside the folder, by its dotted name."""

    name: str

    @property
    def last(self) -> str:
        return self.name.rpartition(".")[2]


@dataclass(eq=False)
class Made:
    """The result of calling something foreign. A `**` among the arguments stands for any others."""

    maker: Foreign
    args: list[Any]
    kwargs: dict[str, Any]
    place: Place
    kind: "Class | None" = None
    """If it is an instance of one of the folder's own classes. `kwargs` then has its attributes."""

    def get(self, *names: str, position: int | None = None, default: Any = None) -> Any:
        if position is not None and position < len(self.args):
            return self.args[position]
        return next((self.kwargs[name] for name in (*names, "**") if name in self.kwargs), default)


@dataclass(eq=False)
class Dag(Made):
    tasks: list["Task"] = field(default_factory=list)
    is_airflow_3: bool = False
    branches: Branches = field(default_factory=dict)


@dataclass(eq=False)
class Task(Made):
    dag: Dag | None = None


@dataclass(eq=False)
class Module:
    file: str
    scope: Scope


@dataclass(eq=False)
class Function:
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    scope: Scope
    file: str
    defaults: dict[str, Any]
    binding: str = "method"
    """Or `classmethod`, `staticmethod` or `property`."""


@dataclass(eq=False)
class Partial:
    callee: Any
    args: list[Any]
    kwargs: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Class:
    name: str
    bases: list[Any]
    members: dict[str, Any]
    fields: list[str]
    """The annotated names, which a dataclass takes in this order."""

    def lineage(self) -> list["Class"]:
        return [self, *(each for base in self.bases if isinstance(base, Class) for each in base.lineage())]

    @property
    def is_enum(self) -> bool:
        return any(isinstance(each, Foreign) and each.last.endswith("Enum") for each in self.bases)


@dataclass(frozen=True)
class Method:
    owner: Any
    name: str


def inside(value: Any) -> Iterator[Any]:
    """Yields the value, and all that it was made from."""
    waiting, seen = [value], set()
    while waiting:
        if id(each := waiting.pop()) in seen:
            continue
        seen.add(id(each))
        yield each
        if isinstance(each, Made):
            waiting += reversed([*each.args, *each.kwargs.values()])
        elif isinstance(each, list | tuple):
            waiting += reversed(each)


def reads_clock(value: Any) -> bool:
    return any(isinstance(each, Unknown) and each.reads_clock for each in inside(value))
