"""What the ledger says about the past: releases, and the way from a publication back to its raw files."""

from dataclasses import dataclass, field
from datetime import datetime
from itertools import repeat
from typing import Any

from headwater.errors import UsageError, suggest
from headwater.ingest import delivery_log
from headwater.ledger.intent import Accept, Rollback
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.project.loading import Project
from headwater.releases.plans import extents
from headwater.stores.profile import Services
from headwater.tables.differences import difference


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


def unit_of(ledger: Ledger, project: Project, subject: str) -> str:
    """A DAG or a table that has left the project still has its past."""
    owners = ledger.owners.of() | project.owners
    known = {*project.units, *project.broken, *ledger.units.retirements()}
    if subject not in known and subject not in owners:
        owners |= dict(zip(repeat(subject), ledger.tables.units_with(subject)))
    if subject not in known and f"ingest_{subject}" in known:
        return f"ingest_{subject}"
    if subject not in known and subject not in owners:
        raise UsageError(f"'{subject}' is no DAG, table or publish_id.{suggest(subject, [*known, *owners])}")
    return owners.get(subject, subject)


def entries(db: WarehouseTransaction, project: Project, subject: str | None, limit: int) -> list[Entry]:
    """Returns the newest entry first. For a table, the releases that changed it, with its own counts."""
    unit = unit_of(db.ledger, project, subject) if subject else None
    table = subject if subject and "." in subject else None
    return [_entry(db.ledger, each, table) for each in db.ledger.releases.latest(limit, unit=unit, changing=table)]


def _entry(ledger: Ledger, release: Release, table: str | None = None) -> Entry:
    assert release.committed_at is not None
    counted = [
        each
        for name, each in ledger.tables.of_release(release.unit, release.release).items()
        if (name == table if table else each.is_visible and not name.startswith("quarantine."))
    ]
    outcomes = [outcome for _, outcome in ledger.checks.of_release(release, table)]
    return Entry(
        unit=release.unit,
        release=release.release,
        committed_at=release.committed_at,
        cause=release.cause,
        run_id=release.run_id,
        duration_seconds=(release.committed_at - release.opened_at).total_seconds(),
        pins=ledger.pins.of(release),
        row_count=sum(each.rows for each in counted),
        added_count=sum(each.added for each in counted),
        changed_count=sum(each.changed for each in counted),
        removed_count=sum(each.removed for each in counted),
        check_count=len(outcomes),
        warning_count=outcomes.count("warned"),
        rolled_back_to=release.intent.to_release if isinstance(release.intent, Rollback) else None,
        accepted_by=release.intent.by if isinstance(release.intent, Accept) else None,
        publish_id=ledger.publications.id_of(release),
    )


def trace(db: WarehouseTransaction, services: Services, publish_id: str) -> Trace | None:
    if not (published_by := db.ledger.publications.release_of(publish_id)):
        return None
    if not (release := db.ledger.releases.kept(*published_by)):
        raise UsageError(f"{publish_id} was release {published_by[1]} of {published_by[0]}, which is no longer kept.")
    return _trace(db, services, release)


def _trace(db: WarehouseTransaction, services: Services, release: Release) -> Trace:
    entry = _entry(db.ledger, release)
    if not release.unit.startswith("ingest_"):
        inputs = (db.ledger.releases.require_kept(unit, number) for unit, number in entry.pins.items() if number)
        return Trace(entry, [_trace(db, services, each) for each in inputs])
    through = extents.of_release(db.ledger, release).through
    loads = db.ledger.loads.between(release.unit, 1, release.release)
    files = [
        {
            "table": f"bronze.{each.table_name}",
            "path": each.path,
            "received_at": each.received_at,
            **vars(loads[each.delivery]),
            "stored_at": each.checksum and f"{services.profile.stage}/{release.unit}/objects/{each.checksum}",
        }
        for each in reversed(delivery_log.as_of(db.ledger, release).history().deliveries)
        if each.delivery <= through and each.delivery in loads and each.kind != "vacated"
    ]
    return Trace(entry, files=files)


def diff(
    db: WarehouseTransaction, project: Project, table: str, *numbers: int
) -> tuple[list[str], list[tuple[Any, ...]]]:
    unit, compared = unit_of(db.ledger, project, table), []
    if table == unit:
        raise UsageError(f"{table} is a DAG. Give one of its tables.")
    for number in numbers:
        if not (state := db.ledger.tables.one(unit, db.ledger.releases.require_kept(unit, number).release, table)):
            raise UsageError(f"release {number} of {unit} has no {table}.")
        compared.append(state)
    before, after = compared
    return difference(db.engine, before, after)
