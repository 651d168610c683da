"""Starts a dataflow source's template."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowOptionalProviderFeatureException

from headwater.errors import UsageError
from headwater.ingest.fetchers import dataflow
from headwater.orchestration.tasks import is_offline, open_project
from headwater.project.units import IngestionUnit
from headwater.services import fill

log = logging.getLogger(__name__)


@contextmanager
def job_of(task: BaseOperator, context: Context) -> Iterator[BaseOperator | None]:
    """The provider's operator, to execute. It is in no DAG, so Jinja never sees its parameters. None if offline."""
    project, services = open_project(task)
    unit = project.unit(task.dag_id)
    if not isinstance(unit, IngestionUnit) or not unit.source.template:
        raise UsageError(f"{unit.path} is no longer a dataflow source. Run `headwater render`.")
    if is_offline() and unit.source.is_remote:
        log.info("Left out, because it needs a network.")
        yield None
        return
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
        job_name=unit.name.replace("_", "-"),
        project_id=google.project,
        location=template.location,
        parameters=dataflow.parameters(template, table, folder, output),
        environment=template.environment,
        gcp_conn_id=google.connection,
        impersonation_chain=template.impersonate or None,
        wait_until_finished=True,
        deferrable=False,
    )
    yield operator
    dataflow.note_finished(services.folder(services.profile.stage), unit.name, output, operator.job["id"])
