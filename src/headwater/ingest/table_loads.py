"""Goes through one table's deliveries in their order, and applies, refuses or doubts each."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from headwater.engines.interface import Transaction
from headwater.errors import AmbiguityError, DataError
from headwater.ingest import delivery_log, doubts
from headwater.ingest.bronze import Reader
from headwater.ingest.correcting import Corrected
from headwater.ingest.files.inbox import size_limit
from headwater.ingest.files.unmarked_parts import suspected_parts
from headwater.ingest.merge import declarations, history_guard
from headwater.ingest.merge.clashes import unique_sets
from headwater.ingest.merge.declarations import Declared
from headwater.ingest.merge.event_tables import EventTables
from headwater.ingest.merge.later_keys import LaterKeys
from headwater.ingest.merge.merging import Incoming, Merge, Merged
from headwater.ingest.merge.workbench import Workbench
from headwater.ingest.personal.erased_values import ErasedValues
from headwater.ingest.personal.keeping_erased_out import ErasureFilter, note_unread
from headwater.ingest.stage import staged
from headwater.ingest.stage.manifests import Stage
from headwater.ingest.stored import Stored
from headwater.ingest.validate_task import PLAIN_NAME
from headwater.ingest.values.mixtures import Offsets, find_mixture, offsets_of
from headwater.ingest.values.reader import Findings, Reading
from headwater.ledger.deliveries import Delivery, History, Load
from headwater.privacy.marks import marks_of
from headwater.privacy.messages import HIDDEN, Message, own_words, quoting
from headwater.privacy.origins import Origin
from headwater.privacy.redacting import WITHHELD, without_quotes
from headwater.project.declarations.accepted import accepted_checksums
from headwater.project.declarations.bronze_tables import MAX_KEY_LENGTH, Apply, SourceTable, history_name
from headwater.project.functions import import_function
from headwater.project.units import IngestionUnit
from headwater.releases.step import Step
from headwater.tables.versions import TableState

READERS = "4"
"""Changes whenever a file's key may be read otherwise than before. It is the `code_hash` of a table of bronze."""

logger = logging.getLogger(__name__)


@dataclass
class TableLoad:
    name: str
    table: SourceTable
    deliveries: list[Delivery]
    history: History
    """The table's log, from the first of those deliveries on at least."""
    is_whole: bool
    """All its deliveries are read again, and replace all its rows."""
    fingerprint: str
    erased: ErasedValues | None
    whole_rows: Origin
    """The origin of whatever a message may quote of a delivery."""
    has_source_erasures: bool
    loads: dict[int, Load] = field(default_factory=dict)
    offsets: Offsets = field(default_factory=dict)
    """Of the deliveries that have been loaded so far."""
    truncations: list[str] = field(default_factory=list)
    """The positions at which earlier deliveries have emptied a table of the source."""
    event_tables: EventTables = field(default_factory=EventTables)
    """Of the deliveries that have been loaded so far."""
    undeclared: dict[str, str] = field(default_factory=dict)
    """Each column that the table does not declare, and a file that has it."""


@dataclass(frozen=True)
class _Read:
    """What came of reading one delivery."""

    incoming: Incoming
    refusal: Message | None = None
    reading: Reading | None = None
    doubt: str | None = None


def can_block(table: SourceTable) -> bool:
    """Tells whether one file can have a unique value that keeps out a row of another, until it is corrected."""
    return table.apply == "replace_file" and bool(unique_sets(table))


def merge_deliveries(
    step: Step[IngestionUnit], stage: Stage, work: TableLoad, before: dict[str, TableState], bench: Workbench
) -> Merged:
    @contextmanager
    def transaction() -> Iterator[Transaction]:
        with step.writing() as (db, _):
            yield db.engine

    released = Stored.of(transaction, before, work.name)
    keeps_hashes = step.unit.source.stores_differences(work.table)
    has_hashes = keeps_hashes or any(each.removed for each in work.deliveries)
    start = Stored(transaction) if work.is_whole else released
    found = {each.delivery: _last_load(stage, work.history, each) for each in work.deliveries}
    stage = replace(stage, loads={number: load for number, load in found.items() if load})
    keys = {
        number: declarations.earlier_key(work.table, declarations.noted_in(each))
        for number, each in stage.loads.items()
    }
    merge = Merge(
        bench, stage, work.table, start, has_hashes=has_hashes, truncations=work.truncations, earlier_keys=keys
    )
    if not work.is_whole:
        merge.quarantine.start_from_stored(before=work.deliveries[0].delivery)
    erasure_filter = None
    if work.erased:
        erasure_filter = ErasureFilter(stage, work.erased, start, partial(_with_same_bytes, step))
        withdrawn = (each for each in work.history.received if each.delivery in work.history.withdrawn)
        note_unread(stage, work.erased, [each for each in withdrawn if not _last_load(stage, work.history, each)])
    _Loader(step, stage, work, merge, released, bench, erasure_filter).load_all()
    merged = merge.finish()
    return merged if keeps_hashes else replace(merged, hashes=None)


