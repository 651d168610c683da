"""Turns the marts into documents, as a publication lays them out."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
from sqlglot import exp

from headwater.earlier_formats.snapshot_hashes import hash_of_0_1
from headwater.errors import DataError
from headwater.project.declarations.publications import Publication, Subcollection
from headwater.serve.documents.fields import converters
from headwater.serve.store import Document, document_id
from headwater.sql.types import Columns


@dataclass(frozen=True)
class Content:
    """All that is served under one root."""

    root: Document
    subcollections: dict[str, dict[str, Document]]

    @cached_property
    def content_hash(self) -> str:
        return hashlib.sha256(msgspec.json.encode([self.root, self.subcollections], order="sorted")).hexdigest()[:32]

    def has_hash(self, noted: str | None) -> bool:
        return noted == self.content_hash or noted == hash_of_0_1(self.root, self.subcollections)

    def by_path(self, path: str) -> dict[str, Document]:
        below = {
            f"{path}/{name}/{each}": document
            for name, documents in self.subcollections.items()
            for each, document in documents.items()
        }
        return {**below, path: self.root}


@dataclass(frozen=True)
class Contents:
    ready: dict[str, Content]
    held: dict[str, Document]
    """With the fields that each shows meanwhile."""
    without_data: list[str]
    """The held roots that have merely had no data yet."""
    reasons: dict[str, str]
    """Why each is held, where the publication has a column for that."""
    tables_of_held: set[str]
    """The tables of subcollections and lists that have rows for a held root."""


RowReader = Callable[[str, list[exp.Ordered]], list[Document]]
"""Gives a table's rows, in that order."""


def read_contents(read: RowReader, publication: Publication, columns: Mapping[str, Columns]) -> Contents:
    def by_root(table: str, order_by: Iterable[str] = ()) -> Mapping[str, list[Document]]:
        groups = defaultdict(list)
        records = read(table, list(map(_sort_key, order_by)))
        for name, convert in converters(columns[table]).items():
            for record in records:
                record[name] = convert(record[name])
        for record in records:
            groups[record[publication.id]].append(record)
        return defaultdict(list, {_id(rows[0], publication.id, table): rows for rows in groups.values()})

    roots, layout = publication.listing, publication.document
    declared = by_root(roots.table)
    held = {
        root: {name: row[name] for name in roots.while_held}
        for root, rows in declared.items()
        for row in rows
        if roots.held and row[roots.held]
    }
    root_rows = by_root(layout.table)
    lists = {name: by_root(each.table, each.order_by) for name, each in layout.lists.items()}
    parts = {
        name: by_root(each.table, each.rows.order_by if each.rows else ())
        for name, each in publication.subcollections.items()
    }

    ready = {}
    for root in sorted(declared.keys() - held.keys()):
        if len(rows := root_rows[root]) != 1:
            raise DataError(f"{layout.table} has {len(rows)} rows for '{root}', not one. Nothing was published.")
        as_of = {"as_of": rows[0][layout.as_of]} if layout.as_of else {}
        document = {**rows[0], **as_of, "schema_version": publication.schema_version}
        for name, embedded in layout.lists.items():
            members = lists[name][root][: embedded.limit]
            document[name] = [{field: row[field] for field in embedded.fields} for row in members]
        ready[root] = Content(
            document,
            {
                name: _documents(parts[name][root], each, publication.id)
                for name, each in publication.subcollections.items()
            },
        )
    without_data = [root for root in held if roots.waiting and declared[root][0][roots.waiting]]
    reasons = {root: str(why) for root in held if roots.reason and (why := declared[root][0][roots.reason])}
    tables = {each.table: lists[name] for name, each in layout.lists.items()}
    tables |= {each.table: parts[name] for name, each in publication.subcollections.items()}
    tables_of_held = {table for table, rows_of in tables.items() if any(rows_of[root] for root in held)}
    return Contents(ready, held, without_data, reasons, tables_of_held)


def _documents(rows: list[Document], part: Subcollection, root_column: str) -> dict[str, Document]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[part.id]].append(row)
    documents: dict[str, Document] = {}
    for first, *others in groups.values():
        name = _id(first, part.id, part.table)
        if part.rows:
            shared = {column: first[column] for column in (root_column, part.id)}
            listed = [first, *others]
            documents[name] = {**shared, part.rows.name: listed}
            for column in shared:
                for row in listed:
                    del row[column]
        elif others:
            raise DataError(f"{part.table} has two rows for '{first[root_column]}' with {part.id} '{first[part.id]}'.")
        else:
            documents[name] = first
    return documents


def _id(row: Mapping[str, Any], column: str, table: str) -> str:
    if row[column] is None or row[column] == "":
        raise DataError(f"{table} has a row with no {column}, which must name its document.")
    return document_id(str(row[column]))


def _sort_key(text: str) -> exp.Ordered:
    """`-weight` sorts by weight, largest first."""
    return exp.Ordered(this=exp.column(text.removeprefix("-"), quoted=True), desc=text[0] == "-", nulls_first=False)
