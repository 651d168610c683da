"""Profiles name Airflow connections. Away from a worker, a connection is read from AIRFLOW_CONN_<ID>."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from headwater.errors import UsageError

_GOOGLE_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


@dataclass(frozen=True)
class DatabaseLink:
    engine: str
    name: str
    connect: Callable[[], Any] = field(repr=False)
    password: str | None = field(repr=False)

    def without_secrets(self, text: str) -> str:
        return without_password(text, self.password)


def without_password(text: str, password: str | None) -> str:
    for secret in (password, quote(password, safe="")) if password else ():
        text = text.replace(secret, "***")
    return text


class Connections(Protocol):
    def get(self, name: str) -> "Connection": ...

    def database(self, engine: str, name: str) -> DatabaseLink: ...

    def google_credentials(self, name: str) -> Any: ...


@dataclass(frozen=True, repr=False)
class Connection:
    conn_type: str | None = None
    host: str | None = None
    port: int | None = None
    schema: str | None = None
    login: str | None = None
    password: str | None = None
    extra: dict[str, Any] = field(default_factory=dict)

    def url(self) -> str:
        """Returns the address of a web service. Airflow's forms keep its scheme and its path in different fields.

        >>> parse_connection("https://example.com/hooks/1").url()
        'https://example.com/hooks/1'
        >>> Connection("http", "example.com", 8443, "https").url()
        'https://example.com:8443'
        """
        scheme, _, host = (self.host or "").rpartition("://")
        host, _, path = host.partition("/")
        if self.schema in ("http", "https"):
            scheme = scheme or self.schema
        else:
            path = path or self.schema or ""
        scheme = scheme or ("http" if self.conn_type == "http" else "https")
        return f"{scheme}://{host}{f':{self.port}' if self.port else ''}/{path}".removesuffix("/")


def parse_connection(text: str) -> Connection:
    """Airflow's two forms: a URI, or JSON. Raises ValueError, whose message may hold a secret.

    >>> parse_connection("mssql://app:p%40ss@10.0.0.3:1433/market?login_timeout=5").password
    'p@ss'
    """
    if text.lstrip().startswith("{"):
        given = json.loads(text)
        extra = given.get("extra") or {}
        values = {name: given.get(name) for name in ("conn_type", "host", "schema", "login", "password")}
        port = int(given["port"]) if given.get("port") else None
        return Connection(**values, port=port, extra=json.loads(extra) if isinstance(extra, str) else extra)
    uri = urlsplit(text.strip())
    if not uri.scheme or "@" in uri.path + uri.fragment or (uri.query and "@" in uri.query.partition("=")[0]):
        raise ValueError("not a URI, or its password is not percent-encoded")
    query = dict(parse_qsl(uri.query))
    return Connection(
        conn_type=uri.scheme.replace("postgresql", "postgres").replace("-", "_"),
        host=unquote(uri.hostname or "") or None,
        port=uri.port,
        schema=unquote(uri.path.lstrip("/")) or None,
        login=unquote(uri.username or "") or None,
        password=unquote(uri.password or "") or None,
        extra=json.loads(query["__extra__"]) if "__extra__" in query else query,
    )


class EnvironmentConnections:
    def get(self, name: str) -> Connection:
        if (found := _from_environment(name)) is None:
            raise UsageError(f"the connection '{name}' is not set. Looked in the variable {_variable(name)}.")
        return found

    def database(self, engine: str, name: str) -> DatabaseLink:
        found = self.get(name)
        return DatabaseLink(engine, name, lambda: _connect(engine, found), found.password)

    def google_credentials(self, name: str) -> Any:
        """Returns the connection's key if it has one, and else the credentials of the machine or of `gcloud`."""
        import google.auth
        from google.auth.exceptions import GoogleAuthError
        from google.oauth2.service_account import Credentials

        extra = (_from_environment(name) or Connection()).extra
        try:
            if key := extra.get("keyfile_dict"):
                info = json.loads(key) if isinstance(key, str) else key
                return Credentials.from_service_account_info(info, scopes=_GOOGLE_SCOPES)
            if path := extra.get("key_path"):
                return Credentials.from_service_account_file(path, scopes=_GOOGLE_SCOPES)
            return google.auth.default(scopes=_GOOGLE_SCOPES)[0]
        except (GoogleAuthError, ValueError, OSError):
            raise UsageError(
                f"no usable Google credentials. Looked for a key in {_variable(name)}, then for default credentials. "
                "On a laptop, run `gcloud auth application-default login`."
            ) from None


def _variable(name: str) -> str:
    return f"AIRFLOW_CONN_{name.upper()}"


def _from_environment(name: str) -> Connection | None:
    text = os.environ.get(_variable(name))
    try:
        return parse_connection(text) if text else None
    except ValueError:
        message = f"{_variable(name)} is neither JSON nor a URI. In a URI, percent-encode the password."
        raise UsageError(message) from None


def _connect(engine: str, found: Connection) -> Any:
    """As the providers' hooks do, extras go to the driver."""
    extra = {name: value for name, value in found.extra.items() if name != "sqlalchemy_scheme"}
    login = {"user": found.login, "password": found.password}
    if engine == "postgres":
        import psycopg

        return psycopg.connect(host=found.host, port=found.port, dbname=found.schema, **login, **extra)
    if engine == "trino":
        return _connect_to_trino(found)
    import pymssql

    extra = {name: int(value) if name.endswith("timeout") else value for name, value in extra.items()}
    return pymssql.connect(found.host, port=str(found.port or 1433), database=found.schema or "", **login, **extra)


def _connect_to_trino(found: Connection) -> Any:
    """It takes the provider's names for the extras, and a password or a JWT."""
    import trino

    extra, login = found.extra, None
    if found.password or extra.get("auth") == "jwt":
        by_password = trino.auth.BasicAuthentication(found.login, found.password)
        login = by_password if found.password else trino.auth.JWTAuthentication(extra.get("jwt__token"))
    verify = {"true": True, "false": False}.get(str(extra.get("verify", True)).lower(), extra.get("verify"))
    settings = {"http_scheme": extra.get("protocol", "http"), "session_properties": extra.get("session_properties")}
    return trino.dbapi.connect(found.host, found.port, found.login, "headwater", auth=login, verify=verify, **settings)


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise UsageError(f"this needs {error.name}. Install Headwater with its extra [{extra}].") from error
