"""Folds a table's new deliveries into one set of rows and one of rejects, away from the warehouse.

The work is done in a DuckDB of its own, which spills to disk.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from headwater.errors import TransientError, count
from headwater.ingest.deliveries import Delivery, Load
from headwater.ingest.versions import Versions
from headwater.project.columns import Columns
from headwater.project.sources import MAX_KEY_LENGTH, SourceTable
from headwater.warehouse.duckdb_engine import DuckDBTransaction, connect
from headwater.warehouse.engine import Transaction, quote, quote_all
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
_FEWEST_ROWS_GUARDED = 100
_TAKEN = "another row has the same"


@contextmanager
def merging(table: SourceTable, scratch: Path, source_type: str) -> Iterator["Merge"]:
    try:
        with connect(temp_directory=str(scratch / "spill"), memory_limit="300MB", threads="2") as connection:
            yield Merge(connection, table, source_type)
    except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
        raise TransientError(f"no room to sort out the delivery in {scratch.parent}: {error}") from error


def unique_sets(table: SourceTable) -> list[list[str]]:
    """Where a file replaces only its own rows, nothing else would keep a key from coming in two files."""
    own_key = [table.key] if table.key and table.apply == "replace_file" else []
    return [[name] for name, column in table.columns.items() if column.unique and [name] != table.key] + own_key


def taken_columns(table: SourceTable) -> Columns:
    """What the unique rules need to know of the stored rows."""
    needed = {*table.stored_key, *(name for each in unique_sets(table) for name in each)}
    return {name: kind for name, kind in table.types().items() if name in needed}


class Merge:
    """For each delivery in turn: `read` it, and then `apply` it, or not. At the end, `finish`."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, table: SourceTable, source_type: str) -> None:
        self._connection = connection
        self._db = DuckDBTransaction(connection)
        self._table = table
        self._is_fetched = source_type != "files"
        self._gets_every_row = source_type in ("sql", "http") and not table.cursor
        self._is_guarded = table.apply == "replace" and table.max_removed_share < 1 and source_type != "python"
        self._stored_key = {name: table.types()[name] for name in table.stored_key}
        self.erased_count = 0
        """Of the delivery that was read. They count as valid, so that it fares as it would with them."""
        self._read: list[Delivery] = []
        self.applied: dict[str, int] = {}
        """By path, the last delivery that was applied."""
        self.versions = Versions(self._db, table) if table.keep_history else None
        self._db.create_table("main.delivered", table.types())
        self._db.create_table("main.rejected", QUARANTINE)
        self._db.create_table("main.taken", taken_columns(table))
        self._db.create_table("main.stored", self._stored_key)

    @property
    def needs_stored_rows(self) -> bool:
        return self._is_guarded or bool(unique_sets(self._table))

    def start_from(self, db: Transaction, rejects: Relation, rows: Relation, *, before: int) -> None:
        """Copies what it needs of the warehouse's quarantine and bronze."""
        self._db.insert_arrow("main.rejected", QUARANTINE, db.arrow(rejects))
        self._db.execute("delete from rejected where delivery >= ?", before)  # those are read again
        if unique_sets(self._table) and self._table.apply != "replace":
            columns = taken_columns(self._table)
            taken = Relation(columns, f"select {quote_all(columns)} from ({rows.select}) as t")
            self._db.insert_arrow("main.taken", columns, db.arrow(taken))
        if self._is_guarded:
            keys = Relation(self._stored_key, f"select {quote_all(self._stored_key)} from ({rows.select}) as t")
            self._db.insert_arrow("main.stored", self._stored_key, db.arrow(keys))

    def read(self, delivery: Delivery, batches: Iterable[pa.RecordBatch]) -> None:
        self._db.create_table("main.incoming", self._table.types() | {"_reason": "text", "_values": "text"})
        columns = quote_all(self._table.columns)
        for batch in batches:
            self._connection.register("batch", batch)
            sql = f"insert into incoming select {columns}, ?, _line, ?, _reason, _values from batch"
            self._db.execute(sql, delivery.path, delivery.delivery)
            self._connection.unregister("batch")
        self._reject_conflicts()
        self._reject_repeats(delivery)

    def all_rows(self) -> pa.Table:
        """As `read` takes them."""
        return self._connection.sql(self._select_incoming(None)).to_arrow_table()

    def valid_rows(self, columns: Sequence[str] | None) -> pa.Table:
        return self._connection.sql(f"{self._select_incoming(columns)} where _reason is null").to_arrow_table()

    def _select_incoming(self, columns: Sequence[str] | None) -> str:
        listed = quote_all(columns or [*self._table.columns, "_line", "_reason", "_values"])
        return f"select {listed} from incoming"

    def mass_removal(self) -> str | None:
        """The evidence, if the delivery would remove more than its table allows. Rows with no key are only counted."""
        valid, invalid = self.counts()
        if not self._is_guarded or (invalid and not valid) or self._has_too_many_rejects(valid, invalid):
            return None
        standing = "delivered" if self.applied else "stored"
        [(rows,)] = self._db.rows(f"select count(*) from {standing}")
        removed = rows - valid
        if key := quote_all(self._table.key):
            sql = f"select count(*) from {standing} anti join (from incoming where _reason is null) using ({key})"
            [(removed,)] = self._db.rows(sql)
        if rows < _FEWEST_ROWS_GUARDED or removed / rows <= self._table.max_removed_share:
            return None
        rejects = f", and {invalid:,} of its own break a rule" if invalid else ""
        return (
            f"it would remove {removed:,} of the table's {rows:,} rows{rejects}. "
            f"max_removed_share allows {self._table.max_removed_share * 100:g}%."
        )

    def apply(self, delivery: Delivery) -> Load:
        """A delivery that is refused for its rejects, or has nothing else, leaves the earlier rows alone."""
        valid, invalid = self.counts()
        self._quarantine(delivery)
        if self._has_too_many_rejects(valid, invalid):
            [(reason,)] = self._db.rows("select mode(_reason) from incoming")
            error = (
                f"{delivery.path}: {invalid:,} of its {count(valid + invalid, 'row', 'rows')} break a rule, and "
                f"max_rejected_share allows {self._table.max_rejected_share * 100:g}%. Most often: {reason}."
            )
            return Load(delivery.delivery, 0, invalid, error)
        if valid or self.erased_count or not invalid:
            self._take(delivery)
        return Load(delivery.delivery, valid, invalid)

    def blocked(self) -> set[int]:
        """The deliveries with rows whose unique value another row had."""
        sql = "select distinct delivery from rejected where starts_with(reason, ?)"
        return {number for (number,) in self._db.rows(sql, _TAKEN)}

    def finish(self, rows: Path, rejects: Path) -> None:
        """Writes the rows to apply and the whole new quarantine, as Parquet."""
        self._db.execute("drop table if exists incoming")
        self._release_rejects()
        if self._table.apply == "upsert" and len(self._read) > 1:
            self._keep_newest()
        for table, file in (("delivered", rows), ("rejected", rejects)):
            self._connection.table(table).to_parquet(str(file))

    def counts(self) -> tuple[int, int]:
        """Of the valid rows that were read, and the others."""
        [(valid, invalid)] = self._db.rows("select count(*) - count(_reason), count(_reason) from incoming")
        return valid, invalid

    def _has_too_many_rejects(self, valid: int, invalid: int) -> bool:
        return bool(invalid) and invalid / (valid + invalid + self.erased_count) > self._table.max_rejected_share

    def _reject(self, condition: str, reason: str, *values: object) -> int:
        """Adds the reason to each row that meets the condition, and lacks it."""
        as_json = f"to_json(struct_pack({', '.join(f'incoming.{quote(name)}' for name in self._table.columns)}))"
        return self._db.execute(
            f"update incoming set _reason = concat_ws('; ', _reason, ?), _values = coalesce(_values, {as_json}) "
            f"where not contains(coalesce(_reason, ''), ?) and {condition}",
            reason,
            reason,
            *values,
        )

    def _find_repeated(self, columns: Sequence[str]) -> bool:
        listed, given = quote_all(columns), " and ".join(f"{quote(name)} is not null" for name in columns)
        return bool(
            self._db.execute(
                f"create or replace table repeated as select {listed} from incoming "
                f"where _reason is null and {given} group by all having count(*) > 1"
            )
        )

    def _reject_conflicts(self) -> None:
        """Within a delivery, identical rows count once. Different rows with one key cannot both be right."""
        if not (key := self._table.key) or not self._find_repeated(key):
            return
        listed, columns = quote_all(key), quote_all(self._table.columns)
        repeated = f"from incoming semi join repeated using ({listed}) where _reason is null"
        differing = f"select {listed} from (select distinct {columns} {repeated}) group by all having count(*) > 1"
        reason = f"another row of this file has the same {' and '.join(key)}, with other values"
        self._reject(f"_reason is null and {_among(key, f'({differing})')}", reason)
        self._db.execute(
            f"delete from incoming where _reason is null and {_among(key, 'repeated')} "
            f"and rowid not in (select min(incoming.rowid) {repeated} group by {listed})"
        )

    def _reject_repeats(self, delivery: Delivery) -> None:
        """Rows of one delivery that share a unique value are all rejected. Against a stored row, the new one is."""
        reasons = {tuple(each): f"{_TAKEN} {' and '.join(each)}" for each in unique_sets(self._table)}
        for columns, reason in reasons.items():
            if self._find_repeated(columns):
                self._reject(_among(columns, "repeated"), reason)
        stays, values = self._stays(delivery)
        others = f"(select * from taken where {stays})"
        # A rejected row does not replace its stored one, whose value may then clash in turn.
        while sum(self._reject(_among(columns, others), reason, *values) for columns, reason in reasons.items()):
            pass

    def _stays(self, delivery: Delivery) -> tuple[str, list[str]]:
        """A condition on the stored rows that this delivery does not replace."""
        if self._table.apply == "upsert":
            return f"not {_among(self._table.key, '(select * from incoming where _reason is null)', 'taken')}", []
        return ("_file <> ?", [delivery.path]) if self._table.apply == "replace_file" else ("false", [])

    def _take(self, delivery: Delivery) -> None:
        valid = "from incoming where _reason is null"
        if self._table.apply == "replace":
            self._db.execute("delete from delivered")
        elif self._table.apply == "replace_file" and delivery.path in self.applied:
            self._db.execute("delete from delivered where _file = ?", delivery.path)
        self._db.execute(f"insert into delivered select * exclude (_reason, _values) {valid}")
        if unique_sets(self._table):
            stays, values = self._stays(delivery)
            self._db.execute(f"delete from taken where not ({stays})", *values)
            self._db.execute(f"insert into taken select {quote_all(taken_columns(self._table))} {valid}")
        self.applied[delivery.path] = delivery.delivery
        if self.versions:
            self.versions.note(delivery, valid)

    def _keep_newest(self) -> None:
        key = quote_all(self._table.key)
        kept = [quote(name) for name, column in self._table.columns.items() if column.keeps_value]
        if not self._db.execute(
            f"create table newest as select {key}, max(_delivery) as _delivery from delivered "
            "group by all having count(*) > 1"
        ):
            return
        for name in kept:
            self._db.execute(
                f"update delivered set {name} = t._value from (select {key}, arg_max({name}, _delivery) as _value "
                f"from delivered semi join newest using ({key}) group by all) as t "
                f"where {_same(self._table.key, 'delivered')} and delivered.{name} is null and t._value is not null"
            )
        self._db.execute(
            "delete from delivered using newest as t "
            f"where {_same(self._table.key, 'delivered')} and delivered._delivery < t._delivery"
        )

    def _quarantine(self, delivery: Delivery) -> None:
        """A fetch that overlaps the last one brings the same rejects again, and those are no news."""
        self._read.append(delivery)
        rejects = (
            f"select _file as file, _line as line, _reason as reason, _values as row_values, "
            f"{self._row_key} as row_key, _delivery as delivery from incoming where _reason is not null"
        )
        if self._table.unpivot:
            rejects = f"select distinct on (line, row_key) * from ({rejects})"
        if unique_sets(self._table):  # it may have been read before
            self._db.execute("delete from rejected where delivery = ?", delivery.delivery)
        if self._is_fetched and self._table.apply == "upsert":
            if self._gets_every_row:
                self._db.execute(f"delete from rejected where row_values not in (select row_values from ({rejects}))")
            rejects = f"select * from ({rejects}) anti join rejected using (row_values, reason)"
        self._db.execute(f"insert into rejected {rejects}")

    def _release_rejects(self) -> None:
        """A reject leaves when what it came in is replaced, or a later valid row has its key."""
        if self._table.apply == "replace" and self._read:
            self._db.execute("delete from rejected where delivery < ?", self._read[-1].delivery)
        elif not self._is_fetched:
            self._db.execute(
                "delete from rejected using (select unnest(?::text[]) as file, unnest(?::bigint[]) as delivery) as d "
                "where rejected.file = d.file and rejected.delivery < d.delivery",
                [each.path for each in self._read],
                [each.delivery for each in self._read],
            )
        if self._table.key:
            self._db.execute(
                f"delete from rejected using (select {self._row_key} as row_key, _delivery from delivered) as d "
                "where rejected.row_key = d.row_key and rejected.delivery < d._delivery"
            )

    @property
    def _row_key(self) -> str:
        """Readable, and yet the same for no two keys. An emoji counts twice on SQL Server."""
        parts = [f"coalesce({quote(name)}::text, '')" for name in self._table.key] or ["''"]
        joined = " || ' ' || ".join(rf"replace({each}, ' ', '\ ')" if parts[1:] else each for each in parts)
        limit = MAX_KEY_LENGTH // 2
        return f"if(length({joined}) > {limit}, left({joined}, {limit - 32}) || md5({joined}), {joined})"


def _same(columns: Sequence[str], table: str) -> str:
    return " and ".join(f"{table}.{quote(name)} = t.{quote(name)}" for name in columns)


def _among(columns: Sequence[str], others: str, table: str = "incoming") -> str:
    return f"exists (select 1 from {others} as t where {_same(columns, table)})"
