"""A table that is new to its source may be an old one, renamed or moved. It must not start without its deliveries."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import PurePosixPath

from headwater.errors import DataError, ProjectError
from headwater.ingest import delivery_log
from headwater.ingest.stage.manifests import Stage
from headwater.ledger.deliveries import Delivery, Load
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.delivery_log import DeliveryLog
from headwater.ledger.schema import STAGE_FORMAT
from headwater.project.declarations.bronze_tables import history_name
from headwater.project.units import IngestionUnit


def inherit(ledger: Ledger, stage: Stage, *, is_dry_run: bool, is_in_branch: bool) -> None:
    unit = stage.unit
    owners = ledger.owners.of([f"bronze.{name}" for name in unit.source.tables])
    for name in unit.source.tables:
        owner = owners.get(f"bronze.{name}")
        if owner not in (None, unit.name):
            _require_deliveries_of(ledger, stage, name, owner, is_in_branch=is_in_branch)
        if owner != unit.name:
            _take_over(ledger, stage, name, is_dry_run=is_dry_run)


def _require_deliveries_of(ledger: Ledger, stage: Stage, table: str, other: str, *, is_in_branch: bool) -> None:
    own = stage.unit.name
    theirs, ours = (
        {each.checksum for each in delivery_log.as_released(ledger, unit).history(table=table).received}
        for unit in (other, own)
    )
    if theirs - ours and is_in_branch:
        raise DataError(
            f"bronze.{table} is filled by {other} in production, and its deliveries are kept under that name. "
            "Leave the table in that source while you try your edits, and move it when you release them."
        )
    if theirs - ours:
        raise DataError(
            f"bronze.{table} was filled by {other}, and would lose those rows. If you renamed the source, rename "
            f"{stage.location}/{other} to {stage.location}/{own} too. If you moved the table to a new source, "
            "copy that folder. To start without them, give the table another name."
        )


def _take_over(ledger: Ledger, stage: Stage, table: str, *, is_dry_run: bool) -> None:
    """A table is one that has gone, renamed, if `former_tables` says so, or if it reads that one's folder."""
    source, log = stage.unit.source, delivery_log.as_released(ledger, stage.unit.name)
    history = log.history()
    first_own = next((each.delivery for each in history.received if each.table_name == table), None)
    last_of = {each.table_name: each for each in history.received if each.kind != "acknowledged"}

    def is_predecessor(last: Delivery) -> bool:
        folder = source.tables[table].folder
        paths = [each.path for each in history.received if each.table_name == last.table_name]
        # The last delivery of a table with `accepts` may be one that came from no folder.
        telling = paths if source.tables[table].accepts else [last.path]
        has_same_folder = source.type == "files" and any(
            PurePosixPath(each).is_relative_to(folder or "") for each in telling
        )
        is_named = source.former_tables.get(last.table_name) == table
        is_before = first_own is None or last.delivery < first_own
        return last.table_name not in source.tables and (has_same_folder or is_named) and is_before

    reused = (old for old, new in source.former_tables.items() if new == table and old in source.tables)
    if first_own is None and (old := next((each for each in reused if each in last_of), None)):
        message = f"bronze.{old} would keep the rows that are to go to {table}. Use its name again in a later run."
        raise ProjectError(stage.unit.origin.problem(("former_tables", old), message))
    last = max(filter(is_predecessor, last_of.values()), key=lambda each: each.delivery, default=None)
    if last is None and first_own is None and source.tables[table].keep_history:
        _require_no_history_left(ledger, stage.unit, table)
    if last is None and first_own is None and source.tables[table].accepts:
        _require_no_acceptances_left(stage.unit, table, history.received)
    if last and not is_dry_run:
        renamed = [replace(each, table_name=table) for each in history.received if each.table_name == last.table_name]
        _rewrite(stage, log, renamed, lambda load: load)


def _require_no_history_left(ledger: Ledger, unit: IngestionUnit, table: str) -> None:
    source = unit.source
    released = ledger.tables.of_release(unit.name, ledger.releases.newest_number(unit.name))
    names = (name.removeprefix("quarantine.") for name in released if name.startswith("quarantine."))
    for gone in (each for each in names if each not in (*source.tables, *source.former_tables)):
        if (history := released.get(f"bronze.{history_name(gone)}")) and history.rows:
            raise _asking_if_renamed(unit, gone, table, lost=history.name)


def _require_no_acceptances_left(unit: IngestionUnit, table: str, received: Iterable[Delivery]) -> None:
    known = {*unit.source.tables, *unit.source.former_tables}
    for gone in (each.table_name for each in received if each.accepted_by and each.table_name not in known):
        raise _asking_if_renamed(unit, gone, table, lost=f"what was accepted in bronze.{gone}")


def _asking_if_renamed(unit: IngestionUnit, gone: str, table: str, *, lost: str) -> ProjectError:
    message = (
        f"{lost} would be lost. If bronze.{table} is that table, renamed, add "
        f"`former_tables: {{{gone}: {table}}}` to keep it. If it is not, add `former_tables: {{{gone}: null}}`."
    )
    return ProjectError(unit.origin.problem(("tables", table), message))


def apply_as_declared_today(ledger: Ledger, stage: Stage, tables: Iterable[str]) -> None:
    """In a full refresh of files, each delivery forgets the `apply` that it was loaded with."""
    log = delivery_log.as_released(ledger, stage.unit.name)
    for table in tables:
        _rewrite(stage, log, log.history(table=table).received, lambda load: replace(load, declared=None))


def _rewrite(stage: Stage, log: DeliveryLog, deliveries: list[Delivery], change: Callable[[Load], Load]) -> None:
    """Changes entries of the log, first in the stage and then in the ledger."""
    loads = log.history(since=deliveries[0].delivery).loads if deliveries else {}
    for delivery in deliveries:
        manifest = stage.manifest(delivery.delivery)
        load = loads.get(delivery.delivery) or (manifest.load if manifest else None)
        stage.write_manifest(delivery, load and change(load), manifest.first_format if manifest else STAGE_FORMAT)
    log.rewrite(deliveries, {number: change(load) for number, load in loads.items()})
