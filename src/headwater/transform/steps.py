"""plan → a task for each model → release."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from headwater.errors import DataError
from headwater.project.columns import Columns
from headwater.project.models import Model
from headwater.project.queries import tables_read
from headwater.project.spec import digest
from headwater.project.units import TransformUnit
from headwater.releases import incidents, ledger, states
from headwater.releases.intent import Intent, Replay
from headwater.releases.ledger import Release
from headwater.releases.lifecycle import UNCHANGED, Opening, Procedure, UnitKind, open_release, starting
from headwater.releases.planning import plan_from_inputs, translation
from headwater.releases.shared_tasks import ROLLBACK_OF_TABLES, commit_tables, opening_for
from headwater.releases.step import Outcome, Step
from headwater.transform.building import InFull, InPart, InPlace
from headwater.transform.parts import find_parts
from headwater.warehouse import checks, tables
from headwater.warehouse.binding import bind_model
from headwater.warehouse.engine import Transaction
from headwater.warehouse.noise import noisy_columns
from headwater.warehouse.tables import TableState, Target

Inputs = dict[str, TableState]


@dataclass(frozen=True)
class Built:
    """The result of a model's task."""

    check_seconds: float


def model_fingerprint(model: Model, translated_by: str, visible: Mapping[str, TableState]) -> str:
    versions = {name: visible[name].version for name in sorted(model.reads) if name in visible}
    return digest(model.code_hash, translated_by, versions)


def start(step: Step[TransformUnit], intent: Intent) -> Outcome:
    with starting(step, intent) as db:
        plan = plan_from_inputs(db, step.project, step.services, step.unit)
        opening = opening_for(db, step, intent, plan)
        if not isinstance(opening, Opening):
            return opening
        if not intent.rebuilds:
            reached = _reached_models(db, step, plan.inputs)
            carried = [model.table for model in step.unit.models.values() if model.table not in reached]
            opening = replace(opening, tasks=list(reached.values()) if carried else None, carried=carried)
        return open_release(db, step, intent, opening)


def _reached_models(db: Transaction, step: Step[TransformUnit], inputs: Inputs) -> dict[str, str]:
    """The table and task of each model whose code or inputs changed, and of all that read those."""
    unit, translated_by = step.unit, translation(step.services, step.unit)
    before = states.of_release(db, unit.name, ledger.newest_number(db, unit.name))
    visible = {name: state for name, state in before.items() if step.project.owners.get(name) == unit.name} | inputs
    reached: dict[str, str] = {}
    for task, model in unit.models.items():
        state = before.get(model.table)
        is_current = state is not None and state.fingerprint == model_fingerprint(model, translated_by, visible)
        if not is_current or not reached.keys().isdisjoint(model.reads):
            reached[model.table] = task
    return reached


def build_model(step: Step[TransformUnit]) -> Outcome:
    model = step.unit.models[step.task]
    with step.writing() as (db, release):
        inputs, earlier = _tables_now_and_before(db, step, release)
        before = earlier.pop(model.table, None)
        if inputs.pop(model.table, None):  # from an earlier try
            states.undo(db, release, [model.table])
        fingerprint = model_fingerprint(model, translation(step.services, step.unit), inputs)
        if before and before.fingerprint == fingerprint and not release.intent.rebuilds:
            states.carry_over(db, release, [model.table])
            ledger.finish(db, release, step.task)
            return Outcome(UNCHANGED)

        step.needs_compute()
        build = _choose(step, db, release, fingerprint, before, inputs, earlier)
        build.run()
        started = time.perf_counter()
        rows_before = before.rows if before and not release.follows_rollback else 0
        verdict = checks.run_checks(db.records, build.check_queries(), rows_before)
        check_seconds = time.perf_counter() - started
        ledger.record_checks(db, release, model.table, verdict.outcomes)
        if not verdict.failures:
            has_doubles_to_compare = before and before.rows and "double" in build.target.columns.values()
            state = build.store(_noisy(model, build.target.columns, inputs, earlier) if has_doubles_to_compare else ())
            states.record(db, release.unit, state)
            warnings = verdict.warnings | _drift(model, before, state)
            incidents.update(db, release.unit, "check", warnings, scope=model.table)
            ledger.finish(db, release, step.task, Built(check_seconds))
            return Outcome("\n".join([state.summary() + build.extent, *warnings.values()]), is_warning=bool(warnings))
        build.keep_for_inspection()
    # Raised after the commit, which keeps the pending rows.
    raise DataError(verdict.explain(model.table))


def _tables_now_and_before(db: Transaction, step: Step[TransformUnit], release: Release) -> list[Inputs]:
    """The model's inputs and its own table, in this release and in the one before."""
    model = step.unit.models[step.task]
    owners = {name: step.project.owners[name] for name in (*model.reads, model.table)}
    pins, pins_before = ledger.pins_and_those_before(db, release)
    own, own_before = {release.unit: release.release}, {release.unit: release.release - 1}
    return states.at_each(db, [pins | own, pins_before | own_before], owners)


def _choose(
    step: Step[TransformUnit],
    db: Transaction,
    release: Release,
    fingerprint: str,
    before: TableState | None,
    inputs: Inputs,
    earlier: Inputs,
) -> InFull:
    model, intent = step.unit.models[step.task], release.intent
    types = {name: inputs[name].columns if name in inputs else step.project.declared[name] for name in model.reads}
    relations = {name: tables.relation_or_nothing(inputs.get(name), types[name]) for name in model.reads}
    # The same code, last built from other rows of the same stored tables.
    is_continued = (
        before is not None
        and before.fingerprint == model_fingerprint(model, translation(step.services, step.unit), earlier)
        and {name: each.stored_as for name, each in earlier.items()}
        == {name: each.stored_as for name, each in inputs.items()}
    )
    columns = before.columns if before and is_continued and not intent.rebuilds else bind_model(model, types)
    target = Target(model.table, release.release, columns, model.header.key, fingerprint, before)
    if not before or not before.has_shape(columns, model.header.key):
        return (InFull if db.enforces_keys else InPlace)(db, model, target, relations)

    incremental = model.header.incremental
    days = intent.days if isinstance(intent, Replay) and incremental and incremental.date else None
    if incremental and is_continued and (days or not intent.rebuilds):
        selected = {name: inputs[name] for name in tables_read(model.query) if name in inputs}
        changed = {name: (earlier[name], now) for name, now in selected.items() if earlier[name].version != now.version}
        if (parts := find_parts(db, model, before, changed, days)) is not None:
            return InPart(db, model, target, relations, before, selected, parts)
    return InFull(db, model, target, relations)


def _noisy(model: Model, columns: Columns, inputs: Inputs, earlier: Inputs) -> Collection[str]:
    """From the same inputs, a difference in the last digits is noise. From others, only a sum's can be."""
    versions, versions_before = ({name: each.version for name, each in some.items()} for some in (inputs, earlier))
    return columns if versions == versions_before else noisy_columns(model.query, columns)


def _drift(model: Model, before: TableState | None, after: TableState) -> dict[str, str]:
    """A full build from the same inputs is the proof of all the builds in part before it."""
    if not (model.header.incremental and before and before.fingerprint == after.fingerprint and after.is_changed):
        return {}
    place = model.origin.problem(("incremental",), "built again from the same inputs, its rows changed.")
    return {"incremental": f"{place} They are right now, but a row may depend on more than `incremental` says."}


KIND = UnitKind(
    plan_from_inputs, build=Procedure(start, commit_tables, any_other=build_model), rollback=ROLLBACK_OF_TABLES
)
