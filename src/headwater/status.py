"""What the ledger says about each unit: its release, whether it is stale or held, and why."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from headwater import alerts, orders
from headwater.errors import count
from headwater.freshness import lateness
from headwater.ingest import deliveries
from headwater.ingest.fetchers.files import arrivals, last_seen, newly_accepted, path_of
from headwater.project.loading import Project
from headwater.project.units import IngestionUnit, ServingUnit, TransformUnit, Unit
from headwater.serve.control import last_control
from headwater.serve.documents import held_roots
from headwater.services import Services
from headwater.warehouse import ledger, schema, tables
from headwater.warehouse.engine import Transaction, quote
from headwater.warehouse.opening import open_warehouse
from headwater.warehouse.planning import make_plan

State = Literal["fresh", "held", "stale", "late", "building", "waiting", "failed", "broken"]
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
    with open_warehouse(services).transaction() as db:
        schema.prepare(db)
        return statuses(db, project, services)


def statuses(db: Transaction, project: Project, services: Services) -> list[UnitStatus]:
    sound = [_status(db, project, services, unit) for unit in project.units.values()]
    broken = [UnitStatus(name, "broken", reasons=list(map(str, each))) for name, each in project.broken.items()]
    return sound + broken


def _status(db: Transaction, project: Project, services: Services, unit: Unit) -> UnitStatus:
    last = ledger.newest(db, unit.name)
    number = last.release if last else 0
    state: State = "fresh"
    reasons: list[str] = []
    notices: list[str] = []

    if isinstance(unit, IngestionUnit):
        notices, reasons = _inbox_news(db, project, services, unit, number)
        if last and last.code_hash != unit.code_hash:
            reasons.append("its tables' declarations changed")
        state = "stale" if reasons else "fresh"
        if last is None:
            state, reasons = "waiting", ["it has never run"]
    else:
        plan = make_plan(db, project, unit)
        if plan.waits_for:
            state, reasons = (
                "waiting",
                [f"for {', '.join(sorted({project.owners[each] for each in plan.waits_for}))}"],
            )
        elif plan.reason:
            state, reasons = "stale", [plan.reason]
        elif isinstance(unit, ServingUnit) and last and (held := held_roots(db, last)):
            state, reasons = "held", [f"{', '.join(held)}: left as last published, if ever"]
    if isinstance(unit, TransformUnit):
        notices = _model_notices(db, unit, number)
    if isinstance(unit, ServingUnit) and (control := last_control(db, unit.name)):
        notices = [f"serving {control['publish_id']}, published at {control['published_at']}"]

    notices += [message for table, message in alerts.open_alerts(db, unit.name, "check") if table in unit.tables]
    if last and (late := lateness(db, project, services, unit)):
        state, reasons = "late", [late, *reasons]

    if hold := orders.hold(db, services, unit.name):
        state, reasons = "held", [hold]

    if failures := ledger.open_failures(db, unit.name):
        state, reasons = "failed", [f"{each.task}: {each.message}" for each in failures] + ([hold] if hold else [])
    elif unfinished := ledger.uncommitted(db, unit.name):
        since = f"{unfinished.opened_at:%Y-%m-%d %H:%M:%S} UTC"
        state, reasons = (
            "building",
            [f"run '{unfinished.run_id}' opened release {unfinished.release} at {since}. {_IF_IT_DIED}"],
        )
    return UnitStatus(unit.name, state, number, last.committed_at if last else None, reasons, notices)


def _inbox_news(
    db: Transaction, project: Project, services: Services, unit: IngestionUnit, release: int
) -> tuple[list[str], list[str]]:
    """Notices of what was refused, rejected or misplaced, and the reasons for which the unit is stale."""
    stored = tables.states(db, unit.name, release).values()
    notices = [
        f"{count(each.rows, 'row is', 'rows are')} in {each.name}"
        for each in stored
        if each.name.startswith("quarantine.") and each.rows
    ]
    history = deliveries.history(db, unit.name)
    if unit.source.type != "files":
        errors = (
            history.load_of(each).error for each in {each.table_name: each for each in history.deliveries}.values()
        )
        return notices + [f"refused {error}" for error in errors if error], []

    loads, known = history.loads, history.deliveries
    withdrawn = [each.path for each in last_seen(history).values() if each.delivery in history.withdrawn]
    inbox = services.folder(services.profile.folders[unit.source.folder])
    unread = [each.path for each in known if each.delivery not in loads and each.table_name in unit.source.tables]
    for each in arrivals(unit.source, inbox, history, newly_accepted(project.root, history)):
        (withdrawn if each.is_withdrawn else unread).append(each.delivery.path)

    newest = {each.path: loads.get(each.delivery) for each in known}
    sharers = [
        each for each in project.sources if each.source.reads_folder and each.source.folder == unit.source.folder
    ]
    read = tuple(f"{table.folder}/" for each in sharers for table in each.source.tables.values() if table.folder)
    first = next(each for each in sharers if each.source.type == "files")
    for path in map(path_of, inbox.entries()):
        if not path.startswith(read) and unit is first:
            notices.append(f"{path} is in no folder that a source reads, such as {', '.join(read[:5])}")
        elif path in withdrawn and path not in unread:
            notices.append(
                f"{path} was withdrawn by a rollback. Correct it, remove it, or backfill its day to load it."
            )
        elif (load := newest.get(path)) and load.error and path not in unread:
            notices.append(f"refused {load.error}")
    waiting = count(len(unread), "file waits", "files wait")
    return notices, [f"{waiting} in the inbox, such as {unread[0]}"] if unread else []


def _model_notices(db: Transaction, unit: TransformUnit, release: int) -> list[str]:
    stored = tables.states(db, unit.name, release)
    return [
        str(text)
        for model in unit.models.values()
        if (state := stored.get(model.table)) and (column := model.header.notice) and column in state.columns
        for (text,) in db.rows(f"select {quote(column)} from ({state.select()}) as t order by 1")
    ]
