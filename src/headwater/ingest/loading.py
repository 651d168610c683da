"""The task `load`: reads staged deliveries into the open release of bronze and quarantine."""

import logging
import re
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from headwater.errors import AmbiguityError, DataError
from headwater.ingest import delivery_log, doubts, staged
from headwater.ingest.bronze import Reader
from headwater.ingest.correcting import Corrected
from headwater.ingest.deliveries import Delivery, History, Load
from headwater.ingest.erased_rows import ErasedValues, Sieve
from headwater.ingest.inbox import size_limit
from headwater.ingest.merging import QUARANTINE, QUARANTINE_KEY, Merge, merging, unique_sets
from headwater.ingest.reading.reader import Reading
from headwater.ingest.reporting import Loaded
from headwater.ingest.stage import Stage, open_stage
from headwater.project.accepted import accepted_checksums
from headwater.project.functions import import_function
from headwater.project.sources import MAX_KEY_LENGTH, PROVENANCE, VALIDITY, SourceTable, history_name
from headwater.project.units import IngestionUnit
from headwater.releases import erasures, ledger, states
from headwater.releases.intent import Replay, Resume
from headwater.releases.ledger import Release
from headwater.releases.step import Outcome, Step
from headwater.warehouse import tables
from headwater.warehouse.engine import Transaction, arrow_schema, quote_table
from headwater.warehouse.personal import HIDDEN
from headwater.warehouse.redacting import without_quotes
from headwater.warehouse.tables import TableState, Target

_MEMORY_LIMIT = "400MB"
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
    applied: list[str] = field(default_factory=list)
    """The paths whose rows it brings."""
    undeclared: dict[str, str] = field(default_factory=dict)
    """Each column that the table does not declare, and a file that has it."""


@dataclass(frozen=True)
class _Read:
    """What came of reading one delivery."""

    refusal: str | None = None
    reading: Reading | None = None
    doubt: str | None = None


def load(step: Step[IngestionUnit]) -> Outcome:
    stage = open_stage(step.services, step.unit)
    with step.writing() as (db, release):
        before = states.of_release(db, release.unit, release.release - 1)
        erasures.require_stage_cleaned(db, stage.folder, release.unit)
        for name in (each for each in step.unit.source.tables if f"bronze.{each}" not in before):
            erasures.require_none_left_behind(db, step.project, step.unit, name)
        work = _what_to_load(db, stage, release, before)

    with TemporaryDirectory(prefix="headwater-") as folder:
        with step.warehouse.left_free():
            for each in work:
                _read(step, stage, each, before, Path(folder))
        pa.default_memory_pool().release_unused()
        with step.warehouse.frugal(_MEMORY_LIMIT), step.writing() as (db, release):
            states.undo(db, release)
            summaries = [_store(db, release, each, before, Path(folder)) for each in work]
            untouched = step.unit.source.tables.keys() - {each.name for each in work}
            bronze = [name for name, each in step.unit.source.bronze().items() if each.declared_as in untouched]
            states.carry_over(db, release, [*bronze, *(f"quarantine.{name}" for name in untouched)])
            delivery_log.record_loads(db, release, [found for each in work for found in each.loads.values()])
            ledger.finish(db, release, step.task, Loaded({each.name: each.undeclared for each in work}))
    return Outcome("; ".join(summaries) or "no table has new deliveries")


