"""plan → sync_gold → build_marts → write_documents → validate_serving → update_control_document."""

from collections.abc import Callable

from headwater import orders
from headwater.project.units import ServingUnit
from headwater.releasing import plan_release, plan_rollback, rollback_target
from headwater.serve import rollback
from headwater.serve.control import last_control, update_control_document
from headwater.serve.documents import validate_serving, write_documents
from headwater.serve.marts import build_marts, sync_gold
from headwater.serve.snapshots import open_snapshots
from headwater.step import Outcome, Step
from headwater.warehouse import ledger


def plan(step: Step[ServingUnit]) -> Outcome:
    live = open_snapshots(step).store.get(step.unit.publication.control_path())
    with step.transaction() as db:
        last = last_control(db, step.unit.name)
        order = orders.standing(db, step.services, step.unit, step.run.order)
        notes = rollback.describe(step, db, order, live or last) if order and order.action == "rollback" else []
        # The live document is the truth. The ledger's copy stands in for a deleted one.
        base = {
            "live_publish_id": (live or {}).get("publish_id"),
            "control": live or last,
            "sequence": max((each or {}).get("sequence", 0) for each in (live, last)),
        }
        if order and notes:
            return plan_rollback(step, db, order, notes, **base)
        return plan_release(step, db, "its control document is gone" if last and not live else None, **base)


def action(task: str) -> Callable[[Step[ServingUnit]], Outcome]:
    ends = {"plan": plan, "update_control_document": update_control_document}
    return ends.get(task, _between)


def _between(step: Step[ServingUnit]) -> Outcome:
    with step.writing() as (db, release):
        target = rollback_target(db, release)
        if target and step.task in ("sync_gold", "build_marts") and target.code_hash != release.code_hash:
            ledger.finish(db, release, step.task, {})
            return Outcome(f"the marts stay as they are, since their SQL is not that of release {target.release}")
    usual = (sync_gold, build_marts, write_documents, validate_serving)
    backwards = (sync_gold, build_marts, rollback.write_documents, rollback.validate_serving)
    return next(each for each in (backwards if target else usual) if each.__name__ == step.task)(step)
