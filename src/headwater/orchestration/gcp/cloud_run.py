"""Runs a step as an execution of the profile's Cloud Run job."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from airflow.sdk import Context

from headwater.errors import HeadwaterError, TransientError
from headwater.ledger import intent
from headwater.ledger.opening import open_warehouse
from headwater.ledger.records.releases import run_key
from headwater.orchestration.environment import PROJECT_FILES
from headwater.orchestration.step_task import StepTask
from headwater.orchestration.telemetry.logs import say
from headwater.project.units import Unit
from headwater.releases import costs
from headwater.releases.step import NeedsCompute, Outcome, Step
from headwater.running import job_code, job_reports
from headwater.running.job_reports import JobReport
from headwater.stores.connections import needs_extra
from headwater.stores.meter import Cost
from headwater.stores.profile import variables_in_use

_GO_ON_FOR, _SHARE_OF_TIMEOUT = timedelta(minutes=5), 1 / 6
"""After the lesser, a job starts no further task. So each has most of its timeout, whichever task's job runs it."""
_CANCEL_SECONDS = 2
"""Airflow kills a task a few seconds after it has asked it to stop."""

log = logging.getLogger(__name__)


def run_with_jobs(step: Step[Unit], run_here: Callable[[], Outcome], task: StepTask, context: Context) -> Outcome:
    """A run's tasks take turns, so that one which is ready while a job is at work finds what that has done for it."""
    with open_warehouse(step.services).ledger.reserved(f"{step.unit.name} {run_key(step.run.id)}"):
        if report := job_reports.take_ahead(step):
            return _as_if_run_here(report, task)
        with suppress(NeedsCompute):
            return run_here()
        return _run_in_job(step, step.services.profile_name, task, context)


def _as_if_run_here(report: JobReport, task: StepTask) -> Outcome:
    if report.ahead:
        say(task, f"The job that {report.ahead.after} started has run this too, in {report.ahead.seconds:.1f} s.")
    for level, text in report.logged:
        say(task, text, is_warning=level >= logging.WARNING)
    if isinstance(result := report.result, HeadwaterError):
        raise result
    return result


def _run_in_job(step: Step[Unit], profile: str, task: StepTask, context: Context) -> Outcome:
    """The overrides show in Cloud Run's console, so they hold no secret. The job has its own."""
    with needs_extra("gcp"):
        from airflow.providers.google.cloud.operators.cloud_run import CloudRunExecuteJobOperator

    google, job = step.services.profile.google, step.services.profile.cloud_run
    assert google is not None
    assert job is not None
    variables = variables_in_use(step.project, profile)
    variables[PROJECT_FILES] = job_code.upload_project(step.services)
    container = {
        "args": _arguments(step, profile, task.execution_timeout),
        "env": [{"name": name, "value": value} for name, value in variables.items()],
    }
    overrides: dict[str, Any] = {"container_overrides": [container], "task_count": 1}
    if task.execution_timeout:
        overrides["timeout"] = task.execution_timeout
    operator = CloudRunExecuteJobOperator(
        task_id=step.task,
        project_id=google.project,
        region=job.region,
        job_name=job.job,
        gcp_conn_id=google.connection,
        overrides=overrides,
        deferrable=False,
    )
    failure, task.stop_job = None, partial(_stop, operator, step)
    try:
        operator.execute(context)  # returns the job's definition, which must stay out of XCom
    except Exception as error:
        failure = error
    task.stop_job = None  # a timeout is no Exception, and Airflow calls `on_kill` after it
    _record_cost(step, operator)
    if report := job_reports.take_own(step):
        return _as_if_run_here(report, task)
    logs = operator.operation.metadata.log_uri if operator.operation else "Cloud Logging"
    raise TransientError(f"the job {job.job} left no report: {failure or 'it ended well'}. See {logs}") from failure


def _record_cost(step: Step[Unit], operator: Any) -> None:
    """Records it under the task that started the job, though the job may have gone on to other tasks."""
    execution = operator.operation.metadata if operator.operation else None
    if execution and execution.start_time:
        seconds = ((execution.completion_time or datetime.now(UTC)) - execution.start_time).total_seconds()
        name = execution.name.rpartition("/")[2]
        step.services.meter.add(Cost(step.unit.name, step.task, "cloud_run", name, container_seconds=seconds))
        costs.record(step)


def _stop(operator: Any, step: Step[Unit]) -> None:
    """Cancelling takes a while, and can fail, so the ledger refuses the job's writes too."""
    from google.api_core.exceptions import GoogleAPIError
    from google.cloud import run_v2

    try:
        if operator.operation:
            executions = run_v2.ExecutionsClient(credentials=operator.hook.get_credentials())
            executions.cancel_execution(name=operator.operation.metadata.name, timeout=_CANCEL_SECONDS)
    except GoogleAPIError as error:
        log.warning("The job's execution was not cancelled: %s", error)
    finally:
        with step.warehouse.transaction() as db:
            job_reports.stop(db.ledger, step)
        _record_cost(step, operator)


def _arguments(step: Step[Unit], profile: str, timeout: timedelta | None) -> list[str]:
    go_on_for = min(_GO_ON_FOR, _SHARE_OF_TIMEOUT * timeout) if timeout else _GO_ON_FOR
    return [
        "step",
        step.unit.name,
        step.task,
        f"--profile={profile}",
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
