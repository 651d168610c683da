"""When a task of `before` or `after` runs, and how its failure shows."""

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowSkipException

from headwater.errors import ActionError, UsageError, describe
from headwater.ledger.intent import Accept, Replay, Rollback, Run, Withdraw
from headwater.ledger.ledger import Ledger
from headwater.ledger.opening import open_warehouse
from headwater.orchestration.environment import FILE_DROP
from headwater.orchestration.making_up import is_making_up
from headwater.orchestration.tasks import open_project, run_of
from headwater.privacy.marks import marks_of
from headwater.privacy.messages import quoting
from headwater.privacy.origins import ANY_COLUMN
from headwater.project.units import Unit
from headwater.releases import owed_tasks
from headwater.releases.resolving import Declined, resolve
from headwater.running import alerts
from headwater.running.ledger_access import open_current_ledger

_IN_THE_LOG = "its log in Airflow says why."
_WAY_OUT = "Mend that, and clear the task with all that is downstream of it."


def skip_unless_due(context: Context) -> None:
    task = context["task"]
    project, services = open_project(task)
    unit = project.unit(task.dag_id)
    if not (own := unit.own_tasks.get(task.task_id)):
        raise UsageError(f"{unit.path} no longer has the task {task.task_id}. Run `headwater render`.")
    if not own.runs_in(services.profile_name):
        raise AirflowSkipException(f"It does not run in the profile '{services.profile_name}'.")
    if task.task_id.startswith("after."):
        release = context["ti"].xcom_pull(unit.last_task, key="release")
        with open_current_ledger(project, services) as db:
            owed_tasks.settle(db.ledger, unit.name, release)
    elif unit.kind == "serving" and is_making_up(context, unit):
        raise AirflowSkipException("It is not needed: this run only makes up for the tasks of `after`.")
    else:
        with open_current_ledger(project, services) as db:
            try:
                run = run_of(context, unit)
                reason = _reason_not_to_repeat(unit, run) or reason_not_to_prepare(db.ledger, unit, run)
            except ActionError as error:  # the DAG's own first task says so
                reason = str(error).removesuffix(".")
        if reason:
            raise AirflowSkipException(f"It is not needed: {reason}.")


def _reason_not_to_repeat(unit: Unit, run: Run) -> str | None:
    """The file may be the task's own, and would start it again for ever."""
    is_for_a_file = unit.kind == "ingestion" and run.cause in (FILE_DROP, "asset_triggered")
    return "a file that has already come started this run" if is_for_a_file else None


def reason_not_to_prepare(ledger: Ledger, unit: Unit, run: Run) -> str | None:
    """A task that prepares for a run costs money and has effects, and must not stand in the way of a rollback."""
    if run.is_offline and unit.is_remote:
        return "the source needs a network"
    if run.is_dry_run:
        return "this is a dry run"
    intent = resolve(ledger, unit, run)
    if isinstance(intent, Declined):
        return intent.reason
    takes_from_stage = isinstance(intent, Accept | Withdraw) or (isinstance(intent, Replay) and not intent.also_fetches)
    if isinstance(intent, Rollback) or (takes_from_stage and unit.kind == "ingestion"):
        return f"this is a {intent.action}"
    return None


def note_outcome(context: Context, *, has_passed: bool) -> None:
    """A failure stands until this very task passes: no later run with nothing to do makes up for it."""
    task, error = context["task"], context.get("exception")
    project, services = open_project(task)
    found = {}
    if not has_passed:
        said = describe(error) if isinstance(error, BaseException) else _IN_THE_LOG
        why = quoting(marks_of(project), said, ANY_COLUMN, _IN_THE_LOG)
        found[""] = f"{task.task_id} failed in the run '{context['run_id']}': " + why + f"\n{_WAY_OUT}"
    with open_current_ledger(project, services) as db:
        db.ledger.lock("alerts")
        db.ledger.incidents.update(task.dag_id, "task", found, scope=task.task_id)
    if found:
        alerts.send(project, services, open_warehouse(services))
