"""Opens the warehouse that a profile names."""

from typing import TYPE_CHECKING, cast

from headwater.engines.duckdb.engine import DuckDB
from headwater.engines.interface import LOCK_WAIT_SECONDS, Database
from headwater.ledger.warehouse import Warehouse
from headwater.project.settings import BigQueryWarehouse, DatabaseServer, DuckDBFile, TrinoWarehouse
from headwater.stores.connections import DatabaseLink, needs_extra
from headwater.stores.profile import Services

if TYPE_CHECKING:
    from headwater.engines.server import Server


def open_warehouse(
    services: Services, wait_seconds: float = LOCK_WAIT_SECONDS, *, is_read_only: bool = False
) -> Warehouse:
    """Opens the profile's warehouse and ledger. Only on DuckDB does a reader wait for a writer."""
    if services.branch:
        return cast(Warehouse, services.branch.warehouse)
    own = services.profile.ledger
    ledger = open_server(services.connections.database(own.engine, own.connection)) if own else None
    return Warehouse(open_engine(services, wait_seconds, is_read_only=is_read_only), ledger)


def open_engine(services: Services, wait_seconds: float = LOCK_WAIT_SECONDS, *, is_read_only: bool = False) -> Database:
    settings = services.profile.warehouse
    if isinstance(settings, DuckDBFile):
        return DuckDB(services.root, settings, wait_seconds, is_read_only=is_read_only)
    if isinstance(settings, BigQueryWarehouse):
        with needs_extra("gcp"):
            from headwater.engines.bigquery.engine import BigQuery
        return BigQuery(services, settings, "none", "none")
    if isinstance(settings, TrinoWarehouse):
        with needs_extra("trino"):
            from headwater.engines.trino.engine import Trino
        return Trino(services, settings, "none", "none")
    return open_server(services.connections.database(settings.engine, settings.connection), settings)


def open_server(link: DatabaseLink, settings: DatabaseServer | None = None) -> "Server":
    if link.engine == "postgres":
        with needs_extra("postgres"):
            from headwater.engines.postgres.engine import Postgres
        return Postgres(link, settings)
    with needs_extra("mssql"):
        from headwater.engines.sqlserver.engine import SQLServer
    return SQLServer(link, settings)
