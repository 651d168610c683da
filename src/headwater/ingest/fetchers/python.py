"""A user's own function, or anything else that gives rows, such as a dlt resource."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from headwater.errors import DataError
from headwater.ingest.bronze import Reader
from headwater.ingest.fetchers.fetch import Fetch
from headwater.ingest.fetchers.table_fetches import TableFetch
from headwater.ingest.fetching import Fetched, Request
from headwater.ingest.files import datasets
from headwater.ledger.deliveries import Delivery
from headwater.ledger.intent import Build, scheduled_interval
from headwater.project.declarations.sources import Source
from headwater.project.functions import import_function

if TYPE_CHECKING:
    import pyarrow as pa


def deliveries(fetch: Fetch) -> Iterator[Delivery]:
    with fetch.reader.log() as log:
        cursor = None if fetch.is_full_refresh else log.shared_cursor()
    fetched = _as_fetched(fetch.source, _call(fetch, cursor))
    next_cursor = cursor if fetch.backfill else fetched.cursor
    for position, (table, rows) in enumerate(fetched.tables.items(), 1):
        file = _write(fetch, table, rows)
        # Only the last table moves the cursor, so a fetch that was cut short is made again.
        is_last = position == len(fetched.tables)
        own_cursor = next_cursor if is_last else None
        if fetch.is_full_refresh or fetch.source.stores_differences(fetch.source.tables[table]):
            yield from TableFetch(fetch, table).deliveries(file, own_cursor)
        else:
            yield fetch.delivery(table, file, own_cursor)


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
    if fetch.is_full_refresh:  # it is asked as it was the first time
        request = Request(source, fetch.reader.folder, fetch.reader.folder_path, is_forced=True)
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
    """Stores Arrow batches with their types. If they change their columns or come between dicts, each run is a part."""
    declared = fetch.source.tables[table].columns
    has_json = any(each.type == "json" for each in declared.values())  # there, a text is a JSON string
    if isinstance(rows, list) and all(map(_is_flat, rows)) and not has_json:  # its columns can be known first
        names = list(dict.fromkeys(name for row in rows for name in row) or declared)
        return fetch.write_rows(table, names, [[[row.get(name) for name in names] for row in rows]])
    pieces = _pieces(rows, f"{fetch.source.function} returned a row of {table}")
    parts = [
        fetch.write_records(table, run) if schema is None else fetch.write_arrow(table, schema, run)
        for schema, run in groupby(pieces, lambda each: None if isinstance(each, Mapping) else each.schema)
    ]
    if len(parts) <= 1:
        return parts[0] if parts else fetch.write_records(table, [])
    datasets.pack(
        ((f"{at}{each.suffix}", each) for at, each in enumerate(parts)), packed := parts[0].with_suffix(".zip")
    )
    return packed


def _is_flat(row: object) -> bool:
    return isinstance(row, Mapping) and dict not in map(type, row.values())


def _pieces(rows: Any, what: str) -> Iterator[Any]:
    """Yields dicts and Arrow batches."""
    for item in [rows] if _is_arrow(rows) else rows:
        if hasattr(item, "reset_index"):  # pandas, whose index may be a column, and whose columns may mix types
            frame = _with_whole_numbers(item.reset_index(drop=not any(item.index.names)))
            yield from frame.astype(object).where(frame.notna(), None).to_dict("records")
        elif _is_arrow(item):
            yield from _batches(item)
        else:
            for record in item if isinstance(item, list) else [item]:
                if not isinstance(record, Mapping):
                    raise DataError(f"{what} that is not a dict of its columns.")
                yield record


def _with_whole_numbers(frame: Any) -> Any:
    """pandas turns a column of whole numbers into floats once one is missing. As text, each would end in `.0`."""
    floats = frame.select_dtypes("float")
    is_whole = floats.isna().any() & ((floats % 1 == 0) & (floats.abs() < 2**63) | floats.isna()).all()
    return frame.astype(dict.fromkeys(floats.columns[is_whole], "Int64"))


def _is_arrow(value: object) -> bool:
    """Tells whether it is a table or a batch of Arrow, pandas or Polars."""
    return hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__")


def _batches(value: Any) -> Iterator["pa.RecordBatch"]:
    import pyarrow as pa

    from headwater.ingest.values.typed import formatted

    is_stream = hasattr(value, "__arrow_c_stream__")
    for batch in pa.RecordBatchReader.from_stream(value) if is_stream else [pa.record_batch(value)]:
        # Parquet has neither of these types.
        columns = [
            formatted(each) if pa.types.is_interval(each.type) or pa.types.is_union(each.type) else each
            for each in batch.columns
        ]
        yield pa.record_batch(columns, batch.schema.names)
