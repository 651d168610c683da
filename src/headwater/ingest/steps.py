"""fetch → load → validate → release, with a branch to notify."""

from headwater.ingest.fetch_task import fetch, start_rollback
from headwater.ingest.staleness import plan
from headwater.ingest.validate_task import notify, validate
from headwater.project.units import IngestionUnit
from headwater.releases.lifecycle import Procedure, UnitKind
from headwater.releases.shared_tasks import commit_rollback, release_tables
from headwater.releases.step import Outcome, Step


def load(step: Step[IngestionUnit]) -> Outcome:
    step.needs_compute()
    from headwater.ingest import load_task

    return load_task.load(step)


def release(step: Step[IngestionUnit]) -> Outcome:
    with step.writing() as (db, release):
        db.ledger.loads.commit(release)
        return release_tables(db, step, release)


KIND = UnitKind(
    plan,
    build=Procedure(fetch, release, {"load": load, "validate": validate, "notify": notify}),
    rollback=Procedure(start_rollback, commit_rollback),
)
