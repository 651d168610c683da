"""fetch → validate → release, with a branch to notify. No row goes to the stage, so `fetch` also stores them."""

from dataclasses import replace
from functools import partial

from headwater.errors import ActionError, UsageError, count
from headwater.ingest.merge.rejects import QUARANTINE_COLUMNS, QUARANTINE_KEY
from headwater.ingest.personal.keeping_erased_out import erased_values, remember_keys
from headwater.ingest.personal.new_marks import note_new_marks
from headwater.ingest.stage import log_sync
from headwater.ingest.stage.manifests import open_stage
from headwater.ingest.staleness import plan
from headwater.ingest.validate_task import Validated, notify, say_why_rejected
from headwater.ingest.warehouse_tables import progress
from headwater.ingest.warehouse_tables.mirroring import Mirror, Mirrored
from headwater.ledger.intent import Build, Intent, Replay, Resume, Rollback
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.privacy.marks import marks_of
from headwater.privacy.messages import Message, own_words
from headwater.project.spec import digest
from headwater.project.units import IngestionUnit
from headwater.releases.lifecycle import Opening, Procedure, UnitKind, open_release
from headwater.releases.personal import erasures, origins
from headwater.releases.plans import extents
from headwater.releases.plans.extents import Extent
from headwater.releases.shared_tasks import commit_rollback, commit_tables, open_rollback, other_reason
from headwater.releases.step import Outcome, Step, idle
from headwater.tables.versions import TableState, Target

SourceStep = Step[IngestionUnit]


def fetch(db: WarehouseTransaction, step: SourceStep, intent: Intent) -> Outcome:
    """Stores the changes under the next release's number, and opens that release only if there are any."""
    unit, last = step.unit, db.ledger.releases.newest(step.unit.name)
    if not isinstance(intent, Build | Replay | Resume):
        raise ActionError(f"{unit.name} has no deliveries to {intent.action}. To read all its rows again, replay it.")
    reason = plan(db.ledger, step.project, step.services, unit).reason or other_reason(db.ledger, unit, intent)
    if instead := _without_reading(db, step, intent, must_read=bool(reason)):
        return instead
    step.needs_compute()
    note_new_marks(db.ledger, step.project, unit)
    head = log_sync.catch_up(db.ledger, open_stage(step.services, unit))
    opening = Opening(
        reason or "its tables have changed",
        result=Extent(head.through, head.withdrawn, head.revision),
        withdraws_rows=unit.name in db.ledger.erasures.unfinished(),
    )
    opened = open_release(db, step, intent, opening) if reason else None  # which takes back a failed run's rows

    number = last.release if last else 0
    before = db.ledger.tables.of_release(unit.name, number)
    noted = progress.read(step.services.stage, unit.name, last)
    known = {} if intent.rebuilds else noted
    found = {name: _mirror(db, step, intent, name, number + 1, before, known.get(name)) for name in unit.source.tables}
    if any(state.is_changed for each in found.values() for state in (each.rows, each.rejects)):
        opened = opened or open_release(db, step, intent, opening)
    if opened:
        for name, each in found.items():
            _record(db, step, name, each, before)
    reached = {name: each.progress for name, each in found.items()}
    if (release := db.ledger.releases.uncommitted(unit.name) or last) and (opened or reached != noted):
        progress.write(step.services.stage, release, reached)
    if not opened:
        return idle("nothing new")
    summaries = (f"{each.rows.name}: {each.rows.summary()}" for each in found.values())
    return replace(opened, message="; ".join([opened.message, *summaries]))


