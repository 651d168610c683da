"""The life of a release, the same for every kind of unit: reconcile, resolve, open, work, commit, announce."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, Generic, TypeVar
from uuid import uuid4

from headwater import clock
from headwater.errors import DataError, HeadwaterError, InterruptedWork, OwnershipError
from headwater.ledger.intent import Build, Intent, Replay, Resume, Rollback
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Pins, Release
from headwater.ledger.records.tasks import Try
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.privacy.messages import own_words
from headwater.project.loading import Project
from headwater.project.units import Unit
from headwater.releases import applying, fencing, open_tables, owed_tasks
from headwater.releases.code import edits, kept_sql
from headwater.releases.fencing import Attempt, TaskClaim
from headwater.releases.plans import dependents
from headwater.releases.plans.staleness import Plan
from headwater.releases.resolving import Declined, is_remembered_in_stage, resolve
from headwater.releases.stage_notes import actions, past_inputs, stage_claim
from headwater.releases.step import Conclusion, Outcome, Step, idle, unchanged
from headwater.stores.profile import Services

U = TypeVar("U", bound=Unit)
Task = Callable[[Step[U]], Outcome]
Started = Outcome | Callable[[], Outcome]
"""Or the rest of a first task, which is too slow for a transaction."""


@dataclass(frozen=True)
class Work:
    """What came of a model's task."""

    outcome: Outcome | HeadwaterError
    """An error is raised after the commit, which keeps what it is about."""
    result: object = None


BuildModel = Callable[[WarehouseTransaction, Step[U], Release], Work]


