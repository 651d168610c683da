"""Runs a step in a container of its own, which is called a job. Only its launch differs from one service to another."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial

from airflow.sdk import Context

from headwater.errors import HeadwaterError, OutOfMemory, TransientError
from headwater.ledger import intent
from headwater.ledger.opening import open_warehouse
from headwater.ledger.records.releases import run_key
from headwater.orchestration.environment import PROJECT_FILES
from headwater.orchestration.gcp.cloud_run import CloudRunLaunch
from headwater.orchestration.launch import JobRequest, Launch
from headwater.orchestration.pods import PodLaunch
from headwater.orchestration.step_task import StepTask
from headwater.orchestration.telemetry.logs import say
from headwater.project.units import Unit
from headwater.releases import costs
from headwater.releases.step import NeedsCompute, Outcome, Step
from headwater.running import job_code, job_reports
from headwater.running.job_reports import JobReport
from headwater.stores.profile import variables_in_use

_GO_ON_FOR, _SHARE_OF_TIMEOUT = timedelta(minutes=5), 1 / 6
"""After the lesser, a job starts no further task. So each has most of its timeout, whichever task's job runs it."""


def run_with_jobs(step: Step[Unit], run_here: Callable[[], Outcome], task: StepTask, context: Context) -> Outcome:
    """A run's tasks take turns, so that one which is ready while a job is at work finds what that has done for it."""
    with open_warehouse(step.services).ledger.reserved(f"{step.unit.name} {run_key(step.run.id)}"):
        if report := job_reports.take_ahead(step):
            return _as_if_run_here(report, task)
        with suppress(NeedsCompute):
            return run_here()
        return _run_in_job(step, task, context)


def _as_if_run_here(report: JobReport, task: StepTask) -> Outcome:
    if report.ahead:
        say(task, f"The job that {report.ahead.after} started has run this too, in {report.ahead.seconds:.1f} s.")
    for level, text in report.logged:
        say(task, text, is_warning=level >= logging.WARNING)
    if isinstance(result := report.result, HeadwaterError):
        raise result
    return result


def _run_in_job(step: Step[Unit], task: StepTask, context: Context) -> Outcome:
    launch = _launch_for(step, task.execution_timeout)
    failure, task.stop_job = None, partial(_stop, launch, step)
    try:
        launch.run(context)
    except Exception as error:
        failure = error
    task.stop_job = None  # a timeout is no Exception, and Airflow calls `on_kill` after it
    _record_cost(step, launch)
    if report := job_reports.take_own(step):
        return _as_if_run_here(report, task)
    if failure and launch.ran_out_of_memory(failure):
        raise OutOfMemory(
            f"{launch.name} ran out of memory, and was killed. Raise {launch.MEMORY_SETTING}, or lower the warehouse's "
            "memory_limit in headwater.yaml, so that more is spilled to disk."
        ) from failure
    raise TransientError(
        f"{launch.name} left no report: {failure or 'it ended well'}.{launch.where_logs_are}"
    ) from failure


def _launch_for(step: Step[Unit], timeout: timedelta | None) -> Launch:
    profile, variables = step.services.profile, variables_in_use(step.project, step.services.profile_name)
    variables[PROJECT_FILES] = job_code.upload_project(step.services)
    request = JobRequest(step.unit.name, step.task, _arguments(step, timeout), variables, timeout)
    if profile.kubernetes:
        return PodLaunch(profile.kubernetes, request)
    assert profile.google is not None
    assert profile.cloud_run is not None
    return CloudRunLaunch(profile.google, profile.cloud_run, request)


def _record_cost(step: Step[Unit], launch: Launch) -> None:
    """Records it under the task that started the job, though the job may have gone on to other tasks."""
    if cost := launch.cost():
        step.services.meter.add(cost)
        costs.record(step)


def _stop(launch: Launch, step: Step[Unit]) -> None:
    """Cancelling takes a while, and can fail, so the ledger refuses the job's writes too."""
    try:
        launch.cancel()
    finally:
        with step.warehouse.transaction() as db:
            job_reports.stop(db.ledger, step)
        _record_cost(step, launch)


def _arguments(step: Step[Unit], timeout: timedelta | None) -> list[str]:
    go_on_for = min(_GO_ON_FOR, _SHARE_OF_TIMEOUT * timeout) if timeout else _GO_ON_FOR
    return [
        "step",
        step.unit.name,
        step.task,
        f"--profile={step.services.profile_name}",
        f"--run-id={step.run.id}",
        f"--try={step.try_number}",
        f"--cause={step.run.cause}",
        f"--code-version={job_code.package_version()}",
        f"--go-on-for={go_on_for.total_seconds():.0f}",
        f"--intent={intent.encode(step.run.asked)}",
        *(["--dry-run"] if step.run.is_dry_run else []),
        *(["--offline"] if step.run.is_offline else []),
        *([f"--due-at={step.run.due_at.isoformat()}"] if step.run.due_at else []),
    ]
