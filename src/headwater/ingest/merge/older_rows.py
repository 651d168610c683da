"""Notices a delivery that would put an older version of a row in the place of a newer one."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from headwater import clock
from headwater.engines.interface import quote, quote_all, standard_literal
from headwater.errors import count
from headwater.ingest.merge.standing import DeliveredRows, Rows, key_columns
from headwater.ingest.merge.workbench import Workbench
from headwater.ingest.stored import Stored
from headwater.project.declarations.bronze_tables import SourceTable


def column_that_dates_rows(table: SourceTable, source_type: str) -> str | None:
    """A database always answers with a row as it is now. And in an upsert, `newest_by` keeps the newer row itself."""
    if source_type == "sql" or not table.key or table.apply == "replace_file":
        return None
    if table.has_order:
        return "_position" if table.apply == "replace" else None
    return None if table.time_column in table.key else table.time_column


class OlderRows:
    """Most deliveries start where the last one ended. For those, it looks at no row of another delivery."""

    def __init__(self, bench: Workbench, table: SourceTable, stored: Stored, column: str) -> None:
        self._bench, self._table, self._stored, self.column = bench, table, stored, column
        self._key = key_columns(table)
        self._columns = self._key | {column: table.types().get(column, "text"), "_delivery": "integer"}
        self._state = stored.positions if column == "_position" else stored.rows
        self._copied_above: Any = None
        """The bench's table `times` has the stored rows that are newer than this."""
        self._not_copied: list[Rows] = []
        self._highest: Any = None
        self._has_table = False

    def note(self, rows: DeliveredRows, *, replaces_all: bool) -> None:
        if replaces_all:
            self._state, self._not_copied, self._highest, self._has_table = None, [], None, False
        self._not_copied.append(rows)
        self._raise_highest(rows)

    def evidence_against(self, rows: DeliveredRows) -> str | None:
        if (lowest := min(self._extremes(rows), default=None)) is None:
            return None
        self._copy_stored_above(lowest)
        if self._highest is None or self._highest <= lowest:
            return None
        while self._not_copied:
            self._copy(self._not_copied.pop())
        key, column = quote_all(self._key), quote(self.column)
        # A time in the future is a slip, which the delivery may well be correcting.
        is_past = "true" if self.column == "_position" else f"_now <= timestamp '{clock.now()}' + interval 1 day"
        with self._bench.scanning(rows, list(self._columns)):
            [(older,)] = self._bench.db.rows(f"""
                with new as materialized (select {key}, max({column}) as _new from scanned group by all)
                select count(*) from (
                    select any_value(_new) as _new, arg_max_null({column}, _delivery) as _now
                    from times join new using ({key}) group by {key}
                ) where _new < _now and {is_past}
            """)
        return self._describe(older) if older else None

    def _describe(self, older: int) -> str:
        by = " and ".join(self._table.newest_by) or self.column
        advice = f" To keep the newest version of each row, set `newest_by: {by}`." * (self._table.apply == "upsert")
        return f"it would replace {count(older, 'row', 'rows')} with an older version, going by {by}.{advice}"

    def _copy_stored_above(self, lowest: Any) -> None:
        if not self._state or (self._copied_above is not None and self._copied_above <= lowest):
            return
        column, state = quote(self.column), self._state
        if self.column == "_position":  # a server would compare text by other rules
            where, self._state = "1 = 1", None
        else:
            until = "" if self._copied_above is None else f" and {column} <= {standard_literal(self._copied_above)}"
            where, self._copied_above = f"{column} > {standard_literal(lowest)}{until}", lowest
        columns = {name: kind for name, kind in self._columns.items() if name != "_delivery"}
        found = self._stored.read(self._bench, state, columns, where=where)
        if found.row_count:
            self._copy(batch.append_column("_delivery", pa.repeat(0, len(batch))) for batch in found)
            self._raise_highest(found)

    def _copy(self, rows: Rows) -> None:
        (self._bench.append if self._has_table else self._bench.fill)("times", self._columns, rows)
        self._has_table = True

    def _raise_highest(self, rows: Rows) -> None:
        known = [] if self._highest is None else [self._highest]
        self._highest = max([*known, *self._extremes(rows)], default=None)

    def _extremes(self, rows: Rows) -> list[Any]:
        found = (pc.min_max(batch[self.column]).as_py().values() for batch in rows)
        return [each for pair in found for each in pair if each is not None]
