"""Reads tables as readers saw them at an earlier time."""

from datetime import datetime, timedelta

import sqlglot
from sqlglot import exp

from headwater.engines.interface import require_one_query
from headwater.errors import UsageError, suggest
from headwater.ledger.ledger import Ledger
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.releases import ownership
from headwater.releases.ownership import VIEW_LAYERS
from headwater.sql.queries import DIALECT, redirect, tables_read
from headwater.tables.versions import TableState


def as_of(db: WarehouseTransaction, sql: str, dialect: str, moment: datetime) -> str:
    """Returns the query, with each table that it names in the release that readers saw at that time."""
    if not moment.microsecond:  # `history` shows whole seconds, and the time it shows must give that release
        moment += timedelta(microseconds=999_999)
    tree = require_one_query(sql, dialect)
    selects: dict[str, exp.Expr] = {}
    for name in tables_read(tree):
        if not ownership.is_view(name):
            raise UsageError(f"{name} keeps no history. Only {', '.join(VIEW_LAYERS)} can be read as of a time.")
        selects[name] = sqlglot.parse_one(_state_at(db.ledger, name, moment).select(), read=DIALECT)
    return redirect(tree, selects).sql(dialect)


def _state_at(ledger: Ledger, name: str, moment: datetime) -> TableState:
    owners = ledger.tables.units_with(name)
    if not owners:
        raise UsageError(f"unknown table '{name}'.{suggest(name, ledger.owners.of())}")
    when = f"{moment:%Y-%m-%d %H:%M:%S} UTC"
    releases = [each for unit in owners if (each := ledger.releases.current_at(unit, moment))]
    # A unit that the table has left goes on releasing its other tables.
    having = [each for each in releases if ledger.tables.one(each.unit, each.release, name)]
    release = max(having or releases, key=lambda each: each.sequence or 0, default=None)
    if release and not release.is_kept:
        raise UsageError(f"at {when}, {name} was in release {release.release}, which is no longer kept.")
    if not release or not (state := ledger.tables.one(release.unit, release.release, name)):
        raise UsageError(f"{name} did not exist at {when}. `headwater history {name}` lists its releases.")
    return state
