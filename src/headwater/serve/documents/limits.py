"""Firestore's limits. They hold on every store, so that a laptop finds what production would refuse."""

from collections.abc import Mapping
from typing import Any

import msgspec

from headwater.errors import DataError
from headwater.serve.store import Document

DOCUMENT_BYTES = 2**20
ID_BYTES = 1500
INDEX_ENTRIES = 40_000
DEPTH = 20
REQUEST_BYTES = 4 * 2**20
"""The limit is 10 MiB, but on the wire, where a small field takes up to twice its stored size."""
CONTROL_BYTES = 120_000
"""Eventarc drops an event over 512 KB. An event holds the document twice, before and after, on the wire."""


def size_of(path: str, document: Document) -> int:
    """Returns the size as Firestore counts it. This is the example in its manual:

    >>> task = {"type": "Personal", "done": False, "priority": 1, "description": "Learn Cloud Firestore"}
    >>> size_of("users/jeff/tasks/my_task_id", task)
    147
    """
    return _size(path.split("/")) + 16 + _size(document)


def _size(value: Any) -> int:
    if (kind := type(value)) is str:
        return len(value.encode()) + 1
    if kind is dict:
        values = [8 if type(each) is float else _size(each) for each in value.values()]
        return 32 + len("".join(value).encode()) + len(value) + sum(values)
    if kind is list:
        return sum(map(_size, value))
    return 1 if value is None or kind is bool else 8


def _index_entries(value: object) -> int:
    if isinstance(value, dict):
        return sum(map(_index_entries, value.values()))
    return len(value) + 2 if isinstance(value, list) else 2


def _names_and_depth(document: Document) -> tuple[set[str], int]:
    """Returns the names of its fields on all levels, and how many levels of maps and lists it has below its own."""
    names: set[str] = set()
    level: list[Any] = [document]
    depth = -1
    while level:
        names.update(*(each for each in level if type(each) is dict))
        inner = (each.values() if type(each) is dict else each for each in level)
        level, depth = [value for values in inner for value in values if type(value) in (dict, list)], depth + 1
    return names, depth


def require_within_limits(documents: Mapping[str, Document]) -> None:
    for path, document in documents.items():
        if fault := _fault(path, document):
            shown = path if len(path) < 200 else f"{path[:200]}…"
            raise DataError(f"'{shown}' {fault} Nothing was published.")


def _may_be_too_large(path: str, document: Document) -> bool:
    """This estimate is quicker than counting.

    Nothing takes more for its JSON than an empty map, with 32 bytes for two characters.
    """
    return size_of(path, {}) + 16 * len(msgspec.json.encode(document)) > DOCUMENT_BYTES


def _fault(path: str, document: Document) -> str | None:
    if any(len(part.encode()) > ID_BYTES for part in path.split("/")):
        return f"has an id of over {ID_BYTES:,} bytes, which Firestore refuses."
    if _may_be_too_large(path, document) and (size := size_of(path, document)) > DOCUMENT_BYTES:
        return f"would take {size:,} bytes, and Firestore allows {DOCUMENT_BYTES:,}. Spread it over more documents."
    if (entries := _index_entries(document)) > INDEX_ENTRIES:
        return f"needs {entries:,} index entries, and Firestore allows {INDEX_ENTRIES:,}. Shorten its lists."
    names, depth = _names_and_depth(document)
    if reserved := [name for name in names if name.startswith("__") and name.endswith("__")]:
        return f"has a field named {min(reserved)}, which Firestore reserves. Rename the column."
    if "" in names:
        return "has JSON with an empty name, which Firestore refuses. Cast that column to text."
    if depth > DEPTH:
        return f"nests {depth} levels deep, and Firestore allows {DEPTH}. Cast its JSON to text."
    return None


def require_one_commit(roots: Mapping[str, Document], snapshot_id: str, root_ids: list[str]) -> None:
    """The switch is one request, and its control document must fit an event."""
    if (size := sum(size_of(path, each) for path, each in roots.items())) > REQUEST_BYTES:
        raise DataError(
            f"the changed roots take {size:,} bytes, and one commit holds {REQUEST_BYTES:,}. "
            "Move their lists to subcollections. Nothing was published."
        )
    if 3 * _size(root_ids) + len(root_ids) * _size(snapshot_id) > CONTROL_BYTES:
        raise DataError(
            f"{len(root_ids):,} roots are too many for one control document. Nothing was published. "
            "For a document for each row, set `snapshots: false` in the publication."
        )
