"""The rows that a table has as a load goes through its deliveries: the stored ones, and what has come since."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from headwater.engines.interface import quote, quote_all
from headwater.ingest.merge.spools import Spool
from headwater.ingest.merge.workbench import Workbench
from headwater.ingest.stored import Stored, distinct
from headwater.ledger.deliveries import Delivery
from headwater.project.declarations.bronze_tables import PROVENANCE, SourceTable
from headwater.sql.query import Relation
from headwater.sql.types import Columns

Rows = Iterable[pa.RecordBatch]
LINES_A_DELIVERY = 10**9
"""Rows without a key are known by their `_line`. Those of a difference count on from a multiple of this."""


def key_columns(table: SourceTable) -> Columns:
    """Returns the columns that tell a row from the others of its table or, under `replace_file`, of its file."""
    types = table.types()
    return {name: types[name] for name in table.key or ["_line"]}


@dataclass(frozen=True)
class DeliveredRows:
    """The valid rows of a delivery, with the columns of bronze. They can be gone through many times."""

    delivery: Delivery
    rows: Spool
    """As they were read."""
    columns: Sequence[str]
    first_line: int = 0
    with_deletions: bool = False

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        path, number = pa.scalar(self.delivery.path, pa.string()), pa.scalar(self.delivery.delivery, pa.int64())
        for batch in valid_rows(self.rows):
            if "_is_deleted" in batch.schema.names and not self.with_deletions:
                batch = batch.filter(pc.invert(batch["_is_deleted"]))
            lines = pc.add(batch["_line"], self.first_line) if self.first_line else batch["_line"]
            provenance = {
                "_file": pa.repeat(path, len(batch)),
                "_line": lines,
                "_delivery": pa.repeat(number, len(batch)),
            }
            if len(batch):
                yield pa.record_batch(
                    {name: provenance[name] if name in PROVENANCE else batch[name] for name in self.columns}
                )

    def discard(self) -> None:
        self.rows.discard()


@dataclass(frozen=True)
class Joined:
    parts: Sequence[Rows]

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return chain.from_iterable(self.parts)


def valid_rows(rows: Rows) -> Iterator[pa.RecordBatch]:
    for batch in rows:
        if batch["_reason"].null_count == len(batch):
            yield batch
        elif batch["_reason"].null_count:
            yield batch.filter(pc.is_null(batch["_reason"]))


def rejected_rows(rows: Rows) -> Iterator[pa.RecordBatch]:
    return (batch.filter(pc.is_valid(batch["_reason"])) for batch in rows if batch["_reason"].null_count < len(batch))


def has_any(rows: Rows) -> bool:
    return next(iter(rows), None) is not None


class StandingRows:
    """A `file` is a path under `replace_file`, where each file has rows of its own, and otherwise None."""

    def __init__(self, bench: Workbench, table: SourceTable, stored: Stored) -> None:
        self._bench, self._table, self._stored = bench, table, stored
        self._key = key_columns(table)
        self._kept = [name for name, each in table.columns.items() if each.keeps_value and table.apply == "upsert"]
        self._parts: dict[str | None, list[DeliveredRows | Spool]] = {}
        self._has_deletions = False
        """If so, the bench's table `deletions` has their keys and their deliveries."""
        self.replaced: set[str | None] = set()
        """The files whose stored rows are gone. With None among them, all are."""

    def add(self, rows: DeliveredRows | Spool, file: str | None = None) -> None:
        """Each row replaces the one with its key from an earlier delivery."""
        if has_any(rows):
            self._parts.setdefault(file, []).append(rows)

    def delete(self, keys: str) -> None:
        """Takes a query on the bench, for the keys and the `_delivery` that deletes each."""
        if not self._has_deletions:
            self._bench.db.create_table("main.deletions", self._key | {"_delivery": "integer"})
        self._has_deletions = True
        self._bench.db.execute(f"insert into deletions select {quote_all(self._key)}, _delivery from ({keys})")

    def remove_all(self, file: str | None) -> None:
        for part in self._parts.pop(file, ()):
            part.discard()
        self.replaced.add(file)
        self._has_deletions = False

    def with_keys(self, keys: str, file: str | None) -> Spool:
        """Returns the rows that now have the keys in that table of the bench."""
        columns, among = self._table.types(), distinct(self._key, keys)
        if file is not None:
            own = f"select *, {self._bench.db.literal(file)} as _file from ({among.select})"
            among = Relation(self._key | {"_file": "text"}, own)
        rows = self._now(columns, file, among)
        if not has_any(rows):
            return Spool(self._bench.space)
        with self._bench.scanning(rows, list(columns)):
            return self._bench.spooled(f"from scanned semi join {keys} using ({quote_all(self._key)})")

    def all_keys(self) -> Rows:
        return self._now(self._key | {"_delivery": "integer"}, None, None)

    def changes(self, keys: Relation | None) -> Iterator[pa.RecordBatch]:
        """Yields the key, `_file` and `_delivery` of each row and deletion, and of the stored rows with these keys."""
        columns = self._key | {"_file": "text", "_delivery": "integer"}
        stored = self._stored.rows if keys and None not in self.replaced else None
        replaced = pa.array(self.replaced, pa.string())
        earlier = self._stored.read(self._bench, stored, columns, among=keys)
        rows = chain((each.filter(pc.invert(pc.is_in(each["_file"], replaced))) for each in earlier), self._all_parts())
        for batch in rows:
            yield batch.select(list(columns)).append_column("_is_deleted", pa.repeat(False, len(batch)))
        if self._has_deletions:
            yield from self._bench.spooled(
                f"select {quote_all(self._key)}, '' as _file, _delivery, true as _is_deleted from deletions"
            )

    def finish(self) -> tuple[Rows, Spool | None]:
        """Returns the rows that the deliveries leave, and the keys that they have deleted at some point."""
        rows = self._all_parts()
        if self._table.apply != "replace_file":
            rows = self._newest(self._parts.get(None, []), self._table.types())
        return rows, self._bench.spooled(distinct(self._key, "deletions").select) if self._has_deletions else None

    def _all_parts(self) -> Rows:
        return Joined(list(chain.from_iterable(self._parts.values())))

    def _now(self, columns: Columns, file: str | None, among: Relation | None) -> Rows:
        stored = self._stored.read(
            self._bench, None if file in self.replaced else self._stored.rows, columns, among=among
        )
        return self._newest([*([stored] if stored.row_count else []), *self._parts.get(file, ())], columns)

    def _newest(self, parts: Sequence[Rows], columns: Columns) -> Rows:
        """Returns the last row of each key, unless it has been deleted, with the values that it keeps."""
        rows = Joined(parts)
        if not parts or not (self._has_deletions or (parts[1:] and self._bench.has_repeats(rows, list(self._key)))):
            return rows
        key, alive = quote_all(self._key), "scanned"
        if self._has_deletions:
            deleted = f"(select {key}, max(_delivery) as _deleted_in from deletions group by all)"
            alive = f"(from scanned left join {deleted} using ({key}) where coalesce(_delivery >= _deleted_in, true))"
        kept = [name for name in self._kept if name in columns]
        last_values = "".join(f", arg_max({quote(name)}, _delivery) as _kept_{at}" for at, name in enumerate(kept))
        with self._bench.scanning(rows, list(dict.fromkeys([*self._key, *kept, "_delivery"]))):
            self._bench.db.execute(
                f"create or replace table newest as select {key}, max(_delivery) as _newest{last_values} from {alive} "
                "group by all having count(*) > 1"
            )
        filled = {name: f"coalesce({quote(name)}, _kept_{at}) as {quote(name)}" for at, name in enumerate(kept)}
        listed = ", ".join(filled.get(name, quote(name)) for name in columns)
        with self._bench.scanning(rows, list(columns)):
            return self._bench.spooled(
                f"select {listed} from {alive} left join newest using ({key}) "
                "where _newest is null or _newest = _delivery"
            )
