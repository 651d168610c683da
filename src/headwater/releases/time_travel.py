"""Reads tables as readers saw them at an earlier time."""

from datetime import datetime, timedelta

import sqlglot
from sqlglot import exp

from headwater.errors import UsageError, suggest
from headwater.project.queries import DIALECT, redirect, tables_read
from headwater.releases import ledger, ownership, states
from headwater.releases.ownership import VIEW_LAYERS
from headwater.warehouse.engine import Transaction, require_one_query
from headwater.warehouse.tables import TableState


def as_of(db: Transaction, sql: str, dialect: str, moment: datetime) -> str:
    """The query, with each table that it names in the release that readers saw at that time."""
    if not moment.microsecond:  # `history` shows whole seconds, and the time it shows must give that release
        moment += timedelta(microseconds=999_999)
    tree = require_one_query(sql, dialect)
    selects: dict[str, exp.Expr] = {}
    for name in tables_read(tree):
        if not ownership.is_view(name):
            raise UsageError(f"{name} keeps no history. Only {', '.join(VIEW_LAYERS)} can be read as of a time.")
        selects[name] = sqlglot.parse_one(_state_at(db, name, moment).select(), read=DIALECT)
    return redirect(tree, selects).sql(dialect)


def _state_at(db: Transaction, name: str, moment: datetime) -> TableState:
    owners = [unit for (unit,) in db.rows("select distinct unit from ledger.tables where table_name = ?", name)]
    if not owners:
        raise UsageError(f"unknown table '{name}'.{suggest(name, ownership.owners(db))}")
    when = f"{moment:%Y-%m-%d %H:%M:%S} UTC"
    releases = [each for unit in owners if (each := ledger.current_at(db, unit, moment))]
    # A unit that the table has left goes on releasing its other tables.
    having = [each for each in releases if states.of_table(db, each.unit, each.release, name)]
    release = max(having or releases, key=lambda each: each.sequence or 0, default=None)
    if release and not release.is_kept:
        raise UsageError(f"at {when}, {name} was in release {release.release}, which is no longer kept.")
    if not release or not (state := states.of_table(db, release.unit, release.release, name)):
        raise UsageError(f"{name} did not exist at {when}. `headwater history {name}` lists its releases.")
    return state