def _what_to_load(db: Transaction, stage: Stage, release: Release, before: dict[str, TableState]) -> list[TableLoad]:
    unit, log, intent = stage.unit, delivery_log.as_of(db, release), release.intent
    days = intent.days if isinstance(intent, Replay) else None
    loads_all = isinstance(intent, Resume | Replay) and not days
    loads_all |= log.withdrawn != delivery_log.as_released(db, unit.name).withdrawn
    again = log.history(since=log.first_of_last_days(release.opened_at, days)).deliveries if days else []
    due = sorted({*log.waiting(), *again}, key=lambda each: each.delivery)

    work = []
    for name, table in unit.source.tables.items():
        state, own = before.get(f"bronze.{name}"), [each for each in due if each.table_name == name]
        # Which row has a unique value, and when a version began, depend on all that came before.
        depends_on_all = bool(unique_sets(table) or table.keep_history) and any(
            each.table_name == name for each in again
        )
        fingerprint, taken = erasures.fingerprint(db, unit, name), erasures.of_table(db, unit, name)
        erased = ErasedValues.of(unit, name, taken, erasures.key_in(stage.folder)) if taken else None
        if loads_all or depends_on_all or state is None or state.fingerprint != fingerprint:
            history = log.history(table=name)
            work.append(TableLoad(name, table, history.deliveries, history, True, fingerprint, erased))
        elif own:
            history = log.history(since=1 if _can_block(table) else own[0].delivery, table=name)
            work.append(TableLoad(name, table, own, history, False, fingerprint, erased))
    return work


def _can_block(table: SourceTable) -> bool:
    """Whether one file can have a unique value that keeps out a row of another, until it is corrected."""
    return table.apply == "replace_file" and bool(unique_sets(table))


def _read(
    step: Step[IngestionUnit], stage: Stage, work: TableLoad, before: dict[str, TableState], scratch: Path
) -> None:
    table, root = work.table, step.project.root
    review = import_function(root, table.review)(Reader(step.project, step.warehouse)) if table.review else None
    accepted = accepted_checksums(root)
    first = work.deliveries[0].delivery if work.deliveries else 0
    seen_paths = {each.path for each in work.history.deliveries if each.delivery < first}
    earlier = {each.delivery: _last_load(stage, work.history, each) for each in work.deliveries}
    with merging(table, scratch, step.unit.source.type) as merge:
        if not work.is_whole and (before[f"quarantine.{work.name}"].rows or merge.needs_stored_rows):
            with step.writing() as (db, _):
                rejects, rows = (before[f"{layer}.{work.name}"].relation() for layer in ("quarantine", "bronze"))
                merge.start_from(db, rejects, rows, before=first)
        for delivery in work.deliveries:
            last = earlier[delivery.delivery]
            if last and _stays_refused(step.unit, work.history, delivery, last):
                found = last
            elif (read := _read_delivery(step, stage, work, delivery, merge)).refusal:
                found = Load(delivery.delivery, error=f"{delivery.path}: {read.refusal}")
            elif delivery.accepted_by or delivery.checksum in accepted:
                found = merge.apply(delivery)
            elif last and not last.error:
                if read.doubt:
                    logger.warning("%s stays, since it was loaded before, but %s", delivery.path, read.doubt)
                found = merge.apply(delivery)
            else:
                evidence = read.doubt or _evidence_against(review, merge) or _erasure(step, work, before, merge, read)
                found = doubts.doubt(step.unit, delivery, evidence) if evidence else merge.apply(delivery)
            work.loads[delivery.delivery] = found
            if _can_block(table) and delivery.path in seen_paths:
                _retry_blocked(step, stage, work, merge, delivery)
            seen_paths.add(delivery.path)
        _require_no_loss(step.unit, work, earlier)
        merge.finish(scratch / f"bronze.{work.name}", scratch / f"quarantine.{work.name}")
        work.applied = list(merge.applied)
        if merge.versions:
            history = f"bronze.{history_name(work.name)}"
            if not work.is_whole:
                with step.writing() as (db, _):
                    merge.versions.start_from(db, before[history])
            merge.versions.finish(scratch / history)


def _last_load(stage: Stage, history: History, delivery: Delivery) -> Load | None:
    if found := history.loads.get(delivery.delivery):
        return found
    manifest = stage.manifest(delivery.delivery)
    return manifest.load if manifest else None


