"""A table as one delivery is read for it: with the columns that Headwater itself has added to the delivery."""

from typing import Any

from headwater.project.declarations.bronze_tables import SourceTable
from headwater.project.declarations.columns import Column
from headwater.sql.types import Columns

OWN = "_hw_"
"""Starts the name of each such column."""
ROW_HASH, KEY_HASH = "_hw_row_hash", "_hw_key_hash"
HASHES: Columns = {ROW_HASH: "integer", KEY_HASH: "integer"}
"""A fetch adds these, so that a later one can tell what has changed: see differences.py."""
CHANGE, EVENT_POSITION = "_hw_change", "_hw_position"
"""A change event is unwrapped into a row with these. Its change is `row`, `delete` or `truncate`."""


class ReadTable(SourceTable):
    later_key_columns: frozenset[str] = frozenset()
    """The columns that the key has taken in since the delivery was loaded. Its rows need not have them."""
    events_in_other_copies: tuple[str, ...] | None = None
    """If the file is being copied, the `changes_of` of the source's other tables. This copy keeps all other events."""

    def is_required(self, column: str) -> bool:
        return column not in self.later_key_columns and super().is_required(column)


def read_table(table: SourceTable, *, earlier_key: list[str], with_hashes: bool) -> SourceTable:
    own = (HASHES if with_hashes else {}) | (dict.fromkeys((CHANGE, EVENT_POSITION), "text") if table.changes else {})
    later = frozenset(table.key).difference(earlier_key)
    if not own and not later:
        return table
    columns = table.columns | {name: Column(type=kind) for name, kind in own.items()}
    settings: dict[str, Any] = dict(table) | {"columns": columns, "later_key_columns": later}
    return ReadTable.model_construct(**settings)


def declared_names(table: SourceTable) -> list[str]:
    return [name for name in table.columns if not name.startswith(OWN)]
