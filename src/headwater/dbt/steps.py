"""plan → dbt_build, or else Cosmos's tasks and collect → release."""

from headwater.dbt.listings import is_current, is_table, parents_of, tests_with_task
from headwater.dbt.program import Node, Program, program
from headwater.errors import DataError, ProjectError, UsageError, count, suggest
from headwater.ledger.intent import Intent
from headwater.ledger.records.releases import Release
from headwater.ledger.schema import SCHEMAS
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.privacy.marks import marks_of
from headwater.privacy.messages import own_words
from headwater.project.declarations.dbt import LAYERS, SCHEMA_PREFIX
from headwater.project.loading import Project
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
    with step.writing() as (db, release):
        may_be_personal = not marks_of(step.project).allow(origins.of_task(db.ledger, step.project, unit, step.task))
        command = ["build", *unit.dbt.selection, *(["--full-refresh"] if release.is_full_refresh else [])]

    with program(services.root, unit, services.profile_name, services.profile) as dbt:
        with step.warehouse.engine.left_free():
            nodes = dbt.nodes(*unit.dbt.selection)
            _require_watched(unit, nodes, dbt)
        tests = [each for each in nodes if each["resource_type"] in _TESTS]
        _require_own_schemas(step.project, unit, nodes, services.profile.schema_prefix)
        relations = {name: _relation(unit, name, nodes) for name in unit.dbt.outputs}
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


def _require_watched(unit: DbtUnit, nodes: list[Node], dbt: Program) -> None:
    read = {parent for each in nodes for parent in parents_of(each) if parent.startswith("source.")}
    sources = [each for each in nodes if each["unique_id"] in read]
    if len(sources) < len(read):  # a selection can leave out the sources of its models
        sources = dbt.nodes("--resource-type=source")
    layers = {f"{dbt.profile.schema_prefix}{layer}".lower(): layer for layer in LAYERS}
    for source in (each for each in sources if each["unique_id"] in read and each["schema"].lower() in layers):
        table = f"{layers[source['schema'].lower()]}.{source['identifier'].lower()}"
        if table not in (*unit.inputs, *unit.tables):
            fix = "Name it in a source in the dbt project's own files, and do not leave that out of `sources`."
            fix += f' Write its schema as "{SCHEMA_PREFIX}{table.partition(".")[0]}".' * bool(dbt.profile.schema_prefix)
            raise ProjectError(unit.origin.problem(("sources",), f"dbt reads {table}, which would wake nothing. {fix}"))


def _require_own_schemas(project: Project, unit: DbtUnit, nodes: list[Node], prefix: str) -> None:
    """Many dbt projects have a schema `marts`, which they can share with Headwater's marts."""
    for each in filter(is_table, nodes):
        schema = next((name for name in SCHEMAS if f"{prefix}{name}".lower() == each["schema"].lower()), None)
        if schema and (schema != "marts" or f"marts.{each['alias'].lower()}" in project.claims):
            message = (
                f"dbt would build {each['name']} in {each['schema']}, which is Headwater's. Choose another schema."
            )
            raise ProjectError(unit.origin.problem(("project",), message))


def _relation(unit: DbtUnit, name: str, nodes: list[Node]) -> str:
    wanted = unit.dbt.outputs[name].model or name
    built = list(filter(is_table, nodes))
    found = [each for each in built if wanted in (each["name"], each["alias"])]
    if len(found) != 1:
        hint = " Give the alias of one." if found else suggest(wanted, (each["name"] for each in built))
        raise ProjectError(
            unit.origin.problem(("outputs", name), f"dbt builds {len(found)} models '{wanted}' here.{hint}")
        )
    return ".".join(filter(None, (found[0][part] for part in ("database", "schema", "alias"))))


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
