"""A shop's own database, on each engine that a sql source can read."""

import sqlite3
from contextlib import closing

import pytest

from headwater.stores.connections import EnvironmentConnections
from tests.backends import SERVERS, on, scratch_database, unique
from tests.ingest.fetchers.orders import LOCAL_TIMES
from tests.standins import servers


@pytest.fixture(scope="session")
def mariadb_port():
    with servers.mariadb() as port:
        yield port


@pytest.fixture(params=on("sqlite", "mysql", *SERVERS))
def database(request):
    return request.param


@pytest.fixture
def connect(database, request, shop, monkeypatch):
    if database == "sqlite":
        monkeypatch.setenv("AIRFLOW_CONN_TILL", '{"conn_type": "sqlite", "host": "till.db"}')
        yield lambda: sqlite3.connect(shop.root / "till.db")
    elif database == "mysql":
        import pymysql

        port, name = request.getfixturevalue("mariadb_port"), unique()
        login = {"host": servers.HOST, "port": port, "user": "till", "sql_mode": "ANSI_QUOTES"}
        with pymysql.connect(**login) as connection:
            connection.cursor().execute(f"create database {name}")
        monkeypatch.setenv("AIRFLOW_CONN_TILL", f"mysql://till@{servers.HOST}:{port}/{name}?sql_mode=ANSI_QUOTES")
        yield lambda: pymysql.connect(**login, database=name)
    else:
        with scratch_database(database, request, monkeypatch) as connection:
            monkeypatch.setenv("AIRFLOW_CONN_TILL", connection)
            yield EnvironmentConnections().database(database, "till").connect


@pytest.fixture
def execute(database, connect, shop):
    """Runs a statement on a database of the shop's, which has a table of orders."""
    shop.is_offline = False
    shop.remove("include")

    def execute(sql):
        with closing(connect()) as connection:
            connection.cursor().execute(sql)
            connection.commit()

    times = "timestamptz" if database == "postgres" else LOCAL_TIMES[database]
    execute(f'create table orders (id bigint, total decimal(12,2), "Note %s?" varchar(99), changed_at {times})')
    return execute
