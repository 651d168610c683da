"""The tasks `sync_gold` and `build_marts`.

Both write to the analytics engine inside a warehouse transaction, so a replaced try cannot write there either.
"""

from collections.abc import Iterator
from typing import Any

from headwater.errors import DataError, ProjectError, count
from headwater.privacy.origins import decoded
from headwater.project import dataform
from headwater.project.checks import TableChecks, key_checks
from headwater.project.columns import Columns
from headwater.project.models import Model
from headwater.project.units import ServingUnit
from headwater.releases import doubts, failing_rows, incidents, ledger, origins, ownership, planning
from headwater.releases.ledger import Release
from headwater.releases.step import Outcome, Step
from headwater.serve import purging, replica
from headwater.serve.analytics import Analytics, Shape
from headwater.serve.opening import open_analytics
from headwater.serve.results import BuiltByDataform, BuiltMarts, marts_of
from headwater.warehouse import checks, tables
from headwater.warehouse.binding import bind_model, publication_problems
from headwater.warehouse.checks import Earlier, Past, Verdict
from headwater.warehouse.embedded import hash_rows
from headwater.warehouse.engine import Transaction, as_arrow
from headwater.warehouse.query import Query, rows_of, whole
from headwater.warehouse.result_origins import TableOrigins


def sync_gold(step: Step[ServingUnit]) -> Outcome:
    step.needs_compute()
    analytics = open_analytics(step.services, step.unit.name, step.task)
    with step.writing() as (db, release), analytics.session():
        purging.before_writing(db, step.services, purging.Marts(step.services, step.project, step.unit))
        moved = replica.sync(db, analytics, step.project, step.unit, release, in_full=release.intent.rebuilds)
        replica.drop_unread(db, analytics, step.project, building=step.unit.name)
        ledger.finish(db, release, step.task)
    return Outcome(f"copied {count(sum(moved.values()), 'row', 'rows')} of {count(len(moved), 'table', 'tables')}")


def build_marts(step: Step[ServingUnit]) -> Outcome:
    step.needs_compute()
    unit, analytics = step.unit, open_analytics(step.services, step.unit.name, step.task)
    with step.writing() as (db, release), analytics.session():
        # Another domain's DAG may have moved a table that both read to its own pins.
        replica.sync(db, analytics, step.project, unit, release, in_full=False)
        copies = analytics.versions()
        inputs = planning.input_states(db, step.project, unit, ledger.pins(db, release))
        columns = {name: state.columns for name, state in inputs.items()}
        verdicts, known = [], origins.of_inputs(step.project, inputs, inputs)
        for found in _built_in_turn(db, analytics, step, release, columns, known):
            verdict, failure = doubts.settle(db, step, release, found)
            if failure:
                ledger.leave_unfinished(db, release, step.task, failing_rows.note_of(verdict))
                break
            incidents.update(db, unit.name, "check", verdict.warnings, scope=verdict.table)
            verdicts.append(verdict)
            known = verdict.origins
        else:
            require_versions(analytics, {name: copies[name] for name in unit.inputs})
            return _promote(db, analytics, step, release, columns, verdicts, known)
    raise failure  # after the commit, which keeps what the checks found


def _built_in_turn(
    db: Transaction,
    analytics: Analytics,
    step: Step[ServingUnit],
    release: Release,
    columns: dict[str, Columns],
    known: TableOrigins,
) -> Iterator[Verdict]:
    """Adds each mart's columns to the others."""
    last = marts_of(db, ledger.newest(db, release.unit)).origins
    for table, output in step.unit.publication.dataform_marts.items():
        columns[table] = dict(output.columns)
        source = ledger.result(db, release, dataform.TASK, BuiltByDataform).tables[table]
        known = known.with_table(table, known.from_everything(step.unit.inputs))
        yield _take(analytics, step.unit, table, source, known)
    for model in (each.on(release.day) for each in step.unit.models.values()):
        columns[model.table] = bind_model(model, columns)
        own = origins.of_model(model, columns[model.table], columns, known, decoded(last.get(model.table)))
        known = known.with_table(model.table, own)
        yield _build(analytics, model, columns, _earlier_counts(db, step, release, model), known)


