"""Between an Airflow worker and the Cloud Run job that runs a step for it.

The job's output does not reach the worker, so its report travels through the ledger.
"""

import hashlib
import json
from pathlib import Path

from headwater.errors import HeadwaterError, OrderError, OwnershipError, TerminalError, TransientError, describe
from headwater.project.settings import SETTINGS_FILE
from headwater.step import Outcome
from headwater.storage import LocalFolder
from headwater.warehouse import schema
from headwater.warehouse.engine import Database, insert_row
from headwater.warehouse.ledger import Attempt

PACKAGE = Path(__file__).parent
_ERRORS = {"order": OrderError, "ownership": OwnershipError, "terminal": TerminalError, "passing": TransientError}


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


def require_code(root: Path, expected: str) -> None:
    """Transient, because it is what a deploy looks like from half way."""
    if (own := code_version(root)) != expected:
        raise TransientError(f"the job has code {own} and the DAG has {expected}. Deploy both from one commit.")


def leave_report(warehouse: Database, attempt: Attempt, result: Outcome | Exception) -> None:
    report: dict[str, object]
    if isinstance(result, Outcome):
        report = {"outcome": vars(result)}
    else:
        report = {
            "error": describe(result),
            "kind": next((name for name, each in _ERRORS.items() if isinstance(result, each)), "passing"),
        }
    with warehouse.transaction() as db:
        schema.prepare(db)
        insert_row(db, "ledger.reports", **vars(attempt), report=json.dumps(report))


def take_report(warehouse: Database, attempt: Attempt) -> Outcome | HeadwaterError | None:
    """None if the job died before it could leave one."""
    where = "from ledger.reports where unit = ? and task = ? and run_id = ? and try_number"
    with warehouse.transaction() as db:
        rows = db.rows(f"select report {where} = ?", *vars(attempt).values())
        db.execute(f"delete {where} <= ?", *vars(attempt).values())
    if not rows:
        return None
    report = json.loads(rows[-1][0])
    if "outcome" in report:
        return Outcome(**report["outcome"])
    return _ERRORS[report["kind"]](report["error"])
