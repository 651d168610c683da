"""Launches a job as an execution of the profile's Cloud Run job."""

import logging
from datetime import UTC, datetime
from typing import Any, ClassVar

from airflow.sdk import Context

from headwater.orchestration.launch import JobRequest
from headwater.project.settings import CloudRunJob, Google
from headwater.stores.connections import needs_extra
from headwater.stores.meter import Cost

_CANCEL_SECONDS = 2
"""Airflow kills a task a few seconds after it has asked it to stop."""

log = logging.getLogger(__name__)


class CloudRunLaunch:
    MEMORY_SETTING: ClassVar[str] = "the job's memory in deploy/terraform/steps.tf"

    def __init__(self, google: Google, job: CloudRunJob, request: JobRequest) -> None:
        with needs_extra("gcp"):
            from airflow.providers.google.cloud.operators.cloud_run import CloudRunExecuteJobOperator

        variables = [{"name": name, "value": value} for name, value in request.variables.items()]
        overrides: dict[str, Any] = {
            "container_overrides": [{"args": request.arguments, "env": variables}],
            "task_count": 1,
        }
        if request.timeout:
            overrides["timeout"] = request.timeout
        self.name, self._request = f"the job {job.job}", request
        self._operator: Any = CloudRunExecuteJobOperator(
            task_id=request.task,
            project_id=google.project,
            region=job.region,
            job_name=job.job,
            gcp_conn_id=google.connection,
            overrides=overrides,
            deferrable=False,
        )

    @property
    def _execution(self) -> Any:
        return self._operator.operation.metadata if self._operator.operation else None

    @property
    def where_logs_are(self) -> str:
        return f" See {self._execution.log_uri if self._execution else 'Cloud Logging'}"

    def run(self, context: Context) -> None:
        self._operator.execute(context)  # returns the job's definition, which must stay out of XCom

    def cancel(self) -> None:
        from google.api_core.exceptions import GoogleAPIError
        from google.cloud import run_v2

        try:
            if self._execution:
                executions = run_v2.ExecutionsClient(credentials=self._operator.hook.get_credentials())
                executions.cancel_execution(name=self._execution.name, timeout=_CANCEL_SECONDS)
        except GoogleAPIError as error:
            log.warning("The job's execution was not cancelled: %s", error)

    def cost(self) -> Cost | None:
        if not (execution := self._execution) or not execution.start_time:
            return None
        seconds = ((execution.completion_time or datetime.now(UTC)) - execution.start_time).total_seconds()
        name = execution.name.rpartition("/")[2]
        return Cost(self._request.dag, self._request.task, "cloud_run", name, container_seconds=seconds)

    def ran_out_of_memory(self, failure: Exception) -> bool:
        """Cloud Run says so only in the words of its error."""
        return "memory limit" in str(failure).lower()
