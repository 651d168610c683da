"""Checks and stores a table that another program has built: dbt or Dataform."""

from dataclasses import dataclass

from headwater.engines.interface import Filled
from headwater.errors import DataError
from headwater.ledger.records.releases import Release
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.privacy.messages import attach, joined
from headwater.project.declarations.dbt import Output
from headwater.project.models.checks import TableChecks, key_checks
from headwater.project.units import DbtUnit, ServingUnit
from headwater.releases import open_tables
from headwater.releases.personal import origins
from headwater.releases.plans.staleness import input_states
from headwater.releases.step import Step
from headwater.sql.query import whole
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
        message = joined("\n", [*(each.message for each in verdict.failures), where])
        attach(error := DataError(str(message)), message)
        raise error
    before = db.ledger.tables.one(unit.name, release.release - 1, table)
    target = Target(table, release.release, columns, key, release.fingerprint, before)
    state = store_difference(db.engine, target, built.rows, noisy=columns)  # only that program knows which are sums
    open_tables.record_built(db.ledger, step.project, unit, state, built_from)
    return state
