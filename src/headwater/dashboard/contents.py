"""What the catalog shows of the data itself. A live page asks for one piece at a time, and a report holds some."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any
from urllib.parse import unquote

from sqlglot import exp

from headwater.errors import UsageError
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.lineage.builds import Builds
from headwater.privacy.marks import Marks, marks_of
from headwater.privacy.masks import Mask, MaskedRow, as_grid
from headwater.privacy.origins import Origin, Origins
from headwater.project.loading import Project
from headwater.project.units import ServingUnit
from headwater.reports import history
from headwater.reports.failing import read_failing
from headwater.reports.formatting import format_value, is_number
from headwater.serve import origins
from headwater.serve.store import document_id
from headwater.serve.stores import documents_of
from headwater.sql.query import Query, Relation, ascending, matching, rows_of
from headwater.stores.profile import Services
from headwater.tables.differences import difference

Piece = dict[str, Any]
_ROWS = 20
_FAILING_ROWS = 200
"""Of each check."""
_REJECTED_ROWS = 500
"""Of one file."""
_RELEASES = 20
_ROOTS = 200
_DOCUMENTS = 3
"""Of each subcollection."""
_CHARACTERS = 20_000
"""Of a document, or of one value."""


@dataclass(frozen=True)
class Contents:
    db: WarehouseTransaction
    project: Project
    services: Services

    @property
    def marks(self) -> Marks:
        return marks_of(self.project)

    def piece(self, kind: str, name: str, part: str = "") -> Piece:
        match kind:
            case "table":
                return self._table(name)
            case "difference" if part.isdecimal():
                return self._difference(name, int(part))
            case "rejected":
                return _grid(self.rejected(name, part, _REJECTED_ROWS))
            case "collection":
                return self._collection(name)
            case "root":
                return self._root(name, part)
        raise UsageError(f"the catalog has no {kind} {part}.")

    def _table(self, name: str) -> Piece:
        unit = history.unit_of(self.db.ledger, self.project, name)
        found: Piece = {
            "failing": _grid(read_failing(self.db, self.project, self.services, name, self.marks, _FAILING_ROWS))
        }
        if not (release := self.db.ledger.releases.newest(unit)):
            return found
        model = Builds(self.db.ledger, self.project, self.services).model(release, name)
        found |= {"release": release.release, "released_sql": model and model.full_text}
        if state := self.db.ledger.tables.one(unit, release.release, name):
            found["row_count"] = state.rows
            found["sample"] = self._sample(
                state.origins, self.db.engine.records(_last_rows(state.relation(), state.key), _ROWS)
            )
            found["releases"] = list(map(asdict, history.entries(self.db, self.project, name, _RELEASES)))
        return found

    def rejected(self, table: str, file: str, limit: int | None = None) -> list[MaskedRow]:
        """Returns the rows of one file that are in a quarantine."""
        unit = self.db.ledger.owners.of([table]).get(table) if table.startswith("quarantine.") else None
        if not unit or not (state := self.db.ledger.tables.newest(unit, table)):
            raise UsageError(f"there is no quarantine {table}.")
        of_file = matching(state.relation(), {"file": file})
        in_order = replace(of_file, tree=of_file.tree.order_by(*ascending(["delivery", "line"])))
        mask, shown = Mask(self.marks, state.origins), ("line", "reason", "row_values")
        return [mask.row({name: each[name] for name in shown}) for each in self.db.engine.records(in_order, limit)]

    def _difference(self, name: str, number: int) -> Piece:
        unit = history.unit_of(self.db.ledger, self.project, name)
        if not (
            after := self.db.ledger.tables.one(unit, self.db.ledger.releases.require_kept(unit, number).release, name)
        ):
            raise UsageError(f"release {number} of {unit} has no {name}.")
        earlier = self.db.ledger.releases.kept(unit, number - 1)
        if not (before := earlier and self.db.ledger.tables.one(unit, earlier.release, name)):
            return {"note": "No earlier release of this table is kept, to compare it with."}
        columns, rows = difference(self.db.engine, before, after, _ROWS)
        mask = Mask(self.marks, before.origins | after.origins)
        return _grid([mask.row(dict(zip(columns[1:], row[1:], strict=True)), {columns[0]: row[0]}) for row in rows])

    def _sample(self, known: Origins, records: Sequence[dict[str, Any]]) -> Piece:
        return _grid(list(map(Mask(self.marks, known).row, records)))

    def _serving(self, collection: str) -> ServingUnit:
        for unit in self.project.units.values():
            if isinstance(unit, ServingUnit) and unit.publication.collection == collection:
                return unit
        raise UsageError(f"no publication writes the collection '{collection}'.")

    def _collection(self, name: str) -> Piece:
        unit = self._serving(name)
        store = documents_of(self.services, self.db.ledger, unit.name)
        if not (control := store.get(path := unit.publication.control_path())):
            return {"roots": []}
        served = origins.as_served(self.db.ledger, unit.name, control)
        of_lists = {field: served.of(origins.ID) for field, each in control.items() if isinstance(each, list | dict)}
        of_control = Origins(of_lists | {"changed": served.of(origins.CHANGED_ID)}, others=Origin())
        found = {
            "control": _shown(path, Mask(self.marks, of_control).row(control)),
            "root_count": control["root_doc_count"],
        }
        if Mask(self.marks, served).hides(origins.ID):
            return found | {"roots": []}
        roots = sorted(control["snapshots"]) if "snapshots" in control else list(store.page(name, None, _ROOTS))
        return found | {"roots": list(map(unquote, roots[:_ROOTS]))}

    def _root(self, name: str, real_id: str) -> Piece:
        """It takes the id as the table has it, such as A/B, and not as the document's path spells it."""
        unit, root = self._serving(name), document_id(real_id)
        store = documents_of(self.services, self.db.ledger, unit.name)
        publication = unit.publication
        mask = Mask(
            self.marks, origins.as_served(self.db.ledger, unit.name, store.get(publication.control_path()), root)
        )
        if mask.hides(origins.ID):
            raise UsageError(f"the ids of {name} are personal. To read a document, use `headwater doc`.")
        if not root or not (document := store.get(f"{name}/{root}")):
            raise UsageError(f"nothing is served at {name}/{root}.")
        paths = {
            part: f"{name}/{root}/snapshots/{document.get('snapshot')}/{part}" for part in publication.subcollections
        }
        parts = [
            {
                "name": part,
                "count": store.count([path]),
                "documents": [
                    _shown(f"{path}/{mask.value(f'{part}/', key)}", mask.document(each, f"{part}/"))
                    for key, each in store.collection(path, _DOCUMENTS).items()
                ],
            }
            for part, path in paths.items()
        ]
        return {"document": _shown(f"{name}/{root}", mask.document(document)), "parts": parts}


def _last_rows(relation: Relation, key: Sequence[str]) -> Query:
    """Returns the last rows by key, which are the newest where the key is a day or a running number."""
    return rows_of(relation, *(exp.column(name, quoted=True).desc() for name in key))


def _grid(masked: Sequence[MaskedRow]) -> Piece:
    """Values go as text: JavaScript would round a large integer or a decimal."""
    columns, rows = as_grid(masked)
    return {
        "columns": [
            {"name": name, "is_number": any(is_number(row[at]) for row in rows)} for at, name in enumerate(columns)
        ],
        "rows": [[None if each is None else _cut(format_value(each)) for each in row] for row in rows],
    }


def _shown(path: str, document: MaskedRow) -> Piece:
    return {"path": path, "text": _cut(json.dumps(document, indent=2, ensure_ascii=False, default=str))}


def _cut(text: str) -> str:
    return f"{text[:_CHARACTERS]}… and {len(text) - _CHARACTERS:,} more characters" if text[_CHARACTERS:] else text
