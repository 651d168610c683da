"""Opens the analytics engine and the document store that a profile names."""

import os
from dataclasses import replace
from typing import cast

from headwater.engines.duckdb.engine import DuckDB
from headwater.ledger.ledger import Ledger
from headwater.project.settings import DuckDBFile, SQLiteFile
from headwater.serve.analytics.interface import Analytics, DatabaseAnalytics
from headwater.serve.documents.sqlite_store import SQLiteStore
from headwater.serve.store import DocumentStore
from headwater.stores.connections import needs_extra
from headwater.stores.profile import Services


def open_analytics(services: Services, dag: str = "none", task: str = "none") -> Analytics:
    """Call it only for a profile that has an analytics engine."""
    settings = services.profile.analytics
    assert settings is not None
    if isinstance(settings, DuckDBFile):
        return DatabaseAnalytics(DuckDB(services.root, settings))
    with needs_extra("gcp"):
        from headwater.serve.analytics.bigquery import open_bigquery
    return open_bigquery(settings, dag, task, services.meter, **services.google("BIGQUERY_EMULATOR_HOST"))


def database_name() -> str:
    return os.environ.get("FIRESTORE_DATABASE") or "main"


def is_left_to_profile(services: Services, ledger: Ledger, unit: str) -> bool:
    """Returns whether this is a lasting branch that has published nothing of its own for the unit."""
    branch = services.branch
    return (
        branch is not None and not branch.is_preview and branch.borrowed.has(unit, ledger.releases.newest_number(unit))
    )


def documents_of(services: Services, ledger: Ledger, unit: str) -> DocumentStore:
    """Opens the store in which a reader finds this publication's documents."""
    return open_documents(replace(services, branch=None) if is_left_to_profile(services, ledger, unit) else services)


def open_documents(services: Services) -> DocumentStore:
    if services.branch:
        return cast(DocumentStore, services.branch.documents)
    settings, database = services.profile.documents, database_name()
    if isinstance(settings, SQLiteFile):
        return SQLiteStore(services.root / settings.path, database, settings.event_url)
    with needs_extra("gcp"):
        from headwater.serve.documents.firestore import open_firestore
    return open_firestore(database, **services.google("FIRESTORE_EMULATOR_HOST"))
