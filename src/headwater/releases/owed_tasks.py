"""Only Airflow runs the tasks of `after`. From a release until they start, the ledger says that they are owed.

So if a command has published, or a run has died after it did, the DAG's next run makes up for them.
"""

from collections.abc import Mapping
from typing import Any

from headwater.privacy.messages import Message
from headwater.project.units import Unit
from headwater.releases import incidents, ledger
from headwater.releases.ledger import Release
from headwater.releases.step import Conclusion, Outcome
from headwater.warehouse.engine import Statements


def note(db: Statements, unit: Unit, release: Release, outcome: Outcome) -> None:
    """Is called as the release is committed. One that changed nothing for readers owes nothing new."""
    if not outcome.is_skipped and any(name.startswith("after.") for name in unit.own_tasks):
        incidents.update(db, unit.name, "owed", {str(release.release): Message()}, is_sent=True)


def describe(db: Statements, unit: Unit, profile: str) -> str | None:
    """Returns what is owed in this profile, if anything is."""
    tasks = [name for name, each in unit.own_tasks.items() if name.startswith("after.") and each.runs_in(profile)]
    if not tasks or not (number := _owing_release(db, unit.name)):
        return None
    return f"release {number} still owes {', '.join(tasks)}, which its DAG's next run in Airflow makes up for"


def events(db: Statements, unit: Unit) -> Mapping[str, Mapping[str, Any]]:
    """Returns the Asset events of the release that owes the tasks, from which they learn what was released."""
    number = _owing_release(db, unit.name)
    release = ledger.kept(db, unit.name, number or 0)
    concluded = release and ledger.result_if_any(db, release, unit.last_task, Conclusion)
    return concluded.outcome.events if concluded else {name: {"release": number} for name in unit.outlets}


def settle(db: Statements, unit: str, through_release: int | None) -> None:
    """Is called as a task of `after` starts. From then on, a failure of that task is what shows."""
    db.lock(unit)
    if (number := _owing_release(db, unit)) and number <= (through_release or number):
        incidents.update(db, unit, "owed", {})


def _owing_release(db: Statements, unit: str) -> int | None:
    return max(map(int, incidents.subjects(db, unit, "owed")), default=None)
