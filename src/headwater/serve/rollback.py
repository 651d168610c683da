"""A serving DAG's tasks in a rollback. They write no snapshot, and point the roots at earlier ones."""

from contextlib import suppress
from dataclasses import replace

from headwater.errors import ActionError, DataError, count
from headwater.ledger.intent import Rollback
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.privacy.marks import marks_of
from headwater.privacy.masks import Mask
from headwater.project.units import ServingUnit
from headwater.releases.shared_tasks import open_rollback, rollback_target
from headwater.releases.step import Outcome, Step
from headwater.serve import exports, origins, purging
from headwater.serve.control import publish
from headwater.serve.documents.snapshots import Snapshots, open_snapshots
from headwater.serve.results import Prepared, baseline_of, control_of, counts_of, prepared_by
from headwater.serve.staleness import plan, read_baseline
from headwater.serve.store import Document


def start(db: WarehouseTransaction, step: Step[ServingUnit], intent: Rollback) -> Outcome:
    snapshots = open_snapshots(step.services, step.unit)
    target = db.ledger.releases.require_kept(step.unit.name, intent.to_release)
    control = _require_servable(db.ledger, step.unit, snapshots, target)
    baseline = read_baseline(db.ledger, step.services, step.unit, verifies=_is_unknown(db.ledger, step))
    if not step.unit.publication.has_documents:
        notes = [f"switches to the exports of {control['publish_id']}"]
    elif step.unit.publication.snapshots:
        changed = snapshots.roots_to_switch(control["snapshots"], baseline.served, prepared_by(db.ledger, target).notes)
        both = origins.of_publication(db.ledger, target) | origins.as_served(
            db.ledger, step.unit.name, baseline.control
        )
        roots = str(Mask(marks_of(step.project), both).quote_roots(origins.ID, changed, 10)) or "no root"
        notes = [f"switches {roots} to the snapshots of {control['publish_id']}"]
    else:
        notes = [f"writes the documents that differ from those of {control['publish_id']}"]
    tasks = ["sync_gold", "build_marts", "write_documents", "validate_serving", exports.TASK]
    for place in exports.left_as_they_are(db.ledger, step, target):
        notes.append(f"the export {place} stays as it is, since its files of release {target.release} are gone")
    return open_rollback(db, step, intent, tasks=tasks, notes=notes, result=baseline.to_store())


def repeat_if_undone(ledger: Ledger, step: Step[ServingUnit]) -> None:
    """Documents that were restored from a backup may serve what was rolled back."""
    hold = ledger.holds.of_unit(step.unit)
    target = ledger.releases.kept_by_id(hold.release_id or "") if hold and hold.is_applied else None
    if not target or target.unit != step.unit.name or step.run.is_dry_run:
        return
    if read_baseline(ledger, step.services, step.unit, verifies=False).is_control_behind:
        with suppress(ActionError):  # without its snapshots, only a resume can repair it
            _require_servable(ledger, step.unit, open_snapshots(step.services, step.unit), target)
            ledger.holds.place([replace(each, is_applied=False) for each in ledger.holds.on_unit(step.unit)])


def _is_unknown(ledger: Ledger, step: Step[ServingUnit]) -> bool:
    """Rows are written as a difference, which is of use only if the store has what the ledger thinks."""
    return not step.unit.publication.snapshots and plan(ledger, step.project, step.services, step.unit).needs_verifying


def _require_servable(ledger: Ledger, unit: ServingUnit, snapshots: Snapshots, target: Release) -> Document:
    """Refuses before a release is opened, which every later run would try to finish."""
    if not (control := control_of(ledger, target)):
        raise ActionError(f"nothing was served at release {target.release} of {target.unit}.")
    rows = prepared_by(ledger, target).rows
    had_documents = "exports" not in control
    if (
        unit.publication.has_documents != had_documents
        or unit.publication.snapshots == bool(rows)
        or (rows and rows.layout.collection != snapshots.collection)
    ):
        raise ActionError(f"release {target.release} had another layout or collection. Undo that edit of {unit.path}.")
    if rows or not had_documents:
        return control
    snapshots.fetch_heads(control["snapshots"])
    if any(not snapshots.head(*each) for each in control["snapshots"].items()):
        inputs = " and ".join(f"{unit} --to {number}" for unit, number in ledger.pins.of(target).items())
        raise ActionError(
            f"a snapshot of release {target.release} is not in {snapshots.collection}. It was in "
            f"another collection, or was deleted after grace_hours. To build it again, roll back {inputs}."
        )
    return control


def write_documents(step: Step[ServingUnit]) -> Outcome:
    snapshots = open_snapshots(step.services, step.unit)
    with step.writing() as (db, release):
        purging.before_writing(db.ledger, step.services, purging.Documents(snapshots.store, step.unit))
        target, baseline = rollback_target(db.ledger, release), baseline_of(db.ledger, release)
        control, then = control_of(db.ledger, target) or {}, prepared_by(db.ledger, target)
        changed = snapshots.roots_to_switch(control["snapshots"], baseline.served, then.notes)
        moved = {root: control["snapshots"][root] for root in changed if root in control["snapshots"]}
        prepared = Prepared(
            baseline.new_publish_id(), moved, changed, then.held, then.notes, then.waiting, then.reasons
        )
        prepared = origins.with_origins(
            db.ledger, release, baseline, prepared, origins.of_publication(db.ledger, target)
        )
        db.ledger.tasks.finish(release, step.task, replace(prepared, held_origins=then.held_origins))
    return Outcome(f"the snapshots of {control['publish_id']} are written already")


def validate_serving(step: Step[ServingUnit]) -> Outcome:
    with step.writing() as (db, release):
        prepared, counts = prepared_by(db.ledger, release), counts_of(db.ledger, rollback_target(db.ledger, release))
        snapshots = replace(open_snapshots(step.services, step.unit), subcollections=list(counts))
        for root in prepared.snapshots:
            if not snapshots.is_whole(root, prepared.snapshots[root]):
                raise DataError(
                    f"the snapshot of '{root}' has lost documents. Roll back to another release, or resume."
                )
        db.ledger.tasks.finish(release, step.task, counts)
    return Outcome(f"checked {count(len(prepared.snapshots), 'snapshot', 'snapshots')}")


def update_control_document(step: Step[ServingUnit]) -> Outcome:
    with step.writing() as (db, release):
        control = control_of(db.ledger, rollback_target(db.ledger, release)) or {}
    return publish(step, control["schema_version"])
