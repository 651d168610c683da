"""Stored messages may quote any value of an erased row, so their details go, whether or not they do."""

import json
from collections.abc import Collection
from dataclasses import replace

from headwater.ingest import delivery_log, doubts
from headwater.ingest.deliveries import Delivery, Load
from headwater.ingest.stage import ERASED, Stage
from headwater.releases import doubts as build_doubts
from headwater.services.folders import Folder
from headwater.warehouse.engine import Statements

DROPPED = "The details were dropped by an erasure."


def forget_of_units(db: Statements, stage: Folder, units: Collection[str]) -> None:
    """An incident that is still open has been written again by the rebuild, but for a false promise."""
    for unit in units:
        db.execute("delete from ledger.alerts where unit = ? and resolved_at is not null", unit)
        false_promise = f"a promise of `incremental` is false, so the model is built in full. {DROPPED}"
        db.execute("update ledger.alerts set message = ? where unit = ? and kind = ?", false_promise, unit, "promise")
        db.execute("update ledger.failures set message = ? where unit = ?", DROPPED, unit)
        db.execute("delete from ledger.reports where unit = ?", unit)
        build_doubts.drop_evidence(stage, unit, DROPPED)


def forget_of_deliveries(db: Statements, stage: Stage) -> None:
    """The refusals of those that an erasure has changed. One that is read again gets a new one."""
    unit, log = stage.unit.name, delivery_log.as_released(db, stage.unit.name)
    history, objects = log.history(), {each.name for each in stage.folder.entries(f"{unit}/objects")}
    changed = [each for each in history.received if stage.object_path(each) + ERASED in objects]
    for delivery in changed:
        manifest = stage.manifest(delivery.delivery)
        load = history.loads.get(delivery.delivery) or (manifest.load if manifest else None)
        if load and load.error:
            stage.write_manifest(delivery, load := _without_details(stage, delivery, load))
            log.rewrite([delivery], {delivery.delivery: load} if delivery.delivery in history.loads else {})
        sql = "update ledger.loads set error = ? where unit = ? and delivery = ? and error is not null"
        db.execute(sql, f"{delivery.path}: {DROPPED}", unit, delivery.delivery)
    _forget_in_metrics(stage, {each.delivery for each in changed})


def _without_details(stage: Stage, delivery: Delivery, load: Load) -> Load:
    if load.is_doubted:
        return doubts.doubt(stage.unit, delivery, f"it looked wrong. {DROPPED}")
    return replace(load, error=f"{delivery.path}: it cannot be loaded. {DROPPED}")


def _forget_in_metrics(stage: Stage, numbers: Collection[int]) -> None:
    for entry in stage.folder.entries(f"{stage.unit.name}/metrics") if numbers else ():
        metrics = json.loads(stage.folder.read(entry.name))
        refused = [
            each for each in metrics.get("deliveries", ()) if each.get("error") and each.get("delivery") in numbers
        ]
        for each in refused:
            each["error"] = DROPPED
        if refused:
            stage.folder.write(entry.name, json.dumps(metrics, indent=2, ensure_ascii=False).encode())
