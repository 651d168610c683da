"""What the function of a python source is given, and what it returns."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from headwater.ledger.intent import Interval
from headwater.project.declarations.sources import Source
from headwater.stores.folders import Folder


@dataclass(frozen=True)
class Request:
    """What the `function` and `check` of a python source are given."""

    source: Source
    folder: Folder
    folder_path: str
    read: Callable[[str], list[dict[str, Any]]] = lambda sql: []
    """Runs a SELECT on the warehouse. Under `headwater check` it finds no rows."""
    is_forced: bool = False
    cursor: str | None = None
    """What the function returned with the last fetch."""
    interval: Interval | None = None
    """The range of a backfill, or the time between a scheduled run and the one before."""
    is_backfill: bool = False


@dataclass(frozen=True)
class Fetched:
    """What a python source's function returns, unless it has nothing new and returns None."""

    tables: Mapping[str, Iterable[Any]]
    """Each table's rows as dicts, lists of dicts or Arrow batches. What is yielded is streamed."""
    cursor: str | None = None
