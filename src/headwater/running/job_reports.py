"""A job's output does not reach the Airflow worker, so what came of each task travels through the ledger."""

from dataclasses import dataclass, field

import msgspec

from headwater.errors import (
    ActionError,
    HeadwaterError,
    NeedlessAction,
    OwnershipError,
    TerminalError,
    TransientError,
    describe,
)
from headwater.migrations.upgrading import prepare
from headwater.project.units import Unit
from headwater.releases import fencing, ledger
from headwater.releases.step import Outcome, Step
from headwater.warehouse.engine import Statements, insert_row

_ERRORS = {
    "needless": NeedlessAction,
    "action": ActionError,
    "ownership": OwnershipError,
    "terminal": TerminalError,
    "passing": TransientError,
}
_AHEAD = 0
"""In place of a try's number, for a task that Airflow has yet to start."""
_OF_TASK = "from ledger.reports where unit = ? and task = ? and run_key = ? and try_number"


@dataclass(frozen=True)
class Ahead:
    """Of a task that was run by the job of an earlier one."""

    after: str
    release_id: str
    seconds: float


@dataclass(frozen=True)
class JobReport:
    outcome: Outcome | None = None
    error: str = ""
    kind: str = "passing"
    logged: list[tuple[int, str]] = field(default_factory=list)
    """The level and text of what the step logged."""
    ahead: Ahead | None = None

    @property
    def result(self) -> Outcome | HeadwaterError:
        return self.outcome or _ERRORS[self.kind](self.error)


def report_of(result: Outcome | Exception, logged: list[tuple[int, str]]) -> JobReport:
    if isinstance(result, Outcome):
        return JobReport(result, logged=logged)
    kind = next((name for name, each in _ERRORS.items() if isinstance(result, each)), "passing")
    return JobReport(None, describe(result), kind, logged)


def leave(step: Step[Unit], report: JobReport) -> None:
    place = _place(step, _AHEAD if report.ahead else step.attempt.try_number)
    with step.warehouse.transaction() as db:
        prepare(db, step.project, step.services)
        db.execute(f"delete {_OF_TASK} = ?", *place.values())
        insert_row(db, "ledger.reports", **place, report=msgspec.json.encode(report).decode())


def take_own(step: Step[Unit]) -> JobReport | None:
    """Of the job that this try started. None if that died before it could leave one."""
    with step.warehouse.transaction() as db:
        return _take(db, step, step.attempt.try_number)


def take_ahead(step: Step[Unit]) -> JobReport | None:
    """None if no job has run the task ahead, or if what it did has since been taken back."""
    with step.warehouse.transaction() as db:
        prepare(db, step.project, step.services)
        if not (report := _take(db, step, _AHEAD)) or not report.ahead:
            return None
        release, tries = ledger.uncommitted_with_tries(db, step.unit.name, [step.task])
    if not release or release.release_id != report.ahead.release_id:
        return None
    is_finished = step.task in tries and tries[step.task].is_finished
    return report if is_finished == (report.outcome is not None) else None


def stop(db: Statements, step: Step[Unit]) -> None:
    """Refuses the writes of the job that this try has started, which may be past its own task by now."""
    fencing.revoke(db, step.attempt)
    insert_row(db, "ledger.reports", **_place_of_stop(step), report="")


def was_stopped(step: Step[Unit]) -> bool:
    with step.warehouse.transaction() as db:
        return bool(db.rows(f"select 1 {_OF_TASK} = ?", *_place_of_stop(step).values()))


def _place_of_stop(step: Step[Unit]) -> dict[str, object]:
    return _place(step, _AHEAD) | {"task": f"stop of {step.task} {step.attempt.try_number}"}


def forget_other_runs(db: Statements, step: Step[Unit]) -> None:
    """What was run ahead for a run that has lost its release is never asked for."""
    sql = "delete from ledger.reports where unit = ? and run_key <> ? and try_number = ?"
    db.execute(sql, step.unit.name, ledger.run_key(step.run.id), _AHEAD)


def _take(db: Statements, step: Step[Unit], try_number: int) -> JobReport | None:
    place = _place(step, try_number).values()
    rows = db.rows(f"select report {_OF_TASK} = ?", *place)
    db.execute(f"delete {_OF_TASK} <= ?", *place)
    return msgspec.json.decode(rows[0][0], type=JobReport) if rows else None


def _place(step: Step[Unit], try_number: int) -> dict[str, object]:
    key = ledger.run_key(step.run.id)
    return {"unit": step.unit.name, "task": step.task, "run_key": key, "try_number": try_number}
