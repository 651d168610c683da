"""The task `update_control_document`: the one commit in which readers move to the new snapshots."""

from headwater.errors import DataError
from headwater.project.units import ServingUnit, unit_name
from headwater.releasing import conclude, rollback_target
from headwater.serve.documents import Draft
from headwater.serve.opening import open_analytics
from headwater.serve.snapshots import Snapshots, clean_up, open_snapshots
from headwater.serve.store import Document
from headwater.step import Outcome, Step
from headwater.warehouse import ledger
from headwater.warehouse.engine import Transaction
from headwater.warehouse.ledger import Release


def last_control(db: Transaction, unit: str) -> Document | None:
    release = ledger.newest(db, unit)
    return control_of(db, release) if release else None


def control_of(db: Transaction, release: Release) -> Document | None:
    control: Document | None = ledger.results(db, release)["update_control_document"]["control"]
    return control


def update_control_document(step: Step[ServingUnit]) -> Outcome:
    step.needs_compute()
    snapshots, path = open_snapshots(step), step.unit.publication.control_path()
    with step.writing() as (db, release):
        results = ledger.results(db, release)
        base, draft = results["plan"], Draft(**results["write_documents"])
        is_owed = bool(draft.snapshots) and (release.is_forced or base["live_publish_id"] is None)
        if draft.changed or is_owed:
            control = _switch(
                snapshots, draft, _control(db, step, release, draft, snapshots.store.database), base["live_publish_id"]
            )
            ledger.record_publication(db, release.unit, release.release, control)
            changed = ", ".join(draft.changed) or "nothing"
            outcome = Outcome(
                f"published {draft.publish_id} to {path}: {changed} changed",
                events=_events(step, release, control),
            )
        else:
            control = base["control"]
            outcome = Outcome("no document changed" if control else "nothing to publish yet", is_skipped=True)
        snapshots.store.announce()
        clean_up(db, release.unit, snapshots, draft.snapshots)
        return conclude(db, step, release, outcome, control=control)


def _switch(snapshots: Snapshots, draft: Draft, control: Document, expected_publish_id: str | None) -> Document:
    path = snapshots.publication.control_path()
    roots: dict[str, Document | None] = {}
    for root in draft.changed:
        roots[snapshots.root_path(root)] = head = (
            snapshots.head(root, draft.snapshots[root]) if root in draft.snapshots else None
        )
        if head is None and root in draft.snapshots:
            raise DataError(f"the snapshot of '{root}' vanished after validation. Rerun the DAG.")
    if snapshots.store.switch({**roots, path: control}, path, expected_publish_id):
        return control
    live = snapshots.store.get(path) or {}
    if live.get("publish_id") == draft.publish_id:
        return live  # an earlier try switched, and died before it could say so
    raise DataError(f"{path} was changed by another publisher during this run. Nothing was published. Rerun the DAG.")


def _control(db: Transaction, step: Step[ServingUnit], release: Release, draft: Draft, database: str) -> Document:
    publication, results = step.unit.publication, ledger.results(db, release)
    earlier = control_of(db, target) if (target := rollback_target(db, release)) else None
    counts = {
        f"{part.count_as or name}_doc_count": results["validate_serving"].get(name, 0)
        for name, part in publication.subcollections.items()
    }
    return {
        "publish_id": draft.publish_id,
        "previous_publish_id": (results["plan"]["control"] or {}).get("publish_id"),
        "sequence": results["plan"]["sequence"] + 1,
        "schema_version": earlier["schema_version"] if earlier else publication.schema_version,
        "pipeline": step.unit.domain,
        "publisher": step.unit.name,
        "database": database,
        publication.control.roots_as: list(draft.snapshots),
        "snapshots": draft.snapshots,
        "changed": draft.changed,
        "root_doc_count": len(draft.snapshots),
        **counts,
        "gold_release": ledger.pins(db, release).get(unit_name(step.unit.domain, "gold")),
        "published_at": f"{ledger.now().isoformat(timespec='seconds')}Z",
    }


def _events(step: Step[ServingUnit], release: Release, control: Document) -> dict[str, Document]:
    publication = step.unit.publication
    analytics = open_analytics(step.services).location
    locations = {model.table: f"{analytics}#{model.table}" for model in step.unit.models.values()}
    locations[publication.control_asset] = f"{open_snapshots(step).store.location}#{publication.control_path()}"
    return {
        name: {"release": release.release, "publish_id": control["publish_id"], "location": location}
        for name, location in locations.items()
    }
