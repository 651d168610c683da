"""Only one try of one run may write to an open release. Each write proves that in its own transaction."""

from dataclasses import dataclass

from headwater.errors import OwnershipError
from headwater.project.units import Unit
from headwater.releases import ledger
from headwater.releases.ledger import Release
from headwater.warehouse.engine import Statements, in_batches, insert_row, placeholders


@dataclass(frozen=True)
class Attempt:
    unit: str
    task: str
    run_id: str
    try_number: int


def require_open(db: Statements, unit: str, run_id: str) -> Release:
    release = ledger.uncommitted(db, unit)
    if release and release.run_id == run_id:
        return release
    if own := ledger.of_run(db, unit, run_id):
        raise OwnershipError(
            f"release {own.release} of {unit} is committed, and one task cannot change it. Rerun the whole DAG."
        )
    if release:
        holder = f"another run has taken over, '{release.run_id}', and does its work too."
    else:
        holder = "none is open. Either another run has taken over and finished, or the whole DAG must be rerun."
    raise OwnershipError(f"run '{run_id}' does not own a release of {unit}: {holder}")


def require_ready(db: Statements, release: Release, unit: Unit, task: str) -> int | None:
    """For every task after the first. Returns its last try, if it has had one."""
    if release.code_hash != unit.code_hash:
        raise OwnershipError(f"the code of {unit.name} changed during this run. Rerun the whole DAG.")
    if release.publish_id and task != unit.last_task:
        raise OwnershipError(f"release {release.release} of {unit.name} may be published already. Rerun the whole DAG.")
    awaited = set(filter(release.has_work_for, unit.tasks[task])) - {unit.first_task}
    sql = "select task, try_number, finished_at from ledger.steps where unit = ? and release = ? and task in"
    steps = []
    for some in in_batches([task, *awaited]):
        steps += db.rows(f"{sql} ({placeholders(some)})", release.unit, release.release, *some)
    if unfinished := awaited - {name for name, _, finished_at in steps if finished_at}:
        raise OwnershipError(f"{task} cannot run, because {', '.join(sorted(unfinished))} has not passed.")
    return next((int(number) for name, number, _ in steps if name == task), None)


def next_try(task: str, try_number: int | None, recorded: int | None) -> int:
    """Airflow numbers its tries. Without it, a try takes the next number."""
    recorded = recorded or 0
    if try_number is not None and try_number < recorded:
        raise OwnershipError(f"try {try_number} of {task} was replaced by try {recorded}.")
    return recorded + 1 if try_number is None else try_number


def claim(db: Statements, release: Release, unit: Unit, attempt: Attempt, *, was_tried: bool) -> None:
    """Takes a task over from its earlier tries. What ran after it no longer counts as done."""
    sql = "delete from ledger.steps where unit = ? and release = ? and task in"
    for some in in_batches([attempt.task, *unit.tasks_after(attempt.task)] if was_tried else []):
        db.execute(f"{sql} ({placeholders(some)})", release.unit, release.release, *some)
    insert_row(
        db,
        "ledger.steps",
        unit=release.unit,
        release=release.release,
        task=attempt.task,
        try_number=attempt.try_number,
        started_at=ledger.now(),
    )


def revoke(db: Statements, attempt: Attempt) -> None:
    """For a try that was stopped, but whose job may go on or has yet to start. The next try can claim the task."""
    release = ledger.uncommitted(db, attempt.unit)
    if not release or release.run_id != attempt.run_id or attempt.task in ledger.finished_tasks(db, release):
        return
    if (recorded_try(db, release, attempt.task) or 0) <= attempt.try_number:
        place = {"unit": release.unit, "release": release.release, "task": attempt.task}
        db.execute("delete from ledger.steps where unit = ? and release = ? and task = ?", *place.values())
        insert_row(db, "ledger.steps", **place, try_number=attempt.try_number + 1, started_at=ledger.now())


def verify(db: Statements, attempt: Attempt) -> Release:
    release = require_open(db, attempt.unit, attempt.run_id)
    if (recorded_try(db, release, attempt.task) or 0) != attempt.try_number:
        raise OwnershipError(f"try {attempt.try_number} of {attempt.task} was replaced, and may not write.")
    return release


def recorded_try(db: Statements, release: Release, task: str) -> int | None:
    sql = "select try_number from ledger.steps where unit = ? and release = ? and task = ?"
    rows = db.rows(sql, release.unit, release.release, task)
    return int(rows[0][0]) if rows else None
