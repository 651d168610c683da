"""Puts a branch on its profile's newest releases. Making a branch is the same, from nothing.

Where the profile has moved on, the branch gives up its own releases and borrows again. Its next run then finds the
edits there stale, and builds only them. It keeps the releases of all other units.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from uuid import uuid4

from headwater.branches.base import Base, News, read_base
from headwater.branches.folders import Record
from headwater.branches.pulling import COPIES
from headwater.branches.warehouses import OWN_SCHEMAS, BranchPlace
from headwater.engines.interface import Transaction, quote_table
from headwater.ledger import copying
from headwater.ledger.copying import LedgerCopy
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.format import Format
from headwater.ledger.schema import FORMAT
from headwater.ledger.warehouse import Warehouse, WarehouseTransaction
from headwater.privacy.marks import marks_of
from headwater.project.loading import Project
from headwater.project.units import IngestionUnit, is_serving, is_source
from headwater.releases.plans.staleness import has_new_declarations
from headwater.serve import origins
from headwater.tables import heads


@dataclass(frozen=True)
class Fork:
    """A profile as of one moment."""

    base: Base
    ledger: LedgerCopy | None = None


def read_fork(project: Project, place: BranchPlace, record: Record, profile: Warehouse | None) -> Fork:
    if not profile:
        return Fork(Base())
    with profile.transaction() as db:
        base, copy = read_base(project, db.ledger)
        if place.is_preview:
            copy = copy.without_warnings()
        else:
            # A layer that was rolled back is where a mend is tried, so only a source stays held.
            copy = copy.settled(held_units=list(filter(is_source, base.units)))
        if not place.may_copy_personal(record):
            copy = copy.without_results(_personal_publications(db.ledger, project))
            if record.personal_columns or any(each.has_personal for each in base.units.values()):
                copy = copy.without_quotes()
    return Fork(base, copy)


def _personal_publications(ledger: Ledger, project: Project) -> list[str]:
    newest = ledger.releases.newest_of_all()
    return [unit for unit in filter(is_serving, newest) if origins.mask_of(ledger, project, newest[unit]).hides_any]


def empty(place: BranchPlace, record: Record, keeping_deliveries_of: Collection[str] = ()) -> Record:
    """Deletes all that the branch has built and copied, and returns its new record."""
    place.folder.write(record := replace(record, format=FORMAT, base=None, own_tables=[]))
    place.drop_schemas(record)
    place.folder.clear_all_but_stage()
    place.folder.clear_stage(keeping_deliveries_of)
    return record


def start_anew(project: Project, place: BranchPlace, record: Record, fork: Fork) -> Record:
    """Only the deliveries of sources that the profile lacks stay, since they may be impossible to fetch again."""
    staged = (each.name for each in place.folder.stage.glob("*"))
    record = empty(place, record, [name for name in staged if is_source(name) and name not in fork.base.units])
    with place.warehouse(record, fork.base, marks_of(project)).transaction() as db:
        copying.create_empty(db.ledger)
        db.ledger.format.record(Format(FORMAT, fork.base.warehouse_id or uuid4().hex, db.is_apart))
        for name in OWN_SCHEMAS:
            db.engine.create_schema(name)
        if fork.ledger:
            fork.ledger.write_to(db.ledger)
        _borrow(db.engine, place, fork.base, fork.base.units)
    place.folder.write(record := replace(record, base=fork.base))
    return record


def catch_up(project: Project, place: BranchPlace, record: Record, fork: Fork, undone: Collection[str]) -> Record:
    """Also borrows the `undone` units again. If this is killed, the branch is left to be started anew."""
    assert record.base is not None
    assert fork.ledger is not None
    old, new = record.base, fork.base
    with place.warehouse(record, old, marks_of(project)).transaction() as db:
        own = own_units(db.ledger, old)
        moved = {unit for unit in {*old.units, *new.units} if old.units.get(unit) != new.units.get(unit)}
        given_up = own & _with_readers(db.ledger, {*moved, *undone})
        if any(map(is_serving, given_up)):  # the publications share one file of documents
            given_up |= set(filter(is_serving, own))
        kept = (own | new.units.keys()) - moved - given_up

        place.folder.write(replace(record, base=None))
        place.folder.clear_stage(keeping=kept & own)
        if not any(map(is_serving, kept & own)):
            place.folder.documents.unlink(missing_ok=True)
            db.ledger.snapshots.forget_all()
        fork.ledger.write_to(db.ledger, keeping=kept)
        _drop_all_but(db, old, kept)
        _borrow(db.engine, place, new, new.units.keys() - kept)
    place.folder.write(record := replace(record, base=new))
    return record


def can_catch_up(record: Record, news: News) -> bool:
    return record.base is not None and record.format == FORMAT and not news.is_other_warehouse


def own_units(ledger: Ledger, base: Base) -> set[str]:
    """Returns the units of which the branch has made or begun a release."""
    borrowed = base.borrowed
    return {unit for unit, number in ledger.releases.last_opened().items() if not borrowed.has(unit, number)}


def undone_units(ledger: Ledger, project: Project, base: Base) -> list[str]:
    """Returns the units whose edit has been taken back, so that the profile's tables are right for them again."""
    found, newest = [], ledger.releases.newest_of_all()
    for name in sorted(own_units(ledger, base) & project.units.keys() & base.units.keys()):
        unit, borrowed, last = project.units[name], base.units[name], newest[name]
        has_only_failed = last.release <= borrowed.newest
        if isinstance(unit, IngestionUnit):  # an edit that failed has fetched files all the same
            was_edited = has_only_failed or last.code_hash != unit.code_hash
            found += [name] if was_edited and not has_new_declarations(ledger, unit, borrowed.newest) else []
        elif not has_only_failed and last.code_hash != unit.code_hash == borrowed.code_hash:
            found.append(name)
    return found


def _with_readers(ledger: Ledger, units: set[str]) -> set[str]:
    """Returns these units, and each that was built from one of them, however indirectly."""
    while readers := {unit for unit, read in ledger.pins.links() if read in units} - units:
        units = units | readers
    return units


def _drop_all_but(db: WarehouseTransaction, old: Base, kept: Collection[str]) -> None:
    """Drops the tables, views and copies of all other units."""
    engine = db.engine
    needed = db.ledger.tables.in_use(kept) | set(map(heads.table_of, kept))
    for name in sorted(set(engine.tables_in("store")) - needed):
        if name in old.units_by_table and (engine.is_distributed or not engine.has_table(name)):
            engine.drop_view(name)
        else:
            engine.send_later(f"drop table {quote_table(name)}")
    for name in () if engine.is_distributed else engine.tables_in(COPIES):
        if f"store.{name.partition('.')[2].rpartition('_')[0]}" not in needed:
            engine.send_later(f"drop table {quote_table(name)}")


def _borrow(engine: Transaction, place: BranchPlace, base: Base, units: Collection[str]) -> None:
    """A view cannot be written to, so no step can change the profile's rows through it, whatever the login may do."""
    for unit in map(base.units.__getitem__, units):
        for table in unit.tables:
            if full_name := place.full_name(table):
                engine.create_view(table, unit.versions_of(table, full_name).select)
