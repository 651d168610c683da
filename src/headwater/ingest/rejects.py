"""A table's quarantine, as a load's deliveries add rows to it and release others."""

from collections.abc import Iterable

import pyarrow as pa

from headwater.ingest.clashes import TAKEN, unique_sets
from headwater.ingest.deliveries import Delivery
from headwater.ingest.spools import Spool
from headwater.ingest.workbench import Workbench
from headwater.project.columns import Columns
from headwater.project.sources import MAX_KEY_LENGTH, SourceTable
from headwater.warehouse.engine import Transaction, quote
from headwater.warehouse.query import Relation

QUARANTINE: Columns = {
    "file": "text",
    "line": "integer",
    "reason": "text",
    "row_values": "text",
    "row_key": "text",
    "delivery": "integer",
}
QUARANTINE_KEY = ("delivery", "line", "row_key")


class Quarantine:
    def __init__(self, bench: Workbench, table: SourceTable, source_type: str) -> None:
        self._bench, self._table = bench, table
        self._is_fetched = source_type != "files"
        self._gets_every_row = source_type in ("sql", "http") and not table.cursor
        self._read: list[Delivery] = []
        self._is_empty = True
        """It has never had a row, so it has no table yet."""

    def start_from(self, warehouse: Transaction, rejects: Relation, *, before: int) -> None:
        """Copies the stored rejects of the deliveries before that one. The others are read again."""
        self._create()
        self._bench.db.insert_arrow("main.rejected", QUARANTINE, warehouse.arrow(rejects))
        self._bench.db.execute("delete from rejected where delivery >= ?", before)

    def add(self, delivery: Delivery, rejects: Iterable[pa.RecordBatch]) -> None:
        """A fetch that overlaps the last one brings the same rejects again, and those are no news."""
        self._read.append(delivery)
        is_repeated = self._is_fetched and self._table.apply == "upsert"
        has_rejects = self._set_aside(delivery, rejects)
        if self._is_empty:
            return
        db, new = self._bench.db, "new_rejects"
        if unique_sets(self._table):  # it may have been read before
            db.execute("delete from rejected where delivery = ?", delivery.delivery)
        if is_repeated and self._gets_every_row:
            db.execute("delete from rejected where row_values not in (select row_values from new_rejects)")
        if not has_rejects:
            return
        if self._table.unpivot:
            new = f"(select distinct on (line, row_key) * from {new})"
        unknown = " anti join rejected using (row_values, reason)" if is_repeated else ""
        db.execute(f"insert into rejected select * from {new}{unknown}; delete from new_rejects")

    def blocked(self) -> set[int]:
        """Returns the deliveries with rows whose unique value another row had."""
        sql = "select distinct delivery from rejected where starts_with(reason, ?)"
        return set() if self._is_empty else {number for (number,) in self._bench.db.rows(sql, TAKEN)}

    def finish(self, delivered: Iterable[pa.RecordBatch], last_with_rows: int) -> Spool:
        """Returns the whole new quarantine, given the rows that go to bronze.

        A reject leaves when what it came in is replaced, or a later valid row has its key.
        """
        if self._is_empty:
            return Spool(self._bench.space)
        db = self._bench.db
        if self._table.apply == "replace" and self._read:
            db.execute("delete from rejected where delivery < ?", self._read[-1].delivery)
        elif not self._is_fetched:
            db.execute(
                "delete from rejected using (select unnest(?::text[]) as file, unnest(?::bigint[]) as delivery) as d "
                "where rejected.file = d.file and rejected.delivery < d.delivery",
                [each.path for each in self._read],
                [each.delivery for each in self._read],
            )
        if self._table.key and db.rows("select 1 from rejected where delivery < ? limit 1", last_with_rows):
            with self._bench.scanning(delivered, [*self._table.key, "_delivery"]):
                db.execute(
                    f"delete from rejected where rowid in (select r.rowid from (select {self._row_key} as row_key, "
                    "_delivery from scanned) as d join rejected as r using (row_key) where r.delivery < d._delivery)"
                )
        return self._bench.spooled("from rejected")

    def _create(self) -> None:
        if self._is_empty:
            for name in ("main.rejected", "main.new_rejects"):
                self._bench.db.create_table(name, QUARANTINE)
        self._is_empty = False

    def _set_aside(self, delivery: Delivery, rejects: Iterable[pa.RecordBatch]) -> bool:
        """Returns whether there were any."""
        has_any = False
        for batch in rejects:
            self._create()
            with self._bench.scanning([batch], [*self._table.key, "_line", "_reason", "_values"]):
                sql = f"insert into new_rejects select ?, _line, _reason, _values, {self._row_key}, ? from scanned"
                self._bench.db.execute(sql, delivery.path, delivery.delivery)
            has_any = True
        return has_any

    @property
    def _row_key(self) -> str:
        """Readable, and yet the same for no two keys. An emoji counts twice on SQL Server."""
        parts = [f"coalesce({quote(name)}::text, '')" for name in self._table.key] or ["''"]
        joined = " || ' ' || ".join(rf"replace({each}, ' ', '\ ')" if parts[1:] else each for each in parts)
        limit = MAX_KEY_LENGTH // 2
        return f"if(length({joined}) > {limit}, left({joined}, {limit - 32}) || md5({joined}), {joined})"
