"""fetch → load → validate → release, with a branch to notify."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from headwater.errors import DataError, count
from headwater.ingest import deliveries
from headwater.ingest.deliveries import Delivery, History
from headwater.ingest.fetchers.job import Job
from headwater.ingest.reporting import notify, validate
from headwater.ingest.stage import Stage, open_stage
from headwater.project.spec import digest
from headwater.project.units import IngestionUnit
from headwater.step import Outcome, Step, commit_tables
from headwater.warehouse import ledger, tables
from headwater.warehouse.engine import Transaction


def fetch(step: Step[IngestionUnit]) -> Outcome:
    step.needs_compute()
    unit, stage = step.unit, open_stage(step)
    with step.transaction() as db:
        history = _catch_up(db, stage)
        is_renamed = _require_history(db, step, history)

    new: list[Delivery] = []
    if not (unit.source.is_remote and step.run.is_offline):
        fetcher = import_module(f"headwater.ingest.fetchers.{unit.source.type}")
        with TemporaryDirectory(prefix="headwater-") as scratch:
            new = list(fetcher.fetch(Job(step, stage, history, Path(scratch))))
    elif not history.deliveries:
        return Outcome("left out, because it needs a network", is_skipped=True)

    with step.transaction() as db:
        # Numbered under the warehouse's lock, since another fetch may have landed some meanwhile.
        through = _catch_up(db, stage).through
        for delivery in new:
            through += 1
            numbered = replace(delivery, delivery=through)
            stage.write_manifest(numbered)
            deliveries.record(db, unit.name, numbered)

        last, fingerprint = ledger.newest(db, unit.name), digest(unit.code_hash, through)
        is_needed = is_renamed or last is None or last.fingerprint != fingerprint
        release = step.open_release(db, fingerprint, {}, is_needed=is_needed)
        if release is None:
            return Outcome("nothing new", is_skipped=True)
        ledger.finish(db, release, step.task, {"through": through})
    return Outcome(f"opened release {release.release}: {count(len(new), 'new delivery', 'new deliveries')}")


def _catch_up(db: Transaction, stage: Stage) -> History:
    history = deliveries.history(db, stage.unit)
    unrecorded = stage.deliveries_besides({each.delivery for each in history.deliveries})
    for delivery in unrecorded:
        deliveries.record(db, stage.unit, delivery)
    return deliveries.history(db, stage.unit) if unrecorded else history


def _require_history(db: Transaction, step: Step[IngestionUnit], history: History) -> bool:
    """Whether a source of another name last filled these tables. Its deliveries must have come along."""
    others = {
        name: unit
        for name, unit in tables.last_writers(db).items()
        if name in step.unit.tables and unit != step.unit.name
    }
    for name, other in others.items():
        theirs = (each for each in deliveries.history(db, other).deliveries if f"bronze.{each.table_name}" == name)
        if {each.checksum for each in theirs} - {each.checksum for each in history.deliveries}:
            stage = step.services.profile.stage
            raise DataError(
                f"{name} was filled by {other}, and would lose those rows. "
                f"If you renamed the source, rename {stage}/{other} to {stage}/{step.unit.name} too."
            )
    return bool(others)


def load(step: Step[IngestionUnit]) -> Outcome:
    step.needs_compute()
    from headwater.ingest import loading  # an idle fetch should not wait for Arrow to load

    return loading.load(step, open_stage(step))


def action(task: str) -> Callable[[Step[IngestionUnit]], Outcome]:
    return {"fetch": fetch, "load": load, "validate": validate, "notify": notify}.get(task, commit_tables)
