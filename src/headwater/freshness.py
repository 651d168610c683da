"""The watch: it notices what no run of a DAG can, such as a source that never ran or a DAG that was left paused."""

import json
from contextlib import suppress
from datetime import datetime

from headwater import alerts, orders
from headwater.errors import HeadwaterError, spell_duration
from headwater.ingest import deliveries
from headwater.project.loading import Project
from headwater.project.settings import WATCH_DAG
from headwater.project.units import IngestionUnit, Unit
from headwater.services import Services
from headwater.warehouse import ledger, schema
from headwater.warehouse.engine import Transaction
from headwater.warehouse.opening import open_warehouse
from headwater.warehouse.planning import make_plan

_OUTAGE = f"{WATCH_DAG}/outage.json"
"""In the stage, since the ledger cannot record that it is out of reach."""


def lateness(db: Transaction, project: Project, services: Services, unit: Unit) -> str | None:
    if isinstance(unit, IngestionUnit):
        return _source_lateness(db, unit)
    plan, limit = make_plan(db, project, unit), project.settings.dags.max_lag
    if plan.waits_for or not plan.reason or orders.hold(db, services, unit.name):
        return None
    last = ledger.newest(db, unit.name)
    read = ledger.pins(db, last) if last else {}
    unread = (ledger.changed_since(db, name, read.get(name, 0), unit.inputs) for name in plan.pins)
    since = min(filter(None, unread), default=None)
    if since and ledger.now() - since > limit:
        return f"its inputs changed {_ago(since)}, and max_lag is {spell_duration(limit)}. Is its DAG paused?"
    return None


def _source_lateness(db: Transaction, unit: IngestionUnit) -> str | None:
    if not (limit := unit.source.freshness):
        return None
    if not (first := ledger.first_commit(db, unit.name)):
        return "it has never run. Is its DAG paused?"
    last = deliveries.history(db, unit.name).last_good()
    if ledger.now() - (last.received_at if last else first) <= limit:
        return None
    since = f"its last rows came {_ago(last.received_at)}" if last else f"no rows since its first run {_ago(first)}"
    return f"{since}, and its freshness limit is {spell_duration(limit)}."


def _ago(moment: datetime) -> str:
    return f"{spell_duration(ledger.now() - moment)} ago"


def watch(project: Project, services: Services, *, is_offline: bool) -> dict[str, str]:
    """Returns what is late or broken, by unit. Each is alerted once, until it has been well again."""
    left_out = {unit.name for unit in project.sources if is_offline and unit.source.is_remote}
    try:
        warehouse = open_warehouse(services)
        with warehouse.transaction() as db:
            schema.prepare(db)
            db.lock("alerts")
            units = (unit for unit in project.units.values() if unit.name not in left_out)
            late = {unit.name: why for unit in units if (why := lateness(db, project, services, unit))}
            broken = {name: "\n".join(map(str, problems)) for name, problems in project.broken.items()}
            for name in (*project.units, *broken):
                alerts.update(db, name, "broken", {"": broken[name]} if name in broken else {})
                if name not in broken:
                    alerts.update(db, name, "late", {"": late[name]} if name in late else {})
    except HeadwaterError as error:
        if not _is_in_outage(services) and alerts.announce(services, f"{WATCH_DAG}: {error}"):
            _set_outage(services, True)
        raise
    if _is_in_outage(services):
        _set_outage(services, False)
    alerts.send(services, warehouse)
    return late | broken


def _is_in_outage(services: Services) -> bool:
    with suppress(OSError, HeadwaterError):
        return bool(json.loads(services.folder(services.profile.stage).read(_OUTAGE))["is_open"])
    return False


def _set_outage(services: Services, is_open: bool) -> None:
    services.folder(services.profile.stage).write(_OUTAGE, json.dumps({"is_open": is_open}).encode())
