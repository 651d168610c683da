"""Compares two states of a table, by key."""

from typing import Any

from headwater.errors import UsageError, count
from headwater.warehouse import tables
from headwater.warehouse.engine import Transaction, quote
from headwater.warehouse.tables import TableState


def difference(db: Transaction, before: TableState, after: TableState) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Rows that were `removed` or `added`, and each changed one as it `was` and as it is `now`, by key."""
    names = list(after.columns | before.columns)
    rows = []
    for change, (own, condition) in _changes(before, after).items():
        listed = ", ".join(f"t.{quote(name)}" if name in own.columns else "null" for name in names)
        rows += [(change, *row) for row in db.rows(f"select {listed} from ({own.select()}) as t where {condition}")]
    key = [names.index(name) + 1 for name in after.key]
    return ["_change", *names], sorted(rows, key=lambda row: [row[at] for at in key])


def describe_change(db: Transaction, before: TableState | None, after: TableState) -> str:
    if before is None or (before.columns, before.key) != (after.columns, after.key):
        return f"{count(after.rows, 'row', 'rows')}, with other columns"
    if before.version == after.version:
        return "unchanged"
    counts = {
        word: db.rows(f"select count(*) from ({own.select()}) as t where {condition}")[0][0]
        for change, (own, condition) in _changes(before, after).items()
        if (word := {"was": "", "now": "changed"}.get(change, change))
    }
    return ", ".join(f"{number:,} {word}" for word, number in counts.items() if number) or "unchanged"


def _changes(before: TableState, after: TableState) -> dict[str, tuple[TableState, str]]:
    """For each kind of change, the release that has its rows, and a condition on them as `t`."""
    shared = {name: kind for name, kind in after.columns.items() if before.columns.get(name) == kind}
    if before.key != after.key or not shared.keys() >= set(after.key):
        raise UsageError(f"the key of {after.name} changed between these releases, so its rows cannot be paired.")
    same_key = " and ".join(f"t.{quote(name)} = o.{quote(name)}" for name in after.key)
    differs = [tables.differs(f"t.{quote(name)}", f"o.{quote(name)}") for name in shared]

    def twin(other: TableState, condition: str = "1 = 1") -> str:
        return f"exists (select 1 from ({other.select()}) as o where {same_key} and ({condition}))"

    def changed(own: TableState, other: TableState) -> str:
        """A column that came, went or was retyped changes each row that has a value in it."""
        unshared = [
            f"{alias}.{quote(name)} is not null"
            for alias, state in (("t", own), ("o", other))
            for name in state.columns
            if name not in shared
        ]
        return twin(other, " or ".join([*differs, *unshared]))

    return {
        "removed": (before, f"not {twin(after)}"),
        "was": (before, changed(before, after)),
        "now": (after, changed(after, before)),
        "added": (after, f"not {twin(before)}"),
    }
