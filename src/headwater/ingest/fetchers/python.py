"""A user's own function."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from headwater.errors import DataError
from headwater.ingest.bronze import Reader
from headwater.ingest.deliveries import Delivery
from headwater.ingest.fetchers.fetch import Fetch
from headwater.ingest.fetching import Fetched, Request
from headwater.project.functions import import_function
from headwater.releases.intent import Build, scheduled_interval


def deliveries(fetch: Fetch) -> Iterator[Delivery]:
    source, step = fetch.source, fetch.step
    with fetch.reader.log() as log:
        cursor = log.shared_cursor()
    function = import_function(step.project.root, source.function or "")
    due = scheduled_interval(source.schedule, source.timezone, step.run.due_at) if step.run.due_at else None
    read, is_forced = Reader(step.project, step.warehouse), step.run.asked == Build(is_forced=True)
    request = Request(source, fetch.reader.folder, fetch.reader.folder_path, read, is_forced, cursor, due)
    fetched = function(
        replace(request, cursor=None, interval=fetch.interval, is_backfill=True) if fetch.backfill else request
    )
    if fetched is None:
        return
    if not isinstance(fetched, Fetched):
        raise DataError(
            f"{source.function} returned {type(fetched).__name__}. Return Fetched({{table: rows}}), or None."
        )
    if unknown := sorted(fetched.tables.keys() - source.tables.keys()):
        raise DataError(f"{source.function} returned the table '{unknown[0]}', which its source does not declare.")
    for position, (table, rows) in enumerate(fetched.tables.items(), 1):
        rows = list(rows)
        if not all(isinstance(row, Mapping) for row in rows):
            raise DataError(f"{source.function} returned a row of {table} that is not a dict of its columns.")
        names = list(dict.fromkeys(name for row in rows for name in row) or source.tables[table].columns)
        file = fetch.write_rows(table, names, [[[row.get(name) for name in names] for row in rows]])
        # Only the last table moves the cursor, so a fetch that was cut short is made again.
        yield fetch.delivery(
            table, file, (cursor if fetch.backfill else fetched.cursor) if position == len(fetched.tables) else None
        )
