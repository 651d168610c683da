"""Between an Airflow worker and the Cloud Run job that runs a step for it.

The job's output does not reach the worker, so its report travels through the ledger.
"""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from headwater.errors import (
    ActionError,
    HeadwaterError,
    NeedlessAction,
    OwnershipError,
    TerminalError,
    TransientError,
    describe,
)
from headwater.migrations.upgrading import prepare
from headwater.project.settings import SETTINGS_FILE
from headwater.project.units import Unit
from headwater.releases import ledger
from headwater.releases.step import Outcome, Step
from headwater.running.runner import run_step
from headwater.services.folders import LocalFolder
from headwater.warehouse.engine import insert_row

PACKAGE = Path(__file__).parents[1]
_ERRORS = {
    "needless": NeedlessAction,
    "action": ActionError,
    "ownership": OwnershipError,
    "terminal": TerminalError,
    "passing": TransientError,
}
_OF_TASK = "from ledger.reports where unit = ? and task = ? and run_key = ? and try_number"


def package_files() -> list[str]:
    return [
        each.name
        for each in LocalFolder(PACKAGE).entries()
        if each.name.endswith(".py") and not each.name.startswith("template/")
    ]


def project_files(root: Path) -> list[str]:
    names = (each.name for each in LocalFolder(root).entries("include"))
    return [SETTINGS_FILE, *(name for name in names if "__pycache__" not in name)]


def code_version(root: Path) -> str:
    """Stands for Headwater's own code and the project's, wherever each is installed."""
    total = hashlib.sha256()
    for folder, names in ((PACKAGE, package_files()), (root, project_files(root))):
        for name in names:
            total.update(hashlib.sha256(name.encode()).digest() + hashlib.sha256((folder / name).read_bytes()).digest())
    return total.hexdigest()[:16]


def _require_code(root: Path, expected: str) -> None:
    """Transient, because it is what a deploy looks like from half way."""
    if (own := code_version(root)) != expected:
        raise TransientError(f"the job has code {own} and the DAG has {expected}. Deploy both from one commit.")


def run_for_worker(step: Step[Unit], expected_code: str, finish: Callable[[Step[Unit], Outcome], Outcome]) -> Outcome:
    """In a job: runs the step if both have the same code, and leaves the worker a report either way."""
    try:
        _require_code(step.project.root, expected_code)
        outcome = finish(step, run_step(step))
    except Exception as error:
        with suppress(HeadwaterError):
            _leave_report(step, error)
        raise
    _leave_report(step, outcome)
    return outcome


def _place_of_report(step: Step[Unit]) -> dict[str, object]:
    key = ledger.run_key(step.run.id)
    return {"unit": step.unit.name, "task": step.task, "run_key": key, "try_number": step.attempt.try_number}


def _leave_report(step: Step[Unit], result: Outcome | Exception) -> None:
    report: dict[str, object]
    if isinstance(result, Outcome):
        report = {"outcome": vars(result)}
    else:
        report = {
            "error": describe(result),
            "kind": next((name for name, each in _ERRORS.items() if isinstance(result, each)), "passing"),
        }
    with step.warehouse.transaction() as db:
        prepare(db, step.project, step.services)
        db.execute(f"delete {_OF_TASK} = ?", *_place_of_report(step).values())  # Cloud Run may have retried the job
        insert_row(db, "ledger.reports", **_place_of_report(step), report=json.dumps(report))


def take_report(step: Step[Unit]) -> Outcome | HeadwaterError | None:
    """None if the job died before it could leave one."""
    with step.warehouse.transaction() as db:
        rows = db.rows(f"select report {_OF_TASK} = ?", *_place_of_report(step).values())
        db.execute(f"delete {_OF_TASK} <= ?", *_place_of_report(step).values())
    if not rows:
        return None
    report = json.loads(rows[-1][0])
    if "outcome" in report:
        return Outcome(**report["outcome"])
    return _ERRORS[report["kind"]](report["error"])
