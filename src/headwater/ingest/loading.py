"""The task `load`: reads staged deliveries into the open release of bronze and quarantine."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from headwater import orders
from headwater.errors import AmbiguityError, DataError
from headwater.ingest import deliveries
from headwater.ingest.bronze import Reader
from headwater.ingest.deliveries import MOVED, TOO_LARGE, Delivery, History, Load
from headwater.ingest.fetchers.files import size_limit
from headwater.ingest.merging import QUARANTINE, QUARANTINE_KEY, Merge, merging, unique_sets
from headwater.ingest.reading.reader import read_rows
from headwater.ingest.stage import Stage
from headwater.project.accepted import accepted_checksums
from headwater.project.columns import Columns
from headwater.project.functions import import_function
from headwater.project.sources import MAX_KEY_LENGTH, PROVENANCE, SourceTable
from headwater.project.spec import digest
from headwater.project.units import IngestionUnit
from headwater.releasing import leave_to_release
from headwater.step import Outcome, Step
from headwater.warehouse import ledger, tables
from headwater.warehouse.engine import Transaction, arrow_schema, quote_table
from headwater.warehouse.ledger import Release

_MEMORY_LIMIT = "400MB"


@dataclass
class _Job:
    name: str
    table: SourceTable
    deliveries: list[Delivery]
    is_replay: bool
    """All its deliveries are read again, and replace all its rows."""
    loads: dict[int, Load] = field(default_factory=dict)
    applied: list[str] = field(default_factory=list)
    """The paths whose rows it brings."""
    undeclared: dict[str, str] = field(default_factory=dict)
    """Each column that the table does not declare, and a file that has it."""


def load(step: Step[IngestionUnit], stage: Stage) -> Outcome:
    with step.writing() as (db, release):
        if release.cause == "rollback":
            return leave_to_release(step, db, release)
        history = deliveries.history(db, release.unit, release)
        jobs = _jobs(db, step.unit, release, history)

    with TemporaryDirectory(prefix="headwater-") as folder:
        for job in jobs:
            _read(step, stage, job, history, Path(folder))
        pa.default_memory_pool().release_unused()
        with step.warehouse.frugal(_MEMORY_LIMIT), step.writing() as (db, release):
            tables.undo(db, release, tables.states(db, release.unit, release.release))
            before = tables.states(db, release.unit, release.release - 1)
            summaries = [_store(db, release, job, Path(folder)) for job in jobs]
            for name in step.unit.source.tables.keys() - {job.name for job in jobs}:
                for layer in ("bronze", "quarantine"):
                    tables.record(db, release, before[f"{layer}.{name}"].carried_to(release))
            deliveries.record_loads(db, release, [each for job in jobs for each in job.loads.values()])
            ledger.finish(db, release, step.task, {"undeclared": {job.name: job.undeclared for job in jobs}})
    return Outcome("; ".join(summaries) or "no table has new deliveries")


def _jobs(db: Transaction, unit: IngestionUnit, release: Release, history: History) -> list[_Job]:
    through, withdrawn = deliveries.extent(db, release)
    last, order = ledger.newest(db, unit.name), orders.order_of(db, release)
    again = set(history.since(release.opened_at, order.days)) if order and order.action == "replay" else set()
    is_whole = bool(order and order.action != "backfill" and not order.days)
    is_whole |= last is not None and deliveries.extent(db, last)[1] != withdrawn
    before = tables.states(db, unit.name, release.release - 1)
    jobs = []
    for name, table in unit.source.tables.items():
        state = before.get(f"bronze.{name}")
        own = [each for each in history.deliveries if each.table_name == name and each.delivery <= through]
        # Which row has a unique value depends on all that came before.
        needs_all = bool(unique_sets(table)) and not again.isdisjoint(own)
        if is_whole or needs_all or state is None or state.fingerprint != digest(table.reading()):
            jobs.append(_Job(name, table, own, is_replay=True))
        elif new := [each for each in own if each.delivery not in history.loads or each in again]:
            jobs.append(_Job(name, table, new, is_replay=False))
    return jobs


def _read(step: Step[IngestionUnit], stage: Stage, job: _Job, history: History, scratch: Path) -> None:
    unit, table, root = step.unit, job.table, step.project.root
    is_file = unit.source.type == "files"
    current, replaced = set(history.current.values()), _replaced(job, history)
    review = import_function(root, table.review)(Reader(step.project, step.warehouse)) if table.review else None
    accepted = accepted_checksums(root) if review else frozenset()
    seen = {each.path for each in history.deliveries if job.deliveries and each.delivery < job.deliveries[0].delivery}
    with merging(table, scratch, unit.source.type) as merge:
        if not job.is_replay:
            with step.writing() as (db, release):
                stored = tables.states(db, release.unit, release.release - 1)
                rejects, rows = (stored[f"{layer}.{job.name}"].relation() for layer in ("quarantine", "bronze"))
                merge.start_from(db, rejects, rows, before=job.deliveries[0].delivery)
        for delivery in job.deliveries:
            last = stage.last_load(delivery)
            # A doubt rests on what was stored at the time, so it is judged once. And a refused file that its owner
            # has since replaced must not come back when a setting changes.
            if last and (last.is_doubted or (last.error and is_file and delivery not in current)):
                found = last
            elif refusal := _read_or_refuse(step, stage, job, delivery, merge):
                found = Load(delivery.delivery, error=f"{delivery.path}: {refusal}")
            else:
                is_settled = (last and not last.error) or delivery.checksum in accepted
                found = (None if is_settled else _doubt(review, merge, delivery)) or merge.apply(delivery)
            job.loads[delivery.delivery] = found
            if table.apply == "replace_file" and delivery.path in seen and unique_sets(table):
                _retry_blocked(step, stage, job, merge, history, delivery)
            seen.add(delivery.path)
        for delivery in (each for each in job.deliveries if each not in replaced):
            if (error := job.loads[delivery.delivery].error) and history.load_of(delivery).valid_count:
                raise DataError(f"{unit.path} now refuses a file that it loaded, whose rows would be lost. {error}")
        merge.finish(scratch / f"bronze.{job.name}", scratch / f"quarantine.{job.name}")
        job.applied = list(merge.applied)


def _retry_blocked(
    step: Step[IngestionUnit], stage: Stage, job: _Job, merge: Merge, history: History, correction: Delivery
) -> None:
    """A corrected file may have let go of a value that a row of another file was rejected for."""
    if not (blocked := merge.blocked()):
        return
    so_far = (
        each for each in history.deliveries if each.table_name == job.name and each.delivery <= correction.delivery
    )
    for delivery in {each.path: each for each in so_far}.values():
        is_waiting = delivery.delivery in blocked and delivery != correction
        is_read = is_waiting and not _read_or_refuse(step, stage, job, delivery, merge)
        if is_read and not (found := merge.apply(delivery)).error:
            job.loads[delivery.delivery] = found


def _replaced(job: _Job, history: History) -> set[Delivery]:
    """The deliveries of which a later one has left nothing."""
    if job.table.apply == "upsert":
        return set()
    loaded = [each for each in job.deliveries if history.load_of(each).valid_count or each.checksum == MOVED]
    newest = {each.path if job.table.apply == "replace_file" else "": each for each in loaded}
    return set(loaded) - set(newest.values())


def _read_or_refuse(step: Step[IngestionUnit], stage: Stage, job: _Job, delivery: Delivery, merge: Merge) -> str | None:
    unit, table = step.unit, job.table
    if delivery.checksum == MOVED:
        merge.read(delivery, [])
        return None
    if delivery.checksum.startswith(TOO_LARGE):
        limit = size_limit(unit.source, delivery.path)
        return f"it is over {limit} MB. Split it, or raise max_file_megabytes in {unit.path}."
    if table.apply == "replace_file" and len(delivery.path.encode()) > MAX_KEY_LENGTH:
        return f"its path is over {MAX_KEY_LENGTH} bytes long. Shorten it."
    screen = import_function(step.project.root, table.screen) if table.screen else None
    with stage.content(delivery) as file:
        try:
            reading = read_rows(table, delivery, file, screen, is_fetched=unit.source.type != "files")
            merge.read(delivery, reading.batches)
        except AmbiguityError as error:
            return f"{error} Set {error.setting} in {unit.path}."
        except DataError as error:
            return str(error)
        except (ValueError, OverflowError) as error:  # or one odd file would stop every other, for good
            return f"it cannot be read: {ascii(str(error))[1:-1]}"
    job.undeclared |= dict.fromkeys(reading.undeclared, delivery.path)
    return None


def _doubt(review: Any, merge: Merge, delivery: Delivery) -> Load | None:
    if not review or not (doubt := review(merge.valid_rows(getattr(review, "columns", None)))):
        return None
    way_out = f"If it is right, run: headwater accept {shlex.quote(delivery.path)}"
    return Load(delivery.delivery, error=f"{delivery.path}: {doubt} {way_out}", is_doubted=True)


def _store(db: Transaction, release: Release, job: _Job, scratch: Path) -> str:
    table, fingerprint = job.table, digest(job.table.reading())
    quarantine, bronze = f"quarantine.{job.name}", f"bronze.{job.name}"
    _fill_pending(db, quarantine, QUARANTINE, scratch)
    tables.store_difference(db, release, quarantine, QUARANTINE, QUARANTINE_KEY, fingerprint)

    _fill_pending(db, bronze, table.types(), scratch)
    files = f"pending.files_{job.name}"
    is_complete = job.is_replay or table.apply == "replace_file" or (table.apply == "replace" and bool(job.applied))
    within: tables.Condition = tables.every_row
    if not is_complete:
        within = tables.near_pending(db, bronze, table.types(), table.stored_key)
        kept = [name for name, each in table.columns.items() if each.keeps_value]
        tables.fill_from_stored(db, release, bronze, kept, within)
    elif table.apply == "replace_file" and not job.is_replay:
        db.create_table(files, {"path": "text"})
        db.insert_arrow(files, {"path": "text"}, pa.table({"path": pa.array(job.applied, pa.string())}).to_reader())
        within = f"{{}}._file in (select path from {quote_table(files)})".format
    # A row that comes again unchanged keeps the file it first came in, and wakes nothing.
    state = tables.store_difference(
        db,
        release,
        bronze,
        table.types(),
        table.stored_key,
        fingerprint,
        within=within,
        is_complete=is_complete,
        uncompared=PROVENANCE,
    )
    db.execute(f"drop table if exists {quote_table(files)}")
    return f"{state.name}: {state.summary()}"


def _fill_pending(db: Transaction, name: str, columns: Columns, scratch: Path) -> None:
    db.create_table(tables.pending_name(name), columns)
    with pq.ParquetFile(scratch / name, pre_buffer=False) as file:
        schema = arrow_schema(columns)
        rows = pa.RecordBatchReader.from_batches(schema, (each.cast(schema) for each in file.iter_batches(20_000)))
        db.insert_arrow(tables.pending_name(name), columns, rows)
