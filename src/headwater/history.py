"""What the ledger says about the past: releases, and the way from a publication back to its raw files."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from headwater import orders
from headwater.errors import UsageError, suggest
from headwater.ingest import deliveries
from headwater.ingest.deliveries import MOVED
from headwater.project.loading import Project
from headwater.services import Services
from headwater.warehouse import ledger, tables, time_travel
from headwater.warehouse.engine import Transaction
from headwater.warehouse.ledger import Release


@dataclass(frozen=True)
class Entry:
    unit: str
    release: int
    committed_at: datetime
    cause: str
    run_id: str
    duration_seconds: float
    pins: dict[str, int]
    row_count: int
    added_count: int
    changed_count: int
    removed_count: int
    check_count: int
    warning_count: int
    rolled_back_to: int | None
    publish_id: str | None


@dataclass(frozen=True)
class Trace:
    entry: Entry
    inputs: list["Trace"] = field(default_factory=list)
    files: list[dict[str, Any]] = field(default_factory=list)
    """Of a source: the deliveries that its release is made of, newest first."""


def unit_of(db: Transaction, project: Project, subject: str) -> str:
    """A DAG or a table that has left the project still has its past."""
    owners = tables.last_writers(db) | project.owners
    known = {
        *project.units,
        *project.broken,
        *(unit for (unit,) in db.rows("select distinct unit from ledger.releases")),
    }
    if subject not in known and f"ingest_{subject}" in known:
        return f"ingest_{subject}"
    if subject not in known and subject not in owners:
        raise UsageError(f"'{subject}' is no DAG, table or publish_id.{suggest(subject, [*known, *owners])}")
    return owners.get(subject, subject)


def entries(db: Transaction, project: Project, subject: str | None, limit: int) -> list[Entry]:
    """Newest first. For a table, the releases that changed it, with its own counts."""
    unit = unit_of(db, project, subject) if subject else None
    table = subject if subject and "." in subject and not subject.startswith("marts.") else None
    sql = "select distinct r.unit, r.release, r.committed_at from ledger.releases as r join ledger.{} as x"
    sql += " on x.unit = r.unit and x.release = r.release where r.committed_at is not null"
    if table:
        rows = db.rows(f"{sql.format('tables')} and x.changed_in = x.release and x.table_name = ?", table)
    else:
        rows = db.rows(f"{sql.format('steps')} and r.unit = ?", unit) if unit else db.rows(sql.format("steps"))
    newest = sorted(rows, key=lambda row: row[2], reverse=True)[:limit]
    return [_entry(db, orders.target(db, name, number), table) for name, number, _ in newest]


def _entry(db: Transaction, release: Release, table: str | None = None) -> Entry:
    assert release.committed_at is not None
    own, place = "unit = ? and release = ?", [release.unit, release.release]
    states = [
        each
        for name, each in tables.states(db, release.unit, release.release).items()
        if (name == table if table else not name.startswith("quarantine."))
    ]
    checks = db.rows(f"select table_name, outcome from ledger.checks where {own}", *place)
    outcomes = [outcome for name, outcome in checks if table in (None, name)]
    order = orders.order_of(db, release)
    return Entry(
        unit=release.unit,
        release=release.release,
        committed_at=release.committed_at,
        cause=release.cause,
        run_id=release.run_id,
        duration_seconds=(release.committed_at - release.opened_at).total_seconds(),
        pins=dict(sorted(ledger.pins(db, release).items())),
        row_count=sum(each.rows for each in states),
        added_count=sum(each.added for each in states),
        changed_count=sum(each.changed for each in states),
        removed_count=sum(each.removed for each in states),
        check_count=len(outcomes),
        warning_count=outcomes.count("warned"),
        rolled_back_to=order.to_release if order else None,
        publish_id=next(
            (each for (each,) in db.rows(f"select publish_id from ledger.publications where {own}", *place)), None
        ),
    )


def trace(db: Transaction, services: Services, publish_id: str) -> Trace | None:
    for unit, number in db.rows("select unit, release from ledger.publications where publish_id = ?", publish_id):
        if not ledger.retained(db, unit, number):
            raise UsageError(f"{publish_id} was release {number} of {unit}, which is no longer kept.")
        return _trace(db, services, orders.target(db, unit, number))
    return None


def _trace(db: Transaction, services: Services, release: Release) -> Trace:
    entry = _entry(db, release)
    if "fetch" not in ledger.results(db, release):
        inputs = (orders.target(db, unit, number) for unit, number in entry.pins.items() if number)
        return Trace(entry, [_trace(db, services, each) for each in inputs])
    through, _ = deliveries.extent(db, release)
    loads = deliveries.loads(db, release.unit, 1, release.release)
    files = [
        {
            "table": f"bronze.{each.table_name}",
            "path": each.path,
            "received_at": each.received_at,
            **vars(loads[each.delivery]),
            "stored_at": f"{services.profile.stage}/{release.unit}/objects/{each.checksum}",
        }
        for each in reversed(deliveries.history(db, release.unit, release).deliveries)
        if each.delivery <= through and each.delivery in loads and each.checksum != MOVED
    ]
    return Trace(entry, files=files)


def diff(db: Transaction, project: Project, table: str, *numbers: int) -> tuple[list[str], list[tuple[Any, ...]]]:
    unit, states = unit_of(db, project, table), []
    if table == unit or table.startswith("marts."):
        raise UsageError(f"{table} is not a table that keeps its history. Give one of bronze, silver or gold.")
    for number in numbers:
        if not (state := tables.states(db, unit, orders.target(db, unit, number).release).get(table)):
            raise UsageError(f"release {number} of {unit} has no {table}.")
        states.append(state)
    return time_travel.difference(db, *states)
