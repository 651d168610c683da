"""Pairs two sets of rows by their key, and says in SQL which rows were added, changed or removed."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from headwater.engines.interface import quote
from headwater.sql import noise
from headwater.sql.query import Relation
from headwater.sql.types import Columns, is_number

OLD, NEW = "_hw_old", "_hw_new"
"""What the SQL calls the two sides."""
CHANGE = "_hw_change"


def old(column: str) -> str:
    return f"{OLD}.{quote(column)}"


def new(column: str) -> str:
    return f"{NEW}.{quote(column)}"


def same_key(key: Iterable[str], one: str, other: str) -> str:
    """Returns the condition that joins two tables, given what the statement calls them."""
    return " and ".join(f"{one}.{quote(name)} = {other}.{quote(name)}" for name in key)


@dataclass(frozen=True)
class Pairing:
    """No row of either side has a null in its key, or the key of another row on its side."""

    old_rows: Relation
    new_rows: Relation
    key: Sequence[str]
    noisy: Collection[str] = ()
    """In these columns, doubles that differ only in their last digits are the same."""
    ignored: Collection[str] = ()

    @property
    def is_added(self) -> str:
        return f"{old(self.key[0])} is null"

    @property
    def is_removed(self) -> str:
        return f"{new(self.key[0])} is null"

    @property
    def change(self) -> str:
        """Returns an expression that gives 'added', 'removed' or 'changed' for a pair that differs."""
        return f"case when {self.is_added} then 'added' when {self.is_removed} then 'removed' else 'changed' end"

    def value_differs(self, column: str) -> str:
        """Returns a condition on a column that both sides have."""
        before, after = self._comparable(column)
        kinds = self.old_rows.columns[column], self.new_rows.columns[column]
        is_noisy = column in self.noisy and "double" in kinds and all(map(is_number, kinds))
        unequal = noise.exceeds_noise(before, after) if is_noisy else f"{before} <> {after}"
        is_one_null = f"({before} is null and {after} is not null) or ({before} is not null and {after} is null)"
        return f"({unequal} or {is_one_null})"

    def _comparable(self, column: str) -> tuple[str, str]:
        """A column that was retyped is compared as text, unless both types are numbers."""
        kinds = self.old_rows.columns[column], self.new_rows.columns[column]
        spelling = "{}" if kinds[0] == kinds[1] or all(map(is_number, kinds)) else "cast({} as varchar)"
        return spelling.format(old(column)), spelling.format(new(column))

    @property
    def row_differs(self) -> str:
        """Returns a condition. A column that comes, goes or is retyped changes each row that has a value in it."""
        before, after = (self._compared(side.columns) for side in (self.old_rows, self.new_rows))
        differences = [self.value_differs(name) for name, kind in after.items() if before.get(name) == kind]
        differences += [f"{old(name)} is not null" for name, kind in before.items() if after.get(name) != kind]
        differences += [f"{new(name)} is not null" for name, kind in after.items() if before.get(name) != kind]
        return " or ".join([self.is_added, self.is_removed, *differences])

    @property
    def _same_key(self) -> list[str]:
        """Returns the columns of the key that have kept their types, and so cannot differ in a pair."""
        return [name for name in self.key if self.old_rows.columns[name] == self.new_rows.columns[name]]

    def _compared(self, columns: Columns) -> Columns:
        return {name: kind for name, kind in columns.items() if name not in self.ignored and name not in self._same_key}

    def select(self, outputs: Mapping[str, str], where: str | None = None) -> str:
        """Selects these expressions, by their names, of each pair that differs or that meets another condition."""
        listed = ", ".join(f"{expression} as {quote(name)}" for name, expression in outputs.items())
        sides = f"({self.old_rows.select}) as {OLD} full join ({self.new_rows.select}) as {NEW}"
        is_paired = " and ".join(" = ".join(self._comparable(name)) for name in self.key)
        return f"select {listed} from {sides} on {is_paired} where {where or self.row_differs}"

    def latest(self, column: str) -> str:
        """Returns an expression for the column's new value. A row that was removed still has its key."""
        return f"coalesce({new(column)}, {old(column)})" if column in self.key else new(column)

    def changed_keys(self) -> Relation:
        """Returns the key of each pair that differs, and its `_change`."""
        keys = {name: self.latest(name) for name in self.key}
        types = {name: self.new_rows.columns[name] for name in self.key}
        return Relation(types | {CHANGE: "text"}, self.select(keys | {CHANGE: self.change}))
