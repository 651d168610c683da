"""The tasks of a silver or gold DAG: `plan`, one for each model, and `release`."""

from collections.abc import Collection
from dataclasses import replace
from datetime import date

from headwater.ledger.intent import Intent
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.project.units import TransformUnit
from headwater.releases.lifecycle import Opening, Procedure, UnitKind, Work, open_release
from headwater.releases.plans.staleness import plan_from_inputs
from headwater.releases.shared_tasks import ROLLBACK_OF_TABLES, commit_tables, opening_for
from headwater.releases.step import Outcome, Step
from headwater.transform.model_builds import States, build_table, model_fingerprint


def start(db: WarehouseTransaction, step: Step[TransformUnit], intent: Intent) -> Outcome:
    plan = plan_from_inputs(db.ledger, step.project, step.services, step.unit)
    opening = opening_for(db.ledger, step, intent, plan)
    if not isinstance(opening, Opening):
        return opening
    if not intent.rebuilds:
        reached = _reached_models(db.ledger, step, plan.inputs, plan.day, intent.selected)
        carried = [model.table for model in step.unit.models.values() if model.table not in reached]
        opening = replace(opening, tasks=list(reached.values()) if carried else None, carried=carried)
    return open_release(db, step, intent, opening)


def _reached_models(
    ledger: Ledger, step: Step[TransformUnit], inputs: States, day: date | None, selected: Collection[str]
) -> dict[str, str]:
    """Returns the table and task of each model that is selected or stale, and of all that read those."""
    unit = step.unit
    before = ledger.tables.of_release(unit.name, ledger.releases.newest_number(unit.name))
    visible = {name: state for name, state in before.items() if step.project.owners.get(name) == unit.name} | inputs
    reached: dict[str, str] = {}
    for task, model in unit.models.items():
        state = before.get(model.table)
        fingerprint = model_fingerprint(step.project, step.services, model.on(day), visible)
        is_stale = state is None or state.fingerprint != fingerprint
        if is_stale or model.table in selected or not reached.keys().isdisjoint(model.reads):
            reached[model.table] = task
    return reached


def build_model(db: WarehouseTransaction, step: Step[TransformUnit], release: Release) -> Work:
    return build_table(db, step, release, step.unit.models[step.task])


KIND = UnitKind(
    plan_from_inputs, build=Procedure(start, commit_tables, build_model=build_model), rollback=ROLLBACK_OF_TABLES
)
