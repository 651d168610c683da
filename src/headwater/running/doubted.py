"""All that waits for a person in a project, and the run that would accept each."""

from dataclasses import dataclass

from headwater.ingest import delivery_log
from headwater.ingest import doubts as delivery_doubts
from headwater.ingest.outdated import outdated_rows
from headwater.ledger.intent import Accept
from headwater.ledger.ledger import Ledger
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.project.loading import Project
from headwater.releases.findings import doubts as build_doubts
from headwater.stores.profile import Services


@dataclass(frozen=True)
class Doubted:
    unit: str
    name: str
    """As its message gives it."""
    full_name: str
    """Nothing else has it."""
    other_names: tuple[str, ...]
    intent: Accept


def waiting(ledger: Ledger, project: Project, services: Services, accepted_by: str) -> list[Doubted]:
    """Returns what waits for a person, upstream first."""
    found = []
    for source in project.sources:
        log = delivery_log.as_released(ledger, source.name)
        for delivery, _ in delivery_doubts.waiting(log, source):
            name, full_name = delivery_doubts.name_of(source, delivery), f"{source.name}/{delivery.delivery}"
            from_project = f"{services.profile.folders.get(source.source.folder)}/{delivery.path}"
            other_names = (from_project, log.entry(delivery.delivery).path)  # it may have been renamed since
            found.append(Doubted(source.name, name, full_name, other_names, Accept(delivery.delivery, accepted_by)))
    for unit in project.units:
        for doubt in build_doubts.waiting(ledger, unit):
            intent = Accept(by=accepted_by, doubt=doubt.name)
            found.append(Doubted(unit, doubt.name, doubt.name, (doubt.table,), intent))
    return found


def rejected_updates(db: WarehouseTransaction, project: Project, accepted_by: str) -> list[Doubted]:
    """Returns the deliveries whose rejected updates have left old values in bronze: under each name, the newest."""
    found = {}
    for source in (each for each in project.sources if each.source.type != "table"):  # which has no deliveries
        log = delivery_log.as_released(db.ledger, source.name)
        for outdated in outdated_rows(db, log, source, db.ledger.releases.newest_number(source.name)):
            for delivery in map(log.entry, outdated.deliveries):
                name, intent = delivery_doubts.name_of(source, delivery), Accept(delivery.delivery, accepted_by)
                found[source.name, name] = Doubted(source.name, name, f"{source.name}/{delivery.delivery}", (), intent)
    return list(found.values())
