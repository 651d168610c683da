"""One GET of JSON, tried again for as long as the server's answer gives hope."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from headwater.errors import DataError, TransientError, UsageError
from headwater.files import decode
from headwater.ingest.records import MalformedJson, parse_json

MAX_REPLY_MEGABYTES = 32
MAX_WAIT_SECONDS = 300
PAUSES_SECONDS = (0.5, 2, 8, 30)
"""Before each further try, unless the server says how long to wait."""
_MAX_REDIRECTS = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reply:
    url: httpx.URL
    body: Any
    """None if there is none."""
    next_link: str | None


class _TryAgain(Exception):
    def __init__(self, why: str, seconds: float | None = None) -> None:
        super().__init__(why)
        self.seconds = seconds


def get_json(client: httpx.Client, url: httpx.URL) -> Reply:
    logging.getLogger("httpx").setLevel(logging.WARNING)  # it logs each address, with its query
    pauses = iter(PAUSES_SECONDS)
    while True:
        try:
            return _get(client, url)
        except _TryAgain as fault:
            if (pause := next(pauses, None)) is None:
                raise TransientError(f"{shown(url)}: {fault}, on every try. Nothing was stored.") from None
            pause = pause if fault.seconds is None else fault.seconds
            if pause > MAX_WAIT_SECONDS:
                raise TransientError(f"{shown(url)}: {fault}, and asks to wait {pause:,.0f} s.") from None
            log.info("%s: %s. Trying again in %.1f s.", shown(url), fault, pause)
            time.sleep(pause)


def shown(url: httpx.URL) -> str:
    """Its query and its login may be secrets."""
    return f"{url.scheme}://{url.netloc.decode()}{url.path}"


def follow(url: httpx.URL, link: str) -> httpx.URL:
    """Never to another host, which would be sent this one's password."""
    try:
        target = url.join(link)
    except httpx.InvalidURL:
        raise DataError(f"{shown(url)} points on to something that is not a URL.") from None
    if (target.scheme, target.netloc) != (url.scheme, url.netloc):
        raise DataError(f"{shown(url)} points on to {shown(target)}. A source stays with its own scheme and host.")
    return target


def _get(client: httpx.Client, url: httpx.URL) -> Reply:
    for _ in range(_MAX_REDIRECTS):
        try:
            with client.stream("GET", url) as reply:
                if not reply.has_redirect_location:
                    return Reply(url, _body(reply, url), reply.links.get("next", {}).get("url"))
                url = follow(url, reply.headers["location"])
        except httpx.LocalProtocolError:
            raise UsageError("the connection's password or one of its extras cannot be sent as a header.") from None
        except (httpx.RemoteProtocolError, httpx.ReadError, httpx.DecodingError):
            raise _TryAgain("the reply was cut short") from None
        except httpx.TransportError as error:
            raise _TryAgain(f"no reply ({type(error).__name__}: {error})") from None
    raise DataError(f"{shown(url)} redirects more than {_MAX_REDIRECTS} times.")


def _body(reply: httpx.Response, url: httpx.URL) -> Any:
    status = f"the server answered {reply.status_code} {httpx.codes.get_reason_phrase(reply.status_code)}"
    if reply.status_code in (408, 425, 429) or reply.is_server_error:
        raise _TryAgain(status, _seconds_asked_for(reply.headers.get("retry-after", "")))
    if not reply.is_success:
        raise DataError(f"{shown(url)}: {status}.")
    if reply.status_code == httpx.codes.NO_CONTENT:
        return None
    content = bytearray()
    for chunk in reply.iter_bytes():
        content += chunk
        if len(content) > MAX_REPLY_MEGABYTES * 2**20:
            raise DataError(f"{shown(url)}: a reply is over {MAX_REPLY_MEGABYTES} MB. Ask for smaller pages.")
    text = decode(bytes(content))
    try:
        return parse_json(text)
    except DataError as error:
        if isinstance(error, MalformedJson) and text.lstrip()[:1] in "[{":
            raise _TryAgain("the reply was cut short, or its JSON is broken") from None
        raise DataError(f"{shown(url)}: {error}") from None


def _seconds_asked_for(retry_after: str) -> float | None:
    """
    >>> [_seconds_asked_for(each) for each in ("7", "Wed, 21 Oct 2015 07:28:00 GMT", "soon")]
    [7.0, 0, None]
    """
    with suppress(ValueError):
        return max(0, float(retry_after))
    with suppress(ValueError):
        return max(0, (parsedate_to_datetime(retry_after).replace(tzinfo=UTC) - datetime.now(UTC)).total_seconds())
    return None
