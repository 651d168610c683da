"""Fixtures for each implementation of a role. A connection named headwater_test_<kind> puts a real service in.

PYTEST_DONT_REWRITE: conftest.py imports this before it names it as a plugin.
"""

import json
import os
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from urllib.parse import quote
from uuid import uuid4

import pytest

from headwater.stores.connections import EnvironmentConnections, parse_connection
from tests.standins import servers
from tests.standins.trino import trino_cluster

REAL = {
    kind: os.environ.get(f"AIRFLOW_CONN_HEADWATER_TEST_{kind.upper()}") for kind in ("postgres", "sqlserver", "google")
}
SERVERS = ["postgres", *(["sqlserver"] if REAL["sqlserver"] else [])]
WAREHOUSES = ["duckdb", *SERVERS, *os.environ.get("HEADWATER_TEST_WAREHOUSES", "").split()]
"""BigQuery's stand-in and Trino are too slow for every test in CI."""


def on(*names, embedded=("duckdb", "sqlite", "local")):
    """Parameters, of which all that need a server or an extra run under `make test-cloud`."""
    return [pytest.param(name, marks=() if name in embedded else pytest.mark.cloud) for name in names]


def unique():
    return f"headwater_test_{uuid4().hex[:10]}"


@pytest.fixture(scope="session")
def postgres_uri():
    if REAL["postgres"]:
        yield REAL["postgres"]
        return
    with servers.postgres() as port:
        yield f"postgres://headwater:{quote(servers.PASSWORD, safe='')}@{servers.HOST}:{port}/postgres"


@contextmanager
def scratch_database(engine, request, patch):
    """A database of its own on the server, so that no test can touch what is there. Yields its connection."""
    server, name = REAL["sqlserver"] if engine == "sqlserver" else request.getfixturevalue("postgres_uri"), unique()
    patch.setenv("AIRFLOW_CONN_ADMIN", server)
    link = EnvironmentConnections().database(engine, "admin")
    patch.delenv("AIRFLOW_CONN_ADMIN")

    def administer(sql):
        with closing(link.connect()) as connection:
            connection.autocommit(True) if engine == "sqlserver" else connection.set_autocommit(True)
            connection.cursor().execute(sql)

    administer(f"create database {name}")
    try:
        if engine == "sqlserver":
            is_off = f"exists (select 1 from sys.databases where name = '{name}' and is_read_committed_snapshot_on = 0)"
            administer(f"if {is_off} exec('alter database {name} set read_committed_snapshot on')")
        yield json.dumps(vars(replace(parse_connection(server), schema=name)))
    finally:
        if engine == "sqlserver":  # a closed session takes a moment to end
            time.sleep(0.3)
        administer(f"drop database {name}{' with (force)' if engine == 'postgres' else ''}")


def google_project():
    return parse_connection(REAL["google"]).extra["project"] if REAL["google"] else "test"


@contextmanager
def scratch_datasets(request, patch):
    """Yields the settings of a BigQuery warehouse whose datasets are its own, and deletes them afterwards."""
    from google.auth.credentials import AnonymousCredentials
    from google.cloud.bigquery import Client

    if REAL["google"]:
        patch.delenv("NO_GCE_CHECK", raising=False)
        patch.setenv("AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT", REAL["google"])
        location = parse_connection(REAL["google"]).extra["location"]
        credentials = EnvironmentConnections().google_credentials("google_cloud_default")
    else:
        patch.setenv("BIGQUERY_EMULATOR_HOST", request.getfixturevalue("bigquery_server"))
        location, credentials = "US", AnonymousCredentials()
    client, prefix = Client(google_project(), credentials), f"{unique()}_"
    try:
        yield {"engine": "bigquery", "location": location, "dataset_prefix": prefix}
    finally:
        for dataset in (each for each in client.list_datasets() if each.dataset_id.startswith(prefix)):
            client.delete_dataset(dataset, delete_contents=True)


@pytest.fixture(scope="session")
def trino(tmp_path_factory):
    with trino_cluster(tmp_path_factory.mktemp("trino")) as cluster:
        yield cluster


@contextmanager
def scratch_schemas(cluster, patch):
    """Yields the settings of a Trino warehouse whose schemas are its own. All that it has is in folders."""
    patch.setenv("AIRFLOW_CONN_HEADWATER_WAREHOUSE", cluster.connection)
    prefix = f"{unique()}_"
    try:
        yield {"engine": "trino", "connection": "headwater_warehouse", "catalog": "iceberg", "schema_prefix": prefix}
    finally:
        cluster.remove_schemas(prefix)


@contextmanager
def warehouse_on(engine, request, patch):
    """Yields the profile's `warehouse` setting."""
    if engine == "duckdb":
        yield {"engine": "duckdb", "path": "data/warehouse.duckdb"}
        return
    if engine == "bigquery":
        with scratch_datasets(request, patch) as settings:
            yield settings
        return
    if engine == "trino":
        with scratch_schemas(request.getfixturevalue("trino"), patch) as settings:
            yield settings
        return
    engine = "postgres" if engine == "apart" else engine
    with scratch_database(engine, request, patch) as connection:
        patch.setenv("AIRFLOW_CONN_HEADWATER_WAREHOUSE", connection)
        yield {"engine": engine, "connection": "headwater_warehouse"}


@contextmanager
def ledger_on(engine, request, patch):
    """Yields the profile's `ledger` setting. The engine "apart" is PostgreSQL with the ledger in a second database."""
    if engine not in ("apart", "bigquery", "trino"):
        yield None
        return
    with scratch_database("postgres", request, patch) as connection:
        patch.setenv("AIRFLOW_CONN_HEADWATER_LEDGER", connection)
        yield {"engine": "postgres", "connection": "headwater_ledger"}


@pytest.fixture(scope="session")
def firestore_server():
    from tests.standins.firestore import firestore_stand_in

    with firestore_stand_in() as stand_in:
        yield stand_in


@pytest.fixture
def firestore(firestore_server, monkeypatch):
    monkeypatch.setenv("FIRESTORE_EMULATOR_HOST", firestore_server.address)
    yield firestore_server
    firestore_server.reset()
    firestore_server.documents.clear()


@pytest.fixture(scope="session")
def storage_server():
    with servers.cloud_storage() as url:
        yield url


@pytest.fixture
def bucket(storage_server, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", storage_server)
    return f"gs://lake/{unique()}"


@pytest.fixture(scope="session")
def bigquery_server():
    with servers.bigquery() as url:
        yield url


@pytest.fixture
def bigquery(bigquery_server, monkeypatch):
    monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", bigquery_server)
    return {"engine": "bigquery", "location": "US", "dataset_prefix": f"{unique()}_"}


@pytest.fixture
def real_google(monkeypatch):
    """The extras of the connection headwater_test_google: project, bucket, database and location. Else None."""
    if not REAL["google"]:
        return None
    monkeypatch.delenv("NO_GCE_CHECK")
    monkeypatch.setenv("AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT", REAL["google"])
    return parse_connection(REAL["google"]).extra
