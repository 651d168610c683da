"""The tasks `write_documents` and `validate_serving` of a publication with `snapshots: false`, in a rollback too."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from headwater.engines.embedded import embedded
from headwater.errors import DataError, count
from headwater.ledger.intent import Rollback
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.privacy.copies import require_may_copy
from headwater.privacy.marks import marks_of
from headwater.project.settings import DuckDBFile
from headwater.project.units import ServingUnit
from headwater.releases.shared_tasks import rollback_target
from headwater.releases.step import Outcome, Step
from headwater.serve import emptying, origins, purging
from headwater.serve.documents.change_lists import ChangeList
from headwater.serve.documents.ramp import Ramp
from headwater.serve.documents.row_documents import RowDocuments
from headwater.serve.results import Prepared, RowLayout, RowsWritten, baseline_of, gold_release, prepared_by
from headwater.serve.store import Document
from headwater.serve.stores import open_documents
from headwater.tables.versions import TableState

_ASIDE = DuckDBFile(engine="duckdb", path="", memory_limit="200MB", disk_limit="1TB")
_WRITES_AT_ONCE = 500
_NOT_ANNOUNCED = "The publication was not announced. Rerun the DAG."


def write_documents(step: Step[ServingUnit]) -> Outcome:
    step.needs_compute()
    with step.writing() as (db, release):
        baseline, layout = baseline_of(db.ledger, release), _layout(db.ledger, step.unit, release)
        state, (before, served) = _state(db, release, layout), _as_served(db.ledger, release, layout)
        require_may_copy(step.services, marks_of(step.project), state.origins, f"the collection {layout.collection}")
        marks = {"publish_id": baseline.new_publish_id(), "gold_release": gold_release(db.ledger, step.unit, release)}
        purging.before_writing(db.ledger, step.services, purging.Documents(open_documents(step.services), step.unit))
        would_wipe = not state.rows and (baseline.control or {}).get("root_doc_count")
        if would_wipe and not emptying.is_due_to_erasure(db.ledger, step, release):
            ending = emptying.ending_of_refusal(db.ledger, step, release)
            raise DataError(f"{layout.table} is empty, which would remove every document. {ending}")

    with _opened(step, layout, baseline.sequence + 1) as (documents, listed):
        with step.writing() as (db, release):
            if served and served.stored_as == state.stored_as and listed.ids is not None and not baseline.verifies:
                documents.put_aside_some(db.engine, state, served, listed.ids)
            else:
                documents.put_aside_all(db.engine, state)
        written, deleted = _write(step, documents, listed, marks)

    foreign_count = before.foreign_count if before and documents.foreign_count is None else documents.foreign_count
    rows = RowsWritten(layout, state.rows, listed.length, foreign_count or 0)
    with step.writing() as (db, release):
        listed.drop_outdated()
        fields = origins.of_rows(layout, state).encoded()
        db.ledger.tasks.finish(
            release, step.task, Prepared(str(marks["publish_id"]), {}, [], [], rows=rows, origins=fields)
        )
    return Outcome(f"wrote {count(written, 'document', 'documents')}, and deleted {deleted:,}")


def _write(step: Step[ServingUnit], documents: RowDocuments, listed: ChangeList, marks: Document) -> tuple[int, int]:
    """Each write is in a transaction of the warehouse, so a try that has been replaced makes no more."""
    store, written, deleted = documents.store, 0, 0
    ramp = Ramp(store.first_writes_a_second)
    for changes in documents.differences():
        with step.writing():
            listed.add(list(changes))
        marked = ((documents.path(name), each and each | marks) for name, each in changes.items())
        while some := dict(islice(marked, _WRITES_AT_ONCE)):
            step.warehouse.engine.give_way()
            ramp.wait_for(len(some))
            with step.writing():
                store.write(some)
        gone = sum(each is None for each in changes.values())
        written, deleted = written + len(changes) - gone, deleted + gone
    return written, deleted


def validate_serving(step: Step[ServingUnit]) -> Outcome:
    """Reads back each document that this run, or a dead one, has listed."""
    step.needs_compute()
    if step.services.branch and step.services.branch.is_preview:
        return _finished(step, "a preview reads nothing back")
    with step.writing() as (db, release):
        rows, sequence = prepared_by(db.ledger, release).rows, baseline_of(db.ledger, release).sequence + 1
        assert rows is not None
    with _opened(step, rows.layout, sequence) as (documents, listed):
        with step.writing() as (db, release):
            state = _state(db, release, rows.layout)
            if listed.ids is None:
                documents.put_aside_all(db.engine, state)
            else:
                documents.put_aside_some(db.engine, state, state, listed.ids)
        with step.warehouse.engine.left_free():
            wrong = next(documents.differences(), None)
    if wrong:
        raise DataError(f"a document differs from its row of {state.name}: '{min(wrong)}'. {_NOT_ANNOUNCED}")
    if listed.length != rows.changed_count:
        raise DataError(f"the list of the changed ids is incomplete. {_NOT_ANNOUNCED}")
    return _finished(step, f"{count(listed.length, 'changed document equals', 'changed documents equal')} {state.name}")


def _finished(step: Step[ServingUnit], message: str) -> Outcome:
    with step.writing() as (db, release):
        db.ledger.tasks.finish(release, step.task)
    return Outcome(message)


@contextmanager
def _opened(step: Step[ServingUnit], layout: RowLayout, sequence: int) -> Iterator[tuple[RowDocuments, ChangeList]]:
    store = open_documents(step.services)
    with embedded(_ASIDE) as aside:
        yield RowDocuments(layout, store, aside), ChangeList.read(store, step.unit.publication.control_path(), sequence)


def _layout(ledger: Ledger, unit: ServingUnit, release: Release) -> RowLayout:
    if isinstance(release.intent, Rollback) and (then := prepared_by(ledger, rollback_target(ledger, release)).rows):
        return then.layout
    own = unit.publication
    return RowLayout(own.collection, own.document.table, own.id, own.document.as_of, own.schema_version)


def _state(db: WarehouseTransaction, release: Release, layout: RowLayout) -> TableState:
    state = db.ledger.tables.pinned(db.ledger.pins.of(release), [layout.table])[layout.table]
    if state.key != [layout.id]:
        raise DataError(
            f"the key of {state.name} is {', '.join(state.key)}. For a document for each row, it must be {layout.id}."
        )
    return state


def _as_served(ledger: Ledger, release: Release, layout: RowLayout) -> tuple[RowsWritten | None, TableState | None]:
    """Returns the table as the last release served it, if that laid the documents out in the same way."""
    last = ledger.releases.newest(release.unit)
    before = prepared_by(ledger, last).rows if last else None
    if not last or not before or before.layout != layout:
        return None, None
    return before, ledger.tables.pinned(ledger.pins.of(last), [layout.table]).get(layout.table)
