"""Each unit's release, whether it is stale or held, and why. What is stale is for the unit's own `plan` to say."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Literal

from headwater.engines.interface import quote
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.incidents import Kind
from headwater.ledger.records.releases import Release
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.privacy.marks import marks_of
from headwater.privacy.masks import Mask
from headwater.privacy.messages import HIDDEN
from headwater.project.loading import Project
from headwater.project.settings import WATCH_DAG
from headwater.project.units import IngestionUnit, ServingUnit, TransformUnit, Unit
from headwater.releases import owed_tasks, ownership
from headwater.releases.findings import doubts
from headwater.releases.plans import extents
from headwater.releases.plans.staleness import Plan
from headwater.reports.inbox import InboxNews, inbox_news
from headwater.reports.lateness import lag, lateness, source_lateness
from headwater.reports.plans import plan_of
from headwater.running.ledger_access import open_current_ledger
from headwater.serve import origins, purging, unpublishing
from headwater.serve.results import control_of, prepared_by
from headwater.stores.profile import Services
from headwater.tables.versions import peek

State = Literal[
    "fresh",
    "stale",
    "building",
    "waiting",
    "held",
    "doubted",
    "refused",
    "late",
    "damaged",
    "failed",
    "broken",
    "retired",
]
_WELL: tuple[State, ...] = ("fresh", "stale", "building", "waiting")
_MOST_ROOTS = 20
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
    lag: timedelta | None = None
    findings: dict[Kind, str] = field(default_factory=dict)
    """Those of its reasons that no run of its own would alert on."""
    has_work: bool = False
    """Whether a run that started now would have something to catch up with."""

    @property
    def needs_attention(self) -> bool:
        """`status`, the watch, the dashboard and the colour of a run in Airflow all go by this."""
        return self.state not in _WELL

    def as_record(self) -> dict[str, object]:
        shown = {name: value for name, value in vars(self).items() if name not in ("lag", "findings", "has_work")}
        return shown | {"needs_attention": self.needs_attention}


def read_status(project: Project, services: Services, *, is_offline: bool = False) -> list[UnitStatus]:
    with open_current_ledger(project, services) as db:
        return statuses(db, project, services, is_offline=is_offline)


def statuses(db: WarehouseTransaction, project: Project, services: Services, *, is_offline: bool) -> list[UnitStatus]:
    leftovers = unpublishing.leftovers(db, project, services)
    # A publication's plan takes its lock, after which all that was read is read again. So they come first, at once.
    db.ledger.lock(shared=[unit.name for unit in project.units.values() if isinstance(unit, ServingUnit)])
    db.ledger.releases.newest_numbers(project.units)
    sound = [
        status_of(db, project, services, unit, leftovers.get(unit.name, []), is_offline=is_offline)
        for unit in project.units.values()
    ]
    broken = [_broken(db.ledger, name, list(map(str, problems))) for name, problems in project.broken.items()]
    left_out = {unit.name for unit in project.units.values() if is_offline and unit.is_remote}
    unsettled = {each.unit: each for each in (*sound, *broken) if each.state != "fresh"}
    unsettled = {name: each for name, each in unsettled.items() if name not in left_out or each.needs_attention}
    sound = [_with_upstream(project, each, unsettled) for each in sound]
    return sound + broken + _retired(db.ledger, project, leftovers) + status_of_watch(db.ledger)


def _with_upstream(project: Project, status: UnitStatus, unsettled: Mapping[str, UnitStatus]) -> UnitStatus:
    """A unit is fresh only if all that is upstream of it is. If not, it waits for the units that are not."""
    if status.state not in ("fresh", "stale"):
        return status
    ancestors = project.ancestors(project.units[status.unit])
    reasons = [f"for {name}, which is {each.state}" for name, each in unsettled.items() if name in ancestors]
    if reasons and status.state == "stale":
        return replace(status, reasons=[*status.reasons, *(f"it also waits {each}" for each in reasons)])
    return replace(status, state="waiting", reasons=reasons) if reasons else status


def status_of_watch(ledger: Ledger) -> list[UnitStatus]:
    """It is listed only while it cannot send alerts, as its last run found."""
    reasons = [str(message) for _, message in ledger.incidents.unresolved(WATCH_DAG, "webhook")]
    return [UnitStatus(WATCH_DAG, "failed", reasons=reasons)] if reasons else []


def _broken(ledger: Ledger, unit: str, problems: list[str]) -> UnitStatus:
    last = ledger.releases.newest(unit)
    number, at = (last.release, last.committed_at) if last else (0, None)
    return UnitStatus(unit, "broken", number, at, problems, findings={"broken": "\n".join(problems)})


def status_of(
    db: WarehouseTransaction,
    project: Project,
    services: Services,
    unit: Unit,
    leftovers: Sequence[str] = (),
    *,
    is_offline: bool,
) -> UnitStatus:
    last, plan = db.ledger.releases.newest(unit.name), plan_of(db.ledger, project, services, unit)
    behind, damage = lag(db.ledger, project, unit, plan), plan.damage
    if isinstance(unit, IngestionUnit):
        if last is None and extents.progress(db.ledger, services.stage, unit.name).is_unsafe_to_read:
            damage = "the warehouse has lost its rows. Its next run loads them from the stage."
        news = inbox_news(db, project, services, unit)
        is_left_out = is_offline and unit.is_remote
        late = None if is_left_out else source_lateness(db, project, unit, behind, files_wait=bool(news.waiting))
    else:
        news = InboxNews([], _notices(db, project, unit, last, plan), [], [])
        late = lateness(db.ledger, project, unit, plan, behind)
    unerased = purging.describe(db.ledger, project, services, unit) if isinstance(unit, ServingUnit) else news.unerased
    damage = "\n".join(filter(None, [*unerased, damage]))
    left = unpublishing.describe(list(leftovers)) if leftovers else None
    mistyped = "\n".join(news.mistyped_folders)
    findings: dict[Kind, str | None] = {"late": late, "damaged": damage, "leftover": left, "folder": mistyped}
    findings["outdated"] = "\n".join(news.outdated)

    troubles: dict[State, list[str | None]] = {
        "failed": _failed_own_tasks(db.ledger, project, unit),
        "doubted": [*news.doubts, *news.outdated],
        "refused": [*news.refusals, *news.mistyped_folders],
        "late": [late],
        "damaged": [damage, left],
        "held": [_held_roots(db.ledger, project, unit, last)],
    }
    progress, why = _progress(unit, last, plan, news.waiting)
    interruption, how = _interruption(db.ledger, project, unit) or (None, [])
    owed = owed_tasks.describe(db.ledger, unit, services.profile_name)
    # The first of them names its state, and all give their reasons.
    found = [(interruption, how)] if interruption else []
    found += [(state, [each for each in reasons if each]) for state, reasons in troubles.items() if any(reasons)]
    found.sort(key=lambda each: each[0] in _WELL)
    has_never_run = progress == "waiting" and isinstance(unit, IngestionUnit)
    is_explained = interruption or (has_never_run and (late or damage))
    found += [("stale", [owed])] if owed else []
    found.append((progress, [] if is_explained else why))

    notices = news.notices + [
        message.shown(marks_of(project))
        for table, message in db.ledger.incidents.unresolved(unit.name, "check")
        if table in unit.tables
    ]
    return UnitStatus(
        unit.name,
        state=found[0][0],
        release=last.release if last else 0,
        released_at=last.committed_at if last else None,
        reasons=[reason for _, reasons in found for reason in reasons],
        notices=notices,
        lag=behind,
        findings={kind: message for kind, message in findings.items() if message},
        has_work=bool(owed) or (progress == "stale" and not db.ledger.holds.of_unit(unit)),
    )


def _progress(unit: Unit, last: Release | None, plan: Plan, files: list[str]) -> tuple[State, list[str]]:
    """Returns how far the unit has come with its inputs."""
    if isinstance(unit, IngestionUnit) and last is None and not files:
        return "waiting", ["it has never run"]
    if plan.waits_for:
        is_edited = last is not None and last.code_hash != unit.code_hash
        edit = ["its edit is not released until then"] if is_edited else []
        return "waiting", [f"for {', '.join(plan.waits_for)}", *filter(None, [plan.why_it_waits]), *edit]
    if files or plan.reason:
        return "stale", [*files, *filter(None, [plan.reason])]
    return "fresh", []


def _failed_own_tasks(ledger: Ledger, project: Project, unit: Unit) -> list[str | None]:
    failed = ledger.incidents.unresolved(unit.name, "task") if unit.own_tasks else []
    return [message.shown(marks_of(project)) for task, message in failed if task in unit.own_tasks]


def is_held(ledger: Ledger, unit: Unit) -> bool:
    """Returns whether the unit is rolled back, or has published all but some roots."""
    last = ledger.releases.newest(unit.name) if isinstance(unit, ServingUnit) else None
    return bool(ledger.holds.of_unit(unit) or (last and prepared_by(ledger, last).held_back))


def _held_roots(ledger: Ledger, project: Project, unit: Unit, last: Release | None) -> str | None:
    if not isinstance(unit, ServingUnit) or not last or not (roots := prepared_by(ledger, last).held_back):
        return None
    mask = origins.mask_of(ledger, project, last)
    named = f"{mask.quote_roots(origins.ID, roots, _MOST_ROOTS)}: not updated, so apps see what was last published"
    return "\n".join([named, *map(str, origins.reasons_for(mask, prepared_by(ledger, last), roots[:_MOST_ROOTS]))])


def _interruption(ledger: Ledger, project: Project, unit: Unit) -> tuple[State, list[str]] | None:
    """Returns a failure, an open release or a hold."""
    hold, unfinished = ledger.holds.of_unit(unit), ledger.releases.uncommitted(unit.name)
    held = [hold.describe(unit.name), *_lacking_while_held(ledger, unit)] if hold else []
    if failures := ledger.failures.unresolved(unit.name):
        mended = ledger.tasks.finished(unfinished) if unfinished else set()
        failures = {task: message for task, message in failures.items() if task not in mended} or failures
        are_all_doubts = failures.keys() <= {each.task for each in doubts.waiting(ledger, unit.name)}
        reasons = [f"{task}: {message.shown(marks_of(project))}" for task, message in failures.items()]
        return "doubted" if are_all_doubts else "failed", [*reasons, *held]
    if unfinished:
        since = f"{unfinished.opened_at:%Y-%m-%d %H:%M:%S} UTC"
        return "building", [f"run '{unfinished.run_id}' opened release {unfinished.release} at {since}. {_IF_IT_DIED}"]
    return ("held", held) if hold else None


def _lacking_while_held(ledger: Ledger, unit: Unit) -> list[str]:
    lacking = sorted(set(unit.tables) - ledger.owners.of().keys()) if unit.inputs else []
    return [f"until then, these cannot be read: {', '.join(lacking)}"] if lacking else []


def _notices(db: WarehouseTransaction, project: Project, unit: Unit, last: Release | None, plan: Plan) -> list[str]:
    if not last or not isinstance(unit, TransformUnit | ServingUnit):
        return []
    of_documents = _serving_notices(db.ledger, project, unit, last, plan) if isinstance(unit, ServingUnit) else []
    return of_documents + _model_notices(db, project, unit, last)


def _model_notices(
    db: WarehouseTransaction, project: Project, unit: TransformUnit | ServingUnit, last: Release
) -> list[str]:
    columns = {model.table: model.header.notice for model in unit.models.values() if model.header.notice}
    stored = db.ledger.tables.pinned({unit.name: last.release}, columns)
    return [
        str(Mask(marks_of(project), state.origins).quote(column, str(text), f"{table}: {HIDDEN}"))
        for table, column in columns.items()
        if (state := stored.get(table)) and column in state.columns
        for (text,) in peek(
            db.engine,
            state,
            f"select {quote(column)} from ({state.select()}) as t where {quote(column)} is not null order by 1",
        )
    ]


def _serving_notices(ledger: Ledger, project: Project, unit: ServingUnit, last: Release, plan: Plan) -> list[str]:
    notices = []
    if (control := control_of(ledger, last)) and not plan.damage and not plan.needs_verifying:
        notices.append(f"serving {control['publish_id']}, published at {control['published_at']}")
    prepared, has_reasons = prepared_by(ledger, last), bool(unit.publication.listing.reason)
    if waiting := [root for root in prepared.waiting if root in prepared.reasons or not has_reasons]:
        roots = origins.mask_of(ledger, project, last).quote_roots(origins.ID, waiting, _MOST_ROOTS)
        notices.append(f"not published, since there is no data yet: {roots}")
    return notices


def _retired(ledger: Ledger, project: Project, leftovers: dict[str, list[str]]) -> list[UnitStatus]:
    """Returns the units that have left the project, for as long as readers can see something of theirs."""
    found = []
    for unit, names in ownership.unclaimed(ledger, project).items():
        findings: dict[Kind, str] = {"leftover": unpublishing.describe(leftovers[unit])} if unit in leftovers else {}
        reasons = list(findings.values())
        if views := [name for name in names if not ownership.is_published(name)]:
            reasons.append(f"no longer updated: {', '.join(views)}. The next run of any DAG drops the views.")
        if reasons and unit not in project.units and (last := ledger.releases.newest(unit)):
            found.append(UnitStatus(unit, "retired", last.release, last.committed_at, reasons, findings=findings))
    return found
