"""Whether a serving unit is stale: against its inputs, and against the documents and the marts as they really are."""

from collections.abc import Iterable
from dataclasses import replace

from headwater.errors import count, first_few
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.project.loading import Project
from headwater.project.units import ServingUnit
from headwater.releases.plans.staleness import Plan, plan_from_inputs, unsettled_ancestors
from headwater.serve import exports, origins
from headwater.serve.documents import change_lists
from headwater.serve.documents.snapshots import Snapshots, open_snapshots
from headwater.serve.published_tables import published_tables
from headwater.serve.results import Baseline, RowsWritten, control_of, counts_of, prepared_by
from headwater.serve.store import Document, DocumentStore
from headwater.serve.stores import is_left_to_profile, open_analytics, open_documents
from headwater.stores.profile import Services

_FEW_ROOTS = 10


def plan(ledger: Ledger, project: Project, services: Services, unit: ServingUnit) -> Plan:
    ledger.lock(shared=[unit.name])  # or a publication could come between the look at the store and at the ledger
    found = plan_from_inputs(ledger, project, services, unit)
    if is_left_to_profile(services, ledger, unit.name):
        return found
    last, unfinished = ledger.releases.newest(unit.name), ledger.releases.uncommitted(unit.name)
    live, noted = open_documents(services).get(unit.publication.control_path()), control_of(ledger, last)
    if live and unfinished and live.get("publish_id") == unfinished.publish_id:
        return found
    if live and _is_ahead(live, noted):
        # The warehouse was lost or restored. Publishing from it before it has caught up would take rows away.
        waits_for = sorted({*found.waits_for, *unsettled_ancestors(ledger, project, services, unit)})
        reason = found.reason or f"this warehouse has no record of {live.get('publish_id')}, which is served"
        return replace(found, reason=reason, waits_for=waits_for, needs_verifying=True)
    if last is None:
        return found
    damage = _damage_to_documents(ledger, project, open_snapshots(services, unit), unit, last, live, noted)
    needs_verifying = damage is not None
    if not damage and not unfinished:  # an open release may have replaced the marts
        damage = _damage_to_analytics(ledger, project, services, unit, last)
    if not damage and not unfinished and (damage := exports.damage(ledger, services, unit, last)):
        # They may be ahead of a warehouse that was restored.
        found = replace(
            found, waits_for=sorted({*found.waits_for, *unsettled_ancestors(ledger, project, services, unit)})
        )
    return replace(found, damage=damage, needs_verifying=needs_verifying)


def read_baseline(ledger: Ledger, services: Services, unit: ServingUnit, *, verifies: bool) -> Baseline:
    live = open_documents(services).get(unit.publication.control_path())
    noted = control_of(ledger, ledger.releases.newest(unit.name))
    is_behind = live is None or _sequence(live) < _sequence(noted)
    return Baseline(
        live_publish_id=(live or {}).get("publish_id"),
        control=live or noted,
        sequence=max(_sequence(live), _sequence(noted)),
        is_control_behind=is_behind,
        verifies=verifies or is_behind,
        is_as_noted=(live or noted) == noted,
    )


def _sequence(control: Document | None) -> int:
    return int((control or {}).get("sequence", 0))


def _is_ahead(live: Document, noted: Document | None) -> bool:
    return noted is None or (live.get("publish_id") != noted["publish_id"] and _sequence(live) >= _sequence(noted))


def _damage_to_documents(
    ledger: Ledger,
    project: Project,
    snapshots: Snapshots,
    unit: ServingUnit,
    last: Release,
    live: Document | None,
    noted: Document | None,
) -> str | None:
    """It counts the documents below the roots, and does not read them."""
    path = unit.publication.control_path()
    if noted is None or not ledger.owners.names_of(unit.name).issuperset([path, *unit.publication.collections]):
        return None  # nothing has been published there yet
    if live is None:
        return f"its control document {path} is gone"
    if live.get("publish_id") != noted["publish_id"]:
        return f"{path} names {live.get('publish_id')}, which is older than the last publication"
    if "exports" in noted or not unit.publication.has_documents:
        return None
    if rows := prepared_by(ledger, last).rows:
        return _damage_to_rows(ledger, snapshots.store, last, path, noted, rows)
    wanted, found = noted["snapshots"], {root: each.get("snapshot") for root, each in snapshots.roots().items()}
    if wrong := sorted(root for root in {*wanted, *found} if wanted.get(root) != found.get(root)):
        roots = origins.mask_of(ledger, project, last).quote_roots(origins.CHANGED_ID, wrong, 5)
        return f"roots of {snapshots.collection} are missing, or not as published: {roots}"
    for name, published in counts_of(ledger, last).items():
        if (served := _count_served(ledger, snapshots, wanted, name, published)) != published:
            return f"{name} has {count(served, 'document', 'documents')}, where {published:,} were published"
    return None


def _count_served(ledger: Ledger, snapshots: Snapshots, served: dict[str, str], name: str, expected: int) -> int:
    """Counting under each root takes a query for each. So it first counts all, and takes off the replaced snapshots."""

    def count_in(some: Iterable[tuple[str, str]]) -> int:
        return snapshots.store.count([f"{snapshots.path(*each)}/{name}" for each in some])

    if len(served) > _FEW_ROOTS:
        others = ledger.snapshots.of(snapshots.collection).keys() - served.items()
        if len(others) < len(served) and snapshots.store.count_everywhere(name) - count_in(others) == expected:
            return expected
    return count_in(served.items())


def _damage_to_rows(
    ledger: Ledger, store: DocumentStore, last: Release, control_path: str, noted: Document, rows: RowsWritten
) -> str | None:
    """While a release is open, it is changing them."""
    if ledger.releases.uncommitted(last.unit):
        return None
    if change_lists.was_begun(store, control_path, noted["sequence"] + 1):
        return "a publication that this warehouse has no record of was left half done"
    if (served := store.count([rows.layout.collection]) - rows.foreign_count) != rows.row_count:
        found = count(served, "document", "documents")
        return f"{rows.layout.collection} has {found}, where {rows.row_count:,} were published"
    return None


def _damage_to_analytics(
    ledger: Ledger, project: Project, services: Services, unit: ServingUnit, last: Release
) -> str | None:
    if not services.profile.analytics:
        return None
    tables, noted = (
        published_tables(ledger, project, unit, last),
        open_analytics(services, unit.name, "plan").versions(),
    )
    if missing := [name for name in tables if name not in noted and last.code_hash == unit.code_hash]:
        return f"the analytics engine has lost {first_few(missing, 5)}"
    if other := [
        name for name in unit.tables if name in tables and noted.get(name, last.release_id) != last.release_id
    ]:
        return f"the analytics engine has {first_few(other, 5)} from another release"
    return None
