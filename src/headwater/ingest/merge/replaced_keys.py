"""A delivery from before the key was edited still replaces rows by the key that it was loaded with.

Say that the key went from `id` to `id, region`, after row 1 had moved from one region to another. By today's key, its
old version would stand beside its new one. So the new one also deletes the old one.
"""

from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from headwater.engines.interface import quote, quote_all
from headwater.ingest.merge.later_keys import looked_up
from headwater.ingest.merge.standing import Rows
from headwater.ingest.merge.workbench import Workbench
from headwater.ledger.deliveries import Delivery
from headwater.project.declarations.bronze_tables import SourceTable


class ReplacedKeys:
    def __init__(self, bench: Workbench, table: SourceTable, earlier_keys: Mapping[int, list[str]]) -> None:
        """`earlier_keys` has the key that each delivery was loaded with."""
        self._bench, self._key = bench, table.key
        self._earlier_keys = {
            number: key
            for number, key in earlier_keys.items()
            if key and table.apply != "replace_file" and not set(key) >= set(table.key)
        }
        in_any_key = {*table.key, *(name for key in self._earlier_keys.values() for name in key)}
        self.columns = {name: kind for name, kind in table.types().items() if name in in_any_key}
        if self._earlier_keys:
            bench.db.create_table("main.earlier_rows", self.columns)

    def replaced_by(self, delivery: Delivery, rows: Rows) -> str | None:
        """Is called for each delivery in turn. Returns a query for the keys that it deletes, if it may delete any."""
        if not (earlier_key := self._earlier_keys.get(delivery.delivery)):
            return None
        db, key = self._bench.db, quote_all(self._key)
        self._bench.fill("new_rows", self.columns, rows)
        updated = f"earlier_rows semi join new_rows using ({quote_all(earlier_key)})"
        db.execute(f"create or replace table replaced as select {key} from {updated} except select {key} from new_rows")
        others = f"earlier_rows anti join new_rows using ({quote_all(earlier_key)})"
        db.execute(f"create or replace table earlier_rows as from {others} union all from new_rows")
        return "from replaced"

    def has_earlier_key(self, delivery: Delivery) -> bool:
        return delivery.delivery in self._earlier_keys

    def with_keys_of_rows(self, delivery: Delivery, rows: Rows) -> Iterator[pa.RecordBatch]:
        """Gives each reject today's key of the row that it would have replaced."""
        earlier_key = self._earlier_keys[delivery.delivery]
        later = [name for name in self._key if name not in earlier_key]
        stored = f"(select distinct on ({quote_all(earlier_key)}) * from earlier_rows)"
        for batch in rows:
            known = looked_up(self._bench, batch, stored, earlier_key, later)
            for name in later:
                values = pc.if_else(batch["_reason"].is_null(), batch[name], pc.coalesce(known[name], batch[name]))
                batch = batch.set_column(batch.schema.get_field_index(name), name, values)
            yield batch

    def among_events(self) -> list[str]:
        """Returns queries for the events that a newer one has replaced under another key, and the step that did."""
        steps: dict[tuple[str, ...], list[int]] = {}
        for number, earlier_key in self._earlier_keys.items():
            steps.setdefault(tuple(earlier_key), []).append(number)
        old_key, new_key = (", ".join(f"{side}.{quote(name)}" for name in self._key) for side in ("old", "new"))
        return [
            f"""
            with moved as (
                from events qualify count(distinct ({quote_all(self._key)})) over (partition by {quote_all(key)}) > 1
            )
            select {old_key}, old._position, greatest(old._step, min(new._step)) as _step
            from moved as old join moved as new using ({quote_all(key)})
            where new._step in ({", ".join(map(str, numbers))}) and old._step <= {max(numbers)}
                and new._position > old._position and ({old_key}) <> ({new_key}) and not old._is_deleted
            group by {old_key}, old._position, old._step
            """
            for key, numbers in steps.items()
        ]
