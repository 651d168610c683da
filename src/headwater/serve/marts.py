"""The tasks `sync_gold` and `build_marts`.

Both write to the analytics engine inside a warehouse transaction, so a replaced try cannot write there either.
"""

from headwater import alerts, orders
from headwater.errors import DataError, ProjectError, count
from headwater.project.units import ServingUnit
from headwater.serve import replica
from headwater.serve.analytics import Shape
from headwater.serve.opening import open_analytics
from headwater.step import Outcome, Step
from headwater.warehouse import checks, ledger, tables
from headwater.warehouse.binding import bind_model, publication_problems
from headwater.warehouse.query import Query, whole


def sync_gold(step: Step[ServingUnit]) -> Outcome:
    step.needs_compute()
    analytics = open_analytics(step.services, step.unit.name, step.task)
    with step.writing() as (db, release), analytics.session():
        moved = replica.sync(db, analytics, release, step.unit.inputs, in_full=release.is_forced)
        ledger.finish(db, release, step.task, {"moved": moved})
    return Outcome(f"copied {count(sum(moved.values()), 'row', 'rows')} of {count(len(moved), 'table', 'tables')}")


def build_marts(step: Step[ServingUnit]) -> Outcome:
    step.needs_compute()
    analytics = open_analytics(step.services, step.unit.name, step.task)
    with step.writing() as (db, release), analytics.session():
        # Another domain's DAG may have moved a table that both read to its own pins.
        replica.sync(db, analytics, release, step.unit.inputs, in_full=False)
        pinned = tables.pinned_states(db, ledger.pins(db, release))
        visible = {name: whole(name, pinned[name].columns) for name in step.unit.inputs}
        columns = {name: each.columns for name, each in visible.items()}
        last = ledger.newest(db, release.unit)
        counted = ledger.results(db, last)["build_marts"].get("row_counts", {}) if last else {}
        if any(counted.values()) and orders.follows_rollback(db, release):
            counted = {}
        built, verdicts = {}, {}
        for model in step.unit.models.values():
            inputs = {name: visible[name] for name in model.reads}
            columns[model.table] = own = bind_model(model, columns)
            built[model.table] = Shape(own, model.header.key)
            analytics.build(model.table, built[model.table], Query(model.query, inputs, model.origin.path))
            rows_before = counted.get(model.table) or 0
            visible[model.table] = whole(tables.pending_name(model.table), own)
            queries = checks.check_queries(model, visible[model.table], inputs)
            verdict = checks.run_checks(analytics.records, model, queries, rows_before)
            if verdict.failures:
                raise DataError(verdict.explain(model))
            ledger.record_checks(db, release, model.table, verdict.outcomes)
            verdicts[model.table] = verdict
            alerts.update(db, release.unit, "check", verdict.warnings, scope=model.table)
        if problems := publication_problems(step.unit, columns):
            raise ProjectError(*problems)
        analytics.promote(built)
        row_counts = {table: each.row_count for table, each in verdicts.items()}
        ledger.finish(db, release, step.task, {"columns": columns, "row_counts": row_counts})
    warnings = [text for each in verdicts.values() for text in each.warnings.values()]
    message = f"built and checked {count(len(built), 'mart', 'marts')}"
    return Outcome("\n".join([message, *warnings]), is_warning=bool(warnings))
