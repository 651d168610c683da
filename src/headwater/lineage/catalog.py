"""Every table and served collection of a project, with its columns and what they come from. It needs no data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from headwater.errors import ProjectError
from headwater.project.declarations.columns import Column
from headwater.project.declarations.dbt import Output
from headwater.project.loading import Project
from headwater.project.models.model import Model
from headwater.project.outlines import remembered, version_of
from headwater.project.units import DbtUnit, IngestionUnit, ServingUnit, TransformUnit, Unit
from headwater.sql.column_lineage import Lineage, from_everything, lineage_of
from headwater.sql.queries import tables_read
from headwater.sql.types import Columns
from headwater.tables.binding import columns_of

_OF_PROVENANCE = {
    "_file": "The file or fetch that the row came in.",
    "_line": "Its line there.",
    "_delivery": "The number of that delivery.",
    "_valid_from": "When the delivery that began this version was received, in UTC.",
    "_valid_to": "When the delivery that ended it was received. Null while it is current.",
}
_RULES = {
    "min": "at least {}",
    "max": "at most {}",
    "above": "above {}",
    "decimals": "at most {} decimals",
    "prefix": "starts with {}",
    "pattern": "matches {}",
    "allowed": "one of {}",
    "personal": "personal",
    "required": "required",
    "unique": "unique",
    "not_future": "not in the future",
}


@dataclass(frozen=True)
class Field:
    """A column, or a field of a document."""

    name: str
    full_name: str
    type: str
    description: str = ""
    sources: list[str] = field(default_factory=list)
    """The columns that its value is worked out from, by full name."""
    is_copy: bool = False


@dataclass(frozen=True)
class Entry:
    """A table, or a collection of documents."""

    name: str
    unit: str
    path: str
    description: str
    owner: str
    tags: list[str]
    key: list[str]
    columns: list[Field]
    inputs: list[str] = field(default_factory=list)
    row_sources: list[str] = field(default_factory=list)
    """The columns that decide which rows it has."""
    checks: list[str] = field(default_factory=list)
    sql: str | None = None
    is_collection: bool = False

    @property
    def types(self) -> Columns:
        return {each.name: each.type for each in self.columns}


Catalog = dict[str, Entry]
"""Upstream first."""


@dataclass(frozen=True)
class _Shape:
    """What a model's SQL shows, given its inputs' columns."""

    types: Columns
    lineage: Lineage
    inputs: list[str]
    checks: list[str]


def read_catalog(project: Project) -> Catalog:
    """Leaves out the units that have a mistake. A model that does not bind is in it with no columns."""
    catalog: Catalog = {}
    known = dict(project.declared)  # which has the tables of a broken source too
    for unit in project.units.values():
        owner = unit.owner or project.settings.dags.owner
        blank = Entry("", unit.name, unit.path, unit.description, owner, unit.all_tags, [], [])
        for entry in _entries(unit, blank, known):
            known[entry.name] = entry.types
            catalog[entry.name] = replace(entry, columns=[_described(each, catalog) for each in entry.columns])
    return catalog


def table_of(full_name: str) -> str:
    """Returns the table of a column. A column's own name may have dots.

    >>> table_of("bronze.prices.close"), table_of("bronze.a.b.c"), table_of("cities/days/mean.x")
    ('bronze.prices', 'bronze.a', 'cities')
    """
    start = full_name.partition(".")[0]
    return start.partition("/")[0] if "/" in start else ".".join(full_name.split(".")[:2])


def _entries(unit: Unit, blank: Entry, known: Mapping[str, Columns]) -> Iterator[Entry]:
    if isinstance(unit, IngestionUnit):
        yield from _of_source(unit, blank)
    if isinstance(unit, DbtUnit):
        for name, output in unit.dbt.outputs.items():
            yield _of_output(replace(blank, name=f"{unit.dbt.layer}.{name}", inputs=list(unit.inputs)), output, known)
    if isinstance(unit, ServingUnit) and (dataform := unit.publication.dataform):
        for table, output in dataform.marts.items():
            yield _of_output(replace(blank, name=table, inputs=dataform.inputs), output, known)
    if isinstance(unit, TransformUnit | ServingUnit):
        yield from (_of_model(model, blank, known) for model in unit.models.values())
    if isinstance(unit, ServingUnit) and unit.publication.has_documents:
        yield _of_publication(unit, blank, known)


def _of_output(entry: Entry, output: Output, known: Mapping[str, Columns]) -> Entry:
    """Describes the output of another program, whose SQL is not read."""
    lineage = from_everything(output.columns, {each: known.get(each, {}) for each in entry.inputs})
    return _with_lineage(replace(entry, key=output.key), output.columns, lineage, {})


def _of_source(unit: IngestionUnit, blank: Entry) -> Iterator[Entry]:
    for name, bronze in unit.source.bronze().items():
        table = bronze.settings
        described = {column: each.description for column, each in table.columns.items()} | _OF_PROVENANCE
        of_history = f"Every version of each row of bronze.{bronze.declared_as}."
        yield replace(
            blank,
            name=name,
            description=of_history if bronze.is_history else table.description or unit.description,
            key=bronze.key,
            columns=[
                Field(column, f"{name}.{column}", kind, described[column]) for column, kind in bronze.columns.items()
            ],
            checks=[f"{column}: {rules}" for column, each in table.columns.items() if (rules := _rules_of(each))],
        )


def _rules_of(column: Column) -> str:
    def formatted(value: object) -> str:
        return ", ".join(value) if isinstance(value, list) else str(value).removesuffix(".0").removesuffix(" 00:00:00")

    given = column.model_dump(exclude_defaults=True)
    return ", ".join(text.format(formatted(given[rule])) for rule, text in _RULES.items() if rule in given)


def _of_model(model: Model, blank: Entry, known: Mapping[str, Columns]) -> Entry:
    header, inputs = model.header, {name: known.get(name, {}) for name in sorted(model.reads)}
    subject = (
        version_of(Path(__file__).parent),
        model.table,
        model.full_text,
        inputs,
    )
    shape = remembered(_Shape, subject, lambda: _shape_of(model, inputs))
    entry = replace(
        blank,
        name=model.table,
        path=model.origin.path,
        description=header.description,
        owner=header.owner or blank.owner,
        tags=header.tags,
        key=header.key,
        inputs=shape.inputs,
        checks=shape.checks,
        sql=model.full_text,
    )
    return _with_lineage(entry, shape.types, shape.lineage, header.columns)


def _shape_of(model: Model, inputs: Mapping[str, Columns]) -> _Shape:
    selected = sorted(tables_read(model.query))
    checks = [
        (f"{check.name}: " if spec.name else "") + check.rule + (" (a warning)" if check.is_warning else "")
        for spec, check in zip(model.header.checks, model.declared_checks, strict=True)
    ]
    try:
        types = columns_of(model, inputs) if all(inputs.values()) else {}
    except ProjectError:
        types = {}
    lineage = lineage_of(model.query, types, {name: inputs[name] for name in selected}) if types else Lineage({})
    return _Shape(types, lineage, selected, checks)


def _with_lineage(entry: Entry, types: Columns, lineage: Lineage, descriptions: Mapping[str, str]) -> Entry:
    columns = [
        Field(
            name, f"{entry.name}.{name}", types[name], descriptions.get(name, ""), sorted(value.sources), value.is_copy
        )
        for name, value in lineage.columns.items()
    ]
    return replace(entry, columns=columns, row_sources=sorted(lineage.rows))


def _of_publication(unit: ServingUnit, blank: Entry, known: Mapping[str, Columns]) -> Entry:
    publication = unit.publication
    fields = {
        name: Field(name, f"{publication.collection}/{name}", known[table][column], "", [f"{table}.{column}"], True)
        for name, table, column in reversed(list(publication.served_fields(known)))
        if column in known.get(table, {})
    }
    deciding = {f"{table}.{column}" for table, column in publication.deciding_columns()}
    return replace(
        blank,
        name=publication.collection,
        key=[publication.id],
        columns=list(reversed(fields.values())),
        inputs=sorted({table for _, table, _ in publication.uses()}),
        row_sources=sorted(deciding),
        is_collection=True,
    )


def _described(column: Field, catalog: Catalog) -> Field:
    """A straight copy has the description of what it copies."""
    if column.description or not column.is_copy:
        return column
    inputs = (catalog[name] for name in dict.fromkeys(map(table_of, column.sources)) if name in catalog)
    originals = (each.description for entry in inputs for each in entry.columns if each.full_name in column.sources)
    return replace(column, description=next(filter(None, originals), ""))
