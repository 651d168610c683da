"""fetch → load → validate → release, with a branch to notify."""

from headwater.ingest.planning import plan
from headwater.ingest.reporting import notify, validate
from headwater.ingest.starting import fetch, start_rollback
from headwater.project.units import IngestionUnit
from headwater.releases.lifecycle import Procedure, UnitKind
from headwater.releases.shared_tasks import commit_rollback, release_tables
from headwater.releases.step import Outcome, Step


def load(step: Step[IngestionUnit]) -> Outcome:
    step.needs_compute()
    from headwater.ingest import loading  # an idle fetch should not wait for Arrow to load

    return loading.load(step)


def release(step: Step[IngestionUnit]) -> Outcome:
    with step.writing() as (db, release):
        db.ledger.loads.commit(release)
        return release_tables(db, step, release)


KIND = UnitKind(
    plan,
    build=Procedure(fetch, release, {"load": load, "validate": validate, "notify": notify}),
    rollback=Procedure(start_rollback, commit_rollback),
)
