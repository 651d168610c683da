"""An embedded engine's file keeps the bytes of what was deleted from it, until it is written anew."""

from headwater.engines.duckdb.engine import DuckDB
from headwater.ledger.opening import open_warehouse
from headwater.running.ledger_access import exists
from headwater.serve.analytics.interface import DatabaseAnalytics
from headwater.serve.documents.sqlite_store import SQLiteStore
from headwater.serve.stores import open_analytics, open_documents
from headwater.stores.profile import Services


def compact(services: Services) -> None:
    """Rewrites all of them, since a publication that has left the project may have had the rows."""
    if isinstance(warehouse := open_warehouse(services).engine, DuckDB):
        warehouse.compact()
    analytics = open_analytics(services, task="erase") if exists(services, services.profile.analytics) else None
    if isinstance(analytics, DatabaseAnalytics) and isinstance(analytics.database, DuckDB):
        analytics.database.compact()
    if exists(services, services.profile.documents) and isinstance(store := open_documents(services), SQLiteStore):
        store.compact()
