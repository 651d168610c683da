"""What the files of Debezium and of Datastream have in common: each record is one change to one row."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

from headwater.errors import AmbiguityError, DataError
from headwater.ingest.reading import headers, positions
from headwater.ingest.reading.read_table import CHANGE, EVENT_POSITION
from headwater.json_values import StoredJson, parse_json
from headwater.project.sources import SourceTable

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
    """Yields a flat record for each event."""
    fields, origins = Fields(table), set[str]()
    for event in (each for record in records for each in unwrap(record, fields)):
        origin = positions.table_of(event.position)
        is_new = origin not in origins
        origins.add(origin)
        if table.changes_of and not _is_named(origin, table.changes_of):
            if is_new:
                yield dict.fromkeys(table.key) | {CHANGE: "passed_over", EVENT_POSITION: event.position}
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


def _is_named(origin: str, pattern: str) -> bool:
    """The pattern may leave out the database, or that and the schema."""
    return fnmatchcase(f".{origin}".lower(), f"*.{pattern}".lower())


def _as_json(text: str) -> object:
    """Both tools send a database's JSON as a string."""
    try:
        parse_json(text)
    except DataError:
        return text
    return StoredJson(text)
