"""What has been erased. Each erasure is an operator's action, so the stage and the ledger both keep it.

It is known by a keyed hash of the value. Until all that could hold the value is gone, an incident stays open, and a
warehouse that is restored to before it opens that again.
"""

import hmac
import secrets
from collections.abc import Collection
from contextlib import suppress
from dataclasses import astuple, dataclass

from headwater.errors import DataError, ProjectError
from headwater.project.loading import Project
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
    caseless_hash: str
    """For a column that is read in upper case, now or later. If it was then, the two hashes are the same."""
    table: str
    """As its source named it."""
    column: str

    @property
    def run_id(self) -> str:
        return " ".join(astuple(self))


def every_one(db: Statements) -> list[Erasure]:
    run_ids = {run_id for (_, run_id), action in holds.every_action(db).items() if action == ACTION}
    return sorted(Erasure(*each.split(" ", 3)) for each in run_ids)


def of_table(db: Statements, unit: IngestionUnit, name: str) -> list[Erasure]:
    return [each for each in every_one(db) if each.table in unit.source.names_of(name)]


def require_none_left_behind(db: Statements, project: Project, unit: IngestionUnit, new_table: str) -> None:
    """It may be an earlier table, renamed. A guess would let erased rows back in, or drop the rows of others."""
    known = {name for each in project.sources for name in (*each.source.tables, *each.source.former_tables)}
    known |= {name.removeprefix("bronze.") for name in project.declared}
    for gone in sorted({each.table for each in every_one(db)} - known):
        message = (
            f"rows were erased from bronze.{gone}, which no source has any more. If bronze.{new_table} is that "
            f"table, add `former_tables: {{{gone}: {new_table}}}`. If none is, add `former_tables: {{{gone}: null}}`."
        )
        raise ProjectError(unit.origin.problem(("tables", new_table), message))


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


def caseless_hash_of(key: bytes, value: object) -> str:
    return hash_of(key, f"\0{value}".casefold())


def any_taken(db: Statements) -> bool:
    return ACTION in holds.every_action(db).values()


def keep_loads_out(stage: Folder, unit: str) -> None:
    """A load drops only the rows that have a value, so their other versions would take their places."""
    stage.write(_cutting(unit), b"")


def let_loads_in(stage: Folder, unit: str) -> None:
    stage.delete(_cutting(unit))


def require_stage_cleaned(db: Statements, stage: Folder, unit: str) -> None:
    if unit in unfinished(db):
        with suppress(FileNotFoundError):
            stage.read(_cutting(unit))
            raise DataError(f"{UNFINISHED}.")


def _cutting(unit: str) -> str:
    return f"erasures/cutting/{unit}"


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
