"""`headwater diff --against`: a table as readers see it, against the rows of another database, by key."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from headwater.engines.duckdb.engine import TYPES
from headwater.engines.embedded import embedded, pull
from headwater.engines.interface import Transaction, quote
from headwater.errors import UsageError, suggest
from headwater.ingest.fetchers.databases import reading
from headwater.ingest.fetchers.sql import relation
from headwater.ingest.values.records import as_json_text, as_text
from headwater.json_values import StoredJson
from headwater.project.declarations.bronze_tables import PROVENANCE
from headwater.project.loading import Project
from headwater.running.ledger_access import open_ledger
from headwater.sql.query import Relation
from headwater.sql.types import Columns
from headwater.stores.profile import Services
from headwater.tables.pairing import CHANGE, NEW, OLD, Pairing, new
from headwater.tables.versions import TableState

_BATCH_ROWS = 20_000
_LAST_DIGITS = 1e-14
"""An exact number is converted to a double to see whether a cast has rounded it. That blurs this share of it."""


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
    """Returns the differences that `diff` would give for two releases, with their table as the earlier one.

    Values are text, as each side spells them.
    """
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


def _pull_ours(project: Project, services: Services, table: str, target: Transaction) -> TableState:
    with open_ledger(project, services) as db:
        if not (state := db.ledger.tables.newest(unit := project.owners[table], table)):
            raise UsageError(f"the newest release of {unit} has not built {table}. See `headwater status`.")
        pull(db.engine, state.relation(), target, "main.ours")
    return state


def _pull_theirs(other: sa.Connection, query: sa.Select[Any], columns: Columns, target: Transaction) -> None:
    """Reads their values as text, so that none is rounded into agreement."""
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
    """A row of theirs is `removed` if its key is not one of our type, or if an earlier row has that key."""
    typed = ", ".join(f"{_typed(f't.{quote(name)}', kind)} as {quote(name)}" for name, kind in columns.items())
    inexact = {name: f"not ({_is_exact(f't.{quote(name)}', kind)})" for name, kind in columns.items()}
    has_no_key = " or ".join(f"t.{quote(name)} is null or {inexact[name]}" for name in key)
    ours = ", ".join(
        f"{_typed(quote(name), kind) if kind == 'json' else quote(name)} as {quote(name)}"
        for name, kind in columns.items()
    )
    pairing = Pairing(
        Relation(columns, "from paired"), Relation(columns, f"select {ours} from ours"), key, noisy=columns
    )
    texts = {
        OLD: f"{OLD}._hw_texts",
        NEW: f"struct_pack({', '.join(f'{quote(name)} := {new(name)}::varchar' for name in columns)})",
    }
    pairs = pairing.select(texts | {CHANGE: pairing.change}, where=f"{pairing.row_differs} or {OLD}._hw_is_inexact")
    return f"""
        with converted as (
            select {typed}, t as _hw_texts, {" or ".join(inexact.values())} as _hw_is_inexact,
                {has_no_key} or row_number() over (
                    partition by {", ".join(_typed(f"t.{quote(name)}", columns[name]) for name in key)}, {has_no_key}
                ) > 1 as _hw_is_stray
            from theirs as t
        ),
        paired as (from converted where not _hw_is_stray),
        pairs as materialized ({pairs})
        select * from (
            select 'removed' as _change, _hw_texts.* from converted where _hw_is_stray
            union all select if({CHANGE} = 'changed', 'was', {CHANGE}), {OLD}.* from pairs where {CHANGE} <> 'added'
            union all select if({CHANGE} = 'changed', 'now', {CHANGE}), {NEW}.* from pairs where {CHANGE} <> 'removed'
        ) as d
        order by {", ".join(_typed(f"d.{quote(name)}", columns[name]) for name in key)}, _change desc
    """


def _typed(text: str, kind: str) -> str:
    if kind == "timestamp":  # a plain cast would drop an offset
        return f"try_cast({text} as timestamptz)::timestamp"
    return f"json(try_cast({text} as json))" if kind == "json" else f"try_cast({text} as {TYPES.get(kind, kind)})"


def _is_exact(text: str, kind: str) -> str:
    """Returns the condition that their text is null, or has lost nothing by being converted to our type."""
    typed = _typed(text, kind)
    is_exact = f"{typed} is not null"
    if kind == "integer" or kind.startswith("decimal"):  # a cast alone would take 1.5 for 2
        is_exact = f"abs({typed}::double - try_cast({text} as double)) <= {_LAST_DIGITS} * abs({typed}::double)"
    elif kind == "date":
        is_exact = f"{typed}::timestamp = {_typed(text, 'timestamp')}"
    return f"{text} is null or coalesce({is_exact}, false)"
