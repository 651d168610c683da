"""The task `fetch`: gets what is new into the stage and the log, and opens a release if there is reason to."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module

from headwater import clock
from headwater.errors import ActionError, InterruptedWork, count, first_few
from headwater.ingest import accepted_rows, backfilling, delivery_log, doubts
from headwater.ingest.fetchers import files
from headwater.ingest.fetchers.fetch import Fetch, SourceReader
from headwater.ingest.fetchers.files import Gathered
from headwater.ingest.personal.new_marks import note_new_marks
from headwater.ingest.stage import comparisons, log_sync, lost_deliveries, renamed_tables
from headwater.ingest.stage.manifests import Stage, open_stage
from headwater.ingest.staleness import plan
from headwater.ledger.deliveries import LOADED_KINDS, Delivery
from headwater.ledger.intent import Accept, Build, Intent, Replay, Resume, Rollback, Withdraw
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.erasures import Erasure
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.project.units import IngestionUnit
from headwater.releases.lifecycle import Opening, Started, open_release, starting, take_action
from headwater.releases.plans import extents
from headwater.releases.plans.extents import Extent, LogHead
from headwater.releases.shared_tasks import open_rollback
from headwater.releases.step import Outcome, Step, idle
from headwater.stores.folders import Folder
from headwater.temporary import temporary_folder

_NOTHING = Gathered([], frozenset(), {})


def fetch(db: WarehouseTransaction, step: Step[IngestionUnit], intent: Intent) -> Started:
    if step.unit.source.type != "files":  # of those, a worker can see by itself that none is new
        step.needs_compute()
    stage = open_stage(step.services, step.unit)
    head = log_sync.catch_up(db.ledger, stage)
    renamed_tables.inherit(
        db.ledger, stage, is_dry_run=step.run.is_dry_run, is_in_branch=step.services.branch is not None
    )
    if not step.run.is_dry_run:
        note_new_marks(db.ledger, step.project, step.unit)
    head = lost_deliveries.mend(db.ledger, stage, head, _inbox(step))
    if isinstance(intent, Accept) and intent.doubt and intent.delivery is None:
        return _accept_rows(db, step, intent, stage, head)
    if isinstance(intent, Accept):
        return _accept(db, step, intent, stage, head)
    if isinstance(intent, Withdraw):
        return _withdraw(db, step, intent, stage, head)
    rest = partial(_fetch_and_open, step, intent, stage, head, db.ledger.erasures.every_one())
    return _without_fetching(db, step, intent, head) or rest


def _fetch_and_open(
    step: Step[IngestionUnit], intent: Intent, stage: Stage, head: LogHead, erased: list[Erasure]
) -> Outcome:
    with temporary_folder() as scratch:
        fetching = Fetch(step, stage, _reader(step, head), intent, scratch)
        if fetching.backfill:
            backfilling.require_possible(fetching, is_left_out=_is_left_out(step))
            if step.run.is_dry_run:
                return Outcome(f"would {backfilling.describe(fetching)}", is_skipped=True)
        gathered = _gather(fetching) if _fetches(step, intent) else _NOTHING

    with starting(step, intent) as db:
        if db.ledger.erasures.every_one() != erased:
            raise InterruptedWork("an erasure during this fetch may have deleted what it has kept.")
        head, new = _log(db, stage, head, gathered)
        if fetching.comparisons and head.through:
            comparisons.note(stage.folder, step.unit.name, fetching.comparisons)
        if fetching.is_full_refresh and step.unit.source.type == "files":
            renamed_tables.apply_as_declared_today(
                db.ledger, stage, list(filter(fetching.takes_part, step.unit.source.tables))
            )
        return _open(db, step, intent, head, new)


def _accept(
    db: WarehouseTransaction, step: Step[IngestionUnit], intent: Accept, stage: Stage, head: LogHead
) -> Outcome:
    accepted = doubts.accept(db, db.ledger.deliveries(step.unit.name, head.withdrawn_numbers), step.unit, intent)
    new = [each for each in accepted if each.kind in LOADED_KINDS]
    if step.run.is_dry_run:
        return Outcome(f"would load {_listed(new)}" if new else "would let the old values stay", is_skipped=True)
    outcome = _open(db, step, intent, log_sync.append(db.ledger, stage, head, accepted), new)
    return idle("the old values stay") if outcome.is_idle and not new else outcome


def _accept_rows(
    db: WarehouseTransaction, step: Step[IngestionUnit], intent: Accept, stage: Stage, head: LogHead
) -> Outcome:
    if (unfinished := db.ledger.releases.uncommitted(step.unit.name)) and unfinished.intent == intent:
        return _open(db, step, intent, head, [])  # an earlier try has logged them
    waiting, keys = accepted_rows.find(db, step.project, step.unit, intent.doubt or "")
    if step.run.is_dry_run:
        return Outcome(f"would accept {', '.join(map(accepted_rows.name_of, keys))}", is_skipped=True)
    step.needs_compute()
    # A function's next fetch goes on from the cursor of the last delivery.
    cursor = db.ledger.deliveries(step.unit.name, head.withdrawn_numbers).shared_cursor()
    with temporary_folder() as scratch:
        fetching = Fetch(step, stage, _reader(step, head), intent, scratch)
        delivery = fetching.delivery(waiting.table, fetching.write_rows(waiting.table, waiting.key, [keys]), cursor)
    new = [replace(delivery, path=f"accepted/{head.through + 1}.parquet", accepted_by=intent.by)]
    return _open(db, step, intent, log_sync.append(db.ledger, stage, head, new), new)


def _withdraw(
    db: WarehouseTransaction, step: Step[IngestionUnit], intent: Withdraw, stage: Stage, head: LogHead
) -> Outcome:
    # An earlier try may have withdrawn it already, so this goes by what the last release has left out.
    waiting = delivery_to_withdraw(db.ledger, step.unit.name, intent)
    if step.run.is_dry_run:
        return Outcome(f"would go on without {_listed([waiting])}", is_skipped=True)
    return _open(db, step, intent, log_sync.withdraw(stage, head, head.withdrawn_numbers | {waiting.delivery}), [])


def delivery_to_withdraw(ledger: Ledger, unit: str, intent: Withdraw) -> Delivery:
    """Raises ActionError unless the delivery waits to be loaded."""
    waiting = {each.delivery: each for each in delivery_log.as_released(ledger, unit).waiting()}
    if intent.delivery in waiting:
        return waiting[intent.delivery]
    lacks = "withdrawing needs `delivery`" if intent.delivery is None else f"delivery {intent.delivery} does not wait"
    listed = first_few([f"{number} ({each.path})" for number, each in waiting.items()], 10)
    raise ActionError(f"{lacks}. Waiting to be loaded in {unit}: {listed or 'none'}.")


def start_rollback(db: WarehouseTransaction, step: Step[IngestionUnit], intent: Rollback) -> Outcome:
    """Withdraws every delivery after the release, and restores those that had not been withdrawn then."""
    stage = open_stage(step.services, step.unit)
    head = log_sync.catch_up(db.ledger, stage)
    target = extents.of_release(db.ledger, db.ledger.releases.require_kept(step.unit.name, intent.to_release))
    withdrawn = target.withdrawn_numbers.union(range(target.through + 1, head.through + 1))
    notes = _changes_of_withdrawal(db.ledger, step.unit, withdrawn)
    outcome = open_rollback(db, step, intent, tasks=[], notes=notes, result=head.withdrawing(withdrawn))
    if not step.run.is_dry_run:
        log_sync.withdraw(stage, head, withdrawn)
    return outcome


def _reader(step: Step[IngestionUnit], head: LogHead) -> SourceReader:
    return SourceReader(step.services, step.unit, head, step.warehouse.transaction, step.warehouse.engine.left_free)


def _inbox(step: Step[IngestionUnit]) -> Folder | None:
    source = step.unit.source
    return step.services.folder(step.services.profile.folders[source.folder]) if source.type == "files" else None


def _is_left_out(step: Step[IngestionUnit]) -> bool:
    return step.unit.source.is_remote and step.run.is_offline


def _fetches(step: Step[IngestionUnit], intent: Intent) -> bool:
    is_from_stage = isinstance(intent, Replay) and not (intent.also_fetches or intent.is_full_refresh)
    return not is_from_stage and not _is_left_out(step)


def _without_fetching(
    db: WarehouseTransaction, step: Step[IngestionUnit], intent: Intent, head: LogHead
) -> Outcome | None:
    if isinstance(intent, Replay) and intent.is_full_refresh:
        return _instead_of_refreshing(step, intent)
    if step.run.is_dry_run and isinstance(intent, Resume | Replay):
        log = db.ledger.deliveries(step.unit.name, head.withdrawn_numbers)
        first = log.first_of_last_days(clock.now(), intent.days if isinstance(intent, Replay) else None)
        again = f"load again from the stage {_listed(log.history(first).deliveries)}"
        if isinstance(intent, Replay):
            return Outcome(f"would {again}", is_skipped=True)
        return Outcome("\n    ".join([f"would fetch, and {again}", *_news_in_inbox(db, step, head)]), is_skipped=True)
    if step.run.is_dry_run and isinstance(intent, Build):
        return Outcome(
            "would fetch, and load what is new. `headwater preview` shows what that changes", is_skipped=True
        )
    if isinstance(intent, Replay) and not head.through and not head.was_released:
        return Outcome("the stage has nothing of it", is_skipped=True)
    if isinstance(intent, Build) and not head.through and _is_left_out(step):
        return Outcome("left out, because it needs a network", is_skipped=True)
    return None


def _news_in_inbox(db: WarehouseTransaction, step: Step[IngestionUnit], head: LogHead) -> Iterator[str]:
    """Says which files a fetch would load, and which it would leave out."""
    if step.unit.source.type != "files":
        return
    reader = SourceReader.within(db, step.services, step.unit, head)
    arrivals = files.look(reader, before_reading=step.needs_compute).arrivals
    for verdict, title in (("new", "new or corrected, and to be loaded"), ("withdrawn", "withdrawn, and left out")):
        if paths := [each.file.place[1] for each in arrivals if each.verdict == verdict]:
            yield f"{title}: {first_few(paths, 10)}"


def _instead_of_refreshing(step: Step[IngestionUnit], intent: Replay) -> Outcome | None:
    if _is_left_out(step):
        raise ActionError(f"{step.unit.name} needs a network, so it cannot be refreshed offline.")
    names = ", ".join(f"bronze.{name}" for name in ([intent.table] if intent.table else step.unit.source.tables))
    is_of_files = step.unit.source.type == "files"
    what = (
        f"apply all files of {names} as they are declared today" if is_of_files else f"fetch anew, and replace {names}"
    )
    return Outcome(f"would {what}", is_skipped=True) if step.run.is_dry_run else None


def _gather(fetching: Fetch) -> Gathered:
    if fetching.source.type == "files":
        return files.gather(fetching)
    fetcher = import_module(f"headwater.ingest.fetchers.{fetching.source.type}")
    with fetching.reader.left_free():
        return replace(_NOTHING, deliveries=list(fetcher.deliveries(fetching)))


def _log(
    db: WarehouseTransaction, stage: Stage, head_before: LogHead, gathered: Gathered
) -> tuple[LogHead, list[Delivery]]:
    """Returns the log's end, and what is new to load. Another run may have logged some of it during this fetch."""
    head = log_sync.catch_up(db.ledger, stage)
    if head.revision != head_before.revision:
        raise InterruptedWork(f"deliveries of {stage.unit.name} were withdrawn or restored during this fetch.")
    new = gathered.deliveries
    if new and head.through > head_before.through:
        if any(each.scope == "difference" for each in new):
            raise InterruptedWork(f"another run has fetched {stage.unit.name} since this one compared it.")
        log = db.ledger.deliveries(stage.unit.name, head.withdrawn_numbers)
        meanwhile = set(map(_what_it_says, log.history(since=head_before.through + 1).received))
        new = [each for each in new if _what_it_says(each) not in meanwhile]
    head = log_sync.append(db.ledger, stage, head, new)
    head = log_sync.withdraw(stage, head, head.withdrawn_numbers - gathered.restored)
    db.ledger.inbox.write(stage.unit.name, gathered.notes)
    return head, [each for each in new if each.kind in LOADED_KINDS]


