"""Unwraps Debezium's change events, with or without their schema, and decodes the dates and decimals in them."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, Literal

from headwater.errors import AmbiguityError, DataError
from headwater.ingest.formats.changes.change_events import Event, Fields, Record, origin_of
from headwater.ingest.values import positions
from headwater.json_values import parse_json

UNAVAILABLE = "__debezium_unavailable_value"
"""Stands for a large value that an update has left as it was."""
_AS_BYTES = UNAVAILABLE.encode()
_PLACEHOLDERS = (_AS_BYTES, base64.b64encode(_AS_BYTES).decode(), [UNAVAILABLE], list(_AS_BYTES))
_POSITION_FIELDS = (
    ("file", "pos", "row"),  # MySQL and MariaDB
    ("commit_lsn", "change_lsn", "event_serial_no"),  # SQL Server and Db2
    ("scn", "ssn"),  # Oracle
)
_TIE_BREAKS = {"r": 0, "t": 1, "d": 2, "c": 3, "u": 3}
"""At one position, a snapshot's row is the oldest, and the insert of a changed key follows its deletion."""
_CHANGES: dict[str, Literal["delete", "truncate"]] = {"d": "delete", "t": "truncate"}
_PER_SECOND = {"": 10**3, "Micro": 10**6, "Nano": 10**9}
_TIME_TYPE = re.compile(r"(?:io\.debezium\.time|org\.apache\.kafka\.connect\.data)\.(Micro|Nano|)(Date|Timestamp|Time)")
_USUAL_SECONDS = range(315_532_800, 7_258_118_400)
"""From 1980 to 2199. No count of a time in these years is that of another in another unit."""
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*(E[-+]?\d+)?|\.\d+|NAN|Infinity)", re.IGNORECASE)
_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 - these times have no zone


def events_in(record: Record, fields: Fields) -> Iterator[Event]:
    envelope, schema = _envelope(record)
    if envelope is None or envelope.get("op") == "m":  # a tombstone after a deletion, or a message
        return
    operation, source = envelope.get("op"), envelope.get("source")
    before, after = envelope.get("before"), envelope.get("after")
    row = {} if operation == "t" else before if operation == "d" else after
    if operation not in _TIE_BREAKS or not isinstance(source, dict) or not isinstance(row, dict):
        raise DataError(
            "it has a record without `op`, `source` and a row in `after` or `before`, so it is not Debezium's. "
            "For events that were flattened, set `newest_by` and `deleted_when` in place of `changes`."
        )
    types, place = _types_in(schema), _place_in_log(source)

    def event(kind: str, values: Record) -> Event:
        decoded = {name: _decoded(name, each, types.get(name), fields) for name, each in values.items()}
        position = positions.of_event([*place, _TIE_BREAKS[kind]], origin_of(source))
        return Event(_CHANGES.get(kind, "row"), position, decoded)

    if operation == "u" and isinstance(before, dict):
        old_key = {name: each for name, each in before.items() if fields.name_of(name) in fields.table.key}
        if None not in old_key.values() and any(each != row.get(name) for name, each in old_key.items()):
            yield event("d", old_key)
    yield event(operation, row)


def _envelope(record: Record) -> tuple[Record | None, Any]:
    """A sink may put the message under `value`, and the converter puts it under `payload` beside its schema."""
    message: Any = record if "op" in record else record.get("value", record)
    if isinstance(message, str | bytes):
        message = parse_json(message if isinstance(message, str) else message.decode())
    if isinstance(message, dict) and "payload" in message and "op" not in message:
        return message["payload"], message.get("schema")
    return message if message is None or isinstance(message, dict) else {}, None


def _types_in(schema: Any) -> dict[str, Record]:
    parts = schema.get("fields", ()) if isinstance(schema, dict) else ()
    row: Record = next((each for each in parts if each.get("field") in ("after", "before")), {})
    return {each["field"]: each for each in row.get("fields", ())}


