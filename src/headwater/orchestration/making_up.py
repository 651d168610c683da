"""A run that has nothing to build goes on to its tasks of `after` all the same, if an earlier release owes them.

Airflow would skip all that follows a skipped task. So the first task passes, and tells the others to pass too.
"""

from dataclasses import replace

from airflow.sdk import Context

from headwater.project.units import Unit
from headwater.releases import owed_tasks
from headwater.releases.step import Outcome, Step
from headwater.reports.attention import reason_for_attention

_KEY = "only_after"


def is_making_up(context: Context, unit: Unit) -> bool:
    """Returns whether this run's first task has found nothing to do but the tasks of `after`."""
    ti = context["ti"]
    has_after = any(name.startswith("after.") for name in unit.own_tasks)
    return has_after and ti.task_id != unit.first_task and bool(ti.xcom_pull(unit.first_task, key=_KEY))


def pass_on(step: Step[Unit]) -> Outcome:
    """Returns the outcome of a later task in such a run."""
    if step.task != step.unit.last_task:
        return Outcome("nothing to do, but for the tasks of `after`")
    with step.warehouse.transaction() as db:
        events, attention = owed_tasks.events(db.ledger, step.unit), reason_for_attention(db, step)
    return Outcome("nothing is new, and the tasks of `after` are owed", events=events, attention=attention)


def unless_owed(step: Step[Unit], outcome: Outcome, context: Context) -> Outcome:
    """Returns the outcome, or one that lets the run go on if this one would skip tasks that are owed."""
    unit = step.unit
    ends_the_run = outcome.is_skipped and step.task in (unit.first_task, unit.last_task)
    if not ends_the_run or step.run.is_dry_run or not unit.own_tasks:
        return outcome
    with step.warehouse.transaction() as db:
        if not owed_tasks.describe(db.ledger, unit, step.services.profile_name):
            return outcome
    message = f"{outcome.message}, and the tasks of `after` are owed"
    if step.task == unit.last_task:
        return replace(pass_on(step), message=message)
    context["ti"].xcom_push(_KEY, True)
    return Outcome(message)
