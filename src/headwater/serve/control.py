"""The task `update_control_document`: the one commit in which readers move to the new snapshots."""

from datetime import timedelta

from headwater import clock
from headwater.errors import DataError, count, first_few
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.project.declarations.publications import Publication
from headwater.project.units import ServingUnit
from headwater.releases import ownership
from headwater.releases.causes import describe_cause
from headwater.releases.lifecycle import commit_release
from headwater.releases.shared_tasks import counts_in_event
from headwater.releases.step import Conclusion, Outcome, Step
from headwater.serve import exports, origins, purging
from headwater.serve.documents import change_lists
from headwater.serve.documents.snapshot_register import clean_up
from headwater.serve.documents.snapshots import Snapshots, open_snapshots
from headwater.serve.results import (
    Baseline,
    DocumentCounts,
    Prepared,
    baseline_of,
    control_of,
    counts_of,
    gold_release,
    prepared_by,
)
from headwater.serve.store import Document
from headwater.serve.stores import open_analytics, open_documents

_NAMED, _LISTED = 10, 100
"""Of the changed roots: in a line of the log, and in an Asset event."""


def update_control_document(step: Step[ServingUnit]) -> Outcome:
    return publish(step, step.unit.publication.schema_version)


def publish(step: Step[ServingUnit], schema_version: int) -> Outcome:
    step.needs_compute()
    snapshots, publication = open_snapshots(step.services, step.unit), step.unit.publication
    with step.writing() as (db, release):
        baseline, prepared = baseline_of(db.ledger, release), prepared_by(db.ledger, release)
        control = _control(db.ledger, step.unit, release, schema_version, snapshots.store.database)
        has_changes = prepared.has_changes or control.get("exports") != (baseline.control or {}).get("exports")
        if not publication.has_documents:  # or else `write_documents` has
            purging.before_writing(db.ledger, step.services, purging.Documents(snapshots.store, step.unit))
        exports.switch(db.ledger, step, release)
        is_outdated = baseline.is_control_behind or _form(control) != _form(baseline.control or control)
        serves_any = control["root_doc_count"] or control.get("exports")
        is_owed = bool(serves_any or baseline.control) and (release.intent.rebuilds or is_outdated)
        wanted = prepared.every_snapshot(baseline)
        if not has_changes and not is_owed:
            clean_up(db.ledger, snapshots, wanted, baseline.served, timedelta(hours=publication.grace_hours))
            return _commit_unchanged(db, step, release, baseline.control)
        db.ledger.releases.note_pending_publication(release, control["publish_id"])

    with step.writing() as (db, release):
        control = _switch(snapshots, publication.control_path(), control, prepared, baseline)
        clean_up(db.ledger, snapshots, wanted, baseline.served, timedelta(hours=publication.grace_hours))
        return _commit_published(db, step, release, control)


def reconcile(db: WarehouseTransaction, step: Step[ServingUnit]) -> None:
    """A run that switched the control document has published, though it died before it could commit."""
    release = db.ledger.releases.uncommitted(step.unit.name)
    if release and release.publish_id:
        live = open_documents(step.services).get(step.unit.publication.control_path())
        if live and live.get("publish_id") == release.publish_id:
            _commit_published(db, step, release, live)


def announce(step: Step[ServingUnit]) -> None:
    open_documents(step.services).announce()


def _switch(snapshots: Snapshots, path: str, control: Document, prepared: Prepared, baseline: Baseline) -> Document:
    roots: dict[str, Document | None] = {}
    snapshots.fetch_heads(prepared.snapshots)
    for root in prepared.changed:
        if root not in prepared.snapshots:
            roots[snapshots.root_path(root)] = None
        elif document := snapshots.root_for(root, prepared.snapshots[root], prepared.notes):
            roots[snapshots.root_path(root)] = document
        elif root not in prepared.held:
            raise DataError(f"the snapshot of '{root}' vanished after validation. Rerun the DAG.")
    if snapshots.store.switch({**roots, path: control}, path, baseline.live_publish_id):
        return control
    live = snapshots.store.get(path) or {}
    if live.get("publish_id") == control["publish_id"]:
        return live  # an earlier try switched, and died before it could say so
    raise DataError(f"{path} was changed by another publisher during this run. Nothing was published. Rerun the DAG.")