class StartOver(Exception):
    """Rolls a model's transaction back, and has its task begin again with what it has put in `Step.learned`."""

    def __init__(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        self.meanwhile = meanwhile
        """Slow work, which is done between the two transactions."""


@dataclass(frozen=True)
class Procedure(Generic[U]):
    """The tasks of a run, for one intent or several."""

    start: Callable[[WarehouseTransaction, Step[U], Any], Started]
    """Is given the intent, and opens a release or is skipped."""
    commit: Task[U]
    between: Mapping[str, Task[U]] = field(default_factory=dict)
    build_model: BuildModel[U] | None = None
    """Runs each other task, which builds models. Such a task is one transaction, together with its claim."""


@dataclass(frozen=True)
class UnitKind(Generic[U]):
    """All that a kind of unit supplies. None of its tasks asks which intent it serves."""

    plan: Callable[[Ledger, Project, Services, U], Plan]
    build: Procedure[U]
    rollback: Procedure[U]
    reconcile: Callable[[WarehouseTransaction, Step[U]], None] = lambda db, step: None
    """Settles what a dead run did outside the warehouse."""
    announce: Callable[[Step[U]], None] = lambda step: None
    """Tells the outside of what is committed. It can be repeated."""

    def procedure_for(self, intent: Intent) -> Procedure[U]:
        return self.rollback if isinstance(intent, Rollback) else self.build


@dataclass(frozen=True)
class Opening:
    """What a first task has found out about the release that it opens."""

    reason: str
    fingerprint: str = ""
    pins: Pins = field(default_factory=dict)
    tasks: list[str] | None = None
    """Those between the first and the last that have work to do. None is all."""
    carried: list[str] = field(default_factory=list)
    """The tables that stay as they are."""
    result: object = None
    withdraws_rows: bool = False
    day: date | None = None


def run_task(step: Step[U], kind: UnitKind[U]) -> Outcome:
    if step.task == step.unit.first_task:
        return _run_first_task(step, kind)
    if step.unit.is_side_branch(step.task):
        return kind.build.between[step.task](step)
    if step.task == step.unit.last_task:
        return _run_last_task(step, kind)
    while True:
        try:
            return _run_task_between(step, kind)
        except StartOver as request:
            with step.warehouse.engine.left_free():
                request.meanwhile()


def _finish_applied_release(step: Step[U], kind: UnitKind[U]) -> None:
    """Readers see the tables of a run that died between its two commits, so its release is committed in its name."""
    with step.transaction() as db:
        release = db.ledger.releases.uncommitted(step.unit.name)
        if not release or not applying.was_applied(db, release):
            return
        kind.reconcile(db, step)
        last_try = fencing.recorded_try(db.ledger, Attempt(release.unit, step.unit.last_task, release.run_id, 0))
    its_run = replace(step.run, id=release.run_id, asked=Build(), is_dry_run=False)
    with suppress(OwnershipError):  # it has been committed meanwhile
        kind.procedure_for(release.intent).commit(
            replace(step, task=step.unit.last_task, run=its_run, try_number=last_try)
        )


def _run_first_task(step: Step[U], kind: UnitKind[U]) -> Outcome:
    if step.warehouse.own_ledger:
        _finish_applied_release(step, kind)
    with step.transaction() as db:
        if not step.is_prepared:
            stage_claim.claim(db.ledger, step.project, step.services)
        _require_releasable(db.ledger, step)
        actions.catch_up(db.ledger, step.project, step.services)
        kind.reconcile(db, step)
        # What those have put right is committed first, to stand whatever becomes of the start.
        begun = None if db.ledger.has_written else _start(db, step, kind)
    if begun is None:
        with step.transaction() as db:
            begun = _start(db, step, kind)
    started, has_failed = begun
    outcome = started if isinstance(started, Outcome) else started()
    if step.run.is_dry_run:
        return outcome if outcome.is_idle else _with_edits_named(step, outcome)
    if outcome.is_idle:
        kind.announce(step)
        if has_failed:
            _resolve_failures(step)
    return outcome


def _require_releasable(ledger: Ledger, step: Step[Unit]) -> None:
    """A command has asked this of all its DAGs at its start, but another checkout may have released since."""
    found = edits.Edits(ledger, step.project, step.services, step.run.may_release)
    if not found.is_unrestricted and not (isinstance(step.run.asked, Build) and ledger.holds.of_unit(step.unit)):
        found.require_allowed(found.of_units([step.unit]))


def _with_edits_named(step: Step[Unit], outcome: Outcome) -> Outcome:
    """Adds to a dry run's answer which edits the real run would release, in this DAG and downstream."""
    with step.warehouse.transaction() as db:
        found = edits.Edits(db.ledger, step.project, step.services, step.run.may_release).in_run_of([step.unit.name])
    line = f"\n    It would release the edits in: {edits.list_files(found)}"
    return replace(outcome, message=outcome.message + line) if found else outcome


def _start(db: WarehouseTransaction, step: Step[U], kind: UnitKind[U]) -> tuple[Started, bool]:
    """Returns too whether the unit has failures that a run with nothing to do would end."""
    intent = resolve(db.ledger, step.unit, step.run)
    if isinstance(intent, Declined):
        started: Started = idle(intent.reason)
    else:
        started = kind.procedure_for(intent).start(db, step, intent)
    may_be_idle = not isinstance(started, Outcome) or started.is_idle
    return started, may_be_idle and db.ledger.failures.any_to_resolve(step.unit.name)


def _resolve_failures(step: Step[Unit]) -> None:
    with step.transaction() as db:
        if not db.ledger.releases.uncommitted(step.unit.name):
            db.ledger.failures.resolve(step.unit.name)


def _run_task_between(step: Step[U], kind: UnitKind[U]) -> Outcome:
    with _unless_replaced(step), step.transaction() as db:
        release, tries = fencing.open_for(db.ledger, step.unit, step.task, step.run.id)
        if not release.has_work_for(step.task):
            return _spared(step.unit, release)
        claim, procedure = _claim(db.ledger, step, release, tries), kind.procedure_for(release.intent)
        if step.task not in procedure.between:
            assert procedure.build_model is not None
            work = procedure.build_model(db, step, release)
            fencing.record(db.ledger, claim, step.task, work.result, is_finished=isinstance(work.outcome, Outcome))
        else:
            fencing.record(db.ledger, claim, step.task)
    if step.task in procedure.between:
        return procedure.between[step.task](step)
    if isinstance(work.outcome, HeadwaterError):
        raise work.outcome
    return work.outcome


@contextmanager
def _unless_replaced(step: Step[Unit]) -> Iterator[None]:
    """A try that is stopped while it builds finds the place of its record taken, which is no fault of the data."""
    try:
        yield
    except DataError:
        with step.warehouse.transaction() as db:
            fencing.next_try(step.task, step.try_number, fencing.recorded_try(db.ledger, step.attempt))
        raise


def _run_last_task(step: Step[U], kind: UnitKind[U]) -> Outcome:
    with step.transaction() as db:
        concluded = _conclusion(db.ledger, step)
        if not concluded:
            release, tries = fencing.open_for(db.ledger, step.unit, step.task, step.run.id)
            fencing.record(db.ledger, _claim(db.ledger, step, release, tries), step.task)
            applying.decide(db, release)
        last = db.ledger.releases.newest(step.unit.name)
    outcome = concluded.outcome if concluded else kind.procedure_for(release.intent).commit(step)
    if edits.is_shared(step.services) and (concluded or not last or last.code_hash != step.unit.code_hash):
        with step.warehouse.transaction() as db:
            edits.note_if_new_code(db.ledger, step.services, step.unit.name)
    kind.announce(step)
    return outcome


def _conclusion(ledger: Ledger, step: Step[Unit]) -> Conclusion | None:
    """Returns an earlier try's conclusion, if that try has committed this run's release."""
    own = ledger.releases.of_run(step.unit.name, step.run.id)
    return ledger.tasks.result_if_any(own, step.task, Conclusion) if own and own.committed_at else None


def _claim(ledger: Ledger, step: Step[Unit], release: Release, tries: Mapping[str, Try]) -> TaskClaim:
    claim = fencing.take_over(ledger, step.unit, step.task, step.try_number, release, tries)
    step.try_number, step.was_tried = claim.try_number, claim.was_tried
    return claim


def _spared(unit: Unit, release: Release) -> Outcome:
    skips = list(filter(unit.is_side_branch, unit.tasks))
    return (
        unchanged("nothing to do in a rollback", skips)
        if isinstance(release.intent, Rollback)
        else unchanged(skips=skips)
    )


@contextmanager
def starting(step: Step[Unit], intent: Intent) -> Iterator[WarehouseTransaction]:
    """Opens another transaction for a first task that has left its first one.

    If the intent no longer holds, it starts over.
    """
    with step.transaction() as db:
        if resolve(db.ledger, step.unit, step.run) != intent:
            raise InterruptedWork(f"another run has changed what {step.unit.name} is to do.")
        yield db


def take_action(ledger: Ledger, step: Step[Unit], intent: Intent) -> None:
    """Notes that this run has made the action that it was started for, if it was."""
    if intent.action == step.run.asked.action and is_remembered_in_stage(intent):
        actions.take(ledger, step.project, step.services, step.unit, step.run.id, intent)


def open_release(db: WarehouseTransaction, step: Step[Unit], intent: Intent, opening: Opening) -> Outcome:
    """Opens the next release for this run, in place of one that a failed run left, and finishes the first task."""
    unit, last = step.unit, db.ledger.releases.newest(step.unit.name)
    is_new_code = last is None or last.code_hash != unit.code_hash or isinstance(intent, Resume)
    if is_new_code and not isinstance(intent, Rollback):
        dependents.require_unharmed(db.ledger, step.project, unit, opening.carried)
    _keep_older_pins(db.ledger, opening.pins)
    if abandoned := db.ledger.releases.uncommitted(unit.name):
        if abandoned.run_id == step.run.id:
            step.try_number = fencing.next_try(
                step.task, step.try_number, fencing.recorded_try(db.ledger, step.attempt)
            )
        open_tables.discard(db, abandoned, unit.tables)
    take_action(db.ledger, step, intent)
    is_going_back = isinstance(intent, Rollback | Resume) or opening.withdraws_rows
    release = Release(
        unit=unit.name,
        release=last.release + 1 if last else 1,
        release_id=uuid4().hex,
        run_id=step.run.id,
        cause=step.run.cause if isinstance(intent, Build) else intent.action,
        intent=intent,
        code_hash=unit.code_hash,
        fingerprint=opening.fingerprint,
        follows_rollback=is_going_back or _inputs_went_back(db.ledger, last, opening.pins),
        opened_at=clock.now(),
        tasks=opening.tasks,
        day=opening.day,
        code_origin=edits.origin_of_next_release(step.project, unit, last),
    )
    kept_sql.keep(step.services.stage, unit)
    past_inputs.note(step.services.stage, unit.name, set(opening.pins))
    db.ledger.releases.begin(release)
    db.ledger.pins.record(release, opening.pins)
    db.ledger.tables.carry_over(release, opening.carried)
    step.try_number = step.try_number or 1
    claim = TaskClaim(release, step.try_number, was_tried=False, at=release.opened_at)
    fencing.record(db.ledger, claim, step.task, opening.result, is_finished=True)
    between = (task for task in unit.tasks if task not in (unit.first_task, unit.last_task))
    spared = [task for task in between if not release.has_work_for(task) and not unit.is_side_branch(task)]
    message = f"opened release {release.release}: {opening.reason}"
    return Outcome(message, spared=dict.fromkeys(spared, _spared(unit, release)))


def _keep_older_pins(ledger: Ledger, pins: Pins) -> None:
    """An input's earlier release may be pruned until a pin on it is committed, so the input is locked until then."""
    older = [unit for unit, number in ledger.releases.newest_numbers(pins).items() if 0 < pins[unit] < number]
    were_kept = [unit for unit in older if ledger.releases.kept(unit, pins[unit])]
    ledger.lock(shared=were_kept)
    if pruned := [unit for unit in were_kept if not ledger.releases.kept(unit, pins[unit])]:
        raise InterruptedWork(f"a release of {pruned[0]} was pruned while it was being pinned.")


def _inputs_went_back(ledger: Ledger, last: Release | None, pins: Pins) -> bool:
    before = ledger.pins.of(last) if last else {}
    return any(
        ledger.releases.any_follows_rollback(unit, after=before.get(unit, number - 1), through=number)
        for unit, number in pins.items()
    )


def commit_release(db: WarehouseTransaction, unit: Unit, release: Release, conclusion: Conclusion) -> Outcome:
    applying.apply(db, release)
    db.ledger.releases.commit(release)
    db.ledger.failures.resolve(unit.name)
    match release.intent:  # these two are all that a held unit runs
        case Rollback(to_release=number):
            db.ledger.holds.mark_applied(unit, number)
        case Replay():
            db.ledger.holds.mark_applied(unit, None)
    outcome, found = conclusion.outcome, {}
    if hold := db.ledger.holds.of_unit(unit):
        found[hold.run_id] = own_words(hold.describe(unit.name))
        outcome = replace(outcome, message=f"{outcome.message}; {hold.describe(unit.name)}", is_warning=True)
    db.ledger.incidents.update(unit.name, "held", found, scope="rollback")
    if not db.borrowed:
        owed_tasks.note(db.ledger, unit, release, outcome)
    db.ledger.tasks.finish(release, unit.last_task, replace(conclusion, outcome=outcome))
    return outcome
