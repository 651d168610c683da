"""A database file, or an Iceberg table's data file, keeps the bytes of deleted rows until it is written anew."""

from collections.abc import Collection

from headwater.engines.duckdb.engine import DuckDB
from headwater.ledger.opening import open_warehouse
from headwater.running.ledger_access import exists
from headwater.serve.analytics.interface import DatabaseAnalytics
from headwater.serve.documents.sqlite_store import SQLiteStore
from headwater.serve.stores import open_analytics, open_documents
from headwater.stores.profile import Services


def compact(services: Services, units: Collection[str], every_unit: Collection[str]) -> None:
    """Rewrites the tables of these units, or else the whole file, and all other stores that are files.

    A publication that has left the project may have had the rows too.
    """
    if isinstance((warehouse := open_warehouse(services)).engine, DuckDB):
        warehouse.engine.compact()
    elif warehouse.own_ledger:
        with warehouse.transaction() as db:
            db.ledger.lock(*sorted({*units, *every_unit}))
            states = db.ledger.tables.pinned(db.ledger.releases.newest_numbers(units)).values()
            for each in states:
                db.engine.lay_out(each.stored_as, each.key, None)
            db.engine.rewrite({each.stored_as: each.stored_columns for each in states})
    analytics = open_analytics(services, task="erase") if exists(services, services.profile.analytics) else None
    if isinstance(analytics, DatabaseAnalytics) and isinstance(analytics.database, DuckDB):
        analytics.database.compact()
    if exists(services, services.profile.documents) and isinstance(store := open_documents(services), SQLiteStore):
        store.compact()
