"""The tasks of a silver or gold DAG: `plan`, one for each model, and `release`."""

from dataclasses import replace
from datetime import date

from headwater.project.units import TransformUnit
from headwater.releases import ledger, states
from headwater.releases.intent import Intent
from headwater.releases.ledger import Release
from headwater.releases.lifecycle import Opening, Procedure, UnitKind, Work, open_release
from headwater.releases.planning import plan_from_inputs
from headwater.releases.shared_tasks import ROLLBACK_OF_TABLES, commit_tables, opening_for
from headwater.releases.step import Outcome, Step
from headwater.transform.model_builds import States, build_table, model_fingerprint
from headwater.warehouse.engine import Transaction


def start(db: Transaction, step: Step[TransformUnit], intent: Intent) -> Outcome:
    plan = plan_from_inputs(db, step.project, step.services, step.unit)
    opening = opening_for(db, step, intent, plan)
    if not isinstance(opening, Opening):
        return opening
    if not intent.rebuilds:
        reached = _reached_models(db, step, plan.inputs, plan.day)
        carried = [model.table for model in step.unit.models.values() if model.table not in reached]
        opening = replace(opening, tasks=list(reached.values()) if carried else None, carried=carried)
    return open_release(db, step, intent, opening)


def _reached_models(db: Transaction, step: Step[TransformUnit], inputs: States, day: date | None) -> dict[str, str]:
    """The table and task of each model whose code or inputs changed, and of all that read those."""
    unit = step.unit
    before = states.of_release(db, unit.name, ledger.newest_number(db, unit.name))
    visible = {name: state for name, state in before.items() if step.project.owners.get(name) == unit.name} | inputs
    reached: dict[str, str] = {}
    for task, model in unit.models.items():
        state = before.get(model.table)
        fingerprint = model_fingerprint(step.project, step.services, model.on(day), visible)
        if state is None or state.fingerprint != fingerprint or not reached.keys().isdisjoint(model.reads):
            reached[model.table] = task
    return reached


def build_model(db: Transaction, step: Step[TransformUnit], release: Release) -> Work:
    return build_table(db, step, release, step.unit.models[step.task])


KIND = UnitKind(
    plan_from_inputs, build=Procedure(start, commit_tables, build_model=build_model), rollback=ROLLBACK_OF_TABLES
)
