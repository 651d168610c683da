"""`headwater why`: finds the rows that were asked about, and tells the story of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from headwater.engines.interface import quote_all
from headwater.errors import DataError, UsageError, suggest
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.lineage.behind import Behind, rows_behind
from headwater.lineage.builds import Builds
from headwater.lineage.narrowing import Row
from headwater.lineage.versions import Version, every_version, stored_tables, versions_of
from headwater.project.loading import Project
from headwater.project.values import parse_value
from headwater.sql.query import Relation, matching
from headwater.sql.types import Columns
from headwater.stores.profile import Services

_MOST_ROWS = 3


@dataclass(frozen=True)
class Story:
    table: str
    key: Row
    values: Row | None
    """As readers see it now, if they do."""
    versions: list[Version]
    """Newest first."""
    behind: list[Behind]
    """Of the row as it is now."""


def stories(
    db: WarehouseTransaction, project: Project, services: Services, table: str, asked: Sequence[str]
) -> list[Story]:
    owners = {
        name: unit for name, unit in db.ledger.owners.of().items() if "." in name and not name.startswith("quarantine.")
    }
    if table not in owners:
        raise UsageError(f"no table '{table}' has been released.{suggest(table, owners)}")
    builds = Builds(db.ledger, project, services)
    release, state = db.ledger.releases.newest(owners[table]), db.ledger.tables.newest(owners[table], table)
    if not release or not state:
        raise UsageError(f"{table} is not in the newest release of {owners[table]}.")
    values, key = _values(table, state.columns, asked), {name: state.columns[name] for name in state.key}
    rows = db.engine.records(matching(state.relation(), values), _MOST_ROWS + 1)
    keys = [{name: row[name] for name in key} for row in rows] or _earlier_keys(db, table, values)
    _require_few(table, keys, list(key))
    return [
        Story(
            table,
            each,
            row,
            versions_of(db, builds, table, each),
            rows_behind(db.engine, builds, release, table, key, row) if row else [],
        )
        for each, row in zip_longest(keys, rows)
    ]


def _earlier_keys(db: WarehouseTransaction, table: str, values: Row) -> list[Row]:
    """Returns the keys of rows that had these values once."""
    for first, state in reversed(stored_tables(db.ledger, table)):
        if state.columns.keys() >= values.keys():
            versions = every_version(db.ledger, first.unit, state)
            named = {name: kind for name, kind in state.columns.items() if name in state.key or name in values}
            distinct = Relation(named, f"select distinct {quote_all(named)} from ({versions.select}) as v")
            if rows := db.engine.records(matching(distinct, values), _MOST_ROWS + 1):
                return [{name: row[name] for name in state.key} for row in rows]
    return []


def _values(table: str, columns: Columns, asked: Sequence[str]) -> Row:
    values = {}
    for name, has_sign, text in (each.partition("=") for each in asked):
        if not has_sign:
            raise UsageError(f"'{name}' is not like COLUMN=VALUE.")
        if name not in columns:
            raise UsageError(f"{table} has no column '{name}'.{suggest(name, columns)}")
        try:
            values[name] = parse_value(text, columns[name])
        except (ValueError, KeyError):
            raise UsageError(f"{name} is {columns[name]}, and '{text}' is not.") from None
    return values


def _require_few(table: str, rows: Sequence[Mapping[str, object]], key: list[str]) -> None:
    if not rows:
        raise DataError(f"no row of {table} has those values, in any release that is kept.")
    if len(rows) > _MOST_ROWS:
        raise UsageError(f"more than {_MOST_ROWS} rows of {table} have those values. Its key is {', '.join(key)}.")
