"""Each unit's release, whether it is stale or held, and why. What is stale is for the unit's own `plan` to say."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from headwater.project.loading import Project
from headwater.project.units import IngestionUnit, ServingUnit, TransformUnit, Unit
from headwater.releases import doubts, holds, incidents, ledger, ownership, states
from headwater.releases.ledger import Release
from headwater.releases.planning import Plan
from headwater.reports.inbox import inbox_news
from headwater.reports.lateness import lateness
from headwater.reports.plans import plan_of
from headwater.running.opening import open_current_ledger
from headwater.serve import unpublishing
from headwater.serve.results import control_of, prepared_by
from headwater.services.profile import Services
from headwater.warehouse.engine import Transaction, quote

State = Literal["fresh", "held", "doubted", "stale", "late", "building", "waiting", "failed", "broken", "retired"]
_KINDS_OF_TABLES: tuple[incidents.Kind, ...] = ("check", "promise")
_IF_IT_DIED = "If that run died, the next one starts over."


@dataclass(frozen=True)
class UnitStatus:
    unit: str
    state: State
    release: int = 0
    released_at: datetime | None = None
    reasons: list[str] = field(default_factory=list)
    """Why it is not fresh."""
    notices: list[str] = field(default_factory=list)
    """What someone should know about its data, fresh or not."""


def read_status(project: Project, services: Services) -> list[UnitStatus]:
    with open_current_ledger(project, services) as db:
        return statuses(db, project, services)


def statuses(db: Transaction, project: Project, services: Services) -> list[UnitStatus]:
    leftovers = unpublishing.leftovers(db, project, services)
    sound = [_status(db, project, services, unit, leftovers.get(unit.name, [])) for unit in project.units.values()]
    broken = [UnitStatus(name, "broken", reasons=list(map(str, each))) for name, each in project.broken.items()]
    return sound + broken + _retired(db, project, leftovers)


def _status(db: Transaction, project: Project, services: Services, unit: Unit, leftovers: list[str]) -> UnitStatus:
    last, plan = ledger.newest(db, unit.name), plan_of(db, project, services, unit)
    stale = list(filter(None, [plan.reason, plan.damage]))
    notices: list[str] = []
    doubted: list[str] = []
    if isinstance(unit, IngestionUnit):
        news = inbox_news(db, project, services, unit)
        stale, notices, doubted = news.waiting + stale, news.notices, news.doubts
    elif isinstance(unit, TransformUnit) and last:
        notices = _model_notices(db, unit, last)
    elif isinstance(unit, ServingUnit):
        notices = _serving_notices(db, last, plan, leftovers)
    for kind in _KINDS_OF_TABLES:
        notices += [message for table, message in incidents.unresolved(db, unit.name, kind) if table in unit.tables]

    state, reasons = _progress(db, unit, last, plan, stale)
    if last and (late := lateness(db, project, unit, plan)):
        state, reasons = "late", [late, *reasons]
    if doubted:
        state, reasons = "doubted", [*doubted, *reasons]
    state, reasons = _interruption(db, unit, plan) or (state, reasons)
    return UnitStatus(
        unit.name, state, last.release if last else 0, last.committed_at if last else None, reasons, notices
    )


def _progress(
    db: Transaction, unit: Unit, last: Release | None, plan: Plan, stale: list[str]
) -> tuple[State, list[str]]:
    """How far the unit has come with its inputs."""
    if isinstance(unit, IngestionUnit) and last is None:
        return "waiting", ["it has never run"]
    if plan.waits_for:
        return "waiting", [f"for {', '.join(plan.waits_for)}", *filter(None, [plan.damage])]
    if stale:
        return "stale", stale
    if isinstance(unit, ServingUnit) and last and (held_roots := prepared_by(db, last).held):
        return "held", [f"{', '.join(held_roots)}: left as last published, if ever"]
    return "fresh", []


def _interruption(db: Transaction, unit: Unit, plan: Plan) -> tuple[State, list[str]] | None:
    """A failure, an open release or a hold, which matter more than being stale."""
    hold = holds.of_unit(db, unit)
    lasting = list(filter(None, [hold.describe(unit.name) if hold else None, plan.damage]))
    unfinished = ledger.uncommitted(db, unit.name)
    if failures := incidents.open_failures(db, unit.name):
        mended = ledger.finished_tasks(db, unfinished) if unfinished else set()
        failures = {task: message for task, message in failures.items() if task not in mended} or failures
        are_all_doubts = failures.keys() <= {each.task for each in doubts.waiting(db, unit.name)}
        reasons = [f"{task}: {message}" for task, message in failures.items()]
        return "doubted" if are_all_doubts else "failed", [*reasons, *lasting]
    if unfinished:
        since = f"{unfinished.opened_at:%Y-%m-%d %H:%M:%S} UTC"
        return "building", [f"run '{unfinished.run_id}' opened release {unfinished.release} at {since}. {_IF_IT_DIED}"]
    return ("held", lasting) if hold else None


def _model_notices(db: Transaction, unit: TransformUnit, last: Release) -> list[str]:
    columns = {model.table: model.header.notice for model in unit.models.values() if model.header.notice}
    stored = states.pinned(db, {unit.name: last.release}, columns)
    return [
        str(text)
        for table, column in columns.items()
        if (state := stored.get(table)) and column in state.columns
        for (text,) in db.rows(f"select {quote(column)} from ({state.select()}) as t order by 1")
    ]


def _serving_notices(db: Transaction, last: Release | None, plan: Plan, leftovers: list[str]) -> list[str]:
    notices = [unpublishing.describe(leftovers)] if leftovers else []
    if (control := control_of(db, last)) and not plan.damage and not plan.needs_verifying:
        notices.insert(0, f"serving {control['publish_id']}, published at {control['published_at']}")
    return notices


def _retired(db: Transaction, project: Project, leftovers: dict[str, list[str]]) -> list[UnitStatus]:
    """The units that have left the project, for as long as readers can see something of theirs."""
    found = []
    for unit, names in ownership.unclaimed(db, project).items():
        reasons = [unpublishing.describe(leftovers[unit])] if unit in leftovers else []
        if views := list(filter(ownership.is_view, names)):
            reasons.append(f"no longer updated: {', '.join(views)}. The next `headwater run` or watch drops the views.")
        if reasons and unit not in project.units and (last := ledger.newest(db, unit)):
            found.append(UnitStatus(unit, "retired", last.release, last.committed_at, reasons))
    return found
