"""A run is not to pass for green while its DAG needs attention, though it had nothing to do or did all it could."""

from dataclasses import replace

from headwater.ledger.warehouse import WarehouseTransaction
from headwater.project.units import IngestionUnit, Unit
from headwater.releases.step import Outcome, Step
from headwater.reports.inbox import inbox_news
from headwater.reports.status import is_held, status_of


def with_attention(step: Step[Unit], outcome: Outcome) -> Outcome:
    """Adds why the DAG needs attention, if this is a task that ends its run or a source's `notify`."""
    unit = step.unit
    if step.task == unit.last_task or (step.task == unit.first_task and outcome.is_skipped):
        with step.warehouse.transaction() as db:
            may_need_it = (
                step.task == unit.first_task or is_held(db.ledger, unit) or bool(db.ledger.erasures.every_one())
            )
            return replace(outcome, attention=reason_for_attention(db, step) if may_need_it else None)
    if not isinstance(unit, IngestionUnit) or step.task not in ("validate", "notify"):
        return outcome
    if outcome.has_refusals:
        return replace(outcome, attention=outcome.message)
    with step.warehouse.transaction() as db:
        news = inbox_news(db, step.project, step.services, unit)
    if not (standing := [*news.doubts, *news.refusals, *news.mistyped_folders, *news.outdated, *news.unerased]):
        return outcome
    return replace(outcome, skips=()) if step.task == "validate" else replace(outcome, attention="\n".join(standing))


def reason_for_attention(db: WarehouseTransaction, step: Step[Unit]) -> str | None:
    status = status_of(db, step.project, step.services, step.unit, is_offline=step.run.is_offline)
    reasons = "\n".join(status.reasons)
    return f"{step.unit.name} ({status.state}): {reasons}" if status.needs_attention else None
