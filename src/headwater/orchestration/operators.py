"""What a rendered DAG file imports. Every task parses its file again, so this module loads nothing heavy."""

from collections.abc import Sequence
from typing import Any

from airflow.sdk import Asset, BaseOperator, Context, ExceptionRetryPolicy, Param, RetryAction, RetryRule, SkipMixin
from airflow.sdk.exceptions import AirflowSkipException

from headwater.errors import TerminalError
from headwater.orchestration.environment import is_offline

RETRY_PASSING_FAULTS = ExceptionRetryPolicy(
    rules=[RetryRule(TerminalError, RetryAction.FAIL, reason="The same data and code would fail again")]
)


def asset(name: str) -> Asset:
    """Has no URI of its own: where a table lives goes in each event, so its history survives a move."""
    return Asset(name, group=name.partition(".")[0] if "/" not in name else "documents")


def trigger_form(*, is_source: bool = False, is_dbt: bool = False) -> dict[str, Param]:
    """The fields of Airflow's trigger form, which do what the commands of the same names do."""
    actions = [
        "run",
        "rollback",
        "resume",
        "replay",
        *(["backfill"] if is_source else []),
        *([] if is_dbt else ["accept"]),
    ]
    number: dict[str, Any] = {"type": ["null", "integer"], "minimum": 1}
    form = {
        "action": Param("run", "A rollback holds the DAG until it is resumed.", title="Action", enum=actions),
        "to_release": Param(None, "For a rollback. `headwater history` lists them.", title="To release", **number),
        "days": Param(None, "For a replay. Leave it empty for all.", title="Days", **number),
    }
    for name, help_text in (("from", "its first day"), ("to", "its last day")) if is_source else ():
        form[name] = Param(
            None, f"For a backfill: {help_text}, like 2024-01-31.", title=name.title(), type=["null", "string"]
        )
    if is_source:
        form["delivery"] = Param(None, "To accept: the number in the doubt's message.", title="Delivery", **number)
    elif is_dbt:
        form["full_refresh"] = Param(False, "Build incremental models anew.", title="Full refresh", type="boolean")
    else:
        help_text = "To accept: its name in the failed task's log, like gold.cities/3fa9c1d2."
        form["doubt"] = Param(None, help_text, title="Doubt", type=["null", "string"])
    return form | {"dry_run": Param(False, "Log what the action would do, and stop.", title="Dry run", type="boolean")}


class StepOperator(BaseOperator):
    """Runs `headwater step DAG TASK`: in the task's own process, or as the profile's Cloud Run job."""

    ui_color = "#d7eef2"

    def execute(self, context: Context) -> Any:
        from headwater.orchestration.tasks import run_step_of

        outcome = run_step_of(self, context)
        if outcome.is_skipped:
            raise AirflowSkipException(outcome.message)
        (self.log.warning if outcome.is_warning else self.log.info)("%s", outcome.message)
        for outlet in self.outlets:
            context["outlet_events"][outlet].extra = dict(outcome.events.get(outlet.name, {}))
        if outcome.metrics:
            context["ti"].xcom_push("metrics", dict(outcome.metrics))
        self.leave_out(context, outcome.skips)

    def leave_out(self, context: Context, tasks: Sequence[str]) -> None:
        """A task that is not left out finds by itself that it has nothing to do."""


class BranchStepOperator(StepOperator, SkipMixin):
    """A step that says which of the tasks after it to leave out."""

    inherits_from_skipmixin = True

    def leave_out(self, context: Context, tasks: Sequence[str]) -> None:
        self.skip(context["ti"], [self.dag.get_task(name) for name in tasks])


class DataflowOperator(BaseOperator):
    """Runs the source's template through DataflowTemplatedJobStartOperator, and waits for it."""

    ui_color = "#d7eef2"
    _job: BaseOperator | None = None

    def execute(self, context: Context) -> Any:
        from headwater.orchestration.dataflow import job_of

        with job_of(self, context) as self._job:
            if self._job:
                self._job.execute(context)

    def on_kill(self) -> None:
        if self._job:
            self._job.on_kill()


class WatchOperator(BaseOperator):
    """Runs `headwater watch`, on the worker."""

    ui_color = "#d7eef2"

    def execute(self, context: Context) -> Any:
        from headwater.orchestration.tasks import open_project
        from headwater.reports.watch import watch

        found = watch(*open_project(self), is_offline=is_offline())
        self.log.info("%s", "\n".join(f"{unit}: {why}" for unit, why in found.items()) or "Nothing is late or lost.")


def report_failure(context: Context) -> None:
    """Airflow calls this after a task's last try, even one that was killed."""
    from headwater.orchestration.tasks import alert_on_failure

    alert_on_failure(context)
