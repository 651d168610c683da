"""Compares two states of a table, by key."""

from typing import Any

from headwater.errors import UsageError, count
from headwater.warehouse import tables
from headwater.warehouse.engine import Transaction, quote, quote_all
from headwater.warehouse.tables import TableState


def difference(
    db: Transaction, before: TableState, after: TableState, limit: int | None = None
) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Rows that were `removed` or `added`, and each changed one as it `was` and as it is `now`, by key.

    The limit is for each of those four.
    """
    names = list(after.columns | before.columns)
    rows = []
    for change, (own, select) in _changes(before, after).items():
        listed = ", ".join(quote(name) if name in own.columns else "null" for name in names)
        if limit:
            numbered = (
                f"select d.*, row_number() over (order by {quote_all(after.key)}) as _hw_place from ({select}) as d"
            )
            select = f"select * from ({numbered}) as n where _hw_place <= {limit}"
        rows += [(change, *row) for row in db.rows(f"select {listed} from ({select}) as c")]
    key = [names.index(name) + 1 for name in after.key]
    return ["_change", *names], sorted(rows, key=lambda row: [row[at] for at in key])


def describe_change(db: Transaction, before: TableState | None, after: TableState) -> str:
    if before is None or (before.columns, before.key) != (after.columns, after.key):
        return f"{count(after.rows, 'row', 'rows')}, with other columns"
    if before.version == after.version:
        return "unchanged"
    counts = {
        word: db.rows(f"select count(*) from ({select}) as c")[0][0]
        for change, (_, select) in _changes(before, after).items()
        if (word := {"was": "", "now": "changed"}.get(change, change))
    }
    return ", ".join(f"{number:,} {word}" for word, number in counts.items() if number) or "unchanged"


def _changes(before: TableState, after: TableState) -> dict[str, tuple[TableState, str]]:
    """For each kind of change, the release that has its rows, and a query for them."""
    shared = {name: kind for name, kind in after.columns.items() if before.columns.get(name) == kind}
    if before.key != after.key or not shared.keys() >= set(after.key):
        raise UsageError(f"the key of {after.name} changed between these releases, so its rows cannot be paired.")
    same_key = " and ".join(f"_hw_row.{quote(name)} = o.{quote(name)}" for name in after.key)
    differs = [tables.differs(f"_hw_row.{quote(name)}", f"o.{quote(name)}") for name in shared]

    def candidates(own: TableState, other: TableState) -> str:
        return own.only_in(other) if own.stored_as == other.stored_as else own.select()

    def rows(own: TableState, other: TableState, has_twin: str, condition: str = "1 = 1") -> tuple[TableState, str]:
        twins = f"select 1 from ({candidates(other, own)}) as o where {same_key} and ({condition})"
        return own, f"select * from ({candidates(own, other)}) as _hw_row where {has_twin} ({twins})"

    def changed(own: TableState, other: TableState) -> tuple[TableState, str]:
        """A column that came, went or was retyped changes each row that has a value in it."""
        unshared = [
            f"{alias}.{quote(name)} is not null"
            for alias, state in (("_hw_row", own), ("o", other))
            for name in state.columns
            if name not in shared
        ]
        return rows(own, other, "exists", " or ".join([*differs, *unshared]))

    return {
        "removed": rows(before, after, "not exists"),
        "was": changed(before, after),
        "now": changed(after, before),
        "added": rows(after, before, "not exists"),
    }
