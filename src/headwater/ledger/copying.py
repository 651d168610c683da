"""Copies as much of a profile's ledger as the next run needs, for a branch to start from."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from headwater.engines.interface import placeholders, quote, quote_all, quote_table, standard_literal
from headwater.ledger import metrics, schema
from headwater.ledger.ledger import Ledger
from headwater.privacy.messages import own_words
from headwater.sql.types import Columns

Spans = Mapping[str, tuple[int, int]]
"""For each unit, the oldest release that the next run can need, and the newest."""
Row = dict[str, Any]
_NOT_NEEDED = ("ledger.format", "ledger.reports", "ledger.costs")
_OTHERS_ROWS = {
    "ledger.alerts": "resolved_at is null and kind <> 'doubt'",
    "ledger.failures": "resolved_at is null",
    "ledger.releases": "1 = 1",
}
_OF_RUNS_AND_READERS = ("ledger.failures", "ledger.snapshots")
_WARNED = own_words("a check has warned. `headwater failing` shows its rows.")


@dataclass(frozen=True)
class StoredTable:
    columns: Columns
    origins: list[str]
    """These are the origins of its columns, as each of its releases has recorded them."""


@dataclass(frozen=True)
class LedgerCopy:
    rows: Mapping[str, list[Row]]
    spans: Spans

    @classmethod
    def read(cls, ledger: Ledger, spans: Spans) -> "LedgerCopy":
        rows = {name: _rows_needed(ledger, name, spans) for name in schema.TABLES if name not in _NOT_NEEDED}
        for each in rows["ledger.releases"]:
            each["is_kept"] = each["is_kept"] and each["release"] >= spans.get(each["unit"], (0, 0))[0]
            each["head_token"] = None  # it would let an open release be applied to the profile's tables
        return cls(rows, spans)

    def kept_releases(self, unit: str) -> dict[str, str]:
        """Returns the id and the code hash of each of the unit's committed releases, the oldest first."""
        own = (each for each in self.rows["ledger.releases"] if each["unit"] == unit)
        kept = sorted((each for each in own if each["is_kept"] and each["committed_at"]), key=lambda r: r["release"])
        return {each["release_id"]: each["code_hash"] for each in kept}

    def stored_tables(self, unit: str) -> dict[str, StoredTable]:
        found: dict[str, StoredTable] = {}
        for state in (each for each in self.rows["ledger.tables"] if each["unit"] == unit):
            origins = {state["origins"] or "", *(found[name].origins if (name := state["stored_as"]) in found else ())}
            found[name] = StoredTable(json.loads(state["column_types"]), sorted(origins))
        return found

    def settled(self, held_units: Collection[str]) -> "LedgerCopy":
        """Returns it without unfinished runs, failures and served snapshots.

        Of its alerts only the warnings of checks stay, and only these units stay held.
        """

        def stays(name: str, row: Row) -> bool:
            if name == "ledger.holds":
                return row["unit"] in held_units
            if name == "ledger.alerts":
                return bool(row["kind"] == "check")
            is_open = "release" in row and row["release"] > self.spans.get(row["unit"], (0, 0))[1]
            return name not in _OF_RUNS_AND_READERS and not is_open

        return LedgerCopy({name: [r for r in rows if stays(name, r)] for name, rows in self.rows.items()}, self.spans)

    def without_warnings(self) -> "LedgerCopy":
        """A preview is to report only what its own checks find."""
        return self._with("ledger.alerts", [each for each in self.rows["ledger.alerts"] if each["kind"] != "check"])

    def without_quotes(self) -> "LedgerCopy":
        """An alert may quote the values of a column that has been marked as personal since."""
        plain = {"message": str(_WARNED), "message_parts": _WARNED.encoded()}
        return self._with("ledger.alerts", [each | plain for each in self.rows["ledger.alerts"]])

    def without_results(self, units: Collection[str]) -> "LedgerCopy":
        """Returns it without what these units' tasks have noted. A publication's notes name its documents."""
        return self._with("ledger.steps", [each for each in self.rows["ledger.steps"] if each["unit"] not in units])

    def _with(self, table: str, rows: list[Row]) -> "LedgerCopy":
        return LedgerCopy({**self.rows, table: rows}, self.spans)

    def write_to(self, ledger: Ledger, keeping: Collection[str] = ()) -> None:
        """Writes it over a branch's ledger, except for what that knows of the units that it is `keeping`."""
        db, kept = ledger.database, list(keeping)
        others = f"unit not in ({placeholders(kept)})" if kept else "1 = 1"
        for name, rows in self.rows.items():
            table = schema.TABLES[name]
            if "unit" in table.columns:
                db.execute(f"delete from {name} where {others}", *kept)
            taken = set(db.rows(f"select {quote_all(table.key)} from {name}"))
            new = (r for r in rows if r.get("unit") not in keeping and tuple(map(r.get, table.key)) not in taken)
            db.insert_values(name, table.columns, [tuple(each.values()) for each in new])
        self._put_own_releases_last(ledger, keeping)
        ledger.forget_answers()

    def _put_own_releases_last(self, ledger: Ledger, units: Collection[str]) -> None:
        """The profile has given its newer commits the same numbers in `sequence` that the branch has given its own."""
        last = max((each["sequence"] for each in self.rows["ledger.units"]), default=0)
        for unit in units:
            values = last, unit, self.spans.get(unit, (0, 0))[1]
            for table, number in (("ledger.releases", "release"), ("ledger.units", "newest")):
                ledger.database.execute(
                    f"update {table} set sequence = sequence + ? where unit = ? and {number} > ?", *values
                )


def create_empty(ledger: Ledger) -> None:
    """Makes the ledger's tables and views in a branch's new database."""
    for name in schema.LEDGER_SCHEMAS:
        ledger.database.create_schema(name)
    for name in schema.TABLES:
        schema.create_table(ledger.database, name)
    for view, select in metrics.views(ledger.database).items():
        ledger.database.create_view(view, select)


def _rows_needed(ledger: Ledger, name: str, spans: Spans) -> list[Row]:
    """An open release is copied without its tables, since the next run would take those back."""
    table = schema.TABLES[name]
    condition = _OTHERS_ROWS.get(name, "1 = 1")
    if name not in _OTHERS_ROWS and "release" in table.key:
        oldest, newest = (_by_unit({unit: each[end] for unit, each in spans.items()}) for end in (0, 1))
        condition = f"{quote('release')} >= {oldest}"
        if name == "ledger.tables":
            condition += f" and {quote('release')} <= {newest}"
    rows = ledger.database.rows(f"select {quote_all(table.columns)} from {quote_table(name)} where {condition}")
    return [dict(zip(table.columns, row, strict=True)) for row in rows]


def _by_unit(numbers: Mapping[str, int]) -> str:
    cases = " ".join(f"when {standard_literal(unit)} then {number}" for unit, number in numbers.items())
    return f"case unit {cases} else 0 end" if cases else "0"
