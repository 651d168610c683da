"""Whether a source's tables are behind what has been fetched. Only a fetch can tell whether there is more."""

from headwater.errors import count
from headwater.ingest.delivery_log import DeliveryLog
from headwater.project.loading import Project
from headwater.project.spec import digest
from headwater.project.units import IngestionUnit
from headwater.releases import extents, states
from headwater.releases.planning import Plan, has_all_it_owns
from headwater.services.profile import Services
from headwater.warehouse.engine import Statements


def plan(db: Statements, project: Project, services: Services, unit: IngestionUnit) -> Plan:
    return Plan(_reason(db, services, unit))


def _reason(db: Statements, services: Services, unit: IngestionUnit) -> str | None:
    progress = extents.progress(db, services.stage, unit.name)
    if not progress.release:
        return "it has never run"
    stored = states.of_release(db, unit.name, progress.release)
    declared = {f"bronze.{name}": digest(table.reading()) for name, table in unit.source.tables.items()}
    if declared != {name: each.fingerprint for name, each in stored.items() if name.startswith("bronze.")}:
        return "its tables' declarations changed"
    log = DeliveryLog(db, unit.name, progress.released.withdrawn_numbers)
    if waiting := [each for each in log.waiting() if each.table_name in unit.source.tables]:
        return f"{count(len(waiting), 'delivery waits', 'deliveries wait')} in the stage, such as {waiting[0].path}"
    if progress.is_behind:
        return "the stage has deliveries or withdrawals that this warehouse lacks"
    if not has_all_it_owns(db, unit):
        return "what it writes was last released elsewhere"
    return None
