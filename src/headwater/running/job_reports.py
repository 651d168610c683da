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
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.jobs import ReportPlace
from headwater.migrations.upgrading import prepare
from headwater.project.units import Unit
from headwater.releases import fencing
from headwater.releases.step import Outcome, Step

_ERRORS = {
    "needless": NeedlessAction,
    "action": ActionError,
    "ownership": OwnershipError,
    "terminal": TerminalError,
    "passing": TransientError,
}
_AHEAD = 0
"""In place of a try's number, for a task that Airflow has yet to start."""


@dataclass(frozen=True)
class Ahead:
    """The report of a task that was run by the job of an earlier one."""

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
        db.ledger.job_reports.leave(place, msgspec.json.encode(report).decode())


def take_own(step: Step[Unit]) -> JobReport | None:
    """Takes the report of the job that this try started. None if that died before it could leave one."""
    with step.warehouse.transaction() as db:
        return _take(db.ledger, step, step.attempt.try_number)


def take_ahead(step: Step[Unit]) -> JobReport | None:
    """None if no job has run the task ahead, or if what it did has since been taken back."""
    with step.warehouse.transaction() as db:
        prepare(db, step.project, step.services)
        if not (report := _take(db.ledger, step, _AHEAD)) or not report.ahead:
            return None
        release, tries = db.ledger.tasks.uncommitted_with_tries(step.unit.name, [step.task])
    if not release or release.release_id != report.ahead.release_id:
        return None
    is_finished = step.task in tries and tries[step.task].is_finished
    return report if is_finished == (report.outcome is not None) else None


def stop(ledger: Ledger, step: Step[Unit]) -> None:
    """Refuses the writes of the job that this try has started, which may be past its own task by now."""
    fencing.revoke(ledger, step.attempt)
    ledger.job_reports.leave(_place_of_stop(step), "stopped")


def was_stopped(step: Step[Unit]) -> bool:
    with step.warehouse.transaction() as db:
        return db.ledger.job_reports.read(_place_of_stop(step)) is not None


def _place_of_stop(step: Step[Unit]) -> ReportPlace:
    return _place(step, _AHEAD)._replace(task=f"stop of {step.task} {step.attempt.try_number}")


def forget_other_runs(ledger: Ledger, step: Step[Unit]) -> None:
    """What was run ahead for a run that has lost its release is never asked for."""
    ledger.job_reports.forget_other_runs(step.unit.name, step.run.id, _AHEAD)


def _take(ledger: Ledger, step: Step[Unit], try_number: int) -> JobReport | None:
    report = ledger.job_reports.take(_place(step, try_number))
    return msgspec.json.decode(report, type=JobReport) if report else None


def _place(step: Step[Unit], try_number: int) -> ReportPlace:
    return ReportPlace(step.unit.name, step.task, step.run.id, try_number)
