"""The tasks `write_documents` and `validate_serving`: new snapshots, which no reader knows yet."""

from collections.abc import Collection, Mapping

from sqlglot import exp

from headwater.engines.interface import Transaction
from headwater.errors import DataError, count
from headwater.ledger.ledger import Ledger
from headwater.privacy.copies import require_may_copy
from headwater.privacy.marks import marks_of
from headwater.privacy.masks import Mask
from headwater.privacy.messages import Message, data_error, joined, own_words
from headwater.project.declarations.publications import Embedded, Publication, Subcollection
from headwater.project.units import ServingUnit
from headwater.releases.step import Outcome, Step
from headwater.serve import emptying, origins, purging
from headwater.serve.documents.content import Content, Contents, read_contents
from headwater.serve.documents.limits import require_one_commit, require_within_limits
from headwater.serve.documents.snapshots import Snapshots, open_snapshots
from headwater.serve.published_tables import published_tables
from headwater.serve.results import Baseline, Prepared, baseline_of, prepared_by
from headwater.serve.store import Document
from headwater.sql.query import rows_of
from headwater.tables.versions import TableState

_HELD = "is held, and is left as it was last published, if ever."
_MANY_ROWS = 20
"""A root that loses this many rows at once, and has none left, looks like a fault."""


def write_documents(step: Step[ServingUnit]) -> Outcome:
    step.needs_compute()
    snapshots = open_snapshots(step.services, step.unit)
    with step.writing() as (db, release):
        tables = published_tables(db.ledger, step.project, step.unit, release)
        fields = origins.of_documents(step.unit.publication, tables)
        require_may_copy(step.services, marks_of(step.project), fields, f"the collection {snapshots.collection}")
        baseline, contents = baseline_of(db.ledger, release), _contents(db.engine, step.unit.publication, tables)
        snapshots.fetch_heads(baseline.served)
        purging.before_writing(db.ledger, step.services, purging.Documents(snapshots.store, step.unit))
        mask = Mask(marks_of(step.project), fields)
        loss = _loss_of_all_roots(step.unit.publication, contents, baseline.served)
        if not loss and not emptying.is_due_to_rollback(db.ledger, release):
            loss = _losses_within_roots(snapshots, step.unit.publication, contents, baseline.served, mask)
        if loss and not emptying.is_due_to_erasure(db.ledger, step, release):
            raise data_error(loss + f" {emptying.ending_of_refusal(db.ledger, step, release)}")
        held = _held_snapshots(snapshots, contents.held, baseline.served)
        unchanged = _unchanged_snapshots(snapshots, contents, baseline)
        new = {root: content for root, content in contents.ready.items() if root not in unchanged}
        publish_id = baseline.new_publish_id()
        wanted = dict(sorted((held | unchanged | dict.fromkeys(new, publish_id)).items()))
        documents = _documents_within_limits(snapshots, new, publish_id, wanted)
        db.ledger.snapshots.register(
            snapshots.collection, snapshots.subcollections, [(root, publish_id) for root in new]
        )

    with step.writing() as (db, release):
        for each in documents:
            snapshots.store.write(each)
        changed = snapshots.roots_to_switch(wanted, baseline.served, contents.held)
        waiting = sorted(set(contents.without_data) - wanted.keys())
        prepared = Prepared(
            publish_id,
            {root: wanted[root] for root in changed if root in wanted},
            changed,
            sorted(contents.held),
            contents.held,
            waiting,
            contents.reasons,
        )
        db.ledger.tasks.finish(release, step.task, origins.with_origins(db.ledger, release, baseline, prepared, fields))
        to_verify = held if baseline.verifies else {}
        warnings = _warn_of_held(db.ledger, mask, step.unit, snapshots, prepared, to_verify)

    written = count(sum(map(len, documents)), "document", "documents")
    message = f"wrote {written} in {count(len(new), 'snapshot', 'snapshots')}"
    return Outcome("\n".join([message, *warnings]), is_warning=bool(warnings))


def _loss_of_all_roots(publication: Publication, contents: Contents, served: dict[str, str]) -> Message | None:
    if served and not contents.ready and not contents.held:
        return own_words(f"{publication.listing.table} is empty, which would remove every root.")
    return None


def _losses_within_roots(
    snapshots: Snapshots, publication: Publication, contents: Contents, served: dict[str, str], mask: Mask
) -> Message | None:
    """Names each subcollection and list whose emptying looks like a fault. A customer's last order may go."""
    parts: list[tuple[str, Subcollection | Embedded]] = [
        *publication.subcollections.items(),
        *publication.document.lists.items(),
    ]
    losses = []
    for name, part in parts:
        if part.may_be_empty:
            continue
        empty = {root for root, content in contents.ready.items() if not _rows_of_part(content, name, part)}
        is_empty_for_all = empty == contents.ready.keys() and part.table not in contents.tables_of_held
        lost = {
            root: _rows_lost(snapshots, root, served[root], contents.ready[root], name, part)
            for root in sorted(empty & served.keys())
        }
        smallest_suspect_loss = 1 if is_empty_for_all else _MANY_ROWS
        roots = [root for root, rows in lost.items() if rows >= smallest_suspect_loss]
        if roots:
            whose = mask.quote_roots(origins.ID, [f"'{root}'" for root in roots], 10)
            served_with = f"which {'are' if roots[1:] else 'is'} served with {sum(lost[root] for root in roots):,}."
            others = " It has none for any other root either." if is_empty_for_all else ""
            advice = f"If that is right, give `{name}` the setting `may_be_empty: true`."
            losses.append(f"{part.table} has no rows for " + whose + f", {served_with}{others} {advice}")
    return joined(" ", losses) if losses else None


