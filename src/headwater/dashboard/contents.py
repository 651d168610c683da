"""What the catalog shows of the data itself. A live page asks for one piece at a time, and a report holds some."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from sqlglot import exp

from headwater.errors import UsageError
from headwater.lineage.builds import Builds
from headwater.project.loading import Project
from headwater.project.publications import Publication
from headwater.project.units import ServingUnit
from headwater.releases import ledger, states
from headwater.releases.kept_sql import personal_as_released
from headwater.releases.ledger import Release
from headwater.reports import history
from headwater.reports.failing import read_failing
from headwater.reports.spelling import is_number, spell
from headwater.serve.opening import open_analytics, open_documents
from headwater.serve.results import marts_of
from headwater.serve.store import Document
from headwater.services.profile import Services
from headwater.warehouse.differences import difference
from headwater.warehouse.engine import Transaction
from headwater.warehouse.personal import HIDDEN, Personal, hides_roots, masked_document
from headwater.warehouse.query import Query, Relation, rows_of, whole

Piece = dict[str, Any]
_ROWS = 20
_FAILING_ROWS = 200
"""Of each check."""
_RELEASES = 20
_ROOTS = 200
_DOCUMENTS = 3
"""Of each subcollection."""
_CHARACTERS = 20_000
"""Of a document, or of one value."""


@dataclass(frozen=True)
class Contents:
    db: Transaction
    project: Project
    services: Services

    @cached_property
    def personal(self) -> Personal:
        return personal_as_released(self.db, self.project, self.services.stage)

    def piece(self, kind: str, name: str, part: str = "") -> Piece:
        match kind:
            case "table":
                return self._table(name)
            case "difference" if part.isdecimal():
                return self._difference(name, int(part))
            case "collection":
                return self._collection(name)
            case "root":
                return self._root(name, part)
        raise UsageError(f"the catalog has no {kind} {part}.")

    def _table(self, name: str) -> Piece:
        unit = history.unit_of(self.db, self.project, name)
        found: Piece = {
            "failing": _grid(*read_failing(self.db, self.project, self.services, name, _FAILING_ROWS, self.personal))
        }
        if not (release := ledger.newest(self.db, unit)):
            return found
        model = Builds(self.db, self.project, self.services).model(release, name)
        found |= {"release": release.release, "released_sql": model and model.full_text}
        if name.startswith("marts."):
            return found | self._mart(release, name)
        if state := states.of_table(self.db, unit, release.release, name):
            found["row_count"] = state.rows
            found["sample"] = self._sample(name, self.db.records(_last_rows(state.relation(), state.key), _ROWS))
            found["releases"] = list(map(asdict, history.entries(self.db, self.project, name, _RELEASES)))
        return found

    def _mart(self, release: Release, name: str) -> Piece:
        marts = marts_of(self.db, release)
        if name not in marts.columns:
            return {}
        rows = open_analytics(self.services, task="dashboard").records(rows_of(whole(name, marts.columns[name])), _ROWS)
        return {"row_count": marts.row_counts.get(name), "sample": self._sample(name, rows)}

    def _difference(self, name: str, number: int) -> Piece:
        unit = history.unit_of(self.db, self.project, name)
        if not (after := states.of_table(self.db, unit, ledger.require_kept(self.db, unit, number).release, name)):
            raise UsageError(f"release {number} of {unit} has no {name}.")
        earlier = ledger.kept(self.db, unit, number - 1)
        if not (before := earlier and states.of_table(self.db, unit, earlier.release, name)):
            return {"note": "No earlier release of this table is kept, to compare it with."}
        columns, rows = difference(self.db, before, after, _ROWS)
        masked = (self.personal.masked(name, dict(zip(columns[1:], row[1:], strict=True))) for row in rows)
        return _grid(columns, [(row[0], *each.values()) for row, each in zip(rows, masked, strict=True)])

    def _sample(self, table: str, records: Sequence[dict[str, Any]]) -> Piece:
        rows = [tuple(self.personal.masked(table, each).values()) for each in records]
        return _grid(list(records[0]) if records else [], rows)

    def _hides_ids(self, publication: Publication, part: str) -> bool:
        return self.personal.hides(publication.subcollections[part].table, publication.subcollections[part].id)

    def _publication(self, collection: str) -> Publication:
        for unit in self.project.units.values():
            if isinstance(unit, ServingUnit) and unit.publication.collection == collection:
                return unit.publication
        raise UsageError(f"no publication writes the collection '{collection}'.")

    def _collection(self, name: str) -> Piece:
        path, store = self._publication(name).control_path(), open_documents(self.services)
        if not (control := store.get(path)):
            return {"roots": []}
        if hides_roots(self.personal, publication := self._publication(name)):
            listing = (publication.control.roots_as, "snapshots", "changed")
            shown = {field: HIDDEN if field in listing else each for field, each in control.items()}
            return {"control": _shown(path, shown), "roots": [], "root_count": control["root_doc_count"]}
        roots = sorted(control["snapshots"]) if "snapshots" in control else list(store.page(name, None, _ROOTS))
        return {"control": _shown(path, control), "roots": roots[:_ROOTS], "root_count": control["root_doc_count"]}

    def _root(self, name: str, root: str) -> Piece:
        publication, store = self._publication(name), open_documents(self.services)
        if hides_roots(self.personal, publication):
            raise UsageError(f"the ids of {name} are personal. To read a document, use `headwater doc`.")
        if "/" in root or not root or not (document := store.get(f"{name}/{root}")):
            raise UsageError(f"nothing is served at {name}/{root}.")
        paths = {
            part: f"{name}/{root}/snapshots/{document.get('snapshot')}/{part}" for part in publication.subcollections
        }
        parts = [
            {
                "name": part,
                "count": store.count([path]),
                "documents": [
                    _shown(
                        f"{path}/{HIDDEN if self._hides_ids(publication, part) else key}",
                        masked_document(self.personal, publication, each, f"{part}/"),
                    )
                    for key, each in store.collection(path, _DOCUMENTS).items()
                ],
            }
            for part, path in paths.items()
        ]
        return {
            "document": _shown(f"{name}/{root}", masked_document(self.personal, publication, document)),
            "parts": parts,
        }


def _last_rows(relation: Relation, key: Sequence[str]) -> Query:
    """The newest, where the key is a day or a running number."""
    return rows_of(relation, *(exp.column(name, quoted=True).desc() for name in key))


def _grid(columns: list[str], rows: Sequence[Sequence[object]]) -> Piece:
    """Values go as text: JavaScript would round a large integer or a decimal."""
    return {
        "columns": [
            {"name": name, "is_number": any(is_number(row[at]) for row in rows)} for at, name in enumerate(columns)
        ],
        "rows": [[None if each is None else _cut(spell(each)) for each in row] for row in rows],
    }


def _shown(path: str, document: Document) -> Piece:
    return {"path": path, "text": _cut(json.dumps(document, indent=2, ensure_ascii=False, default=str))}


def _cut(text: str) -> str:
    return f"{text[:_CHARACTERS]}… and {len(text) - _CHARACTERS:,} more characters" if text[_CHARACTERS:] else text
