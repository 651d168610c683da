"""Sends an alert for each incident, once. The ledger keeps it until it has been sent."""

import logging
from contextlib import suppress

from headwater import clock
from headwater.errors import HeadwaterError
from headwater.migrations.upgrading import prepare
from headwater.privacy.marks import marks_of
from headwater.privacy.messages import quoting
from headwater.privacy.origins import Origin
from headwater.project.loading import Project
from headwater.releases import incidents
from headwater.running import channels
from headwater.services.profile import Services
from headwater.warehouse.engine import Database

log = logging.getLogger(__name__)


def report_failure(
    project: Project, services: Services, warehouse: Database, dag: str, task: str, message: str
) -> None:
    """For a task that will not be tried again. If the warehouse is what failed, the watch says so."""
    marks = marks_of(project)  # the message has been masked, and may quote any column that is not personal today
    why = quoting(marks, message, Origin(marks.harmless), "`headwater status` says why.")
    with suppress(HeadwaterError):
        with warehouse.transaction() as db:
            prepare(db, project, services)
            db.lock("alerts")
            incidents.update(db, dag, "failure", {"": f"{task} failed: " + why})
        send(project, services, warehouse)


def send(project: Project, services: Services, warehouse: Database) -> str | None:
    """A service that is down fails no task. What it did not take is sent by the next call. Returns why it did not."""
    with warehouse.transaction() as db:
        db.lock("alerts")
        groups: dict[tuple[str, str], dict[str, str]] = {}
        unsent = "select unit, kind, alert_id, message, message_parts from ledger.alerts where sent_at is null"
        for unit, kind, alert_id, *stored in db.rows(f"{unsent} order by raised_at"):
            message = incidents.stored_message(kind, *stored)
            groups.setdefault((unit, kind), {})[alert_id] = message.shown(marks_of(project))
        for (unit, _), messages in groups.items():
            if fault := announce(services, f"{unit}: " + "\n".join(messages.values())):
                return fault
            for alert_id in messages:
                sql = "update ledger.alerts set sent_at = ? where unit = ? and alert_id = ?"
                db.execute(sql, clock.now(), unit, alert_id)
    return None


def fault_of_connection(services: Services) -> str | None:
    """So that it is known before the first alert is lost to it."""
    try:
        if services.profile.alerts:
            channels.require_address(services, services.profile.alerts)
    except HeadwaterError as error:
        return str(error)
    return None


def announce(services: Services, message: str) -> str | None:
    """Returns why it was not sent, if it was not."""
    log.warning("Alert from %s", message)
    try:
        if services.profile.alerts:
            channels.deliver(services, services.profile.alerts, message)
    except HeadwaterError as error:
        log.error("An alert was not sent, and will be tried again: %s", error)
        return str(error)
    return None
