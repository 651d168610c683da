"""What the code that runs a step may use of its operator."""

from collections.abc import Callable, Sequence
from typing import Any

from airflow.sdk import BaseOperator, Context


class StepTask(BaseOperator):
    lineage: Any = None
    """What OpenLineage is told, once the task has run."""
    stop_job: Callable[[], None] | None = None
    """Stops the job that the task is waiting for, if there is one."""

    def leave_out(self, context: Context, tasks: Sequence[str]) -> None:
        """A task that is not left out finds by itself that it has nothing to do."""
