"""A stored message may quote any value of an erased row, so it loses all its values, whether or not they are such."""

import json
from collections.abc import Collection
from dataclasses import replace

from headwater.ingest import delivery_log
from headwater.ingest.deliveries import Load
from headwater.ingest.stage import Stage
from headwater.privacy.messages import Message, own_words
from headwater.releases import doubts, incidents
from headwater.warehouse.engine import Statements

DROPPED = "(dropped by an erasure)"


def forget_in_ledger(db: Statements, units: Collection[str]) -> None:
    """Comes before the units are built again, which gives each incident that still stands its values back."""
    for unit in units:
        sql = "select alert_id, kind, message, message_parts from ledger.alerts where unit = ?"
        for alert_id, *stored in db.rows(sql, unit):
            texts = _as_stored(incidents.stored_message(*stored))
            db.execute(
                "update ledger.alerts set message = ?, message_parts = ? where unit = ? and alert_id = ?",
                *texts,
                unit,
                alert_id,
            )
        for table in ("ledger.loads", "ledger.deliveries"):
            sql = f"select distinct delivery, error, error_parts from {table} where unit = ? and error is not null"
            for delivery, error, parts in db.rows(sql, unit):
                texts = _as_stored(Load(delivery, error=error, error_parts=parts).message)
                these = "unit = ? and delivery = ? and error = ?"
                db.execute(
                    f"update {table} set error = ?, error_parts = ? where {these}", *texts, unit, delivery, error
                )


def forget_past_runs(db: Statements, units: Collection[str]) -> None:
    """Comes after the units have been built again. An incident that is over may have a value as its subject."""
    for unit in units:
        db.execute("delete from ledger.alerts where unit = ? and resolved_at is not null", unit)
        db.execute("delete from ledger.reports where unit = ?", unit)
        sql = "select failure_number, message, message_parts from ledger.failures where unit = ?"
        for number, *stored in db.rows(sql, unit):
            texts = _as_stored(incidents.stored_message("failure", *stored))
            these = "unit = ? and failure_number = ?"
            db.execute(f"update ledger.failures set message = ?, message_parts = ? where {these}", *texts, unit, number)


def forget_in_stage(db: Statements, stage: Stage, downstream: Collection[str]) -> None:
    for delivery in delivery_log.as_released(db, stage.unit.name).history().received:
        if (manifest := stage.manifest(delivery.delivery)) and manifest.load and manifest.load.error:
            error, parts = _as_stored(manifest.load.message)
            stage.write_manifest(
                manifest.delivery, replace(manifest.load, error=error, error_parts=parts), manifest.first_format
            )
    for entry in stage.folder.entries(f"{stage.unit.name}/metrics"):
        metrics = json.loads(stage.folder.read(entry.name))
        refused = [each for each in metrics.get("deliveries", ()) if each.get("error") not in (None, DROPPED)]
        for each in refused:
            each["error"] = DROPPED
        if refused:
            stage.folder.write(entry.name, json.dumps(metrics, indent=2, ensure_ascii=False).encode())
    for unit in downstream:
        doubts.drop_evidence(stage.folder, unit, DROPPED)


def _as_stored(message: Message) -> tuple[str, str]:
    bare = own_words(message.without_values(DROPPED))
    return str(bare), bare.encoded()