def _stays_refused(unit: IngestionUnit, history: History, delivery: Delivery, last: Load) -> bool:
    """A doubt rests on what was stored at the time, so it is judged once.

    And a refused file that its owner has since replaced must not come back when a setting changes.
    """
    is_replaced = unit.source.type == "files" and history.is_replaced(delivery)
    return last.is_doubted or (last.error is not None and is_replaced)


def _retry_blocked(
    step: Step[IngestionUnit], stage: Stage, work: TableLoad, merge: Merge, correction: Delivery
) -> None:
    """A corrected file may have let go of a value that a row of another file was rejected for."""
    if not (blocked := merge.blocked()):
        return
    so_far = (each for each in work.history.deliveries if each.delivery <= correction.delivery)
    for delivery in {each.path: each for each in so_far}.values():
        is_waiting = delivery.delivery in blocked and delivery != correction
        is_read = is_waiting and not _read_delivery(step, stage, work, delivery, merge).refusal
        if is_read and not (found := merge.apply(delivery)).error:
            work.loads[delivery.delivery] = found


def _require_no_loss(unit: IngestionUnit, work: TableLoad, earlier: dict[int, Load | None]) -> None:
    """Of the deliveries that had rows, those of which a later one has left nothing may be refused now."""
    lasting: dict[object, Delivery] = {}
    for delivery in work.deliveries:
        last = earlier[delivery.delivery]
        if (last and last.valid_count) or delivery.kind == "vacated":
            replaces = {"upsert": delivery.delivery, "replace_file": delivery.path, "replace": None}[work.table.apply]
            lasting[replaces] = delivery
    for delivery in lasting.values():
        if error := work.loads[delivery.delivery].error:
            raise DataError(f"{unit.path} now refuses a file that it loaded, whose rows would be lost. {error}")


def _read_delivery(step: Step[IngestionUnit], stage: Stage, work: TableLoad, delivery: Delivery, merge: Merge) -> _Read:
    unit, table, merge.erased_count = step.unit, work.table, 0
    if delivery.kind == "vacated":
        merge.read(delivery, [])
        return _Read()
    if delivery.kind == "too_large":
        limit = size_limit(unit.source, delivery.path)
        return _Read(f"it is over {limit} MB. Split it, or raise max_file_megabytes in {unit.path}.")
    if table.apply == "replace_file" and len(delivery.path.encode()) > MAX_KEY_LENGTH:
        return _Read(f"its path is over {MAX_KEY_LENGTH} bytes long. Shorten it.")
    screen = import_function(step.project.root, table.screen) if table.screen else None
    correct = import_function(step.project.root, table.correct) if table.correct else None
    sieve = Sieve(work.erased)
    with staged.open_staged(stage, delivery, prefers_copy=bool(work.erased)) as file:
        try:
            with file.rows(screen) as reading:
                merge.read(delivery, sieve.others(reading.batches))
            corrected: Corrected = correct(merge.all_rows(), reading.layout) if correct else Corrected()
        except AmbiguityError as error:
            return _Read(f"{_as_shown(table, str(error))} Set {error.setting} in {unit.path}.")
        except DataError as error:
            return _Read(_as_shown(table, str(error)))
        except (ValueError, OverflowError) as error:  # or one odd file would stop every other, for good
            return _Read(
                f"it cannot be read: {type(error).__name__ if table.has_personal else ascii(str(error))[1:-1]}"
            )
    merge.erased_count = reading.settled[0].erased_count + len(sieve.lines)
    if sieve.lines:
        with step.writing() as (db, release):
            sharing = delivery_log.as_of(db, release).with_bytes(delivery.checksum)
        staged.cut_out(stage, delivery, sieve.lines, sharing)
    elif file.is_copy:
        stage.folder.delete(stage.object_path(delivery))  # the same bytes may have come again
    work.undeclared |= dict.fromkeys(_undeclared(table, reading), delivery.path)
    if corrected.rows is not None:
        merge.read(delivery, corrected.rows.to_batches())
    return _Read(reading=reading, doubt=corrected.doubt)


