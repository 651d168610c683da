"""Folds a table's new deliveries into one set of rows and one of rejects, away from the warehouse."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from headwater.engines.interface import arrow_schema, quote, quote_all
from headwater.errors import count
from headwater.ingest import doubts
from headwater.ingest.merge.clashes import Clashes
from headwater.ingest.merge.history import Versions
from headwater.ingest.merge.older_rows import OlderRows, column_that_dates_rows
from headwater.ingest.merge.ordering import Ordering
from headwater.ingest.merge.rejects import Quarantine
from headwater.ingest.merge.replaced_keys import ReplacedKeys
from headwater.ingest.merge.row_hashes import Notes, RowHashes
from headwater.ingest.merge.spools import Spool
from headwater.ingest.merge.standing import (
    LINES_A_DELIVERY,
    DeliveredRows,
    Rows,
    StandingRows,
    has_any,
    key_columns,
    rejected_rows,
    valid_rows,
)
from headwater.ingest.merge.workbench import Workbench
from headwater.ingest.stage.manifests import Stage
from headwater.ingest.stored import Stored
from headwater.ingest.values.change_marks import mark_columns
from headwater.ingest.values.read_table import HASHES
from headwater.ledger.deliveries import Delivery, Load
from headwater.privacy.messages import own_words
from headwater.project.declarations.bronze_tables import Apply, SourceTable


@dataclass(frozen=True)
class Incoming:
    """A delivery, and how it is to be applied."""

    delivery: Delivery
    apply: Apply
    rules: SourceTable
    """The table, with the rules that hold for this delivery."""
    erased_count: int = 0
    """Erased rows count as valid, so that it fares as it would with them."""
    truncations: Sequence[str] = ()

    @property
    def file(self) -> str | None:
        return self.delivery.path if self.apply == "replace_file" else None


@dataclass(frozen=True)
class Merged:
    rows: Rows
    replaced: set[str | None]
    """The files whose stored rows these replace. With None among them, they replace all."""
    deleted: Spool | None
    """The keys that were deleted. One that is among the rows has come back since."""
    rejects: Rows
    """The whole quarantine."""
    versions: Rows | None
    hashes: Notes | None
    positions: Notes | None


class Merge:
    """For each delivery in turn, call `read`, and then `apply` if it is to count. At the end, `finish`."""

    def __init__(
        self,
        bench: Workbench,
        stage: Stage,
        table: SourceTable,
        stored: Stored,
        *,
        has_hashes: bool,
        truncations: Sequence[str],
        earlier_keys: Mapping[int, list[str]],
    ) -> None:
        self._bench, self._table, self._source_type = bench, table, stage.unit.source.type
        self._key = key_columns(table)
        declared = {name: column.type for name, column in table.columns.items()}
        self._plain_columns = declared | {"_line": "integer", "_reason": "text", "_values": "text"}
        self._schema = arrow_schema(self._plain_columns | mark_columns(table) | (HASHES if has_hashes else {}))
        self._standing = StandingRows(bench, table, stored)
        self._clashes = Clashes(bench, table, stored)
        self.quarantine = Quarantine(bench, table, self._source_type, stored)
        self._versions = Versions(bench, table, stored) if table.keep_history else None
        self._hashes = RowHashes(bench, table, stored, stage) if has_hashes else None
        self._ordering = Ordering(bench, table, stored, truncations) if table.has_order else None
        self._replaced_keys = ReplacedKeys(bench, table, earlier_keys)
        dating = column_that_dates_rows(table, self._source_type)
        self._older = OlderRows(bench, table, stored, dating) if dating else None

        self._incoming = Spool(bench.space)
        self._removes_rows = False
        """Whether the delivery that was read names rows that have gone. The bench's table `gone` then has them."""
        self.valid_count = self.invalid_count = 0
        self.applied: set[str] = set()
        """The paths of the deliveries that were applied."""

    def find_removed(self, delivery: Delivery) -> None:
        """Comes before `read`. If the stage has lost the list, that fails the load and refuses no delivery."""
        self._removes_rows = bool(self._hashes and self._hashes.find_removed(delivery))

    def read(self, incoming: Incoming, batches: Iterable[pa.RecordBatch]) -> None:
        self._take_in(batches)
        if self.valid_count:
            judged = self._clashes.judge(
                self._incoming, incoming.rules, incoming.apply, incoming.file, self._removes_rows
            )
            if judged:
                self._take_in(judged)
        if self.invalid_count and self._replaced_keys.has_earlier_key(incoming.delivery):
            self._take_in(self._replaced_keys.with_keys_of_rows(incoming.delivery, self._incoming))

    def _take_in(self, batches: Iterable[pa.RecordBatch]) -> None:
        self.valid_count = self.invalid_count = 0
        rows = Spool(self._bench.space, map(self._counted, batches))
        self._incoming.discard()
        self._incoming = rows

    def _counted(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        self.valid_count += batch["_reason"].null_count
        self.invalid_count += len(batch) - batch["_reason"].null_count
        if self._table.has_deletions and batch["_is_deleted"].true_count:  # a deletion has no value but its key
            for name in (each for each in self._table.columns if each not in self._replaced_keys.columns):
                values = pc.if_else(batch["_is_deleted"], None, batch[name])
                batch = batch.set_column(batch.schema.get_field_index(name), name, values)
        for name in (each for each in HASHES if each in self._schema.names and each not in batch.schema.names):
            batch = batch.append_column(name, pa.nulls(len(batch), pa.int64()))
        return batch if batch.schema == self._schema else batch.select(self._schema.names).cast(self._schema)

    def all_rows(self) -> pa.Table:
        """Returns the rows in the form that `read` takes."""
        return pa.Table.from_batches(list(self._incoming), self._schema).select(list(self._plain_columns))

    def valid_rows(self, columns: Sequence[str] | None) -> pa.Table:
        rows = pa.Table.from_batches(list(valid_rows(self._incoming)), self._schema)
        return rows.select(columns or list(self._plain_columns))

    def commonest_reason(self) -> str:
        reasons = Counter(reason for batch in rejected_rows(self._incoming) for reason in batch["_reason"].to_pylist())
        return str(reasons.most_common(1)[0][0])

    def evidence_against(self, incoming: Incoming) -> str | None:
        """Returns why the delivery that was read looks wrong beside the rows that the table has."""
        if not self._would_be_taken(incoming):
            return None
        if incoming.apply == "replace" and (found := self._mass_removal(incoming)):
            return found
        return self._older.evidence_against(self._dated(incoming, self._incoming)) if self._older else None

    def _mass_removal(self, incoming: Incoming) -> str | None:
        """Rows with no key are only counted. A python source decides itself what it removes, but in a full refresh."""
        if self._table.max_removed_share == 1 or (self._source_type == "python" and not incoming.delivery.scope):
            return None
        self._resolve_order()
        standing, key = self._standing.all_keys(), self._table.key
        rows = sum(map(len, standing))
        if not doubts.mass_removal(self._table, rows, rows):
            return None
        removed = rows - self.valid_count
        if key and self.valid_count:
            with self._bench.scanning(standing, key, "standing"), self._bench.scanning(self._incoming, key):
                [(removed,)] = self._bench.db.rows(
                    f"select count(*) from standing anti join scanned using ({quote_all(key)})"
                )
        return doubts.mass_removal(self._table, removed, rows, self.invalid_count)

    def apply(self, incoming: Incoming) -> Load:
        """A delivery that is refused for its rejects, or has nothing else, leaves the earlier rows alone."""
        delivery, valid, invalid = incoming.delivery, self.valid_count, self.invalid_count
        is_refused = self._has_too_many_rejects(incoming)
        rejects = rejected_rows(self._incoming) if invalid else ()
        self.quarantine.add(delivery, incoming.apply, rejects, releases_gone=self._removes_rows and not is_refused)
        if is_refused:
            total = count(delivery.row_count or valid + invalid, "row", "rows")
            error = (
                f"{invalid:,} of its {total} break a rule, and max_rejected_share allows "
                f"{incoming.rules.max_rejected_share * 100:g}%. Most often: {self.commonest_reason()}."
            )
            return Load.refused(delivery, own_words(error), invalid_count=invalid)
        if self._hashes:
            self._hashes.take(
                delivery, self._incoming, self._first_line(incoming), replaces_all=incoming.apply == "replace"
            )
        if self._would_be_taken(incoming):
            self._take(incoming)
        truncated_at = json.dumps(incoming.truncations) if incoming.truncations else None
        return Load(delivery.delivery, valid, invalid, truncated_at=truncated_at)

    def finish(self) -> Merged:
        self._resolve_order()
        rejects = self.quarantine.finish(self._standing, has_positions=self._ordering is not None)
        rows, deleted = self._standing.finish()
        return Merged(
            rows,
            self._standing.replaced,
            deleted,
            rejects,
            self._versions.finish() if self._versions else None,
            self._hashes.finish() if self._hashes else None,
            self._ordering.notes() if self._ordering else None,
        )

    def _would_be_taken(self, incoming: Incoming) -> bool:
        has_only_rejects = self.invalid_count and not (self.valid_count or incoming.erased_count)
        removes_rows = self._removes_rows or incoming.truncations
        return (not has_only_rejects or bool(removes_rows)) and not self._has_too_many_rejects(incoming)

    def _has_too_many_rejects(self, incoming: Incoming) -> bool:
        total = incoming.delivery.row_count or self.valid_count + self.invalid_count + incoming.erased_count
        return bool(self.invalid_count) and self.invalid_count / total > incoming.rules.max_rejected_share

    def _first_line(self, incoming: Incoming) -> int:
        return (
            incoming.delivery.delivery * LINES_A_DELIVERY if incoming.apply == "upsert" and not self._table.key else 0
        )

    def _dated(self, incoming: Incoming, rows: Spool) -> DeliveredRows:
        assert self._older is not None
        return DeliveredRows(incoming.delivery, rows, [*self._key, self._older.column, "_delivery"])

    def _take(self, incoming: Incoming) -> None:
        delivery, rows, self._incoming = incoming.delivery, self._incoming, Spool(self._bench.space)
        delivered = DeliveredRows(delivery, rows, list(self._table.types()), self._first_line(incoming))
        self.applied.add(delivery.path)
        spared = self._remove_earlier_rows(incoming, rows) if incoming.apply != "upsert" else Spool(self._bench.space)
        if self._versions:
            self._versions.begin_step(delivery, replaces=incoming.apply != "upsert")
            self._versions.add(spared)
        if self._older:
            self._older.note(self._dated(incoming, rows), replaces_all=incoming.apply == "replace")
        has_deletions = self._find_deletions(incoming, rows)
        if self._ordering:
            if has_deletions:
                self._ordering.delete("deleted", delivery)
            self._ordering.add(delivery, rows, incoming.truncations)
            return
        self._clashes.taken(delivered, spared, incoming.apply, incoming.file, has_deletions=has_deletions)
        self._standing.add(delivered, incoming.file)
        if has_deletions:
            self._standing.delete(f"select *, {delivery.delivery} as _delivery from deleted")
        if self._versions:
            self._versions.add(delivered)
            if has_deletions:
                self._versions.delete("deleted")

    def _remove_earlier_rows(self, incoming: Incoming, rows: Spool) -> Spool:
        """Returns those that are spared: the delivery still has their keys, though only in rows that were rejected."""
        spared, key = Spool(self._bench.space), self._table.key
        has_rejected_keys = bool(key) and has_any(rejected_rows(rows))
        if self._versions or has_rejected_keys:
            self._resolve_order()
        if has_rejected_keys:
            self._bench.fill("spared", self._key, rejected_rows(rows))
            if self.valid_count:
                with self._bench.scanning(valid_rows(rows), key):
                    sql = f"select distinct s.* from scanned join spared as s using ({quote_all(key)})"
                    self._bench.db.execute(f"create or replace table spared as from spared except {sql}")
            spared = self._standing.with_keys("spared", incoming.file)
        self._standing.remove_all(incoming.file)
        self._standing.add(spared, incoming.file)
        if self._ordering:
            self._ordering.forget_all()
        return spared

    def _find_deletions(self, incoming: Incoming, rows: Spool) -> bool:
        """Fills the bench's table `deleted` with the keys that the delivery deletes. Returns whether it has any."""
        says_so = self._table.has_deletions and not self._ordering and incoming.apply == "upsert"
        deletions = [each.filter(each["_is_deleted"]) for each in valid_rows(rows)] if says_so else []
        replaced = self._replaced_keys.replaced_by(incoming.delivery, valid_rows(rows))
        replaced = replaced if incoming.apply == "upsert" and not self._ordering else None
        if not any(map(len, deletions)) and not self._removes_rows and not replaced:
            return False
        self._bench.fill("deleted", self._key, deletions)
        if replaced:
            self._bench.db.execute(f"insert into deleted select {quote_all(self._key)} {replaced}")
        if self._removes_rows:  # a row that has changed is both removed and delivered
            self._bench.fill("delivered", self._key, rows if self._table.key else ())
            key, is_whole = quote_all(self._key), " and ".join(f"{quote(name)} is not null" for name in self._key)
            self._bench.db.execute(f"insert into deleted select {key} from gone where {is_whole} except from delivered")
        return bool(self._bench.db.rows("select 1 from deleted limit 1"))

    def _resolve_order(self) -> None:
        """Turns the events that have come into the rows, the deletions and the versions that they amount to."""
        if not self._ordering or self._ordering.is_resolved:
            return
        self._ordering.resolve(self.quarantine.new_keys, self._replaced_keys.among_events())
        self._standing.add(
            self._bench.spooled(f"select {quote_all(self._table.types())} from states where not _is_deleted")
        )
        if self._bench.db.rows("select 1 from states where _is_deleted limit 1"):
            self._standing.delete("from states where _is_deleted")
        if self._versions:
            self._versions.add_by_delivery(self._ordering.states_by_delivery())
