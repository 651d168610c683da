"""How a request to a web service carries its connection's login."""

import math
import time
from collections.abc import Generator

import httpx

from headwater import __version__
from headwater.errors import TransientError, UsageError
from headwater.ingest.fetchers.web import shown
from headwater.project.declarations.remote import OAuth2, PasswordAs
from headwater.project.declarations.sources import Source
from headwater.stores.connections import Connection

_NOT_HEADERS = ("timeout", "verify", "proxies", "stream", "cert", "max_redirects", "trust_env", "check_response")
"""Extras that Airflow's own HTTP hook takes for settings."""
_TIMEOUT_SECONDS = 60

Flow = Generator[httpx.Request, httpx.Response, None]


def open_client(source: Source, connection: Connection) -> httpx.Client:
    headers = {"Accept": "application/json", "User-Agent": f"headwater/{__version__}"}
    headers |= {name: str(value) for name, value in connection.extra.items() if name not in _NOT_HEADERS}
    return httpx.Client(headers=headers, auth=_login(source, connection), timeout=_TIMEOUT_SECONDS)


def _login(source: Source, connection: Connection) -> httpx.Auth | None:
    if source.oauth2:
        return _ClientCredentials(source.oauth2, connection)
    if connection.login and not source.password_as:
        return httpx.BasicAuth(connection.login, connection.password or "")
    return _Password(connection.password, source.password_as or PasswordAs()) if connection.password else None


class _Password(httpx.Auth):
    def __init__(self, password: str, place: PasswordAs) -> None:
        self._password, self._place = password, place

    def auth_flow(self, request: httpx.Request) -> Flow:
        if self._place.parameter:
            request.url = request.url.copy_set_param(self._place.parameter, self._password)
        elif self._place.header:
            request.headers[self._place.header] = self._password
        else:
            request.headers["Authorization"] = f"Bearer {self._password}"
        yield request


class _ClientCredentials(httpx.Auth):
    """Gets a new token when the last one has run out, or is refused sooner than it said."""

    def __init__(self, settings: OAuth2, connection: Connection) -> None:
        self._settings = settings
        self._client = (connection.login or "", connection.password or "")
        self._token, self._expires_at = "", -math.inf

    def auth_flow(self, request: httpx.Request) -> Flow:
        if time.monotonic() >= self._expires_at:
            self._renew()
        reply = yield self._signed(request)
        if reply.status_code == httpx.codes.UNAUTHORIZED:
            self._renew()
            yield self._signed(request)

    def _signed(self, request: httpx.Request) -> httpx.Request:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _renew(self) -> None:
        url, is_in_body = httpx.URL(self._settings.token_url), self._settings.login_in == "body"
        form = {"grant_type": "client_credentials", **self._settings.parameters}
        if is_in_body:
            form |= dict(zip(("client_id", "client_secret"), self._client, strict=True))
        asked_at = time.monotonic()
        reply = httpx.post(url, data=form, auth=None if is_in_body else self._client, timeout=_TIMEOUT_SECONDS)
        if reply.is_server_error or reply.status_code == httpx.codes.TOO_MANY_REQUESTS:
            raise TransientError(f"{shown(url)} answered {reply.status_code}, and gave no token.")
        try:
            granted = reply.json()
            self._token = granted["access_token"]
            self._expires_at = asked_at + 0.9 * float(granted.get("expires_in") or math.inf)
        except (ValueError, LookupError, TypeError):
            raise UsageError(
                f"{shown(url)} answered {reply.status_code}, and gave no token. The connection's login and password "
                "are the client's id and secret. Some services want `login_in: body`."
            ) from None
