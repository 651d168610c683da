"""Goes through one table's deliveries in their order, and applies, refuses or doubts each."""

import json
import logging
import re
from dataclasses import dataclass, field, replace

from headwater.errors import AmbiguityError, DataError
from headwater.ingest import delivery_log, doubts, staged
from headwater.ingest.bronze import Reader
from headwater.ingest.clashes import unique_sets
from headwater.ingest.correcting import Corrected
from headwater.ingest.deliveries import Delivery, History, Load
from headwater.ingest.erased_rows import ErasedValues, Sieve
from headwater.ingest.inbox import size_limit
from headwater.ingest.merging import Merge, scope_of
from headwater.ingest.reading.mixtures import Offsets, find_mixture, offsets_of
from headwater.ingest.reading.reader import Reading
from headwater.ingest.stage import Stage
from headwater.ingest.storing import Merged
from headwater.ingest.unmarked_parts import suspected_parts
from headwater.ingest.workbench import Workbench
from headwater.project.accepted import accepted_checksums
from headwater.project.functions import import_function
from headwater.project.sources import MAX_KEY_LENGTH, SourceTable, history_name
from headwater.project.units import IngestionUnit
from headwater.releases.step import Step
from headwater.warehouse.personal import HIDDEN
from headwater.warehouse.redacting import without_quotes
from headwater.warehouse.tables import TableState

READERS = "4"
"""Changes whenever a file's key may be read otherwise than before. It is the `code_hash` of a table of bronze."""
_PLAIN_NAME = re.compile("[a-z]+(_[a-z]+)*")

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
    loads: dict[int, Load] = field(default_factory=dict)
    offsets: Offsets = field(default_factory=dict)
    """Of the deliveries that have been loaded so far."""
    undeclared: dict[str, str] = field(default_factory=dict)
    """Each column that the table does not declare, and a file that has it."""


@dataclass(frozen=True)
class _Read:
    """What came of reading one delivery."""

    refusal: str | None = None
    reading: Reading | None = None
    doubt: str | None = None


def can_block(table: SourceTable) -> bool:
    """Whether one file can have a unique value that keeps out a row of another, until it is corrected."""
    return table.apply == "replace_file" and bool(unique_sets(table))


def merge_deliveries(
    step: Step[IngestionUnit], stage: Stage, work: TableLoad, before: dict[str, TableState], bench: Workbench
) -> Merged:
    merge = Merge(bench, work.table, step.unit.source.type)
    if not work.is_whole:
        _start_from_stored(step, work, merge, before)
    _Loader(step, stage, work, merge, before).load_all(bench)
    rows, rejects = merge.finish()
    if merge.versions and not work.is_whole:
        with step.writing() as (db, _):
            merge.versions.start_from(db, before[f"bronze.{history_name(work.name)}"])
    versions = merge.versions.finish() if merge.versions else None
    readers = READERS if work.is_whole else before[f"bronze.{work.name}"].code_hash
    return Merged(
        work.name, work.table, work.fingerprint, readers, work.is_whole, list(merge.applied), rows, rejects, versions
    )


def _start_from_stored(step: Step[IngestionUnit], work: TableLoad, merge: Merge, before: dict[str, TableState]) -> None:
    rows, rejects = before[f"bronze.{work.name}"], before[f"quarantine.{work.name}"]
    if rejects.rows or merge.needs_stored_rows:
        with step.writing() as (db, _):
            merge.start_from(db, rows.relation(), rows.rows)
            if rejects.rows:
                merge.quarantine.start_from(db, rejects.relation(), before=work.deliveries[0].delivery)


