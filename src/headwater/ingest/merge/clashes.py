"""Finds the rows of a delivery that share a key or a unique value with each other, or with a stored row.

Only those columns go into DuckDB, so long texts cost no memory here.
"""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from headwater.engines.interface import quote, quote_all
from headwater.ingest.merge.spools import Spool
from headwater.ingest.merge.standing import Rows, has_any, key_columns, rejected_rows
from headwater.ingest.merge.workbench import Workbench
from headwater.ingest.stored import Stored
from headwater.ingest.values.change_marks import mark_columns
from headwater.project.declarations.bronze_tables import Apply, SourceTable
from headwater.sql.types import Columns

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

    def __init__(self, bench: Workbench, table: SourceTable, stored: Stored) -> None:
        self._bench, self._table = bench, table
        self._unique_sets = unique_sets(table)
        compared = {*key_columns(table), *(name for each in self._unique_sets for name in each)}
        self._compared: Columns = {name: kind for name, kind in table.types().items() if name in compared}
        self._taken_columns: Columns = self._compared | {"_file": "text"}
        # No two rows of a delivery may agree in these. Debezium's events are in order within a file.
        self._identity = [] if table.changes == "debezium" else [*table.key, *["_position"] * table.has_order]
        if self._unique_sets:
            bench.fill("taken", self._taken_columns, stored.read(bench, stored.rows, self._taken_columns))

    def judge(
        self, rows: Spool, rules: SourceTable, apply: Apply, file: str | None, removes_rows: bool
    ) -> Iterator[pa.RecordBatch] | None:
        """Returns the rows with the clashing ones rejected, and identical ones only once. None if nothing clashes.

        If the delivery `removes_rows`, the bench's table `gone` has their keys.
        """
        sets = [each for each in self._unique_sets if each in unique_sets(rules)]
        if not self._may_clash(rows, sets, apply, file):
            return None
        with self._bench.scanning(
            _numbered(rows), list(dict.fromkeys([*self._compared, *self._identity, "_reason", "_row"]))
        ):
            sql = "create or replace table incoming as select *, false as _is_judged, false as _is_copy from scanned"
            self._bench.db.execute(sql)
        self._reject_conflicts(rows)
        is_gone = _among(list(key_columns(self._table)), "gone", "taken") if removes_rows else "false"
        self._reject_repeats(sets, is_gone if apply == "upsert" else self._is_replaced(file))
        return (
            self._with_verdicts(rows)
            if self._bench.db.rows("select 1 from incoming where _is_judged limit 1")
            else None
        )

    def taken(self, rows: Rows, spared: Rows, apply: Apply, file: str | None, *, has_deletions: bool) -> None:
        """`spared` are the earlier rows that a delivery keeps of those it replaces. The bench has the `deleted`."""
        if not self._unique_sets:
            return
        db, key = self._bench.db, list(key_columns(self._table))
        if has_deletions:
            db.execute(f"delete from taken where {_among(key, 'deleted', 'taken')}")
        if apply != "upsert":
            db.execute(f"delete from taken where {self._is_replaced(file)}")
            self._bench.append("taken", self._taken_columns, spared)
            self._bench.append("taken", self._taken_columns, rows)
        elif has_any(rows):
            listed = ", ".join(
                f"coalesce(s.{quote(name)}, t.{quote(name)})" if self._keeps_value(name) else f"s.{quote(name)}"
                for name in self._taken_columns
            )
            db.create_table("main.now_taken", self._taken_columns)
            with self._bench.scanning(rows, list(self._taken_columns)):
                sql = f"select {listed} from scanned as s left join taken as t using ({quote_all(key)})"
                db.execute(f"insert into now_taken {sql}")
            db.execute(
                f"delete from taken using now_taken as t where {_same(key, 'taken')}; insert into taken from now_taken"
            )

    def _is_replaced(self, file: str | None) -> str:
        """Returns the condition for the stored rows that go with that file or, if there is none, with any."""
        return "true" if file is None else f"taken._file = {self._bench.db.literal(file)}"

    def _keeps_value(self, name: str) -> bool:
        return self._table.apply == "upsert" and name in self._table.columns and self._table.columns[name].keeps_value

    def _may_clash(self, rows: Spool, sets: list[list[str]], apply: Apply, file: str | None) -> bool:
        """Most deliveries have no clash, and this finds that out with few statements, or none."""
        if any(
            self._bench.has_repeats(rows, columns)
            for columns in {tuple(each) for each in (self._identity, *sets) if each}
        ):
            return True
        # The stored rows that a delivery replaces stay only where it has rejects.
        is_replaced = "false" if apply == "upsert" or has_any(rejected_rows(rows)) else self._is_replaced(file)
        for columns in sets:
            with self._bench.scanning(rows, columns):
                sql = f"select 1 from taken semi join scanned using ({quote_all(columns)})"
                if self._bench.db.rows(f"{sql} where not ({is_replaced}) limit 1"):
                    return True
        return False

    def _reject(self, condition: str, reason: str) -> int:
        """Adds the reason to each row that meets the condition, and lacks it."""
        return self._bench.db.execute(
            "update incoming set _reason = concat_ws('; ', _reason, ?), _is_judged = true "
            f"where not contains(coalesce(_reason, ''), ?) and {condition}",
            reason,
            reason,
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
        if not (key := self._identity) or not self._find_repeated(key):
            return
        compared = [*self._table.columns, *mark_columns(self._table)]
        listed, content = quote_all(key), f"md5_number(json_array({quote_all(compared)}))"
        with self._bench.scanning(_numbered(rows), [*compared, "_reason", "_row"]):
            self._bench.db.execute(
                f"create or replace table versions as select {listed}, min(_row) as _first_row, "
                f"min({content}) < max({content}) as _differ from scanned semi join repeated using ({listed}) "
                "where _reason is null group by all"
            )
        same = " and ".join([*self._table.key, *self._table.newest_by, *["sort_keys"] * bool(self._table.changes)])
        may_be_versions = not self._table.has_order and self._table.apply != "replace_file" and not self._table.correct
        advice = " (if they are versions of one row, set newest_by)" if may_be_versions else ""
        reason = f"another row of this file has the same {same}, with other values{advice}"
        self._reject(f"_reason is null and {_among(key, '(from versions where _differ)')}", reason)
        self._bench.db.execute(
            "update incoming set _is_copy = true, _is_judged = true from versions as t "
            f"where {_same(key, 'incoming')} and _reason is null and _row > _first_row"
        )

    def _reject_repeats(self, sets: list[list[str]], is_in_scope: str) -> None:
        """Rows of one delivery that share a unique value are all rejected. Against a stored row, the new one is."""
        reasons = {tuple(each): f"{TAKEN} {' and '.join(each)}" for each in sets}
        for columns, reason in reasons.items():
            if self._find_repeated(columns):
                self._reject(_among(columns, "repeated"), reason)
        conditions = {reason: self._is_still_taken(columns, is_in_scope) for columns, reason in reasons.items()}
        # A rejected row does not replace its stored one, whose value may then clash in turn.
        while sum(self._reject(condition, reason) for reason, condition in conditions.items()):
            pass

    def _is_still_taken(self, columns: Sequence[str], is_in_scope: str) -> str:
        """Returns the condition that another stored row has a row's values in these columns, and keeps them.

        `is_in_scope` is the condition for the stored rows that go unless the delivery has their keys.
        """
        if not (key := self._table.key):
            return _among(columns, f"(from taken where not {is_in_scope})")
        is_its_own = is_in_scope if self._table.apply == "replace_file" else "true"
        given = "".join(f" and {quote(name)} is not null" for name in columns if self._keeps_value(name))
        is_updated = _among(key, f"(from incoming where _reason is null{given})", "taken")
        is_gone = f"{is_in_scope} and not {_among(key, 'incoming', 'taken')}"
        stays = f"not ({is_its_own} and {is_updated}) and not ({is_gone})"
        others = f"(select *, {is_its_own} as _is_own from taken where {stays})"
        is_itself = " and ".join(f"incoming.{quote(name)} is not distinct from t.{quote(name)}" for name in key)
        return (
            f"exists (select 1 from {others} as t where {_same(columns, 'incoming')} and not (_is_own and {is_itself}))"
        )

    def _with_verdicts(self, rows: Spool) -> Iterator[pa.RecordBatch]:
        declared = ", ".join(f"s.{quote(name)}" for name in self._table.columns)
        as_json = f"if(v._reason is null, null, to_json(struct_pack({declared})))"
        for batch in _numbered(rows):
            with self._bench.scanning([batch], batch.schema.names):
                judged = self._bench.table(
                    "select s.* exclude (_row) replace (coalesce(v._reason, s._reason) as _reason, "
                    f"coalesce(s._values, {as_json}) as _values) from scanned as s left join "
                    "(from incoming where _is_judged and _row between ? and ?) as v on v._row = s._row "
                    "where v._is_copy is not true order by s._row",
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
