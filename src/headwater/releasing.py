"""The first and the last task of a run: whether to open a release and on which inputs, and its commit."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from headwater import alerts, orders
from headwater.orders import Order
from headwater.project.units import Unit
from headwater.services import Services
from headwater.step import Outcome, Step
from headwater.warehouse import ledger, tables, time_travel
from headwater.warehouse.engine import Transaction
from headwater.warehouse.ledger import Release
from headwater.warehouse.planning import make_plan


def is_idle(step: Step[Unit], db: Transaction, *, is_needed: bool) -> bool:
    if is_needed or ledger.uncommitted(db, step.unit.name):
        return False
    ledger.resolve_failures(db, step.unit.name)
    return True


def plan_tables(step: Step[Unit]) -> Outcome:
    """The task `plan` of a layer."""
    with step.transaction() as db:
        return plan_release(step, db)


def plan_release(step: Step[Unit], db: Transaction, other_reason: str | None = None, **result: Any) -> Outcome:
    """Opens a release on the newest committed inputs, if there is a reason to."""
    order = orders.standing(db, step.services, step.unit, step.run.order)
    if order and order.action == "rollback":
        return plan_rollback(step, db, order, **result)
    if not order and (held := orders.hold(db, step.services, step.unit.name)):
        return Outcome(held, is_skipped=True)
    plan = make_plan(db, step.project, step.unit)
    owners = {step.project.owners[table] for table in plan.waits_for}
    owners |= {name for name, number in plan.pins.items() if not number and was_loaded(step.services, name)}
    if owners:
        return Outcome(f"waiting for {', '.join(sorted(owners))}", is_skipped=True)
    if order and order.is_dry_run:
        pins = ", ".join(f"{name} {number}" for name, number in plan.pins.items())
        extent = f"the last {order.days} days of models built by date, and all else," if order.days else "all it has"
        return Outcome(f"would rebuild {extent} from {pins or 'its SQL'}", is_skipped=True)
    reason = plan.reason or other_reason or ("it was asked for" if step.run.is_forced or order else None)
    if is_idle(step, db, is_needed=reason is not None):
        return Outcome("up to date", is_skipped=True)
    release = step.open_release(db, plan.fingerprint, plan.pins, order, **result)
    return Outcome(f"opened release {release.release}: {reason or 'a run was left unfinished'}")


def plan_rollback(step: Step[Unit], db: Transaction, order: Order, notes: Sequence[str] = (), **result: Any) -> Outcome:
    target = orders.target(db, step.unit.name, order.to_release)
    if order.is_dry_run:
        now = tables.states(db, target.unit, ledger.newest_number(db, target.unit))
        changes = (
            f"{name}: {time_travel.describe_change(db, now.get(name), state)}"
            for name, state in _restorable(db, step, target).items()
        )
        lines = [f"would go back to release {target.release}, and be held", *notes, *changes]
        return Outcome("\n    ".join(each for each in lines if not each.endswith(": unchanged")), is_skipped=True)
    release = step.open_release(db, target.fingerprint, ledger.pins(db, target), order, **result)
    return Outcome("; ".join([f"opened release {release.release}: back to release {target.release}", *notes]))


def leave_to_release(step: Step[Unit], db: Transaction, release: Release) -> Outcome:
    ledger.finish(db, release, step.task, {})
    return Outcome("nothing to do in a rollback")


def commit_tables(step: Step[Unit]) -> Outcome:
    """The task `release`: all the unit's tables change in one transaction."""
    with step.writing() as (db, release):
        if target := rollback_target(db, release):
            for state in _restorable(db, step, target).values():
                time_travel.restore(db, release, state)
        tables.swap_views(db, release)
        written = tables.states(db, release.unit, release.release)
        outlets = {name: written[name] for name in step.unit.outlets if name in written}
        # A source that never ran already reads as empty tables.
        is_still_empty = (
            not step.unit.inputs and release.release == 1 and not any(each.rows for each in outlets.values())
        )
        changed = [name for name, state in outlets.items() if state.is_changed and not is_still_empty]
        events = {
            name: {
                "release": release.release,
                "is_changed": state.is_changed,
                "rows": state.rows,
                "location": f"{step.warehouse.location}#{name}",
            }
            for name, state in outlets.items()
        }
        # A manual ingestion run only fetches again. A manual transform run always wakes what follows.
        emits = bool(changed) or (release.is_forced and bool(step.unit.inputs))
        message = f"release {release.release}: {len(changed)} of {len(outlets)} tables changed"
        return conclude(db, step, release, Outcome(message, is_skipped=not emits, events=events))


def rollback_target(db: Transaction, release: Release) -> Release | None:
    order = orders.order_of(db, release) if release.cause == "rollback" else None
    return orders.target(db, release.unit, order.to_release) if order else None


def _restorable(db: Transaction, step: Step[Unit], target: Release) -> dict[str, tables.TableState]:
    """A table that has since moved to another unit is that unit's."""
    found = tables.states(db, target.unit, target.release)
    owner = {name: step.project.owners.get(name.replace("quarantine.", "bronze.")) for name in found}
    return {name: state for name, state in found.items() if owner[name] in (None, target.unit)}


def was_loaded(services: Services, unit: str) -> bool:
    """Whether the stage has rows of a source. If the warehouse has none, it was lost, and the table is not empty."""
    try:
        first = services.folder(services.profile.stage).read(f"{unit}/manifests/{1:08}.json")
    except FileNotFoundError:
        return False
    return json.loads(first)["load"] is not None


def conclude(db: Transaction, step: Step[Unit], release: Release, outcome: Outcome, **result: Any) -> Outcome:
    """Commits, and keeps the outcome: a try that dies before Airflow hears of it is repeated."""
    ledger.commit(db, release)
    orders.note_hold(step.services, release)
    held = orders.hold(db, step.services, release.unit)
    alerts.update(db, release.unit, "held", {str(release.release): held} if held else {}, scope="rollback")
    if held:
        outcome = replace(outcome, message=f"{outcome.message}; {held}", is_warning=True)
    ledger.finish(db, release, step.task, {"outcome": vars(outcome), **result})
    return outcome


def concluded(db: Transaction, step: Step[Unit]) -> Outcome | None:
    release = ledger.of_run(db, step.unit.name, step.run.id)
    if release is None or release.committed_at is None:
        return None
    return Outcome(**ledger.results(db, release)[step.unit.last_task]["outcome"])
