"""All that waits for a person in a project, and the run that would accept each."""

from dataclasses import dataclass

from headwater.ingest import delivery_log
from headwater.ingest import doubts as delivery_doubts
from headwater.ingest.outdated import outdated_rows
from headwater.project.loading import Project
from headwater.releases import doubts as build_doubts
from headwater.releases import ledger
from headwater.releases.intent import Accept
from headwater.services.profile import Services
from headwater.warehouse.engine import Statements


@dataclass(frozen=True)
class Doubted:
    unit: str
    name: str
    """As its message gives it."""
    full_name: str
    """Nothing else has it."""
    other_names: tuple[str, ...]
    intent: Accept


def waiting(db: Statements, project: Project, services: Services, accepted_by: str) -> list[Doubted]:
    """Upstream first."""
    found = []
    for source in project.sources:
        log = delivery_log.as_released(db, source.name)
        for delivery, _ in delivery_doubts.waiting(log, source):
            name, full_name = delivery_doubts.name_of(source, delivery), f"{source.name}/{delivery.delivery}"
            from_project = f"{services.profile.folders.get(source.source.folder)}/{delivery.path}"
            other_names = (from_project, log.entry(delivery.delivery).path)  # it may have been renamed since
            found.append(Doubted(source.name, name, full_name, other_names, Accept(delivery.delivery, accepted_by)))
    for unit in project.units:
        for doubt in build_doubts.waiting(db, unit):
            intent = Accept(by=accepted_by, doubt=doubt.name)
            found.append(Doubted(unit, doubt.name, doubt.name, (doubt.table,), intent))
    return found


def rejected_updates(db: Statements, project: Project, accepted_by: str) -> list[Doubted]:
    """Returns the deliveries whose rejected updates have left old values in bronze: under each name, the newest."""
    found = {}
    for source in project.sources:
        log = delivery_log.as_released(db, source.name)
        for outdated in outdated_rows(log, source, ledger.newest_number(db, source.name)):
            for delivery in map(log.entry, outdated.deliveries):
                name, intent = delivery_doubts.name_of(source, delivery), Accept(delivery.delivery, accepted_by)
                found[source.name, name] = Doubted(source.name, name, f"{source.name}/{delivery.delivery}", (), intent)
    return list(found.values())
