"""What has been erased. The ledger has a table of it, and the stage has it in its list of the operators' actions.

A value is known only by a keyed hash. Each store notes the last erasure that it has been purged of, so one that is
restored from a backup shows which erasures it has missed.
"""

import hmac
import secrets
from collections.abc import Collection, Sequence
from dataclasses import replace

from headwater import clock
from headwater.errors import DataError, ProjectError
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.erasures import ErasedValue, Erasure
from headwater.project.loading import Project
from headwater.project.spec import digest
from headwater.project.units import IngestionUnit
from headwater.releases.stage_notes import past_inputs
from headwater.stores.folders import Folder

KEY_FILE = "erasures/key"
FINISH = "Run `headwater erase --finish`"
UNFINISHED = f"an erasure is unfinished, so earlier releases or copies may still hold its rows. {FINISH}"


def from_0_3(unit: str, run_id: str) -> Erasure:
    """That version kept an erasure in the id of an action."""
    exact_hash, caseless_hash, table, column = run_id.split(" ", 3)
    return Erasure(run_id, unit, table, column, [ErasedValue(exact_hash, caseless_hash)])


def could_be_in_warehouse(ledger: Ledger, erasure: Erasure) -> bool:
    """A warehouse that has never had the table has nothing to purge."""
    has_run = ledger.releases.newest(erasure.unit) or ledger.releases.uncommitted(erasure.unit)
    return erasure.had_rows and bool(has_run or ledger.tables.units_with(f"bronze.{erasure.table}"))


def missed_since(every: Sequence[Erasure], last_seen: str | None) -> list[Erasure]:
    """Returns the erasures that a store has yet to be purged of, given the last one that it has noted."""
    ids = [each.erasure_id for each in every]
    later = every[ids.index(last_seen) + 1 :] if last_seen in ids else every
    return [each for each in later if each.had_rows and each.erased_at]


def numbered(ledger: Ledger, erasure: Erasure) -> Erasure:
    number = max((each.number for each in ledger.erasures.every_one()), default=0) + 1
    return replace(erasure, erasure_id=secrets.token_hex(16), number=number, erased_at=clock.now())


def of_table(ledger: Ledger, unit: IngestionUnit, name: str) -> list[Erasure]:
    return [each for each in ledger.erasures.every_one() if each.table in unit.source.names_of(name)]


def is_of_source(erasure: Erasure, unit: IngestionUnit) -> bool:
    return any(erasure.table in unit.source.names_of(name) for name in unit.source.tables)


def require_none_left_behind(ledger: Ledger, project: Project, unit: IngestionUnit, new_table: str) -> None:
    """It may be an earlier table, renamed. A guess would let erased rows back in, or drop the rows of others."""
    known = {name for each in project.sources for name in (*each.source.tables, *each.source.former_tables)}
    known |= {name.removeprefix("bronze.") for name in project.declared}
    for gone in sorted({each.table for each in ledger.erasures.every_one()} - known):
        message = (
            f"rows were erased from bronze.{gone}, which no source has any more. If bronze.{new_table} is that "
            f"table, add `former_tables: {{{gone}: {new_table}}}`. If none is, add `former_tables: {{{gone}: null}}`."
        )
        raise ProjectError(unit.origin.problem(("tables", new_table), message))


def fingerprint(ledger: Ledger, unit: IngestionUnit, name: str) -> str:
    """Returns a hash of all that decides which rows the table's deliveries give."""
    ids = sorted(each.erasure_id for each in of_table(ledger, unit, name) if each.values or each.removed)
    return digest(unit.source.reading(name), *ids)


def key_if_any(ledger: Ledger, stage: Folder) -> bytes | None:
    """The ledger has a copy of the key, for a stage that is restored to before it had one."""
    try:
        return stage.read(KEY_FILE)
    except FileNotFoundError:
        if key := ledger.erasures.hash_key():
            stage.write(KEY_FILE, key)
        return key


def key_in(ledger: Ledger, stage: Folder) -> bytes:
    if key := key_if_any(ledger, stage):
        return key
    if ledger.erasures.every_one():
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
    ledger: Ledger, sources: Collection[str], other_links: Collection[tuple[str, str]] = ()
) -> set[str]:
    """Returns those sources too. It goes by the kept releases, and so has units that no longer read them."""
    reached, links = set(sources), [*ledger.pins.links(), *other_links]
    while more := {unit for unit, pinned in links if pinned in reached} - reached:
        reached |= more
    return reached


def units_reached(ledger: Ledger, project: Project, stage: Folder, some: Collection[Erasure]) -> set[str]:
    """Returns the units that may have, or have had, rows of these erasures, by all that is known of what they read."""
    if not some:
        return set()
    sources, tables = {each.unit for each in some}, {each.table for each in some}
    for unit in project.sources:
        for names in (each for each in map(unit.source.names_of, unit.source.tables) if not tables.isdisjoint(each)):
            sources.add(unit.name)
            tables.update(names)
    for table in sorted(tables):  # a source that was renamed still has its last release under its old name
        sources.update(ledger.tables.units_with(f"bronze.{table}"))
    in_ledger = units_built_from(ledger, sources, past_inputs.links(stage))
    return in_ledger | {each.name for each in project.with_downstream(in_ledger & project.units.keys())}
