"""Remembers what the project's SQL and YAML have shown, so that each process need not read it again.

The entries are in the user's cache folder. Each is named by all that decides it, and may be deleted at any time.
"""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from headwater.files import write_whole
from headwater.project.spec import Location, Origin, Parsed, S, checked, digest, read_yaml
from headwater.sql.included import Included
from headwater.sql.macros import Macros, mentioned_in

T = TypeVar("T")


@dataclass(frozen=True)
class Outline:
    header: dict[str, Any]
    lines: list[tuple[Location, int]]
    """Of each setting in the header."""
    reads: dict[str, int]
    """The other tables that the query and its checks name, and on which line."""
    reads_day: bool
    code_hash: str
    """Of what decides its rows and whether they pass. Comments, descriptions and layout do not."""
    tree: msgspec.Raw
    """The query as sqlglot saves it. It is decoded only for a model that is built."""


@dataclass(frozen=True)
class _Yaml:
    values: Any
    lines: list[tuple[Location, int]]


def parse_remembered_yaml(kind: type[S], text: str, path: str) -> Parsed[S]:
    """Use it only for a file that holds no secret."""

    def read() -> _Yaml:
        values, origin = read_yaml(text, path, is_strict=is_strict)
        return _Yaml(values, list(origin.lines.items()))

    is_strict = kind.model_config["extra"] == "forbid"
    found = remembered(_Yaml, (text, is_strict), read)
    return checked(kind, found.values, Origin(path, dict(found.lines)))


_PACKAGES = (Path(__file__).parent, Path(__file__).parents[1] / "sql")


def remembered(kind: type[T], subject: object, work_out: Callable[[], T]) -> T:
    """The subject has all that decides the result, but for the code of sqlglot, of this package and of `sql`."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "headwater")  # noqa: PTH111
    entry = folder / digest(list(map(version_of, _PACKAGES)), kind.__name__, subject)
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(entry.read_bytes(), type=kind)
    found = work_out()
    with suppress(OSError):  # a worker may have no home to write to
        if folder.is_absolute():
            write_whole(entry, msgspec.json.encode(found))
    return found


@cache
def version_of(package: Path) -> str:
    return digest(version("sqlglot"), [each.read_text("utf-8") for each in sorted(package.rglob("*.py"))])


def require_sound_macro(macro: Included, macros: Mapping[str, Included]) -> None:
    """Raises for a mistake in the macro, whether or not a model calls it."""
    remembered(bool, mentioned_in(macro.text, macros), lambda: bool(Macros(macros).define(macro.name)))
