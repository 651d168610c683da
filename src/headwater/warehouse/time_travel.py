"""Reads tables as they were, compares two of their releases, and makes an earlier one the newest again."""

from datetime import datetime, timedelta
from typing import Any

import sqlglot
from sqlglot import exp

from headwater.errors import UsageError, count, suggest
from headwater.project.queries import DIALECT
from headwater.warehouse import ledger, tables
from headwater.warehouse.engine import Transaction, quote, quote_all, quote_table, require_one_query
from headwater.warehouse.ledger import Release
from headwater.warehouse.tables import TableState

_VERSIONED = ("bronze", "quarantine", "silver", "gold")


def as_of(db: Transaction, sql: str, dialect: str, moment: datetime) -> str:
    """The query, with each table that it names in the release that readers saw at that time."""
    if not moment.microsecond:  # `history` shows whole seconds, and the time it shows must give that release
        moment += timedelta(microseconds=999_999)
    tree = require_one_query(sql, dialect)
    for column in tree.find_all(exp.Column):
        if column.db.lower() in _VERSIONED:
            column.set("db", None)
    for table in [each for each in tree.find_all(exp.Table) if each.db]:
        name = f"{table.db}.{table.name}".lower()
        if table.db.lower() not in _VERSIONED:
            raise UsageError(f"{name} keeps no history. Only {', '.join(_VERSIONED)} can be read as of a time.")
        select = sqlglot.parse_one(_state_at(db, name, moment).select(), read=DIALECT)
        table.set("alias", table.args.get("alias") or exp.TableAlias(this=table.this))
        table.set("this", exp.Subquery(this=select))
        table.set("db", None)
        table.set("catalog", None)
    return tree.sql(dialect)


def _state_at(db: Transaction, name: str, moment: datetime) -> TableState:
    owners = [unit for (unit,) in db.rows("select distinct unit from ledger.tables where table_name = ?", name)]
    if not owners:
        raise UsageError(f"unknown table '{name}'.{suggest(name, tables.last_writers(db))}")
    when = f"{moment:%Y-%m-%d %H:%M:%S} UTC"
    releases = [each for unit in owners if (each := ledger.current_at(db, unit, moment))]
    release = max(releases, key=lambda each: each.committed_at or moment, default=None)
    if release and not ledger.retained(db, release.unit, release.release):
        raise UsageError(f"at {when}, {name} was in release {release.release}, which is no longer kept.")
    if not release or not (state := tables.states(db, release.unit, release.release).get(name)):
        raise UsageError(f"{name} did not exist at {when}. `headwater history {name}` lists its releases.")
    return state


def difference(db: Transaction, before: TableState, after: TableState) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Rows that were `removed` or `added`, and each changed one as it `was` and as it is `now`, by key."""
    names = list(after.columns | before.columns)
    rows = []
    for change, (own, condition) in _changes(before, after).items():
        listed = ", ".join(f"t.{quote(name)}" if name in own.columns else "null" for name in names)
        rows += [(change, *row) for row in db.rows(f"select {listed} from ({own.select()}) as t where {condition}")]
    key = [names.index(name) + 1 for name in after.key]
    return ["_change", *names], sorted(rows, key=lambda row: [row[at] for at in key])


def describe_change(db: Transaction, before: TableState | None, after: TableState) -> str:
    if before is None or (before.columns, before.key) != (after.columns, after.key):
        return f"{count(after.rows, 'row', 'rows')}, with other columns"
    if before.version == after.version:
        return "unchanged"
    counts = {
        word: db.rows(f"select count(*) from ({own.select()}) as t where {condition}")[0][0]
        for change, (own, condition) in _changes(before, after).items()
        if (word := {"was": "", "now": "changed"}.get(change, change))
    }
    return ", ".join(f"{number:,} {word}" for word, number in counts.items() if number) or "unchanged"


def _changes(before: TableState, after: TableState) -> dict[str, tuple[TableState, str]]:
    """For each kind of change, the release that has its rows, and a condition on them as `t`."""
    shared = {name: kind for name, kind in after.columns.items() if before.columns.get(name) == kind}
    if before.key != after.key or not shared.keys() >= set(after.key):
        raise UsageError(f"the key of {after.name} changed between these releases, so its rows cannot be paired.")
    same_key = " and ".join(f"t.{quote(name)} = o.{quote(name)}" for name in after.key)
    differs = [tables.differs(f"t.{quote(name)}", f"o.{quote(name)}", kind) for name, kind in shared.items()]

    def twin(other: TableState, condition: str = "1 = 1") -> str:
        return f"exists (select 1 from ({other.select()}) as o where {same_key} and ({condition}))"

    def changed(own: TableState, other: TableState) -> str:
        """A column that came, went or was retyped changes each row that has a value in it."""
        unshared = [
            f"{alias}.{quote(name)} is not null"
            for alias, state in (("t", own), ("o", other))
            for name in state.columns
            if name not in shared
        ]
        return twin(other, " or ".join([*differs, *unshared]))

    return {
        "removed": (before, f"not {twin(after)}"),
        "was": (before, changed(before, after)),
        "now": (after, changed(after, before)),
        "added": (after, f"not {twin(before)}"),
    }


def restore(db: Transaction, release: Release, state: TableState) -> None:
    """Gives the open release this earlier state of a table, as a difference like any other."""
    before = tables.states(db, release.unit, release.release - 1).get(state.name)
    if before and before.version == state.version:
        tables.record(db, release, before.carried_to(release))
        return
    pending = tables.pending_name(state.name)
    db.create_table(pending, state.columns)
    db.execute(f"insert into {quote_table(pending)} ({quote_all(state.columns)}) {state.select()}")
    tables.store_difference(db, release, state.name, state.columns, state.key, state.fingerprint)
