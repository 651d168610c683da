"""fetch → load → validate → release, with a branch to notify."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from headwater import orders
from headwater.errors import DataError, count, first_few
from headwater.ingest import backfilling, deliveries
from headwater.ingest.deliveries import Delivery, History
from headwater.ingest.fetchers.job import Job
from headwater.ingest.reporting import notify, validate
from headwater.ingest.stage import Stage, open_stage
from headwater.project.spec import digest
from headwater.project.units import IngestionUnit
from headwater.releasing import commit_tables, is_idle, plan_rollback
from headwater.step import Outcome, Step
from headwater.warehouse import ledger, tables
from headwater.warehouse.engine import Transaction


def fetch(step: Step[IngestionUnit]) -> Outcome:
    step.needs_compute()
    unit, stage = step.unit, open_stage(step)
    with step.transaction() as db:
        history = _catch_up(db, stage)
        if outcome := _without_fetching(step, db, history):
            return outcome
        is_renamed = _require_history(db, step, history)
        order = orders.standing(db, step.services, unit, step.run.order)

    is_left_out = unit.source.is_remote and step.run.is_offline
    restored: frozenset[int] = frozenset()
    with TemporaryDirectory(prefix="headwater-") as scratch:
        job = Job(step, stage, history, Path(scratch))
        if order and order.action == "backfill":
            restored, plan = backfilling.prepare(job, is_left_out=is_left_out)
            if order.is_dry_run:
                return Outcome(f"would {plan}", is_skipped=True)
        if order and order.action == "replay" and not history.received:
            return Outcome("the stage has nothing of it", is_skipped=True)
        if is_left_out and not history.received:
            return Outcome("left out, because it needs a network", is_skipped=True)
        fetcher = import_module(f"headwater.ingest.fetchers.{unit.source.type}")
        is_from_stage = order and order.action == "replay" and (step.run.order or order.stays_held)
        new = [] if is_left_out or is_from_stage else list(fetcher.fetch(job))

    with step.transaction() as db:
        # Under the warehouse's lock, since another run may have landed deliveries, or rolled back, meanwhile.
        latest = _catch_up(db, stage)
        if outcome := _without_fetching(step, db, latest):
            return outcome
        through, withdrawn = latest.through, latest.withdrawn - restored
        if (abandoned := ledger.uncommitted(db, unit.name)) and abandoned.cause != "rollback":
            withdrawn &= deliveries.extent(db, abandoned)[1]  # it may have been a backfill that restored some
        meanwhile = {(each.table_name, each.path, each.checksum) for each in latest.received[len(history.received) :]}
        for delivery in (each for each in new if (each.table_name, each.path, each.checksum) not in meanwhile):
            through += 1
            numbered = replace(delivery, delivery=through)
            stage.write_manifest(numbered)
            deliveries.record(db, unit.name, numbered)

        last, fingerprint = ledger.newest(db, unit.name), digest(unit.code_hash, through)
        is_asked_for = bool(restored or (order and order.action != "backfill"))
        if is_idle(step, db, is_needed=is_asked_for or is_renamed or not last or last.fingerprint != fingerprint):
            return Outcome("nothing new", is_skipped=True)
        release = step.open_release(db, fingerprint, {}, order, through=through, withdrawn=sorted(withdrawn))
    return Outcome(f"opened release {release.release}: {count(len(new), 'new delivery', 'new deliveries')}")


def _without_fetching(step: Step[IngestionUnit], db: Transaction, history: History) -> Outcome | None:
    order = orders.standing(db, step.services, step.unit, step.run.order)
    if order is None:
        return Outcome(held, is_skipped=True) if (held := orders.hold(db, step.services, step.unit.name)) else None
    if order.action == "rollback":
        through, earlier = deliveries.extent(db, orders.target(db, step.unit.name, order.to_release))
        withdrawn = earlier.union(range(through + 1, history.through + 1))
        notes = [
            f"{verb} {_listed([each for each in history.received if each.delivery in numbers])}"
            for verb, numbers in (
                ("withdraws", withdrawn - history.withdrawn),
                ("restores", history.withdrawn - withdrawn),
            )
            if numbers
        ]
        return plan_rollback(step, db, order, notes, through=history.through, withdrawn=sorted(withdrawn))
    if order.is_dry_run and order.action != "backfill":
        first = "fetch, and " if order.action == "resume" else ""
        again = _listed(history.since(ledger.now(), order.days))
        return Outcome(f"would {first}load again from the stage {again}", is_skipped=True)
    return None


def _listed(some: list[Delivery]) -> str:
    paths = list(dict.fromkeys(each.path for each in some))
    named = f": {first_few(paths, 10)}" if paths else ""
    return count(len(some), "delivery", "deliveries") + named


def _catch_up(db: Transaction, stage: Stage) -> History:
    history = deliveries.history(db, stage.unit)
    unrecorded = stage.deliveries_besides({each.delivery for each in history.received})
    for delivery in unrecorded:
        deliveries.record(db, stage.unit, delivery)
    history = deliveries.history(db, stage.unit) if unrecorded else history
    return history if ledger.newest(db, stage.unit) else replace(history, withdrawn=stage.withdrawn())


def _require_history(db: Transaction, step: Step[IngestionUnit], history: History) -> bool:
    """Whether a source of another name last filled these tables. Its deliveries must have come along."""
    others = {
        name: unit
        for name, unit in tables.last_writers(db).items()
        if name in step.unit.tables and unit != step.unit.name
    }
    for name, other in others.items():
        theirs = (each for each in deliveries.history(db, other).received if f"bronze.{each.table_name}" == name)
        if {each.checksum for each in theirs} - {each.checksum for each in history.received}:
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
