"""Which columns hold personal values: those that a source marks so, and all that lineage derives from them.

It errs one way. Of a table that has any, only the columns that are known to be harmless are shown.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import Any

from headwater.errors import ProjectError, count, first_few
from headwater.project.columns import Columns
from headwater.project.loading import Project
from headwater.project.models import Model
from headwater.project.publications import Publication
from headwater.project.units import DbtUnit, ServingUnit, Unit
from headwater.warehouse.binding import columns_of
from headwater.warehouse.column_lineage import lineage_of
from headwater.warehouse.query import Query

HIDDEN = "(personal)"
_OF_A_REJECT = frozenset({"file", "line", "reason", "delivery", "is_update", "first_delivery"})
"""The harmless columns of the quarantine. In a row that is shifted, any cell may hold anything."""
_OF_HEADWATER = ("snapshot", "publish_id", "gold_release", "schema_version")
Row = dict[str, Any]


@dataclass(frozen=True)
class Personal:
    harmless: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """For each table that has personal columns, its others, in lower case."""

    def hides(self, table: str, column: str) -> bool:
        return table in self.harmless and column.lower() not in self.harmless[table]

    def masked(self, table: str, row: Mapping[str, Any]) -> Row:
        """That a value is missing tells nothing of anyone."""
        return {name: HIDDEN if each is not None and self.hides(table, name) else each for name, each in row.items()}

    def masked_results(self, query: Query, rows: Sequence[Row]) -> list[Row]:
        """The query names its inputs by their tables."""
        inputs = {name: each.columns for name, each in query.inputs.items()}
        if not rows or self.harmless.keys().isdisjoint(inputs):
            return list(rows)
        result = Personal({"": self.harmless_of(query.tree, dict.fromkeys(rows[0], "text"), inputs)})
        return [result.masked("", row) for row in rows]

    def harmless_of(self, query: Any, own: Columns, inputs: Mapping[str, Columns]) -> frozenset[str]:
        def is_hidden(full_name: str) -> bool:
            layer, name, column = full_name.split(".", 2)
            return self.hides(f"{layer}.{name}", column)

        columns = lineage_of(query, own, inputs).columns
        return frozenset(name.lower() for name, value in columns.items() if not any(map(is_hidden, value.sources)))

    def __or__(self, other: "Personal") -> "Personal":
        in_both = {name: self.harmless[name] & other.harmless[name] for name in self.harmless.keys() & other.harmless}
        return Personal({**self.harmless, **other.harmless, **in_both})


def personal_in(project: Project) -> Personal:
    """By the models as they are now."""
    if "personal" not in project.memo:
        project.memo["personal"] = by_models(project, project.models)
    found: Personal = project.memo["personal"]
    return found


def by_models(project: Project, models: Iterable[Model]) -> Personal:
    if not project.personal:
        return Personal()
    harmless: dict[str, frozenset[str]] = {}
    for table, names in project.personal.items():
        harmless[table] = frozenset(each.lower() for each in project.declared.get(table, {}) if each not in names)
        harmless[table.replace("bronze.", "quarantine.", 1)] = _OF_A_REJECT
    found, columns, by_table = Personal(harmless), dict(project.declared), {each.table: each for each in models}
    reads: dict[str, Iterable[str]] = {table: model.reads for table, model in by_table.items()}
    reads |= {
        table: unit.inputs for unit in project.units.values() if isinstance(unit, DbtUnit) for table in unit.tables
    }
    for unit in (each for each in project.units.values() if isinstance(each, ServingUnit)):
        if built := unit.publication.dataform:
            reads |= dict.fromkeys(built.marts, built.inputs)
    # What has a mistake cannot be followed.
    unknown = {name for name in project.owners if name not in (*reads, *project.declared)}
    unknown |= {name for name, unit in project.owners.items() if unit in project.broken and name not in by_table} - {
        name for name in project.declared if name.startswith("bronze.")
    }
    harmless |= dict.fromkeys(unknown, frozenset())
    for table in (each for each in _upstream_first(reads) if each in reads):
        model, inputs = by_table.get(table), {name: columns.get(name, {}) for name in reads[table]}
        if model and all(inputs.values()):
            columns[table] = _columns_if_any(model, inputs)
        if not harmless.keys().isdisjoint(inputs):
            own = columns.get(table, {}) if model and all(inputs.values()) else {}
            kept = found.harmless_of(model.query, own, inputs) if model and own else frozenset()
            if not own or len(kept) < len(own):
                harmless[table] = kept
    return found


def _upstream_first(reads: Mapping[str, Iterable[str]]) -> list[str]:
    try:
        return list(TopologicalSorter(reads).static_order())
    except ValueError:  # a circle, which `check` reports
        return list(reads)


def _columns_if_any(model: Model, inputs: Mapping[str, Columns]) -> Columns:
    try:
        return columns_of(model, inputs)
    except ProjectError:
        return {}


def touches_personal(project: Project, unit: Unit, task: str) -> bool:
    """Whether the task handles a table that has personal columns."""
    model = getattr(unit, "models", {}).get(task)
    tables = (*model.reads, model.table) if model else (*unit.inputs, *unit.tables)
    return not personal_in(project).harmless.keys().isdisjoint(tables)


def has_personal_ids(project: Project, unit: ServingUnit) -> bool:
    return hides_roots(personal_in(project), unit.publication)


def hides_roots(personal: Personal, publication: Publication) -> bool:
    return any(personal.hides(table, publication.id) for _, table, _ in publication.uses())


def spell_roots(project: Project, unit: ServingUnit, roots: Sequence[str], limit: int) -> str:
    if roots and has_personal_ids(project, unit):
        return count(len(roots), "root", "roots")
    return first_few(roots, limit)


def hides_field(personal: Personal, publication: Publication, field: str) -> bool:
    """It is named like `level`, `top_ten[].weight` or `sectors/weight`."""
    part, _, rest = field.rpartition("/")
    listed, _, column = rest.rpartition("[].")
    if field in _OF_HEADWATER or field in publication.document.lists:
        return False
    source = publication.subcollections.get(part) if part else publication.document.lists.get(listed)
    if source:
        return personal.hides(source.table, column)
    if part or listed:  # the publication no longer has it
        return bool(personal.harmless)
    table = publication.listing.table if column in publication.listing.while_held else publication.document.table
    return personal.hides(table, publication.document.as_of or column if column == "as_of" else column)


def masked_document(personal: Personal, publication: Publication, document: Row, prefix: str = "") -> Row:
    """`prefix` is like `sectors/`, for a document of a subcollection."""

    def masked(name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [masked_document(personal, publication, row, f"{prefix}{name}[].") for row in value]
        return HIDDEN if value is not None and hides_field(personal, publication, prefix + name) else value

    return {name: masked(name, value) for name, value in document.items()}
