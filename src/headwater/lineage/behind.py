"""The rows behind a row, table by table, back to the files and lines that they came in."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import duckdb
from sqlglot.errors import SqlglotError

from headwater.engines.embedded import embedded, only
from headwater.engines.interface import Transaction, quote, quote_all, quote_table
from headwater.ledger.records.releases import Release
from headwater.lineage.builds import Builds
from headwater.lineage.narrowing import Row, conditions_for
from headwater.lineage.tracing import Traced, trace
from headwater.project.declarations.bronze_tables import PROVENANCE
from headwater.project.models.model import Model
from headwater.sql.queries import names_used, tables_read
from headwater.sql.query import Relation
from headwater.sql.types import Columns

MOST_FOLLOWED = 200
"""Of one table's rows."""


@dataclass
class Behind:
    table: str
    release: int
    key: list[str]
    rows: list[Row] = field(default_factory=list)
    """With the columns that are read. The last by their key, if there are too many to follow."""
    row_count: int = 0
    is_aggregated: bool = False
    other_candidates: int = 0
    """At most this many more of its rows can matter, through a window or a subquery."""
    is_opaque: bool = False
    """What it was built from cannot be followed: it is dbt's or Python's, or its SQL was not kept."""


@dataclass(frozen=True)
class _Input:
    release: Release
    key: list[str]
    rows: Relation


def rows_behind(db: Transaction, builds: Builds, release: Release, table: str, key: Columns, row: Row) -> list[Behind]:
    """Returns the rows downstream first. The row itself is left out, unless nothing can be told of it."""
    start = Behind(table, release.release, list(key), [row], 1)
    found, places = {(table, release.release_id): start}, {(table, release.release_id): (release, key)}
    done: list[Behind] = []
    order = {name: at for at, name in enumerate(_upstream_first(builds))}
    while waiting := [place for place, each in found.items() if not any(each is other for other in done)]:
        place = max(waiting, key=lambda each: order.get(each[0], len(order)))
        own, (its_release, its_key) = found[place], places[place]
        done.append(own)
        if own.table.startswith("bronze.") or not own.rows:
            continue
        if not (model := builds.model(its_release, own.table)) or model.is_python:
            own.is_opaque = True
            continue
        inputs = dict(_inputs(db, builds, its_release, model))
        for more in _one_step_back(db, builds, model, inputs, own.rows, its_key):
            source = inputs[more.table]
            at = (more.table, source.release.release_id)
            places[at] = source.release, {name: source.rows.columns[name] for name in source.key}
            _merge(found.setdefault(at, Behind(more.table, more.release, more.key)), more)
    return [
        each for each in done if (each.row_count or each.other_candidates) and (each is not start or each.is_opaque)
    ]


def exact_inputs(
    db: Transaction, builds: Builds, release: Release, model: Model, key: Columns, row: Row
) -> dict[str, list[Row]]:
    """Goes one step back. Returns, by input, all the rows that this one depends on, where those can be told."""
    if model.is_python:
        return {}
    found = _one_step_back(db, builds, model, dict(_inputs(db, builds, release, model)), [row], key)
    return {each.table: each.rows for each in found if not each.other_candidates and len(each.rows) == each.row_count}


def _upstream_first(builds: Builds) -> Iterator[str]:
    for unit in builds.project.units.values():
        models = [model.table for model in getattr(unit, "models", {}).values()]
        yield from (*(table for table in unit.tables if table not in models), *models)


def _inputs(db: Transaction, builds: Builds, release: Release, model: Model) -> Iterator[tuple[str, _Input]]:
    for name in tables_read(model.query):
        if found := builds.visible_to(release, name):
            yield name, _Input(found[0], found[1].key, found[1].relation())
        else:
            yield name, _Input(release, [], builds.relation(release, name))


def _one_step_back(
    db: Transaction, builds: Builds, model: Model, inputs: Mapping[str, _Input], rows: Sequence[Row], key: Columns
) -> Iterator[Behind]:
    used = names_used(model.query)
    needed = {
        table: {
            name: kind
            for name, kind in each.rows.columns.items()
            if used is None or name.lower() in used or name in each.key or name in PROVENANCE
        }
        or each.rows.columns
        for table, each in inputs.items()
    }
    conditions = conditions_for(model, rows, needed)
    with embedded() as scratch:
        for table, columns in needed.items():
            narrowed = f"select * from ({inputs[table].rows.select}) as n where {conditions[table]}"
            relation = only(Relation(inputs[table].rows.columns, narrowed), columns)
            scratch.create_table(table, columns)
            scratch.insert_arrow(table, columns, db.arrow(relation))
        counts = {table: scratch.rows(f"select count(*) from {quote_table(table)}")[0][0] for table in needed}
        try:
            traced = trace(scratch, model.query, needed, rows, key)
        except (duckdb.Error, SqlglotError):
            traced = dict.fromkeys(needed, Traced(has_other_rows=True))
        for table, each in traced.items():
            source, names = inputs[table], list(needed[table])
            order = ", ".join(f"{quote(name)} desc" for name in source.key) or "rowid"
            chosen = (
                f"select {quote_all(names)} from {quote_table(table)} where rowid in ({', '.join(map(str, each.rows))})"
            )
            values = scratch.rows(f"{chosen} order by {order} limit {MOST_FOLLOWED}") if each.rows else []
            others = counts[table] - len(each.rows) if each.has_other_rows else 0
            records = [dict(zip(names, row, strict=True)) for row in values]
            yield Behind(table, source.release.release, source.key, records, len(each.rows), each.is_aggregated, others)


def _merge(own: Behind, more: Behind) -> None:
    """Merges what was found of a table that is reached in several ways."""
    by_key = {tuple(map(row.get, own.key)): row for row in own.rows}
    for row in more.rows:
        key = tuple(map(row.get, own.key))
        by_key[key] = by_key.get(key, {}) | row
    own.rows = [by_key[key] for key in sorted(by_key, reverse=True)][:MOST_FOLLOWED]
    own.row_count = max(own.row_count, more.row_count, len(by_key))
    own.is_aggregated |= more.is_aggregated
    own.other_candidates = max(own.other_candidates, more.other_candidates)
