"""What has been erased. Each erasure is an operator's action, so the stage and the ledger both keep it.

It is known by a keyed hash of the value. Until all that could hold the value is gone, an incident stays open, and a
warehouse that is restored to before it opens that again.
"""

import hmac
import secrets
from collections.abc import Collection
from dataclasses import dataclass

from headwater.errors import DataError
from headwater.project.sources import SourceTable
from headwater.project.spec import digest
from headwater.project.units import IngestionUnit
from headwater.releases import holds, incidents, ledger
from headwater.services.folders import Folder
from headwater.warehouse.engine import Statements

ACTION = "erase"
KEY_FILE = "erasures/key"
UNFINISHED = (
    "an erasure is unfinished, so earlier releases or copies may still hold its rows. Run `headwater erase --finish`"
)


@dataclass(frozen=True, order=True)
class Erasure:
    value_hash: str
    table: str
    """As its source names it."""
    column: str

    @property
    def run_id(self) -> str:
        return f"{self.value_hash} {self.table} {self.column}"


def of_table(db: Statements, unit: IngestionUnit, name: str) -> list[Erasure]:
    """With those of any table that has left this source, since it may be this one, renamed."""
    found = []
    for (source, run_id), action in holds.every_action(db).items():
        if action == ACTION:
            erasure = Erasure(*run_id.split(" ", 2))
            has_left = source == unit.name and erasure.table not in unit.source.tables
            if erasure.table == name or (has_left and column_of(unit.source.tables[name], erasure)):
                found.append(erasure)
    return sorted(set(found))


def column_of(table: SourceTable, erasure: Erasure) -> str | None:
    """Its name now."""
    renamed = (name for name, each in table.columns.items() if erasure.column in each.aliases)
    return erasure.column if erasure.column in table.columns else next(renamed, None)


def fingerprint(db: Statements, unit: IngestionUnit, name: str) -> str:
    """Of all that decides which rows the table's deliveries give."""
    return digest(unit.source.tables[name].reading(), *(each.run_id for each in of_table(db, unit, name)))


def key_in(stage: Folder, *, may_be_new: bool = False) -> bytes:
    try:
        return stage.read(KEY_FILE)
    except FileNotFoundError:
        if not may_be_new:
            raise DataError(
                f"the stage has lost {KEY_FILE}, without which erased rows would be loaded again. Restore it. "
                "If there is no copy, write any long random text to it, and erase each value again."
            ) from None
    stage.write(KEY_FILE, key := secrets.token_hex(32).encode())
    return key


def hash_of(key: bytes, value: object) -> str:
    return hmac.digest(key, str(value).encode(), "sha256").hex()[:32]


def any_taken(db: Statements) -> bool:
    return ACTION in holds.every_action(db).values()


def open_incident(db: Statements, unit: str) -> None:
    """A warehouse that has nothing of the source has nothing to get rid of."""
    if ledger.newest(db, unit):
        incidents.update(db, unit, "erasure", {"": UNFINISHED}, is_sent=True)


def unfinished(db: Statements) -> list[str]:
    """The sources."""
    return sorted(unit for unit, _ in incidents.units_with(db, ["erasure"])) if any_taken(db) else []


def units_built_from(db: Statements, sources: Collection[str]) -> set[str]:
    """With those themselves. It goes by the kept releases, and so has units that no longer read them."""
    reached, links = set(sources), db.rows("select distinct unit, input_unit from ledger.pins")
    while more := {unit for unit, pinned in links if pinned in reached} - reached:
        reached |= more
    return reached
