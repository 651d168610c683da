"""How one table would change: its columns, its rows, and the values in each column."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any

from headwater.privacy.marks import Marks
from headwater.privacy.masks import Mask, MaskedRow
from headwater.privacy.origins import Origins
from headwater.project.columns import Columns, is_number
from headwater.project.sources import PROVENANCE
from headwater.warehouse import tables
from headwater.warehouse.duckdb_engine import DuckDBTransaction
from headwater.warehouse.engine import quote, quote_all
from headwater.warehouse.query import Relation
from headwater.warehouse.tables import TableState

Row = dict[str, Any]
Number = int | float | Decimal
_COLUMNS_AT_ONCE = 10


@dataclass(frozen=True)
class Side:
    """A table, before or after."""

    rows: Relation
    key: Sequence[str]
    count: int
    origins: Origins


@dataclass(frozen=True)
class Move:
    was: Number
    now: Number
    key: MaskedRow


@dataclass(frozen=True)
class ColumnChange:
    changed: int
    """Of the rows that stay."""
    largest_move: Move | None


@dataclass(frozen=True)
class Example:
    was: MaskedRow | None
    now: MaskedRow | None


@dataclass(frozen=True)
class TableChange:
    rows: int | None
    """As it would be. None if it would be dropped."""
    key: Sequence[str]
    added: int = 0
    changed: int = 0
    removed: int = 0
    is_new: bool = False
    key_was: Sequence[str] | None = None
    """If that is another. Then no row can be paired with its earlier self."""
    columns_gained: Columns = field(default_factory=dict)
    columns_lost: Columns = field(default_factory=dict)
    columns_retyped: dict[str, tuple[str, str]] = field(default_factory=dict)
    columns: dict[str, ColumnChange] = field(default_factory=dict)
    examples: list[Example] = field(default_factory=list)

    @property
    def is_nothing(self) -> bool:
        reshaped = (
            self.is_new or self.key_was is not None or self.columns_gained or self.columns_lost or self.columns_retyped
        )
        return self.rows is not None and not (reshaped or self.added or self.changed or self.removed)


def between_releases(
    db: DuckDBTransaction, before: TableState | None, after: TableState | None, examples: int, marks: Marks
) -> TableChange:
    if before and after and before.stored_as == after.stored_as:  # then its versions tell which rows differ
        was, now = Relation(before.columns, before.only_in(after)), Relation(after.columns, after.only_in(before))
        sides = Side(was, before.key, before.rows, before.origins), Side(now, after.key, after.rows, after.origins)
        return _Pairing(db, *sides, examples, marks, all_differ=True).change()
    return between(db, _whole(before), _whole(after), examples, marks)


def _whole(state: TableState | None) -> Side | None:
    return Side(state.relation(), state.key, state.rows, state.origins) if state else None


def between(db: DuckDBTransaction, before: Side | None, after: Side | None, examples: int, marks: Marks) -> TableChange:
    if before and after:
        return _Pairing(db, before, after, examples, marks).change()
    if after:
        first = [Example(None, Mask(marks, after.origins).row(each)) for each in _first_rows(db, after, examples)]
        return TableChange(
            after.count, after.key, after.count, is_new=True, columns_gained=after.rows.columns, examples=first
        )
    assert before is not None
    return TableChange(None, before.key, removed=before.count, columns_lost=before.rows.columns)


def _first_rows(db: DuckDBTransaction, side: Side, limit: int) -> list[Row]:
    names, rows = db.answer(f"select * from ({side.rows.select}) order by {quote_all(side.key)} limit {limit}")
    return [dict(zip(names, row, strict=True)) for row in rows]


@dataclass(frozen=True)
class _Pairing:
    db: DuckDBTransaction
    before: Side
    after: Side
    examples: int
    marks: Marks
    all_differ: bool = False
    """The sides have only the rows that differ."""

    @cached_property
    def _mask(self) -> Mask:
        """A value that is shown on one side would give away one that has not changed on the other."""
        return Mask(self.marks, self.before.origins | self.after.origins)

    def change(self) -> TableChange:
        old, new = self.before.rows.columns, self.after.rows.columns
        has_same_key = set(self.before.key) == set(self.after.key)
        self.db.execute(f"create or replace temp table pairs as {self._pairs(has_same_key)}")
        counts = dict(self.db.rows("select change, count(*) from pairs group by change"))
        return TableChange(
            rows=self.after.count,
            key=self.after.key,
            added=counts.get("added", 0),
            changed=counts.get("changed", 0),
            removed=counts.get("removed", 0),
            key_was=None if has_same_key else self.before.key,
            columns_gained={name: kind for name, kind in new.items() if name not in old},
            columns_lost={name: kind for name, kind in old.items() if name not in new},
            columns_retyped={name: (kind, new[name]) for name, kind in old.items() if new.get(name, kind) != kind},
            columns=self._columns() if "changed" in counts else {},
            examples=[
                each
                for change in ("changed", "added", "removed")
                if change in counts
                for each in self._examples(change)
            ],
        )

    def _pairs(self, has_same_key: bool) -> str:
        """Selects each row that differs, as the structs `was` and `now`, and its `change`."""
        was, now = (
            f"(select struct_pack({quote_all(side.rows.columns)}) as {alias} from ({side.rows.select}))"
            for alias, side in (("was", self.before), ("now", self.after))
        )
        same_key = " and ".join(" = ".join(self._comparable(name)) for name in self.after.key) if has_same_key else ""
        return (
            "select was, now, case when was is null then 'added' when now is null then 'removed' "
            f"when {self._row_differs()} then 'changed' end as change "
            f"from {was} full join {now} on {same_key or 'false'} where change is not null"
        )

    def _row_differs(self) -> str:
        """A column that comes, goes or is retyped changes each row that has a value in it, as in `headwater diff`."""
        old, new = self.before.rows.columns, self.after.rows.columns
        differences = [self._differs(name) for name in new if old.get(name) == new[name]]
        differences += [f"was.{quote(name)} is not null" for name in old if new.get(name) != old[name]]
        differences += [f"now.{quote(name)} is not null" for name in new if old.get(name) != new[name]]
        return "true" if self.all_differ else " or ".join(differences)

    def _comparable(self, name: str) -> tuple[str, str]:
        kinds = self.before.rows.columns[name], self.after.rows.columns[name]
        cast = "" if kinds[0] == kinds[1] or all(map(is_number, kinds)) else "::varchar"
        return f"was.{quote(name)}{cast}", f"now.{quote(name)}{cast}"

    def _differs(self, name: str) -> str:
        is_double = "double" in (self.before.rows.columns[name], self.after.rows.columns[name]) and self._is_number(
            name
        )
        return f"({tables.differs(*self._comparable(name), is_noisy=is_double)})"

    def _is_number(self, name: str) -> bool:
        return is_number(self.before.rows.columns[name]) and is_number(self.after.rows.columns[name])

    def _columns(self) -> dict[str, ColumnChange]:
        names = [
            name for name in self.after.rows.columns if name in self.before.rows.columns and name not in PROVENANCE
        ]
        # The time and memory that DuckDB needs to plan a statement grow with the square of its aggregates.
        batches = (names[at : at + _COLUMNS_AT_ONCE] for at in range(0, len(names), _COLUMNS_AT_ONCE))
        return {name: change for some in batches for name, change in self._changes_in(some).items()}

    def _changes_in(self, names: list[str]) -> dict[str, ColumnChange]:
        key = ", ".join(f"now.{quote(name)}" for name in self.after.key)
        totals = []
        for name in names:
            was, now = self._comparable(name)
            size = f"abs({now}::double - {was}::double)"
            has_moved = f"{self._differs(name)} and {size} is not null"
            largest = f"arg_max(row({was}, {now}, {key}), case when {has_moved} then row({size}, {key}) end)"
            totals += [
                f"count_if({self._differs(name)})",
                largest if self._is_number(name) and not self._mask.hides(name) else "null",
            ]
        [row] = self.db.rows(f"select {', '.join(totals)} from pairs where change = 'changed'")
        return {
            name: ColumnChange(
                changed,
                move and Move(move[0], move[1], self._mask.row(dict(zip(self.after.key, move[2:], strict=True)))),
            )
            for name, changed, move in zip(names, row[::2], row[1::2], strict=True)
            if changed
        }

    def _examples(self, change: str) -> list[Example]:
        side, key = ("was", self.before.key) if change == "removed" else ("now", self.after.key)
        order = ", ".join(f"{side}.{quote(name)}" for name in key) or side
        sql = f"select was, now from pairs where change = ? order by {order} limit {self.examples}"
        return [Example(*(each and self._mask.row(each) for each in row)) for row in self.db.rows(sql, change)]
