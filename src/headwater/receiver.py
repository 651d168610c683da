"""Receives Eventarc's events about a control document, and calls a handler once for each new publication.

In a main.py for functions-framework:

    @receiver
    def main(control): ...
"""

import logging
import os
import threading
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any

import functions_framework

from headwater.errors import UsageError
from headwater.serve.documents.events import WRITTEN, Written, decode
from headwater.serve.documents.sqlite_store import SQLiteStore
from headwater.serve.store import Document, DocumentStore, document_id

Handler = Callable[[Document], object]

log = logging.getLogger(__name__)


def receiver(handler: Handler) -> Callable[[Any], None]:
    """If the handler raises, the request fails, and Eventarc sends the event again."""
    memory = cache(_open_memory)  # on first use: gunicorn forks after loading main.py, and gRPC does not survive that
    one_at_a_time = threading.Lock()

    @wraps(handler)
    def receive(event: Any) -> None:
        written = decode(event.data) if event["type"] == WRITTEN and isinstance(event.data, bytes) else None
        if written is None or not _is_control(written.document):
            # Refusing it would only bring it back.
            log.warning("Ignored event %r, which is not the write of a control document.", event["id"])
            return
        with one_at_a_time:
            _handle_if_new(written, handler, memory())

    return functions_framework.cloud_event(receive)  # type: ignore[no-any-return]


def _is_control(document: Document) -> bool:
    expected = {"publish_id": str, "sequence": int} | (
        {"changed_ids": str} if "changed_ids" in document else {"snapshots": dict}
    )
    return all(type(document.get(name)) is kind for name, kind in expected.items())


def _handle_if_new(written: Written, handler: Handler, memory: DocumentStore) -> None:
    """Events come at least once, and in any order. An event is remembered only once it has been handled."""
    path = f"handled/{document_id(written.path)}"
    mark = {name: written.document[name] for name in ("publish_id", "sequence")}
    is_handled = False
    while (last := memory.get(path) or {}).get("sequence", 0) < mark["sequence"]:
        if not is_handled:
            handler(written.document)
            is_handled = True
        memory.switch({path: mark}, path, last.get("publish_id"))  # conditional, so the mark never moves back


def _open_memory() -> DocumentStore:
    if database := os.environ.get("HEADWATER_RECEIVER_DATABASE"):
        from headwater.serve.documents.firestore import open_firestore

        return open_firestore(database, project=os.environ.get("HEADWATER_GCP_PROJECT"))
    if os.environ.get("K_SERVICE"):
        raise UsageError("set HEADWATER_RECEIVER_DATABASE: on Cloud Run, a file would forget what was handled.")
    return SQLiteStore(Path("data/receiver.sqlite"), "receiver")