def _with_same_bytes(step: Step[IngestionUnit], delivery: Delivery) -> list[Delivery]:
    with step.writing() as (db, release):
        return delivery_log.as_of(db.ledger, release).with_bytes(delivery.checksum)


class _Loader:
    def __init__(
        self,
        step: Step[IngestionUnit],
        stage: Stage,
        work: TableLoad,
        merge: Merge,
        released: Stored,
        bench: Workbench,
        erasure_filter: ErasureFilter | None,
    ) -> None:
        self._step, self._work, self._merge, self._released, self._bench = step, work, merge, released, bench
        self._unit, self._table, self._marks = step.unit, work.table, marks_of(step.project)
        self._erasure_filter = erasure_filter
        self._stage, self._earlier = stage, stage.loads
        """What came of each delivery when it was last read."""
        self._later_keys = LaterKeys(bench, self._stage, work.table, work.deliveries)
        self._last_difference = max(
            (each.delivery for each in work.deliveries if each.scope == "difference"), default=0
        )
        table, root = work.table, step.project.root
        self._review = (
            import_function(root, table.review)(Reader(step.project, step.warehouse)) if table.review else None
        )
        self._screen = import_function(root, table.screen) if table.screen else None
        self._correct = import_function(root, table.correct) if table.correct else None
        self._accepted_checksums = accepted_checksums(root)

    def load_all(self) -> None:
        work = self._work
        first = work.deliveries[0].delivery if work.deliveries else 0
        seen_paths = {each.path for each in work.history.deliveries if each.delivery < first}
        known = {*self._earlier, *work.history.cut}
        new = [each for each in work.deliveries if each.delivery not in known]
        suspicions = suspected_parts(self._bench, self._stage, self._table, new)
        for delivery in work.deliveries:
            work.loads[delivery.delivery] = self._load(delivery, delivery.doubt or suspicions.get(delivery.delivery))
            if can_block(self._table) and delivery.path in seen_paths:
                self._retry_blocked(delivery)
            seen_paths.add(delivery.path)
        self._require_no_loss()

    def _declared_then(self, delivery: Delivery) -> Declared | None:
        return declarations.noted_in(self._earlier.get(delivery.delivery))

    def _apply_of(self, delivery: Delivery) -> Apply:
        return declarations.apply_of(self._table, delivery, self._declared_then(delivery), self._unit.source.type)

    def _load(self, delivery: Delivery, suspicion: str | None) -> Load:
        last = self._earlier.get(delivery.delivery)
        if last and self._stays_refused(delivery, last):
            return last
        if delivery.delivery in self._work.history.cut and self._would_replace_rows(delivery):
            return Load(delivery.delivery, declared=last.declared if last else None)
        if refusal := (read := self._read(delivery)).refusal:
            return self._refused(delivery, refusal)

        findings = read.reading.findings if read.reading else Findings()
        if objection_to_tables := self._work.event_tables.objection_to(findings.event_tables, self._table):
            return self._refused(delivery, self._refusal_for(objection_to_tables))
        notations = findings.notations
        mixture = find_mixture(notations, {} if read.incoming.apply == "replace" else self._work.offsets)
        is_accepted = delivery.accepted_by or delivery.checksum in self._accepted_checksums
        if last and not last.error:
            self._require_same_history(read, last)
            if objection := mixture or (read.doubt and not is_accepted and self._said_by_a_function(read.doubt)):
                logger.warning("%s stays, since it was loaded before, but %s", delivery.path, objection)
        elif mixture:
            return self._refused(delivery, self._refusal_for(mixture))
        elif not is_accepted:
            evidence = own_words(suspicion) if suspicion else self._evidence_against(read)
            if evidence:
                return doubts.doubt(self._unit, delivery, evidence)
        self._work.event_tables |= findings.event_tables
        return self._applied(read.incoming, offsets_of(notations))

    def _refused(self, delivery: Delivery, why: Message) -> Load:
        last = self._earlier.get(delivery.delivery)
        return Load.refused(delivery, why, declared=last.declared if last else None)

    def _stays_refused(self, delivery: Delivery, last: Load) -> bool:
        """A doubt rests on what was stored at the time, so it is judged once.

        And a refused delivery must not come back when a setting changes, if its owner has replaced the file, or if a
        later difference was made without it.
        """
        if not last.error or last.is_doubted:
            return last.is_doubted
        if self._unit.source.type == "files":
            return self._work.history.is_replaced(delivery)
        return delivery.delivery < self._last_difference

    def _would_replace_rows(self, cut: Delivery) -> bool:
        """A file that was cut short must not take away the rows that it lacks."""
        applied, apply = self._merge.applied, self._apply_of(cut)
        return bool(applied) if apply == "replace" else apply == "replace_file" and cut.path in applied

    def _evidence_against(self, read: _Read) -> Message | None:
        review = self._review
        if found := read.doubt or (review and review(self._merge.valid_rows(getattr(review, "columns", None)))):
            return self._said_by_a_function(str(found))
        own = self._own_evidence_against(read)
        return own_words(own) if own else None

    def _said_by_a_function(self, doubt: str) -> Message:
        return quoting(self._marks, doubt, self._work.whole_rows, f"a function of the source doubts it. {WITHHELD}.")

    def _own_evidence_against(self, read: _Read) -> str | None:
        merge, stored = self._merge, self._released.rows
        if (found := merge.evidence_against(read.incoming)) or not stored or not read.reading:
            return found
        if stored.rows and (found := doubts.lost_deletions(self._table, read.reading)):
            return found
        is_of_whole_fetch = read.incoming.delivery.scope == "difference" and not self._table.cursor
        gone = doubts.suspect_columns(self._unit, self._table, read.incoming.apply, read.reading, merge.valid_count)
        if not gone or is_of_whole_fetch:  # a fetch that had lost a column would not have been stored as a difference
            return None
        with self._released.transaction() as db:
            return doubts.erasure(db, stored, gone)

    def _applied(self, incoming: Incoming, offsets: Offsets) -> Load:
        found, delivery = self._merge.apply(incoming), incoming.delivery
        if found.error:
            return found
        declared = declarations.after_loading(self._table, self._declared_then(delivery))
        if self._table.changes:
            declared = replace(declared, event_tables=self._work.event_tables)
        found = replace(found, declared=declared.as_json())
        if not found.valid_count or not offsets:
            return found
        self._work.offsets |= offsets
        return replace(found, time_offsets=json.dumps(self._work.offsets, sort_keys=True))

    def _retry_blocked(self, correction: Delivery) -> None:
        """A corrected file may have let go of a value that a row of another file was rejected for."""
        if not (blocked := self._merge.quarantine.blocked()):
            return
        so_far = (each for each in self._work.history.deliveries if each.delivery <= correction.delivery)
        for delivery in {each.path: each for each in so_far}.values():
            if delivery.delivery not in blocked or delivery == correction or (read := self._read(delivery)).refusal:
                continue
            if not (found := self._applied(read.incoming, {})).error:
                self._work.loads[delivery.delivery] = found

    def _require_same_history(self, read: _Read, last: Load) -> None:
        delivery, merge = read.incoming.delivery, self._merge
        if not (then := self._declared_then(delivery)) or not history_guard.is_edited(self._table, then):
            return
        loss = history_guard.lost_column(self._table, then, read.reading) if read.reading else None
        if not loss and merge.invalid_count > last.invalid_count:
            loss = history_guard.lost_rows(last, merge.invalid_count, merge.commonest_reason())
        if loss:
            raise self._loss_of_history(f"{delivery.path}: {loss}")

    def _loss_of_history(self, why: str) -> DataError:
        history = f"bronze.{history_name(self._work.name)}"
        return DataError(f"this edit of {self._unit.path} is not released, since {history} would lose its past. {why}")

    def _require_no_loss(self) -> None:
        """Of the deliveries that had rows, those of which a later one has left nothing may be refused now."""
        lasting: dict[object, Delivery] = {}
        for delivery in self._work.deliveries:
            last, now = self._earlier.get(delivery.delivery), self._work.loads[delivery.delivery]
            had_rows = last and last.valid_count and delivery.delivery not in self._work.history.cut
            if had_rows and now.error and history_guard.is_edited(self._table, self._declared_then(delivery)):
                raise self._loss_of_history(
                    f"It would refuse {now.message.shown(self._marks)} {history_guard.TO_GIVE_UP}"
                )
            if had_rows or now.valid_count or delivery.kind == "vacated":
                apply = self._apply_of(delivery)
                lasting = {} if apply == "replace" else lasting
                lasting[delivery.path if apply == "replace_file" else delivery.delivery] = delivery
        for delivery in lasting.values():
            if (load := self._work.loads[delivery.delivery]).error:
                error = load.message.shown(self._marks)
                raise DataError(
                    f"{self._unit.path} now refuses a file that it loaded, whose rows would be lost. {error}"
                )

    def _read(self, delivery: Delivery) -> _Read:
        """Hands the delivery's rows to the merge, less those that have been erased."""
        work, merge, stage, then = self._work, self._merge, self._stage, self._declared_then(delivery)
        incoming = Incoming(delivery, self._apply_of(delivery), declarations.with_rules_of(self._table, then))
        if delivery.kind == "vacated":
            merge.read(incoming, [])
            return _Read(incoming)
        if refusal := self._reason_not_to_open(delivery):
            return _Read(incoming, own_words(refusal))
        erasure_filter, earlier_key = self._erasure_filter, declarations.earlier_key(self._table, then)
        merge.find_removed(delivery)
        with staged.open_staged(stage, delivery, prefers_copy=work.has_source_erasures) as file:
            try:
                with file.rows(self._screen, is_cut=delivery.delivery in work.history.cut) as reading:
                    rows = erasure_filter.other_rows(delivery, reading) if erasure_filter else reading.batches
                    merge.read(incoming, self._later_keys.complete(earlier_key, rows))
                corrected: Corrected = self._correct(merge.all_rows(), reading.layout) if self._correct else Corrected()
            except staged.UNREADABLE as error:  # or one odd file would stop every other, for good
                if erasure_filter:
                    erasure_filter.after_refusal(delivery)
                return _Read(incoming, self._refusal_for(error))
        assert reading.findings.settled is not None
        erased_count = reading.findings.settled.erased_count
        if erasure_filter:
            erased_count += erasure_filter.after_reading(delivery)
        if work.has_source_erasures and staged.was_erased_from(stage, delivery):
            self._replace_bytes_again(delivery, file)
        work.undeclared |= dict.fromkeys(map(self._header_as_shown, reading.undeclared), delivery.path)
        if corrected.rows is not None:
            merge.read(incoming, corrected.rows.to_batches())
        incoming = replace(incoming, erased_count=erased_count, truncations=reading.findings.truncations)
        return _Read(incoming, reading=reading, doubt=corrected.doubt)

    def _replace_bytes_again(self, delivery: Delivery, file: staged.Staged) -> None:
        """The bytes that an erasure has replaced may have come again, also for a table that had not read them then."""
        if not file.is_left_by_erasure:
            staged.cut_out(self._stage, delivery, (), _with_same_bytes(self._step, delivery))
        self._stage.folder.delete(self._stage.object_path(delivery))

    def _reason_not_to_open(self, delivery: Delivery) -> str | None:
        if delivery.kind == "too_large":
            limit = size_limit(self._unit.source, delivery.path)
            return f"it is over {limit} MB. Split it, or raise max_file_megabytes in {self._unit.path}."
        if self._table.apply == "replace_file" and len(delivery.path.encode()) > MAX_KEY_LENGTH:
            return f"its path is over {MAX_KEY_LENGTH} bytes long. Shorten it."
        return None

    def _refusal_for(self, error: Exception) -> Message:
        marks, origin = self._marks, self._work.whole_rows
        if not isinstance(error, DataError):
            return "it cannot be read: " + quoting(marks, ascii(str(error))[1:-1], origin, type(error).__name__)
        text, masked = str(error), without_quotes(str(error), self._table.columns)
        if isinstance(error, AmbiguityError):
            message = quoting(marks, text, origin, text if masked == text else "it can be read in more than one way.")
            return message + f" Set {error.setting} in {self._unit.path}."
        return quoting(marks, text, origin, masked)

    def _header_as_shown(self, name: str) -> str:
        """A row may have slipped into the header, and a JSON object may have people for its keys."""
        return name if self._marks.allow(self._work.whole_rows) or PLAIN_NAME.fullmatch(name) else HIDDEN


def _last_load(stage: Stage, history: History, delivery: Delivery) -> Load | None:
    if found := history.loads.get(delivery.delivery):
        return found
    manifest = stage.manifest(delivery.delivery)
    return manifest.load if manifest else None
