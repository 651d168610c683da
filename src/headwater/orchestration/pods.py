"""Launches a job as a pod, through KubernetesPodOperator. That is in no DAG, so Jinja sees none of its arguments."""

from datetime import UTC, datetime
from typing import Any, ClassVar

from airflow.sdk import Context

from headwater.orchestration.launch import JobRequest
from headwater.project.settings import Kubernetes
from headwater.stores.connections import needs_extra
from headwater.stores.meter import Cost

_START_SECONDS = 600
"""A cluster may have to add a node, and pull the image."""


class PodLaunch:
    MEMORY_SETTING: ClassVar[str] = "`memory` under `kubernetes` in headwater.yaml"
    where_logs_are = ""

    def __init__(self, settings: Kubernetes, request: JobRequest) -> None:
        with needs_extra("kubernetes"):
            from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
            from kubernetes.client import models

        secrets = [models.V1SecretEnvSource(name=settings.secret)] if settings.secret else []
        self._request = request
        self._operator: Any = KubernetesPodOperator(
            task_id=request.task,
            name=f"{request.dag}-{request.task}"[:50].replace("_", "-").strip("-"),
            kubernetes_conn_id=settings.connection,
            namespace=settings.namespace,
            image=settings.image,
            service_account_name=settings.service_account,
            arguments=list(map(_literal, request.arguments)),
            env_vars={name: _literal(value) for name, value in request.variables.items()},
            env_from=[models.V1EnvFromSource(secret_ref=each) for each in secrets],
            container_resources=models.V1ResourceRequirements(
                requests={"cpu": str(settings.cpu), "memory": settings.memory}, limits={"memory": settings.memory}
            ),
            active_deadline_seconds=int(request.timeout.total_seconds()) if request.timeout else None,
            startup_timeout_seconds=_START_SECONDS,
            startup_check_interval_seconds=1,
            durable=False,  # or a retry would wait for the pod of the try before, whose writes are refused
            deferrable=False,
            # What a step logs returns through the ledger. A pod that dies before that gives the end of its output.
            get_logs=False,
            termination_message_policy="FallbackToLogsOnError",
            log_pod_spec_on_failure=False,
        )

    @property
    def name(self) -> str:
        return f"the pod {self._operator.pod.metadata.name}" if self._operator.pod else "the pod"

    @property
    def _end(self) -> Any:
        """Returns how its container has ended, or None if it has not."""
        status = self._operator.remote_pod and self._operator.remote_pod.status
        containers = (status and status.container_statuses) or ()
        return next((each.state.terminated for each in containers if each.name == "base"), None)

    def run(self, context: Context) -> None:
        self._operator.execute(context)

    def cancel(self) -> None:
        self._operator.on_kill()

    def cost(self) -> Cost | None:
        if not (end := self._end) or not end.started_at:
            return None
        seconds = ((end.finished_at or datetime.now(UTC)) - end.started_at).total_seconds()
        name = self._operator.pod.metadata.name
        return Cost(self._request.dag, self._request.task, "kubernetes", name, container_seconds=seconds)

    def ran_out_of_memory(self, failure: Exception) -> bool:
        return bool(self._end and self._end.reason == "OOMKilled")


def _literal(text: str) -> str:
    """Kubernetes would put a variable, which may be a secret, in the place of $(NAME) in a run's id or its form.

    >>> _literal("--run-id=$(PASSWORD)")
    '--run-id=$$(PASSWORD)'
    """
    return text.replace("$", "$$")
