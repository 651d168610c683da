"""Keeps the analytics engine's copy of gold at a release's pins, by moving the rows that changed.

Each copy notes the id of its release. All publications share the copies, so one may be anywhere at any time.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from headwater.errors import DataError
from headwater.project.loading import Project
from headwater.project.units import ServingUnit, Unit
from headwater.releases import ledger, planning, states
from headwater.releases.ledger import Release
from headwater.serve.analytics import IS_GONE, Analytics, Shape
from headwater.serve.results import marts_of
from headwater.warehouse.engine import Transaction, quote
from headwater.warehouse.query import Relation
from headwater.warehouse.tables import TableState

if TYPE_CHECKING:
    import pyarrow as pa


def sync(
    db: Transaction, analytics: Analytics, project: Project, unit: ServingUnit, release: Release, *, in_full: bool
) -> dict[str, int]:
    """Returns how many rows it moved, for each table that was behind. None moves again until the transaction ends."""
    db.lock(*(f"copy of {name}" for name in unit.inputs))
    pins = ledger.pins(db, release)
    noted = {} if in_full else analytics.versions()
    shapes, versions, in_part, moved = {}, {}, set(), {}
    copies = _copies(db, {name: noted[name] for name in unit.inputs if name in noted})
    for name, state in planning.input_states(db, project, unit, pins).items():
        copied = copies.get(name)
        if copied and copied.version == state.version:
            continue
        shapes[name] = Shape(state.columns, state.key)
        versions[name] = ledger.require_kept(db, project.owners[name], state.release).release_id
        if copied and copied.stored_as == state.stored_as:
            in_part.add(name)
            moved[name] = _load(analytics, name, shapes[name].of_changes, db.arrow(_changes(copied, state)))
        else:
            moved[name] = _load(analytics, name, shapes[name], db.arrow(state.relation()))
    if shapes:
        analytics.promote(shapes, versions, in_part)
    return moved


def require_at_pins(
    db: Transaction, analytics: Analytics, project: Project, unit: ServingUnit, release: Release
) -> dict[str, str]:
    """For a worker, which moves no rows. Returns the copies' versions. None moves until the transaction ends."""
    db.lock(*(f"copy of {name}" for name in unit.inputs))
    noted = {name: each for name, each in analytics.versions().items() if name in unit.inputs}
    copies = _copies(db, noted)
    for name, state in planning.input_states(db, project, unit, ledger.pins(db, release)).items():
        if name not in copies or copies[name].version != state.version:
            raise DataError(f"another publication has moved the copy of {name} since sync_gold. The next run heals.")
    return noted


def drop_unread(db: Transaction, analytics: Analytics, project: Project, *, building: str | None = None) -> None:
    """A copy that no publication reads would stay as it is, and pass for gold."""
    if project.problems:
        return
    read = {name for unit in project.units.values() if isinstance(unit, ServingUnit) for name in unit.inputs}
    for other in (each for each in ledger.active_units(db) if each.startswith("serve_") and each != building):
        if other not in project.units or _has_other_code(db, project.units[other]):  # this checkout may be behind
            read.update(marts_of(db, ledger.newest(db, other)).columns)
    for name, release_id in analytics.versions().items():
        if name.startswith("gold.") and name not in read and ledger.kept_by_id(db, release_id):
            analytics.drop(name)


def _has_other_code(db: Transaction, unit: Unit) -> bool:
    last = ledger.newest(db, unit.name)
    return last is not None and last.code_hash != unit.code_hash


def _copies(db: Transaction, release_ids: dict[str, str]) -> dict[str, TableState]:
    """The state that each copy is in, where this warehouse has its release."""
    found: dict[str, TableState] = {}
    for release_id in set(release_ids.values()):
        if release := ledger.kept_by_id(db, release_id):
            names = [name for name, each in release_ids.items() if each == release_id]
            found |= states.pinned(db, {release.unit: release.release}, names)
    return found


def _changes(before: TableState, after: TableState) -> Relation:
    new, same_key = (
        after.only_in(before),
        " and ".join(f"n.{quote(name)} = _hw_row.{quote(name)}" for name in after.key),
    )
    added = f"select _hw_row.*, cast(0 as boolean) as {IS_GONE} from ({new}) as _hw_row"
    gone = (
        f"select _hw_row.*, cast(1 as boolean) as {IS_GONE} from ({before.only_in(after)}) as _hw_row "
        f"where not exists (select 1 from ({new}) as n where {same_key})"
    )
    return Relation(after.columns | {IS_GONE: "boolean"}, f"select * from ({added} union all {gone}) as changes")


def _load(analytics: Analytics, name: str, shape: Shape, rows: "pa.RecordBatchReader") -> int:
    import pyarrow as pa

    sizes = []

    def counted() -> Iterator[pa.RecordBatch]:
        for batch in rows:
            sizes.append(len(batch))
            yield batch

    analytics.load(name, shape, pa.RecordBatchReader.from_batches(rows.schema, counted()))
    return sum(sizes)
