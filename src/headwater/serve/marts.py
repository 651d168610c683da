"""The tasks `sync_gold` and `build_marts`. A mart is a model like any other, which is released with its publication.

Both tasks write to the analytics engine inside a warehouse transaction, so a replaced try cannot write there either.
"""

from typing import Any

from headwater.errors import HeadwaterError, ProjectError, count
from headwater.ledger.records.releases import Release
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.project.declarations import dataform
from headwater.project.units import ServingUnit
from headwater.releases import open_tables
from headwater.releases.lifecycle import Work
from headwater.releases.shared_tasks import restore_tables
from headwater.releases.step import Outcome, Step
from headwater.serve import purging
from headwater.serve.analytics import copies
from headwater.serve.published_tables import published_tables
from headwater.serve.results import BuiltByDataform
from headwater.serve.stores import open_analytics
from headwater.tables.binding import publication_problems
from headwater.transform.model_builds import build_table
from headwater.transform.outputs import BuiltOutput, read_output, store_output


def sync_gold(step: Step[ServingUnit]) -> Outcome:
    if not step.services.profile.analytics:
        with step.writing() as (db, release):
            db.ledger.tasks.finish(release, step.task)
        return Outcome("the profile has no analytics engine to copy gold to", is_unchanged=True)
    step.needs_compute()
    analytics = open_analytics(step.services, step.unit.name, step.task)
    with step.writing() as (db, release), analytics.session():
        purging.before_writing(db.ledger, step.services, purging.AnalyticsCopy(step.services, step.project, step.unit))
        moved = copies.copy_gold(db, analytics, step.project, step.unit, release, in_full=release.intent.rebuilds)
        copies.drop_unread(db.ledger, analytics, step.project, building=step.unit.name)
        db.ledger.tasks.finish(release, step.task)
    return Outcome(f"copied {count(sum(moved.values()), 'row', 'rows')} of {count(len(moved), 'table', 'tables')}")


def build_marts(db: WarehouseTransaction, step: Step[ServingUnit], release: Release) -> Work:
    step.needs_compute()
    unit, lines, is_warning = step.unit, [], False
    if step.was_tried:
        open_tables.start_over(db, release, unit.tables)
    for table in unit.publication.dataform_marts:
        lines.append(f"{table}: {store_output(db, step, release, _from_dataform(db, step, release, table)).summary()}")
    for model in unit.models.values():
        work = build_table(db, step, release, model)
        if isinstance(work.outcome, HeadwaterError):
            return work
        lines += [] if work.outcome.is_unchanged else [f"{model.table}: {work.outcome.message}"]
        is_warning |= work.outcome.is_warning
    db.engine.rejection = None
    columns = {name: state.columns for name, state in published_tables(db.ledger, step.project, unit, release).items()}
    if problems := publication_problems(unit, columns):
        raise ProjectError(*problems)
    _copy_marts(db, step, release)
    heading = f"built and checked {len(lines)} of {count(len(unit.tables), 'mart', 'marts')}"
    return Work(Outcome("\n".join([heading, *lines]), is_warning=is_warning))


def restore_marts(db: WarehouseTransaction, step: Step[ServingUnit], release: Release) -> Work:
    """Takes the place of `build_marts` in a rollback."""
    step.needs_compute()
    if step.was_tried:
        open_tables.undo(db, release)
    restored = restore_tables(db, step, release)
    _copy_marts(db, step, release)
    return Work(Outcome(f"restored {count(len(restored), 'mart', 'marts')}"))


def _from_dataform(db: WarehouseTransaction, step: Step[ServingUnit], release: Release, table: str) -> BuiltOutput:
    unit, declared = step.unit, step.unit.publication.dataform_marts[table]
    source = db.ledger.tasks.result(release, dataform.TASK, BuiltByDataform).tables[table]
    place, profile = ("dataform", "outputs", table.partition(".")[2]), step.services.profile
    line = unit.origin.problem(place, "").line or 1
    if profile.gold_in_bigquery is profile.warehouse:
        return BuiltOutput(table, declared, line, read_output(db.engine, source, declared, unit.origin, place), source)
    bigquery: Any = open_analytics(step.services, unit.name, step.task)
    with bigquery.read_declared(source, declared.columns, f"{unit.path}:{line}") as rows:
        return BuiltOutput(table, declared, line, db.engine.scratch_with(declared.columns, rows), source)


def _copy_marts(db: WarehouseTransaction, step: Step[ServingUnit], release: Release) -> None:
    """An edit may have changed a mart's layout, and an earlier try may have copied other rows under this release."""
    if not step.services.profile.analytics:
        return
    last = db.ledger.releases.newest(release.unit)
    in_full = release.intent.rebuilds or step.was_tried or not last or last.code_hash != release.code_hash
    with (analytics := open_analytics(step.services, step.unit.name, step.task)).session():
        copies.copy_marts(db, analytics, step.unit, release, in_full=in_full)
