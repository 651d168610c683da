"""Runs one task, or whole DAGs in order. Airflow, the container and `headwater run` all come through here."""

import errno
import logging
import time
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any
from uuid import uuid4

from headwater import alerts, handover, orders
from headwater.errors import (
    DataError,
    HeadwaterError,
    InterruptedWork,
    OrderError,
    OwnershipError,
    TransientError,
    UsageError,
    describe,
    suggest,
)
from headwater.orders import Order
from headwater.project.loading import Project
from headwater.project.units import DbtUnit, IngestionUnit, Unit
from headwater.releasing import concluded, was_loaded
from headwater.services import Services
from headwater.step import NeedsCompute, Outcome, Run, Step
from headwater.warehouse import ledger, retention, schema
from headwater.warehouse.engine import Database
from headwater.warehouse.opening import open_warehouse

PAUSES_SECONDS = (0.2, 1, 4)
"""Before each repeat of a step that met a deadlock or lost its connection."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    dag: str
    task: str
    result: Outcome | HeadwaterError


def make_step(
    project: Project, services: Services, dag: str, task: str, run: Run, try_number: int | None = None
) -> Step[Unit]:
    unit = project.unit(dag)
    if task not in unit.tasks:
        raise UsageError(f"{dag} has no task '{task}'.{suggest(task, unit.tasks)}")
    return Step(project, services, open_warehouse(services), unit, task, run, try_number)


def run_step(step: Step[Unit]) -> Outcome:
    with _connection_kept(step.warehouse, step.unit):
        try:
            outcome = _persevere(step)
        except (OwnershipError, NeedsCompute, OrderError):
            raise  # another run or a job has the work now, or there is none, and this is no failure of the unit's
        except Exception as error:
            with suppress(HeadwaterError), step.warehouse.transaction() as db:
                ledger.record_failure(db, step.unit.name, step.run.id, step.task, describe(error))
            raise
        if step.task == step.unit.last_task:
            _prune(step)
        return outcome


def _prune(step: Step[Unit]) -> None:
    """The release is committed whatever happens here, and its events must go out."""
    try:
        with step.transaction() as db:
            retention.prune(db, step.unit.name, step.project.settings.retention)
    except HeadwaterError as error:
        log.warning("Old releases of %s were not pruned: %s", step.unit.name, error)


def run_for_worker(step: Step[Unit], code_version: str) -> Outcome:
    """In a job: runs the step if both have the same code, and leaves the worker a report either way."""
    try:
        handover.require_code(step.project.root, code_version)
        outcome = run_step(step)
    except Exception as error:
        with suppress(HeadwaterError):
            handover.leave_report(step.warehouse, step.attempt, error)
        raise
    handover.leave_report(step.warehouse, step.attempt, outcome)
    return outcome


def run_dags(
    project: Project,
    services: Services,
    dags: Collection[str],
    *,
    is_forced: bool = False,
    is_offline: bool = False,
    order: Order | None = None,
) -> Iterator[Report]:
    """Runs these DAGs and all that is downstream, each task under the rules that Airflow would apply."""
    warehouse = open_warehouse(services)
    run_id = f"cli__{ledger.now():%Y-%m-%dT%H:%M:%S}_{uuid4().hex[:6]}"
    for unit in map(project.unit, dags) if order and order.is_dry_run else project.with_downstream(dags):
        is_named = unit.name in dags
        run = Run(run_id, "cli", is_forced and is_named, is_offline, order if is_named else None)
        passed: set[str] = set()
        skipped: set[str] = set()
        with _connection_kept(warehouse, unit):
            for task, before in unit.tasks.items():
                if passed.issuperset(before) and task not in skipped:
                    result = _result(Step(project, services, warehouse, unit, task, run, is_prepared=bool(passed)))
                    if isinstance(result, Outcome) and not result.is_skipped:
                        passed.add(task)
                        skipped.update(result.skips)
                    yield Report(unit.name, task, result)


def lost_sources(project: Project, services: Services) -> list[str]:
    """Those whose rows are in the stage and not in the warehouse. All that reads them waits for them."""
    with open_warehouse(services).transaction() as db:
        schema.prepare(db)
        unreleased = [unit.name for unit in project.sources if not ledger.newest(db, unit.name)]
    return [name for name in unreleased if was_loaded(services, name)]


def holds(project: Project, services: Services) -> dict[str, str]:
    with open_warehouse(services).transaction() as db:
        schema.prepare(db)
        return {name: why for name in project.units if (why := orders.hold(db, services, name))}


def _connection_kept(warehouse: Database, unit: Unit) -> AbstractContextManager[object]:
    """Fetching and parsing can be slow, and must not keep others out of the warehouse meanwhile. Nor must dbt be."""
    return (
        nullcontext() if warehouse.is_exclusive and isinstance(unit, IngestionUnit | DbtUnit) else warehouse.session()
    )


def _result(step: Step[Unit]) -> Outcome | HeadwaterError:
    """Whatever goes wrong in one DAG, the others go on."""
    try:
        return with_alerts(step, run_step(step))
    except OrderError:
        raise
    except OwnershipError as error:
        return error
    except Exception as error:
        alerts.report_failure(step.services, step.warehouse, step.unit.name, step.task, describe(error))
        return error if isinstance(error, HeadwaterError) else DataError("".join(traceback.format_exception(error)))


def with_alerts(step: Step[Unit], outcome: Outcome) -> Outcome:
    """Sends what the step raised. A job leaves that to its worker, which has the webhook's connection."""
    if outcome.is_warning:
        alerts.send(step.services, step.warehouse)
    return outcome


def _persevere(step: Step[Unit]) -> Outcome:
    """Any step can run twice, so the whole of it is repeated, and not just the transaction that was lost."""
    for pause in PAUSES_SECONDS:
        try:
            return _once(step)
        except InterruptedWork as error:
            log.warning("Repeating %s: %s", step.task, error)
            time.sleep(pause)
    return _once(step)


def _once(step: Step[Unit]) -> Outcome:
    # Imported on use: a transform task should not wait for Arrow to load.
    action: Callable[[Step[Any]], Outcome] = import_module(f"headwater.{step.unit.steps}.steps").action(step.task)
    with step.transaction() as db:
        if not step.is_prepared:
            schema.prepare(db)
        if step.task == step.unit.last_task and (outcome := concluded(db, step)):
            return outcome
        if step.unit.needs_claim(step.task):
            step.claim(db)
    try:
        return action(step)
    except OSError as error:
        hint = " Make room, and run it again." if error.errno == errno.ENOSPC else ""
        raise TransientError(f"{error}.{hint}") from error
