"""Purges the warehouse. The newest releases of the units are clean by then, so all else of theirs goes."""

from collections.abc import Collection

from headwater.project.loading import Project
from headwater.project.models import READABLE_LAYERS
from headwater.releases import ledger, ownership, retention, schema, states
from headwater.releases.step import Conclusion, Outcome
from headwater.serve.results import Prepared
from headwater.warehouse.engine import Transaction, quote_table
from headwater.warehouse.tables import pending_name


def purge(db: Transaction, project: Project, units: Collection[str]) -> None:
    """The caller has locked these units."""
    for name in units:
        retention.prune_all_but_newest(db, name)
        if name not in project.units:
            _empty_retired(db, name)
        for state in states.of_release(db, name, ledger.newest_number(db, name)).values():
            db.update_statistics(state.stored_as)  # which has the commonest values
    for collection in (each for unit in units for each in ownership.unclaimed(db, project).get(unit, ())):
        db.execute("delete from ledger.snapshots where collection = ?", collection)
    _drop_pending(db, project, units)
    for name in schema.TABLES:
        db.update_statistics(name)


def _empty_retired(db: Transaction, unit: str) -> None:
    """A unit that has left the project cannot be rebuilt, and its newest rows would stay stored."""
    if not (last := ledger.newest(db, unit)):
        return
    for state in states.of_release(db, unit, last.release).values():
        if ownership.owners(db).get(state.name) == unit:  # as a mart is, until it is unpublished
            db.drop_view(state.name)
        db.execute(f"drop table {quote_table(state.stored_as)}")
    db.execute("delete from ledger.tables where unit = ?", unit)
    emptied = {"write_documents": Prepared("", {}, [], []), "update_control_document": Conclusion(Outcome(""))}
    for task in ledger.finished_tasks(db, last):
        ledger.finish(db, last, task, emptied.get(task))


def _drop_pending(db: Transaction, project: Project, units: Collection[str]) -> None:
    """Drops all but those of the other units' tables. A model that has since been deleted may have left one."""
    others = {pending_name(table) for table, unit in project.owners.items() if unit not in units}
    of_models = tuple(pending_name(f"{layer}.") for layer in READABLE_LAYERS)
    for name in {each for each in db.tables_in("pending") if each.startswith(of_models)} - others:
        db.execute(f"drop table {quote_table(name)}")
