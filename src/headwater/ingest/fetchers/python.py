"""A user's own function."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from headwater.errors import DataError
from headwater.ingest.bronze import Reader
from headwater.ingest.deliveries import Delivery, History
from headwater.ingest.fetchers.job import Job
from headwater.ingest.fetching import Fetched, Request
from headwater.orders import scheduled_interval
from headwater.project.functions import import_function


def fetch(job: Job) -> Iterator[Delivery]:
    source, step = job.source, job.step
    read, cursor = Reader(step.project, step.warehouse), _cursor(job.history)
    function = import_function(step.project.root, source.function or "")
    due = scheduled_interval(source.schedule, source.timezone, step.run.due_at) if step.run.due_at else None
    request = Request(source, job.folder, job.folder_path, read, step.run.is_forced, cursor, due)
    fetched = function(
        replace(request, cursor=None, interval=job.backfill, is_backfill=True) if job.backfill else request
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
        file = job.write_rows(table, names, [[[row.get(name) for name in names] for row in rows]])
        # Only the last table moves the cursor, so a fetch that was cut short is made again.
        yield job.delivery(
            table, file, (cursor if job.backfill else fetched.cursor) if position == len(fetched.tables) else None
        )


def _cursor(history: History) -> str | None:
    """Of the last fetch that had no table refused. None if the last one gave none, or was cut short."""
    cursor, is_refused = None, False
    for delivery in history.deliveries:
        is_refused |= history.load_of(delivery).error is not None
        if delivery.source_cursor:
            cursor, is_refused = cursor if is_refused else delivery.source_cursor, False
    return cursor if history.deliveries and history.deliveries[-1].source_cursor else None
