"""What the operators do once their task runs."""

from pathlib import Path
from typing import Any

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowSkipException

from headwater.errors import ActionError, NeedlessAction, NeedsAttention, OwnershipError, describe
from headwater.ledger.intent import CAUSES_BY_HAND, Run, scheduled_interval
from headwater.ledger.opening import open_warehouse
from headwater.orchestration import making_up
from headwater.orchestration.environment import (
    CATCH_UP,
    FILE_DROP,
    dags_folder_of,
    is_offline,
    profile_name,
    project_root,
)
from headwater.orchestration.hooks import HookConnections
from headwater.orchestration.jobs import run_with_jobs
from headwater.orchestration.step_task import StepTask
from headwater.orchestration.telemetry import openlineage
from headwater.orchestration.telemetry.logs import plain_failures, say, show_sql
from headwater.orchestration.telemetry.metrics import send_lags, send_metrics
from headwater.orchestration.waking import wake
from headwater.privacy.marks import marks_of
from headwater.privacy.messages import own_words
from headwater.privacy.origins import ANY_COLUMN
from headwater.project.loading import Project, load_project
from headwater.project.units import IngestionUnit, ServingUnit, Unit, is_source
from headwater.releases import form
from headwater.releases.step import Outcome, Step
from headwater.reports.attention import with_attention
from headwater.reports.watch import summary, units_to_wake, watch
from headwater.running import alerts
from headwater.running.ledger_access import open_ledger
from headwater.running.retiring import follow_project
from headwater.running.runner import make_step, run_step, with_alerts
from headwater.stores.profile import Services, fill, services_for


def open_project(task: Any) -> tuple[Project, Services]:
    return open_project_of(dags_folder_of(task.dag.fileloc))


def open_project_of(dags_folder: Path) -> tuple[Project, Services]:
    project = load_project(project_root(dags_folder))
    return project, services_for(project, profile_name(), HookConnections())


def run_of(context: Context, unit: Unit) -> Run:
    dag_run = context["dag_run"]
    cause, fields = str(getattr(dag_run.run_type, "value", dag_run.run_type)), dag_run.conf or {}
    due_at = dag_run.logical_date if cause in ("scheduled", "backfill") else None
    if cause != "backfill":
        asked = form.intent_of(fields, is_by_hand=cause in CAUSES_BY_HAND, user=dag_run.triggering_user_name)
    elif due_at and isinstance(unit, IngestionUnit):
        asked = form.intent_in_backfill(fields, scheduled_interval(unit.source.schedule, unit.source.timezone, due_at))
    else:
        asked = form.intent_in_backfill(fields, None)
    if cause in CAUSES_BY_HAND and dag_run.run_id.startswith(f"{FILE_DROP}__"):
        cause = FILE_DROP
    return Run(dag_run.run_id, cause, asked, form.is_dry_run(fields), is_offline(), due_at)


def execute_step(task: StepTask, context: Context) -> None:
    with plain_failures(task):
        try:
            outcome = run_step_of(task, context)
        except NeedlessAction as error:
            outcome = Outcome(str(error), is_skipped=True)
        send_metrics(task.dag_id, outcome)
        say(task, outcome.message, is_warning=outcome.is_warning)
        if outcome.attention and not task.depends_on_past:  # or it would keep out the very run that mends it
            _show_as_failed(task, context, outcome.attention, must_emit=bool(task.outlets) and not outcome.is_skipped)
    if outcome.attention:
        say(task, outcome.attention, is_warning=True)
    if outcome.is_skipped:
        raise AirflowSkipException
    for outlet in task.outlets:
        context["outlet_events"][outlet].extra = dict(outcome.events.get(outlet.name, {}))
    if outcome.events and task.dag.task_group_dict.get("after"):
        event = next(iter(outcome.events.values()))
        for key in event.keys() & {"release", "release_id", "publish_id"}:
            context["ti"].xcom_push(key, event[key])
    if outcome.metrics:
        context["ti"].xcom_push("metrics", dict(outcome.metrics))
    task.leave_out(context, outcome.skips)


