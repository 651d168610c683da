"""Runs a step as an execution of the profile's Cloud Run job."""

import logging
from functools import partial
from typing import Any

from airflow.sdk import Context

from headwater.errors import HeadwaterError, TransientError
from headwater.orchestration.operators import StepOperator
from headwater.project.units import Unit
from headwater.releases import fencing, intent
from headwater.releases.step import Outcome, Step
from headwater.running import jobs
from headwater.services.connections import needs_extra
from headwater.services.profile import variables_in_use

_CANCEL_SECONDS = 2
"""Airflow kills a task a few seconds after it has asked it to stop."""

log = logging.getLogger(__name__)


def run_in_job(step: Step[Unit], profile: str, task: StepOperator, context: Context) -> Outcome:
    """The overrides show in Cloud Run's console, so they hold no secret. The job has its own."""
    with needs_extra("gcp"):
        from airflow.providers.google.cloud.operators.cloud_run import CloudRunExecuteJobOperator

    google, job = step.services.profile.google, step.services.profile.cloud_run
    assert google is not None
    assert job is not None
    variables = [{"name": name, "value": value} for name, value in variables_in_use(step.project, profile).items()]
    container = {"args": _arguments(step, profile), "env": variables}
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
    match report := jobs.take_report(step):
        case Outcome():
            return report
        case HeadwaterError():
            raise report
    logs = operator.operation.metadata.log_uri if operator.operation else "Cloud Logging"
    raise TransientError(f"the job {job.job} left no report: {failure or 'it ended well'}. See {logs}") from failure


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
            fencing.revoke(db, step.attempt)


def _arguments(step: Step[Unit], profile: str) -> list[str]:
    return [
        "step",
        step.unit.name,
        step.task,
        f"--profile={profile}",
        f"--run-id={step.run.id}",
        f"--try={step.try_number}",
        f"--cause={step.run.cause}",
        f"--code-version={jobs.code_version(step.project.root)}",
        f"--intent={intent.encode(step.run.asked)}",
        *(["--dry-run"] if step.run.is_dry_run else []),
        *(["--offline"] if step.run.is_offline else []),
        *([f"--due-at={step.run.due_at.isoformat()}"] if step.run.due_at else []),
    ]
