"""The stores that a publication writes. Each notes the last erasure that it has been purged of, and purges itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from headwater.engines.interface import as_arrow, in_batches
from headwater.errors import HeadwaterError
from headwater.ledger.ledger import Ledger
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.project.loading import Project
from headwater.project.units import ServingUnit
from headwater.releases.personal import erasures
from headwater.releases.personal.erasures import FINISH
from headwater.serve.analytics import copies
from headwater.serve.analytics.interface import Analytics, Shape
from headwater.serve.documents import change_lists
from headwater.serve.export_folder import ExportFolder, open_export
from headwater.serve.results import control_of
from headwater.serve.store import DocumentStore
from headwater.serve.stores import open_analytics, open_documents
from headwater.stores.profile import Services
from headwater.tables.versions import pending_name

ERASURE_NOTE = "erasures/last"
"""The path of a document below the control document."""
_FORGOTTEN = (
    "its documents have seen an erasure that neither the stage nor the warehouse knows, so its rows may be back. "
    "Restore a newer stage, or erase those values again. To go on without, run `headwater erase --finish`"
)
_NOTE_IN_ANALYTICS = "pending.last_erasure"
"""An empty table, whose version is the id of the erasure."""


class Store(Protocol):
    @property
    def name(self) -> str: ...

    def is_empty(self) -> bool: ...

    def last_erasure(self) -> str | None: ...

    def note(self, erasure_id: str | None) -> None: ...

    def purge(self, db: WarehouseTransaction) -> None:
        """Removes all but what the publication's newest release serves. That release has no erased row."""


@dataclass(frozen=True)
class Documents:
    store: DocumentStore
    unit: ServingUnit

    @property
    def name(self) -> str:
        publication = self.unit.publication
        return f"the collection {publication.collection}" if publication.has_documents else publication.control_path()

    @property
    def note_path(self) -> str:
        return f"{self.unit.publication.control_path()}/{ERASURE_NOTE}"

    def is_empty(self) -> bool:
        return not self.store.get(self.unit.publication.control_path()) and not any(self._paths())

    def _paths(self) -> Iterator[str]:
        return (path for name in self.unit.publication.collections for path in self.store.paths_below(name))

    def last_erasure(self) -> str | None:
        """An import into Firestore keeps a note that its backup lacks, but takes the control document back."""
        if not (note := self.store.get(self.note_path)):
            return None
        control = self.store.get(self.unit.publication.control_path())
        return None if control and control["sequence"] < note["sequence"] else str(note["erasure_id"])

    def note(self, erasure_id: str | None) -> None:
        sequence = (self.store.get(self.unit.publication.control_path()) or {}).get("sequence", 0)
        self.store.write({self.note_path: {"erasure_id": erasure_id, "sequence": sequence} if erasure_id else None})

    def purge(self, db: WarehouseTransaction) -> None:
        """It goes by what the store has, since a warehouse that was lost has not heard of every snapshot."""
        publication = self.unit.publication
        served = (control_of(db.ledger, db.ledger.releases.newest(self.unit.name)) or {}).get("snapshots", {})

        def is_replaced(path: str) -> bool:
            _, root, *below = path.split("/")
            return below[:1] == ["snapshots"] and below[1] != served.get(root)

        for some in in_batches(filter(is_replaced, self._paths())):
            self.store.write(dict.fromkeys(some))
        db.ledger.snapshots.forget(
            publication.collection, db.ledger.snapshots.of(publication.collection).keys() - served.items()
        )
        change_lists.delete_all(self.store, publication.control_path())


@dataclass(frozen=True)
class AnalyticsCopy:
    """All publications share this store, and its note."""

    services: Services
    project: Project
    unit: ServingUnit
    name: str = "the analytics engine"

    @cached_property
    def _analytics(self) -> Analytics:
        return open_analytics(self.services, self.unit.name, "erase")

    def is_empty(self) -> bool:
        return not self._analytics.versions() and not self._analytics.pending()

    def last_erasure(self) -> str | None:
        return self._analytics.versions().get(_NOTE_IN_ANALYTICS)

    def note(self, erasure_id: str | None) -> None:
        if erasure_id is None:
            self._analytics.drop(_NOTE_IN_ANALYTICS)
        elif erasure_id != self.last_erasure():
            shape = Shape({"unused": "integer"}, ["unused"])
            self._analytics.load(_NOTE_IN_ANALYTICS, shape, as_arrow([], shape.columns))
            self._analytics.promote({_NOTE_IN_ANALYTICS: shape}, {_NOTE_IN_ANALYTICS: erasure_id})

    def purge(self, db: WarehouseTransaction) -> None:
        if last := db.ledger.releases.newest(self.unit.name):
            copies.copy_gold(db, self._analytics, self.project, self.unit, last, in_full=False)
            copies.copy_marts(db, self._analytics, self.unit, last, in_full=False)


