"""What a deleted or renamed publication has left for readers to see, and its removal. Only a person removes it."""

from collections.abc import Iterator, Sequence

from headwater.errors import ProjectError, UsageError, count, suggest
from headwater.ledger.ledger import Ledger
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.project.loading import Project
from headwater.releases import ownership
from headwater.releases.code.edits import Edits
from headwater.serve.analytics import copies
from headwater.serve.documents import change_lists
from headwater.serve.documents.snapshots import Snapshots, is_ours
from headwater.serve.export_folder import open_export
from headwater.serve.purging import ERASURE_NOTE
from headwater.serve.store import pages_of
from headwater.serve.stores import open_analytics, open_documents
from headwater.stores.profile import Services

_PAGE = 500


def leftovers(db: WarehouseTransaction, project: Project, services: Services) -> dict[str, list[str]]:
    """Returns collections, control documents, exports and marts, by the unit that published them."""
    found = {
        unit: [name for name in names if ownership.is_published(name) and _is_there(services, name)]
        for unit, names in ownership.unclaimed(db.ledger, project).items()
    }
    return {unit: names for unit, names in found.items() if names}


def describe(names: Sequence[str]) -> str:
    command = f"headwater unpublish {' '.join(names)}"
    return f"still served, and no longer updated: {', '.join(names)}. To remove that, run `{command}`"


def unpublish(
    db: WarehouseTransaction, project: Project, services: Services, names: Sequence[str], *, is_dry_run: bool
) -> Iterator[str]:
    """Says what it removes. The ledger keeps the names of documents and exports, so that a restore is noticed."""
    if project.problems:  # a publication with a mistake may be the one that has them now
        raise ProjectError(*project.problems)
    unclaimed = [name for each in ownership.unclaimed(db.ledger, project).values() for name in each]
    removable = [name for name in unclaimed if ownership.is_published(name)]
    for name in names:
        if name in project.claims:
            raise UsageError(f"{name} belongs to {project.claims[name]}. Delete or rename it there first.")
        if name not in removable:
            raise UsageError(f"no publication has left '{name}' behind.{suggest(name, removable)}")
    publishers = sorted(set(db.ledger.owners.of(names).values()))
    db.ledger.lock(*publishers)
    edits = Edits(db.ledger, project, services, "never")  # a checkout that is behind lacks publications that are in use
    unreleased = [
        *edits.deletions(),
        *edits.of_units(project.units[each] for each in publishers if each in project.units),
    ]
    edits.require_allowed(each for each in unreleased if each.unit in publishers)
    for name in names:
        yield _remove(db, services, name, is_dry_run=is_dry_run)
    if not is_dry_run and services.profile.analytics:
        copies.drop_unread(db.ledger, open_analytics(services, task="unpublish"), project)


def _is_there(services: Services, name: str) -> bool:
    if name.endswith("/"):
        return bool((export := open_export(services, name)) and export.current())
    if "/" in name:
        return open_documents(services).get(name) is not None
    if name.startswith("marts."):
        return True
    return any(is_ours(each) for page in pages_of(open_documents(services), name, _PAGE) for each in page.values())


def _remove(db: WarehouseTransaction, services: Services, name: str, *, is_dry_run: bool) -> str:
    if name.endswith("/"):
        if not is_dry_run and (export := open_export(services, name)):
            export.remove()
        return f"the export {name}"
    if "/" in name:
        if not is_dry_run:
            change_lists.delete_all(open_documents(services), name)
            open_documents(services).write({name: None, f"{name}/{ERASURE_NOTE}": None})
        return f"the control document {name}"
    if name.startswith("marts."):
        if not is_dry_run:
            if services.profile.analytics:
                open_analytics(services, task="unpublish").drop(name)
            ownership.drop_views(db, [name])
        return f"the table {name}"
    return _remove_collection(db.ledger, services, name, is_dry_run=is_dry_run)


def _remove_collection(ledger: Ledger, services: Services, collection: str, *, is_dry_run: bool) -> str:
    registered = ledger.snapshots.of(collection)
    subcollections = {name for entry in registered.values() for name in entry.subcollections}
    snapshots = Snapshots(open_documents(services), collection, subcollections)
    roots, row_count = [], 0
    for page in pages_of(snapshots.store, collection, _PAGE):
        roots += [name for name, each in page.items() if is_ours(each) and "snapshot" in each]
        rows = [snapshots.root_path(name) for name, each in page.items() if is_ours(each) and "snapshot" not in each]
        row_count += len(rows)
        if not is_dry_run:
            snapshots.store.write(dict.fromkeys(rows))
    found = {
        (root, snapshot)
        for root in {*roots, *(root for root, _ in registered)}
        for snapshot in snapshots.store.collection(f"{snapshots.root_path(root)}/snapshots")
    }
    if not is_dry_run:
        # The roots go first, so that no reader is led to a snapshot that is half gone.
        snapshots.store.write(dict.fromkeys(map(snapshots.root_path, roots)))
        for root, snapshot in sorted({*found, *registered}):
            snapshots.delete(root, snapshot)
    if row_count and not roots and not found:
        return f"{collection}: {count(row_count, 'document', 'documents')}"
    all_roots = count(len(roots) + row_count, "root", "roots")
    return f"{collection}: {all_roots} and {count(len(found), 'snapshot', 'snapshots')}"
