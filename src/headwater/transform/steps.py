"""plan → a task for each model → release."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace

from headwater import alerts, orders
from headwater.errors import DataError
from headwater.project.models import Model
from headwater.project.queries import tables_read
from headwater.project.spec import digest
from headwater.project.units import TransformUnit
from headwater.releasing import commit_tables, leave_to_release, plan_tables
from headwater.step import Outcome, Step
from headwater.transform.building import InFull, InPart, InPlace
from headwater.transform.parts import find_parts
from headwater.warehouse import checks, ledger, tables
from headwater.warehouse.binding import bind_model
from headwater.warehouse.engine import Transaction
from headwater.warehouse.ledger import Release
from headwater.warehouse.tables import TableState


def build_model(step: Step[TransformUnit]) -> Outcome:
    model = step.unit.models[step.task]
    with step.writing() as (db, release):
        if release.cause == "rollback":
            return leave_to_release(step, db, release)
        tables.undo(db, release, [model.table])
        inputs = _inputs(db, model, release)
        fingerprint = _fingerprint(model, inputs)
        before = tables.states(db, release.unit, release.release - 1).get(model.table)
        if before and before.fingerprint == fingerprint and not release.is_forced:
            tables.record(db, release, before.carried_to(release))
            ledger.finish(db, release, step.task, {})
            return Outcome("its inputs and code are unchanged")

        step.needs_compute()
        build = _choose(step, db, release, before, inputs)
        build.run()
        started = time.perf_counter()
        is_compared = any(each.row_count for each in model.checks) and not orders.follows_rollback(db, release)
        rows_before = before.rows if before and is_compared else 0
        verdict = checks.run_checks(db.records, model, build.check_queries(), rows_before)
        check_seconds = time.perf_counter() - started
        ledger.record_checks(db, release, model.table, verdict.outcomes)
        if not verdict.failures:
            state = build.store(fingerprint)
            warnings = verdict.warnings | _drift(model, before, state)
            alerts.update(db, release.unit, "check", warnings, scope=model.table)
            ledger.finish(db, release, step.task, {"check_seconds": check_seconds})
            return Outcome("\n".join([state.summary() + build.extent, *warnings.values()]), is_warning=bool(warnings))
        build.keep_for_inspection()
    # Raised after the commit, which keeps the pending rows.
    raise DataError(verdict.explain(model))


def _inputs(db: Transaction, model: Model, release: Release) -> dict[str, TableState]:
    visible = tables.pinned_states(db, ledger.pins(db, release) | {release.unit: release.release}, model.reads)
    return {name: visible[name] for name in sorted(model.reads) if name in visible}


def _fingerprint(model: Model, inputs: Mapping[str, TableState]) -> str:
    return digest(model.code_hash, {name: state.version for name, state in inputs.items()})


def _choose(
    step: Step[TransformUnit],
    db: Transaction,
    release: Release,
    before: TableState | None,
    inputs: dict[str, TableState],
) -> InFull:
    model = step.unit.models[step.task]
    types = step.project.declared | {name: state.columns for name, state in inputs.items()}
    relations = {name: tables.relation_or_nothing(inputs.get(name), types[name]) for name in model.reads}
    earlier = _inputs(db, model, replace(release, release=before.release)) if before else {}
    # The same code, last built from other rows of the same stored tables.
    is_continued = (
        before is not None
        and before.fingerprint == _fingerprint(model, earlier)
        and {name: each.stored_as for name, each in earlier.items()}
        == {name: each.stored_as for name, each in inputs.items()}
    )
    columns = before.columns if before and is_continued and not release.is_forced else bind_model(model, types)
    if not before or not before.has_shape(columns, model.header.key):
        return (InFull if db.enforces_keys else InPlace)(db, release, model, columns, relations)

    order = orders.order_of(db, release) if release.is_forced else None
    days = order.days if order and model.header.incremental and model.header.incremental.date else None
    if model.header.incremental and is_continued and (days or not release.is_forced):
        selected = {name: inputs[name] for name in tables_read(model.query) if name in inputs}
        changed = {name: (earlier[name], now) for name, now in selected.items() if earlier[name].version != now.version}
        if (parts := find_parts(db, model, before, changed, days)) is not None:
            return InPart(db, release, model, columns, relations, before, selected, parts)
    return InFull(db, release, model, columns, relations)


def _drift(model: Model, before: TableState | None, after: TableState) -> dict[str, str]:
    """A full build from the same inputs is the proof of all the builds in part before it."""
    if not (model.header.incremental and before and before.fingerprint == after.fingerprint and after.is_changed):
        return {}
    place = model.origin.problem(("incremental",), "built again from the same inputs, its rows changed.")
    return {"incremental": f"{place} They are right now, but a row may depend on more than `incremental` says."}


def action(task: str) -> Callable[[Step[TransformUnit]], Outcome]:
    return {"plan": plan_tables, "release": commit_tables}.get(task, build_model)
