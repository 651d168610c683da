"""What a rendered DAG file imports. Every task parses its file again, so this module loads nothing heavy."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from airflow.sdk import (
    DAG,
    Asset,
    BaseOperator,
    Context,
    ExceptionRetryPolicy,
    Param,
    RetryAction,
    RetryRule,
    SkipMixin,
)

from headwater.errors import TerminalError
from headwater.orchestration.step_task import StepTask

RETRY_PASSING_FAULTS = ExceptionRetryPolicy(
    rules=[
        RetryRule(
            TerminalError, RetryAction.FAIL, reason="It is not retried, since the same data and code would fail again"
        )
    ]
)


@cache
def asset(name: str) -> Asset:
    """Has no URI of its own: where a table lives goes in each event, so its history survives a move."""
    return Asset(name, group=name.partition(".")[0] if "/" not in name else "documents")


def describe(dag: DAG, dag_file: str) -> None:
    """Gives the DAG, its tasks and its Assets what `headwater render` has written beside its file."""
    try:
        written = json.loads(Path(dag_file).with_suffix(".json").read_bytes())
    except FileNotFoundError:
        return  # it runs as well without
    dag.doc_md = written["doc"]
    for name, doc in written["tasks"].items():
        if isinstance(task := dag.task_dict.get(name), BaseOperator):
            task.doc_md = doc
    for name, extra in written["assets"].items():
        asset(name).extra = extra


def trigger_form(*, is_source: bool = False, is_dbt: bool = False, has_dataform: bool = False) -> dict[str, Param]:
    """Returns the fields of Airflow's trigger form, which do what the commands of the same names do."""
    actions = {
        "run": "run: fetch again, and load what is new" if is_source else "run: build everything again",
        "rollback": "rollback: go back to a release, and hold the DAG there",
        "resume": "resume: end a hold, and catch up",
        "replay": "replay: load again from the stage" if is_source else "replay: build the last days again",
    }
    if is_source:
        actions["backfill"] = "backfill: fetch a range of days"
        actions["withdraw"] = "withdraw: go on without a delivery that cannot be loaded"
    if not is_dbt:
        actions["accept"] = "accept: let through what was doubted"
    number: dict[str, Any] = {"type": ["null", "integer"], "minimum": 1}
    releases = "For a rollback. This DAG's Headwater tab lists its releases."
    form = {
        "action": Param("run", title="Action", enum=list(actions), values_display=actions),
        "to_release": Param(None, releases, title="To release", **number),
        "days": Param(None, "For a replay. Leave it empty for all.", title="Days", **number),
    }
    for name, help_text in (("from", "its first day"), ("to", "its last day")) if is_source else ():
        form[name] = Param(
            None, f"For a backfill: {help_text}, like 2024-01-31.", title=name.title(), type=["null", "string"]
        )
    if not is_source and not is_dbt:
        help_text = "For a run: build only these again, like gold.cohorts+ or tag:finance. Leave it empty for all."
        form["models"] = Param(None, help_text, title="Models", type=["null", "string"])
    if is_source:
        form["delivery"] = Param(None, "To accept or withdraw: the number in its message.", title="Delivery", **number)
    if not is_dbt:
        of_a_build = "its name in the failed task's log, like gold.cities/3fa9c1d2."
        help_text = (
            f"To accept{' a row that a model holds back: the values of its key.' if is_source else f': {of_a_build}'}"
        )
        form["doubt"] = Param(None, help_text, title="Doubt", type=["null", "string"])
    if is_source:
        help_text = "Fetch the tables anew, and replace them. Rows that the source no longer has are removed."
        form["full_refresh"] = Param(False, help_text, title="Full refresh", type="boolean")
        form["table"] = Param(None, "For a full refresh of one table.", title="Table", type=["null", "string"])
    if is_dbt or has_dataform:
        form["full_refresh"] = Param(False, "Build incremental models anew.", title="Full refresh", type="boolean")
    return form | {"dry_run": Param(False, "Log what the action would do, and stop.", title="Dry run", type="boolean")}


class StepOperator(StepTask):
    """Runs `headwater step DAG TASK`: in the task's own process, or as a job on Cloud Run or Kubernetes."""

    ui_color = "#d7eef2"

    def execute(self, context: Context) -> Any:
        from headwater.orchestration.tasks import execute_step

        execute_step(self, context)

    def on_kill(self) -> None:
        if self.stop_job:
            self.stop_job()

    def get_openlineage_facets_on_complete(self, task_instance: object) -> Any:
        return self.lineage


class BranchStepOperator(StepOperator, SkipMixin):
    """A step that says which of the tasks after it to leave out."""

    inherits_from_skipmixin = True

    def leave_out(self, context: Context, tasks: Sequence[str]) -> None:
        self.skip(context["ti"], [self.dag.get_task(name) for name in tasks])


class DataflowOperator(BaseOperator):
    """Runs the source's template through DataflowTemplatedJobStartOperator, and waits for it."""

    ui_color = "#d7eef2"
    _job: Any = None

    def execute(self, context: Context) -> Any:
        from headwater.orchestration.gcp.dataflow import job_of

        with job_of(self, context) as self._job:
            if self._job:
                self._job.run()

    def on_kill(self) -> None:
        if self._job:
            self._job.cancel()


class WatchOperator(BaseOperator):
    """Runs `headwater watch`, on the worker."""

    ABOUT = (
        "This DAG looks at all the others, and notices what no run of theirs can: a source that is late or never ran, "
        "a DAG that was left paused, lost documents, or a project file with a mistake.\n\n"
        "It sends one alert for each such problem, and starts a run of each DAG that has work waiting. "
        "Its own run fails for as long as any DAG needs attention. The task's log says which one, and why."
    )
    ui_color = "#d7eef2"

    def execute(self, context: Context) -> Any:
        from headwater.orchestration.tasks import execute_watch

        execute_watch(self, context)


def report_failure(context: Context) -> None:
    """Airflow calls this after a task's last try, even one that was killed."""
    from headwater.orchestration.tasks import alert_on_failure

    alert_on_failure(context)


def _skip_unless_due(context: Context) -> None:
    from headwater.orchestration.own_tasks import skip_unless_due

    skip_unless_due(context)


def _note_success(context: Context) -> None:
    from headwater.orchestration.own_tasks import note_outcome

    note_outcome(context, has_passed=True)


def _note_failure(context: Context) -> None:
    from headwater.orchestration.own_tasks import note_outcome

    note_outcome(context, has_passed=False)


OWN_TASK = {"pre_execute": _skip_unless_due, "on_success_callback": _note_success, "on_failure_callback": _note_failure}
"""The default arguments of a task in `before` or `after`."""


def project_function(dag_file: str, reference: str) -> Any:
    """`include.shop:tidy` is the function `tidy` in the project's include/shop.py."""
    from headwater.orchestration.environment import dags_folder_of, project_root
    from headwater.project.functions import import_function

    return import_function(project_root(dags_folder_of(dag_file)), reference)
