"""Opens a profile's ledger for a command that is no task."""

from collections.abc import Iterator
from contextlib import contextmanager

from headwater.migrations.upgrading import prepare
from headwater.project.loading import Project
from headwater.releases import actions, stage_claim
from headwater.services.profile import Services
from headwater.warehouse.engine import LOCK_WAIT_SECONDS, Transaction
from headwater.warehouse.opening import open_warehouse


@contextmanager
def open_ledger(project: Project, services: Services, wait_seconds: float = LOCK_WAIT_SECONDS) -> Iterator[Transaction]:
    with open_warehouse(services, wait_seconds).transaction() as db:
        prepare(db, project, services)
        yield db


@contextmanager
def open_current_ledger(
    project: Project, services: Services, wait_seconds: float = LOCK_WAIT_SECONDS
) -> Iterator[Transaction]:
    """With every hold that the stage knows, as the next run would find it."""
    with open_ledger(project, services, wait_seconds) as db:
        stage_claim.verify(db, services)
        actions.catch_up(db, project, services)
        yield db
