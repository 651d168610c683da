"""Opens the analytics engine and the document store that a profile names."""

import os
from typing import cast

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from headwater.project.queries import DIALECT
from headwater.project.settings import DuckDBFile, SQLiteFile
from headwater.serve.analytics import Analytics, DatabaseAnalytics
from headwater.serve.sqlite_store import SQLiteStore
from headwater.serve.store import DocumentStore
from headwater.services.connections import needs_extra
from headwater.services.profile import Services
from headwater.warehouse.duckdb_engine import DuckDB
from headwater.warehouse.engine import Database
from headwater.warehouse.opening import open_warehouse


def open_analytics(
    services: Services, dag: str = "none", task: str = "none", *, is_read_only: bool = False
) -> Analytics:
    if "analytics" in services.scratch:
        return cast(Analytics, services.scratch["analytics"])
    settings = services.profile.analytics
    if isinstance(settings, DuckDBFile):
        return DatabaseAnalytics(DuckDB(services.root, settings, is_read_only=is_read_only))
    with needs_extra("gcp"):
        from headwater.serve.bigquery import open_bigquery
    labels = {"app": "headwater", "dag": dag, "task": task}
    return open_bigquery(settings, labels, services.meter, **services.google("BIGQUERY_EMULATOR_HOST"))


def open_documents(services: Services) -> DocumentStore:
    if "documents" in services.scratch:
        return cast(DocumentStore, services.scratch["documents"])
    settings, database = services.profile.documents, os.environ.get("FIRESTORE_DATABASE") or "main"
    if isinstance(settings, SQLiteFile):
        return SQLiteStore(services.root / settings.path, database, settings.event_url)
    with needs_extra("gcp"):
        from headwater.serve.firestore import open_firestore
    return open_firestore(database, **services.google("FIRESTORE_EMULATOR_HOST"))


def open_for_query(services: Services, sql: str) -> Analytics | Database:
    """Marts, and marts that failed their checks, are on the analytics engine. All else is in the warehouse."""
    try:
        named = [f"{each.db}_{each.name}".lower() for each in sqlglot.parse_one(sql, read=DIALECT).find_all(exp.Table)]
    except SqlglotError:
        named = []  # the warehouse will say what is wrong with it
    if any(each.startswith(("marts_", "pending_marts_")) for each in named):
        return open_analytics(services, task="sql")
    return open_warehouse(services)