def _without_reading(db: WarehouseTransaction, step: SourceStep, intent: Intent, *, must_read: bool) -> Outcome | None:
    source, has_run = step.unit.source, db.ledger.releases.newest_number(step.unit.name)
    names = [table.table or "" for table in source.tables.values()]
    if step.run.is_dry_run:
        what = "all rows of" if intent.rebuilds else "what has changed in"
        return Outcome(f"would load {what} {', '.join(names)}", is_skipped=True)
    if source.is_remote and step.run.is_offline:
        return Outcome("left out, because it needs a network", is_skipped=True)
    if step.services.branch and step.services.branch.is_preview and not must_read:
        return idle("a preview reads its tables only after an edit of the source")
    if source.optional and not has_run and not any(map(db.engine.outside_table, names)):
        return Outcome(f"the warehouse has no table {names[0]} yet", is_skipped=True)
    return None


def _mirror(
    db: WarehouseTransaction,
    step: SourceStep,
    intent: Intent,
    name: str,
    release: int,
    before: dict[str, TableState],
    last: progress.Progress | None,
) -> Mirrored:
    unit, table = step.unit, step.unit.source.tables[name]
    if not (outside := db.engine.outside_table(table.table or "")):
        raise UsageError(f"{unit.path}: the warehouse has no table {table.table}, or this login may not read it.")
    if f"bronze.{name}" not in before:
        erasures.require_none_left_behind(db.ledger, step.project, unit, name)
    target = partial(Target, release=release, fingerprint=erasures.fingerprint(db.ledger, unit, name))
    rows, rejects = f"bronze.{name}", f"quarantine.{name}"
    is_refresh = isinstance(intent, Replay) and intent.is_full_refresh and intent.table in (None, name)
    return Mirror(
        db.engine,
        unit.name,
        table,
        target(rows, columns=table.types(), key=table.key, before=before.get(rows)),
        target(rejects, columns=QUARANTINE_COLUMNS, key=QUARANTINE_KEY, before=before.get(rejects)),
        digest(unit.source.reading(name)),
        erased_values(db.ledger, stage := open_stage(step.services, unit), name),
        partial(remember_keys, stage, name),
        is_refresh,
    ).update(outside, last, compares=step.run.is_by_hand)


def _record(
    db: WarehouseTransaction, step: SourceStep, name: str, found: Mirrored, before: dict[str, TableState]
) -> None:
    marks, table = marks_of(step.project), step.unit.source.tables[name]
    of_rejects = origins.of_quarantine(origins.of_whole_rows(marks, name, table, before))
    for state, own in ((found.rows, origins.of_bronze(marks, name, table.columns)), (found.rejects, of_rejects)):
        db.ledger.tables.record(step.unit.name, replace(state, recorded_origins=own.encoded()))


def validate(step: SourceStep) -> Outcome:
    """Raises an alert for each table that has new rejects, and branches."""
    step.needs_compute()
    stage, news = open_stage(step.services, step.unit), list[str | Message]()
    with step.writing() as (db, release):
        stored = db.ledger.tables.of_release(release.unit, release.release)
        for name, table in step.unit.source.tables.items():
            rejects, found = stored[f"quarantine.{name}"], {}
            if rejects.added and (message := say_why_rejected(db.engine, rejects, table.table or "", release.release)):
                found[str(release.release)] = own_words(message)
                news.append(message)
            if found or not rejects.rows:
                db.ledger.incidents.update(release.unit, "rejects", found, scope=name)
        stage.write_head(replace(log_sync.catch_up(db.ledger, stage), was_released=True))
        db.ledger.tasks.finish(release, step.task, Validated(news))
    quarantined = sum(each.rows for name, each in stored.items() if name.startswith("quarantine."))
    return Outcome(f"{count(quarantined, 'row is', 'rows are')} quarantined", skips=() if news else ("notify",))


def start_rollback(db: WarehouseTransaction, step: SourceStep, intent: Rollback) -> Outcome:
    return open_rollback(db, step, intent, tasks=[], result=extents.as_released(db.ledger, step.unit.name))


KIND = UnitKind(
    plan,
    build=Procedure(fetch, commit_tables, {"validate": validate, "notify": notify}),
    rollback=Procedure(start_rollback, commit_rollback),
)