def _take(analytics: Any, unit: ServingUnit, table: str, source: str, known: TableOrigins) -> Verdict:
    """An output of Dataform, which runs only on BigQuery, into its pending twin."""
    output = unit.publication.dataform_marts[table]
    line = unit.origin.problem(("dataform", "outputs", table.partition(".")[2]), "").line or 1
    analytics.take(table, Shape(output.columns, output.key), source, f"{unit.path}:{line}")
    own = TableChecks(table, unit.path, key_checks(table, output.key, unit.path, line), output.key)
    queries = checks.check_queries(own, whole(tables.pending_name(table), output.columns), {})
    return checks.run_checks(analytics.records, own, queries, Past(), known)


def _promote(
    db: Transaction,
    analytics: Analytics,
    step: Step[ServingUnit],
    release: Release,
    columns: dict[str, Columns],
    verdicts: list[Verdict],
    known: TableOrigins,
) -> Outcome:
    if problems := publication_problems(step.unit, columns):
        raise ProjectError(*problems)
    layouts = {model.table: model.header.bigquery for model in step.unit.models.values()}
    shapes = {name: Shape(columns[name], step.project.key_of(name), layouts.get(name)) for name in step.unit.tables}
    analytics.promote(shapes, dict.fromkeys(shapes, release.release_id))
    _drop_deleted(db, analytics, step)
    row_counts = {each.table: each.row_count for each in verdicts}
    recorded = {name: each.encoded() for name, each in known.tables.items()}
    ledger.finish(db, release, step.task, BuiltMarts(columns, row_counts, are_noted=True, origins=recorded))
    news = [str(finding.message) for each in verdicts for finding in each.having("accepted", "warned")]
    message = f"built and checked {count(len(shapes), 'mart', 'marts')}"
    return Outcome("\n".join([message, *news]), is_warning=any(each.warnings for each in verdicts))


def require_versions(analytics: Analytics, expected: dict[str, str]) -> None:
    """After reading these tables: they are still from those releases."""
    noted = analytics.versions() if expected else {}
    for table, release_id in expected.items():
        if noted.get(table) != release_id:
            raise DataError(
                f"{table} in {analytics.location} is not what this run built. Nothing was published. Rerun the DAG."
            )


def _build(
    analytics: Analytics, model: Model, columns: dict[str, Columns], earlier: list[Earlier], known: TableOrigins
) -> Verdict:
    """Into its pending twin, which is also where it reads the other marts."""

    def place_of(table: str) -> str:
        return tables.pending_name(table) if table.startswith("marts.") else table

    inputs = {name: whole(place_of(name), columns[name]) for name in model.reads}
    shape = Shape(columns[model.table], model.header.key, model.header.bigquery)
    analytics.build(model.table, shape, Query(model.query, inputs, model.origin.path))
    built = whole(place_of(model.table), shape.columns)
    past = Past(earlier, lambda: hash_rows(as_arrow(analytics.records(rows_of(built)), shape.columns), shape.columns))
    return checks.run_checks(
        analytics.records, model.table_checks, checks.check_queries(model.table_checks, built, inputs), past, known
    )


def _earlier_counts(db: Transaction, step: Step[ServingUnit], release: Release, model: Model) -> list[Earlier]:
    if not any(check.row_count for check in model.declared_checks):
        return []
    releases = doubts.releases_to_compare(db, step, release, model.table)
    return [Earlier(marts_of(db, each).row_counts.get(model.table) or 0) for each in releases]


def _drop_deleted(db: Transaction, analytics: Analytics, step: Step[ServingUnit]) -> None:
    owned = ownership.owned_by(db, step.unit.name)
    deleted = [name for name in owned if name.startswith("marts.") and name not in step.project.claims]
    for name in deleted:
        analytics.drop(name)
    ownership.give_up(db, deleted)