def _rows_of_part(content: Content, name: str, part: Subcollection | Embedded) -> object:
    return content.root[name] if isinstance(part, Embedded) else content.subcollections[name]


def _rows_lost(
    snapshots: Snapshots, root: str, snapshot: str, content: Content, name: str, part: Subcollection | Embedded
) -> int:
    """Returns how many items or documents the served snapshot has in a part that the new content leaves empty."""
    head = snapshots.head(root, snapshot) or {}
    if head.get("content_hash") == content.content_hash:
        return 0
    if isinstance(part, Embedded):
        return len(head.get(name) or ())
    return snapshots.store.count([f"{snapshots.path(root, snapshot)}/{name}"])


def _held_snapshots(snapshots: Snapshots, held: Collection[str], served: dict[str, str]) -> dict[str, str]:
    """Each held root keeps what it was last published with, as far as that is still there."""
    found = {}
    for root in served.keys() & held:
        if snapshots.head(root, served[root]):
            found[root] = served[root]
        elif live := snapshots.store.get(snapshots.root_path(root)):
            found[root] = live.get("snapshot", served[root])
    return found


def _unchanged_snapshots(snapshots: Snapshots, contents: Contents, baseline: Baseline) -> dict[str, str]:
    def is_good(root: str, snapshot: str) -> bool:
        if root not in contents.ready or not snapshots.has(root, snapshot, contents.ready[root]):
            return False
        return not baseline.verifies or snapshots.is_whole(root, snapshot)

    return {root: snapshot for root, snapshot in baseline.served.items() if is_good(root, snapshot)}


def _documents_within_limits(
    snapshots: Snapshots, new: dict[str, Content], publish_id: str, every_root: Collection[str]
) -> list[dict[str, Document]]:
    """Returns the documents of each new snapshot, by path."""
    documents = [snapshots.documents(root, publish_id, content) for root, content in new.items()]
    for each in documents:
        require_within_limits(each)
    roots = {snapshots.root_path(root): content.root for root, content in new.items()}
    require_one_commit(roots, publish_id, list(every_root))
    return documents


def _warn_of_held(
    ledger: Ledger,
    mask: Mask,
    unit: ServingUnit,
    snapshots: Snapshots,
    prepared: Prepared,
    to_verify: dict[str, str],
) -> list[str]:
    messages = {}
    for root in sorted(prepared.held_back):
        why = origins.reasons_for(mask, prepared, [root]) or [own_words("`headwater status` says why.")]
        subject = "" if mask.hides(origins.ID) else root
        messages[subject] = joined(" ", [mask.quote(origins.ID, root, "A root") + f" {_HELD}", *why])
    warnings = [str(messages[root]) for root in ledger.incidents.update(unit.name, "held", messages)]
    if damaged := sorted(root for root, snapshot in to_verify.items() if not snapshots.is_whole(root, snapshot)):
        roots = mask.quote_roots(origins.ID, damaged, 10)
        warnings.insert(0, f"{roots}: documents are missing or altered, and cannot be rebuilt while held")
    return warnings


def validate_serving(step: Step[ServingUnit]) -> Outcome:
    """Reads each new snapshot back, and compares it with the marts."""
    step.needs_compute()
    snapshots = open_snapshots(step.services, step.unit)
    with step.writing() as (db, release):
        tables = published_tables(db.ledger, step.project, step.unit, release)
        prepared, contents = prepared_by(db.ledger, release), _contents(db.engine, step.unit.publication, tables)
        counts = dict.fromkeys(step.unit.publication.subcollections, 0)
        compared = 0
        for root, snapshot in prepared.every_snapshot(baseline_of(db.ledger, release)).items():
            content = contents.ready.get(root) or snapshots.read(root, snapshot)
            if snapshot == prepared.publish_id:
                compared += _compare(snapshots.path(root, snapshot), snapshots.read(root, snapshot), content)
            for name in counts:
                counts[name] += len(content.subcollections[name])
        db.ledger.tasks.finish(release, step.task, counts)
    return Outcome(f"{count(compared, 'new document equals', 'new documents equal')} the marts")


def _compare(path: str, stored: Content, wanted: Content) -> int:
    found, expected = stored.by_path(path), wanted.by_path(path)
    if wrong := sorted(each for each in found.keys() | expected.keys() if found.get(each) != expected.get(each)):
        raise DataError(
            f"{count(len(wrong), 'document differs', 'documents differ')} from the marts, such as '{wrong[0]}'. "
            "Nothing was published. Rerun the DAG."
        )
    return len(expected)


def _contents(db: Transaction, publication: Publication, tables: Mapping[str, TableState]) -> Contents:
    def read(table: str, order_by: list[exp.Ordered]) -> list[Document]:
        return db.records(rows_of(tables[table].relation(), *order_by))

    return read_contents(read, publication, {name: each.columns for name, each in tables.items()})
