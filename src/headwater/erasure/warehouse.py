"""Purges the warehouse. The newest releases of the units are clean by then, so all else of theirs goes."""

from collections.abc import Collection

from headwater.engines.interface import Transaction, quote_table
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.project.loading import Project
from headwater.project.models.model import READABLE_LAYERS
from headwater.releases import applying, open_tables, ownership, retention
from headwater.releases.step import Conclusion, Outcome
from headwater.serve.results import Prepared
from headwater.tables.versions import pending_name


def purge(db: WarehouseTransaction, project: Project, units: Collection[str]) -> None:
    """The caller has locked these units or, with a ledger of its own, all of them."""
    for name in units:
        if name not in project.units:
            _settle_open_release(db, name)
        retention.prune_all_but_newest(db, name)
        if name not in project.units:
            _empty_retired(db, name)
        for state in db.ledger.tables.of_release(name, db.ledger.releases.newest_number(name)).values():
            if db.is_apart:  # a kill may have cut an earlier pruning short
                db.remove(f"delete from {quote_table(state.stored_as)} where _closed <= {state.release}")
    applying.drop_strays(db)
    for collection in (each for unit in units for each in ownership.unclaimed(db.ledger, project).get(unit, ())):
        db.ledger.snapshots.forget(collection, db.ledger.snapshots.of(collection))
    _drop_pending(db.engine, project, units)


def update_statistics(db: WarehouseTransaction, units: Collection[str]) -> None:
    """Comes after the purge, since a server's statistics quote a table's commonest values."""
    for state in db.ledger.tables.pinned(db.ledger.releases.newest_numbers(units)).values():
        db.engine.update_statistics(state.stored_as)
    db.ledger.update_statistics()


def _settle_open_release(db: WarehouseTransaction, unit: str) -> None:
    """No run comes any more for a unit that has left the project, so what its last one had built would stay."""
    if not (release := db.ledger.releases.uncommitted(unit)):
        return
    if applying.was_applied(db, release):
        applying.apply(db, release)
        db.ledger.releases.commit(release)
        db.ledger.units.set_retired(unit, True)
    else:
        open_tables.discard(db, release, ())


def _empty_retired(db: WarehouseTransaction, unit: str) -> None:
    """A unit that has left the project cannot be rebuilt, and its newest rows would stay stored."""
    if not (last := db.ledger.releases.newest(unit)):
        return
    for state in db.ledger.tables.of_release(unit, last.release).values():
        if db.ledger.owners.of().get(state.name) == unit:  # as a mart is, until it is unpublished
            db.engine.drop_view(state.name)
        db.remove(f"drop table if exists {quote_table(state.stored_as)}")
        db.ledger.tables.forget(last, [state.name])
    emptied = {"write_documents": Prepared("", {}, [], []), "update_control_document": Conclusion(Outcome(""))}
    for task in db.ledger.tasks.finished(last):
        db.ledger.tasks.finish(last, task, emptied.get(task))


def _drop_pending(db: Transaction, project: Project, units: Collection[str]) -> None:
    """Drops all but those of the other units' tables. A model that has since been deleted may have left one."""
    others = {pending_name(table) for table, unit in project.owners.items() if unit not in units}
    of_models = tuple(pending_name(f"{layer}.") for layer in READABLE_LAYERS)
    if db.is_distributed:  # no rollback takes the scratch tables of a killed task away, and no other task is running
        of_models += ("pending.scratch_",)
    for name in {each for each in db.tables_in("pending") if each.startswith(of_models)} - others:
        db.send_later(f"drop table {quote_table(name)}")
