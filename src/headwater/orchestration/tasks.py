"""What the operators do once their task runs."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from airflow.sdk import BaseOperator, Context

from headwater import alerts, orders
from headwater.errors import OrderError, OwnershipError, describe
from headwater.orchestration.cloud_run import run_in_job
from headwater.orchestration.hooks import HookConnections
from headwater.orders import Order
from headwater.project.loading import Project, load_project
from headwater.project.units import IngestionUnit, Unit
from headwater.runner import make_step, run_step, with_alerts
from headwater.services import Services, services_for
from headwater.step import NeedsCompute, Outcome, Run, Step
from headwater.warehouse import ledger
from headwater.warehouse.opening import open_warehouse

_BY_HAND = ("manual", "asset_materialization")


def profile_name() -> str:
    return os.environ.get("HEADWATER_PROFILE") or "local"


def is_offline() -> bool:
    return bool(os.environ.get("HEADWATER_OFFLINE"))


def open_project(task: Any) -> tuple[Project, Services]:
    return open_project_at(Path(task.dag.fileloc).parents[2])


def open_project_at(usual: Path) -> tuple[Project, Services]:
    project = load_project(Path(os.environ.get("HEADWATER_PROJECT") or usual))
    return project, services_for(project, profile_name(), HookConnections())


def run_of(context: Context, unit: Unit) -> Run:
    dag_run = context["dag_run"]
    cause, form = str(getattr(dag_run.run_type, "value", dag_run.run_type)), dag_run.conf or {}
    due_at = dag_run.logical_date if cause in ("scheduled", "backfill") else None
    if cause == "backfill" and due_at and isinstance(unit, IngestionUnit):
        start, end = orders.scheduled_interval(unit.source.schedule, unit.source.timezone, due_at)
        order: Order | None = Order("backfill", start=start.isoformat(), end=end.isoformat())
    else:
        order = orders.from_form(form) if cause in _BY_HAND else None
    is_forced = cause in _BY_HAND and not order and form.get("force") is not False
    return Run(dag_run.run_id, cause, is_forced, is_offline(), order, due_at)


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
    if isinstance(error, OrderError | OwnershipError):
        return  # the unit is well, or in another run's hands
    _, services = open_project(task)
    why = describe(error) if isinstance(error, BaseException) else str(error or "it was stopped, or its process died.")
    alerts.report_failure(services, open_warehouse(services), task.dag_id, task.task_id, why)


def record_failure(context: Context) -> None:
    """For `headwater status`, of a task that is no step and so has not said so itself."""
    task = context["task"]
    if not isinstance(context.get("exception"), OwnershipError):
        with open_warehouse(open_project(task)[1]).transaction() as db:
            ledger.record_failure(db, task.dag_id, context["run_id"], task.task_id, "its log in Airflow says why.")
