"""Finds the rows of a delivery that share a key or a unique value with each other, or with a stored row.

Only those columns go into DuckDB, so long texts cost no memory here.
"""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from headwater.ingest.deliveries import Delivery
from headwater.ingest.spools import Spool
from headwater.ingest.workbench import Workbench
from headwater.project.columns import Columns
from headwater.project.sources import SourceTable
from headwater.warehouse.engine import Transaction, quote, quote_all
from headwater.warehouse.query import Relation

TAKEN = "another row has the same"
"""Starts the reason of a row that is rejected for a unique value."""


def unique_sets(table: SourceTable) -> list[list[str]]:
    """Returns the sets of columns in which no two rows may agree.

    The key is one of them where a file replaces only its own rows, since it could otherwise come in two files.
    """
    own_key = [table.key] if table.key and table.apply == "replace_file" else []
    return [[name] for name, column in table.columns.items() if column.unique and [name] != table.key] + own_key


class Clashes:
    """Finds the rows that repeat a unique value of another row.

    Call `judge` for each delivery and, if it is then applied, `taken`, which notes that its values are in use.
    """

    def __init__(self, bench: Workbench, table: SourceTable) -> None:
        self._bench, self._table = bench, table
        self._unique_sets = unique_sets(table)
        compared = {*table.key, *(name for each in self._unique_sets for name in each)}
        self._compared: Columns = {name: kind for name, kind in table.types().items() if name in compared}
        self._taken_columns: Columns = self._compared | {"_file": "text"}
        self._meets_stored_rows = bool(self._unique_sets) and table.apply != "replace"
        if self._meets_stored_rows:
            bench.db.create_table("main.taken", self._taken_columns)

    def start_from(self, warehouse: Transaction, rows: Relation) -> None:
        if self._meets_stored_rows:
            taken = Relation(self._taken_columns, f"select {quote_all(self._taken_columns)} from ({rows.select}) as t")
            self._bench.db.insert_arrow("main.taken", self._taken_columns, warehouse.arrow(taken))

    def judge(self, delivery: Delivery, rows: Spool) -> Iterator[pa.RecordBatch] | None:
        """Returns the rows with the clashing ones rejected, and identical ones only once. None if nothing clashes."""
        if not self._may_clash(delivery, rows):
            return None
        with self._bench.scanning(_numbered(rows), [*self._compared, "_reason", "_row"]):
            sql = "create or replace table incoming as select *, false as _is_judged, false as _is_copy from scanned"
            self._bench.db.execute(sql)
        self._reject_conflicts(rows)
        self._reject_repeats(delivery)
        return (
            self._with_verdicts(rows)
            if self._bench.db.rows("select 1 from incoming where _is_judged limit 1")
            else None
        )

    def taken(self, delivery: Delivery, rows: Iterable[pa.RecordBatch] | None) -> None:
        """`rows` are the valid ones, if it has any."""
        if not self._meets_stored_rows:
            return
        if self._table.apply == "replace_file":
            self._bench.db.execute("delete from taken where _file = ?", delivery.path)
        if not rows:
            return
        db, key = self._bench.db, self._table.key
        with self._bench.scanning(rows, list(self._taken_columns)):
            if self._table.apply == "replace_file":
                db.execute("insert into taken from scanned")
                return
            listed = ", ".join(
                f"coalesce(s.{quote(name)}, t.{quote(name)})" if self._keeps_value(name) else f"s.{quote(name)}"
                for name in self._taken_columns
            )
            db.create_table("main.now_taken", self._taken_columns)
            db.execute(
                f"insert into now_taken select {listed} from scanned as s left join taken as t using ({quote_all(key)})"
            )
        db.execute(
            f"delete from taken using now_taken as t where {_same(key, 'taken')}; insert into taken from now_taken"
        )

    def _keeps_value(self, name: str) -> bool:
        return name in self._table.columns and self._table.columns[name].keeps_value

    def _may_clash(self, delivery: Delivery, rows: Spool) -> bool:
        """Most deliveries have no clash, and this finds that out with few statements, or none."""
        sets = {tuple(each) for each in (self._table.key, *self._unique_sets) if each}
        if any(self._bench.has_repeats(rows, columns) for columns in sets):
            return True
        for columns in self._unique_sets if self._meets_stored_rows else ():
            with self._bench.scanning(rows, columns):
                sql = f"select 1 from taken semi join scanned using ({quote_all(columns)})"
                is_own = "_file = ?" if self._table.apply == "replace_file" else "? is null"
                if self._bench.db.rows(f"{sql} where not {is_own} limit 1", delivery.path):
                    return True
        return False

    def _reject(self, condition: str, reason: str, *values: object) -> int:
        """Adds the reason to each row that meets the condition, and lacks it."""
        return self._bench.db.execute(
            "update incoming set _reason = concat_ws('; ', _reason, ?), _is_judged = true "
            f"where not contains(coalesce(_reason, ''), ?) and {condition}",
            reason,
            reason,
            *values,
        )

    def _find_repeated(self, columns: Sequence[str]) -> bool:
        listed, given = quote_all(columns), " and ".join(f"{quote(name)} is not null" for name in columns)
        return bool(
            self._bench.db.execute(
                f"create or replace table repeated as select {listed} from incoming "
                f"where _reason is null and not _is_copy and {given} group by all having count(*) > 1"
            )
        )

    def _reject_conflicts(self, rows: Spool) -> None:
        """Within a delivery, identical rows count once. Different rows with one key cannot both be right."""
        if not (key := self._table.key) or not self._find_repeated(key):
            return
        listed, content = quote_all(key), f"md5_number(json_array({quote_all(self._table.columns)}))"
        with self._bench.scanning(_numbered(rows), [*self._table.columns, "_reason", "_row"]):
            self._bench.db.execute(
                f"create or replace table versions as select {listed}, min(_row) as _first_row, "
                f"min({content}) < max({content}) as _differ from scanned semi join repeated using ({listed}) "
                "where _reason is null group by all"
            )
        reason = f"another row of this file has the same {' and '.join(key)}, with other values"
        self._reject(f"_reason is null and {_among(key, '(from versions where _differ)')}", reason)
        self._bench.db.execute(
            "update incoming set _is_copy = true, _is_judged = true from versions as t "
            f"where {_same(key, 'incoming')} and _reason is null and _row > _first_row"
        )

    def _reject_repeats(self, delivery: Delivery) -> None:
        """Rows of one delivery that share a unique value are all rejected. Against a stored row, the new one is."""
        reasons = {tuple(each): f"{TAKEN} {' and '.join(each)}" for each in self._unique_sets}
        for columns, reason in reasons.items():
            if self._find_repeated(columns):
                self._reject(_among(columns, "repeated"), reason)
        if not self._meets_stored_rows:
            return
        values = [delivery.path] if self._table.apply == "replace_file" else []
        conditions = {reason: _among(columns, self._still_taken(columns)) for columns, reason in reasons.items()}
        # A rejected row does not replace its stored one, whose value may then clash in turn.
        while sum(self._reject(condition, reason, *values) for reason, condition in conditions.items()):
            pass

    def _still_taken(self, columns: Sequence[str]) -> str:
        """Selects the stored rows whose values in these columns the delivery leaves as they are."""
        if self._table.apply == "replace_file":
            return "(from taken where _file <> ?)"
        given = "".join(f" and {quote(name)} is not null" for name in columns if self._keeps_value(name))
        is_replaced = _among(self._table.key, f"(from incoming where _reason is null{given})", "taken")
        return f"(from taken where not {is_replaced})"

    def _with_verdicts(self, rows: Spool) -> Iterator[pa.RecordBatch]:
        columns = [f"s.{quote(name)}" for name in self._table.columns]
        as_json = f"if(v._reason is null, null, to_json(struct_pack({', '.join(columns)})))"
        for batch in _numbered(rows):
            with self._bench.scanning([batch], batch.schema.names):
                judged = self._bench.table(
                    f"select {', '.join(columns)}, s._line, coalesce(v._reason, s._reason) as _reason, "
                    f"coalesce(s._values, {as_json}) as _values from scanned as s left join "
                    "(from incoming where _is_judged and _row between ? and ?) as v using (_row) "
                    "where v._is_copy is not true order by _row",
                    batch["_row"][0].as_py(),
                    batch["_row"][-1].as_py(),
                )
            yield from judged.to_batches()


def _numbered(rows: Spool) -> Iterator[pa.RecordBatch]:
    """Adds `_row`. A line is not enough to tell a row, since `unpivot` makes several of one."""
    first = 0
    for batch in rows:
        yield batch.append_column("_row", pa.arange(first, first + len(batch)))
        first += len(batch)


def _same(columns: Sequence[str], table: str) -> str:
    return " and ".join(f"{table}.{quote(name)} = t.{quote(name)}" for name in columns)


def _among(columns: Sequence[str], others: str, table: str = "incoming") -> str:
    return f"exists (select 1 from {others} as t where {_same(columns, table)})"
