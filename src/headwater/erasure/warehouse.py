"""Purges the warehouse. The newest releases of the units are clean by then, so all else of theirs goes."""

from collections.abc import Collection

from headwater.project.loading import Project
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
        db.execute(f"drop table {quote_table(state.stored_as)}")
    db.execute("delete from ledger.tables where unit = ?", unit)
    emptied = {"write_documents": Prepared("", {}, [], []), "update_control_document": Conclusion(Outcome(""))}
    for task in ledger.finished_tasks(db, last):
        ledger.finish(db, last, task, emptied.get(task))


def _drop_pending(db: Transaction, project: Project, units: Collection[str]) -> None:
    """Drops all but those of the other units' tables. A model that has since been deleted may have left one."""
    others = {pending_name(table) for table, unit in project.owners.items() if unit not in units}
    listed = db.rows("select TABLE_NAME from INFORMATION_SCHEMA.TABLES where TABLE_SCHEMA = ?", "pending")
    for name in {f"pending.{each}" for (each,) in listed if each.startswith(("silver_", "gold_"))} - others:
        db.execute(f"drop table {quote_table(name)}")
