"""Folds a table's new deliveries into one set of rows and one of rejects, away from the warehouse."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from headwater.errors import count
from headwater.ingest.clashes import Clashes, unique_sets
from headwater.ingest.deliveries import Delivery, Load
from headwater.ingest.rejects import Quarantine
from headwater.ingest.spools import Spool
from headwater.ingest.versions import Versions
from headwater.ingest.workbench import Workbench
from headwater.project.sources import SourceTable
from headwater.warehouse.engine import Transaction, arrow_schema, quote, quote_all
from headwater.warehouse.query import Relation

_FEWEST_ROWS_GUARDED = 100


def scope_of(table: SourceTable, delivery: Delivery) -> object:
    """Returns what a later delivery must share with this one to replace all of its rows."""
    return {"upsert": delivery.delivery, "replace_file": delivery.path, "replace": None}[table.apply]


@dataclass(frozen=True)
class DeliveredRows:
    """The valid rows of some deliveries, with the columns of bronze. They can be gone through many times."""

    parts: Sequence[tuple[Delivery, Spool]]

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        for delivery, rows in self.parts:
            path, number = pa.scalar(delivery.path, pa.string()), pa.scalar(delivery.delivery, pa.int64())
            for batch in _valid(rows):
                values = batch.drop_columns(["_line", "_reason", "_values"])
                provenance = [pa.repeat(path, len(batch)), batch["_line"], pa.repeat(number, len(batch))]
                yield pa.record_batch(
                    [*values.columns, *provenance], [*values.schema.names, "_file", "_line", "_delivery"]
                )


class Merge:
    """For each delivery in turn: `read` it, and then `apply` it, or not. At the end, `finish`."""

    def __init__(self, bench: Workbench, table: SourceTable, source_type: str) -> None:
        self._bench, self._table = bench, table
        self._is_guarded = table.apply == "replace" and table.max_removed_share < 1 and source_type != "python"
        declared = {name: column.type for name, column in table.columns.items()}
        self._schema = arrow_schema(declared | {"_line": "integer", "_reason": "text", "_values": "text"})
        self._clashes = Clashes(bench, table)
        self.quarantine = Quarantine(bench, table, source_type)
        self.versions = Versions(bench, table) if table.keep_history else None

        self._incoming = Spool(bench.space)
        self.valid_count = self.invalid_count = 0
        self.erased_count = 0
        """Of the delivery that was read. Erased rows count as valid, so that it fares as it would with them."""
        self.applied: dict[str, int] = {}
        """By path, the last delivery that was applied."""
        self._standing: dict[object, tuple[Delivery, Spool]] = {}
        """The applied deliveries whose rows no later one has replaced whole, by their scope."""
        self._keys: Iterable[pa.RecordBatch] = ()
        self._row_count = 0
        """These two are of the rows that a delivery under `replace` would replace."""

    @property
    def needs_stored_rows(self) -> bool:
        return self._is_guarded or bool(unique_sets(self._table))

    def start_from(self, warehouse: Transaction, rows: Relation, row_count: int) -> None:
        """Copies what it needs of bronze."""
        self._clashes.start_from(warehouse, rows)
        self._row_count = row_count
        if self._is_guarded and (key := {name: rows.columns[name] for name in self._table.key}):
            keys = warehouse.arrow(Relation(key, f"select {quote_all(key)} from ({rows.select}) as t"))
            self._keys = Spool(self._bench.space, keys)

    def read(self, delivery: Delivery, batches: Iterable[pa.RecordBatch]) -> None:
        self._take_in(batches)
        if self.valid_count and (judged := self._clashes.judge(delivery, self._incoming)):
            self._take_in(judged)

    def _take_in(self, batches: Iterable[pa.RecordBatch]) -> None:
        self.valid_count = self.invalid_count = 0
        rows = Spool(self._bench.space, map(self._counted, batches))
        self._incoming.discard()
        self._incoming = rows

    def _counted(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        self.valid_count += batch["_reason"].null_count
        self.invalid_count += len(batch) - batch["_reason"].null_count
        return batch if batch.schema == self._schema else batch.select(self._schema.names).cast(self._schema)

    def all_rows(self) -> pa.Table:
        """As `read` takes them."""
        return pa.Table.from_batches(list(self._incoming), self._schema)

    def valid_rows(self, columns: Sequence[str] | None) -> pa.Table:
        rows = pa.Table.from_batches(list(_valid(self._incoming)), self._schema)
        return rows.select(columns) if columns else rows

    def mass_removal(self) -> str | None:
        """The evidence, if the delivery would remove more than its table allows. Rows with no key are only counted."""
        rows, key = self._row_count, self._table.key
        if not self._is_guarded or rows < _FEWEST_ROWS_GUARDED or not self._would_be_taken():
            return None
        removed = rows - self.valid_count
        if key and self.valid_count:
            with self._bench.scanning(self._keys, key, "standing"), self._bench.scanning(_valid(self._incoming), key):
                [(removed,)] = self._bench.db.rows(
                    f"select count(*) from standing anti join scanned using ({quote_all(key)})"
                )
        if removed / rows <= self._table.max_removed_share:
            return None
        rejects = f", and {self.invalid_count:,} of its own break a rule" if self.invalid_count else ""
        return (
            f"it would remove {removed:,} of the table's {rows:,} rows{rejects}. "
            f"max_removed_share allows {self._table.max_removed_share * 100:g}%."
        )

    def apply(self, delivery: Delivery) -> Load:
        """A delivery that is refused for its rejects, or has nothing else, leaves the earlier rows alone."""
        valid, invalid = self.valid_count, self.invalid_count
        self.quarantine.add(delivery, _rejected(self._incoming) if invalid else ())
        if self._has_too_many_rejects():
            reasons = Counter(reason for batch in _rejected(self._incoming) for reason in batch["_reason"].to_pylist())
            error = (
                f"{delivery.path}: {invalid:,} of its {count(valid + invalid, 'row', 'rows')} break a rule, and "
                f"max_rejected_share allows {self._table.max_rejected_share * 100:g}%. "
                f"Most often: {reasons.most_common(1)[0][0]}."
            )
            return Load(delivery.delivery, 0, invalid, error)
        if valid or self.erased_count or not invalid:
            self._take(delivery)
        return Load(delivery.delivery, valid, invalid)

    def finish(self) -> tuple[Iterable[pa.RecordBatch], Iterable[pa.RecordBatch]]:
        """Returns the rows to apply, and the whole new quarantine."""
        parts = [(delivery, rows) for delivery, rows in self._standing.values() if rows.row_count]
        rows = DeliveredRows(parts)
        rejects = self.quarantine.finish(rows, max((delivery.delivery for delivery, _ in parts), default=0))
        may_repeat = self._table.apply == "upsert" and len(parts) > 1
        return self._newest(rows) if may_repeat and self._bench.has_repeats(rows, self._table.key) else rows, rejects

    def _would_be_taken(self) -> bool:
        return not (self.invalid_count and not self.valid_count) and not self._has_too_many_rejects()

    def _has_too_many_rejects(self) -> bool:
        total = self.valid_count + self.invalid_count + self.erased_count
        return bool(self.invalid_count) and self.invalid_count / total > self._table.max_rejected_share

    def _take(self, delivery: Delivery) -> None:
        rows = Spool(self._bench.space)
        if self.valid_count:
            rows, self._incoming = self._incoming, rows
        scope = scope_of(self._table, delivery)
        if replaced := self._standing.pop(scope, None):
            replaced[1].discard()
        self._standing[scope] = delivery, rows
        self.applied[delivery.path] = delivery.delivery

        delivered = DeliveredRows([(delivery, rows)]) if self.valid_count else None
        self._keys, self._row_count = delivered or (), self.valid_count
        self._clashes.taken(delivery, delivered)
        if self.versions:
            self.versions.note(delivery, delivered)

    def _newest(self, rows: DeliveredRows) -> Spool:
        """Returns the last row of each key, with the values that it keeps from earlier ones."""
        key = quote_all(self._table.key)
        kept = [name for name, column in self._table.columns.items() if column.keeps_value]
        last_values = "".join(f", arg_max({quote(name)}, _delivery) as _kept_{at}" for at, name in enumerate(kept))
        with self._bench.scanning(rows, list(dict.fromkeys([*self._table.key, *kept, "_delivery"]))):
            self._bench.db.execute(
                f"create table newest as select {key}, max(_delivery) as _newest{last_values} from scanned "
                "group by all having count(*) > 1"
            )
        filled = {name: f"coalesce({quote(name)}, _kept_{at}) as {quote(name)}" for at, name in enumerate(kept)}
        listed = ", ".join(filled.get(name, quote(name)) for name in self._table.types())
        with self._bench.scanning(rows, list(self._table.types())):
            return self._bench.spooled(
                f"select {listed} from scanned left join newest using ({key}) "
                "where _newest is null or _newest = _delivery"
            )


def _valid(rows: Spool) -> Iterator[pa.RecordBatch]:
    for batch in rows:
        if batch["_reason"].null_count == len(batch):
            yield batch
        elif batch["_reason"].null_count:
            yield batch.filter(pc.is_null(batch["_reason"]))


def _rejected(rows: Spool) -> Iterator[pa.RecordBatch]:
    return (batch.filter(pc.is_valid(batch["_reason"])) for batch in rows if batch["_reason"].null_count < len(batch))
