"""A build that looks wrong beside the last release waits for a person. The stage keeps what they have accepted."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

import msgspec

from headwater import clock
from headwater.errors import ActionError, DataError
from headwater.ledger.intent import Accept, Rollback
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.privacy.messages import Message, joined, own_words
from headwater.project.spec import digest
from headwater.project.units import Unit
from headwater.releases.step import Step
from headwater.stores.folders import Folder
from headwater.tables.checks import FailedChecks, Verdict

_RELEASES_NOTED = 200
"""A warehouse that is restored to more releases than this before an acceptance asks for it again."""


@dataclass(frozen=True)
class Doubt:
    task: str
    table: str
    content: str
    """Stands for the change that is doubted."""
    build: str
    """Stands for the code and the releases that gave it. They give it again, whatever a sum's last digits do."""
    evidence: str
    """What the checks found, without the values that they quote."""

    @property
    def name(self) -> str:
        return f"{self.table}/{self.content[:8]}"


@dataclass(frozen=True)
class Acceptance:
    doubt: Doubt
    by: str
    at: datetime
    after_release: int
    known_releases: list[str] | None = None
    """The ids of the unit's last releases when it was made. Version 0.3 noted only the number `after_release`."""

    def is_spent(self, last: Release | None) -> bool:
        """Returns whether the unit has gone on since, so that the same change is doubted if it ever comes again."""
        if last and self.known_releases is not None:
            return last.release_id not in self.known_releases
        return last is not None and last.release > self.after_release


def releases_to_compare(ledger: Ledger, step: Step[Unit], release: Release, table: str) -> list[Release]:
    """Returns the release that readers see the table from.

    After a rollback upstream, also the last from before the mistake.
    """
    owner = ledger.owners.of([table]).get(table, release.unit)
    if isinstance(release.intent, Rollback) or not (last := ledger.releases.newest(owner)):
        return []
    # A model that has moved, or has come back, is shown from an earlier release than its owner's newest.
    is_shown_from_earlier = table in ledger.owners.of() and not ledger.tables.one(owner, last.release, table)
    shown = ledger.tables.last_shown(owner, table) if is_shown_from_earlier else None
    found = [ledger.releases.kept(owner, shown.release) if shown else last]
    for name in (
        sorted(step.project.ancestors(step.unit) & step.project.units.keys()) if release.follows_rollback else ()
    ):
        if (hold := ledger.holds.of_unit(step.project.units[name])) and hold.is_applied and hold.to_release:
            found.append(ledger.releases.last_before(owner, hold.unit, hold.to_release + 1))
    return [each for each in found if each and each.is_kept]


def settle(ledger: Ledger, step: Step[Unit], release: Release, verdict: Verdict) -> tuple[Verdict, FailedChecks | None]:
    """Records a table's checks, given what has been accepted. Returns the error too, if it may not be released."""
    doubt = None if verdict.having("failed") else _doubt_in(ledger, step, release, verdict)
    if doubt and (acceptance := _acceptance_of(ledger, step, doubt)):
        verdict, doubt = _as_accepted(verdict, acceptance), None
    ledger.checks.record(release, verdict.table, verdict.outcomes, replaces=step.was_tried)
    noted = {msgspec.json.encode(doubt).decode(): _evidence_in(verdict)} if doubt else {}
    ledger.incidents.update(
        release.unit, "doubt", noted, scope=verdict.table, is_sent=True
    )  # its task's failure alerts
    if not verdict.failures:
        return verdict, None
    return verdict, FailedChecks(verdict, _ways_out(release.unit, doubt) if doubt else None)


def waiting(ledger: Ledger, unit: str) -> list[Doubt]:
    return [msgspec.json.decode(each, type=Doubt) for each in ledger.incidents.subjects(unit, "doubt")]


def find(ledger: Ledger, unit: str, intent: Accept) -> Doubt:
    doubted = waiting(ledger, unit)
    for doubt in doubted:
        if (intent.doubt or "").rstrip(".") == doubt.name:  # it may have been copied from the end of a sentence
            return doubt
    lacks = f"{intent.doubt} is not doubted, or no longer" if intent.doubt else "accepting needs `doubt`"
    raise ActionError(f"{lacks}. Waiting in {unit}: {', '.join(each.name for each in doubted) or 'none'}.")


def accept(ledger: Ledger, step: Step[Unit], intent: Accept) -> None:
    unit = step.unit.name
    newest = ledger.releases.newest_number(unit)
    known = ledger.releases.ids(unit, after=newest - _RELEASES_NOTED)
    acceptance = Acceptance(find(ledger, unit, intent), intent.by, clock.now(), newest, known)
    content = msgspec.json.encode([*_acceptances(step), acceptance])
    step.services.stage.write(_path(unit), msgspec.json.format(content))


def drop_evidence(stage: Folder, unit: str, in_its_place: str) -> None:
    """Version 0.3 kept what was accepted with the rows that it quotes."""
    with suppress(FileNotFoundError):
        listed = msgspec.json.decode(stage.read(_path(unit)), type=list[Acceptance])
        bare = [replace(each, doubt=replace(each.doubt, evidence=in_its_place)) for each in listed]
        stage.write(_path(unit), msgspec.json.format(msgspec.json.encode(bare)))


def _doubt_in(ledger: Ledger, step: Step[Unit], release: Release, verdict: Verdict) -> Doubt | None:
    if not (doubted := verdict.having("doubted")):
        return None
    built_on = {**ledger.pins.of(release), release.unit: release.release - 1}
    release_ids = [each.release_id for unit, number in built_on.items() if (each := ledger.releases.kept(unit, number))]
    return Doubt(
        task=step.task,
        table=verdict.table,
        content=digest(verdict.table, [(each.check, each.content) for each in doubted]),
        build=digest(verdict.table, release.code_hash, release_ids),
        evidence=_evidence_in(verdict).without_values("…"),
    )


def _evidence_in(verdict: Verdict) -> Message:
    return joined("\n", (each.message for each in verdict.having("doubted")))


def evidence_for(ledger: Ledger, unit: str, doubt: Doubt) -> Message:
    return next(message for table, message in ledger.incidents.unresolved(unit, "doubt") if table == doubt.table)


def _acceptance_of(ledger: Ledger, step: Step[Unit], doubt: Doubt) -> Acceptance | None:
    """Only the table's last one counts, even in a warehouse that was restored to before the others."""
    last = next((each for each in reversed(_acceptances(step)) if each.doubt.table == doubt.table), None)
    if last is None or last.is_spent(ledger.releases.newest(step.unit.name)):
        return None
    return last if last.doubt.content == doubt.content or last.doubt.build == doubt.build else None


def _as_accepted(verdict: Verdict, acceptance: Acceptance) -> Verdict:
    findings = [
        replace(
            each, result="accepted", message=own_words(f"{acceptance.by} accepted what the check '{each.check}' found")
        )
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
