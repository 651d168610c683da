"""The documents that a preview would write. They stay in memory, to be compared with those that are served."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from headwater.serve.store import Changes, Document, DocumentStore


@dataclass(frozen=True)
class UnwrittenDocuments:
    below: DocumentStore | None
    database: str
    pinned: Mapping[str, Mapping[str, Document]]
    """The collections that a publication changes in place, as they were. A snapshot never changes."""
    location: str = "memory"
    first_writes_a_second: int | None = None
    _written: defaultdict[str, dict[str, Document | None]] = field(default_factory=lambda: defaultdict(dict))

    def get(self, path: str) -> Document | None:
        collection, _, name = path.rpartition("/")
        if name in self._written.get(collection, {}):
            return self._written[collection][name]
        if collection in self.pinned:
            return self.pinned[collection].get(name)
        return self.below.get(path) if self.below else None

    def collection(self, path: str, limit: int | None = None) -> dict[str, Document]:
        found = {**self.as_served(path), **self._written.get(path, {})}
        return dict([(name, document) for name, document in sorted(found.items()) if document is not None][:limit])

    def get_all(self, paths: Collection[str]) -> dict[str, Document]:
        untouched = [path for path in paths if not self._is_known(path)]
        below = self.below.get_all(untouched) if self.below else {}
        return below | {path: found for path in paths if self._is_known(path) and (found := self.get(path)) is not None}

    def _is_known(self, path: str) -> bool:
        collection, _, name = path.rpartition("/")
        return collection in self.pinned or name in self._written.get(collection, {})

    def page(self, path: str, after: str | None, size: int) -> dict[str, Document]:
        """Returns the page as it is served. Whoever pages through a collection writes only behind the page."""
        return self.below.page(path, after, size) if self.below else {}

    def written_to(self, path: str) -> Mapping[str, Document | None]:
        return self._written.get(path, {})

    def paths_below(self, collection: str) -> Iterator[str]:
        return self.below.paths_below(collection) if self.below else iter(())

    def count_everywhere(self, name: str) -> int:
        return self.below.count_everywhere(name) if self.below else 0

    def as_served(self, path: str) -> Mapping[str, Document]:
        """Returns the collection, without what the preview has written."""
        if path in self.pinned:
            return self.pinned[path]
        return self.below.collection(path) if self.below else {}

    def count(self, paths: Collection[str]) -> int:
        untouched = [path for path in paths if path not in self._written]
        below = self.below.count(untouched) if self.below and untouched else 0
        return below + sum(len(self.collection(path)) for path in paths if path in self._written)

    def write(self, changes: Changes) -> None:
        for path, document in changes.items():
            collection, _, name = path.rpartition("/")
            self._written[collection][name] = document

    def switch(self, changes: Changes, control_path: str, expected_publish_id: str | None) -> bool:
        self.write(changes)
        return True

    def announce(self) -> None:
        """Nobody is to hear of a preview."""
