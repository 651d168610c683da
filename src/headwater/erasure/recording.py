"""The start of an erasure: finds its rows while the values are at hand, and records it by their hashes."""

import json
from collections.abc import Sequence
from dataclasses import replace

from headwater import clock
from headwater.erasure.elsewhere import keys_in_bronze
from headwater.erasure.requests import Request
from headwater.erasure.stage import whole_log
from headwater.erasure.staged_rows import StagedRows, quarantined_lines
from headwater.errors import UsageError
from headwater.ingest.personal.erased_values import ErasedValues, hash_of_key
from headwater.ingest.personal.mentions import Found
from headwater.ingest.stage.kept_rows import with_kept_rows
from headwater.ingest.stage.manifests import open_stage
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.erasures import ErasedKeys, Erasure
from headwater.project.loading import Project
from headwater.project.units import IngestionUnit
from headwater.releases.personal import erasures
from headwater.releases.stage_notes import actions, stage_erasures
from headwater.running.ledger_access import open_current_ledger
from headwater.stores.profile import Services


def find(project: Project, services: Services, request: Request) -> StagedRows:
    """Finds the staged rows that the request would erase, and changes none."""
    stage, key = with_kept_rows(open_stage(services, request.unit)), b"of this search alone"
    with open_current_ledger(project, services) as db:
        _require_as_released(db.ledger, request)
        history, quarantined = whole_log(db.ledger, stage), quarantined_lines(db, request.unit.name, request.table)
    erased = ErasedValues(request.unit, request.table, [request.as_erasure(key)], key)
    rows = StagedRows(replace(stage, loads=history.loads), request.table, history, erased, quarantined)
    rows.find()
    if request.unit.source.type == "table" and erased.follows_keys:
        with open_current_ledger(project, services) as db:
            rows.keys |= keys_in_bronze(db, request)
    for lost in (
        each for each in rows.unreadable if history.load_of(each).valid_count and not history.is_replaced(each)
    ):
        raise UsageError(f"{request.unit.path} now refuses {lost.path}, which it has loaded. Mend that first.")
    return rows


def was_erased_by_0_3(ledger: Ledger, services: Services, request: Request) -> bool:
    """No store noted such an erasure, so asking for it again is the way to have them all purged once more."""
    taken = erasures.of_table(ledger, request.unit, request.table)
    asked = (
        {each.exact_hash for each in request.as_erasure(erasures.key_in(ledger, services.stage)).values}
        if taken
        else ()
    )
    last = {value.exact_hash: each for each in taken for value in each.values if value.exact_hash in asked}
    return any(each.erased_at is None for each in last.values())


def record(project: Project, services: Services, request: Request, found: StagedRows, *, has_rows: bool) -> None:
    """From here on, no delivery brings the values in, and every step can be repeated without them."""
    unit = request.unit.name
    with open_current_ledger(project, services) as db:
        has_more_come = whole_log(db.ledger, found.stage).received != found.history.received
    if has_more_come:
        found = find(project, services, request)
        has_rows |= bool(found.lines)
    if has_rows:
        note = stage_erasures.read(services.stage, unit)
        stage_erasures.write(services.stage, unit, replace(note, is_being_cut=True))
    with open_current_ledger(project, services) as db:
        db.ledger.lock(unit)
        erasure = request.as_erasure(key := erasures.key_in(db.ledger, services.stage))
        hashes = sorted(hash_of_key(key, each) for each in found.keys)
        keys = ErasedKeys(found.table.key, hashes, request.table, request.column)
        known = [
            value
            for each in erasures.of_table(db.ledger, request.unit, request.table)
            for value in each.values
            if each.column == request.column
        ]
        if has_rows or any(each not in known for each in erasure.values):
            actions.take_erasure(db.ledger, project, services, replace(erasure, keys=keys, had_rows=has_rows))
    _write_account(services, request, found)


def record_decisions(
    project: Project,
    services: Services,
    unit: IngestionUnit,
    table: str,
    removed: Sequence[Found],
    kept: Sequence[Found],
) -> None:
    """What is removed may have been loaded, so that is an erasure like any other."""
    to_remove, to_keep = ([each.mention for each in some] for some in (removed, kept))
    with open_current_ledger(project, services) as db:
        erasure = Erasure("", unit.name, table, removed=to_remove, kept=to_keep, had_rows=bool(removed))
        actions.take_erasure(db.ledger, project, services, erasure)


def _require_as_released(ledger: Ledger, request: Request) -> None:
    """After a rename that has not run, the rows are stored under a name that the project no longer has."""
    unit = request.unit
    owner, last = ledger.owners.of().get(f"bronze.{request.table}"), ledger.releases.newest(unit.name)
    if owner != unit.name and (owner or last):
        raise UsageError(f"{unit.name} has not released bronze.{request.table} yet. Run it, and then erase.")


def _write_account(services: Services, request: Request, found: StagedRows) -> None:
    """Leaves a file that shows, without the values, that the erasure was made."""
    now = clock.now()
    account = {
        "erased_at": f"{now:%Y-%m-%dT%H:%M:%SZ}",
        "column": request.place,
        "value_count": len(request.values),
        "staged_row_count": found.row_count,
        "changed_deliveries": sorted(each.delivery for each in found.lines),
    }
    services.stage.write(f"erasures/{now:%Y%m%dT%H%M%S%f}.json", json.dumps(account, indent=2).encode())
