"""The ledger's record of what jobs have cost. It is apart from a task's work, since one that fails costs too."""

import logging

from headwater.errors import HeadwaterError
from headwater.project.units import Unit
from headwater.releases.step import Step

log = logging.getLogger(__name__)


def record(step: Step[Unit]) -> None:
    """It fails no task."""
    if not (costs := step.services.meter.take()):
        return
    try:
        with step.warehouse.transaction() as db:
            db.ledger.costs.record(step.run.id, costs)
    except HeadwaterError as error:
        log.warning("The cost of %d jobs was not recorded: %s", len(costs), error)
