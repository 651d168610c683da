"""Takes an alert to where the profile's connection says. An address is a secret, and is in no log or message."""

import html
import logging
import re
from typing import Any
from urllib.parse import urlencode

from headwater.errors import TransientError, UsageError
from headwater.project.settings import Alerts
from headwater.project.spec import digest
from headwater.stores.connections import needs_extra
from headwater.stores.profile import Services

_MAX_LENGTH = 3000
"""Of a message. The log has all of it."""
_MAX_LENGTH_OF_APPRISE = 900
"""With its title, PagerDuty takes up to 1,024."""


def require_address(services: Services, alerts: Alerts) -> None:
    (_apprise if alerts.via == "apprise" else _webhook)(services, alerts.connection)


def deliver(services: Services, alerts: Alerts, message: str, topic: str) -> None:
    """PagerDuty gathers all alerts on one topic in one incident."""
    if alerts.via == "apprise":
        _notify(services, alerts.connection, message, topic)
    else:
        _post(services, alerts.connection, message)


def opens_incidents(services: Services, alerts: Alerts) -> bool:
    return alerts.via == "apprise" and any(map(_is_pagerduty, _addresses(services, alerts.connection)))


def resolve_incident(services: Services, alerts: Alerts, topic: str) -> None:
    """Only PagerDuty is told. The other services have nothing that stays open."""
    if opens_incidents(services, alerts) and not _apprise(services, alerts.connection, topic, resolves=True).notify(
        topic
    ):
        raise TransientError(f"PagerDuty, of the connection '{alerts.connection}', did not resolve an incident.")


def _cut(message: str, length: int) -> str:
    return message if len(message) <= length else f"{message[:length]}…"


def _webhook(services: Services, name: str) -> str:
    connection = services.connections.get(name)
    if (password := connection.password or "").startswith(("https://", "http://")):
        return password
    if not password and not connection.host:
        raise UsageError(f"the connection '{name}' has no address of a webhook.")
    # Airflow's Slack provider keeps the end of the address as the password.
    base = connection.url() if connection.host else "https://hooks.slack.com/services"
    return f"{base}/{password.lstrip('/')}" if password else base


def _post(services: Services, name: str, message: str) -> None:
    import httpx

    url = _webhook(services, name)
    # Slack would make a mention of <!channel>, and a link of <https://…|text>.
    text = html.escape(_cut(message, _MAX_LENGTH), quote=False)
    body = {"text": text, "mrkdwn": False, "link_names": False, "unfurl_links": False, "unfurl_media": False}
    logging.getLogger("httpx").setLevel(logging.WARNING)  # it logs each address
    try:
        httpx.post(url, json=body, timeout=10).raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        why = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else type(error).__name__
        raise TransientError(f"the webhook of the connection '{name}' did not take it ({why}).") from None


def _addresses(services: Services, name: str) -> list[str]:
    return (services.connections.get(name).password or "").split()


def _is_pagerduty(address: str) -> bool:
    return address.lower().startswith("pagerduty://")


def _for_topic(address: str, services: Services, topic: str, *, resolves: bool) -> str:
    """The stage tells dev's incidents from prod's, where both page the same service."""
    settings = {"dedup": f"headwater-{digest(services.profile.stage)}-{topic}"}
    settings |= {"action": "resolve"} if resolves else {}
    return f"{address}{'&' if '?' in address else '?'}{urlencode(settings)}" if _is_pagerduty(address) else address


def _apprise(services: Services, name: str, topic: str = "", *, resolves: bool = False) -> Any:
    with needs_extra("alerts"):
        import apprise

    logging.getLogger("apprise").setLevel(logging.CRITICAL)  # it logs what it cannot parse
    wanted = (each for each in _addresses(services, name) if _is_pagerduty(each) or not resolves)
    addresses = [_for_topic(each, services, topic, resolves=resolves) for each in wanted]
    notifier = apprise.Apprise(asset=apprise.AppriseAsset(app_id="Headwater", image_url_mask="", image_url_logo=""))
    if not addresses or not all(map(notifier.add, addresses)):
        raise UsageError(f"the password of the connection '{name}' should be Apprise URLs, with spaces between them.")
    return notifier


def _notify(services: Services, name: str, message: str, topic: str) -> None:
    title = f"Headwater: {message.partition(':')[0]}"
    text = re.sub("<(?=/?at>)", "< ", _cut(message, _MAX_LENGTH_OF_APPRISE), flags=re.IGNORECASE)  # a mention in Teams
    if not _apprise(services, name, topic).notify(text, title, notify_type="failure", body_format="text"):
        raise TransientError(f"a service of the connection '{name}' did not take it.")
