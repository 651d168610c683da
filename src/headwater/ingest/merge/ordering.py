"""`newest_by` and `changes`: the newest version of a key wins, in whatever order and however often the versions come.

For each key, the warehouse keeps the position of its newest version, also if that is a deletion. A version may lack
some values, and then those of the newest version that has them count. So their positions are kept too.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from headwater.engines.interface import quote, quote_all
from headwater.ingest.merge.row_hashes import Notes
from headwater.ingest.merge.spools import Spool
from headwater.ingest.merge.standing import DeliveredRows, has_any, key_columns
from headwater.ingest.merge.workbench import Workbench
from headwater.ingest.stored import Stored, distinct
from headwater.ingest.values import positions
from headwater.ingest.values.change_marks import carried_columns, mark_columns
from headwater.ledger.deliveries import Delivery
from headwater.project.declarations.bronze_tables import SourceTable
from headwater.sql.types import Columns

_NEVER = "''"
"""The stored position of a value that no version has had. A null stands for the position of the row itself."""


@dataclass(frozen=True)
class _Truncation:
    position: str
    delivery: int


def positions_of_values(table: SourceTable) -> dict[str, str]:
    """Returns, for each column that a version may lack, the column that has the position of its value."""
    return {name: f"_from_{at}" for at, name in enumerate(carried_columns(table))}


class Ordering:
    """`add` each delivery, and then `resolve`. An event's `_step` is its delivery, or 0 if it is what was stored."""

    def __init__(self, bench: Workbench, table: SourceTable, stored: Stored, truncations: Sequence[str]) -> None:
        self._bench, self._db, self._table, self._stored = bench, bench.db, table, stored
        self._key, self._bronze = key_columns(table), table.types()
        self._lacks = carried_columns(table)
        self._from = positions_of_values(table)
        self._marks: Columns = {"_is_deleted": "boolean", "_position": "text"} | dict.fromkeys(
            self._from.values(), "text"
        )
        self._notes = self._key | self._marks | {"_lacks_a_value": "boolean"}
        self._truncations = [_Truncation(each, 0) for each in truncations]
        self._is_complete = stored.positions is None
        self.is_resolved = False
        self._db.create_table("main.events", self._bronze | self._marks | {"_step": "integer"})

    def add(self, delivery: Delivery, rows: Spool, truncations: Sequence[str]) -> None:
        self._truncations += [_Truncation(each, delivery.delivery) for each in truncations]
        self.is_resolved = False
        columns = [*self._bronze, *mark_columns(self._table)]
        if has_any(events := DeliveredRows(delivery, rows, columns, with_deletions=True)):
            found = "".join(f"if({mark}, null, _position), " for mark in self._lacks.values())
            with self._bench.scanning(events, columns):
                listed = f"{quote_all(self._bronze)}, _is_deleted, _position, {found} _delivery"
                self._db.execute(f"insert into events select {listed} from scanned")

    def delete(self, keys: str, delivery: Delivery) -> None:
        """Deletes the newest version so far of each key in that table of the bench."""
        key = quote_all(self._key)
        found = f"select {key}, max(_position) as _position from events semi join {keys} using ({key}) group by all"
        self._add_deletions(f"select *, {delivery.delivery} as _step from ({found})")

    def forget_all(self) -> None:
        self._db.execute("delete from events")
        self._is_complete, self._truncations = True, []

    def resolve(self, other_keys: str | None, replaced_events: Sequence[str]) -> None:
        """Makes the bench's table `states`, with the newest version of each key that has an event or is among those.

        `replaced_events` are queries for the events whose rows are to be deleted.
        """
        self._add_stored(other_keys)
        self.is_resolved = True
        key = quote_all(self._key)
        for events in (*replaced_events, *map(self._events_before, self._truncations)):
            self._add_deletions(
                f"select {key}, _position || '{positions.JUST_AFTER}' as _position, _step from ({events})"
            )
        self._db.execute(
            f"create or replace table repeated as select {key} from events group by all having count(*) > 1"
        )
        self._db.execute(f"create or replace table states as {self._folded(by_step=False)}")

    def states_by_delivery(self) -> str:
        """Selects what each key was after each delivery that had an event for it."""
        return f"from ({self._folded(by_step=True)}) where _step > 0"

    def notes(self) -> Notes:
        """Returns what the next load needs to know of the resolved keys."""
        listed = "".join(f"nullif(coalesce({each}, {_NEVER}), _position) as {each}, " for each in self._from.values())
        unknown = [f"{each} is null" for name, each in self._from.items() if not self._table.columns[name].keeps_value]
        rows = self._bench.spooled(
            f"select {quote_all(self._key)}, _is_deleted, _position, {listed} "
            f"{' or '.join(unknown) or 'false'} as _lacks_a_value from states"
        )
        return Notes(self._notes, list(self._key), rows, self._is_complete)

    def _events_before(self, truncation: _Truncation) -> str:
        ending = self._db.literal(positions.ending_of(positions.table_of(truncation.position)))
        return (
            f"select {quote_all(self._key)}, _position, greatest(_step, {truncation.delivery}) as _step from events "
            f"where not _is_deleted and _position < {self._db.literal(truncation.position)} "
            f"and ends_with(_position, {ending})"
        )

    def _add_deletions(self, select: str) -> None:
        found = "".join(f", _position as {each}" for each in self._from.values())
        listed = f"*, _step as _delivery, '' as _file, 0 as _line, true as _is_deleted{found}"
        self._db.execute(f"insert into events by name select {listed} from ({select})")

    def _add_stored(self, other_keys: str | None) -> None:
        if self._is_complete:
            return
        key = quote_all(self._key)
        keys = f"(select {key} from events union all select {key} from {other_keys})" if other_keys else "events"
        among = None if any(each.delivery for each in self._truncations) else distinct(self._key, keys)
        for name, state, columns in (
            ("stored_positions", self._stored.positions, self._notes),
            ("stored_rows", self._stored.rows, self._bronze),
        ):
            self._bench.fill(name, columns, self._stored.read(self._bench, state, columns, among=among))
        found = "".join(f"nullif(coalesce({each}, _position), {_NEVER}), " for each in self._from.values())
        values = quote_all(name for name in self._bronze if name != "_delivery")
        self._db.execute(
            f"insert into events select {values}, coalesce(_delivery, 0), _is_deleted, _position, {found} 0 "
            f"from stored_positions left join stored_rows using ({key})"
        )

    def _folded(self, *, by_step: bool) -> str:
        """Selects the columns of `events`. Most keys have one event, and those need no folding."""
        key = quote_all(self._key)
        over = f"over (partition by {key} order by _step)" if by_step else ""
        whole = [name for name in (*self._bronze, "_is_deleted", "_position") if name not in (*self._key, *self._from)]
        newest = [f"arg_max(struct_pack({quote_all(whole)}), (_position, _step, _line)) {over} as _row"]
        source = dict.fromkeys(whole, "_row")
        for name, position in self._from.items():
            rank = f"if({position} is null, null, ({position}, _step, _line))"
            newest.append(f"arg_max(struct_pack({quote(name)}, {position}), {rank}) {over} as _value{position}")
            source |= dict.fromkeys((name, position), f"_value{position}")
        once = f"qualify row_number() over (partition by {key}, _step) = 1" if by_step else f"group by {key}"
        listed = ", ".join(
            f"struct_extract({source[name]}, {self._db.literal(name)}) as {quote(name)}"
            if name in source
            else quote(name)
            for name in (*self._bronze, *self._marks)
        )
        return f"""
            from events anti join repeated using ({key})
            union all
            select {listed}, _last_step from (
                select {key}, {", ".join(newest)}, {"_step" if by_step else "max(_step)"} as _last_step
                from events semi join repeated using ({key}) {once}
            )
        """
