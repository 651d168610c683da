"""Brings the ledger in line with the project as a whole, which no run of a single DAG does."""

import logging

from headwater.errors import HeadwaterError
from headwater.ledger.intent import MayRelease
from headwater.ledger.warehouse import Warehouse
from headwater.project.loading import Project
from headwater.releases import ownership
from headwater.releases.code.edits import Edits, is_shared
from headwater.stores.profile import Services

log = logging.getLogger(__name__)


def follow_project(
    project: Project, services: Services, warehouse: Warehouse, may_release: MayRelease, *, has_released_code: bool
) -> list[str]:
    """Retires the DAGs that have left the project, if this run may, and notes where the released code is from.

    Returns the views that it dropped. It fails no run: what it could not do stays in `headwater status`.
    """
    try:
        with warehouse.transaction() as db:
            edits = Edits(db.ledger, project, services, may_release)
            is_retiring = is_shared(services) and any(edits.allows(each.unit) for each in edits.deletions())
            dropped = ownership.retire_departed(db, project, edits.allows)
            if is_shared(services):  # asked anew, since the retired units have changed
                Edits(db.ledger, project, services, may_release).adopt(
                    has_released_code=has_released_code or is_retiring
                )
    except HeadwaterError as error:
        log.warning("The views of DAGs that have left the project were not dropped: %s", error)
        return []
    for name in dropped:
        log.info("Dropped the view %s, which has left the project.", name)
    return dropped
