"""A delivery that is well-formed but looks wrong waits for a person. Accepting it logs its bytes again, as theirs."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import TYPE_CHECKING

from headwater import clock
from headwater.engines.interface import Transaction, quote
from headwater.errors import ActionError, count
from headwater.ingest import outdated
from headwater.ledger.deliveries import Delivery, Load
from headwater.ledger.intent import Accept
from headwater.ledger.records.delivery_log import DeliveryLog
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.privacy.messages import Message
from headwater.project.declarations import deleted_when
from headwater.project.declarations.bronze_tables import Apply, SourceTable
from headwater.project.units import IngestionUnit
from headwater.tables.versions import TableState

if TYPE_CHECKING:
    from headwater.ingest.values.reader import Reading

_MANY_ROWS = 20
_FEWEST_ROWS_GUARDED = 100


def doubt(unit: IngestionUnit, delivery: Delivery, evidence: Message) -> Load:
    ways_out = (
        f"Deliver it corrected or, if it is right, run: headwater accept {shlex.quote(name_of(unit, delivery))}\n"
        f"In Airflow, trigger {unit.name} with the action 'accept' and the delivery {delivery.delivery}."
    )
    return Load.refused(delivery, evidence + f" {ways_out}", is_doubted=True)


def name_of(unit: IngestionUnit, delivery: Delivery) -> str:
    """A fetch goes by its number, since the next one may have come before anyone has looked."""
    return delivery.path if unit.source.type == "files" else f"{unit.name}/{delivery.delivery}"


def waiting(log: DeliveryLog, unit: IngestionUnit) -> list[tuple[Delivery, Load]]:
    doubted = [(delivery, load) for delivery, load in log.refusals() if load.is_doubted]
    return [(delivery, load) for delivery, load in doubted if not _is_overtaken(log, unit, delivery)]


def accept(db: WarehouseTransaction, log: DeliveryLog, unit: IngestionUnit, intent: Accept) -> list[Delivery]:
    """Returns what to add to the log."""
    doubted = {delivery.delivery: delivery for delivery, _ in waiting(log, unit)}
    if intent.delivery in doubted:
        return [accepted(unit, doubted[intent.delivery], intent.by)]
    if acknowledged := outdated.acknowledgement(db, log, unit, intent):
        return [acknowledged]
    if log.has_acknowledged(intent.delivery) or any(
        each.accepted_by and each.origin == intent.delivery for each in log.waiting()
    ):
        return []  # an earlier try has logged it
    lacks = "accepting needs `delivery`" if intent.delivery is None else f"delivery {intent.delivery} is not doubted"
    listed = ", ".join(f"{number} ({each.path})" for number, each in doubted.items())
    raise ActionError(f"{lacks}. Waiting in {unit.name}: {listed or 'none'}.")


def accepted(unit: IngestionUnit, doubted: Delivery, by: str) -> Delivery:
    # A python source's cursor stands for all tables of a fetch, and this is only one.
    cursor = None if unit.source.type == "python" else doubted.source_cursor
    return replace(doubted, received_at=clock.now(), source_cursor=cursor, origin=doubted.delivery, accepted_by=by)


def mass_removal(table: SourceTable, removed: int, rows: int, invalid_count: int = 0) -> str | None:
    """Returns the evidence, if a delivery would remove more rows than its table allows."""
    if rows < _FEWEST_ROWS_GUARDED or removed / rows <= table.max_removed_share:
        return None
    rejects = f", and {invalid_count:,} of its own break a rule" if invalid_count else ""
    return (
        f"it would remove {removed:,} of the table's {rows:,} rows{rejects}. "
        f"max_removed_share allows {table.max_removed_share * 100:g}%."
    )


def suspect_columns(
    unit: IngestionUnit, table: SourceTable, apply: Apply, reading: "Reading", valid_count: int
) -> list[str]:
    """Returns the columns whose values a delivery would erase.

    A file of corrections, or a few sparse records, may well lack some.
    """
    if not valid_count or unit.source.type == "python":
        return []
    if apply == "replace":
        return reading.lacking
    erased = [name for name in reading.lacking if not table.columns[name].keeps_value]
    if unit.source.type != "http":
        looks_renamed = unit.source.type == "files" and len(reading.lacking) == len(reading.undeclared) == 1
        return erased if looks_renamed else []
    return [
        name for name in erased if valid_count >= _MANY_ROWS or get_close_matches(name, reading.undeclared, cutoff=0.8)
    ]


def lost_deletions(table: SourceTable, reading: "Reading") -> str | None:
    """Returns the evidence, if a column that `deleted_when` reads seems to have come under another name.

    It may also be missing because the delivery has no deletions, as in JSON that leaves out nulls.
    """
    read = deleted_when.columns_read(table.deleted_when) if table.deleted_when else set()
    for name in (each for each in reading.lacking if each.lower() in read):
        alike = get_close_matches(name, reading.undeclared, cutoff=0.6)
        others = alike if reading.is_typed else reading.undeclared
        if others:
            return (
                f"it has no column '{name}', so `deleted_when` cannot tell its deletions from updates, and it has "
                f"{count(len(others), 'column', 'columns')} that the table does not declare. If '{name}' was renamed, "
                "list its new name under `aliases` first."
            )
    return None


def erasure(db: Transaction, stored: TableState, lacking: Sequence[str]) -> str | None:
    """Returns the evidence, if most stored rows have a value in one of these columns."""
    for name in filter(stored.columns.get, lacking):
        [(filled,)] = db.rows(f"select count({quote(name)}) from ({stored.select()}) as t")
        if filled > stored.rows / 2:
            return (
                f"it has no column '{name}', in which {filled:,} of the table's {stored.rows:,} rows have a value. "
                "If it was renamed, list its new name under `aliases` first."
            )
    return None


def _is_overtaken(log: DeliveryLog, unit: IngestionUnit, doubted: Delivery) -> bool:
    """Accepting it would replace newer rows."""
    table = unit.source.tables.get(doubted.table_name)
    if table is None:
        return True
    if table.apply != "replace" and doubted.scope != "all_rows":
        return False
    later = log.history(since=doubted.delivery + 1, table=doubted.table_name)
    return any(later.load_of(each).valid_count or each.scope == "difference" for each in later.deliveries)
