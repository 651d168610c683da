"""Keeps the hash of each row that a table's source had when it was last fetched, whether the row is valid or not.

The next fetch compares its rows with these: see fetchers/differences.py. Its delivery names the rows that have gone by
their hashes, which hold no value and mean the same under any declaration. The load turns those back into keys.
"""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from headwater.ingest.merge.spools import Spool
from headwater.ingest.merge.standing import key_columns
from headwater.ingest.merge.workbench import Workbench
from headwater.ingest.stage.manifests import Stage
from headwater.ingest.stored import Stored, distinct
from headwater.ingest.values.read_table import HASHES, ROW_HASH
from headwater.ledger.deliveries import Delivery
from headwater.project.declarations.bronze_tables import SourceTable
from headwater.sql.types import Columns

_HASH: Columns = {ROW_HASH: "integer"}


def hash_columns(table: SourceTable) -> Columns:
    return HASHES | key_columns(table) | {"_at_delivery": "integer", "_at_line": "integer"}


@dataclass(frozen=True)
class Notes:
    """What a load leaves in one of the tables that it keeps for the next."""

    columns: Columns
    key: list[str]
    rows: Spool
    is_complete: bool
    deleted: Spool | None = None


class RowHashes:
    def __init__(self, bench: Workbench, table: SourceTable, stored: Stored, stage: Stage) -> None:
        self._bench, self._stored, self._stage = bench, stored, stage
        self._columns = hash_columns(table)
        self._is_complete = stored.hashes is None
        """Whether the bench's table `hashes` has them all. If not, the stored ones count too, but for the `dropped`."""
        self._has_tables = False

    def find_removed(self, delivery: Delivery) -> bool:
        """Fills the bench's table `gone` with the rows that the delivery removes. Returns whether it names any."""
        if not delivery.removed:
            return False
        self._create_tables()
        with self._stage.removed_rows(delivery) as file:
            self._bench.fill("removed", _HASH, pq.read_table(file).to_batches())
        state = None if self._is_complete else self._stored.hashes
        stored = self._stored.read(self._bench, state, self._columns, among=distinct(_HASH, "removed"))
        self._bench.fill("gone", self._columns, stored)
        self._bench.db.execute(
            f"delete from gone where {ROW_HASH} in (from dropped); "
            f"insert into gone from hashes semi join removed using ({ROW_HASH})"
        )
        return True

    def take(self, delivery: Delivery, rows: Spool, first_line: int, *, replaces_all: bool) -> None:
        """A delivery without hashes may have changed any row, so after it none is known."""
        lacks_hashes = any(batch[ROW_HASH].null_count for batch in rows)
        if replaces_all or lacks_hashes:
            self._is_complete, self._has_tables = True, False
        elif delivery.removed:
            self._bench.db.execute(f"delete from hashes where {ROW_HASH} in (from removed)")
            if not self._is_complete:
                self._bench.db.execute("insert into dropped from removed")
        if rows.row_count and not lacks_hashes:
            self._create_tables()
            self._bench.append("hashes", self._columns, (_placed(each, delivery, first_line) for each in rows))

    def finish(self) -> Notes | None:
        """Returns None if no row has a hash."""
        if self._is_complete and not self._has_tables:
            return None
        self._create_tables()
        rows = self._bench.spooled("from hashes")
        if rows.row_count and self._bench.has_repeats(rows, [ROW_HASH]):
            rows = self._bench.spooled(f"select distinct on ({ROW_HASH}) * from hashes order by _at_delivery desc")
        dropped = None if self._is_complete else self._bench.spooled("select distinct * from dropped")
        return Notes(self._columns, [ROW_HASH], rows, self._is_complete, dropped)

    def _create_tables(self) -> None:
        if not self._has_tables:
            self._bench.db.create_table("main.hashes", self._columns)
            self._bench.db.create_table("main.dropped", _HASH)
        self._has_tables = True


def _placed(rows: pa.RecordBatch, delivery: Delivery, first_line: int) -> pa.RecordBatch:
    columns = dict(zip(rows.schema.names, rows.columns, strict=True))
    place = {"_at_delivery": pa.repeat(delivery.delivery, len(rows)), "_at_line": rows["_line"]}
    return pa.record_batch(columns | place | {"_line": pc.add(rows["_line"], first_line)})
