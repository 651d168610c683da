"""`headwater lineage`: all that a table or a column comes from, and all that depends on it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from headwater.errors import UsageError, suggest
from headwater.lineage.catalog import Catalog, table_of

Edges = Mapping[str, list[str]]


@dataclass(frozen=True)
class Related:
    name: str
    description: str
    upstream: dict[str, list[str]]
    downstream: dict[str, list[str]]
    """These two have all that is reached, the nearest first, each with what comes next that way."""
    rows_from: list[str]
    """Of a column: the other columns upstream that can change it, by deciding which rows there are."""
    decides_rows_of: list[str]
    """Of a column: the tables and collections downstream whose rows it can decide, and so any value of theirs."""
    served: list[str]
    """The collections or fields among those downstream."""
    tables_read: list[str]
    """By its own table. A count depends on their rows, though on none of their columns."""


def related_to(catalog: Catalog, name: str) -> Related:
    inputs = {each.name: each.inputs for each in catalog.values()}
    if name in catalog:
        downstream = _reached(name, _reversed(inputs))
        served = [each for each in downstream if each != name and catalog[each].is_collection]
        return Related(
            name, catalog[name].description, _reached(name, inputs), downstream, [], [], served, inputs[name]
        )

    columns = {column.full_name: column for entry in catalog.values() for column in entry.columns}
    if name not in columns:
        known = [each for each in columns if table_of(each) == table_of(name)] or catalog
        raise UsageError(f"unknown table or column '{name}'.{suggest(name, known)}")
    sources = {each: column.sources for each, column in columns.items()}
    upstream, downstream = _reached(name, sources), _reached(name, _reversed(sources))
    deciding = {
        each for table in _reached(table_of(name), inputs) if table in catalog for each in catalog[table].row_sources
    }
    decided = [entry.name for entry in catalog.values() if not downstream.keys().isdisjoint(entry.row_sources)]
    rows_decided = _all_reached(decided, _reversed(inputs))
    return Related(
        name,
        columns[name].description,
        upstream,
        downstream,
        rows_from=sorted(_all_reached(deciding, sources).keys() - upstream.keys()),
        decides_rows_of=[each for each in catalog if each in rows_decided],
        served=[each for each in downstream if each != name and catalog[table_of(each)].is_collection],
        tables_read=inputs[table_of(name)],
    )


def _reached(start: str, edges: Edges) -> dict[str, list[str]]:
    return _all_reached([start], edges)


def _all_reached(starts: Iterable[str], edges: Edges) -> dict[str, list[str]]:
    found, waiting = {}, list(starts)
    for name in waiting:
        if name not in found:
            found[name] = edges.get(name, [])
            waiting += found[name]
    return found


def _reversed(edges: Edges) -> Edges:
    found = defaultdict(list)
    for name, others in edges.items():
        for other in others:
            found[other].append(name)
    return found
