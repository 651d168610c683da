"""How what an app reads would change: the documents of a collection, and their fields."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from headwater.engines.interface import in_batches
from headwater.errors import count
from headwater.ledger.ledger import Ledger
from headwater.preview.unwritten_documents import UnwrittenDocuments
from headwater.privacy.masks import Mask
from headwater.privacy.messages import HIDDEN
from headwater.serve.documents.snapshots import MARKS, ROW_MARKS, Snapshots
from headwater.serve.origins import ID
from headwater.serve.store import Document
from headwater.sql.noise import is_noise

Place = tuple[str, ...]
"""Below a root: a subcollection and an id, or nothing for the root itself."""
_ABSENT = "(absent)"
_MOST_IDS = 2000


@dataclass(frozen=True)
class FieldChange:
    changed: int
    """Of the documents that stay."""
    document: str
    was: Any
    now: Any
    """These three are one example."""


@dataclass(frozen=True)
class CollectionChange:
    """A document is known by its path without the snapshot, like cities/Oslo/days/2026."""

    roots: list[str]
    """Those with any change."""
    added: int
    changed: int
    removed: int
    fields: dict[str, FieldChange] = field(default_factory=dict)
    """Like `mean`, `top_ten[].weight` in a list, or `days/mean` in a subcollection."""


def collection_change(
    ledger: Ledger, store: UnwrittenDocuments, snapshots: Snapshots, mask: Mask
) -> CollectionChange | None:
    collection, known = snapshots.collection, ledger.snapshots.of(snapshots.collection)
    before = {root: each for root, each in store.as_served(collection).items() if all(map(each.get, MARKS))}
    after, tally = snapshots.roots(), _Tally(collection, mask)
    for root in sorted(root for root in {*before, *after} if before.get(root) != after.get(root)):
        written_with = known.get((root, before.get(root, {}).get("snapshot", "")), snapshots).subcollections
        was = _below(snapshots, root, before.get(root), written_with, store.as_served)
        tally.add(root, was, _below(snapshots, root, after.get(root), snapshots.subcollections, store.collection))
    return tally.result() if tally.roots else None


def rows_change(store: UnwrittenDocuments, collection: str, mask: Mask) -> CollectionChange | None:
    """Compares the documents of a publication that has `snapshots: false`."""

    def alone(document: Document | None) -> dict[Place, Document]:
        return (
            {(): {name: each for name, each in document.items() if name not in (*MARKS, *ROW_MARKS)}}
            if document
            else {}
        )

    written, tally = store.written_to(collection), _Tally(collection, mask)
    for some in in_batches(written):
        served = store.below.get_all([f"{collection}/{name}" for name in some]) if store.below else {}
        for name in some:
            tally.add(name, alone(served.get(f"{collection}/{name}")), alone(written[name]))
    return tally.result(_MOST_IDS) if tally.roots else None


@dataclass
class _Tally:
    collection: str
    mask: Mask
    roots: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    fields: dict[str, FieldChange] = field(default_factory=dict)

    def add(self, root: str, was: Mapping[Place, Document], now: Mapping[Place, Document]) -> None:
        so_far = self.counts.total()
        self.counts.update(added=len(now.keys() - was.keys()), removed=len(was.keys() - now.keys()))
        for place in (each for each in now if each in was and now[each] != was[each]):
            first: dict[str, tuple[Any, Any]] = {}
            for name, old, new in self._masked_differences(was[place], now[place], f"{place[0]}/" if place else ""):
                first.setdefault(name, (old, new))
            self.counts.update(changed=bool(first))
            for name, values in first.items():
                noted = self.fields.get(name) or FieldChange(0, self._path(root, place), *values)
                self.fields[name] = replace(noted, changed=noted.changed + 1)
        if self.counts.total() > so_far:
            self.roots.append(root)

    def _path(self, root: str, place: Place) -> str:
        below = [place[0], self.mask.value(f"{place[0]}/", place[1])] if place else []
        return "/".join([self.collection, self.mask.value(ID, root), *below])

    def _masked_differences(self, was: Document, now: Document, prefix: str) -> Iterator[tuple[str, Any, Any]]:
        """Within a hidden value of JSON, not even the names are shown."""
        for key in now | was:
            name, old, new = prefix + key, was.get(key, _ABSENT), now.get(key, _ABSENT)
            if old == new:
                continue
            if all(each is _ABSENT or self.mask.is_list_of_rows(name, each) for each in (old, new)):
                if _formatted(old) != _formatted(new):
                    yield name, _formatted(old), _formatted(new)
                for one, other in zip(old, new, strict=False) if _ABSENT not in (old, new) else ():
                    yield from self._masked_differences(one, other, f"{name}[].")
            elif not self.mask.hides(name):
                yield from _differences(old, new, name)
            elif next(_differences(old, new, name), None):
                old, new = (each if each is _ABSENT else self.mask.value(name, each) for each in (old, new))
                yield name, old, new

    def result(self, most_roots: int | None = None) -> CollectionChange:
        roots = [HIDDEN] if self.mask.hides(ID) else self.roots[:most_roots]
        root_first = sorted(self.fields, key=lambda name: ("/" in name, name))
        added, changed, removed = (self.counts[each] for each in ("added", "changed", "removed"))
        return CollectionChange(roots, added, changed, removed, {name: self.fields[name] for name in root_first})


def _below(
    snapshots: Snapshots,
    root: str,
    document: Document | None,
    subcollections: Collection[str],
    read: Callable[[str], Mapping[str, Document]],
) -> dict[Place, Document]:
    """Returns the root, and its snapshot's documents."""
    if document is None:
        return {}
    found: dict[Place, Document] = {(): {name: each for name, each in document.items() if name not in MARKS}}
    for name in subcollections:
        path = f"{snapshots.path(root, document['snapshot'])}/{name}"
        found |= {(name, each): content for each, content in read(path).items()}
    return found


def _differences(was: Any, now: Any, name: str = "") -> Iterator[tuple[str, Any, Any]]:
    """
    >>> list(_differences({"a": 0.1 + 0.2, "top": [{"w": 1}]}, {"a": 0.3, "top": [{"w": 2}, {"w": 3}]}))
    [('top', '1 entry', '2 entries'), ('top[].w', 1, 2)]
    """
    if isinstance(was, dict) and isinstance(now, dict):
        for key in (key for key in now | was if was.get(key, _ABSENT) != now.get(key, _ABSENT)):
            yield from _differences(was.get(key, _ABSENT), now.get(key, _ABSENT), f"{name}.{key}" if name else key)
    elif isinstance(was, list) and isinstance(now, list):
        if len(was) != len(now):
            yield name, _formatted(was), _formatted(now)
        for one, other in (pair for pair in zip(was, now, strict=False) if pair[0] != pair[1]):
            yield from _differences(one, other, f"{name}[]")
    elif not (isinstance(was, float) and isinstance(now, float) and is_noise(was, now)):
        yield name, _formatted(was), _formatted(now)


def _formatted(value: Any) -> Any:
    return count(len(value), "entry", "entries") if isinstance(value, list) else value
