"""A web service that answers with pages of JSON. A table is stored only once its last page has come."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

import httpx

from headwater import __version__
from headwater.errors import DataError, UsageError
from headwater.ingest.deliveries import Delivery
from headwater.ingest.fetchers.cursors import Position, Progress
from headwater.ingest.fetchers.fetch import Fetch
from headwater.ingest.fetchers.web import Reply, follow, get_json, shown
from headwater.ingest.records import flattened
from headwater.project.remote import Paging, PasswordAs
from headwater.project.sources import SourceTable
from headwater.project.spec import digest
from headwater.services.connections import Connection

Record = dict[str, Any]
_NOT_HEADERS = ("timeout", "verify", "proxies", "stream", "cert", "max_redirects", "trust_env", "check_response")
"""Extras that Airflow's own HTTP hook takes for settings."""


def deliveries(fetch: Fetch) -> Iterator[Delivery]:
    source = fetch.source
    connection = fetch.step.services.connections.get(source.connection) if source.connection else Connection()
    base = source.url or connection.url()
    with _client(connection, source.password_as) as client:
        for name in filter(fetch.takes_part, source.tables):
            table = source.tables[name]
            progress = Progress(fetch, name) if table.cursor else None
            pages = _pages(client, _first_url(base, table, progress), table, source.max_pages)
            file = fetch.write_records(name, _watched(pages, progress))
            yield from fetch.deliver(name, file, progress.saved() if progress else None)


def _client(connection: Connection, password_as: PasswordAs | None) -> httpx.Client:
    headers = {"Accept": "application/json", "User-Agent": f"headwater/{__version__}"}
    headers |= {name: str(value) for name, value in connection.extra.items() if name not in _NOT_HEADERS}
    password = connection.password

    def sign(request: httpx.Request) -> httpx.Request:
        if password and password_as and password_as.parameter:
            request.url = request.url.copy_set_param(password_as.parameter, password)
        elif password and password_as and password_as.header:
            request.headers[password_as.header] = password
        elif password:
            request.headers["Authorization"] = f"Bearer {password}"
        return request

    auth = (connection.login, password or "") if connection.login and not password_as else sign
    return httpx.Client(headers=headers, auth=auth, timeout=60)


def _first_url(base: str, table: SourceTable, progress: Progress | None) -> httpx.URL:
    try:
        url = httpx.URL(f"{base.rstrip('/')}/{table.path.lstrip('/')}" if table.path else base)
    except httpx.InvalidURL as error:
        raise UsageError(f"the source's url, connection and path do not make a URL: {error}.") from None
    parameters = dict(table.parameters)
    if progress and progress.cursor.parameter and (start := progress.start) is not None:
        parameters[progress.cursor.parameter] = _spelled(start)
    if progress and progress.cursor.end_parameter and (end := progress.end) is not None:
        parameters[progress.cursor.end_parameter] = _spelled(end)
    if table.paging and table.paging.by in ("page", "offset"):
        first = int(table.paging.by == "page") if table.paging.first is None else table.paging.first
        parameters[table.paging.parameter or ""] = str(first)
    return url.copy_merge_params(parameters) if parameters else url


def _spelled(position: Position) -> str:
    return str(position) if isinstance(position, int) else position.isoformat().replace("+00:00", "Z")


def _pages(client: httpx.Client, first: httpx.URL, table: SourceTable, max_pages: int) -> Iterator[list[Record]]:
    url: httpx.URL | None = first
    asked: set[httpx.URL] = set()
    last = None
    while url is not None:
        if len(asked) == max_pages:
            raise DataError(f"{shown(first)} has over {max_pages:,} pages. Ask for larger ones, or raise max_pages.")
        asked.add(url)
        reply = get_json(client, url)
        records = _records(reply, table.records)
        url, content = _next_url(reply, table.paging, len(records)), digest(records)
        if url in asked or (records and content == last):
            raise DataError(f"{shown(first)} gives the same page again, and would never end. Check `paging`.")
        last = content
        yield records


def _records(reply: Reply, path: str | None) -> list[Record]:
    if reply.body is None:
        return []
    found = _fields(reply).get(path, False) if path else reply.body
    if not found and (errors := _fields(reply).get("errors") or _fields(reply).get("error")):
        raise DataError(f"{shown(reply.url)}: the reply has no rows, and says {str(errors)[:300]}")
    if found is None:
        return []  # an empty list, as Go writes it
    if isinstance(found, list) and all(isinstance(each, dict) for each in found):
        return found
    fields = f" The reply has: {', '.join(list(_fields(reply))[:15])}." if _fields(reply) else ""
    raise DataError(f"{shown(reply.url)}: no list of objects at `records: {path or ''}`.{fields}")


def _fields(reply: Reply) -> dict[str, Any]:
    return flattened(reply.body) if isinstance(reply.body, dict) else {}


def _next_url(reply: Reply, paging: Paging | None, count: int) -> httpx.URL | None:
    """An empty page is the end only where the server has no other way to say so."""
    if paging is None:
        return follow(reply.url, reply.next_link) if reply.next_link else None
    parameter = paging.parameter or ""
    if paging.by in ("page", "offset"):
        step = 1 if paging.by == "page" else count
        return reply.url.copy_set_param(parameter, int(reply.url.params[parameter]) + step) if count else None
    fields, path = _fields(reply), paging.path or ""
    if not (onward := fields.get(path)):
        # The last page often lacks the field. But so would the first, if its name were mistyped.
        filled = [name for name, value in fields.items() if value and isinstance(value, str | int)]
        alike = [name for name in filled if name.rpartition(".")[2] == path.rpartition(".")[2]]
        if path not in fields and (near := alike + get_close_matches(path, filled, cutoff=0.85)):
            raise DataError(f"{shown(reply.url)}: the reply has no '{path}' to page by. Did you mean '{near[0]}'?")
        return None
    return follow(reply.url, str(onward)) if paging.by == "url" else reply.url.copy_set_param(parameter, str(onward))


def _watched(pages: Iterator[list[Record]], progress: Progress | None) -> Iterator[Record]:
    for page in pages:
        flat = [flattened(record) for record in page] if progress else []
        if progress and (column := progress.column_in(list({name for record in flat for name in record}))):
            progress.see(record.get(column) for record in flat)
        yield from page
