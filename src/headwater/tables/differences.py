"""Compares two releases of a table, by key."""

from typing import Any

from headwater.engines.interface import Transaction, quote, quote_all
from headwater.errors import UsageError, count
from headwater.sql.query import Relation
from headwater.tables.pairing import CHANGE, Pairing, new, old
from headwater.tables.versions import TableState


def pairing_of(before: TableState, after: TableState) -> Pairing:
    """Where both are one stored table, the versions of its rows tell which of them can differ."""
    if before.stored_as != after.stored_as:
        return Pairing(before.relation(), after.relation(), after.key)
    old_rows, new_rows = Relation(before.columns, before.only_in(after)), Relation(after.columns, after.only_in(before))
    return Pairing(old_rows, new_rows, after.key)


def difference(
    db: Transaction, before: TableState, after: TableState, limit: int | None = None
) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Returns the rows that were `removed` or `added`, and each changed one as it `was` and as it is `now`, by key.

    The limit is for each kind of change.
    """
    if before.key != after.key or any(before.columns[name] != after.columns[name] for name in after.key):
        raise UsageError(f"the key of {after.name} changed between these releases, so its rows cannot be paired.")
    pairing, names = pairing_of(before, after), list(after.columns | before.columns)
    outputs = {CHANGE: pairing.change} | {
        f"{word}_{at}": side(name) if name in state.columns else "null"
        for word, side, state in (("was", old, before), ("now", new, after))
        for at, name in enumerate(names)
    }
    select = pairing.select(outputs)
    if limit:
        order = ", ".join(f"coalesce(now_{at}, was_{at})" for at in map(names.index, after.key))
        place = f"row_number() over (partition by {CHANGE} order by {order}) as {quote('place')}"
        select = (
            f"select {quote_all(outputs)} from (select d.*, {place} from ({select}) as d) as n where place <= {limit}"
        )
    rows: list[tuple[Any, ...]] = []
    for change, *values in db.rows(select):
        was, now = values[: len(names)], values[len(names) :]
        rows += (
            [("was", *was), ("now", *now)] if change == "changed" else [(change, *(now if change == "added" else was))]
        )
    key = [names.index(name) + 1 for name in after.key]
    return ["_change", *names], sorted(rows, key=lambda row: [row[at] for at in key])


def describe_change(db: Transaction, before: TableState | None, after: TableState) -> str:
    if before is None or (before.columns, before.key) != (after.columns, after.key):
        return f"{count(after.rows, 'row', 'rows')}, with other columns"
    if before.version == after.version:
        return "unchanged"
    changes = pairing_of(before, after).changed_keys().select
    counts = dict(db.rows(f"select {CHANGE}, count(*) from ({changes}) as c group by {CHANGE}"))
    return (
        ", ".join(f"{counts[each]:,} {each}" for each in ("removed", "changed", "added") if each in counts)
        or "unchanged"
    )
