"""What the files of Debezium and of Datastream have in common: each record is one change to one row."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, partial
from typing import Any, Literal

from headwater.errors import AmbiguityError, DataError
from headwater.ingest.values import headers, positions
from headwater.ingest.values.read_table import CHANGE, EVENT_POSITION, ReadTable
from headwater.json_values import StoredJson, parse_json
from headwater.project.declarations.bronze_tables import SourceTable

Record = dict[str, Any]


@dataclass(frozen=True)
class Event:
    change: Literal["row", "delete", "truncate"]
    position: str
    values: Record


class Fields:
    """Finds the declared column that a field fills, and remembers it."""

    def __init__(self, table: SourceTable) -> None:
        self.table = table
        self._names: dict[str, str | None] = {}
        self.units_of_time: dict[str, int] = {}
        """For each column whose times come as counts without a schema, how many the first had to a second."""

    def name_of(self, field: str) -> str | None:
        if field not in self._names:
            self._names[field] = headers.column_for(self.table, field)
        return self._names[field]

    def type_of(self, field: str) -> str | None:
        return self.table.columns[name].kind if (name := self.name_of(field)) else None


def as_rows(
    records: Iterable[Record], table: SourceTable, unwrap: Callable[[Record, Fields], Iterable[Event]]
) -> Iterator[Record]:
    """Yields a flat record for each event. One of a table that is not wanted has no values."""
    fields, origins = Fields(table), set[str]()
    is_wanted = cache(partial(_is_wanted, table))
    for event in (each for record in records for each in unwrap(record, fields)):
        origin = positions.table_of(event.position)
        origins.add(origin)
        if not is_wanted(origin):
            yield dict.fromkeys(table.key) | {CHANGE: event.change, EVENT_POSITION: event.position}
            continue
        if len(origins) > 1 and not table.changes_of:
            raise AmbiguityError(
                f"it has the changes of both {' and '.join(sorted(origins))}.", "changes_of to the table to load"
            )
        values = dict.fromkeys(table.key) if event.change == "truncate" else event.values
        texts = {name: each for name, each in values.items() if type(each) is str and fields.type_of(name) == "json"}
        yield (
            values
            | {name: _as_json(each) for name, each in texts.items()}
            | {CHANGE: event.change, EVENT_POSITION: event.position}
        )


def origin_of(about: Record) -> str:
    """Returns the full name of the database's table in which an event happened."""
    parts = (about.get("db") or about.get("database"), about.get("schema"), about.get("table"))
    return ".".join(str(each) for each in parts if each)


def _is_wanted(table: SourceTable, origin: str) -> bool:
    in_other_copies = table.events_in_other_copies if isinstance(table, ReadTable) else None
    is_copied = in_other_copies is not None and not any(is_named(origin, each) for each in in_other_copies)
    return is_copied or is_named(origin, table.changes_of or "*")


def is_named(origin: str, pattern: str) -> bool:
    """The pattern may leave out the database, or that and the schema."""
    return fnmatchcase(f".{origin}".lower(), f"*.{pattern}".lower())


def _as_json(text: str) -> object:
    """Both tools send a database's JSON as a string."""
    try:
        parse_json(text)
    except DataError:
        return text
    return StoredJson(text)
