"""Unwraps the events that Google's Datastream writes to a bucket, as Avro or as JSON."""

from collections.abc import Iterator
from datetime import date, datetime, time

from headwater.errors import DataError
from headwater.ingest.formats.changes.change_events import Event, Fields, Record, origin_of
from headwater.ingest.values import positions


def events_in(record: Record, fields: Fields) -> Iterator[Event]:
    row, about, order = record.get("payload"), record.get("source_metadata"), record.get("sort_keys")
    if not isinstance(row, dict) or not isinstance(about, dict) or not isinstance(order, list) or not order:
        raise DataError(
            "it has a record without `payload`, `source_metadata` or `sort_keys`, so it is not Datastream's."
        )
    is_deleted = about.get("is_deleted") in (True, "true") or about.get("change_type") in ("DELETE", "UPDATE-DELETE")
    # A changed key is a deletion and an insert at one position. If the declared key is another, the insert must win.
    position = positions.of_event([*order, int(not is_deleted)], origin_of(about))
    values = {
        name: _plain(each) if isinstance(each, dict) and fields.type_of(name) != "json" else each
        for name, each in row.items()
    }
    yield Event("delete" if is_deleted else "row", position, values)


def _plain(value: Record) -> object:
    """In Avro, a time without a zone is a record of a date and a time, and one with a zone has its offset beside it."""
    match value:
        case {"date": date() as day, "time": time() as time_of_day} if len(value) == 2:
            return datetime.combine(day, time_of_day)
        case {"timestamp": datetime() as moment, "offset": _} if len(value) == 2:
            return moment
    return value
