"""Says what a transform or serving unit would read now, and whether that is news."""

from dataclasses import dataclass

from headwater.project.loading import Project
from headwater.project.spec import digest
from headwater.project.units import DbtUnit, Unit
from headwater.warehouse import ledger, tables
from headwater.warehouse.engine import Transaction


@dataclass(frozen=True)
class Plan:
    pins: dict[str, int]
    fingerprint: str
    waits_for: list[str]
    """Inputs that must be built first."""
    reason: str | None
    """Why the unit is stale, or None if it is not."""


def make_plan(db: Transaction, project: Project, unit: Unit) -> Plan:
    pins = {name: ledger.newest_number(db, name) for name in project.upstream(unit)}
    pinned = tables.pinned_states(db, pins)
    versions = {name: pinned[name].version for name in unit.inputs if name in pinned}
    fingerprint = digest(unit.code_hash, versions)

    last = ledger.newest(db, unit.name)
    read = tables.pinned_states(db, ledger.pins(db, last)) if last else {}

    # A source that never ran is an empty table, so that one source cannot hold up the rest. An unbuilt model is
    # not, nor is a table whose source was renamed: reading those as empty would give wrong rows.
    unbuilt = [name for name in unit.inputs if name not in pinned]
    can_do_without = bool(versions) and not isinstance(unit, DbtUnit)  # dbt needs a view
    waits_for = [name for name in unbuilt if not can_do_without or name in read or not name.startswith("bronze.")]
    writers = tables.last_writers(db)
    waits_for += [name for name in versions if writers[name] != project.owners[name]]

    if last is None:
        reason: str | None = "it has never been built"
    elif last.code_hash != unit.code_hash:
        reason = "its code changed"
    elif last.fingerprint != fingerprint:
        changed = [name for name in versions if name not in read or read[name].version != versions[name]]
        reason = f"{', '.join(changed) or 'its inputs'} changed"
    elif any(writers.get(name, unit.name) != unit.name for name in unit.tables):
        reason = "its tables were last built under another name"
    else:
        reason = None
    return Plan(pins, fingerprint, waits_for, reason)
