"""Sends an alert for each incident, once. The ledger keeps it until it has been sent."""

import logging
from contextlib import suppress
from pathlib import PurePosixPath

from headwater.errors import HeadwaterError
from headwater.ledger.records.incidents import KINDS, Incident
from headwater.ledger.warehouse import Warehouse
from headwater.migrations.upgrading import prepare
from headwater.privacy.marks import marks_of
from headwater.privacy.messages import quoting
from headwater.privacy.origins import Origin
from headwater.project.loading import Project
from headwater.project.settings import WATCH_DAG
from headwater.running import channels
from headwater.stores.profile import Services

_OPEN = f"{WATCH_DAG}/open_incidents"
"""This folder of the stage has a file for each incident that is open in PagerDuty."""

log = logging.getLogger(__name__)


def report_failure(
    project: Project, services: Services, warehouse: Warehouse, dag: str, task: str, message: str
) -> None:
    """Call it for a task that will not be tried again. If the warehouse is what failed, the watch says so."""
    marks = marks_of(project)  # the message has been masked, and may quote any column that is not personal today
    why = quoting(marks, message, Origin(marks.harmless), "`headwater status` says why.")
    with suppress(HeadwaterError):
        with warehouse.transaction() as db:
            prepare(db, project, services)
            db.ledger.lock("alerts")
            db.ledger.incidents.update(dag, "failure", {"": f"{task} failed: " + why})
        send(project, services, warehouse)


def send(project: Project, services: Services, warehouse: Warehouse) -> str | None:
    """A service that is down fails no task. What it did not take is sent by the next call. Returns why it did not."""
    with warehouse.transaction() as db:
        db.ledger.lock("alerts")
        groups: dict[tuple[str, str], list[Incident]] = {}
        for incident in db.ledger.incidents.unsent():
            groups.setdefault((incident.unit, incident.kind), []).append(incident)
        for (unit, kind), alike in groups.items():
            message = "\n".join(each.message.shown(marks_of(project)) for each in alike)
            if fault := announce(services, unit, kind, message):
                return fault
            for incident in alike:
                db.ledger.incidents.mark_sent(incident)
    return None


def fault_of_connection(services: Services) -> str | None:
    """Finds a fault in the connection before the first alert is lost to it."""
    try:
        if services.profile.alerts:
            channels.require_address(services, services.profile.alerts)
    except HeadwaterError as error:
        return str(error)
    return None


def resolve_ended(services: Services, warehouse: Warehouse) -> str | None:
    """Resolves each incident in PagerDuty whose cause has ended. Returns why it could not, if it could not."""
    if not (alerts := services.profile.alerts) or alerts.via != "apprise":
        return None
    with warehouse.transaction() as db:
        db.ledger.lock("alerts")
        lasting = {_topic(*each) for each in db.ledger.incidents.units_with(KINDS)}
        for topic in {PurePosixPath(each.name).name for each in services.stage.entries(_OPEN)} - lasting:
            try:
                channels.resolve_incident(services, alerts, topic)
            except HeadwaterError as error:
                return str(error)
            services.stage.delete(f"{_OPEN}/{topic}")
    return None


def _topic(unit: str, kind: str) -> str:
    return f"{unit}.{kind}"


def announce(services: Services, unit: str, kind: str, message: str) -> str | None:
    """Returns why it was not sent, if it was not."""
    log.warning("Alert from %s: %s", unit, message)
    try:
        if alerts := services.profile.alerts:
            if channels.opens_incidents(services, alerts):
                with suppress(HeadwaterError, OSError):  # the stage may be the very thing that has failed
                    services.stage.write(f"{_OPEN}/{_topic(unit, kind)}", b"")
            channels.deliver(services, alerts, f"{unit}: {message}", _topic(unit, kind))
    except HeadwaterError as error:
        log.error("An alert was not sent, and will be tried again: %s", error)
        return str(error)
    return None
