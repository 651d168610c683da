"""Runs one task, or whole DAGs in order. Airflow, the container and `headwater run` all come through here."""

import errno
import logging
import time
import traceback
from collections.abc import Collection, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from uuid import uuid4

from headwater import clock
from headwater.errors import (
    ActionError,
    DataError,
    HeadwaterError,
    InterruptedWork,
    OwnershipError,
    TransientError,
    UnreleasableCode,
    UsageError,
    describe,
    suggest,
)
from headwater.ledger.intent import Build, Intent, MayRelease, Run
from headwater.ledger.opening import open_warehouse
from headwater.ledger.warehouse import Warehouse
from headwater.migrations.upgrading import prepare
from headwater.privacy.marks import marks_of
from headwater.privacy.messages import message_of
from headwater.privacy.origins import ANY_COLUMN, Origin
from headwater.privacy.redacting import as_shown, may_quote_values
from headwater.project.loading import Project
from headwater.project.selection import select
from headwater.project.units import DbtUnit, IngestionUnit, TransformUnit, Unit
from headwater.releases import applying, costs, lifecycle, retention
from headwater.releases.code.edits import Edit, Edits, is_shared
from headwater.releases.personal import origins
from headwater.releases.step import NeedsCompute, Outcome, Step
from headwater.running import alerts
from headwater.running.kinds import kind_of
from headwater.running.retiring import follow_project
from headwater.stores.profile import Services

PAUSES_SECONDS = (0.2, 1, 4)
"""Before each repeat of a step that was interrupted."""

Result = Outcome | HeadwaterError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    dag: str
    task: str
    result: Result


def make_step(
    project: Project, services: Services, dag: str, task: str, run: Run, try_number: int | None = None
) -> Step[Unit]:
    unit = project.unit(dag)
    if task not in unit.tasks:
        raise UsageError(f"{dag} has no task '{task}'.{suggest(task, unit.tasks)}")
    words, run = run.asked.selected, _own_selection(project, unit, run)
    if words and not run.asked.selected:
        raise UsageError(f"{dag} has no model that '{' '.join(words)}' selects.")
    return Step(project, services, open_warehouse(services).for_task(dag, task), unit, task, run, try_number)


def _own_selection(project: Project, unit: Unit, run: Run) -> Run:
    """Returns the run with only those of its selected tables that this unit builds. A source builds none."""
    if not isinstance(run.asked, Build) or not run.asked.models:
        return run
    own = () if isinstance(unit, IngestionUnit) else select(project, run.asked.models).tables.intersection(unit.tables)
    return replace(run, asked=Build(run.asked.is_forced, tuple(sorted(own))))


def run_step(step: Step[Unit]) -> Outcome:
    with step.warehouse.session():
        try:
            outcome = _persevere(step)
        except (OwnershipError, NeedsCompute, ActionError, UnreleasableCode):
            raise  # another run or a job has the work now, or there is none, and this is no failure of the unit's
        except Exception as error:
            with suppress(HeadwaterError), step.warehouse.transaction() as db:
                db.ledger.failures.record(step.unit.name, step.run.id, step.task, message_of(error))
            raise
        finally:
            costs.record(step)
        if step.task == step.unit.last_task:
            _prune(step)
        return outcome


def run_dags(
    project: Project,
    services: Services,
    dags: Collection[str],
    intent: Intent,
    *,
    is_dry_run: bool = False,
    is_offline: bool = False,
    leaving_out: Collection[str] = (),
    may_release: MayRelease = "never",
    allows_empty: bool = False,
) -> Generator[Report, None, None]:
    """Runs these DAGs with the intent, and has all that is downstream catch up."""
    warehouse = open_warehouse(services)
    run_id = f"cli__{clock.now():%Y-%m-%dT%H:%M:%S}_{uuid4().hex[:6]}"
    named = Run(run_id, "cli", intent, is_dry_run, is_offline, may_release=may_release, allows_empty=allows_empty)
    is_prepared = False
    with warehouse.session():
        edited = _edits_to_release(project, services, warehouse, dags, may_release) if is_shared(services) else []
        has_released_code = False
        units = map(project.unit, dags) if is_dry_run else project.with_downstream(dags)
        # dbt would work in the profile's own warehouse, and not in a branch of it.
        dbt_units = {each.name for each in project.units.values() if services.branch and isinstance(each, DbtUnit)}
        for unit in (each for each in units if each.name not in {*leaving_out, *dbt_units}):
            run = _own_selection(project, unit, named) if unit.name in dags else replace(named, asked=Build())
            first = Step(project, services, warehouse, unit, unit.first_task, run, is_prepared=is_prepared)
            for report in _run_dag(first):
                is_prepared |= isinstance(report.result, Outcome)
                has_released_code |= _is_up_to_date(unit, report) and any(each.unit == unit.name for each in edited)
                yield report
            warehouse.engine.give_way()
        if is_prepared and not is_dry_run:
            follow_project(project, services, warehouse, may_release, has_released_code=has_released_code)


def _is_up_to_date(unit: Unit, report: Report) -> bool:
    """Returns whether this task has committed the unit's release, or has found that it needs none."""
    return isinstance(report.result, Outcome) and (report.task == unit.last_task or report.result.is_idle)


