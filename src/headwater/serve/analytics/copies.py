"""Keeps the analytics engine's copies of gold and of the marts up to date, by moving the rows that changed.

Each copy notes the id of its release. All publications share the copies of gold, so one may be at any release.
"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from headwater.errors import DataError
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.project.loading import Project
from headwater.project.models.layout import Layout
from headwater.project.units import ServingUnit, Unit
from headwater.releases import ownership
from headwater.releases.plans import staleness
from headwater.serve.analytics.interface import IS_GONE, Analytics, Shape
from headwater.sql.query import Relation
from headwater.tables.differences import pairing_of
from headwater.tables.pairing import new, old
from headwater.tables.versions import TableState

if TYPE_CHECKING:
    import pyarrow as pa


def copy_gold(
    db: WarehouseTransaction,
    analytics: Analytics,
    project: Project,
    unit: ServingUnit,
    release: Release,
    *,
    in_full: bool,
) -> dict[str, int]:
    """Returns how many rows it moved, for each table that was behind. None moves again until the transaction ends."""
    db.ledger.lock(*(f"copy of {name}" for name in unit.inputs))
    pinned = staleness.input_states(db.ledger, project, unit, db.ledger.pins.of(release))
    moved = _load_changes(db, analytics, pinned, {}, in_full=in_full)
    sources = {name: db.ledger.releases.require_kept(project.owners[name], pinned[name].release) for name in moved}
    _promote(analytics, moved, {name: each.release_id for name, each in sources.items()})
    return {name: each.rows for name, each in moved.items()}


def copy_marts(
    db: WarehouseTransaction, analytics: Analytics, unit: ServingUnit, release: Release, *, in_full: bool
) -> None:
    """A mart that has not changed notes the new release too, so that `plan` can tell a restored copy."""
    marts = db.ledger.tables.of_release(release.unit, release.release)
    layouts = {model.table: model.header.bigquery for model in unit.models.values() if model.header.bigquery}
    moved = _load_changes(db, analytics, marts, layouts, in_full=in_full)
    _promote(analytics, moved, dict.fromkeys(marts, release.release_id))


class _Loaded(NamedTuple):
    shape: Shape
    rows: int
    is_in_part: bool


def _load_changes(
    db: WarehouseTransaction,
    analytics: Analytics,
    wanted: Mapping[str, TableState],
    layouts: Mapping[str, Layout],
    *,
    in_full: bool,
) -> dict[str, _Loaded]:
    """Fills the pending twin of each copy that is behind."""
    noted = {} if in_full or not wanted else analytics.versions()
    copies, loaded = _copies(db.ledger, {name: noted[name] for name in wanted if name in noted}), {}
    for name, state in wanted.items():
        if (copied := copies.get(name)) and copied.version == state.version:
            continue
        fits = name in layouts and not list(layouts[name].misfits(state.columns, state.key))  # it may be rolled back
        shape = Shape(state.columns, state.key, layouts[name] if fits else None)
        if copied and copied.stored_as == state.stored_as:
            changes = db.engine.arrow(_changes(copied, state))
            loaded[name] = _Loaded(shape, _load(analytics, name, shape.of_changes, changes), is_in_part=True)
        else:
            loaded[name] = _Loaded(
                shape, _load(analytics, name, shape, db.engine.arrow(state.relation())), is_in_part=False
            )
    return loaded


def _promote(analytics: Analytics, loaded: Mapping[str, _Loaded], release_ids: Mapping[str, str]) -> None:
    if release_ids:
        shapes = {name: each.shape for name, each in loaded.items()}
        analytics.promote(shapes, release_ids, [name for name, each in loaded.items() if each.is_in_part])


def require_at_pins(
    ledger: Ledger, analytics: Analytics, project: Project, unit: ServingUnit, release: Release
) -> dict[str, str]:
    """A worker moves no rows, so it only verifies the copies.

    Returns the copies' versions. None moves until the transaction ends.
    """
    ledger.lock(*(f"copy of {name}" for name in unit.inputs))
    noted = {name: each for name, each in analytics.versions().items() if name in unit.inputs}
    copies = _copies(ledger, noted)
    for name, state in staleness.input_states(ledger, project, unit, ledger.pins.of(release)).items():
        if name not in copies or copies[name].version != state.version:
            raise DataError(
                f"another publication has moved the copy of {name} since sync_gold. The next run mends that."
            )
    return noted


def drop_unread(ledger: Ledger, analytics: Analytics, project: Project, *, building: str | None = None) -> None:
    """A copy that no publication keeps up to date would stay as it is, and pass for the table itself."""
    if project.problems:
        return
    wanted = {name for unit in project.units.values() if isinstance(unit, ServingUnit) for name in unit.inputs}
    wanted.update(name for name in project.claims if name.startswith("marts."))
    owners = {name: unit for name, unit in ledger.owners.of().items() if name.startswith("marts.")}
    wanted.update(name for name, unit in owners.items() if unit != building)
    for other in (each for each in ledger.units.active() if each.startswith("serve_") and each != building):
        if other not in project.units or _has_other_code(ledger, project.units[other]):  # this checkout may be behind
            wanted.update(ledger.tables.pinned(ledger.pins.of_numbered(other, ledger.releases.newest_number(other))))
    for name, release_id in analytics.versions().items():
        is_ours = name in owners or (ownership.is_view(name) and ledger.releases.kept_by_id(release_id))
        if name not in wanted and is_ours:
            analytics.drop(name)


def _has_other_code(ledger: Ledger, unit: Unit) -> bool:
    last = ledger.releases.newest(unit.name)
    return last is not None and last.code_hash != unit.code_hash


def _copies(ledger: Ledger, release_ids: dict[str, str]) -> dict[str, TableState]:
    """Returns the state that each copy is in, where this warehouse has its release."""
    found: dict[str, TableState] = {}
    for release_id in set(release_ids.values()):
        if release := ledger.releases.kept_by_id(release_id):
            names = [name for name, each in release_ids.items() if each == release_id]
            found |= ledger.tables.pinned({release.unit: release.release}, names)
    return found


def _changes(before: TableState, after: TableState) -> Relation:
    pairing = pairing_of(before, after)
    values = {name: f"coalesce({new(name)}, {old(name)})" if name in after.key else new(name) for name in after.columns}
    is_gone = f"cast(case when {pairing.is_removed} then 1 else 0 end as boolean)"
    return Relation(after.columns | {IS_GONE: "boolean"}, pairing.select(values | {IS_GONE: is_gone}, where="1 = 1"))


def _load(analytics: Analytics, name: str, shape: Shape, rows: "pa.RecordBatchReader") -> int:
    import pyarrow as pa

    sizes = []

    def counted() -> Iterator[pa.RecordBatch]:
        for batch in rows:
            sizes.append(len(batch))
            yield batch

    analytics.load(name, shape, pa.RecordBatchReader.from_batches(rows.schema, counted()))
    return sum(sizes)
