"""`keep_history`: every version of each row, from the deliveries that a merge applies.

A version begins and ends with a delivery, and not with a release. So the history is the same whether deliveries are
loaded one at a time, several together, or all again from the stage.
"""

from datetime import datetime

from headwater.engines.interface import as_arrow, quote, quote_all
from headwater.ingest.merge.spools import Spool
from headwater.ingest.merge.standing import Rows, has_any, key_columns
from headwater.ingest.merge.workbench import Workbench
from headwater.ingest.stored import Stored, distinct
from headwater.ledger.deliveries import Delivery
from headwater.project.declarations.bronze_tables import SourceTable
from headwater.sql.query import Relation
from headwater.sql.types import Columns

_STEP: Columns = {
    "_step": "integer",
    "_scope": "text",
    "_number": "integer",
    "_at": "timestamp",
    "_replaces": "boolean",
}


class Versions:
    """For each delivery that is applied, call `begin_step`, and then `add` its rows. At the end, `finish`."""

    def __init__(self, bench: Workbench, table: SourceTable, stored: Stored) -> None:
        self._bench, self._db, self._table, self._stored = bench, bench.db, table, stored
        self._steps: list[dict[str, object]] = []
        self._newest: tuple[int, datetime] = (0, datetime.min)  # noqa: DTZ901 - the log's times have no zone
        self._given = [*table.columns, "_file", "_line"]
        # Each row and each deletion of each step. Step 0 has the versions that were current before.
        self._db.create_table(
            "main.seen", table.types() | {"_valid_from": "timestamp", "_step": "integer", "_is_deleted": "boolean"}
        )

    def begin_step(self, delivery: Delivery, *, replaces: bool) -> None:
        """A delivery that a later one has unblocked counts as that one."""
        number, at = self._newest = max(self._newest, (delivery.delivery, delivery.received_at))
        scope = delivery.path if self._table.apply == "replace_file" else ""
        self._steps.append(dict(zip(_STEP, (len(self._steps) + 1, scope, number, at, replaces), strict=True)))

    def add(self, rows: Rows) -> None:
        if has_any(rows):
            with self._bench.scanning(rows, self._given):
                self._db.execute(
                    "insert into seen select *, ?, ?, ?, false from scanned", *self._newest, len(self._steps)
                )

    def delete(self, keys: str) -> None:
        """Ends the versions of the keys in that table of the bench."""
        listed = "*, ? as _valid_from, ? as _step, true as _is_deleted"
        self._db.execute(f"insert into seen by name select {listed} from {keys}", self._newest[1], len(self._steps))

    def add_by_delivery(self, changes: str) -> None:
        """Takes a query on the bench for rows and deletions of several steps. Their `_step` is their delivery."""
        self._write_steps()
        self._db.execute(
            f"insert into seen select {quote_all(self._given)}, _number, _at, steps._step, _is_deleted "
            f"from ({changes}) as c join steps on c._step = steps._number"
        )

    def finish(self) -> Spool:
        """Returns each version that was current or has begun."""
        self._write_steps()
        if self._steps:
            self._add_stored()
        return self._bench.spooled(self._versions())

    def _write_steps(self) -> None:
        self._bench.fill("steps", _STEP, as_arrow(self._steps, _STEP))

    def _add_stored(self) -> None:
        """Copies the current versions that the steps can end."""
        among: Relation | None = distinct(key_columns(self._table), "seen")
        if self._table.apply == "replace_file":
            among = Relation({"_file": "text"}, "select distinct _scope as _file from steps")
        elif any(step["_replaces"] for step in self._steps):
            among = None
        columns = self._table.types() | {"_valid_from": "timestamp"}
        current = self._stored.read(self._bench, self._stored.versions, columns, where="_valid_to is null", among=among)
        if current.row_count:
            with self._bench.scanning(current, list(columns)):
                self._db.execute("insert into seen select *, 0, false from scanned")

    def _versions(self) -> str:
        """A key's `_life` lasts until it is deleted, or until a delivery that replaces its rows does not have it.

        A step's `_turn` counts such deliveries of its scope, so a key that skips a turn was gone.
        """
        table, key = self._table, quote_all(self._table.stored_key)
        by_key, life = f"over (partition by {key} order by _step)", f"partition by {key}, _life"
        by_life = f"over ({life} order by _step)"
        values = [quote(name) for name in table.columns if name not in table.key]
        fills = (
            table.apply == "upsert" and not table.has_order
        )  # with an order, the rows have their kept values already
        kept = [quote(name) for name, each in table.columns.items() if each.keeps_value and fills]
        # A delivery that replaces all rows has no value to keep.
        in_turn = f"over ({life}, _turn order by _step)"
        filled = (
            f"replace ({', '.join(f'last({each} ignore nulls) {in_turn} as {each}' for each in kept)})" if kept else ""
        )
        changes = "".join(f" or {each} is distinct from lag({each}) {by_key}" for each in values)
        has_skipped_a_turn = f"_turn - _replaces::int > lag(_turn) {by_key}"
        scope = "s._file" if table.apply == "replace_file" else "''"
        return f"""
            with turns as (
                select *, count(*) filter (_replaces) over (partition by _scope order by _step) as _turn from steps
            ),
            placed as (
                select s.*, coalesce(t._turn, 0) as _turn, coalesce(t._replaces, false) as _replaces, {scope} as _scope
                from seen as s left join turns as t using (_step)
            ),
            born as (
                select *, coalesce(lag(_is_deleted) {by_key} or {has_skipped_a_turn}, true) as _is_new from placed
            ),
            lives as (select *, count(*) filter (_is_new) {by_key} as _life from born),
            filled as (select * {filled} from lives),
            begun as (
                select *, max(_turn) over (partition by {key}, _life) as _last_turn from filled
                qualify _is_new or _is_deleted{changes}
            ),
            ended as (select *, lead(_valid_from) {by_life} as _next from begun qualify not _is_deleted)
            select {quote_all([*table.types(), "_valid_from"])}, coalesce(_next, ending._at) as _valid_to
            from ended left join (select _scope, _turn - 1 as _last_turn, _at from turns where _replaces) as ending
                using (_scope, _last_turn)
        """