def _show_as_failed(task: StepTask, context: Context, attention: str, *, must_emit: bool) -> None:
    """A task that fails emits no event. So a last task that has news passes, and starts a run that will fail."""
    if not must_emit:
        raise NeedsAttention(attention)
    wake(context, task.dag_id, "needs_attention", unless=("queued",))


def execute_watch(task: BaseOperator, context: Context) -> None:
    with plain_failures(task):
        found = watch(*open_project(task), is_offline=is_offline())
        send_lags(found)
        for dag in units_to_wake(found):
            if wake(context, dag, FILE_DROP if is_source(dag) else CATCH_UP):
                say(task, f"Started a run of {dag}, which has work waiting.")
        if any(each.needs_attention for each in found):
            raise NeedsAttention(summary(found))
    say(task, summary(found))


def run_step_of(task: StepTask, context: Context) -> Outcome:
    project, services = open_project(task)
    run = run_of(context, project.unit(task.dag_id))
    step = make_step(project, services, task.dag_id, task.task_id, run, context["ti"].try_number)
    if making_up.is_making_up(context, step.unit):
        return making_up.pass_on(step)
    step.is_ledger_only = services.profile.has_jobs
    if "dbt" in task.dag.task_group_dict:
        step.listing = Path(task.dag.fileloc).with_suffix(".jsonl")
    step.builder = _repository(step, task, context)
    show_sql(task, step)
    try:
        outcome = with_alerts(step, _here_or_in_job(step, task, context))
        if step.task == step.unit.first_task and not run.is_dry_run:
            follow_project(project, services, step.warehouse, run.may_release, has_released_code=True)
        return making_up.unless_owed(step, outcome, context)
    except OwnershipError:
        if run.cause != "backfill":
            raise
        # Airflow runs a backfill's intervals side by side, whatever the DAG's max_active_runs.
        return Outcome("another run took over, and loads what this one fetched", is_skipped=True)
    finally:
        task.lineage = openlineage.lineage_of(step)


def _repository(step: Step[Unit], task: StepTask, context: Context) -> object:
    settings = step.unit.publication.dataform if isinstance(step.unit, ServingUnit) else None
    google, datasets = step.services.profile.google, step.services.profile.gold_in_bigquery
    if not settings or not google or not datasets:
        return None
    from headwater.orchestration.gcp.dataform import Repository

    return Repository(fill(settings, f"`dataform` in {step.unit.path}"), google, datasets.location, task, context)


def _here_or_in_job(step: Step[Unit], task: StepTask, context: Context) -> Outcome:
    def run_here() -> Outcome:
        with step.warehouse.session():
            return with_attention(step, run_step(step))

    return run_with_jobs(step, run_here, task, context) if step.is_ledger_only else run_here()


def alert_on_failure(context: Context) -> None:
    task, error = context["task"], context.get("exception")
    if isinstance(error, ActionError | OwnershipError | NeedsAttention):
        return  # the unit is well, is in another run's hands, or has had its alert
    project, services = open_project(task)
    why = describe(error) if isinstance(error, BaseException) else str(error or "it was stopped, or its process died.")
    if error and not isinstance(task, StepTask) and not marks_of(project).allow(ANY_COLUMN):
        why = "its log in Airflow says why."  # only a step masks its errors
    alerts.report_failure(project, services, open_warehouse(services), task.dag_id, task.task_id, why)


def record_failure(context: Context) -> None:
    """Tells `headwater status` of a task that is no step, and so has not recorded its failure itself."""
    task = context["task"]
    if not isinstance(context.get("exception"), OwnershipError):
        with open_ledger(*open_project(task)) as db:
            db.ledger.failures.record(
                task.dag_id, context["run_id"], task.task_id, own_words("its log in Airflow says why.")
            )
