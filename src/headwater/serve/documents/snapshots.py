"""A snapshot is one root's documents, under an id that readers learn only once all of it is there."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from headwater.project.units import ServingUnit
from headwater.serve.documents.content import Content
from headwater.serve.store import Document, DocumentStore
from headwater.serve.stores import open_documents
from headwater.stores.profile import Services

MARKS = ("snapshot", "content_hash")
"""The fields that Headwater adds to a root."""
ROW_MARKS = ("publish_id", "gold_release")
"""And those that it adds with `snapshots: false`."""


def is_ours(document: Document) -> bool:
    """Recognises either layout. A document that someone else has put in a collection is left alone."""
    return any(all(mark in document for mark in marks) for marks in (MARKS, ROW_MARKS))


@dataclass(frozen=True)
class Snapshots:
    store: DocumentStore
    collection: str
    subcollections: Collection[str]
    _heads: dict[str, Document | None] = field(default_factory=dict)

    def root_path(self, root: str) -> str:
        return f"{self.collection}/{root}"

    def path(self, root: str, snapshot: str) -> str:
        return f"{self.root_path(root)}/snapshots/{snapshot}"

    def roots(self) -> dict[str, Document]:
        """Returns the roots as readers see them now."""
        return {root: each for root, each in self.store.collection(self.collection).items() if is_ours(each)}

    def fetch_heads(self, snapshots: Mapping[str, str]) -> None:
        """Fetches them in one round trip, for `head` to give later."""
        paths = [path for each in snapshots.items() if (path := self.path(*each)) not in self._heads]
        self._heads.update(dict.fromkeys(paths) | self.store.get_all(paths))

    def head(self, root: str, snapshot: str) -> Document | None:
        """The snapshot's own document, which the switch copies to the root."""
        path = self.path(root, snapshot)
        return self._heads[path] if path in self._heads else self.store.get(path)

    def documents(self, root: str, snapshot: str, content: Content) -> dict[str, Document]:
        path = self.path(root, snapshot)
        head = {**content.root, "snapshot": snapshot, "content_hash": content.content_hash}
        return {**content.by_path(path), path: head}

    def read(self, root: str, snapshot: str) -> Content:
        below = {name: self.store.collection(f"{self.path(root, snapshot)}/{name}") for name in self.subcollections}
        return Content(_unmarked(self.head(root, snapshot) or {}), below)

    def is_whole(self, root: str, snapshot: str) -> bool:
        found, noted = self.read(root, snapshot), (self.head(root, snapshot) or {}).get("content_hash")
        return found.has_hash(noted)

    def has(self, root: str, snapshot: str, content: Content) -> bool:
        """Returns whether the snapshot was written with this content."""
        return content.has_hash((self.head(root, snapshot) or {}).get("content_hash"))

    def root_for(self, root: str, snapshot: str, notes: Mapping[str, Document]) -> Document | None:
        head = self.head(root, snapshot)
        return head and head | notes.get(root, {})

    def roots_to_switch(
        self, wanted: Mapping[str, str], served: Mapping[str, str], notes: Mapping[str, Document]
    ) -> list[str]:
        """Returns the roots for which the control document, or the root itself, says anything other than what is
        wanted.
        """
        live = self.roots()
        self.fetch_heads({root: each for root, each in wanted.items() if each == served.get(root)})

        def is_right(root: str) -> bool:
            if root not in wanted or wanted[root] != served.get(root):
                return False
            right = self.root_for(root, wanted[root], notes)
            return right is None or right == live.get(root)

        return sorted(root for root in {*wanted, *served, *live} if not is_right(root))

    def delete(self, root: str, snapshot: str) -> None:
        self.store.write(dict.fromkeys(self.read(root, snapshot).by_path(self.path(root, snapshot))))


def open_snapshots(services: Services, unit: ServingUnit) -> Snapshots:
    return Snapshots(open_documents(services), unit.publication.collection, list(unit.publication.subcollections))


def _unmarked(head: Document) -> Document:
    return {name: value for name, value in head.items() if name not in MARKS}
