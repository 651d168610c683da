"""Keeps the analytics engine's copy of gold at a release's pins, by moving the rows that changed."""

from typing import TYPE_CHECKING

from headwater.serve.analytics import IS_GONE, Analytics, Shape
from headwater.warehouse import ledger, tables
from headwater.warehouse.engine import Transaction, arrow_schema, quote
from headwater.warehouse.ledger import Release
from headwater.warehouse.query import Relation
from headwater.warehouse.tables import TableState

if TYPE_CHECKING:
    import pyarrow as pa


def sync(
    db: Transaction, analytics: Analytics, release: Release, names: tuple[str, ...], *, in_full: bool
) -> dict[str, int]:
    """Returns how many rows it moved, for each table that was not up to date."""
    noted = {} if in_full else analytics.versions()
    shapes, versions, in_part, moved = {}, {}, set(), {}
    for unit, number in ledger.pins(db, release).items():
        for name, state in tables.states(db, unit, number).items():
            if name not in names:
                continue
            copied = _copied(db, unit, state, noted.get(name))
            if copied and copied.version == state.version:
                continue
            shapes[name], versions[name] = Shape(state.columns, state.key), f"{state.stored_as}@{state.release}"
            if copied:
                changes = _changes(db, copied, state)
                analytics.load(name, shapes[name].of_changes, changes.to_reader())
                in_part.add(name)
                moved[name] = len(changes)
            else:
                analytics.load(name, shapes[name], db.arrow(state.relation()))
                moved[name] = state.rows
    if shapes:
        analytics.promote(shapes, versions, in_part)
    return moved


def _copied(db: Transaction, unit: str, wanted: TableState, version: str | None) -> TableState | None:
    """The release that the copy is at, if it is of the same stored table and is still kept."""
    stored_as, _, number = (version or "").partition("@")
    state = tables.states(db, unit, int(number)).get(wanted.name) if stored_as == wanted.stored_as else None
    return state if state and state.stored_as == stored_as else None


def _changes(db: Transaction, before: TableState, after: TableState) -> "pa.Table":
    import pyarrow as pa

    new, same_key = after.only_in(before), " and ".join(f"n.{quote(name)} = t.{quote(name)}" for name in after.key)
    gone = (
        f"select * from ({before.only_in(after)}) as t where not exists (select 1 from ({new}) as n where {same_key})"
    )
    parts = []
    for select, is_gone in ((new, False), (gone, True)):
        rows = db.arrow(Relation(after.columns, select)).read_all().cast(arrow_schema(after.columns))
        parts.append(rows.append_column(IS_GONE, pa.repeat(is_gone, len(rows))))
    return pa.concat_tables(parts)
