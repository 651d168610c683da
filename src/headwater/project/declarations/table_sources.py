"""What a source of `type: table` may declare. Its rows never leave the warehouse, so that has to apply each rule."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from headwater.project.spec import Location
from headwater.sql.dialects.patterns import tokens_of

if TYPE_CHECKING:
    from headwater.project.declarations.bronze_tables import SourceTable

_OWN_SCHEMAS = ("ledger", "metrics", "store", "pending", "bronze", "quarantine", "silver", "gold", "marts")
_TABLE_SETTINGS = {
    *("description", "table", "key", "columns", "cursor", "newest_by", "deleted_when", "time_column"),
    *("max_rejected_share", "max_removed_share"),
}
_COLUMN_SETTINGS = {
    *("type", "description", "aliases", "personal", "required", "min", "max", "above", "decimals", "prefix"),
    *("pattern", "allowed", "not_future", "upper_case", "trim"),
}
_INSTEAD = {
    "apply": "Bronze always mirrors such a table.",
    "keep_history": "Its rows are not in the stage, so a history could not be built again. Use a sql source.",
    "unique": "Check it in a model.",
}


def mistakes_in(table: "SourceTable") -> Iterator[tuple[Location, str]]:
    parts = (table.table or "").split(".")
    if len(parts) not in (2, 3) or not all(parts):
        yield ("table",), "give the `table` to read with its schema or dataset, like raw.orders."
    elif parts[-2].lower() in _OWN_SCHEMAS:
        yield ("table",), f"{parts[-2]} is one of Headwater's own schemas. Read that table in a model."
    for setting in sorted(table.model_fields_set - _TABLE_SETTINGS):
        yield (setting,), _not_for_tables(setting)
    for name, column in table.columns.items():
        for setting in sorted(column.model_fields_set - _COLUMN_SETTINGS):
            yield ("columns", name, setting), _not_for_tables(setting)
        if column.pattern and tokens_of(column.pattern) is None:
            yield ("columns", name, "pattern"), r"the warehouse matches it, so it can have no \b and no lazy repeat."


def _not_for_tables(setting: str) -> str:
    return f"`{setting}` is not for a source of `type: table`. {_INSTEAD.get(setting, '')}".strip()
