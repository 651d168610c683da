"""What has been erased. The ledger has a table of it, and the stage has it in its list of the operators' actions.

A value is known only by a keyed hash. Each store notes the last erasure that it has been purged of, so one that is
restored from a backup shows which erasures it has missed.
"""

import hmac
import secrets
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import msgspec

from headwater import clock
from headwater.errors import DataError, ProjectError
from headwater.project.loading import Project
from headwater.project.spec import digest
from headwater.project.units import IngestionUnit
from headwater.releases import holds, ledger, past_inputs
from headwater.services.folders import Folder
from headwater.warehouse.engine import Statements, insert_row

ACTION = "erase"
KEY_FILE = "erasures/key"
FINISH = "Run `headwater erase --finish`"
_UNITS_WITH_TABLE = "select distinct unit from ledger.tables where table_name = ?"
UNFINISHED = f"an erasure is unfinished, so earlier releases or copies may still hold its rows. {FINISH}"


@dataclass(frozen=True)
class ErasedValue:
    exact_hash: str
    caseless_hash: str
    """For a column that is read in upper case, now or later. If it was then, the two hashes are the same."""
    length: int | None = None
    """It lets a search pass over most cells without hashing them. Version 0.3 did not note it."""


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
    """Of the delivery."""
    lines: list[int] = field(default_factory=list)
    """Without any, it is the whole file, which cannot be read as rows."""
    header: str | None = None
    """The column that has the value, unless the rows have the wrong shape."""


@dataclass(frozen=True)
class Erasure:
    """Either some values of one column, or what a person has decided about mentions of earlier ones."""

    erasure_id: str
    unit: str
    table: str
    """As its source named it."""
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


def from_0_3(unit: str, run_id: str) -> Erasure:
    """That version kept an erasure in the id of an action."""
    exact_hash, caseless_hash, table, column = run_id.split(" ", 3)
    return Erasure(run_id, unit, table, column, [ErasedValue(exact_hash, caseless_hash)])


def enter(db: Statements, erasure: Erasure, key: bytes | None, *, is_purged: bool) -> None:
    insert_row(
        db,
        "ledger.erasures",
        erasure_key=digest(erasure.erasure_id),
        table_name=erasure.table,
        erased_at=erasure.erased_at,
        is_purged=is_purged,
        details=msgspec.json.encode(erasure).decode(),
        hash_key=key and key.hex(),
    )


def could_be_in_warehouse(db: Statements, erasure: Erasure) -> bool:
    """A warehouse that has never had the table has nothing to purge."""
    has_run = ledger.newest(db, erasure.unit) or ledger.uncommitted(db, erasure.unit)
    return erasure.had_rows and bool(has_run or db.rows(_UNITS_WITH_TABLE, f"bronze.{erasure.table}"))


def _with_purged(db: Statements) -> list[tuple[Erasure, bool]]:
    """Every run reads the actions, so a project without erasures asks for nothing more."""
    if ACTION not in holds.every_action(db).values():
        return []
    rows = db.recall("select details, is_purged from ledger.erasures")
    found = [(msgspec.json.decode(details, type=Erasure), bool(is_purged)) for details, is_purged in rows]
    return sorted(found, key=lambda each: (each[0].number, each[0].erasure_id))


def every_one(db: Statements) -> list[Erasure]:
    """Returns them in the order in which they were made."""
    return [each for each, _ in _with_purged(db)]


def not_purged(db: Statements) -> list[Erasure]:
    """Returns those whose rows the warehouse may still have."""
    return [each for each, is_purged in _with_purged(db) if not is_purged]


def unfinished(db: Statements) -> list[str]:
    """Returns the sources of which the warehouse may still have erased rows."""
    return sorted({each.unit for each in not_purged(db)})


def last_purged(db: Statements) -> str | None:
    """Returns the id of the last erasure up to which the warehouse is clean, and so is a store filled from it."""
    last = None
    for erasure, is_purged in _with_purged(db):
        if not is_purged:
            break
        last = erasure.erasure_id
    return last


