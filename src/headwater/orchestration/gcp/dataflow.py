"""Starts a dataflow source's template."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowOptionalProviderFeatureException

from headwater.errors import UsageError
from headwater.ingest import delivery_log
from headwater.ingest.fetchers import dataflow
from headwater.ledger.intent import Backfill, Run, scheduled_interval
from headwater.orchestration.own_tasks import reason_not_to_prepare
from headwater.orchestration.tasks import open_project, run_of
from headwater.project.loading import Project
from headwater.project.units import IngestionUnit
from headwater.running.ledger_access import open_current_ledger
from headwater.stores.profile import Services, fill

_COME_TO_NOTHING = {f"JOB_STATE_{each}" for each in ("FAILED", "CANCELLED", "CANCELLING", "DRAINED", "DRAINING")}

log = logging.getLogger(__name__)


class Launch(NamedTuple):
    run: Callable[[], object]
    """Until the job has ended well."""
    cancel: Callable[[], None]


@contextmanager
def job_of(task: BaseOperator, context: Context) -> Iterator[Launch | None]:
    """Starts it through the provider's operator, which is in no DAG, so Jinja never sees its parameters."""
    project, services = open_project(task)
    unit = project.unit(task.dag_id)
    if not isinstance(unit, IngestionUnit) or not unit.source.template:
        raise UsageError(f"{unit.path} is no longer a dataflow source. Run `headwater render`.")
    run, source = run_of(context, unit), unit.source
    if reason := _reason_not_to_start(project, services, unit, run):
        log.info("No job is started: %s.", reason)
        yield None
        return
    if isinstance(run.asked, Backfill):
        interval = run.asked.interval(source.timezone)
    else:
        interval = scheduled_interval(source.schedule, source.timezone, run.due_at or datetime.now(UTC))
    folder, google = services.profile.folders[unit.source.folder], services.profile.google
    if not google or not folder.startswith("gs://"):
        raise UsageError(
            f"Dataflow writes to Cloud Storage, and this profile's folder '{unit.source.folder}' is {folder}."
        )
    try:
        from airflow.providers.google.cloud.operators.dataflow import DataflowTemplatedJobStartOperator
    except (ImportError, AirflowOptionalProviderFeatureException) as error:
        raise UsageError("a dataflow source needs Headwater's extra [dataflow], on Airflow's workers.") from error

    template, output = fill(unit.source.template, f"the template in {unit.path}"), dataflow.new_output()
    [table] = unit.source.tables.values()
    operator = DataflowTemplatedJobStartOperator(
        task_id=task.task_id,
        template=template.path,
        job_name=dataflow.job_name(unit.name, output),
        append_job_name=False,
        project_id=google.project,
        location=template.location,
        parameters=dataflow.parameters(template, table, folder, output, interval),
        environment=template.environment,
        gcp_conn_id=google.connection,
        impersonation_chain=template.impersonate or None,
        wait_until_finished=True,
        deferrable=False,
    )
    earlier = _output_not_yet_loaded(project, services, unit, run)
    if earlier and (job := _job_named(operator, dataflow.job_name(unit.name, earlier))):
        log.info("An earlier try has started the job %s. This one waits for that.", job["name"])
        operator.job, operator.job_name, output = job, job["name"], earlier
        place = {"job_id": job["id"], "location": operator.location, "project_id": google.project}
        yield Launch(partial(operator.hook.wait_for_done, job_name=job["name"], **place), operator.on_kill)
    else:
        dataflow.note_launch(services.stage, unit.name, run.id, output)
        yield Launch(partial(operator.execute, context), operator.on_kill)
    dataflow.note_finished(services.stage, unit.name, output, operator.job["id"])


def _output_not_yet_loaded(project: Project, services: Services, unit: IngestionUnit, run: Run) -> str | None:
    """Finds the output of an earlier try. Once that is loaded, to clear the task is to ask for another job."""
    if not (output := dataflow.last_launch(services.stage, unit.name, run.id)):
        return None
    with open_current_ledger(project, services) as db:
        return None if output in delivery_log.as_released(db.ledger, unit.name).every_cursor() else output


def _job_named(operator: Any, name: str) -> dict[str, Any] | None:
    """Ignores a job that has come to nothing."""
    jobs = operator.hook.get_conn().projects().locations().jobs()
    request = jobs.list(projectId=operator.project_id, location=operator.location, name=name)
    while request is not None:
        page = request.execute(num_retries=operator.hook.num_retries)
        for job in page.get("jobs", ()):
            if job["name"] == name:
                return None if job["currentState"] in _COME_TO_NOTHING else job
        request = jobs.list_next(request, page)
    return None


def _reason_not_to_start(project: Project, services: Services, unit: IngestionUnit, run: Run) -> str | None:
    """A job costs money, so none is started whose output `fetch` would not take."""
    with open_current_ledger(project, services) as db:
        reason = reason_not_to_prepare(db.ledger, unit, run)
    has_intervals = bool(unit.source.template and unit.source.template.interval_parameters)
    return reason or ("this backfill needs none" if isinstance(run.asked, Backfill) and not has_intervals else None)
