"""When the update of a stored row is rejected, bronze goes on serving its old value. That waits for a person."""

from dataclasses import dataclass

from headwater import clock
from headwater.ledger.deliveries import Delivery
from headwater.ledger.intent import Accept
from headwater.ledger.records.delivery_log import DeliveryLog
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.project.units import IngestionUnit
from headwater.tables.versions import peek


@dataclass(frozen=True)
class Outdated:
    table: str
    row_count: int
    deliveries: list[int]
    """Those that first brought rejected updates that nobody has accepted, in their order."""


def outdated_rows(db: WarehouseTransaction, log: DeliveryLog, unit: IngestionUnit, release: int) -> list[Outdated]:
    stored, found = db.ledger.tables.of_release(unit.name, release), []
    for table in unit.source.tables:
        rejects = stored.get(f"quarantine.{table}")
        if not rejects or not rejects.rows or "is_update" not in rejects.columns:
            continue
        since = "max(coalesce(first_delivery, delivery)) as newest"
        sql = f"select {since} from ({rejects.select()}) as q where is_update = ? group by row_key"
        counts = dict(peek(db.engine, rejects, f"select newest, count(*) from ({sql}) as k group by newest", True))
        accepted = log.acknowledged_through(table) if counts and unit.source.type != "table" else 0
        if waiting := sorted(number for number in counts if number > accepted):
            found.append(Outdated(table, sum(counts[number] for number in waiting), waiting))
    return found


def acknowledgement(db: WarehouseTransaction, log: DeliveryLog, unit: IngestionUnit, intent: Accept) -> Delivery | None:
    """Returns the entry which says that the old values may stay, up to that delivery. None if it has no such rows."""
    found = outdated_rows(db, log, unit, db.ledger.releases.newest_number(unit.name))
    table, now = next((each.table for each in found if intent.delivery in each.deliveries), None), clock.now()
    if table is None:
        return None
    return Delivery(0, table, "", None, now, now, kind="acknowledged", origin=intent.delivery, accepted_by=intent.by)
