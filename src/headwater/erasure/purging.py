"""Once all is rebuilt: drops the earlier releases and copies, and rewrites the embedded engines' files."""

from collections.abc import Collection, Iterator

from headwater.project.loading import Project
from headwater.project.units import ServingUnit
from headwater.releases import ledger, ownership, retention, schema, states
from headwater.releases.step import Conclusion, Outcome
from headwater.running.opening import exists
from headwater.serve import change_lists, snapshot_register, unpublishing
from headwater.serve.analytics import DatabaseAnalytics
from headwater.serve.export_folder import open_export
from headwater.serve.opening import open_analytics, open_documents
from headwater.serve.results import Prepared, control_of, prepared_by
from headwater.serve.snapshots import open_snapshots
from headwater.serve.sqlite_store import SQLiteStore
from headwater.services.profile import Services
from headwater.warehouse.duckdb_engine import DuckDB
from headwater.warehouse.engine import Database, Transaction, quote_table
from headwater.warehouse.tables import pending_name


def purge(db: Transaction, project: Project, services: Services, units: Collection[str]) -> None:
    """The caller has locked these units, and their newest releases are clean."""
    for name in units:
        unit = project.units.get(name)
        if isinstance(unit, ServingUnit):
            _drop_earlier_publications(db, services, unit)
        retention.prune_all_but_newest(db, name)
        if unit is None:
            _empty_retired(db, name)
        for state in states.of_release(db, name, ledger.newest_number(db, name)).values():
            db.update_statistics(state.stored_as)  # which has the commonest values
    for collection in (each for unit in units for each in ownership.unclaimed(db, project).get(unit, ())):
        db.execute("delete from ledger.snapshots where collection = ?", collection)
    _drop_pending(db, project, services, units)
    for name in schema.TABLES:
        db.update_statistics(name)


def out_of_reach(db: Transaction, project: Project, services: Services, units: Collection[str]) -> Iterator[str]:
    """What is served, may hold the rows, and cannot be rebuilt."""
    leftovers = unpublishing.leftovers(db, project, services)
    yield from (f"{unit}: {unpublishing.describe(leftovers[unit])}" for unit in sorted(leftovers.keys() & units))
    for unit in (each for each in project.units.values() if each.name in units and isinstance(each, ServingUnit)):
        last = ledger.newest(db, unit.name)
        served = (control_of(db, last) or {}).get("snapshots", {})
        if last and served.keys() & prepared_by(db, last).held:
            yield f"{unit.name} serves held roots as they were before. Mend what holds them"


def compact(services: Services, warehouse: Database) -> None:
    """A file keeps the bytes of what was deleted from it, until it is written anew."""
    if isinstance(warehouse, DuckDB):
        warehouse.compact()
    analytics = open_analytics(services, task="erase") if exists(services, services.profile.analytics) else None
    if isinstance(analytics, DatabaseAnalytics) and isinstance(analytics.database, DuckDB):
        analytics.database.compact()
    if exists(services, services.profile.documents) and isinstance(store := open_documents(services), SQLiteStore):
        store.compact()


def _drop_earlier_publications(db: Transaction, services: Services, unit: ServingUnit) -> None:
    if not (last := ledger.newest(db, unit.name)):
        return
    snapshots, served = open_snapshots(services, unit), (control_of(db, last) or {}).get("snapshots", {})
    roots = {*served, *(root for root, _ in snapshot_register.registered(db, snapshots.collection))}
    snapshot_register.drop_all_but(db, snapshots, served)
    for root in roots:  # a warehouse that was lost has not heard of them all
        for snapshot in snapshots.store.collection(f"{snapshots.root_path(root)}/snapshots").keys() - {
            served.get(root)
        }:
            snapshots.delete(root, snapshot)
    change_lists.delete_all(snapshots.store, unit.publication.control_path())
    for place in unit.publication.export_places():
        if export := open_export(services, place):
            export.drop_replaced()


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


def _drop_pending(db: Transaction, project: Project, services: Services, units: Collection[str]) -> None:
    """All but those of the other units' tables. A model that has since been deleted may have left one."""
    others = {pending_name(table) for table, unit in project.owners.items() if unit not in units}
    listed = db.rows("select TABLE_NAME from INFORMATION_SCHEMA.TABLES where TABLE_SCHEMA = ?", "pending")
    for name in {f"pending.{each}" for (each,) in listed if each.startswith(("silver_", "gold_"))} - others:
        db.execute(f"drop table {quote_table(name)}")
    if any(name.startswith("serve_") for name in units) and exists(services, services.profile.analytics):
        analytics = open_analytics(services, task="erase")
        for name in {each for each in analytics.pending() if each.startswith("pending.marts_")} - others:
            analytics.drop(name)
