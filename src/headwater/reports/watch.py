"""The watch: it notices what no run of a DAG can, such as a source that never ran or a DAG that was left paused."""

import json
from contextlib import suppress

from headwater.errors import HeadwaterError
from headwater.project.loading import Project
from headwater.project.settings import WATCH_DAG
from headwater.releases import incidents
from headwater.releases.incidents import Kind
from headwater.reports.lateness import lateness
from headwater.reports.plans import plan_of
from headwater.running import alerts
from headwater.running.opening import open_current_ledger
from headwater.running.runner import retire_departed
from headwater.serve import unpublishing
from headwater.services.profile import Services
from headwater.warehouse.engine import Transaction
from headwater.warehouse.opening import open_warehouse

Findings = dict[tuple[str, Kind], str]
"""By unit."""
_KINDS: tuple[Kind, ...] = ("late", "damaged", "leftover", "broken")
_OUTAGE = f"{WATCH_DAG}/outage.json"
"""In the stage, since the ledger cannot record that it is out of reach."""


def watch(project: Project, services: Services, *, is_offline: bool) -> dict[str, str]:
    """Returns what is wrong, by unit. Each is alerted once, until it has been well again."""
    try:
        with open_current_ledger(project, services) as db:
            found = _look(db, project, services, is_offline=is_offline)
        warehouse = open_warehouse(services)
        retire_departed(project, warehouse)
        with warehouse.transaction() as db:
            _raise_incidents(db, project, found)
    except HeadwaterError as error:
        if not _is_in_outage(services) and alerts.announce(services, f"{WATCH_DAG}: {error}"):
            _set_outage(services, True)
        raise
    if _is_in_outage(services):
        _set_outage(services, False)
    alerts.send(services, warehouse)
    by_unit: dict[str, list[str]] = {}
    for (unit, _), message in found.items():
        by_unit.setdefault(unit, []).append(message)
    return {unit: "\n".join(messages) for unit, messages in by_unit.items()}


def _look(db: Transaction, project: Project, services: Services, *, is_offline: bool) -> Findings:
    left_out = {unit.name for unit in project.sources if is_offline and unit.source.is_remote}
    found: Findings = {}
    for unit in (each for each in project.units.values() if each.name not in left_out):
        plan = plan_of(db, project, services, unit)
        if late := lateness(db, project, unit, plan):
            found[unit.name, "late"] = late
        if plan.damage:
            found[unit.name, "damaged"] = plan.damage
    for name, leftovers in unpublishing.leftovers(db, project, services).items():
        found[name, "leftover"] = unpublishing.describe(leftovers)
    for name, problems in project.broken.items():
        found[name, "broken"] = "\n".join(map(str, problems))
    return found


def _raise_incidents(db: Transaction, project: Project, found: Findings) -> None:
    db.lock("alerts")
    for unit, kind in sorted({*found, *incidents.units_with(db, _KINDS)}):
        if kind == "broken" or unit not in project.broken:  # nothing else can be told of a broken unit
            incidents.update(db, unit, kind, {"": found[unit, kind]} if (unit, kind) in found else {})


def _is_in_outage(services: Services) -> bool:
    with suppress(OSError, HeadwaterError):
        return bool(json.loads(services.stage.read(_OUTAGE))["is_open"])
    return False


def _set_outage(services: Services, is_open: bool) -> None:
    services.stage.write(_OUTAGE, json.dumps({"is_open": is_open}).encode())
