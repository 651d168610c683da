"""The ids that a publication of rows changes, in documents below its control document.

Each id is listed before its document is touched. So a list tells readers what to read again, and it tells the next run
what a dead one may have written, even if the warehouse has been lost since.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from headwater.serve.documents.limits import DOCUMENT_BYTES, size_of
from headwater.serve.store import DocumentStore, pages_of

KEPT = 100
"""The lists of this many publications. Each takes the place of the oldest, so none has to be deleted."""
IDS_A_PART = 1000
_FEW_PARTS = 20


def path_of(control_path: str, sequence: int) -> str:
    return f"{control_path}/changes/{sequence % KEPT:02}/parts"


def was_begun(store: DocumentStore, control_path: str, sequence: int) -> bool:
    return (store.get(f"{path_of(control_path, sequence)}/{_name(0)}") or {}).get("sequence") == sequence


def delete_all(store: DocumentStore, control_path: str) -> None:
    for sequence in range(KEPT):
        path = path_of(control_path, sequence)
        for page in pages_of(store, path, _FEW_PARTS):
            store.write(dict.fromkeys(f"{path}/{name}" for name in page))


@dataclass
class ChangeList:
    store: DocumentStore
    path: str
    sequence: int
    parts: int = 0
    length: int = 0
    ids: list[str] | None = field(default_factory=list)
    """None once there are too many to look up one by one."""
    _outdated: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, store: DocumentStore, control_path: str, sequence: int) -> "ChangeList":
        """Includes what earlier tries at this publication have listed."""
        found = cls(store, path_of(control_path, sequence), sequence)
        for page in pages_of(store, found.path, _FEW_PARTS):
            for name, part in page.items():
                if part.get("sequence") == sequence:
                    found._count(part["ids"])
                else:
                    found._outdated.add(name)
        return found

    def add(self, ids: Sequence[str]) -> None:
        """Adds them as one part, or as several if they are too long for one document."""
        name, part = _name(self.parts), {"sequence": self.sequence, "ids": list(ids)}
        if size_of(f"{self.path}/{name}", part) > DOCUMENT_BYTES:
            self.add(ids[: len(ids) // 2])
            self.add(ids[len(ids) // 2 :])
            return
        self.store.write({f"{self.path}/{name}": part})
        self._outdated.discard(name)
        self._count(ids)

    def drop_outdated(self) -> None:
        """Drops what is left of the list that had this place before."""
        if self._outdated:
            self.store.write(dict.fromkeys(f"{self.path}/{name}" for name in self._outdated))

    def _count(self, ids: Sequence[str]) -> None:
        self.parts, self.length = self.parts + 1, self.length + len(ids)
        self.ids = None if self.ids is None or self.parts > _FEW_PARTS else [*self.ids, *ids]


def _name(number: int) -> str:
    return f"{number:06}"
