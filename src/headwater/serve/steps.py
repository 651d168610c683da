"""The tasks of a serving DAG, from `plan` to `update_control_document`."""

from dataclasses import replace

from headwater.errors import ActionError
from headwater.ledger.intent import Build, Intent
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.project.units import ServingUnit
from headwater.releases.lifecycle import Opening, Procedure, Task, UnitKind, open_release
from headwater.releases.shared_tasks import opening_for
from headwater.releases.step import Outcome, Step
from headwater.serve import control, dataform, exports, rollback
from headwater.serve.documents import snapshot_steps
from headwater.serve.marts import build_marts, restore_marts, sync_gold
from headwater.serve.staleness import plan, read_baseline


def start(db: WarehouseTransaction, step: Step[ServingUnit], intent: Intent) -> Outcome:
    found = plan(db.ledger, step.project, step.services, step.unit)
    opening = opening_for(db.ledger, step, intent, found)
    if not isinstance(opening, Opening):
        return opening
    if reason := dataform.why_not_here(step.services, step.unit, step.run):
        if not isinstance(intent, Build):
            raise ActionError(f"{step.unit.name} cannot {intent.action} here: {reason}.")
        return Outcome(f"not run: {reason}", is_skipped=True)
    baseline = read_baseline(db.ledger, step.services, step.unit, verifies=intent.rebuilds or found.needs_verifying)
    return open_release(db, step, intent, replace(opening, result=baseline.to_store()))


def reconcile(db: WarehouseTransaction, step: Step[ServingUnit]) -> None:
    control.reconcile(db, step)
    rollback.repeat_if_undone(db.ledger, step)


def _by_layout(with_snapshots: Task[ServingUnit]) -> Task[ServingUnit]:
    """With `snapshots: false`, it is the task of the same name that writes or checks rows."""

    def task(step: Step[ServingUnit]) -> Outcome:
        if step.unit.publication.snapshots:
            return with_snapshots(step)
        from headwater.serve.documents import row_steps

        return row_steps.write_documents(step) if step.task == "write_documents" else row_steps.validate_serving(step)

    return task


_SHARED = {"sync_gold": sync_gold, exports.TASK: exports.write_exports}
KIND = UnitKind(
    plan,
    build=Procedure(
        start,
        control.update_control_document,
        _SHARED
        | {
            "dataform": dataform.build,
            "write_documents": _by_layout(snapshot_steps.write_documents),
            "validate_serving": _by_layout(snapshot_steps.validate_serving),
        },
        build_marts,
    ),
    rollback=Procedure(
        rollback.start,
        rollback.update_control_document,
        _SHARED
        | {
            "write_documents": _by_layout(rollback.write_documents),
            "validate_serving": _by_layout(rollback.validate_serving),
        },
        restore_marts,
    ),
    reconcile=reconcile,
    announce=control.announce,
)
