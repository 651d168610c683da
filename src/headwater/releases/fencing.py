"""Only one try of one run may write to an open release. Each write proves that in its own transaction."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from headwater import clock
from headwater.engines.interface import in_batches
from headwater.errors import OwnershipError
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.ledger.records.tasks import Try
from headwater.project.units import Unit


@dataclass(frozen=True)
class Attempt:
    unit: str
    task: str
    run_id: str
    try_number: int


@dataclass(frozen=True)
class TaskClaim:
    """A try's right to a task of the open release."""

    release: Release
    try_number: int
    was_tried: bool
    at: datetime


def lock_of(unit: Unit, task: str) -> str:
    return f"{unit.name}.{task}"


def require_open(ledger: Ledger, unit: str, run_id: str) -> Release:
    return _own(ledger, unit, run_id, ledger.releases.uncommitted(unit))


def _own(ledger: Ledger, unit: str, run_id: str, release: Release | None) -> Release:
    if release and release.run_id == run_id:
        return release
    if own := ledger.releases.of_run(unit, run_id):
        raise OwnershipError(
            f"release {own.release} of {unit} is committed, and one task cannot change it. Rerun the whole DAG."
        )
    if release:
        holder = f"another run has taken over, '{release.run_id}', and does its work too."
    else:
        holder = "none is open. Either another run has taken over and finished, or the whole DAG must be rerun."
    raise OwnershipError(f"run '{run_id}' does not own a release of {unit}: {holder}")


def open_for(ledger: Ledger, unit: Unit, task: str, run_id: str) -> tuple[Release, dict[str, Try]]:
    """Returns the run's open release, with the tries of the task and of those right before it."""
    release, tries = ledger.tasks.uncommitted_with_tries(unit.name, [task, *unit.tasks[task]])
    return _own(ledger, unit.name, run_id, release), tries


def take_over(
    ledger: Ledger, unit: Unit, task: str, try_number: int | None, release: Release, tries: Mapping[str, Try]
) -> TaskClaim:
    """Every task after the first takes the release over from its own earlier tries.

    What ran after it no longer counts as done.
    """
    if release.code_hash != unit.code_hash:
        raise OwnershipError(f"the code of {unit.name} changed during this run. Rerun the whole DAG.")
    if (release.publish_id or release.head_token) and task != unit.last_task:
        raise OwnershipError(f"release {release.release} of {unit.name} may be published already. Rerun the whole DAG.")
    awaited = set(filter(release.has_work_for, unit.tasks[task])) - {unit.first_task}
    if unfinished := awaited - {name for name, each in tries.items() if each.is_finished}:
        raise OwnershipError(f"{task} cannot run, because {', '.join(sorted(unfinished))} has not passed.")
    if task not in tries:
        return TaskClaim(release, try_number or 1, was_tried=False, at=clock.now())
    number = next_try(task, try_number, tries[task].number)
    ledger.tasks.forget(release, task)
    for some in in_batches(unit.tasks_after(task)):
        ledger.lock(*(lock_of(unit, each) for each in some))  # one that is under way has left no record yet
        ledger.tasks.reset(release, some)
    return TaskClaim(release, number, was_tried=True, at=clock.now())


def next_try(task: str, try_number: int | None, recorded: int) -> int:
    """Airflow numbers its tries. Without it, a try takes the next number."""
    if try_number is not None and try_number < recorded:
        raise OwnershipError(f"try {try_number} of {task} was replaced by try {recorded}.")
    return recorded + 1 if try_number is None else try_number


def record(ledger: Ledger, claim: TaskClaim, task: str, result: object = None, *, is_finished: bool = False) -> None:
    """Call it in the transaction that made the claim."""
    ledger.tasks.record_try(claim.release, task, Try(claim.try_number, is_finished), claim.at, result)


def revoke(ledger: Ledger, attempt: Attempt) -> None:
    """Shuts out a try that was stopped, but whose job may go on or has yet to start.

    The next try can claim the task.
    """
    release, last = _last_try(ledger, attempt)
    if release and release.run_id == attempt.run_id and not last.is_finished and last.number <= attempt.try_number:
        ledger.tasks.forget(release, attempt.task)
        record(ledger, TaskClaim(release, attempt.try_number + 1, was_tried=True, at=clock.now()), attempt.task)


def verify(ledger: Ledger, attempt: Attempt) -> Release:
    found, last = _last_try(ledger, attempt)
    release = _own(ledger, attempt.unit, attempt.run_id, found)
    if last.number != attempt.try_number:
        raise OwnershipError(f"try {attempt.try_number} of {attempt.task} was replaced, and may not write.")
    return release


def recorded_try(ledger: Ledger, attempt: Attempt) -> int:
    return _last_try(ledger, attempt)[1].number


def _last_try(ledger: Ledger, attempt: Attempt) -> tuple[Release | None, Try]:
    release, tries = ledger.tasks.uncommitted_with_tries(attempt.unit, [attempt.task])
    return release, tries.get(attempt.task, Try(0, is_finished=False))
