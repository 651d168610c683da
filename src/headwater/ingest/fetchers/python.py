"""A user's own function, or anything else that gives rows, such as a dlt resource."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from headwater.errors import DataError
from headwater.ingest.bronze import Reader
from headwater.ingest.deliveries import Delivery
from headwater.ingest.fetchers.fetch import Fetch
from headwater.ingest.fetching import Fetched, Request
from headwater.project.functions import import_function
from headwater.project.sources import Source
from headwater.releases.intent import Build, scheduled_interval

_BATCH_ROWS = 20_000


def deliveries(fetch: Fetch) -> Iterator[Delivery]:
    with fetch.reader.log() as log:
        cursor = log.shared_cursor()
    fetched = _as_fetched(fetch.source, _call(fetch, cursor))
    next_cursor = cursor if fetch.backfill else fetched.cursor
    for position, (table, rows) in enumerate(fetched.tables.items(), 1):
        file = _write(fetch, table, rows)
        # Only the last table moves the cursor, so a fetch that was cut short is made again.
        is_last = position == len(fetched.tables)
        yield fetch.delivery(table, file, next_cursor if is_last else None)


def _call(fetch: Fetch, cursor: str | None) -> object:
    source, step = fetch.source, fetch.step
    function = import_function(step.project.root, source.function or "")
    if isinstance(function, Iterable):
        return function
    if not inspect.signature(function).parameters:
        return function()
    due = scheduled_interval(source.schedule, source.timezone, step.run.due_at) if step.run.due_at else None
    read, is_forced = Reader(step.project, step.warehouse), step.run.asked == Build(is_forced=True)
    request = Request(source, fetch.reader.folder, fetch.reader.folder_path, read, is_forced, cursor, due)
    if fetch.backfill:
        request = replace(request, cursor=None, interval=fetch.interval, is_backfill=True)
    return function(request)


def _as_fetched(source: Source, result: Any) -> Fetched:
    if result is None:
        return Fetched({})
    is_rows = _is_arrow(result) or (isinstance(result, Iterable) and not isinstance(result, Mapping | str))
    if is_rows and len(source.tables) == 1:
        return Fetched(dict.fromkeys(source.tables, result))
    if not isinstance(result, Fetched):
        alone = "rows, " if len(source.tables) == 1 else ""
        raise DataError(
            f"{source.function} returned {type(result).__name__}. Return {alone}Fetched({{table: rows}}), or None."
        )
    if unknown := sorted(result.tables.keys() - source.tables.keys()):
        raise DataError(f"{source.function} returned the table '{unknown[0]}', which its source does not declare.")
    return result


def _write(fetch: Fetch, table: str, rows: Any) -> Path:
    """A list's columns can be known first, so it is stored in a form that is quicker to read."""
    records = _records(rows, f"{fetch.source.function} returned a row of {table}")
    if not (isinstance(rows, list) and all(map(_is_flat, rows))):
        return fetch.write_records(table, records)
    names = list(dict.fromkeys(name for row in rows for name in row) or fetch.source.tables[table].columns)
    return fetch.write_rows(table, names, [[[row.get(name) for name in names] for row in rows]])


def _is_flat(row: object) -> bool:
    return isinstance(row, Mapping) and dict not in map(type, row.values())


def _records(rows: Any, what: str) -> Iterator[Mapping[str, object]]:
    for item in [rows] if _is_arrow(rows) else rows:
        for record in _records_in(item):
            if not isinstance(record, Mapping):
                raise DataError(f"{what} that is not a dict of its columns.")
            yield record


def _records_in(item: object) -> Iterable[object]:
    if _is_arrow(item):
        return _arrow_records(item)
    return item if isinstance(item, list) else [item]


def _is_arrow(value: object) -> bool:
    """A table or a batch of Arrow, pandas or Polars."""
    return hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__")


def _arrow_records(value: Any) -> Iterator[dict[str, object]]:
    import pyarrow as pa

    if hasattr(value, "reset_index"):  # pandas, whose index may be a column, and whose columns may mix types
        frame = value.reset_index(drop=not any(value.index.names))
        yield from frame.astype(object).where(frame.notna(), None).to_dict("records")
        return
    is_stream = hasattr(value, "__arrow_c_stream__")
    for batch in pa.RecordBatchReader.from_stream(value) if is_stream else [pa.record_batch(value)]:
        # As a Python float, a float32's 0.1 would gain digits.
        fields = [each.with_type(pa.string()) if each.type == pa.float32() else each for each in batch.schema]
        batch = batch.cast(pa.schema(fields))
        for start in range(0, len(batch), _BATCH_ROWS):
            yield from batch.slice(start, _BATCH_ROWS).to_pylist()
