"""The stage's note of when each table with a cursor was last compared with its source, and of what had gone by then.

If the note is lost, the next run compares again.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

import msgspec

from headwater.errors import count
from headwater.project.units import IngestionUnit
from headwater.stores.folders import Folder


@dataclass(frozen=True)
class Comparison:
    at: datetime
    of: str
    """A hash of all that it rests on. When that changes, the table is compared again at once."""
    gone_count: int = 0
    """How many rows bronze keeps that the source no longer has."""


def read(stage: Folder, unit: str) -> dict[str, Comparison]:
    try:
        return msgspec.json.decode(stage.read(_path(unit)), type=dict[str, Comparison])
    except (FileNotFoundError, msgspec.DecodeError):
        return {}


def note(stage: Folder, unit: str, made: Mapping[str, Comparison]) -> None:
    stage.write(_path(unit), msgspec.json.encode({**read(stage, unit), **made}))


def undecided_deletions(stage: Folder, unit: IngestionUnit) -> list[str]:
    """Returns a message for each table whose source has deleted rows, and that does not say what to do then."""
    source = unit.source
    undecided = [name for name, table in source.tables.items() if source.compares(table) and table.apply != "replace"]
    last = read(stage, unit.name) if undecided else {}
    return [
        str(
            unit.origin.problem(
                ("tables", name),
                f"bronze.{name} has {count(last[name].gone_count, 'row', 'rows')} that its source no longer has. "
                "Set `apply: replace` to follow deletions, or `apply: upsert` to keep such rows.",
            )
        )
        for name in undecided
        if name in last and last[name].gone_count
    ]


def _path(unit: str) -> str:
    return f"{unit}/compared.json"
