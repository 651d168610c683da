"""Finds out whether a run's first task would refuse what its trigger form asks for, before there is a run."""

from headwater.errors import ActionError, UsageError
from headwater.ingest import accepted_rows, delivery_log, doubts
from headwater.ingest.fetch_task import delivery_to_withdraw
from headwater.ledger.intent import Accept, Build, Intent, Rollback, Run, Withdraw
from headwater.project.loading import Project
from headwater.project.units import IngestionUnit
from headwater.releases.resolving import resolve
from headwater.running.ledger_access import open_current_ledger
from headwater.running.runner import make_step
from headwater.stores.profile import Services

_WAIT_SECONDS = 3
"""For an embedded warehouse that a task has open."""


def require_sense(project: Project, services: Services, dag: str, asked: Intent) -> None:
    """Raises ActionError if the form makes no sense. Any other error means that this cannot be told now."""
    unit, run = project.unit(dag), Run("form", "manual", asked, is_dry_run=True)
    if isinstance(asked, Build):
        try:
            if asked.models:
                make_step(project, services, dag, unit.first_task, run)
        except UsageError as error:
            raise ActionError(str(error)) from error
        return
    with open_current_ledger(project, services, _WAIT_SECONDS) as db:
        resolve(db.ledger, unit, run)
        if isinstance(asked, Rollback):
            db.ledger.releases.require_kept(dag, asked.to_release)
        elif isinstance(asked, Withdraw):
            delivery_to_withdraw(db.ledger, dag, asked)
        elif isinstance(asked, Accept) and isinstance(unit, IngestionUnit):
            if asked.doubt and asked.delivery is None:
                accepted_rows.find(db, project, unit, asked.doubt)
            else:
                doubts.accept(db, delivery_log.as_released(db.ledger, dag), unit, asked)  # which records nothing