def _undeclared(table: SourceTable, reading: Reading) -> list[str]:
    """A row may have slipped into the header, and a JSON object may have people for its keys."""
    if not table.has_personal:
        return list(reading.undeclared)
    return [name if _PLAIN_NAME.fullmatch(name) else HIDDEN for name in reading.undeclared]


def _as_shown(table: SourceTable, refusal: str) -> str:
    return without_quotes(refusal, table.columns) if table.has_personal else refusal


def _evidence_against(review: Any, merge: Merge) -> str | None:
    if review and (found := review(merge.valid_rows(getattr(review, "columns", None)))):
        return str(found)
    return merge.mass_removal()


def _erasure(
    step: Step[IngestionUnit], work: TableLoad, before: dict[str, TableState], merge: Merge, read: _Read
) -> str | None:
    stored = before.get(f"bronze.{work.name}")
    if not stored or not read.reading:
        return None
    if not (gone := doubts.suspect_columns(step.unit, work.table, read.reading, merge.counts()[0])):
        return None
    with step.writing() as (db, _):
        return doubts.erasure(db, stored, gone)


def _store(db: Transaction, release: Release, work: TableLoad, before: dict[str, TableState], scratch: Path) -> str:
    table, fingerprint = work.table, work.fingerprint
    quarantine, bronze = f"quarantine.{work.name}", f"bronze.{work.name}"
    rejects = Target(quarantine, release.release, QUARANTINE, QUARANTINE_KEY, fingerprint, before.get(quarantine))
    states.record(db, release.unit, tables.store_difference(db, rejects, _uploaded(db, rejects, scratch)))

    target = Target(bronze, release.release, table.types(), table.stored_key, fingerprint, before.get(bronze))
    new = _uploaded(db, target, scratch)
    is_complete = work.is_whole or table.apply == "replace_file" or (table.apply == "replace" and bool(work.applied))
    within: tables.Condition = tables.every_row
    if not is_complete:
        within = tables.near_rows(db, target, new)
        kept = [name for name, each in table.columns.items() if each.keeps_value]
        tables.fill_from_stored(db, before[bronze], new, kept, within)
    elif table.apply == "replace_file" and not work.is_whole:
        files = db.scratch_table({"path": "text"})
        db.insert_arrow(files, {"path": "text"}, pa.table({"path": pa.array(work.applied, pa.string())}).to_reader())
        within = f"{{}}._file in (select path from {quote_table(files)})".format
    # A row that comes again unchanged keeps the file it first came in, and wakes nothing.
    state = tables.store_difference(db, target, new, within=within, is_complete=is_complete, uncompared=PROVENANCE)
    stored = [state, _store_history(db, release, work, before, scratch)] if table.keep_history else [state]
    for each in stored:
        states.record(db, release.unit, each)
    return "; ".join(f"{each.name}: {each.summary()}" for each in stored)


def _store_history(
    db: Transaction, release: Release, work: TableLoad, before: dict[str, TableState], scratch: Path
) -> TableState:
    table, name = work.table, f"bronze.{history_name(work.name)}"
    target = Target(
        name, release.release, table.types() | VALIDITY, table.history_key, work.fingerprint, before.get(name)
    )
    return tables.store_difference(db, target, _uploaded(db, target, scratch), is_complete=work.is_whole)


def _uploaded(db: Transaction, target: Target, scratch: Path) -> str:
    """Returns the table that has the rows which were read for it."""
    table, schema = db.scratch_table(target.columns), arrow_schema(target.columns)
    with pq.ParquetFile(scratch / target.name, pre_buffer=False) as file:
        rows = pa.RecordBatchReader.from_batches(schema, (each.cast(schema) for each in file.iter_batches(20_000)))
        db.insert_arrow(table, target.columns, rows)
    return table
