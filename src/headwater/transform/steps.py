"""plan → a task for each model → release."""

from collections.abc import Callable

from headwater import alerts
from headwater.errors import DataError
from headwater.project.spec import digest
from headwater.project.units import TransformUnit
from headwater.releasing import commit_tables, leave_to_release, plan_release
from headwater.step import Outcome, Step
from headwater.warehouse import checks, ledger, tables
from headwater.warehouse.binding import bind_model
from headwater.warehouse.query import Query


def plan(step: Step[TransformUnit]) -> Outcome:
    with step.transaction() as db:
        return plan_release(step, db)


def build_model(step: Step[TransformUnit]) -> Outcome:
    model = step.unit.models[step.task]
    with step.writing() as (db, release):
        if release.cause == "rollback":
            return leave_to_release(step, db, release)
        tables.undo(db, release, [model.table])
        visible = tables.pinned_states(db, ledger.pins(db, release) | {release.unit: release.release})
        inputs = {name: visible[name] for name in sorted(model.reads) if name in visible}
        fingerprint = digest(model.code_hash, {name: state.version for name, state in inputs.items()})

        before = tables.states(db, release.unit, release.release - 1).get(model.table)
        if before and before.fingerprint == fingerprint and not release.is_forced:
            tables.record(db, release, before.carried_to(release))
            ledger.finish(db, release, step.task, {})
            return Outcome("its inputs and code are unchanged")

        step.needs_compute()
        types = step.project.declared | {name: state.columns for name, state in inputs.items()}
        relations = {name: tables.relation_or_nothing(inputs.get(name), types[name]) for name in model.reads}
        columns = bind_model(model, types)
        pending = tables.pending_name(model.table)
        db.create_table(pending, columns)
        db.insert_query(pending, Query(model.query, relations, model.origin.path))

        verdict = checks.run_checks(db.records, model, columns, relations, before.rows if before else 0)
        ledger.record_checks(db, release, model.table, verdict.outcomes)
        if not verdict.failures:
            state = tables.store_difference(db, release, model.table, columns, model.header.key, fingerprint)
            alerts.update(db, release.unit, "check", verdict.warnings, scope=model.table)
            ledger.finish(db, release, step.task, {})
            return Outcome("\n".join([state.summary(), *verdict.warnings.values()]), is_warning=bool(verdict.warnings))
    # Raised after the commit, which keeps the pending rows for inspection.
    raise DataError(verdict.explain(model))


def action(task: str) -> Callable[[Step[TransformUnit]], Outcome]:
    return {"plan": plan, "release": commit_tables}.get(task, build_model)