def _place_in_log(source: Record) -> list[object]:
    if "lsn" in source:
        # A transaction may have written before a snapshot and committed after it. The commit before its own shows that.
        last_commit = re.match(r'\["(\d+)"', str(source.get("sequence")))
        lsn = source["lsn"]
        return [max(lsn, int(last_commit[1])) if last_commit and isinstance(lsn, int) else lsn, lsn]
    for names in (each for each in _POSITION_FIELDS if each[0] in source):
        return [source.get(name) for name in names]
    if "ts_ms" not in source:
        raise DataError("its events have no place in the database's log under `source`, so their order is unknown.")
    return [source["ts_ms"], source.get("ts_ns") or source.get("ts_us")]


def _decoded(field: str, value: Any, schema: Record | None, fields: Fields) -> object:
    """A value that cannot be decoded stays as it is, and its column's type then rejects the row."""
    if value is None or not (name := fields.name_of(field)):
        return value
    if value in _PLACEHOLDERS or value == UNAVAILABLE:
        return UNAVAILABLE
    with suppress(ValueError, OverflowError, TypeError, KeyError):
        if isinstance(value, dict) and value.keys() == {"scale", "value"}:
            return _decimal(value["value"], value["scale"])
        return _by_schema(value, schema) if schema else _by_column(value, name, fields)
    return value


def _by_schema(value: Any, schema: Record) -> object:
    if schema.get("name") == "org.apache.kafka.connect.data.Decimal" and isinstance(value, str):
        return _decimal(value, int(schema["parameters"]["scale"]))
    if schema.get("type") == "bytes" and isinstance(value, str):
        return base64.b64decode(value, validate=True)
    if not (kind := _TIME_TYPE.fullmatch(schema.get("name") or "")) or not isinstance(value, int):
        return value
    if kind[2] == "Date":
        return _day(value)
    moment = _moment(value, _PER_SECOND[kind[1]])
    return moment if kind[2] == "Timestamp" else moment.partition(" ")[2]


def _by_column(value: Any, name: str, fields: Fields) -> object:
    """Without a schema, only the declared type says what a number or a string stands for."""
    column = fields.table.columns[name]
    if (
        column.is_number
        and isinstance(value, str)
        and not _NUMBER.fullmatch(value)
        and base64.b64decode(value, validate=True)
    ):
        raise DataError(
            f"its column {name} has decimals as bytes, and no schema that says where their point is. "
            "Give the connector `decimal.handling.mode=string`, or have its converter include the schemas."
        )
    if type(value) is not int or column.epoch or column.type not in ("date", "timestamp"):
        return value
    if column.type == "date":
        return _day(value)
    if not (unit := next((each for each in _PER_SECOND.values() if value // each in _USUAL_SECONDS), None)):
        return value
    if fields.units_of_time.setdefault(name, unit) != unit:  # early 1970 in one unit is this century in the next
        raise AmbiguityError(f"its column {name} has counts of time whose unit is unclear.", "that column's epoch")
    return _moment(value, unit)


def _decimal(digits: str | bytes, scale: int) -> Decimal:
    content = digits if isinstance(digits, bytes) else base64.b64decode(digits, validate=True)
    return Decimal(f"{int.from_bytes(content, signed=True)}E{-scale}")


def _day(count: int) -> date:
    return _EPOCH.date() + timedelta(days=count)


def _moment(count: int, per_second: int) -> str:
    seconds, fraction = divmod(count, per_second)
    digits = f"{fraction * 10**9 // per_second:09}".rstrip("0")
    return f"{_EPOCH + timedelta(seconds=seconds)}{'.' * bool(digits)}{digits}"


def with_avro_schema(record: Record, avro_schema: Record) -> Record:
    """Returns an event from an Avro file as one with a schema. Avro has the names of Debezium's types as notes."""

    def branch(kind: Any) -> Record:
        return next((each for each in (kind if isinstance(kind, list) else [kind]) if isinstance(each, dict)), {})

    rows = (branch(each["type"]) for each in avro_schema["fields"] if each["name"] in ("before", "after"))
    columns = next((each["fields"] for each in rows if "fields" in each), ())
    named = {each["name"]: branch(each["type"]).get("connect.name") for each in columns}
    types = [{"field": field, "name": name} for field, name in named.items() if name]
    return {"schema": {"fields": [{"field": "after", "fields": types}]}, "payload": record} if types else record