def mark_purged(db: Statements, purged: Iterable[Erasure]) -> None:
    for each in purged:
        db.execute("update ledger.erasures set is_purged = ? where erasure_key = ?", True, digest(each.erasure_id))


def missed_since(every: Sequence[Erasure], last_seen: str | None) -> list[Erasure]:
    """Returns the erasures that a store has yet to be purged of, given the last one that it has noted."""
    ids = [each.erasure_id for each in every]
    later = every[ids.index(last_seen) + 1 :] if last_seen in ids else every
    return [each for each in later if each.had_rows and each.erased_at]


def numbered(db: Statements, erasure: Erasure) -> Erasure:
    number = max((each.number for each in every_one(db)), default=0) + 1
    return replace(erasure, erasure_id=secrets.token_hex(16), number=number, erased_at=clock.now())


def of_table(db: Statements, unit: IngestionUnit, name: str) -> list[Erasure]:
    return [each for each in every_one(db) if each.table in unit.source.names_of(name)]


def is_of_source(erasure: Erasure, unit: IngestionUnit) -> bool:
    return any(erasure.table in unit.source.names_of(name) for name in unit.source.tables)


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


def fingerprint(db: Statements, unit: IngestionUnit, name: str) -> str:
    """Returns a hash of all that decides which rows the table's deliveries give."""
    ids = sorted(each.erasure_id for each in of_table(db, unit, name) if each.values or each.removed)
    return digest(unit.source.tables[name].reading(), *ids)


def key_if_any(db: Statements, stage: Folder) -> bytes | None:
    """The ledger has a copy of the key, for a stage that is restored to before it had one."""
    try:
        return stage.read(KEY_FILE)
    except FileNotFoundError:
        [(copy,)] = db.rows("select max(hash_key) from ledger.erasures")
    if not copy:
        return None
    stage.write(KEY_FILE, key := bytes.fromhex(copy))
    return key


def key_in(db: Statements, stage: Folder) -> bytes:
    if key := key_if_any(db, stage):
        return key
    if every_one(db):
        raise DataError(
            f"the stage has lost {KEY_FILE}, without which erased rows would be loaded again. Restore it. "
            "If there is no copy, write any long random text to it, and erase each value again."
        )
    stage.write(KEY_FILE, key := secrets.token_hex(32).encode())
    return key


def hash_of(key: bytes, value: object) -> str:
    return hmac.digest(key, str(value).encode(), "sha256").hex()[:32]


def caseless_hash_of(key: bytes, value: object) -> str:
    return hash_of(key, f"\0{value}".casefold())


def units_built_from(
    db: Statements, sources: Collection[str], other_links: Collection[tuple[str, str]] = ()
) -> set[str]:
    """Returns those sources too. It goes by the kept releases, and so has units that no longer read them."""
    reached, links = set(sources), [*db.recall("select distinct unit, input_unit from ledger.pins"), *other_links]
    while more := {unit for unit, pinned in links if pinned in reached} - reached:
        reached |= more
    return reached


def units_reached(db: Statements, project: Project, stage: Folder, some: Collection[Erasure]) -> set[str]:
    """Returns the units that may have, or have had, rows of these erasures, by all that is known of what they read."""
    if not some:
        return set()
    sources, tables = {each.unit for each in some}, {each.table for each in some}
    for unit in project.sources:
        for names in (each for each in map(unit.source.names_of, unit.source.tables) if not tables.isdisjoint(each)):
            sources.add(unit.name)
            tables.update(names)
    for table in sorted(tables):  # a source that was renamed still has its last release under its old name
        sources.update(unit for (unit,) in db.recall(_UNITS_WITH_TABLE, f"bronze.{table}"))
    in_ledger = units_built_from(db, sources, past_inputs.links(stage))
    return in_ledger | {each.name for each in project.with_downstream(in_ledger & project.units.keys())}
