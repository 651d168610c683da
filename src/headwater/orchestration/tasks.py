"""What the operators do once their task runs."""

import os
from pathlib import Path
from typing import Any

from airflow.sdk import BaseOperator, Context

from headwater import alerts
from headwater.errors import describe
from headwater.orchestration.cloud_run import run_in_job
from headwater.orchestration.hooks import HookConnections
from headwater.project.loading import Project, load_project
from headwater.runner import make_step, run_step, with_alerts
from headwater.services import Services, services_for
from headwater.step import NeedsCompute, Outcome, Run
from headwater.warehouse.opening import open_warehouse

_BY_HAND = ("manual", "asset_materialization")


def _profile() -> str:
    return os.environ.get("HEADWATER_PROFILE") or "local"


def is_offline() -> bool:
    return bool(os.environ.get("HEADWATER_OFFLINE"))


def open_project(task: Any) -> tuple[Project, Services]:
    project = load_project(Path(os.environ.get("HEADWATER_PROJECT") or Path(task.dag.fileloc).parents[2]))
    return project, services_for(project, _profile(), HookConnections())


def run_of(context: Context) -> Run:
    dag_run = context["dag_run"]
    cause = str(getattr(dag_run.run_type, "value", dag_run.run_type))
    is_forced = cause in _BY_HAND and (dag_run.conf or {}).get("force") is not False
    return Run(dag_run.run_id, cause, is_forced, is_offline())


def run_step_of(task: BaseOperator, context: Context) -> Outcome:
    project, services = open_project(task)
    step = make_step(project, services, task.dag_id, task.task_id, run_of(context), context["ti"].try_number)
    step.is_ledger_only = services.profile.cloud_run is not None
    try:
        outcome = run_step(step)
    except NeedsCompute:
        outcome = None
    return with_alerts(step, outcome or run_in_job(step, _profile(), context, task.execution_timeout))


def alert_on_failure(context: Context) -> None:
    task, error = context["task"], context.get("exception")
    _, services = open_project(task)
    why = describe(error) if isinstance(error, BaseException) else str(error or "it was stopped, or its process died.")
    alerts.report_failure(services, open_warehouse(services), task.dag_id, task.task_id, why)
