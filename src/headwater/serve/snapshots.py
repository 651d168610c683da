"""A snapshot is one root's documents, under an id that readers learn only once all of it is there."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

from headwater.project.publications import Publication
from headwater.project.units import ServingUnit
from headwater.serve.content import Content
from headwater.serve.opening import open_documents
from headwater.serve.store import Document, DocumentStore
from headwater.step import Step
from headwater.warehouse import ledger
from headwater.warehouse.engine import Transaction, insert_row


@dataclass(frozen=True)
class Snapshots:
    store: DocumentStore
    publication: Publication

    def root_path(self, root: str) -> str:
        return f"{self.publication.collection}/{root}"

    def path(self, root: str, snapshot: str) -> str:
        return f"{self.root_path(root)}/snapshots/{snapshot}"

    def head(self, root: str, snapshot: str) -> Document | None:
        """The snapshot's own document, which the switch copies to the root."""
        return self.store.get(self.path(root, snapshot))

    def documents(self, root: str, snapshot: str, content: Content) -> dict[str, Document]:
        path = self.path(root, snapshot)
        head = {**content.root, "snapshot": snapshot, "content_hash": content.content_hash}
        return {**content.by_path(path), path: head}

    def read(self, root: str, snapshot: str, subcollections: Iterable[str] | None = None) -> Content:
        head = self.head(root, snapshot) or {}
        names = self.publication.subcollections if subcollections is None else subcollections
        return Content(
            {name: value for name, value in head.items() if name not in ("snapshot", "content_hash")},
            {name: self.store.collection(f"{self.path(root, snapshot)}/{name}") for name in names},
        )

    def is_whole(self, root: str, snapshot: str, subcollections: Iterable[str] | None = None) -> bool:
        found, noted = self.read(root, snapshot, subcollections), (self.head(root, snapshot) or {}).get("content_hash")
        return noted == found.content_hash or noted == found.rounded_hash()  # which is the one that 0.1.0 stored

    def has(self, root: str, snapshot: str, content: Content) -> bool:
        """Whether the snapshot says the same. Its documents are read only if nothing quicker can tell."""
        if (head := self.head(root, snapshot)) is None or head.get("content_hash") == content.content_hash:
            return head is not None
        if self.read(root, snapshot, ()).rounded_hash() != Content(content.root, {}).rounded_hash():
            return False
        return self.is_whole(root, snapshot) and self.read(root, snapshot).rounded_hash() == content.rounded_hash()

    def delete(self, root: str, snapshot: str) -> None:
        self.store.write(dict.fromkeys(self.read(root, snapshot).by_path(self.path(root, snapshot))))


def open_snapshots(step: Step[ServingUnit]) -> Snapshots:
    return Snapshots(open_documents(step.services), step.unit.publication)


def register(db: Transaction, unit: str, root: str, snapshot: str) -> None:
    """Before the first write, so that what a failed run leaves is cleaned up too."""
    insert_row(db, "ledger.snapshots", unit=unit, root_id=root, snapshot_id=snapshot)


def clean_up(db: Transaction, unit: str, snapshots: Snapshots, served: dict[str, str]) -> None:
    """A replaced snapshot stays for the grace period, for readers who are half way through it."""
    one = "unit = ? and root_id = ? and snapshot_id = ?"
    expired = ledger.now() - timedelta(hours=snapshots.publication.grace_hours)
    sql = "select root_id, snapshot_id, retired_at from ledger.snapshots where unit = ?"
    for root, snapshot, retired_at in db.rows(sql, unit):
        if served.get(root) == snapshot:
            if retired_at:  # a rollback has brought it back
                db.execute(f"update ledger.snapshots set retired_at = null where {one}", unit, root, snapshot)
        elif retired_at is None:
            db.execute(f"update ledger.snapshots set retired_at = ? where {one}", ledger.now(), unit, root, snapshot)
        elif retired_at <= expired:
            snapshots.delete(root, snapshot)
            db.execute(f"delete from ledger.snapshots where {one}", unit, root, snapshot)
