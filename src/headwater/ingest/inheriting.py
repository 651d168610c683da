"""A table that is new to its source may be an old one, renamed or moved. It must not start without its deliveries."""

from dataclasses import replace
from pathlib import PurePosixPath

from headwater.errors import DataError
from headwater.ingest import delivery_log
from headwater.ingest.deliveries import Delivery
from headwater.ingest.stage import Stage
from headwater.releases import ownership
from headwater.releases.schema import STAGE_FORMAT
from headwater.warehouse.engine import Statements


def inherit(db: Statements, stage: Stage, *, is_dry_run: bool) -> None:
    unit = stage.unit
    owners = ownership.owners(db, [f"bronze.{name}" for name in unit.source.tables])
    for name in unit.source.tables:
        owner = owners.get(f"bronze.{name}")
        if owner not in (None, unit.name):
            _require_deliveries_of(db, stage, name, owner)
        if owner != unit.name and unit.source.type == "files" and not is_dry_run:
            _take_over_folder(db, stage, name)


def _require_deliveries_of(db: Statements, stage: Stage, table: str, other: str) -> None:
    own = stage.unit.name
    theirs, ours = (
        {each.checksum for each in delivery_log.as_released(db, unit).history(table=table).received}
        for unit in (other, own)
    )
    if theirs - ours:
        raise DataError(
            f"bronze.{table} was filled by {other}, and would lose those rows. If you renamed the source, rename "
            f"{stage.location}/{other} to {stage.location}/{own} too. If you moved the table to a new source, "
            "copy that folder. To start without them, give the table another name."
        )


def _take_over_folder(db: Statements, stage: Stage, table: str) -> None:
    """A table that reads the folder of one that has gone is that table, renamed."""
    tables, log = stage.unit.source.tables, delivery_log.as_released(db, stage.unit.name)
    history = log.history()
    first_own = next((each.delivery for each in history.received if each.table_name == table), None)
    last_of = {each.table_name: each for each in history.received}

    def is_predecessor(last: Delivery) -> bool:
        has_same_folder = PurePosixPath(last.path).is_relative_to(tables[table].folder or "")
        return last.table_name not in tables and has_same_folder and (first_own is None or last.delivery < first_own)

    if not (last := max(filter(is_predecessor, last_of.values()), key=lambda each: each.delivery, default=None)):
        return
    renamed = [replace(each, table_name=table) for each in history.received if each.table_name == last.table_name]
    for delivery in renamed:
        manifest = stage.manifest(delivery.delivery)
        load = history.loads.get(delivery.delivery) or (manifest.load if manifest else None)
        stage.write_manifest(delivery, load, manifest.first_format if manifest else STAGE_FORMAT)
    log.rewrite(renamed, history.loads)
