"""Prunes the releases that are neither recent, nor among the newest, nor pinned by one that is kept."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from headwater import clock
from headwater.engines.interface import quote_table
from headwater.ledger.ledger import Ledger
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.project.settings import Retention
from headwater.tables import heads

_RELEASES_BETWEEN_COMPACTIONS = 10


def prune(db: WarehouseTransaction, unit: str, retention: Retention) -> None:
    cutoff = clock.now() - timedelta(days=retention.days)
    first_recent = _first_recent(db.ledger, unit, cutoff, retention.releases)
    older = db.ledger.releases.kept_before(unit, first_recent)
    if not older:
        return
    borrowed = [number for number in older if db.borrowed and db.borrowed.has(unit, number)]
    kept = {*db.ledger.pins.on(unit, before=first_recent), *borrowed, first_recent}
    for after, before in _gaps([*older, first_recent], kept):
        _prune_between(db, unit, after, before)
    db.ledger.incidents.prune(unit, cutoff)
    db.ledger.costs.prune(unit, cutoff)


def compact_now_and_then(db: WarehouseTransaction, unit: str) -> None:
    """Has the engine tidy the files of the tables that have changed since it last did."""
    newest = db.ledger.releases.newest_number(unit)
    if db.is_apart and not db.borrowed and newest % _RELEASES_BETWEEN_COMPACTIONS == 0:
        states = db.ledger.tables.of_release(unit, newest).values()
        changed = [each.stored_as for each in states if each.changed_in > newest - _RELEASES_BETWEEN_COMPACTIONS]
        db.engine.compact([heads.table_of(unit), *changed])


def prune_all_but_newest(db: WarehouseTransaction, unit: str) -> None:
    """Prunes every release but the newest, even those that another release pins."""
    _prune_between(db, unit, 0, db.ledger.releases.newest_number(unit))


def _first_recent(ledger: Ledger, unit: str, cutoff: datetime, at_least: int) -> int:
    """Returns the release that was current at the cutoff, or an earlier one.

    One commit with a wrong time cannot move it.
    """
    newest = ledger.releases.newest_number(unit)
    first_after = ledger.releases.first_kept_after(unit, cutoff)
    bound = min(newest - at_least + 1, first_after - 1 if first_after else newest)
    return ledger.releases.first_kept_from(unit, bound) or 0


def _gaps(numbers: list[int], kept: set[int]) -> Iterator[tuple[int, int]]:
    """Yields the kept releases on either side of each run of others.

    >>> list(_gaps([1, 2, 4, 5, 6, 9], {2, 4, 9}))
    [(0, 2), (4, 9)]
    """
    last_kept, has_others = 0, False
    for number in numbers:
        if number not in kept:
            has_others = True
            continue
        if has_others:
            yield last_kept, number
        last_kept, has_others = number, False


def _prune_between(db: WarehouseTransaction, unit: str, after: int, before: int) -> None:
    still_used, unused = db.ledger.tables.stored_between(unit, after, before)
    db.ledger.releases.prune_between(unit, after, before)
    for name in still_used:
        db.remove(f"delete from {quote_table(name)} where _added > {after} and _closed <= {before}")
    for name in unused:
        db.remove(f"drop table if exists {quote_table(name)}")
