"""Opens a source's log in the ledger, without the deliveries that are withdrawn."""

from headwater.ingest.merge import declarations
from headwater.ingest.merge.event_tables import EventTables
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.delivery_log import DeliveryLog
from headwater.ledger.records.releases import Release
from headwater.releases.plans import extents


def as_of(ledger: Ledger, release: Release) -> DeliveryLog:
    return ledger.deliveries(release.unit, extents.of_release(ledger, release).withdrawn_numbers)


def as_released(ledger: Ledger, unit: str) -> DeliveryLog:
    return ledger.deliveries(unit, extents.as_released(ledger, unit).withdrawn_numbers)


def event_tables(log: DeliveryLog, table: str) -> EventTables:
    """Returns the database's tables of which the loaded deliveries have had events."""
    noted = declarations.noted_in(last) if (last := log.last_declared(table)) else None
    return noted.event_tables if noted and noted.event_tables else EventTables()
