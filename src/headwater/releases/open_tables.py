"""Records the tables that an open release builds, and takes them back."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from headwater.engines.interface import Transaction, quote_table
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.privacy.origins import Origins
from headwater.project.loading import Project
from headwater.project.units import DbtUnit, ServingUnit, TransformUnit
from headwater.releases import applying
from headwater.releases.plans.days import DAY
from headwater.tables import versions
from headwater.tables.versions import TableState

BuildingUnit = TransformUnit | DbtUnit | ServingUnit


def how_built(project: Project, unit: BuildingUnit, table: str) -> tuple[dict[str, str], str]:
    """Returns the table's `reads` and `code_hash`. An output of dbt or Dataform counts as built from all the inputs."""
    model = None if isinstance(unit, DbtUnit) else unit.models.get(table.partition(".")[2])
    builder, names = (model, model.reads) if model else (unit, unit.inputs)
    day = {DAY: unit.name} if builder.reads_day else {}
    return {name: project.owners[name] for name in sorted(names)} | day, builder.code_hash


def record_built(ledger: Ledger, project: Project, unit: BuildingUnit, state: TableState, origins: Origins) -> None:
    reads, code_hash = how_built(project, unit, state.name)
    ledger.tables.record(
        unit.name, replace(state, reads=reads, code_hash=code_hash, recorded_origins=origins.encoded())
    )


def undo(db: WarehouseTransaction, release: Release, names: Collection[str] | None = None) -> None:
    """Takes back all that the open release did to its tables, or to these."""
    written = db.ledger.tables.pinned({release.unit: release.release}, names)
    before = db.ledger.tables.pinned({release.unit: release.release - 1}, written)
    for name, state in written.items():
        for statement in versions.taking_back(state, before.get(name)):
            db.remove(statement)
    db.ledger.tables.forget(release, written)


def start_over(db: WarehouseTransaction, release: Release, names: Collection[str]) -> None:
    """Prepares these tables for another try."""
    undo(db, release, names)
    _drop_failed_rows(db.engine, names)


def discard(db: WarehouseTransaction, release: Release, declared: Iterable[str]) -> None:
    """Forgets a release that a failed run left open."""
    applying.void(db, release)
    undo(db, release)
    _drop_failed_rows(db.engine, declared)
    db.ledger.releases.forget(release)


def _drop_failed_rows(db: Transaction, names: Iterable[str]) -> None:
    for name in names:
        db.send_later(f"drop table if exists {quote_table(versions.pending_name(name))}")
