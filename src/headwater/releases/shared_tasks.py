"""What the first and last tasks of several kinds of unit have in common."""

from collections.abc import Sequence
from typing import Any

from headwater.errors import first_few
from headwater.ledger.intent import Accept, Intent, Replay, Rollback
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.privacy.marks import marks_of
from headwater.project.units import Unit
from headwater.releases import ownership
from headwater.releases.causes import describe_cause
from headwater.releases.findings import doubts
from headwater.releases.lifecycle import Opening, Procedure, commit_release, open_release
from headwater.releases.plans.staleness import Plan, has_readers_to_wake
from headwater.releases.stage_notes import actions
from headwater.releases.step import Conclusion, Outcome, Step, idle
from headwater.tables.differences import describe_change
from headwater.tables.storing import store_again
from headwater.tables.versions import TableState


def opening_for(ledger: Ledger, step: Step[Unit], intent: Intent, plan: Plan) -> Opening | Outcome:
    """Returns the release to open for a unit with inputs, or why there is none."""
    if plan.waits_for:
        why = f": {plan.why_it_waits}" if plan.why_it_waits else ""
        return Outcome(f"waiting for {', '.join(plan.waits_for)}{why}", is_skipped=True, is_warning=bool(why))
    if isinstance(intent, Accept) and not actions.has_been_taken(ledger, step.unit.name, step.run.id):
        if step.run.is_dry_run:
            evidence = doubts.evidence_for(ledger, step.unit.name, doubts.find(ledger, step.unit.name, intent))
            return Outcome(f"would accept this: {evidence.shown(marks_of(step.project))}", is_skipped=True)
        doubts.accept(ledger, step, intent)
    if step.run.is_dry_run and intent.selected and not intent.rebuilds:
        rest = f", and catch up, since {plan.reason}" if plan.reason else ""
        return Outcome(f"would rebuild {', '.join(intent.selected)}{rest}", is_skipped=True)
    if step.run.is_dry_run and not intent.rebuilds and not isinstance(intent, Accept):
        return Outcome(f"would catch up, since {plan.reason}" if plan.reason else "would do nothing", is_skipped=True)
    if step.run.is_dry_run:
        pins = ", ".join(f"{name} {number}" for name, number in plan.pins.items())
        days = intent.days if isinstance(intent, Replay) else None
        extent = f"the last {days} days of models built by date, and all else," if days else "all it has"
        return Outcome(f"would rebuild {extent} from {pins or 'its SQL'}", is_skipped=True)
    reason = plan.reason or plan.damage or other_reason(ledger, step.unit, intent)
    return Opening(reason, plan.fingerprint, plan.pins, day=plan.day) if reason else idle("up to date")


def other_reason(ledger: Ledger, unit: Unit, intent: Intent) -> str | None:
    """Returns a reason to open a release though nothing is stale."""
    if intent.rebuilds:
        return "it was asked for"
    if intent.selected:
        return f"it was asked for {first_few(intent.selected, 5)}"
    return "a run was left unfinished" if ledger.releases.uncommitted(unit.name) else None


def commit_tables(step: Step[Unit]) -> Outcome:
    """This is the task `release`, in which all the unit's tables change in one transaction."""
    with step.writing() as (db, release):
        return release_tables(db, step, release)


