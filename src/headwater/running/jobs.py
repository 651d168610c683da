"""What a job, on Cloud Run or in a pod, does for an Airflow worker.

A container takes about a minute to start. So a job runs the task that it was started for, and then goes on with the
DAG's other tasks as they become ready, side by side. It never takes the last one, and so commits only when asked to.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import replace

from headwater.errors import HeadwaterError, OwnershipError
from headwater.ledger.records.releases import Release
from headwater.project.declarations import dataform
from headwater.project.units import ServingUnit, Unit
from headwater.releases.step import Outcome, Step
from headwater.running import job_reports
from headwater.running.job_code import require_package
from headwater.running.job_reports import Ahead, JobReport, report_of
from headwater.running.runner import make_step, run_step

Finish = Callable[[Step[Unit], Outcome], Outcome]
_SIDE_BY_SIDE = 3


def run_for_worker(step: Step[Unit], package: str, finish: Finish, *, go_on_for: float = 0) -> Outcome:
    """Leaves a report for each task, whatever comes of it. It starts no other task after that many seconds."""
    deadline = time.monotonic() + go_on_for
    try:
        require_package(package)
    except HeadwaterError as error:
        job_reports.leave(step, report_of(error, []))
        raise
    if step.task in (step.unit.first_task, step.unit.last_task):
        result = _run_own(step, finish)
        if step.task == step.unit.first_task and _has_passed(result):
            _go_on(step, finish, deadline, with_own=False)
    else:
        result = _go_on(step, finish, deadline, with_own=True) or _run_own(step, finish)
    if isinstance(result, Exception):
        raise result
    return result


def _go_on(own: Step[Unit], finish: Finish, deadline: float, *, with_own: bool) -> Outcome | Exception | None:
    """Returns what came of its own task, if it has run that too."""
    unit = own.unit
    with own.warehouse.transaction() as db:
        release, tries = db.ledger.tasks.uncommitted_with_tries(unit.name, list(unit.tasks))
        if not release or release.run_id != own.run.id:
            return None
        job_reports.forget_other_runs(db.ledger, own)
    # A task that is tried again takes back those after it.
    redone = {own.task, *unit.tasks_after(own.task)} if with_own else set()
    begun = {task: each for task, each in tries.items() if each.number and task not in redone}
    passed = {task for task, each in begun.items() if each.is_finished}
    passed |= {task for task in unit.tasks if not release.has_work_for(task)}
    waiting = [task for task in _between(unit) if task not in {*passed, *begun, own.task}]

    with ThreadPoolExecutor(_SIDE_BY_SIDE) as threads:
        first = threads.submit(_run_own, own, finish) if with_own else None
        running: dict[Future[Outcome | Exception], str] = {first: own.task} if first else {}
        while True:
            ready = [task for task in waiting if passed.issuperset(unit.tasks[task])]
            for task in ready[: _SIDE_BY_SIDE - len(running)] if time.monotonic() < deadline else ():
                waiting.remove(task)
                running[threads.submit(_run_ahead, own, task, release, finish)] = task
            if not running:
                return first.result() if first else None
            for done in wait(running, return_when=FIRST_COMPLETED).done:
                task = running.pop(done)
                if isinstance(done.result(), OwnershipError):  # the run was stopped, or another has taken over
                    waiting.clear()
                elif _has_passed(done.result()):
                    passed.add(task)


def _between(unit: Unit) -> list[str]:
    """Only a worker can reach Dataform."""
    others = (unit.first_task, unit.last_task, *([dataform.TASK] if isinstance(unit, ServingUnit) else []))
    return [task for task in unit.tasks if task not in others and not unit.is_side_branch(task)]


def _has_passed(result: Outcome | Exception) -> bool:
    return isinstance(result, Outcome) and not result.is_skipped


def _run_own(step: Step[Unit], finish: Finish) -> Outcome | Exception:
    result, report = _attempt(step, finish)
    try:
        job_reports.leave(step, report)
    except HeadwaterError as error:
        return result if isinstance(result, Exception) else error
    return result


def _run_ahead(own: Step[Unit], task: str, release: Release, finish: Finish) -> Outcome | Exception:
    """Runs the task as its first try, which any try of Airflow's can replace.

    Without a report, Airflow has it run again.
    """
    step, started = make_step(own.project, own.services, own.unit.name, task, own.run, 1), time.monotonic()
    try:
        if job_reports.was_stopped(replace(own, warehouse=step.warehouse)):
            return OwnershipError(f"{own.task} was stopped.")
    except HeadwaterError as error:
        return error
    result, report = _attempt(step, finish)
    if not isinstance(result, OwnershipError):
        ahead = Ahead(own.task, release.release_id, time.monotonic() - started)
        with suppress(HeadwaterError):
            job_reports.leave(step, replace(report, ahead=ahead))
    return result


def _attempt(step: Step[Unit], finish: Finish) -> tuple[Outcome | Exception, JobReport]:
    result: Outcome | Exception
    with _logged_by_this_thread() as logged:
        try:
            result = finish(step, run_step(step))
        except Exception as error:
            result = error
    return result, report_of(result, logged)


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.thread, self.logged = threading.get_ident(), list[tuple[int, str]]()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self.thread:
            self.logged.append((record.levelno, record.getMessage()))


@contextmanager
def _logged_by_this_thread() -> Iterator[list[tuple[int, str]]]:
    logger, collector = logging.getLogger("headwater"), _Collector()
    logger.addHandler(collector)
    try:
        yield collector.logged
    finally:
        logger.removeHandler(collector)
