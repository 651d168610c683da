"""What a service that runs containers has to supply, so that steps can run on it as jobs."""

from dataclasses import dataclass
from datetime import timedelta
from typing import ClassVar, Protocol

from airflow.sdk import Context

from headwater.stores.meter import Cost


@dataclass(frozen=True)
class JobRequest:
    """It shows in the service's console, so it holds no secret. The job has its own."""

    dag: str
    task: str
    arguments: list[str]
    variables: dict[str, str]
    timeout: timedelta | None


class Launch(Protocol):
    MEMORY_SETTING: ClassVar[str]
    """Says where a user gives the job more memory."""

    @property
    def name(self) -> str:
        """Returns what a message calls the job."""

    @property
    def where_logs_are(self) -> str:
        """Returns a sentence to add to a failure, or nothing if the failure has the logs."""

    def run(self, context: Context) -> None:
        """Starts the job and waits for it. Raises if it fails."""

    def cancel(self) -> None: ...

    def cost(self) -> Cost | None:
        """Returns how long its container has run, or None if that never started."""

    def ran_out_of_memory(self, failure: Exception) -> bool: ...