def release_tables(db: WarehouseTransaction, step: Step[Unit], release: Release) -> Outcome:
    written = db.ledger.tables.of_release(release.unit, release.release)
    ownership.swap_views(db, step.project, release, {name: each for name, each in written.items() if each.is_visible})
    outlets = {name: written[name] for name in step.unit.outlets if name in written}
    # A source that never ran already reads as empty tables.
    is_still_empty = not step.unit.inputs and release.release == 1 and not any(each.rows for each in outlets.values())
    changed = [name for name, state in outlets.items() if state.is_changed and not is_still_empty]
    cause = describe_cause(db.ledger, release)
    events = {
        name: {
            "release": release.release,
            "release_id": release.release_id,
            **counts_in_event(state),
            **cause,
            "location": f"{step.warehouse.engine.location}#{name}",
        }
        for name, state in outlets.items()
    }
    # A manual ingestion run only fetches again. A manual transform run always wakes what follows.
    emits = bool(changed) or (release.intent.rebuilds and bool(step.unit.inputs))
    message = f"release {release.release}: {len(changed)} of {len(outlets)} tables changed"
    if not emits and has_readers_to_wake(db.ledger, step.project, step.unit):
        emits, message = True, f"{message}, and it wakes the DAGs that were waiting for it"
    return commit_release(db, step.unit, release, Conclusion(Outcome(message, is_skipped=not emits, events=events)))


def counts_in_event(state: TableState) -> dict[str, int]:
    counts = {"rows": state.rows, "added": state.added, "changed": state.changed, "removed": state.removed}
    return {"is_changed": state.is_changed, **counts}


def start_rollback(db: WarehouseTransaction, step: Step[Unit], intent: Rollback) -> Outcome:
    return open_rollback(db, step, intent, tasks=[])


def open_rollback(
    db: WarehouseTransaction,
    step: Step[Unit],
    intent: Rollback,
    *,
    tasks: list[str],
    notes: Sequence[str] = (),
    result: object = None,
) -> Outcome:
    target = db.ledger.releases.require_kept(step.unit.name, intent.to_release)
    had = db.ledger.tables.of_release(target.unit, target.release)
    lacking = sorted(
        name for name in db.ledger.owners.names_of(target.unit) if ownership.is_view(name) and name not in had
    )
    notes = [
        *notes,
        *(f"{name} cannot be read until the resume, since that release did not have it" for name in lacking),
    ]
    if step.run.is_dry_run:
        lines = [f"would go back to release {target.release}, and be held", *notes, *_changes(db, step, target)]
        return Outcome("\n    ".join(lines), is_skipped=True)
    reason = "; ".join([f"back to release {target.release}", *notes])
    opening = Opening(reason, target.fingerprint, db.ledger.pins.of(target), tasks, result=result, day=target.day)
    return open_release(db, step, intent, opening)


def commit_rollback(step: Step[Unit]) -> Outcome:
    with step.writing() as (db, release):
        restore_tables(db, step, release)
        return release_tables(db, step, release)


def restore_tables(db: WarehouseTransaction, step: Step[Unit], release: Release) -> list[str]:
    """Gives a rollback's release the tables of its target, and returns their names."""
    before = db.ledger.tables.of_release(release.unit, release.release - 1)
    restorable = _restorable(db.ledger, step, rollback_target(db.ledger, release))
    for name, earlier in restorable.items():
        db.ledger.tables.record(release.unit, store_again(db.engine, earlier, release.release, before.get(name)))
    return list(restorable)


def rollback_target(ledger: Ledger, release: Release) -> Release:
    assert isinstance(release.intent, Rollback)
    return ledger.releases.require_kept(release.unit, release.intent.to_release)


def _changes(db: WarehouseTransaction, step: Step[Unit], target: Release) -> list[str]:
    now = db.ledger.tables.of_release(target.unit, db.ledger.releases.newest_number(target.unit))
    visible = (each for each in _restorable(db.ledger, step, target).values() if each.is_visible)
    changes = {each.name: describe_change(db.engine, now.get(each.name), each) for each in visible}
    return [f"{name}: {change}" for name, change in changes.items() if change != "unchanged"]


def _restorable(ledger: Ledger, step: Step[Unit], target: Release) -> dict[str, TableState]:
    """A table that has since moved to another unit is that unit's."""
    found = ledger.tables.of_release(target.unit, target.release)
    return {name: each for name, each in found.items() if step.project.claims.get(name, target.unit) == target.unit}


ROLLBACK_OF_TABLES: Procedure[Any] = Procedure(start_rollback, commit_rollback)
