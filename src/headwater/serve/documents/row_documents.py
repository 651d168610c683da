"""`snapshots: false`: a document for each row of a gold table, and which of them differ from what the store has."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import TypeVar
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from headwater.engines.duckdb.engine import DuckDBTransaction
from headwater.engines.interface import Transaction, as_arrow, quote, quote_all, quote_table
from headwater.errors import DataError
from headwater.project.values import parse_value
from headwater.serve.documents.change_lists import IDS_A_PART
from headwater.serve.documents.fields import as_served, converters
from headwater.serve.documents.limits import DOCUMENT_BYTES, ID_BYTES, require_within_limits
from headwater.serve.documents.snapshots import ROW_MARKS, is_ours
from headwater.serve.results import RowLayout
from headwater.serve.store import Document, DocumentStore, document_id, pages_of
from headwater.sql.query import Relation
from headwater.sql.types import Columns
from headwater.tables.versions import TableState

T = TypeVar("T")
Wanted = tuple[str, Document | None]
"""An id, and its document without the marks, or None if it is to have none."""
_ID: Columns = {"_hw_id": "text"}


@dataclass
class RowDocuments:
    """The rows are `put_aside` in an embedded engine first, so that the warehouse is free while the store is slow."""

    layout: RowLayout
    store: DocumentStore
    aside: DuckDBTransaction
    foreign_count: int | None = None
    """The documents of others in the collection, once all of it has been compared."""
    _columns: Columns = field(default_factory=dict)
    _is_everything: bool = False

    def put_aside_all(self, db: Transaction, state: TableState) -> None:
        self._start(state)
        self._is_everything = True
        self._put_aside(db.arrow(state.relation()))

    def put_aside_some(self, db: Transaction, state: TableState, since: TableState, ids: Sequence[str]) -> None:
        """Puts aside the rows that differ from another state of the same stored table, and those with these ids."""
        self._start(state)
        key = {self.layout.id: state.columns[self.layout.id]}
        if since.version != state.version:
            self._put_aside(db.arrow(Relation(state.columns, state.only_in(since))))
            for batch in db.arrow(Relation(key, f"select {quote_all(key)} from ({since.only_in(state)}) as t")):
                self._ask_for(self._ids_of(batch))
        if ids:
            db.insert_arrow(keys := db.scratch_table(key), key, as_arrow(list(_keys_for(ids, key)), key))
            is_asked = f"{quote_all(key)} in (select {quote_all(key)} from {quote_table(keys)})"
            self._put_aside(
                db.arrow(Relation(state.columns, f"select * from ({state.select()}) as t where {is_asked}"))
            )
            self._ask_for(pa.array(ids, pa.string()))

    def differences(self) -> Iterator[dict[str, Document | None]]:
        """Returns what to write, by id, a part of a change list at a time."""
        pairs = self._beside_whole_collection() if self._is_everything else self._beside_own_documents()
        differing = ((name, wanted) for (name, wanted), live in pairs if not _is_right(live, wanted))
        return map(dict, _in_chunks(differing))

    def path(self, name: str) -> str:
        return f"{self.layout.collection}/{name}"

    def _start(self, state: TableState) -> None:
        if taken := sorted(state.columns.keys() & {*ROW_MARKS, *_ID}):
            raise DataError(f"Headwater writes a document's {taken[0]} itself. Rename that column of {state.name}.")
        require_within_limits({self.path("x"): dict.fromkeys(state.columns)})
        self._columns = state.columns
        self.aside.create_table("main.found", _ID | state.columns)
        self.aside.create_table("main.asked", _ID)

    def _put_aside(self, rows: pa.RecordBatchReader) -> None:
        for batch in rows:
            named = pa.Table.from_batches([batch.add_column(0, "_hw_id", self._ids_of(batch))])
            at_risk = named if "json" in self._columns.values() else _large_rows(named)
            require_within_limits({self.path(name): each or {} for name, each in self._documents(at_risk)})
            self.aside.insert_arrow("main.found", _ID | self._columns, named.to_reader())

    def _ask_for(self, ids: pa.Array) -> None:
        self.aside.insert_arrow("main.asked", _ID, pa.table({"_hw_id": ids}).to_reader())

    def _ids_of(self, rows: pa.RecordBatch) -> pa.Array:
        values = rows[self.layout.id].to_pylist()
        if "" in values:
            raise DataError(f"{self.layout.table} has a row with no {self.layout.id}, which must name its document.")
        return pa.array([document_id(as_served(each)) for each in values], pa.string())

    def _wanted(self) -> Iterator[Wanted]:
        """Yields the documents in the order of their ids."""
        some = "(select distinct on (_hw_id) * from found) full join (select distinct _hw_id from asked) using (_hw_id)"
        listed = ", ".join(["_hw_id", *map(quote, self._columns)])
        select = f"select {listed} from {'found' if self._is_everything else some}"
        for batch in self.aside.arrow(Relation(_ID | self._columns, select), order_by=["_hw_id"]):
            for start in range(0, len(batch), IDS_A_PART):
                yield from self._documents(batch.slice(start, IDS_A_PART))

    def _documents(self, rows: pa.RecordBatch | pa.Table) -> Iterator[Wanted]:
        layout, by_column = self.layout, converters(self._columns)
        for row in rows.to_pylist():
            name = row.pop("_hw_id")
            row.update((column, convert(row[column])) for column, convert in by_column.items())
            as_of = {"as_of": row[layout.as_of]} if layout.as_of else {}
            yield name, None if row[layout.id] is None else {**row, **as_of, "schema_version": layout.schema_version}

    def _beside_own_documents(self) -> Iterator[tuple[Wanted, Document | None]]:
        for chunk in _in_chunks(self._wanted()):
            live = self.store.get_all([self.path(name) for name, _ in chunk])
            yield from ((each, live.get(self.path(each[0]))) for each in chunk)

    def _beside_whole_collection(self) -> Iterator[tuple[Wanted, Document | None]]:
        """Both come in the order of their ids. Whatever is written meanwhile lies behind the page that is read next."""
        stored = chain.from_iterable(each.items() for each in pages_of(self.store, self.layout.collection, IDS_A_PART))
        rows, foreign_count = self._wanted(), 0
        live, wanted = next(stored, None), next(rows, None)
        while live or wanted:
            if live and (wanted is None or live[0] < wanted[0]):
                foreign_count += not is_ours(live[1])
                yield (live[0], None), live[1]
                live = next(stored, None)
            elif wanted:
                is_there = live is not None and live[0] == wanted[0]
                yield wanted, live[1] if live and is_there else None
                live, wanted = next(stored, None) if is_there else live, next(rows, None)
        self.foreign_count = foreign_count


def _is_right(live: Document | None, wanted: Document | None) -> bool:
    if live is None or wanted is None:
        return wanted is None and (live is None or not is_ours(live))
    if live.keys() != {*wanted, *ROW_MARKS}:
        return False
    return all(_is_same(live[name], value) for name, value in wanted.items())


def _is_same(one: object, other: object) -> bool:
    """To Python, 1, 1.0 and true are equal."""
    if one != other or type(one) is not type(other):
        return False
    return not isinstance(one, dict | list) or json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def _large_rows(rows: pa.Table) -> pa.Table:
    """Returns the rows that may be over a limit. Counting each row exactly would take longer than writing it."""
    size = pa.repeat(pa.scalar(0, pa.int64()), len(rows))
    for text in (each for each in rows.columns if pa.types.is_string(each.type)):
        size = pc.add(size, pc.binary_length(text).fill_null(0))
    has_long_id = pc.greater(pc.binary_length(rows["_hw_id"]), ID_BYTES)
    return rows.filter(pc.or_(pc.greater(size, DOCUMENT_BYTES // 2), has_long_id))


def _keys_for(ids: Iterable[str], key: Columns) -> Iterator[dict[str, object]]:
    [(column, kind)] = key.items()
    for name in ids:
        with suppress(ValueError, KeyError):  # it is from a key of another type, so no row has it
            yield {column: parse_value(unquote(name), kind)}


def _in_chunks(items: Iterator[T]) -> Iterator[list[T]]:
    return iter(lambda: list(islice(items, IDS_A_PART)), [])
