"""What the ledger says about the past: releases, and the way from a publication back to its raw files."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from headwater.errors import UsageError, suggest
from headwater.ingest import delivery_log
from headwater.project.loading import Project
from headwater.releases import extents, ledger, ownership, states
from headwater.releases.intent import Accept, Rollback
from headwater.releases.ledger import Release
from headwater.services.profile import Services
from headwater.warehouse.differences import difference
from headwater.warehouse.engine import Transaction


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
    accepted_by: str | None
    publish_id: str | None


@dataclass(frozen=True)
class Trace:
    entry: Entry
    inputs: list["Trace"] = field(default_factory=list)
    files: list[dict[str, Any]] = field(default_factory=list)
    """Of a source: the deliveries that its release is made of, newest first."""


def unit_of(db: Transaction, project: Project, subject: str) -> str:
    """A DAG or a table that has left the project still has its past."""
    owners = ownership.owners(db) | project.owners
    known = {*project.units, *project.broken, *(unit for (unit,) in db.rows("select unit from ledger.units"))}
    if subject not in known and subject not in owners:
        owners |= dict(db.rows("select distinct table_name, unit from ledger.tables where table_name = ?", subject))
    if subject not in known and f"ingest_{subject}" in known:
        return f"ingest_{subject}"
    if subject not in known and subject not in owners:
        raise UsageError(f"'{subject}' is no DAG, table or publish_id.{suggest(subject, [*known, *owners])}")
    return owners.get(subject, subject)


def entries(db: Transaction, project: Project, subject: str | None, limit: int) -> list[Entry]:
    """Newest first. For a table, the releases that changed it, with its own counts."""
    unit = unit_of(db, project, subject) if subject else None
    table = subject if subject and "." in subject else None
    sql = "select r.sequence, r.unit, r.release from ledger.releases as r"
    is_listed = "r.committed_at is not null and r.is_kept = ?"
    if table:
        changes = "join ledger.tables as t on t.unit = r.unit and t.release = r.release and t.changed_in = t.release"
        rows = db.rows(f"{sql} {changes} where {is_listed} and t.table_name = ?", True, table)
    elif unit:
        rows = db.rows(f"{sql} where {is_listed} and r.unit = ?", True, unit)
    else:
        rows = db.rows(f"{sql} where {is_listed}", True)
    newest = sorted(rows, reverse=True)[:limit]
    return [_entry(db, ledger.require_kept(db, name, number), table) for _, name, number in newest]


def _entry(db: Transaction, release: Release, table: str | None = None) -> Entry:
    assert release.committed_at is not None
    own, place = "unit = ? and release = ?", [release.unit, release.release]
    counted = [
        each
        for name, each in states.of_release(db, release.unit, release.release).items()
        if (name == table if table else each.is_visible and not name.startswith("quarantine."))
    ]
    checks = db.rows(f"select table_name, outcome from ledger.checks where {own}", *place)
    outcomes = [outcome for name, outcome in checks if table in (None, name)]
    return Entry(
        unit=release.unit,
        release=release.release,
        committed_at=release.committed_at,
        cause=release.cause,
        run_id=release.run_id,
        duration_seconds=(release.committed_at - release.opened_at).total_seconds(),
        pins=ledger.pins(db, release),
        row_count=sum(each.rows for each in counted),
        added_count=sum(each.added for each in counted),
        changed_count=sum(each.changed for each in counted),
        removed_count=sum(each.removed for each in counted),
        check_count=len(outcomes),
        warning_count=outcomes.count("warned"),
        rolled_back_to=release.intent.to_release if isinstance(release.intent, Rollback) else None,
        accepted_by=release.intent.by if isinstance(release.intent, Accept) else None,
        publish_id=next(
            (each for (each,) in db.rows(f"select publish_id from ledger.publications where {own}", *place)), None
        ),
    )


def trace(db: Transaction, services: Services, publish_id: str) -> Trace | None:
    for unit, number in db.rows("select unit, release from ledger.publications where publish_id = ?", publish_id):
        if not ledger.kept(db, unit, number):
            raise UsageError(f"{publish_id} was release {number} of {unit}, which is no longer kept.")
        return _trace(db, services, ledger.require_kept(db, unit, number))
    return None


def _trace(db: Transaction, services: Services, release: Release) -> Trace:
    entry = _entry(db, release)
    if not release.unit.startswith("ingest_"):
        inputs = (ledger.require_kept(db, unit, number) for unit, number in entry.pins.items() if number)
        return Trace(entry, [_trace(db, services, each) for each in inputs])
    through = extents.of_release(db, release).through
    loads = delivery_log.loads(db, release.unit, 1, release.release)
    files = [
        {
            "table": f"bronze.{each.table_name}",
            "path": each.path,
            "received_at": each.received_at,
            **vars(loads[each.delivery]),
            "stored_at": each.checksum and f"{services.profile.stage}/{release.unit}/objects/{each.checksum}",
        }
        for each in reversed(delivery_log.as_of(db, release).history().deliveries)
        if each.delivery <= through and each.delivery in loads and each.kind != "vacated"
    ]
    return Trace(entry, files=files)


def diff(db: Transaction, project: Project, table: str, *numbers: int) -> tuple[list[str], list[tuple[Any, ...]]]:
    unit, compared = unit_of(db, project, table), []
    if table == unit:
        raise UsageError(f"{table} is a DAG. Give one of its tables.")
    for number in numbers:
        if not (state := states.of_table(db, unit, ledger.require_kept(db, unit, number).release, table)):
            raise UsageError(f"release {number} of {unit} has no {table}.")
        compared.append(state)
    before, after = compared
    return difference(db, before, after)
