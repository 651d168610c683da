"""An embedded engine's file keeps the bytes of what was deleted from it, until it is written anew."""

from headwater.ledger.opening import open_warehouse
from headwater.running.opening import exists
from headwater.serve.analytics import DatabaseAnalytics
from headwater.serve.opening import open_analytics, open_documents
from headwater.serve.sqlite_store import SQLiteStore
from headwater.services.profile import Services
from headwater.warehouse.duckdb_engine import DuckDB


def compact(services: Services) -> None:
    """Rewrites all of them, since a publication that has left the project may have had the rows."""
    if isinstance(warehouse := open_warehouse(services).engine, DuckDB):
        warehouse.compact()
    analytics = open_analytics(services, task="erase") if exists(services, services.profile.analytics) else None
    if isinstance(analytics, DatabaseAnalytics) and isinstance(analytics.database, DuckDB):
        analytics.database.compact()
    if exists(services, services.profile.documents) and isinstance(store := open_documents(services), SQLiteStore):
        store.compact()
