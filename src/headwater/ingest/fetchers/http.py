"""A web service that answers with pages of JSON. A table is stored only once its last page has come."""

import logging
from collections.abc import Iterator
from datetime import date
from pathlib import Path

import httpx

from headwater.errors import TransientError, UsageError
from headwater.ingest.fetchers.cursors import Position, Progress
from headwater.ingest.fetchers.fetch import Fetch
from headwater.ingest.fetchers.logins import open_client
from headwater.ingest.fetchers.paging import Pages
from headwater.ingest.fetchers.replies import Record
from headwater.ingest.fetchers.table_fetches import TableFetch
from headwater.ingest.fetchers.web import Question, shown
from headwater.ingest.values import headers
from headwater.ingest.values.records import as_text, flattened
from headwater.ledger.deliveries import Delivery
from headwater.project.declarations.bronze_tables import SourceTable
from headwater.stores.connections import Connection

_PASSES = 3
"""Through all the pages, until no row moves between them."""

log = logging.getLogger(__name__)


def deliveries(fetch: Fetch) -> Iterator[Delivery]:
    source = fetch.source
    connection = fetch.step.services.connections.get(source.connection) if source.connection else Connection()
    with open_client(source, connection) as client:
        for name in filter(fetch.takes_part, source.tables):
            yield from _fetch_table(fetch, name, client, source.url or connection.url())


def _fetch_table(fetch: Fetch, name: str, client: httpx.Client, base: str) -> Iterator[Delivery]:
    table = fetch.source.tables[name]
    is_by_position = table.paging is None or table.paging.by != "token"
    plan = TableFetch(fetch, name, has_position=table.cursor is not None and Progress(fetch, name).start is not None)
    for _ in range(_PASSES):
        progress, keys = Progress(fetch, name) if table.cursor else None, _Keys(table)
        pages = Pages(
            client, _first_question(base, table, None if plan.reads_all else progress), table, fetch.source.max_pages
        )
        file = fetch.write_records(name, _watched(pages, keys, progress))
        have_rows_moved = is_by_position and bool(keys.outdated or pages.has_shrunk)
        if not have_rows_moved:
            break
    pages.require_all()
    if have_rows_moved:
        _report_moved_rows(pages, replaces=plan.reads_all and (table.apply == "replace" or fetch.is_full_refresh))
    cursor = progress.saved() if progress and not have_rows_moved else None
    yield from plan.deliveries(_without_lines(file, keys.outdated), cursor)


def _report_moved_rows(pages: Pages, *, replaces: bool) -> None:
    """A row may have slid onto a page that had been read. The next fetch asks for it again, if the cursor stays."""
    moved = (
        f"{shown(pages.first.url)}: rows moved between its pages in each of {_PASSES} passes, so one may be missing."
    )
    advice = "If that happens often, ask for an order that does not change, such as by id."
    if pages.has_shrunk:
        advice += f" If '{pages.totals[0][0]}' is no count of all rows, list it under `ignore_fields`."
    if replaces:
        raise TransientError(f"{moved} Nothing was stored. {advice}")
    log.warning("%s The next fetch starts from the same place. %s", moved, advice)


def _first_question(base: str, table: SourceTable, progress: Progress | None) -> Question:
    try:
        url = httpx.URL(f"{base.rstrip('/')}/{table.path.lstrip('/')}" if table.path else base)
    except httpx.InvalidURL as error:
        raise UsageError(f"the source's url, connection and path do not make a URL: {error}.") from None
    question = Question(url.copy_merge_params(table.parameters) if table.parameters else url, table.body)
    if progress:
        for name, position in (
            (progress.cursor.parameter, progress.start),
            (progress.cursor.end_parameter, progress.end),
        ):
            if name and position is not None:
                question = question.with_parameter(name, _formatted(position))
    return question


def _formatted(position: Position) -> int | str:
    return position.isoformat().replace("+00:00", "Z") if isinstance(position, date) else position


class _Keys:
    """Notices a key that comes again on a later page."""

    def __init__(self, table: SourceTable) -> None:
        self._table = table
        self._lines: dict[tuple[str | None, ...], int] = {}
        self._count = 0
        self.outdated: set[int] = set()
        """The rows that came again, by their place in the fetch."""

    def see(self, page: list[Record], names: list[str]) -> None:
        fields = [headers.spelling_of(self._table, column, names) for column in self._table.key]
        first_of_page = self._count
        for record in page:
            key = tuple(as_text(record.get(name or "")) for name in fields)
            if key and all(key):
                if self._lines.get(key, first_of_page) < first_of_page:
                    self.outdated.add(self._lines[key])
                self._lines[key] = self._count
            self._count += 1


def _watched(pages: Pages, keys: _Keys, progress: Progress | None) -> Iterator[Record]:
    for page in pages:
        flat = [flattened(record) for record in page]
        names = list(dict.fromkeys(name for record in flat for name in record))
        keys.see(flat, names)
        if progress and (column := progress.column_in(names)):
            progress.see(record.get(column) for record in flat)
        yield from page


def _without_lines(file: Path, numbers: set[int]) -> Path:
    if not numbers:
        return file
    shorter = file.with_stem(f"{file.stem}_once")
    with file.open("rb") as lines, shorter.open("wb") as kept:
        kept.writelines(line for number, line in enumerate(lines) if number not in numbers)
    return shorter
