"""The stock indices, read from the served documents as an app would: each root, and then the snapshot it names."""

from typing import Any

from headwater.dashboard.operations import WAIT_SECONDS
from headwater.privacy.marks import marks_of
from headwater.privacy.masks import Mask
from headwater.privacy.origins import ANY_COLUMN
from headwater.project.loading import Project
from headwater.project.units import ServingUnit
from headwater.running.opening import open_ledger
from headwater.serve import origins
from headwater.serve.opening import open_documents
from headwater.serve.store import Document, DocumentStore
from headwater.services.profile import Services

MAX_INDICES = 30
_PARTS = {"constituents", "sectors", "performance"}


def read_market(project: Project, services: Services) -> dict[str, Any]:
    serving = (unit for unit in project.units.values() if isinstance(unit, ServingUnit))
    unit = next((each for each in serving if each.publication.subcollections.keys() >= _PARTS), None)
    if unit is None:
        return {"indices": []}
    publication, store = unit.publication, open_documents(services)
    control = store.get(publication.control_path())
    if not (marks := marks_of(project)).allow(ANY_COLUMN):  # otherwise the charts need no warehouse
        with open_ledger(project, services, WAIT_SECONDS) as db:
            if Mask(marks, origins.as_served(db, unit.name, control)).hides_any:
                return {"indices": []}
    names = sorted(control.get("snapshots", ())) if control else []
    paths = (f"{publication.collection}/{name}" for name in names[:MAX_INDICES])
    return {
        "unit": unit.name,
        "control": control,
        "left_out_count": max(len(names) - MAX_INDICES, 0),
        "indices": [_index(store, path, root) for path in paths if (root := store.get(path))],
    }


def _index(store: DocumentStore, path: str, root: Document) -> Document:
    parts = {name: list(store.collection(f"{path}/snapshots/{root['snapshot']}/{name}").values()) for name in _PARTS}
    days = sorted((day for year in parts.pop("performance") for day in year["days"]), key=lambda day: day["date"])
    series = {name: [day.get(name) for day in days] for name in ("date", "level", "gross_level", "drawdown")}
    return {"factsheet": root, "series": series, **parts}
