"""Runs a step as an execution of the profile's Cloud Run job."""

import json
from datetime import timedelta
from typing import Any

from airflow.sdk import Context

from headwater import handover
from headwater.connections import needs_extra
from headwater.errors import HeadwaterError, TransientError
from headwater.project.units import Unit
from headwater.step import Outcome, Step


def run_in_job(step: Step[Unit], profile: str, context: Context, timeout: timedelta | None) -> Outcome:
    """The overrides show in Cloud Run's console, so they hold only arguments. The job has its own secrets."""
    with needs_extra("gcp"):
        from airflow.providers.google.cloud.operators.cloud_run import CloudRunExecuteJobOperator

    google, job = step.services.profile.google, step.services.profile.cloud_run
    assert google is not None
    assert job is not None
    overrides: dict[str, Any] = {"container_overrides": [{"args": _arguments(step, profile)}], "task_count": 1}
    if timeout:
        overrides["timeout"] = timeout
    operator = CloudRunExecuteJobOperator(
        task_id=step.task,
        project_id=google.project,
        region=job.region,
        job_name=job.job,
        gcp_conn_id=google.connection,
        overrides=overrides,
        deferrable=False,
    )
    failure = None
    try:
        operator.execute(context)  # returns the job's definition, which must stay out of XCom
    except Exception as error:
        failure = error
    match report := handover.take_report(step.warehouse, step.attempt):
        case Outcome():
            return report
        case HeadwaterError():
            raise report
    logs = operator.operation.metadata.log_uri if operator.operation else "Cloud Logging"
    raise TransientError(f"the job {job.job} left no report: {failure or 'it ended well'}. See {logs}") from failure


def _arguments(step: Step[Unit], profile: str) -> list[str]:
    return [
        "step",
        step.unit.name,
        step.task,
        f"--profile={profile}",
        f"--run-id={step.run.id}",
        f"--try={step.try_number}",
        f"--cause={step.run.cause}",
        f"--code-version={handover.code_version(step.project.root)}",
        *(["--force"] if step.run.is_forced else []),
        *(["--offline"] if step.run.is_offline else []),
        *([f"--order={json.dumps(vars(step.run.order))}"] if step.run.order else []),
        *([f"--due-at={step.run.due_at.isoformat()}"] if step.run.due_at else []),
    ]
