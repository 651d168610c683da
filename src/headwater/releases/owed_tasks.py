"""Only Airflow runs the tasks of `after`. From a release until they start, the ledger says that they are owed.

So if a command has published, or a run has died after it did, the DAG's next run makes up for them.
"""

from collections.abc import Mapping
from typing import Any

from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.privacy.messages import Message
from headwater.project.units import Unit
from headwater.releases.step import Conclusion, Outcome


def note(ledger: Ledger, unit: Unit, release: Release, outcome: Outcome) -> None:
    """Is called as the release is committed. One that changed nothing for readers owes nothing new."""
    if not outcome.is_skipped and any(name.startswith("after.") for name in unit.own_tasks):
        ledger.incidents.update(unit.name, "owed", {str(release.release): Message()}, is_sent=True)


def describe(ledger: Ledger, unit: Unit, profile: str) -> str | None:
    """Returns what is owed in this profile, if anything is."""
    tasks = [name for name, each in unit.own_tasks.items() if name.startswith("after.") and each.runs_in(profile)]
    if not tasks or not (number := _owing_release(ledger, unit.name)):
        return None
    return f"release {number} still owes {', '.join(tasks)}, which the DAG's next run in Airflow will run"


def events(ledger: Ledger, unit: Unit) -> Mapping[str, Mapping[str, Any]]:
    """Returns the Asset events of the release that owes the tasks, from which they learn what was released."""
    number = _owing_release(ledger, unit.name)
    release = ledger.releases.kept(unit.name, number or 0)
    concluded = release and ledger.tasks.result_if_any(release, unit.last_task, Conclusion)
    return concluded.outcome.events if concluded else {name: {"release": number} for name in unit.outlets}


def settle(ledger: Ledger, unit: str, through_release: int | None) -> None:
    """Is called as a task of `after` starts. From then on, a failure of that task is what shows."""
    ledger.lock(unit)
    if (number := _owing_release(ledger, unit)) and number <= (through_release or number):
        ledger.incidents.update(unit, "owed", {})


def _owing_release(ledger: Ledger, unit: str) -> int | None:
    return max(map(int, ledger.incidents.subjects(unit, "owed")), default=None)
