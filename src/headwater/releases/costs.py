"""The ledger's record of what jobs have cost. It is apart from a task's work, since one that fails costs too."""

import logging
from dataclasses import asdict
from uuid import uuid4

from headwater import clock
from headwater.errors import HeadwaterError
from headwater.project.units import Unit
from headwater.releases.step import Step
from headwater.warehouse.engine import insert_rows

log = logging.getLogger(__name__)


def record(step: Step[Unit]) -> None:
    """It fails no task."""
    if not (costs := step.services.meter.take()):
        return
    rows = [asdict(each) | {"cost_id": uuid4().hex, "run_id": step.run.id, "ended_at": clock.now()} for each in costs]
    try:
        with step.warehouse.transaction() as db:
            insert_rows(db, "ledger.costs", rows)
    except HeadwaterError as error:
        log.warning("The cost of %d jobs was not recorded: %s", len(rows), error)