def _control(ledger: Ledger, unit: ServingUnit, release: Release, schema_version: int, database: str) -> Document:
    baseline, prepared = baseline_of(ledger, release), prepared_by(ledger, release)
    if unit.publication.has_documents:
        served = _what_is_served(unit.publication, baseline, prepared, counts_of(ledger, release))
    else:
        versions = {place: each.version for place, each in exports.exported_by(ledger, release).items()}
        served = {"exports": versions, "root_doc_count": 0, "changed_count": 0}
    return {
        "publish_id": prepared.publish_id or baseline.new_publish_id(release),
        "previous_publish_id": (baseline.control or {}).get("publish_id"),
        "sequence": baseline.sequence + 1,
        "schema_version": schema_version,
        "pipeline": unit.domain,
        "publisher": unit.name,
        "database": database,
        **served,
        "gold_release": gold_release(ledger, unit, release),
        "published_at": f"{clock.now().isoformat(timespec='seconds')}Z",
    }


def _what_is_served(
    publication: Publication, baseline: Baseline, prepared: Prepared, counted: DocumentCounts
) -> Document:
    if rows := prepared.rows:
        changed_ids = change_lists.path_of(publication.control_path(), baseline.sequence + 1)
        return {"root_doc_count": rows.row_count, "changed_count": rows.changed_count, "changed_ids": changed_ids}
    snapshots = prepared.every_snapshot(baseline)
    parts = publication.subcollections.items()
    return {
        publication.control.roots_as: list(snapshots),
        "snapshots": snapshots,
        "changed": prepared.changed,
        "root_doc_count": len(snapshots),
        **{f"{part.count_as or name}_doc_count": counted.get(name, 0) for name, part in parts},
    }


def _changed_count(control: Document) -> int:
    return len(control["changed"]) if "changed" in control else int(control["changed_count"])


def _ids_to_name(ledger: Ledger, step: Step[ServingUnit], release: Release, control: Document) -> list[str]:
    return (
        [] if origins.mask_of(ledger, step.project, release).hides(origins.CHANGED_ID) else control.get("changed", [])
    )


def _form(control: Document) -> object:
    """Returns what the publication's settings decide."""
    return control.keys(), control.get("schema_version")


def _commit_published(
    db: WarehouseTransaction, step: Step[ServingUnit], release: Release, control: Document
) -> Outcome:
    _record(db.ledger, release, control)
    path, number = step.unit.publication.control_path(), _changed_count(control)
    changed = first_few(_ids_to_name(db.ledger, step, release, control), _NAMED) or (
        count(number, "document", "documents") if number else "nothing"
    )
    what = f"new files in {', '.join(control['exports'])}" if control.get("exports") else f"{changed} changed"
    message = f"published {control['publish_id']} to {path}: {what}"
    return _commit(
        db, step, release, Conclusion(Outcome(message, events=_events(db.ledger, step, release, control)), control)
    )


def _commit_unchanged(
    db: WarehouseTransaction, step: Step[ServingUnit], release: Release, control: Document | None
) -> Outcome:
    """If a lost or restored warehouse has not heard of the live publication, this release now stands for it."""
    is_news = control != control_of(db.ledger, db.ledger.releases.newest(release.unit))
    if control and is_news and not db.ledger.publications.release_of(control["publish_id"]):
        _record(db.ledger, release, control)
    nothing_new = "no document changed" if step.unit.publication.has_documents else "no export changed"
    outcome = Outcome(nothing_new if control else "nothing to publish yet", is_skipped=True)
    return _commit(db, step, release, Conclusion(outcome, control))


def _record(ledger: Ledger, release: Release, control: Document) -> None:
    ledger.publications.record(release, control["publish_id"], control["root_doc_count"], _changed_count(control))


def _commit(db: WarehouseTransaction, step: Step[ServingUnit], release: Release, conclusion: Conclusion) -> Outcome:
    unit = step.unit
    ownership.swap_views(db, step.project, release, db.ledger.tables.of_release(release.unit, release.release))
    db.ledger.owners.take(unit.name, set(unit.owns) - set(unit.tables) - db.ledger.owners.names_of(unit.name))
    return commit_release(db, unit, release, conclusion)


def _events(ledger: Ledger, step: Step[ServingUnit], release: Release, control: Document) -> dict[str, Document]:
    publication = step.unit.publication
    readers_find = open_analytics(step.services) if step.services.profile.analytics else step.warehouse.engine
    ids = {"release": release.release, "release_id": release.release_id, "publish_id": control["publish_id"]}
    shared = ids | describe_cause(ledger, release)
    events = {
        table: shared | counts_in_event(state) | {"location": f"{readers_find.location}#{table}"}
        for table, state in ledger.tables.of_release(release.unit, release.release).items()
        if table in step.unit.tables
    }
    location = f"{open_documents(step.services).location}#{publication.control_path()}"
    changed = {
        "changed": _ids_to_name(ledger, step, release, control)[:_LISTED],
        "changed_count": _changed_count(control),
    }
    return events | {publication.control_asset: shared | changed | {"location": location}}