def _edits_to_release(
    project: Project, services: Services, warehouse: Warehouse, dags: Collection[str], may_release: MayRelease
) -> list[Edit]:
    """Refuses the whole run before it changes anything, if it would have to release code that it may not."""
    with warehouse.transaction() as db:
        prepare(db, project, services)
        edits = Edits(db.ledger, project, services, may_release)
        found = edits.in_run_of(dags)
        is_of_whole_project = may_release == "if_newer" and set(dags) == project.units.keys()
        edits.require_allowed([*found, *(edits.deletions() if is_of_whole_project else ())])
    return found


def with_alerts(step: Step[Unit], outcome: Outcome) -> Outcome:
    """Sends what the step raised. A job leaves that to its worker, which has the webhook's connection."""
    if outcome.is_warning:
        alerts.send(step.project, step.services, step.warehouse)
    return outcome


def _run_dag(first: Step[Unit]) -> Iterator[Report]:
    """Runs each task under the rules that Airflow would apply."""
    unit, waiting = first.unit, list(first.unit.tasks)
    passed: set[str] = set()
    spared: dict[str, Outcome] = {}
    running: dict[Future[Result], str] = {}
    runs_side_by_side = isinstance(unit, TransformUnit) and not first.warehouse.ledger.is_exclusive
    at_once = first.warehouse.engine.models_at_once if runs_side_by_side else 1
    with ThreadPoolExecutor(at_once) as threads:
        while (ready := [task for task in waiting if passed.issuperset(unit.tasks[task])]) or running:
            result: Result
            if not ready:
                done = wait(running, return_when=FIRST_COMPLETED).done.pop()
                task, result = running.pop(done), done.result()
            elif (task := waiting.pop(waiting.index(ready[0]))) in spared:
                result = spared[task]
            elif at_once > 1 and (ready[1:] or running):
                running[threads.submit(_result, _next_step(first, task, has_own_connection=True))] = task
                continue
            else:
                result = _result(_next_step(first, task, has_own_connection=False))
            if isinstance(result, Outcome) and not result.is_skipped:
                passed.add(task)
                waiting = [each for each in waiting if each not in result.skips]
                spared.update(result.spared)
            yield Report(unit.name, task, result)


def _next_step(first: Step[Unit], task: str, *, has_own_connection: bool) -> Step[Unit]:
    warehouse = first.warehouse.for_task(first.unit.name, task)
    if has_own_connection:
        warehouse = replace(warehouse, own_ledger=open_warehouse(first.services).own_ledger)
    return replace(first, task=task, warehouse=warehouse, is_prepared=first.is_prepared or task != first.task)


def _result(step: Step[Unit]) -> Result:
    """Whatever goes wrong in one DAG, the others go on."""
    try:
        return with_alerts(step, run_step(step))
    except (ActionError, UnreleasableCode):
        raise
    except OwnershipError as error:
        return error
    except Exception as error:
        alerts.report_failure(step.project, step.services, step.warehouse, step.unit.name, step.task, describe(error))
        return error if isinstance(error, HeadwaterError) else DataError("".join(traceback.format_exception(error)))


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
    if not step.is_prepared:
        with step.warehouse.transaction() as db:
            prepare(db, step.project, step.services)
    try:
        with _keeping_personal_values_out(step):
            return lifecycle.run_task(step, kind_of(step.unit))
    except OSError as error:
        hint = " Make room, and run it again." if error.errno == errno.ENOSPC else ""
        raise TransientError(f"{error}.{hint}") from error
    except ActionError as error:
        if isinstance(step.run.asked, Build):  # nobody is there to be told: it is finishing an earlier run's action
            raise DataError(str(error)) from error
        raise


@contextmanager
def _keeping_personal_values_out(step: Step[Unit]) -> Iterator[None]:
    try:
        yield
    except (NeedsCompute, OSError, UnreleasableCode):
        raise
    except Exception as error:
        if not may_quote_values(error):
            raise
        names = [name for table in step.unit.tables for name in step.project.declared.get(table, ())]
        if (shown := as_shown(error, marks_of(step.project), _origin_of_values(step, error), names)) is error:
            raise
        raise shown.with_traceback(error.__traceback__) from None


def _origin_of_values(step: Step[Unit], error: Exception) -> Origin:
    """After a passing fault, the warehouse may be what has failed, so it is not asked unless a column is personal."""
    if isinstance(error, TransientError) and marks_of(step.project).allow(ANY_COLUMN):
        return ANY_COLUMN
    with suppress(HeadwaterError), step.warehouse.transaction() as db:
        return origins.of_task(db.ledger, step.project, step.unit, step.task)
    return ANY_COLUMN


def _prune(step: Step[Unit]) -> None:
    """The release is committed whatever happens here, and its events must go out."""
    try:
        with step.transaction() as db:
            if db.is_apart:
                newest = db.ledger.tables.of_release(step.unit.name, db.ledger.releases.newest_number(step.unit.name))
                applying.drop_strays(db, newest)
            retention.prune(db, step.unit.name, step.project.settings.retention)
        if step.warehouse.own_ledger:
            with step.transaction() as db:
                retention.compact_now_and_then(db, step.unit.name)
    except HeadwaterError as error:
        log.warning("Old releases of %s were not pruned: %s", step.unit.name, error)
