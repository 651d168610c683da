"""What the operators do once their task runs."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from airflow.sdk import BaseOperator, Context

from headwater.errors import ActionError, OwnershipError, describe
from headwater.orchestration.cloud_run import run_in_job
from headwater.orchestration.environment import dags_folder_of, is_offline, profile_name, project_root
from headwater.orchestration.hooks import HookConnections
from headwater.project.loading import Project, load_project
from headwater.project.units import IngestionUnit, Unit
from headwater.releases import form, incidents
from headwater.releases.intent import Run, scheduled_interval
from headwater.releases.step import NeedsCompute, Outcome, Step
from headwater.running import alerts
from headwater.running.opening import open_ledger
from headwater.running.runner import make_step, run_step, with_alerts
from headwater.services.profile import Services, services_for
from headwater.warehouse.opening import open_warehouse

_BY_HAND = ("manual", "asset_materialization")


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
        asked = form.intent_of(fields, is_by_hand=cause in _BY_HAND, user=dag_run.triggering_user_name)
    elif due_at and isinstance(unit, IngestionUnit):
        asked = form.intent_in_backfill(fields, scheduled_interval(unit.source.schedule, unit.source.timezone, due_at))
    else:
        asked = form.intent_in_backfill(fields, None)
    return Run(dag_run.run_id, cause, asked, form.is_dry_run(fields), is_offline(), due_at)


def run_step_of(task: BaseOperator, context: Context) -> Outcome:
    project, services = open_project(task)
    run = run_of(context, project.unit(task.dag_id))
    step = make_step(project, services, task.dag_id, task.task_id, run, context["ti"].try_number)
    step.is_ledger_only = services.profile.cloud_run is not None
    if "dbt" in task.dag.task_group_dict:
        step.listing = Path(task.dag.fileloc).with_suffix(".jsonl")
    try:
        return with_alerts(step, _here_or_in_job(step, task, context))
    except OwnershipError:
        if run.cause != "backfill":
            raise
        # Airflow runs a backfill's intervals side by side, whatever the DAG's max_active_runs.
        return Outcome("another run took over, and loads what this one fetched", is_skipped=True)


def _here_or_in_job(step: Step[Unit], task: BaseOperator, context: Context) -> Outcome:
    with suppress(NeedsCompute):
        return run_step(step)
    return run_in_job(step, profile_name(), context, task.execution_timeout)


def alert_on_failure(context: Context) -> None:
    task, error = context["task"], context.get("exception")
    if isinstance(error, ActionError | OwnershipError):
        return  # the unit is well, or in another run's hands
    project, services = open_project(task)
    why = describe(error) if isinstance(error, BaseException) else str(error or "it was stopped, or its process died.")
    alerts.report_failure(project, services, open_warehouse(services), task.dag_id, task.task_id, why)


def record_failure(context: Context) -> None:
    """For `headwater status`, of a task that is no step and so has not said so itself."""
    task = context["task"]
    if not isinstance(context.get("exception"), OwnershipError):
        with open_ledger(*open_project(task)) as db:
            incidents.record_failure(db, task.dag_id, context["run_id"], task.task_id, "its log in Airflow says why.")
