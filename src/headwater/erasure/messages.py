"""A stored message may quote any value of an erased row, so it loses all its values, whether or not they are such."""

import json
from collections.abc import Collection
from dataclasses import replace

from headwater.ingest import delivery_log
from headwater.ingest.stage.manifests import Stage
from headwater.ledger.ledger import Ledger
from headwater.privacy.messages import Message, own_words
from headwater.releases.findings import doubts

DROPPED = "(dropped by an erasure)"


def forget_in_ledger(ledger: Ledger, units: Collection[str]) -> None:
    """Comes before the units are built again, which gives each incident that still stands its values back."""
    for unit in units:
        ledger.incidents.rewrite_messages(unit, _without_values)
        ledger.loads.rewrite_errors(unit, _without_values)


def forget_past_runs(ledger: Ledger, units: Collection[str]) -> None:
    """Comes after the units have been built again. An incident that is over may have a value as its subject."""
    for unit in units:
        ledger.incidents.forget_resolved(unit)
        ledger.job_reports.forget_all(unit)
        ledger.failures.rewrite_messages(unit, _without_values)


def forget_in_stage(ledger: Ledger, stage: Stage, downstream: Collection[str]) -> None:
    for delivery in delivery_log.as_released(ledger, stage.unit.name).history().received:
        if (manifest := stage.manifest(delivery.delivery)) and manifest.load and manifest.load.error:
            bare = _without_values(manifest.load.message)
            stage.write_manifest(
                manifest.delivery,
                replace(manifest.load, error=str(bare), error_parts=bare.encoded()),
                manifest.first_format,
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


def _without_values(message: Message) -> Message:
    return own_words(message.without_values(DROPPED))
