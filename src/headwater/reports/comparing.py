"""`headwater diff --against`: a table as readers see it, against the rows of another database, by key."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from headwater.errors import UsageError, suggest
from headwater.ingest.fetchers.databases import reading
from headwater.ingest.fetchers.sql import relation
from headwater.ingest.records import as_json_text, as_text
from headwater.json_values import StoredJson
from headwater.project.columns import Columns
from headwater.project.loading import Project
from headwater.project.sources import PROVENANCE
from headwater.releases import ledger, states
from headwater.running.opening import open_ledger
from headwater.serve.analytics import Shape
from headwater.serve.opening import open_analytics
from headwater.serve.results import marts_of
from headwater.services.profile import Services
from headwater.warehouse.duckdb_engine import TYPES
from headwater.warehouse.embedded import embedded, pull
from headwater.warehouse.engine import Transaction, quote

_BATCH_ROWS = 20_000
_OF_A_DOUBLE, _OF_AN_EXACT_NUMBER = 1e-9, 1e-14
"""The share of a value by which the other may differ. A sum of doubles depends on their order."""


def compare(
    project: Project,
    services: Services,
    table: str,
    connection: str,
    *,
    other_table: str | None,
    query: str | None,
    ignored: Collection[str],
) -> tuple[list[str], list[tuple[Any, ...]]]:
    """As `diff` of two releases gives them, with theirs as the earlier. Values are text, as each side spells them."""
    if table not in project.owners:
        raise UsageError(f"unknown table '{table}'.{suggest(table, project.owners)}")
    with embedded(services.profile.warehouse) as db:
        ours = _pull_ours(project, services, table, db)
        if "_line" in ours.key:
            raise UsageError(f"{table} has no key of its own, so its rows cannot be paired. Compare a model of it.")
        for name in ignored:
            if name in ours.key:
                raise UsageError(f"'{name}' is in the key of {table}, by which rows are paired.")
            if name not in ours.columns:
                raise UsageError(f"{table} has no column '{name}'.{suggest(name, ours.columns)}")
        left_out = {*ignored, *PROVENANCE} - set(ours.key)
        compared = {name: kind for name, kind in ours.columns.items() if name not in left_out}
        with reading(services, connection) as other:
            _pull_theirs(other, sa.select(sa.text("*")).select_from(relation(other_table, query)), compared, db)
        return ["_change", *compared], db.rows(_differences(compared, ours.key))


def _pull_ours(project: Project, services: Services, table: str, target: Transaction) -> Shape:
    unit = project.owners[table]
    with open_ledger(project, services) as db:
        if state := states.newest(db, unit, table):
            pull(db, state.relation(), target, "main.ours")
            return Shape(state.columns, state.key)
        columns = marts_of(db, ledger.newest(db, unit)).columns.get(table)
    if not columns:
        raise UsageError(f"the newest release of {unit} has not built {table}. See `headwater status`.")
    shape = Shape(columns, project.key_of(table))
    target.create_table("main.ours", columns)
    with open_analytics(services, task="diff").in_order_of_key(table, shape) as batches:
        for batch in batches:
            target.insert_arrow("main.ours", columns, pa.Table.from_batches([batch]).to_reader())
    return shape


def _pull_theirs(other: sa.Connection, query: sa.Select[Any], columns: Columns, target: Transaction) -> None:
    """As text, so that no value is rounded into agreement."""
    as_text: Columns = dict.fromkeys(columns, "text")
    target.create_table("main.theirs", as_text)
    with other.execute(query.execution_options(yield_per=_BATCH_ROWS)) as result:
        places = dict(_places(list(result.keys()), columns))
        for rows in result.partitions():
            texts = {name: [_as_text(row[at], columns[name]) for row in rows] for name, at in places.items()}
            batch = pa.table({name: pa.array(each, pa.string()) for name, each in texts.items()})
            target.insert_arrow("main.theirs", as_text, batch.to_reader())


def _as_text(value: object, kind: str) -> str | None:
    if kind == "json":
        return as_json_text(value)
    return None if value is None else str(as_text(value) if isinstance(value, StoredJson) else value)


def _places(names: list[str], columns: Columns) -> Iterator[tuple[str, int]]:
    for name in columns:
        found = [at for at, each in enumerate(names) if each.lower() == name.lower()]
        if len(found) != 1:
            raise UsageError(
                f"the other side has {len(found)} columns named '{name}', among: {', '.join(names)}. "
                "Name one so with --query, or leave it out with --ignore."
            )
        yield name, found[0]


def _differences(columns: Columns, key: Sequence[str]) -> str:
    def listed(side: str) -> str:
        return ", ".join(f"cast({side}.{quote(name)} as varchar) as {quote(name)}" for name in columns)

    def same(names: Collection[str]) -> str:
        return " and ".join(_same(name, columns[name]) for name in names)

    def typed(side: str, name: str) -> str:
        return _typed(f"{side}.{quote(name)}", columns[name])

    same_key = " and ".join([*(f"o.{quote(name)} = {typed('t', name)}" for name in key), same(key)])
    return f"""
        with o as materialized (select *, row_number() over () as _row from ours),
        t as materialized (select *, row_number() over () as _row from theirs),
        candidates as (select o._row as ours, t._row as theirs, {same(columns)} as is_same from o join t on {same_key}),
        paired as (from candidates qualify row_number() over (partition by ours order by is_same desc) = 1),
        changed as (from paired where not is_same)
        select * from (
            select 'removed' as _change, {listed("t")} from t where _row not in (select theirs from paired)
            union all select 'was', {listed("t")} from t where _row in (select theirs from changed)
            union all select 'now', {listed("o")} from o where _row in (select ours from changed)
            union all select 'added', {listed("o")} from o where _row not in (select ours from paired)
        ) as d
        order by {", ".join(typed("d", name) for name in key)}, _change desc
    """


def _typed(text: str, kind: str) -> str:
    if kind == "timestamp":  # a plain cast would drop an offset
        return f"try_cast({text} as timestamptz)::timestamp"
    return f"try_cast({text} as {TYPES.get(kind, kind)})"


def _same(name: str, kind: str) -> str:
    ours, theirs = f"o.{quote(name)}", f"t.{quote(name)}"
    equal = f"{ours} = {_typed(theirs, kind)}"
    share = _OF_A_DOUBLE if kind == "double" else _OF_AN_EXACT_NUMBER
    close = f"abs({ours}::double - try_cast({theirs} as double)) <= {share} * abs({ours}::double)"
    if kind == "double":
        equal = f"{equal} or {close}"
    elif kind == "integer" or kind.startswith("decimal"):
        equal = f"{equal} and {close}"  # a cast alone would take 1.5 for 2
    elif kind == "json":
        equal = f"json({ours}) = json({_typed(theirs, kind)})"
    elif kind == "date":
        equal = f"{ours}::timestamp = {_typed(theirs, 'timestamp')}"
    return f"coalesce({equal}, {ours} is null and {theirs} is null)"
