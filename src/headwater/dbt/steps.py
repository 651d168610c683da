"""plan → dbt_build, or else Cosmos's tasks and collect → release."""

from headwater.dbt import validation
from headwater.dbt.listings import is_current, tests_with_task
from headwater.dbt.program import program
from headwater.errors import DataError, UsageError, count
from headwater.ledger.intent import Intent
from headwater.ledger.records.releases import Release
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.privacy.marks import marks_of
from headwater.privacy.messages import own_words
from headwater.project.units import DbtUnit
from headwater.releases import open_tables
from headwater.releases.lifecycle import Opening, Procedure, UnitKind, open_release
from headwater.releases.personal import origins
from headwater.releases.plans.staleness import plan_from_inputs
from headwater.releases.shared_tasks import ROLLBACK_OF_TABLES, commit_tables, opening_for
from headwater.releases.step import Outcome, Step
from headwater.transform.outputs import BuiltOutput, read_output, store_output, views_have_moved

_TESTS = ("test", "unit_test")


def start(db: WarehouseTransaction, step: Step[DbtUnit], intent: Intent) -> Outcome:
    opening = opening_for(db.ledger, step, intent, plan_from_inputs(db.ledger, step.project, step.services, step.unit))
    return open_release(db, step, intent, opening) if isinstance(opening, Opening) else opening


def build(step: Step[DbtUnit]) -> Outcome:
    unit, services = step.unit, step.services
    if services.profile.kubernetes:  # the image of a Cloud Run job has no dbt, so there it runs on the worker
        step.needs_compute()
    with step.writing() as (db, release):
        may_be_personal = not marks_of(step.project).allow(origins.of_task(db.ledger, step.project, unit, step.task))
        command = ["build", *unit.dbt.selection, *(["--full-refresh"] if release.is_full_refresh else [])]

    with program(services.root, unit, services.profile_name, services.profile) as dbt:
        with step.warehouse.engine.left_free():
            nodes = dbt.nodes(*unit.dbt.selection)
            validation.require_watched(unit, validation.sources_read(nodes, dbt), services.profile.schema_prefix)
        tests = [each for each in nodes if each["resource_type"] in _TESTS]
        validation.require_own_schemas(step.project, unit, nodes, services.profile.schema_prefix)
        relations = {name: validation.relation_of_output(unit, name, nodes) for name in unit.dbt.outputs}
        done = tests_with_task(nodes) if step.listing else {}
        if step.listing:
            if not is_current(step.listing, nodes):
                raise UsageError(f"{unit.name} has other models or tests than its DAG. Run `headwater render`.")
            others = [f"--select=fqn:{'.'.join(each['fqn'])}" for each in tests if each["unique_id"] not in done]
            command = ["test", *others] if others else []
        with step.warehouse.ledger.reserved(unit.name):
            statuses = dbt.run(*command, is_quiet=may_be_personal) if command else {}
        # dbt is content with a selector that matches nothing.
        seen = statuses.keys() | done.keys()
        if skipped := [each["name"] for each in tests if each["unique_id"] not in seen]:
            raise DataError(f"dbt did not run the test {skipped[0]}, so nothing was released.")

    with step.writing() as (db, release):
        if moved := views_have_moved(db, step, release):
            return moved
        open_tables.undo(db, release)
        summaries = [_store(db, step, release, name, relation) for name, relation in relations.items()]
        outcomes = [
            (each["name"], "warned" if statuses.get(each["unique_id"]) == "warn" else "passed") for each in tests
        ]
        warnings = {name: own_words(f"dbt's test {name} warned.") for name, outcome in outcomes if outcome == "warned"}
        db.ledger.checks.record(release, "dbt", outcomes, replaces=step.was_tried)
        db.ledger.incidents.update(unit.name, "check", warnings, scope=unit.tables[0])
        db.ledger.tasks.finish(release, step.task)
    message = "; ".join([f"dbt passed {count(len(tests) - len(warnings), 'test', 'tests')}", *summaries])
    return Outcome("\n".join([message, *map(str, warnings.values())]), is_warning=bool(warnings))


def _store(db: WarehouseTransaction, step: Step[DbtUnit], release: Release, name: str, relation: str) -> str:
    unit = step.unit
    output, table = unit.dbt.outputs[name], f"{unit.dbt.layer}.{name}"
    rows = read_output(db.engine, relation, output, unit.origin, ("outputs", name))
    state = store_output(
        db, step, release, BuiltOutput(table, output, unit.origin.lines["outputs", name], rows, relation)
    )
    return f"{table}: {state.summary()}"


KIND = UnitKind(
    plan_from_inputs,
    build=Procedure(start, commit_tables, {"dbt_build": build, "collect": build}),
    rollback=ROLLBACK_OF_TABLES,
)
