"""Checks and stores a table that another program has built: dbt or Dataform."""

from dataclasses import dataclass

from sqlglot import exp

from headwater.engines.interface import Filled, Transaction, quote_all
from headwater.errors import DataError, ProjectError, suggest
from headwater.ledger.records.releases import Release
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.privacy.messages import data_error, joined
from headwater.project.declarations.dbt import Output
from headwater.project.models.checks import TableChecks, key_checks
from headwater.project.spec import Location, Origin
from headwater.project.units import DbtUnit, ServingUnit
from headwater.releases import applying, open_tables
from headwater.releases.personal import origins
from headwater.releases.plans.staleness import input_states
from headwater.releases.step import Outcome, Step
from headwater.sql.queries import DIALECT
from headwater.sql.query import Query, rows_of, whole
from headwater.tables import checks
from headwater.tables.storing import store_difference
from headwater.tables.versions import TableState, Target


@dataclass(frozen=True)
class BuiltOutput:
    table: str
    declared: Output
    line: int
    """The line of the unit's file that declares it."""
    rows: Filled
    built_in: str
    """The other program's own table, in which a user can look at the rows."""


def views_have_moved(db: WarehouseTransaction, step: Step[DbtUnit | ServingUnit], release: Release) -> Outcome | None:
    """The other program reads the live views. If those are as pinned now, they were so all along.

    That is because a version of a table never returns.
    """
    project, unit = step.project, step.unit
    owners = {project.owners[name] for name in unit.inputs}
    is_half_released = any(
        applying.was_applied(db, each) for each in map(db.ledger.releases.uncommitted, owners) if each
    )
    pinned, live = (
        {name: state.version for name, state in input_states(db.ledger, project, unit, pins).items()}
        for pins in (db.ledger.pins.of(release), db.ledger.releases.newest_numbers(owners))
    )
    if pinned == live and not is_half_released:
        return None
    program = "dbt" if isinstance(unit, DbtUnit) else "Dataform"
    message = f"an input changed while {program} ran. Nothing is released, and the next run starts over"
    return Outcome(message, is_skipped=True)


def read_output(db: Transaction, built_in: str, declared: Output, origin: Origin, place: Location) -> Filled:
    """Copies the declared columns of a table that the other program has built in the warehouse."""
    if not (outside := db.outside_table(built_in)):
        raise ProjectError(origin.problem(place, f"it was built as {built_in}, which is not in the warehouse."))
    columns = {}
    for name in declared.columns:
        if not (found := outside.find(name)):
            message = f"{built_in} has no column '{name}'.{suggest(name, outside.columns)}"
            raise ProjectError(origin.problem((*place, "columns", name), message))
        columns[name] = found
    own = outside.rows(columns)
    rows = db.scratch_from(declared.columns, rows_of(own))
    if cast := quote_all(name for name, kind in declared.columns.items() if not columns[name].fits(kind)):
        altered = exp.except_(*(f"select {cast} from outside.{each}" for each in ("own", "copy")), dialect=DIALECT)
        inputs = {"outside.own": own, "outside.copy": whole(rows.table, declared.columns)}
        if db.records(Query(exp.select("count(*) as n").from_(altered.subquery("a")), inputs))[0]["n"]:
            problem = origin.problem(place, f"{built_in} has values that these types would alter. Declare its own.")
            raise DataError(str(problem))
    return rows


def store_output(
    db: WarehouseTransaction, step: Step[DbtUnit | ServingUnit], release: Release, built: BuiltOutput
) -> TableState:
    unit, table, columns, key = step.unit, built.table, built.declared.columns, built.declared.key
    own = TableChecks(table, unit.path, key_checks(table, key, unit.path, built.line), key)
    queries = checks.check_queries(own, whole(built.rows.table, columns), {})
    pinned = input_states(db.ledger, step.project, unit, db.ledger.pins.of(release))
    inputs = origins.of_inputs(step.project, unit.inputs, pinned)
    built_from = inputs.from_everything(unit.inputs)
    verdict = checks.run_checks(db.engine.records, own, queries, checks.Past(), inputs.with_table(table, built_from))
    if verdict.failures:
        where = f"Readers still see the last release. The rows are in {built.built_in}."
        raise data_error(joined("\n", [*(each.message for each in verdict.failures), where]))
    before = db.ledger.tables.one(unit.name, release.release - 1, table)
    target = Target(table, release.release, columns, key, release.fingerprint, before)
    state = store_difference(db.engine, target, built.rows, noisy=columns)  # only that program knows which are sums
    open_tables.record_built(db.ledger, step.project, unit, state, built_from)
    return state
