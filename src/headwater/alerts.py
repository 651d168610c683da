"""Alerts, once an incident. The ledger keeps each one until it has been sent, and knows when its incident is over."""

import html
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

from headwater.errors import HeadwaterError, TransientError
from headwater.services import Services
from headwater.warehouse import schema
from headwater.warehouse.engine import Database, Transaction, insert_row
from headwater.warehouse.ledger import now

Kind = Literal["failure", "refused", "rejects", "column", "check", "held", "late", "broken"]
_MAX_LENGTH = 3000
"""Of a message to the webhook. The log has all of it."""

log = logging.getLogger(__name__)


def update(
    db: Transaction, unit: str, kind: Kind, found: Mapping[str, str], *, scope: str = "", resolves_others: bool = True
) -> list[str]:
    """`found` has a message for each subject that is wrong now. Returns those that were not known to be."""
    where, place = "unit = ? and kind = ? and scope = ? and resolved_at is null", (unit, kind, scope)
    known = {subject for (subject,) in db.rows(f"select subject from ledger.alerts where {where}", *place)}
    for subject in known - found.keys() if resolves_others else ():
        db.execute(f"update ledger.alerts set resolved_at = ? where {where} and subject = ?", now(), *place, subject)
    new = [subject for subject in found if subject not in known]
    for subject in new:
        row = {"unit": unit, "kind": kind, "scope": scope, "subject": subject, "message": found[subject]}
        insert_row(db, "ledger.alerts", **row, raised_at=now())
    return new


def open_alerts(db: Transaction, unit: str, kind: Kind) -> list[tuple[str, str]]:
    """The scope and message of each."""
    sql = "select scope, message from ledger.alerts where unit = ? and kind = ? and resolved_at is null"
    return [(scope, message) for scope, message in db.rows(f"{sql} order by raised_at", unit, kind)]


def report_failure(services: Services, warehouse: Database, dag: str, task: str, message: str) -> None:
    """For a task that will not be tried again. If the warehouse is what failed, the watch says so."""
    with suppress(HeadwaterError):
        with warehouse.transaction() as db:
            schema.prepare(db)
            db.lock("alerts")
            update(db, dag, "failure", {"": f"{task} failed: {message}"})
        send(services, warehouse)


def send(services: Services, warehouse: Database) -> None:
    """A webhook that is down fails no task. What it did not take is sent by the next call."""
    with warehouse.transaction() as db:
        db.lock("alerts")
        groups: dict[tuple[str, str], list[tuple[object, str]]] = {}
        unsent = "select unit, kind, raised_at, message from ledger.alerts where sent_at is null order by raised_at"
        for unit, kind, raised_at, message in db.rows(unsent):
            groups.setdefault((unit, kind), []).append((raised_at, message))
        for (unit, kind), each in groups.items():
            if not announce(services, f"{unit}: " + "\n".join(message for _, message in each)):
                return
            these = "unit = ? and kind = ? and sent_at is null and raised_at <= ?"
            db.execute(f"update ledger.alerts set sent_at = ? where {these}", now(), unit, kind, each[-1][0])


def announce(services: Services, message: str) -> bool:
    log.warning("Alert from %s", message)
    try:
        if services.profile.alerts:
            _post(services, services.profile.alerts.connection, message)
    except HeadwaterError as error:
        log.error("An alert was not sent, and will be tried again: %s", error)
        return False
    return True


def _post(services: Services, name: str, message: str) -> None:
    import httpx

    connection = services.connections.get(name)
    url = password = connection.password or ""
    if not password.startswith(("https://", "http://")):
        # Airflow's Slack provider keeps the end of the address as the password.
        base = connection.url() if connection.host else "https://hooks.slack.com/services"
        url = f"{base}/{password.lstrip('/')}" if password else base
    # Slack would make a mention of <!channel>, and a link of <https://…|text>.
    text = html.escape(message if len(message) <= _MAX_LENGTH else f"{message[:_MAX_LENGTH]}…", quote=False)
    body = {"text": text, "mrkdwn": False, "link_names": False, "unfurl_links": False, "unfurl_media": False}
    logging.getLogger("httpx").setLevel(logging.WARNING)  # it logs each address, and this one is a secret
    try:
        httpx.post(url, json=body, timeout=10).raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        why = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else type(error).__name__
        raise TransientError(f"the webhook of the connection '{name}' did not take it ({why}).") from None