def _what_it_says(delivery: Delivery) -> tuple[object, ...]:
    return delivery.place, delivery.kind, delivery.checksum, delivery.file_checksum, delivery.accepted_by


def _open(
    db: WarehouseTransaction, step: Step[IngestionUnit], intent: Intent, head: LogHead, new: list[Delivery]
) -> Outcome:
    unit = step.unit
    is_asked_for = isinstance(intent, Resume | Replay)
    is_stale = bool(new) or plan(db.ledger, step.project, step.services, unit).reason is not None
    if not (is_asked_for or is_stale or db.ledger.releases.uncommitted(unit.name)):
        take_action(db.ledger, step, intent)
        return idle("nothing new")
    newly_withdrawn = head.withdrawn_numbers - delivery_log.as_released(db.ledger, unit.name).withdrawn
    opening = Opening(
        count(len(new), "new delivery", "new deliveries"),
        result=Extent(head.through, head.withdrawn, head.revision),
        withdraws_rows=bool(newly_withdrawn) or unit.name in db.ledger.erasures.unfinished(),
    )
    return open_release(db, step, intent, opening)


def _changes_of_withdrawal(ledger: Ledger, unit: IngestionUnit, withdrawn: frozenset[int]) -> list[str]:
    log = delivery_log.as_released(ledger, unit.name)
    notes = []
    for verb, numbers in (("withdraws", withdrawn - log.withdrawn), ("restores", log.withdrawn - withdrawn)):
        entries = log.history(since=min(numbers)).received if numbers else []
        if deliveries := [each for each in entries if each.delivery in numbers and each.kind in LOADED_KINDS]:
            notes.append(f"{verb} {_listed(deliveries)}")
    return notes


def _listed(some: list[Delivery]) -> str:
    times = Counter(each.path for each in some)
    paths = [path if number == 1 else f"{path} ({number} versions)" for path, number in times.items()]
    named = f": {first_few(paths, 10)}" if paths else ""
    return count(len(some), "delivery", "deliveries") + named
