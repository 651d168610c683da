"""The tasks `write_documents` and `validate_serving`: new snapshots, which no reader knows yet."""

from dataclasses import asdict, dataclass
from uuid import uuid4

from headwater import alerts
from headwater.errors import DataError, count
from headwater.project.units import ServingUnit
from headwater.serve.content import Content, Contents, read_contents
from headwater.serve.limits import require_one_commit, require_within_limits
from headwater.serve.opening import open_analytics
from headwater.serve.snapshots import Snapshots, open_snapshots, register
from headwater.step import Outcome, Step
from headwater.warehouse import ledger
from headwater.warehouse.engine import Transaction
from headwater.warehouse.ledger import Release

_HELD = "is held, and is left as it was last published, if ever. `headwater status` says why."


@dataclass(frozen=True)
class Draft:
    """What `write_documents` leaves for the tasks after it."""

    publish_id: str
    snapshots: dict[str, str]
    """Every root's snapshot, once this is published."""
    changed: list[str]
    """The roots to switch, restore or remove."""
    held: list[str]


def held_roots(db: Transaction, release: Release) -> list[str]:
    return Draft(**ledger.results(db, release)["write_documents"]).held


def new_publish_id(last_sequence: int) -> str:
    return f"{last_sequence + 1:06}-{uuid4().hex[:8]}"


def write_documents(step: Step[ServingUnit]) -> Outcome:
    step.needs_compute()
    snapshots = open_snapshots(step)
    with step.writing() as (db, release):
        base = ledger.results(db, release)["plan"]
        served: dict[str, str] = (base["control"] or {}).get("snapshots", {})
        verifies = release.is_forced or base["live_publish_id"] is None
        contents = _contents(step, db, release)
        _refuse_to_wipe(snapshots, contents, served)

        publish_id = new_publish_id(base["sequence"])
        current = {
            root: snapshot
            for root, snapshot in served.items()
            if root in contents.held and _is_there(snapshots, root, snapshot)
        }
        damaged = [root for root in current if verifies and not snapshots.is_whole(root, current[root])]
        fresh = {}
        for root, content in contents.ready.items():
            is_same = root in served and snapshots.has(root, served[root], content)
            if is_same and (not verifies or snapshots.is_whole(root, served[root])):
                current[root] = served[root]
            else:
                current[root], fresh[root] = publish_id, content
                register(db, release.unit, root, publish_id)
        documents = {root: snapshots.documents(root, publish_id, content) for root, content in fresh.items()}
        for each in documents.values():
            require_within_limits(each)
        require_one_commit(
            {snapshots.root_path(root): each.root for root, each in fresh.items()}, publish_id, [*current]
        )

    with step.writing() as (db, release):
        for each in documents.values():
            snapshots.store.write(each)
        strayed = {
            root
            for root, snapshot in current.items()
            if (head := snapshots.head(root, snapshot)) and head != snapshots.store.get(snapshots.root_path(root))
        }
        changed = sorted(strayed | fresh.keys() | (served.keys() - current.keys()))
        draft = Draft(publish_id, dict(sorted(current.items())), changed, sorted(contents.held))
        ledger.finish(db, release, step.task, asdict(draft))
        held = {root: f"{root} {_HELD}" for root in draft.held}
        newly_held = alerts.update(db, release.unit, "held", held)

    written = sum(map(len, documents.values()))
    message = f"wrote {count(written, 'document', 'documents')} in {count(len(fresh), 'snapshot', 'snapshots')}"
    if damaged:
        message += f"\n{', '.join(damaged)}: documents are missing or altered, and cannot be rebuilt while held"
    return Outcome("\n".join([message, *map(held.__getitem__, newly_held)]), is_warning=bool(damaged or newly_held))


def _is_there(snapshots: Snapshots, root: str, snapshot: str) -> bool:
    return bool(snapshots.head(root, snapshot) or snapshots.store.get(snapshots.root_path(root)))


def _refuse_to_wipe(snapshots: Snapshots, contents: Contents, served: dict[str, str]) -> None:
    """An empty table is far more often a fault than a wish."""
    publication = snapshots.publication
    if served and not contents.ready and not contents.held:
        raise DataError(f"{publication.listing.table} is empty, which would remove every root. Nothing was published.")
    for root in served.keys() & contents.ready.keys():
        content, path = contents.ready[root], snapshots.path(root, served[root])
        emptied = [
            part.table
            for name, part in publication.subcollections.items()
            if not content.subcollections[name] and snapshots.store.collection(f"{path}/{name}")
        ] + [
            embedded.table
            for name, embedded in publication.document.lists.items()
            if not content.root[name] and (snapshots.head(root, served[root]) or {}).get(name)
        ]
        if emptied:
            raise DataError(f"{emptied[0]} has no rows for '{root}', which is served with some. Nothing was published.")


def validate_serving(step: Step[ServingUnit]) -> Outcome:
    """Reads each new snapshot back, and compares it with the marts."""
    step.needs_compute()
    snapshots = open_snapshots(step)
    with step.writing() as (db, release):
        draft = Draft(**ledger.results(db, release)["write_documents"])
        contents = _contents(step, db, release)
        counts = dict.fromkeys(step.unit.publication.subcollections, 0)
        compared = 0
        for root, snapshot in draft.snapshots.items():
            content = contents.ready.get(root) or snapshots.read(root, snapshot)
            if snapshot == draft.publish_id:
                compared += _compare(snapshots.path(root, snapshot), snapshots.read(root, snapshot), content)
            for name in counts:
                counts[name] += len(content.subcollections[name])
        ledger.finish(db, release, step.task, counts)
    return Outcome(f"{count(compared, 'new document equals', 'new documents equal')} the marts")


def _compare(path: str, stored: Content, wanted: Content) -> int:
    found, expected = stored.by_path(path), wanted.by_path(path)
    if wrong := sorted(each for each in found.keys() | expected.keys() if found.get(each) != expected.get(each)):
        raise DataError(
            f"{count(len(wrong), 'document differs', 'documents differ')} from the marts, such as {wrong[0]}. "
            "Nothing was published. Rerun the DAG."
        )
    return len(expected)


def _contents(step: Step[ServingUnit], db: Transaction, release: Release) -> Contents:
    analytics = open_analytics(step.services, step.unit.name, step.task)
    with analytics.session():
        return read_contents(analytics, step.unit.publication, ledger.results(db, release)["build_marts"]["columns"])
