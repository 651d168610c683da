"""Whether a source has been quiet, or a DAG behind its inputs, for longer than its limit."""

from datetime import datetime

from headwater.errors import spell_duration
from headwater.ingest import delivery_log
from headwater.project.loading import Project
from headwater.project.units import IngestionUnit, Unit
from headwater.releases import holds, ledger, states
from headwater.releases.planning import Plan
from headwater.warehouse.engine import Statements


def lateness(db: Statements, project: Project, unit: Unit, plan: Plan) -> str | None:
    if isinstance(unit, IngestionUnit):
        return _source_lateness(db, unit)
    if plan.waits_for or not plan.reason or holds.of_unit(db, unit):
        return None
    last, limit = ledger.newest(db, unit.name), project.settings.dags.max_lag
    read = ledger.pins(db, last) if last else {}
    moved_on = [name for name, number in plan.pins.items() if number != read.get(name)]
    unread = (states.changed_since(db, name, read.get(name, 0), unit.inputs) for name in moved_on)
    since = min(filter(None, unread), default=None)
    if since and ledger.now() - since > limit:
        return f"its inputs changed {_ago(since)}, and max_lag is {spell_duration(limit)}. Is its DAG paused?"
    return None


def _source_lateness(db: Statements, unit: IngestionUnit) -> str | None:
    if not (limit := unit.source.freshness):
        return None
    if not (first := ledger.first_commit(db, unit.name)):
        return "it has never run. Is its DAG paused?"
    last = delivery_log.as_released(db, unit.name).last_good()
    if ledger.now() - (last.received_at if last else first) <= limit:
        return None
    since = f"its last rows came {_ago(last.received_at)}" if last else f"no rows since its first run {_ago(first)}"
    return f"{since}, and its freshness limit is {spell_duration(limit)}."


def _ago(moment: datetime) -> str:
    return f"{spell_duration(ledger.now() - moment)} ago"
