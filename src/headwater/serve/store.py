"""What Headwater needs from a document store. Paths alternate collection and id, as Firestore's do."""

from collections.abc import Collection, Mapping
from typing import Any, Protocol
from urllib.parse import quote

Document = dict[str, Any]
Changes = Mapping[str, Document | None]
"""By path. None deletes."""


class DocumentStore(Protocol):
    @property
    def database(self) -> str: ...

    @property
    def location(self) -> str: ...

    def get(self, path: str) -> Document | None: ...

    def collection(self, path: str, limit: int | None = None) -> dict[str, Document]:
        """The documents directly in a collection, by id."""

    def count(self, paths: Collection[str]) -> int:
        """Of the documents directly in these collections, without reading them."""

    def write(self, changes: Changes) -> None:
        """May stop half way: for documents that no reader knows."""

    def switch(self, changes: Changes, control_path: str, expected_publish_id: str | None) -> bool:
        """All in one commit, and only if the control document still has that id. False if it has not."""

    def announce(self) -> None:
        """Sends an event for each switch that has had none, unless the store sees to that itself."""


def document_id(value: object) -> str:
    """A value as an id. What Firestore forbids in one is percent-encoded, and nothing else is.

    >>> [document_id(each) for each in ("Real Estate", "BRK/B", "..", "__x__", 2024)]
    ['Real Estate', 'BRK%2FB', '%2E.', '%5F_x__', '2024']
    """
    text = "".join(quote(each, safe="") if each in "%/" else each for each in str(value))
    if text in (".", "..") or (text.startswith("__") and text.endswith("__")):
        return f"%{ord(text[0]):02X}{text[1:]}"
    return text
