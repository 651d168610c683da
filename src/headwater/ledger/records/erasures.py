"""What has been erased, and whether the warehouse has been purged of it. A value is known only by a keyed hash."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from headwater.ledger.records.holds import Holds
from headwater.ledger.statements import Records
from headwater.project.spec import digest

ACTION = "erase"


@dataclass(frozen=True)
class ErasedValue:
    exact_hash: str
    caseless_hash: str
    """This hash finds the value in a column that is read in upper case. If it already was, both hashes are equal."""
    length: int | None = None
    """The value's length lets a search pass over most cells without hashing them. Version 0.3 did not note it."""


@dataclass(frozen=True)
class ErasedKeys:
    """The keys of the rows that were erased."""

    columns: list[str] = field(default_factory=list)
    hashes: list[str] = field(default_factory=list)
    table: str = ""
    erased_by: str = ""
    """The column in which those rows had an erased value."""


@dataclass(frozen=True)
class Mention:
    """A place in the stage that has an erased value, and may be someone else's."""

    checksum: str
    """The checksum of the delivery."""
    lines: list[int] = field(default_factory=list)
    """An empty list stands for the whole file, which cannot be read as rows."""
    header: str | None = None
    """The column that has the value, unless the rows have the wrong shape."""


@dataclass(frozen=True)
class Erasure:
    """Either some values of one column, or what a person has decided about mentions of earlier ones."""

    erasure_id: str
    unit: str
    table: str
    """The table's name as its source declared it."""
    column: str = ""
    values: list[ErasedValue] = field(default_factory=list)
    keys: ErasedKeys = field(default_factory=ErasedKeys)
    removed: list[Mention] = field(default_factory=list)
    kept: list[Mention] = field(default_factory=list)
    had_rows: bool = True
    """If nothing was found, no store has anything to purge."""
    number: int = 0
    erased_at: datetime | None = None
    """None if version 0.3 made it, when no store noted anything."""


class Erasures(Records):
    def every_one(self) -> list[Erasure]:
        """Returns them in the order in which they were made."""
        return [each for each, _ in self._with_purged()]

    def not_purged(self) -> list[Erasure]:
        """Returns those whose rows the warehouse may still have."""
        return [each for each, is_purged in self._with_purged() if not is_purged]

    def unfinished(self) -> list[str]:
        """Returns the sources of which the warehouse may still have erased rows."""
        return sorted({each.unit for each in self.not_purged()})

    def last_purged(self) -> str | None:
        """Returns the id of the last erasure up to which the warehouse is clean, and so is a store filled from it."""
        last = None
        for erasure, is_purged in self._with_purged():
            if not is_purged:
                break
            last = erasure.erasure_id
        return last

    def hash_key(self) -> bytes | None:
        copy = self._sql.value("select max(hash_key) from ledger.erasures")
        return bytes.fromhex(copy) if copy else None

    def record(self, erasure: Erasure, key: bytes | None, *, is_purged: bool) -> None:
        row = {
            "erasure_key": digest(erasure.erasure_id),
            "table_name": erasure.table,
            "erased_at": erasure.erased_at,
            "is_purged": is_purged,
            "details": msgspec.json.encode(erasure).decode(),
            "hash_key": key and key.hex(),
        }
        self._sql.insert("erasures", row)

    def mark_purged(self, purged: Iterable[Erasure]) -> None:
        for each in purged:
            self._sql.update("erasures", {"is_purged": True}, "erasure_key = ?", digest(each.erasure_id))

    def _with_purged(self) -> list[tuple[Erasure, bool]]:
        """Every run reads the actions, so a project without erasures asks for nothing more."""
        if ACTION not in Holds(self._sql).every_action().values():
            return []
        rows = self._sql.recall(["erasures"], "select details, is_purged from ledger.erasures")
        found = [(msgspec.json.decode(details, type=Erasure), bool(is_purged)) for details, is_purged in rows]
        return sorted(found, key=lambda each: (each[0].number, each[0].erasure_id))
