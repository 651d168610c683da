"""Copies as much of a ledger as the next run needs, for a preview to work on."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from headwater.engines.interface import LedgerTransaction, quote, quote_all, quote_table, standard_literal
from headwater.ledger import schema
from headwater.ledger.ledger import Ledger
from headwater.sql.query import Relation
from headwater.sql.types import Columns

if TYPE_CHECKING:
    import pyarrow as pa

Spans = Mapping[str, tuple[int, int]]
"""For each unit, the oldest release that the next run can need, and the newest."""
_NOT_NEEDED = ("ledger.checks", "ledger.reports")
_OTHERS_ROWS = {
    # Only what a preview's own checks find is to be among its incidents.
    "ledger.alerts": "resolved_at is null and kind not in ('check', 'doubt')",
    "ledger.failures": "resolved_at is null",
    "ledger.releases": "1 = 1",
}


@dataclass(frozen=True)
class StoredTable:
    unit: str
    columns: Columns


@dataclass(frozen=True)
class LedgerCopy:
    rows: Mapping[str, "pa.Table"]

    @classmethod
    def read(cls, ledger: Ledger, spans: Spans) -> "LedgerCopy":
        needed = (name for name in schema.TABLES if name not in _NOT_NEEDED)
        return cls({name: ledger.database.arrow(_rows_needed(name, spans)).read_all() for name in needed})

    def stored_tables(self) -> dict[str, StoredTable]:
        states = self.rows["ledger.tables"].select(["unit", "stored_as", "column_types"]).to_pylist()
        return {each["stored_as"]: StoredTable(each["unit"], json.loads(each["column_types"])) for each in states}

    def write_to(self, db: LedgerTransaction) -> None:
        """Writes it to an empty database, which is to hold the tables too."""
        for name, table in schema.TABLES.items():
            schema.create_table(db, name)
            if name in self.rows:
                db.insert_arrow(name, table.columns, self.rows[name].to_reader())
        db.execute("update ledger.format set is_apart = false")


def _rows_needed(name: str, spans: Spans) -> Relation:
    """An open release is copied without its tables, since the next run would take those back."""
    table = schema.TABLES[name]
    condition = _OTHERS_ROWS.get(name, "1 = 1")
    if name not in _OTHERS_ROWS and "release" in table.key:
        oldest, newest = (_by_unit({unit: each[end] for unit, each in spans.items()}) for end in (0, 1))
        condition = f"{quote('release')} >= {oldest}"
        if name == "ledger.tables":
            condition += f" and {quote('release')} <= {newest}"
    columns = {column: "text" if kind == "label" else kind for column, kind in table.columns.items()}
    return Relation(columns, f"select {quote_all(columns)} from {quote_table(name)} where {condition}")


def _by_unit(numbers: Mapping[str, int]) -> str:
    cases = " ".join(f"when {standard_literal(unit)} then {number}" for unit, number in numbers.items())
    return f"case unit {cases} else 0 end" if cases else "0"
