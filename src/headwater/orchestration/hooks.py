"""On an Airflow worker, connections come through their providers' hooks, and so from any secrets backend."""

from typing import Any

from airflow.sdk import BaseHook
from airflow.sdk.exceptions import AirflowNotFoundException

from headwater.errors import UsageError
from headwater.stores.connections import Connection, DatabaseLink, needs_extra


class HookConnections:
    def get(self, name: str) -> Connection:
        try:
            found = BaseHook.get_connection(name)
        except AirflowNotFoundException:
            raise _missing(name) from None
        login = (found.login, found.password)
        return Connection(found.conn_type, found.host, found.port, found.schema, *login, found.extra_dejson)

    def database(self, engine: str, name: str) -> DatabaseLink:
        hook: Any
        if engine == "postgres":
            with needs_extra("postgres"):
                from airflow.providers.postgres.hooks.postgres import PostgresHook
            hook = PostgresHook(postgres_conn_id=name)
        elif engine == "trino":
            with needs_extra("trino"):
                from airflow.providers.trino.hooks.trino import TrinoHook
            hook = TrinoHook(trino_conn_id=name)
        else:
            with needs_extra("mssql"):
                from airflow.providers.microsoft.mssql.hooks.mssql import MsSqlHook
            hook = MsSqlHook(mssql_conn_id=name)
        try:
            connection = hook.connection
        except AirflowNotFoundException:
            raise _missing(name) from None
        if engine == "sqlserver":
            connection.port = connection.port or 1433  # or the hook asks for the port "None"
        return DatabaseLink(engine, name, hook.get_conn, connection.password)

    def google_credentials(self, name: str) -> Any:
        with needs_extra("gcp"):
            from airflow.providers.google.common.hooks.base_google import GoogleBaseHook
        try:
            return GoogleBaseHook(gcp_conn_id=name).get_credentials()
        except AirflowNotFoundException:
            raise _missing(name) from None


def _missing(name: str) -> UsageError:
    return UsageError(
        f"Airflow has no connection '{name}'. It looked in its secrets backend, "
        f"the variable AIRFLOW_CONN_{name.upper()} and its database."
    )
