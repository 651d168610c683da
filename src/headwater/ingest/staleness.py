"""Whether a source's tables are behind what has been fetched. Only a fetch can tell whether there is more."""

from headwater.errors import count
from headwater.ingest.stage import lost_deliveries
from headwater.ledger.ledger import Ledger
from headwater.project.loading import Project
from headwater.project.units import IngestionUnit
from headwater.releases.personal import erasures
from headwater.releases.plans import extents
from headwater.releases.plans.staleness import Plan, has_all_it_owns, has_new_declarations
from headwater.stores.profile import Services


def plan(ledger: Ledger, project: Project, services: Services, unit: IngestionUnit) -> Plan:
    progress = extents.progress(ledger, services.stage, unit.name)
    damage = lost_deliveries.describe(services.profile.stage, unit.name, progress.lacking) if progress.lacking else None
    return Plan(_reason(ledger, unit, progress), damage=damage)


def _reason(ledger: Ledger, unit: IngestionUnit, progress: extents.Progress) -> str | None:
    if not progress.release:
        return "it has never run"
    if has_new_declarations(ledger, unit, progress.release):
        has_erasures = any(erasures.is_of_source(each, unit) for each in ledger.erasures.every_one())
        return "its tables' declarations changed" + (", or an erasure was recorded" if has_erasures else "")
    log = ledger.deliveries(unit.name, progress.released.withdrawn_numbers)
    if waiting := [each for each in log.waiting() if each.table_name in unit.source.tables]:
        return f"{count(len(waiting), 'delivery waits', 'deliveries wait')} in the stage, such as {waiting[0].path}"
    if progress.is_behind:
        return "the stage has deliveries or withdrawals that this warehouse lacks"
    if not has_all_it_owns(ledger, unit):
        return "another DAG has released its tables since"
    return None