class _Loader:
    def __init__(
        self, step: Step[IngestionUnit], stage: Stage, work: TableLoad, merge: Merge, before: dict[str, TableState]
    ) -> None:
        self._step, self._stage, self._work, self._merge = step, stage, work, merge
        self._unit, self._table, self._stored = step.unit, work.table, before.get(f"bronze.{work.name}")
        table, root = work.table, step.project.root
        self._review = (
            import_function(root, table.review)(Reader(step.project, step.warehouse)) if table.review else None
        )
        self._screen = import_function(root, table.screen) if table.screen else None
        self._correct = import_function(root, table.correct) if table.correct else None
        self._accepted_checksums = accepted_checksums(root)

    def load_all(self, bench: Workbench) -> None:
        work = self._work
        first = work.deliveries[0].delivery if work.deliveries else 0
        seen_paths = {each.path for each in work.history.deliveries if each.delivery < first}
        earlier = {each.delivery: self._last_load(each) for each in work.deliveries}
        new = [each for each in work.deliveries if not earlier[each.delivery] and each.delivery not in work.history.cut]
        suspicions = suspected_parts(bench, self._stage, self._table, new)
        for delivery in work.deliveries:
            suspicion = delivery.doubt or suspicions.get(delivery.delivery)
            work.loads[delivery.delivery] = self._load(delivery, earlier[delivery.delivery], suspicion)
            if can_block(self._table) and delivery.path in seen_paths:
                self._retry_blocked(delivery)
            seen_paths.add(delivery.path)
        self._require_no_loss(earlier)

    def _last_load(self, delivery: Delivery) -> Load | None:
        if found := self._work.history.loads.get(delivery.delivery):
            return found
        manifest = self._stage.manifest(delivery.delivery)
        return manifest.load if manifest else None

    def _load(self, delivery: Delivery, last: Load | None, suspicion: str | None) -> Load:
        """`last` is what came of the delivery when it was last read."""
        if last and self._stays_refused(delivery, last):
            return last
        if delivery.delivery in self._work.history.cut and self._would_replace_rows(delivery):
            return Load(delivery.delivery)
        if (read := self._read(delivery)).refusal:
            return Load(delivery.delivery, error=f"{delivery.path}: {read.refusal}")

        notations = read.reading.findings.notations if read.reading else {}
        mixture = find_mixture(notations, {} if self._table.apply == "replace" else self._work.offsets)
        is_accepted = delivery.accepted_by or delivery.checksum in self._accepted_checksums
        if last and not last.error:
            if objection := mixture or (None if is_accepted else read.doubt):
                logger.warning("%s stays, since it was loaded before, but %s", delivery.path, objection)
        elif mixture:
            return Load(delivery.delivery, error=f"{delivery.path}: {self._refusal_for(mixture)}")
        elif not is_accepted and (evidence := suspicion or self._evidence_against(read)):
            return doubts.doubt(self._unit, delivery, evidence)
        return self._applied(delivery, offsets_of(notations))

    def _stays_refused(self, delivery: Delivery, last: Load) -> bool:
        """A doubt rests on what was stored at the time, so it is judged once.

        And a refused file that its owner has since replaced must not come back when a setting changes.
        """
        if not last.error or last.is_doubted:
            return last.is_doubted
        return self._unit.source.type == "files" and self._work.history.is_replaced(delivery)

    def _would_replace_rows(self, cut: Delivery) -> bool:
        """A file that was cut short must not take away the rows that it lacks."""
        applied, apply = self._merge.applied, self._table.apply
        return bool(applied) if apply == "replace" else apply == "replace_file" and cut.path in applied

    def _evidence_against(self, read: _Read) -> str | None:
        merge, review = self._merge, self._review
        if found := read.doubt or (review and review(merge.valid_rows(getattr(review, "columns", None)))):
            return str(found)
        if (found := merge.mass_removal()) or not self._stored or not read.reading:
            return found
        if not (gone := doubts.suspect_columns(self._unit, self._table, read.reading, merge.valid_count)):
            return None
        with self._step.writing() as (db, _):
            return doubts.erasure(db, self._stored, gone)

    def _applied(self, delivery: Delivery, offsets: Offsets) -> Load:
        found = self._merge.apply(delivery)
        if not found.valid_count or not offsets:
            return found
        self._work.offsets |= offsets
        return replace(found, offsets=json.dumps(self._work.offsets, sort_keys=True))

    def _retry_blocked(self, correction: Delivery) -> None:
        """A corrected file may have let go of a value that a row of another file was rejected for."""
        if not (blocked := self._merge.quarantine.blocked()):
            return
        so_far = (each for each in self._work.history.deliveries if each.delivery <= correction.delivery)
        for delivery in {each.path: each for each in so_far}.values():
            is_waiting = delivery.delivery in blocked and delivery != correction
            if is_waiting and not self._read(delivery).refusal and not (found := self._merge.apply(delivery)).error:
                self._work.loads[delivery.delivery] = found

    def _require_no_loss(self, earlier: dict[int, Load | None]) -> None:
        """Of the deliveries that had rows, those of which a later one has left nothing may be refused now."""
        lasting: dict[object, Delivery] = {}
        for delivery in self._work.deliveries:
            last = earlier[delivery.delivery]
            had_rows = last and last.valid_count and delivery.delivery not in self._work.history.cut
            if had_rows or delivery.kind == "vacated":
                lasting[scope_of(self._table, delivery)] = delivery
        for delivery in lasting.values():
            if error := self._work.loads[delivery.delivery].error:
                raise DataError(
                    f"{self._unit.path} now refuses a file that it loaded, whose rows would be lost. {error}"
                )

    def _read(self, delivery: Delivery) -> _Read:
        """Hands the delivery's rows to the merge, less those that have been erased."""
        work, merge, stage = self._work, self._merge, self._stage
        merge.erased_count = 0
        if delivery.kind == "vacated":
            merge.read(delivery, [])
            return _Read()
        if refusal := self._reason_not_to_open(delivery):
            return _Read(refusal)
        sieve = Sieve(work.erased)
        with staged.open_staged(stage, delivery, prefers_copy=bool(work.erased)) as file:
            try:
                with file.rows(self._screen, is_cut=delivery.delivery in work.history.cut) as reading:
                    merge.read(delivery, sieve.others(reading.batches))
                corrected: Corrected = self._correct(merge.all_rows(), reading.layout) if self._correct else Corrected()
            except staged.UNREADABLE as error:  # or one odd file would stop every other, for good
                return _Read(self._refusal_for(error))
        assert reading.findings.settled is not None
        merge.erased_count = reading.findings.settled.erased_count + len(sieve.lines)
        if sieve.lines:
            with self._step.writing() as (db, release):
                sharing = delivery_log.as_of(db, release).with_bytes(delivery.checksum)
            staged.cut_out(stage, delivery, sieve.lines, sharing)
        elif file.is_left_by_erasure:
            stage.folder.delete(stage.object_path(delivery))  # the same bytes may have come again
        work.undeclared |= dict.fromkeys(_undeclared(self._table, reading), delivery.path)
        if corrected.rows is not None:
            merge.read(delivery, corrected.rows.to_batches())
        return _Read(reading=reading, doubt=corrected.doubt)

    def _reason_not_to_open(self, delivery: Delivery) -> str | None:
        if delivery.kind == "too_large":
            limit = size_limit(self._unit.source, delivery.path)
            return f"it is over {limit} MB. Split it, or raise max_file_megabytes in {self._unit.path}."
        if self._table.apply == "replace_file" and len(delivery.path.encode()) > MAX_KEY_LENGTH:
            return f"its path is over {MAX_KEY_LENGTH} bytes long. Shorten it."
        return None

    def _refusal_for(self, error: Exception) -> str:
        table = self._table
        if not isinstance(error, DataError):
            return f"it cannot be read: {type(error).__name__ if table.has_personal else ascii(str(error))[1:-1]}"
        message = without_quotes(str(error), table.columns) if table.has_personal else str(error)
        return f"{message} Set {error.setting} in {self._unit.path}." if isinstance(error, AmbiguityError) else message


def _undeclared(table: SourceTable, reading: Reading) -> list[str]:
    """A row may have slipped into the header, and a JSON object may have people for its keys."""
    if not table.has_personal:
        return list(reading.undeclared)
    return [name if _PLAIN_NAME.fullmatch(name) else HIDDEN for name in reading.undeclared]