def drop_unused_tables(ledger: Ledger, project: Project, analytics: Analytics) -> None:
    """A model that has since been deleted may have left its pending twin, or a copy of gold that nothing reads."""
    serving = [unit for unit in project.units.values() if isinstance(unit, ServingUnit)]
    read = {name for unit in serving for name in unit.inputs}
    unread = [name for name in analytics.versions() if name.startswith("gold.") and name not in read]
    building = [unit for unit in serving if ledger.releases.uncommitted(unit.name)]
    in_use = {pending_name(name) for unit in building for name in (*unit.tables, *unit.inputs)}
    twins = {name for name in analytics.pending() if name.startswith(("pending.marts_", "pending.gold_"))}
    for name in (*unread, *sorted(twins - in_use)):
        analytics.drop(name)


@dataclass(frozen=True)
class Export:
    folder: ExportFolder
    name: str

    def is_empty(self) -> bool:
        return self.folder.is_empty()

    def last_erasure(self) -> str | None:
        return current.last_erasure if (current := self.folder.current()) else None

    def note(self, erasure_id: str | None) -> None:
        self.folder.note_erasure(erasure_id)

    def purge(self, db: WarehouseTransaction) -> None:
        self.folder.drop_replaced()


def stores_of(project: Project, services: Services, unit: ServingUnit) -> Iterator[Store]:
    yield Documents(open_documents(services), unit)
    if services.profile.analytics:
        yield AnalyticsCopy(services, project, unit)
    for place in unit.publication.export_places():
        if folder := open_export(services, place):
            yield Export(folder, f"the export {place}")


def stores_behind(ledger: Ledger, project: Project, services: Services, unit: ServingUnit) -> list[Store]:
    """Returns the publication's stores that may have erased rows."""
    if not ledger.erasures.every_one() or services.branch:
        return []
    return [each for each in stores_of(project, services, unit) if _is_behind(ledger, project, services, unit, each)]


def _is_behind(ledger: Ledger, project: Project, services: Services, unit: ServingUnit, store: Store) -> bool:
    missed = erasures.missed_since(ledger.erasures.every_one(), store.last_erasure())
    return unit.name in erasures.units_reached(ledger, project, services.stage, missed) and not store.is_empty()


def _has_seen_unknown_erasure(ledger: Ledger, services: Services, unit: ServingUnit) -> bool:
    """If the stage and the warehouse are restored together, only the documents can tell what they have forgotten."""
    last = Documents(open_documents(services), unit).last_erasure()
    return last is not None and last not in [each.erasure_id for each in ledger.erasures.every_one()]


def describe(ledger: Ledger, project: Project, services: Services, unit: ServingUnit) -> list[str]:
    """Returns why the publication needs attention for an erasure, if it does."""
    try:
        if _has_seen_unknown_erasure(ledger, services, unit):
            return [_FORGOTTEN]
        names = " and ".join(each.name for each in stores_behind(ledger, project, services, unit))
    except HeadwaterError as error:  # a store that cannot be read hides nothing about the other DAGs
        return (
            [f"it cannot be told whether every erasure has reached its stores: {error}"]
            if ledger.erasures.every_one()
            else []
        )
    return [f"an erasure has yet to reach {names}, which may still have its rows. {FINISH}"] if names else []


def before_writing(ledger: Ledger, services: Services, store: Store) -> None:
    """A new store is as clean as the warehouse. And a note that a restore has made void must not come to hold again."""
    if not ledger.erasures.every_one() or services.branch or store.last_erasure():
        return
    if store.is_empty():
        store.note(ledger.erasures.last_purged())
    elif isinstance(store, Documents):
        store.note(None)
