"""Reaches the database of a sql source through SQLAlchemy, only to read, and so that each value comes as it is."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError
from sqlalchemy.pool import NullPool

from headwater.errors import DataError, HeadwaterError, TransientError, UsageError
from headwater.ingest.fetchers.cursors import OpenTransactions
from headwater.json_values import StoredJson
from headwater.stores.connections import Connection, needs_extra, without_password
from headwater.stores.profile import Services

_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "mssql": "mssql+pymssql",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
}
_WITH_HOOKS = {"postgres": "postgres", "mssql": "sqlserver"}
"""On a worker, these connect through their provider, which may get a login from the cloud."""
_PASSES = re.compile(r"\b(locked|deadlock\w*|time[ds]? ?out|lost connection|gone away)\b", re.IGNORECASE)
_WRONG_LOGIN = re.compile(r"authentication failed|login failed|access denied", re.IGNORECASE)
_OLDEST_START = """
    select min(xact_start) from pg_stat_activity
    where datname = current_database() and pid <> pg_backend_pid() and backend_type = 'client backend'
"""
_WRITERS = """
    with locks as (select * from pg_locks)
    select distinct writer.virtualtransaction, activity.xact_start
    from locks as own
    join locks as writer on (writer.database, writer.relation) = (own.database, own.relation)
    left join pg_stat_activity as activity on activity.pid = writer.pid
    where own.pid = pg_backend_pid() and own.relation >= 16384 and writer.mode = 'RowExclusiveLock'
"""
"""Any login can see locks, also those of a prepared transaction. The tables below that number are the system's."""


@contextmanager
def reading(services: Services, name: str) -> Iterator[sqlalchemy.Connection]:
    """Nothing is committed."""
    found = services.connections.get(name)
    engine, is_connected = _engine(services, name, found), False
    try:
        with engine.connect() as connection:
            is_connected = True
            _SET_UP.get(engine.dialect.name, lambda _: None)(connection)
            yield connection
    except (SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
        message = without_password(str(getattr(error, "orig", error)).strip(), found.password)
        failure = _kind_of(error, message, is_connected=is_connected)(f"the connection '{name}': {message}")
        if is_connected:
            failure.passing_on(f"the connection '{name}': {type(error).__name__}")
        raise failure from None


def open_transactions(database: sqlalchemy.Connection) -> OpenTransactions:
    """Only PostgreSQL is asked. This transaction must have looked at the table, so that its own locks name it."""
    if database.dialect.name != "postgresql" or (database.dialect.server_version_info or ()) < (10,):
        return OpenTransactions(None, {})
    oldest_start = database.exec_driver_sql(_OLDEST_START).scalar()
    return OpenTransactions(oldest_start, {row[0]: row[1] for row in database.exec_driver_sql(_WRITERS)})


def _kind_of(error: Exception, message: str, *, is_connected: bool) -> type[HeadwaterError]:
    if not is_connected:
        return UsageError if _WRONG_LOGIN.search(message) else TransientError
    is_lost = isinstance(error, DBAPIError) and error.connection_invalidated
    return TransientError if is_lost or _PASSES.search(message) else DataError


def _engine(services: Services, name: str, found: Connection) -> sqlalchemy.Engine:
    kind = found.conn_type or ""
    if kind == "sqlite":
        file = services.root / (found.host or found.schema or "")
        if not file.is_file():
            raise DataError(f"the connection '{name}' names {file}, which is no file.")
        uri = f"{file.as_uri()}?mode=ro"
        return sqlalchemy.create_engine(
            "sqlite://", creator=lambda: sqlite3.connect(uri, uri=True, timeout=60), poolclass=NullPool
        )
    if kind in _WITH_HOOKS:
        link = services.connections.database(_WITH_HOOKS[kind], name)
        # A T-SQL subquery cannot write, and not every server takes SQLAlchemy's first questions within a transaction.
        level = {"isolation_level": "AUTOCOMMIT"} if kind == "mssql" else {}
        with needs_extra(kind):
            return sqlalchemy.create_engine(f"{_DRIVERS[kind]}://", creator=link.connect, poolclass=NullPool, **level)
    options = {key: str(value) for key, value in found.extra.items()}
    driver = options.pop("sqlalchemy_scheme", _DRIVERS.get(kind, kind.replace("postgres+", "postgresql+")))
    url = sqlalchemy.URL.create(driver, found.login, found.password, found.host, found.port, found.schema, options)
    try:
        return sqlalchemy.create_engine(url, poolclass=NullPool)
    except ImportError as error:
        raise UsageError(f"the connection '{name}' needs its driver. Install {error.name}.") from None
    except ArgumentError:
        raise UsageError(
            f"SQLAlchemy has no dialect '{driver}' for the connection '{name}'. Install one, "
            "and name it as the connection's type, or in its extra `sqlalchemy_scheme`."
        ) from None


def _set_up_postgres(connection: sqlalchemy.Connection) -> None:
    import psycopg
    from psycopg.types.json import set_json_loads
    from psycopg.types.string import TextLoader

    class Unpadded(TextLoader):  # type: ignore[misc]
        def load(self, data: Any) -> str:
            return bytes(data).decode().rstrip(" ")

    driver: Any = connection.connection.driver_connection
    set_json_loads(lambda content: StoredJson(content if isinstance(content, str) else content.decode()), driver)
    driver.adapters.register_loader("bpchar", Unpadded)
    driver.adapters.register_loader("interval", TextLoader)  # Python has no months
    for kind in ("date", "time", "timetz", "timestamp", "timestamptz"):
        usual = driver.adapters.get_loader(psycopg.postgres.types[kind].oid, psycopg.pq.Format.TEXT)
        driver.adapters.register_loader(kind, _or_as_text(usual))
    for setting in (
        "transaction read only",
        "local timezone = 'UTC'",
        "local datestyle = iso",
        "local intervalstyle = iso_8601",
        "local extra_float_digits = 3",
    ):
        connection.exec_driver_sql(f"set {setting}")


def _or_as_text(usual: Any) -> type:
    """Python has no `infinity`, no year 10000 and no 24:00. As text, such a value can only get its own row rejected."""
    import psycopg

    class Loader(psycopg.adapt.Loader):  # type: ignore[misc]
        def __init__(self, oid: int, context: Any = None) -> None:
            self._usual = usual(oid, context)

        def load(self, data: Any) -> object:
            try:
                return self._usual.load(data)
            except psycopg.DataError:
                return bytes(data).decode()

    return Loader


def _set_up_mysql(connection: sqlalchemy.Connection) -> None:
    connection.exec_driver_sql("start transaction read only")


def _set_up_mssql(connection: sqlalchemy.Connection) -> None:
    connection.exec_driver_sql("set quoted_identifier on")


_SET_UP = {"postgresql": _set_up_postgres, "mysql": _set_up_mysql, "mariadb": _set_up_mysql, "mssql": _set_up_mssql}
