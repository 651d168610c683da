"""What Headwater needs from a document store. Paths alternate collection and id, as Firestore's do."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, Protocol

Document = dict[str, Any]
Changes = Mapping[str, Document | None]
"""By path. None deletes."""


class DocumentStore(Protocol):
    @property
    def first_writes_a_second(self) -> int | None:
        """Returns the rate from which many writes must ramp up, if it asks for that."""

    @property
    def database(self) -> str: ...

    @property
    def location(self) -> str: ...

    def get(self, path: str) -> Document | None: ...

    def collection(self, path: str, limit: int | None = None) -> dict[str, Document]:
        """Returns the documents directly in a collection, by id."""

    def get_all(self, paths: Collection[str]) -> dict[str, Document]:
        """Returns the documents that are there, by path, in one round trip."""

    def page(self, path: str, after: str | None, size: int) -> dict[str, Document]:
        """Returns a page of a collection, in the order of the ids' code points."""

    def paths_below(self, collection: str) -> Iterator[str]:
        """Yields the path of every document in a collection or below it, also where its parent has been deleted."""

    def count_everywhere(self, name: str) -> int:
        """Counts the documents in all the collections with that name, below whichever document."""

    def count(self, paths: Collection[str]) -> int:
        """Counts the documents directly in these collections, without reading them."""

    def write(self, changes: Changes) -> None:
        """May stop half way: for documents that no reader knows."""

    def switch(self, changes: Changes, control_path: str, expected_publish_id: str | None) -> bool:
        """Writes all in one commit, and only if the control document still has that id. False if it has not."""

    def announce(self) -> None:
        """Sends an event for each switch that has had none, unless the store sees to that itself."""


def pages_of(store: DocumentStore, path: str, size: int) -> Iterator[dict[str, Document]]:
    page = store.page(path, None, size)
    while page:
        yield page
        page = store.page(path, max(page), size) if len(page) == size else {}


def document_id(value: object) -> str:
    """Spells a value as a document's id. What Firestore forbids in one is percent-encoded, and nothing else is.

    >>> [document_id(each) for each in ("Real Estate", "BRK/B", "..", "__x__", 2024)]
    ['Real Estate', 'BRK%2FB', '%2E.', '%5F_x__', '2024']
    """
    text = str(value).replace("%", "%25").replace("/", "%2F")
    if text in (".", "..") or (text.startswith("__") and text.endswith("__")):
        return f"%{ord(text[0]):02X}{text[1:]}"
    return text
