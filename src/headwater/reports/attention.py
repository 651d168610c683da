"""A run is not to pass for green while its DAG needs attention, though it had nothing to do or did all it could."""

from dataclasses import replace

from headwater.project.units import IngestionUnit, Unit
from headwater.releases.step import Outcome, Step
from headwater.reports.inbox import inbox_news
from headwater.reports.status import status_of


def with_attention(step: Step[Unit], outcome: Outcome) -> Outcome:
    """Only a task that nothing waits for can say so: a first one that skips the rest, or a source's `notify`."""
    unit, project, services = step.unit, step.project, step.services
    if step.run.is_dry_run:
        return outcome
    if step.task == unit.first_task and outcome.is_skipped:
        with step.warehouse.transaction() as db:
            status = status_of(db, project, services, unit, is_offline=step.run.is_offline)
        reasons = "\n".join(status.reasons)
        return replace(
            outcome, attention=f"{unit.name} ({status.state}): {reasons}" if status.needs_attention else None
        )
    if not isinstance(unit, IngestionUnit) or step.task not in ("validate", "notify"):
        return outcome
    if outcome.has_refusals:
        return replace(outcome, attention=outcome.message)
    with step.warehouse.transaction() as db:
        news = inbox_news(db, project, services, unit)
    if not (standing := [*news.doubts, *news.refusals]):
        return outcome
    return replace(outcome, skips=()) if step.task == "validate" else replace(outcome, attention="\n".join(standing))
