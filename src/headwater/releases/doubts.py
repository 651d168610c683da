"""A build that looks wrong beside the last release waits for a person. The stage keeps what they have accepted."""

from dataclasses import dataclass, replace
from datetime import datetime

import msgspec

from headwater.errors import ActionError, DataError
from headwater.project.spec import digest
from headwater.project.units import Unit
from headwater.releases import holds, incidents, ledger
from headwater.releases.intent import Accept, Rollback
from headwater.releases.ledger import Release
from headwater.releases.step import Step
from headwater.warehouse.checks import FailedChecks, Verdict
from headwater.warehouse.engine import Statements


@dataclass(frozen=True)
class Doubt:
    task: str
    table: str
    content: str
    """Stands for the change that is doubted."""
    build: str
    """Stands for the code and the releases that gave it. They give it again, whatever a sum's last digits do."""
    evidence: str

    @property
    def name(self) -> str:
        return f"{self.table}/{self.content[:8]}"


@dataclass(frozen=True)
class Acceptance:
    doubt: Doubt
    by: str
    at: datetime
    after_release: int
    """It is spent once the warehouse has a later release, so the same change is doubted if it ever comes again."""


def undoes_a_mistake(db: Statements, step: Step[Unit], release: Release) -> bool:
    """A rollback, here or upstream, is not compared with the release that it takes back."""
    if not release.follows_rollback:
        return False
    upstream = (step.project.units[name] for name in step.project.ancestors(step.unit) if name in step.project.units)
    return isinstance(release.intent, Rollback) or any(holds.of_unit(db, each) for each in upstream)


def settle(db: Statements, step: Step[Unit], release: Release, verdict: Verdict) -> tuple[Verdict, FailedChecks | None]:
    """Records a table's checks, given what has been accepted. Returns the error too, if it may not be released."""
    doubt = None if verdict.having("failed") else _doubt_in(db, step, release, verdict)
    if doubt and (acceptance := _acceptance_of(step, release, doubt)):
        verdict, doubt = _as_accepted(verdict, acceptance), None
    ledger.record_checks(db, release, verdict.table, verdict.outcomes)
    noted = {msgspec.json.encode(doubt).decode(): doubt.evidence} if doubt else {}
    incidents.update(db, release.unit, "doubt", noted, scope=verdict.table, is_sent=True)  # its task's failure alerts
    if not verdict.failures:
        return verdict, None
    return verdict, FailedChecks(verdict, _ways_out(release.unit, doubt) if doubt else None)


def waiting(db: Statements, unit: str) -> list[Doubt]:
    return [msgspec.json.decode(each, type=Doubt) for each in incidents.subjects(db, unit, "doubt")]


def find(db: Statements, unit: str, intent: Accept) -> Doubt:
    doubted = waiting(db, unit)
    for doubt in doubted:
        if intent.doubt == doubt.name:
            return doubt
    lacks = f"{intent.doubt} is not doubted, or no longer" if intent.doubt else "accepting needs `doubt`"
    raise ActionError(f"{lacks}. Waiting in {unit}: {', '.join(each.name for each in doubted) or 'none'}.")


def accept(db: Statements, step: Step[Unit], intent: Accept) -> None:
    unit = step.unit.name
    acceptance = Acceptance(find(db, unit, intent), intent.by, ledger.now(), ledger.newest_number(db, unit))
    content = msgspec.json.encode([*_acceptances(step), acceptance])
    step.services.stage.write(_path(unit), msgspec.json.format(content))


def _doubt_in(db: Statements, step: Step[Unit], release: Release, verdict: Verdict) -> Doubt | None:
    if not (doubted := verdict.having("doubted")):
        return None
    built_on = {**ledger.pins(db, release), release.unit: release.release - 1}
    release_ids = [each.release_id for unit, number in built_on.items() if (each := ledger.kept(db, unit, number))]
    return Doubt(
        task=step.task,
        table=verdict.table,
        content=digest(verdict.table, [(each.check, each.content) for each in doubted]),
        build=digest(verdict.table, release.code_hash, release_ids),
        evidence="\n".join(each.message for each in doubted),
    )


def _acceptance_of(step: Step[Unit], release: Release, doubt: Doubt) -> Acceptance | None:
    for each in _acceptances(step):
        is_unspent = release.release - 1 <= each.after_release
        if is_unspent and (each.doubt.content == doubt.content or each.doubt.build == doubt.build):
            return each
    return None


def _as_accepted(verdict: Verdict, acceptance: Acceptance) -> Verdict:
    findings = [
        replace(each, result="accepted", message=f"{acceptance.by} accepted what the check '{each.check}' found")
        if each.result == "doubted"
        else each
        for each in verdict.findings
    ]
    return replace(verdict, findings=findings)


def _ways_out(unit: str, doubt: Doubt) -> str:
    return (
        f"Correct the input or the model or, if this is right, run: headwater accept {doubt.name}\n"
        f"In Airflow, trigger {unit} with the action 'accept' and the doubt {doubt.name}."
    )


def _acceptances(step: Step[Unit]) -> list[Acceptance]:
    path = _path(step.unit.name)
    try:
        return msgspec.json.decode(step.services.stage.read(path), type=list[Acceptance])
    except FileNotFoundError:
        return []
    except msgspec.DecodeError as error:
        place = f"{step.services.profile.stage}/{path}"
        raise DataError(f"{place} is damaged ({error}). Restore it, or delete it and accept again.") from None


def _path(unit: str) -> str:
    return f"{unit}/accepted.json"
