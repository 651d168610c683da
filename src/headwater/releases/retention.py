"""Prunes the releases that are neither recent, nor among the newest, nor pinned by one that is kept."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from headwater import clock
from headwater.project.settings import Retention
from headwater.releases import ledger
from headwater.warehouse.engine import Statements, Transaction, quote_table

_KEPT = "from ledger.releases where unit = ? and is_kept = ?"


def prune(db: Transaction, unit: str, retention: Retention) -> None:
    cutoff = clock.now() - timedelta(days=retention.days)
    first_recent = _first_recent(db, unit, cutoff, retention.releases)
    older = sorted(each for (each,) in db.rows(f"select release {_KEPT} and release < ?", unit, True, first_recent))
    if not older:
        return
    for after, before in _gaps([*older, first_recent], {*_pinned(db, unit, before=first_recent), first_recent}):
        _prune_between(db, unit, after, before)
    for table in ("failures", "alerts"):
        db.execute(f"delete from ledger.{table} where unit = ? and resolved_at < ?", unit, cutoff)
    db.execute("delete from ledger.costs where unit = ? and ended_at < ?", unit, cutoff)


def prune_all_but_newest(db: Transaction, unit: str) -> None:
    """Whatever pins the others."""
    _prune_between(db, unit, 0, ledger.newest_number(db, unit))


def _first_recent(db: Statements, unit: str, cutoff: datetime, at_least: int) -> int:
    """The release that was current at the cutoff, or an earlier one. One commit with a wrong time cannot move it."""
    newest = ledger.newest_number(db, unit)
    [(first_after,)] = db.rows(f"select min(release) {_KEPT} and committed_at > ?", unit, True, cutoff)
    bound = min(newest - at_least + 1, first_after - 1 if first_after else newest)
    [(first,)] = db.rows(f"select min(release) {_KEPT} and release >= ?", unit, True, bound)
    return int(first or 0)


def _pinned(db: Statements, unit: str, *, before: int) -> set[int]:
    """A retired unit's pins hold nothing back."""
    rows = db.rows(
        "select distinct input_release from ledger.pins where input_unit = ? and input_release < ? "
        "and unit not in (select unit from ledger.units where is_retired = ?)",
        unit,
        before,
        True,
    )
    return {number for (number,) in rows}


def _gaps(numbers: list[int], kept: set[int]) -> Iterator[tuple[int, int]]:
    """The kept releases on either side of each run of others.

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


def _prune_between(db: Transaction, unit: str, after: int, before: int) -> None:
    between, span = "unit = ? and release > ? and release < ?", (unit, after, before)
    changed = db.rows(f"select distinct stored_as from ledger.tables where {between} and changed_in > ?", *span, after)
    still_used = db.rows("select stored_as from ledger.tables where unit = ? and release in (?, ?)", *span)
    for table in ("tables", "steps", "pins", "checks"):
        db.execute(f"delete from ledger.{table} where {between}", *span)
    db.execute(f"update ledger.releases set is_kept = ? where {between} and is_kept = ?", False, *span, True)
    for (name,) in set(changed) & set(still_used):
        db.execute(f"delete from {quote_table(name)} where _added > ? and _closed <= ?", after, before)
    for (name,) in set(changed) - set(still_used):
        db.execute(f"drop table {quote_table(name)}")
