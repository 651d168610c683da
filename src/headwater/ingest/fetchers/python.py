"""A user's own function."""

from collections.abc import Iterator

from headwater.errors import DataError
from headwater.ingest.bronze import Reader
from headwater.ingest.deliveries import Delivery
from headwater.ingest.fetchers.job import Job
from headwater.ingest.fetching import Fetched, Request
from headwater.project.functions import import_function


def fetch(job: Job) -> Iterator[Delivery]:
    source, step, known = job.source, job.step, job.history.deliveries
    read, cursor = Reader(step.project, step.warehouse), known[-1].source_cursor if known else None
    function = import_function(step.project.root, source.function or "")
    fetched = function(Request(source, job.folder, job.folder_path, read, step.run.is_forced, cursor))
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
        names = list(dict.fromkeys(name for row in rows for name in row) or source.tables[table].columns)
        file = job.write_rows(table, names, [[[row.get(name) for name in names] for row in rows]])
        # Only the last table moves the cursor, so a fetch that was cut short is made again.
        yield job.delivery(table, file, fetched.cursor if position == len(fetched.tables) else None)
