"""How far each table has been read. The stage notes that, since a run that finds no change writes no release."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime

import msgspec

from headwater import clock
from headwater.ledger.records.releases import Release
from headwater.project.declarations.bronze_tables import SourceTable
from headwater.stores.folders import Folder


@dataclass(frozen=True)
class Progress:
    compared_at: datetime
    """When all its rows were last read."""
    is_compared: bool
    """The last read was of all rows."""
    stamp: str | None = None
    cursor: str | None = None
    highest: int | str | None = None
    """The highest value of the column `cursor`."""

    def has_seen(self, stamp: str | None, *, needs_all_rows: bool) -> bool:
        """Returns whether the last read is known to have found all that another would."""
        return stamp is not None and stamp == self.stamp and (self.is_compared or not needs_all_rows)

    def since(self, table: SourceTable) -> int | date | None:
        """Returns the least value of the cursor that the next read needs, or None if it needs all rows."""
        if not (cursor := table.cursor) or cursor.column != self.cursor or self.highest is None:
            return None
        if clock.now() - self.compared_at >= cursor.compare_every:
            return None
        overlap = cursor.overlap_for(table.columns[cursor.column].type)
        if isinstance(overlap, int):
            return int(self.highest) - overlap
        with suppress(OverflowError):
            return datetime.fromisoformat(str(self.highest)) - overlap
        return None


@dataclass(frozen=True)
class _Note:
    release_id: str
    tables: dict[str, Progress]


def read(stage: Folder, unit: str, last: Release | None) -> dict[str, Progress]:
    """The note holds for one release only. After a failed run, a rollback or a restore, all rows are read again."""
    with suppress(FileNotFoundError, msgspec.DecodeError):
        note = msgspec.json.decode(stage.read(_path(unit)), type=_Note)
        if last and note.release_id == last.release_id:
            return note.tables
    return {}


def write(stage: Folder, release: Release, tables: dict[str, Progress]) -> None:
    stage.write(_path(release.unit), msgspec.json.encode(_Note(release.release_id, tables)))


def _path(unit: str) -> str:
    return f"{unit}/progress.json"
