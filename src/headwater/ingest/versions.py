"""`keep_history`: every version of each row, from the deliveries that a merge applies.

A version begins and ends with a delivery, and not with a release. So the history is the same whether deliveries are
loaded one at a time, several together, or all again from the stage.
"""

from collections.abc import Iterable
from datetime import datetime

import pyarrow as pa

from headwater.ingest.deliveries import Delivery
from headwater.ingest.spools import Spool
from headwater.ingest.workbench import Workbench
from headwater.project.columns import Columns
from headwater.project.sources import SourceTable
from headwater.warehouse.engine import Transaction, as_arrow, quote, quote_all, quote_table
from headwater.warehouse.query import Relation
from headwater.warehouse.tables import TableState

_STEP: Columns = {"_step": "integer", "_scope": "text", "_number": "integer", "_at": "timestamp"}


class Versions:
    """`note` each delivery that is applied. Then `start_from` what is stored, unless that is replaced, and `finish`."""

    def __init__(self, bench: Workbench, table: SourceTable) -> None:
        self._bench, self._db, self._table = bench, bench.db, table
        self._steps: list[dict[str, object]] = []
        self._newest: tuple[int, datetime] = (0, datetime.min)  # noqa: DTZ901 - the log's times have no zone
        # Each row of each step. Step 0 has the versions that were current before.
        self._seen = table.types() | {"_valid_from": "timestamp", "_step": "integer"}
        self._db.create_table("main.seen", self._seen)

    def note(self, delivery: Delivery, rows: Iterable[pa.RecordBatch] | None) -> None:
        """`rows` are its valid ones, if it has any. One that a later delivery has unblocked counts as that one."""
        number, at = self._newest = max(self._newest, (delivery.delivery, delivery.received_at))
        scope = delivery.path if self._table.apply == "replace_file" else ""
        self._steps.append({"_step": len(self._steps) + 1, "_scope": scope, "_number": number, "_at": at})
        if rows:
            with self._bench.scanning(rows, [*self._table.columns, "_file", "_line"]):
                self._db.execute("insert into seen select *, ?, ?, ? from scanned", number, at, len(self._steps))

    def start_from(self, warehouse: Transaction, history: TableState) -> None:
        """Copies the current versions that those deliveries can end."""
        if not self._steps:
            return
        listed = f"{quote_all([*self._table.types(), '_valid_from'])}, 0 as _step"
        current = f"select {listed} from ({history.select()}) as _hw_stored where _valid_to is null"
        if self._table.apply == "upsert":
            key = {name: history.columns[name] for name in self._table.key}
            current += _among(
                warehouse, key, self._db.arrow(Relation(key, f"select distinct {quote_all(key)} from seen"))
            )
        elif self._table.apply == "replace_file":
            files = [{"_file": each} for each in {step["_scope"] for step in self._steps}]
            current += _among(warehouse, {"_file": "text"}, as_arrow(files, {"_file": "text"}))
        self._db.insert_arrow("main.seen", self._seen, warehouse.arrow(Relation(self._seen, current)))

    def finish(self) -> Spool:
        """Returns each version that was current or has begun."""
        self._db.create_table("main.steps", _STEP)
        self._db.insert_arrow("main.steps", _STEP, as_arrow(self._steps, _STEP))
        return self._bench.spooled(self._versions())

    def _versions(self) -> str:
        """Where a delivery replaces rows, its `_turn` counts those of its scope, and a key that skips one was gone."""
        table, key = self._table, quote_all(self._table.stored_key)
        by_key = f"over (partition by {key} order by _step)"
        values = [quote(name) for name in table.columns if name not in table.key]
        kept = [quote(name) for name, each in table.columns.items() if each.keeps_value and table.apply == "upsert"]
        filled = (
            f"replace ({', '.join(f'last({each} ignore nulls) {by_key} as {each}' for each in kept)})" if kept else ""
        )
        begins = [f"lag(_step) {by_key} is null", *(f"{each} is distinct from lag({each}) {by_key}" for each in values)]
        if table.apply == "upsert":
            end = f"lead(_valid_from) {by_key}"
        else:
            begins.append(f"_turn > lag(_turn) {by_key} + 1")
            end = "ending._at"
        scope = "f._file" if table.apply == "replace_file" else "''"
        return f"""
            with turns as (select *, row_number() over (partition by _scope order by _step) as _turn from steps),
            filled as (select * {filled} from seen),
            placed as (
                select f.*, coalesce(t._turn, 0) as _turn, {scope} as _scope
                from filled as f left join turns as t using (_step)
            ),
            marked as (select *, {" or ".join(f"({each})" for each in begins)} as _begins from placed),
            numbered as (select *, count(*) filter (_begins) {by_key} as _version from marked),
            begun as (
                select *, max(_turn) over (partition by {key}, _version) as _last_turn from numbered qualify _begins
            )
            select {quote_all([*table.types(), "_valid_from"])}, {end} as _valid_to
            from begun left join (select _scope, _turn - 1 as _last_turn, _at from turns) as ending
                using (_scope, _last_turn)
        """


def _among(warehouse: Transaction, columns: Columns, values: pa.RecordBatchReader) -> str:
    """A condition on the rows `_hw_stored`."""
    warehouse.insert_arrow(table := warehouse.scratch_table(columns), columns, values)
    same = " and ".join(f"d.{quote(name)} = _hw_stored.{quote(name)}" for name in columns)
    return f" and exists (select 1 from {quote_table(table)} as d where {same})"
