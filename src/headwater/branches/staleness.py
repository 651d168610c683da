"""Finds the tables that a branch still reads as its profile has them, though its code would give other rows."""

from headwater.ingest import delivery_log
from headwater.ledger.ledger import Ledger
from headwater.project.loading import Project
from headwater.project.units import IngestionUnit, Unit
from headwater.releases.plans.staleness import has_new_declarations, plan_from_inputs
from headwater.stores.profile import Services


def left_behind(ledger: Ledger, project: Project, services: Services) -> list[str]:
    """Returns the DAGs that an edit reaches, and that were not selected, have failed or cannot run in a branch."""

    def is_stale(unit: Unit) -> bool:
        if not (newest := ledger.releases.newest_number(unit.name)):
            return False  # it has no rows that could be taken for the edit's
        if isinstance(unit, IngestionUnit):
            return has_new_declarations(ledger, unit, newest) or _has_seed_to_load(ledger, unit)
        return plan_from_inputs(ledger, project, services, unit).reason is not None

    return [
        each.name for each in project.with_downstream([each.name for each in project.units.values() if is_stale(each)])
    ]


def _has_seed_to_load(ledger: Ledger, unit: IngestionUnit) -> bool:
    if not unit.source.is_seed:
        return False
    is_edited = ledger.releases.newest_of_all()[unit.name].code_hash != unit.code_hash
    return is_edited or bool(delivery_log.as_released(ledger, unit.name).refusals())
