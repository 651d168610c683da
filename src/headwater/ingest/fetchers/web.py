"""One request for JSON, tried again for as long as the server's answer gives hope."""

import codecs
import io
import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from headwater.errors import AmbiguityError, DataError, TransientError, UsageError
from headwater.ingest.formats.text import text_of
from headwater.ingest.values.records import as_text
from headwater.json_values import MalformedJson, parse_json, to_json

MAX_REPLY_MEGABYTES = 32
MAX_WAIT_SECONDS = 300
PAUSES_SECONDS = (0.5, 2, 8, 30)
"""Before each further try, unless the server says how long to wait."""
_MAX_REDIRECTS = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Question:
    url: httpx.URL
    body: str | None = None
    """JSON. With one, it is a POST."""

    def with_parameter(self, name: str, value: object) -> "Question":
        """A name like `body.page.after` is a place in the body."""
        if self.body is None or not name.startswith("body."):
            return Question(self.url.copy_set_param(name, as_text(value)), self.body)
        *path, last = name.split(".")[1:]
        inner = body = parse_json(self.body)
        for part in path:
            inner = inner.setdefault(part, {})
        inner[last] = value
        return Question(self.url, to_json(body))


@dataclass(frozen=True)
class Reply:
    url: httpx.URL
    body: Any
    """None if there is none."""
    next_link: str | None
    headers: httpx.Headers


class _TryAgain(Exception):
    def __init__(self, why: str, seconds: float | None = None) -> None:
        super().__init__(why)
        self.seconds = seconds


def ask(client: httpx.Client, question: Question, code_page: str | None) -> Reply:
    logging.getLogger("httpx").setLevel(logging.WARNING)  # it logs each address, with its query
    pauses, url = iter(PAUSES_SECONDS), question.url
    while True:
        try:
            return _ask_once(client, question, code_page)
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
    """Never follows a link to another host, which would be sent this one's password."""
    try:
        target = url.join(link)
    except httpx.InvalidURL:
        raise DataError(f"{shown(url)} names a next page that is not a URL.") from None
    if (target.scheme, target.netloc) != (url.scheme, url.netloc):
        raise DataError(
            f"{shown(url)} points to a next page at {shown(target)}. A source stays with its own scheme and host."
        )
    return target


def _ask_once(client: httpx.Client, question: Question, code_page: str | None) -> Reply:
    url = question.url
    method, headers = ("GET", {}) if question.body is None else ("POST", {"Content-Type": "application/json"})
    for _ in range(_MAX_REDIRECTS):
        try:
            with client.stream(method, url, content=question.body, headers=headers) as reply:
                if not reply.has_redirect_location:
                    return Reply(
                        url, _body(reply, url, code_page), reply.links.get("next", {}).get("url"), reply.headers
                    )
                url = follow(url, reply.headers["location"])
        except httpx.LocalProtocolError:
            raise UsageError("the connection's password or one of its extras cannot be sent as a header.") from None
        except (httpx.RemoteProtocolError, httpx.ReadError, httpx.DecodingError):
            raise _TryAgain("the reply was cut short") from None
        except httpx.TransportError as error:
            raise _TryAgain(f"no reply ({type(error).__name__}: {error})") from None
    raise DataError(f"{shown(url)} redirects more than {_MAX_REDIRECTS} times.")


def _body(reply: httpx.Response, url: httpx.URL, code_page: str | None) -> Any:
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
    text = _text(bytes(content), url, code_page or _declared_page(reply))
    try:
        return parse_json(text)
    except DataError as error:
        if isinstance(error, MalformedJson) and text.lstrip()[:1] in "[{":
            raise _TryAgain("the reply was cut short, or its JSON is broken") from None
        raise DataError(f"{shown(url)}: {error}") from None


def _declared_page(reply: httpx.Response) -> str | None:
    """Latin-1 means Windows-1252 on the web."""
    with suppress(LookupError):
        name = codecs.lookup(reply.charset_encoding or "utf-8").name
        return {"utf-8": None, "iso8859-1": "windows-1252"}.get(name, name)
    return None


def _text(content: bytes, url: httpx.URL, code_page: str | None) -> str:
    try:
        return text_of(lambda: io.BytesIO(content), code_page).read()
    except AmbiguityError as error:
        raise DataError(f"{shown(url)}: {error} Set the table's `encoding`.") from None
    except DataError as error:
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
