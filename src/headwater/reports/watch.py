"""The watch: it notices what no run of a DAG can, such as a source that never ran or a DAG that was left paused."""

import json
from contextlib import suppress

from headwater.errors import HeadwaterError
from headwater.ledger.ledger import Ledger
from headwater.ledger.opening import open_warehouse
from headwater.ledger.records.incidents import Kind
from headwater.privacy.marks import marks_of
from headwater.privacy.messages import Message, own_words, quoting
from headwater.privacy.origins import Origin
from headwater.project.loading import Project
from headwater.project.settings import WATCH_DAG
from headwater.releases.code.edits import is_shared
from headwater.reports.status import UnitStatus, read_status, status_of_watch
from headwater.running import alerts
from headwater.running.metrics_copy import try_to_copy_metrics
from headwater.running.retiring import follow_project
from headwater.stores.profile import Services

_KINDS: tuple[Kind, ...] = ("late", "damaged", "leftover", "broken", "folder", "outdated")
_OUTAGE = f"{WATCH_DAG}/outage.json"
"""In the stage, since the ledger cannot record that it is out of reach."""


def watch(project: Project, services: Services, *, is_offline: bool) -> list[UnitStatus]:
    """Returns every unit's status. What no run has alerted on is alerted once, until it has been well again."""
    try:
        found, warehouse = read_status(project, services, is_offline=is_offline), open_warehouse(services)
        # In a shared warehouse, a DAG may only be missing from this checkout, so the watch changes nothing there.
        if not is_shared(services) and follow_project(project, services, warehouse, "never", has_released_code=False):
            found = read_status(project, services, is_offline=is_offline)
        with warehouse.transaction() as db:
            _raise_incidents(db.ledger, project, found)
    except HeadwaterError as error:
        if not _is_in_outage(services) and not alerts.announce(services, WATCH_DAG, "outage", str(error)):
            _set_outage(services, True)
        raise
    if _is_in_outage(services):
        _set_outage(services, False)
    try_to_copy_metrics(services)
    fault = (
        alerts.send(project, services, warehouse)
        or alerts.fault_of_connection(services)
        or alerts.resolve_ended(services, warehouse)
    )
    with warehouse.transaction() as db:
        db.ledger.lock("alerts")
        db.ledger.incidents.update(
            WATCH_DAG,
            "webhook",
            {fault: own_words(f"no alert can be sent: {fault}")} if fault else {},
            is_sent=True,
        )
        return [each for each in found if each.unit != WATCH_DAG] + status_of_watch(db.ledger)


def units_to_wake(found: list[UnitStatus]) -> list[str]:
    """Returns the DAGs that have work waiting. One that has failed is left to its sweep, and not tried each time."""
    return [each.unit for each in found if each.has_work and each.state not in ("failed", "doubted", "building")]


def summary(found: list[UnitStatus]) -> str:
    lines = [f"{each.unit} ({each.state}): " + "\n    ".join(each.reasons) for each in found if each.needs_attention]
    return "\n".join(lines) or "Nothing needs attention."


def _raise_incidents(ledger: Ledger, project: Project, statuses: list[UnitStatus]) -> None:
    found = {(each.unit, kind): message for each in statuses for kind, message in each.findings.items()}
    ledger.lock("alerts")
    for unit, kind in sorted({*found, *ledger.incidents.units_with(_KINDS)}):
        if kind == "broken" or unit not in project.broken:  # nothing else can be told of a broken unit
            ledger.incidents.update(
                unit, kind, {"": _as_stored(project, found[unit, kind])} if (unit, kind) in found else {}
            )


def _as_stored(project: Project, finding: str) -> Message:
    """It has been masked, and may name a root or a date that is not personal today."""
    marks = marks_of(project)
    return quoting(marks, finding, Origin(marks.harmless), "it needs attention. `headwater status` says why.")


def _is_in_outage(services: Services) -> bool:
    with suppress(OSError, HeadwaterError):
        return bool(json.loads(services.stage.read(_OUTAGE))["is_open"])
    return False


def _set_outage(services: Services, is_open: bool) -> None:
    services.stage.write(_OUTAGE, json.dumps({"is_open": is_open}).encode())
