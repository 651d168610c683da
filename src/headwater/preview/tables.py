"""How one table would change: its columns, its rows, and the values in each column."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

from headwater.engines.duckdb.engine import DuckDBTransaction
from headwater.privacy.marks import Marks
from headwater.privacy.masks import Mask, MaskedRow
from headwater.project.declarations.bronze_tables import PROVENANCE
from headwater.sql.query import ascending, rows_of
from headwater.sql.types import Columns, is_number
from headwater.tables.differences import pairing_of
from headwater.tables.pairing import CHANGE, NEW, OLD, Pairing, new, old
from headwater.tables.versions import TableState

Row = dict[str, Any]
Number = int | float | Decimal
_COLUMNS_AT_ONCE = 10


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
    if before and after:
        return _Comparison(db, before, after, examples, marks).change()
    if after:
        rows = db.records(rows_of(after.relation(), *ascending(after.key)), examples)
        first = [Example(None, Mask(marks, after.origins).row(each)) for each in rows]
        return TableChange(after.rows, after.key, after.rows, is_new=True, columns_gained=after.columns, examples=first)
    assert before is not None
    return TableChange(None, before.key, removed=before.rows, columns_lost=before.columns)


@dataclass(frozen=True)
class _Comparison:
    """It keeps the pairs that differ in the table `pairs`, with each row as a struct."""

    db: DuckDBTransaction
    before: TableState
    after: TableState
    examples: int
    marks: Marks

    @cached_property
    def _mask(self) -> Mask:
        """A value that is shown on one side would give away one that has not changed on the other."""
        return Mask(self.marks, self.before.origins | self.after.origins)

    @cached_property
    def _pairing(self) -> Pairing:
        """Between two stored tables, no build has said which last digits are noise."""
        found = pairing_of(self.before, self.after)
        return found if self.before.stored_as == self.after.stored_as else replace(found, noisy=self.after.columns)

    def change(self) -> TableChange:
        was, now = self.before.columns, self.after.columns
        has_same_key = set(self.before.key) == set(self.after.key)
        self.db.execute(f"create or replace temp table pairs as {self._pairs() if has_same_key else self._unpaired()}")
        counts = dict(self.db.rows(f"select {CHANGE}, count(*) from pairs group by {CHANGE}"))
        return TableChange(
            rows=self.after.rows,
            key=self.after.key,
            added=counts.get("added", 0),
            changed=counts.get("changed", 0),
            removed=counts.get("removed", 0),
            key_was=None if has_same_key else self.before.key,
            columns_gained={name: kind for name, kind in now.items() if name not in was},
            columns_lost={name: kind for name, kind in was.items() if name not in now},
            columns_retyped={name: (kind, now[name]) for name, kind in was.items() if now.get(name, kind) != kind},
            columns=self._columns() if "changed" in counts else {},
            examples=[
                each
                for change in ("changed", "added", "removed")
                if change in counts
                for each in self._examples(change)
            ],
        )

    def _pairs(self) -> str:
        pairing = self._pairing
        rows = {OLD: f"if({pairing.is_added}, null, {OLD})", NEW: f"if({pairing.is_removed}, null, {NEW})"}
        return pairing.select(rows | {CHANGE: pairing.change})

    def _unpaired(self) -> str:
        removed = f"select {OLD}, null as {NEW}, 'removed' as {CHANGE} from ({self.before.select()}) as {OLD}"
        return f"{removed} union all select null, {NEW}, 'added' from ({self.after.select()}) as {NEW}"

    def _columns(self) -> dict[str, ColumnChange]:
        names = [name for name in self.after.columns if name in self.before.columns and name not in PROVENANCE]
        # The time and memory that DuckDB needs to plan a statement grow with the square of its aggregates.
        batches = (names[at : at + _COLUMNS_AT_ONCE] for at in range(0, len(names), _COLUMNS_AT_ONCE))
        return {name: change for some in batches for name, change in self._changes_in(some).items()}

    def _changes_in(self, names: list[str]) -> dict[str, ColumnChange]:
        key, totals = ", ".join(map(new, self.after.key)), []
        for name in names:
            was, now, differs = old(name), new(name), self._pairing.value_differs(name)
            size = f"abs({now}::double - {was}::double)"
            rank = f"case when {differs} and {size} is not null then row({size}, {key}) end"
            largest = f"arg_max(row({was}, {now}, {key}), {rank})"
            has_moves = is_number(self.before.columns[name]) and is_number(self.after.columns[name])
            totals += [f"count_if({differs})", largest if has_moves and not self._mask.hides(name) else "null"]
        [row] = self.db.rows(f"select {', '.join(totals)} from pairs where {CHANGE} = 'changed'")
        return {
            name: ColumnChange(
                changed,
                move and Move(move[0], move[1], self._mask.row(dict(zip(self.after.key, move[2:], strict=True)))),
            )
            for name, changed, move in zip(names, row[::2], row[1::2], strict=True)
            if changed
        }

    def _examples(self, change: str) -> list[Example]:
        order = ", ".join(map(old, self.before.key) if change == "removed" else map(new, self.after.key))
        sql = f"select {OLD}, {NEW} from pairs where {CHANGE} = ? order by {order} limit {self.examples}"
        return [Example(*(each and self._mask.row(each) for each in row)) for row in self.db.rows(sql, change)]
