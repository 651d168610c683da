"""A web server on loopback, whose replies a test scripts."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Reply:
    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut_at: int | None = None
    """Closes the connection after this many bytes of the body."""
    has_length: bool = True


@dataclass
class Request:
    path: str
    query: dict
    headers: object
    body: bytes
    method: str


@dataclass
class Site:
    url: str
    requests: list = field(default_factory=list)
    script: list = field(default_factory=list)
    """The next replies. After them, `answer` is asked."""
    answer: object = lambda request: Reply()

    @property
    def texts(self):
        """What a webhook was sent."""
        return [json.loads(each.body)["text"] for each in self.requests]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, url = self.server.site, urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        site.requests.append(request := Request(url.path, dict(parse_qsl(url.query)), self.headers, sent, self.command))
        reply = site.script.pop(0) if site.script else site.answer(request)
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in ({"Content-Length": len(body)} if reply.has_length else {}).items() | reply.headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[: reply.cut_at])

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def web_site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.site = Site(f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.site
        finally:
            server.shutdown()
