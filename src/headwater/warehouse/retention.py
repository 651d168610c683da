"""Prunes the releases that are neither recent, nor among the newest, nor pinned by one that is kept."""

from datetime import timedelta
from itertools import pairwise

from headwater.project.settings import Retention
from headwater.warehouse import ledger
from headwater.warehouse.engine import Transaction, quote_table


def prune(db: Transaction, unit: str, retention: Retention) -> None:
    """A pruned release keeps its row in `releases`, so that a time in it is never answered from another."""
    cutoff = ledger.now() - timedelta(days=retention.days)
    numbers = ledger.retained_numbers(db, unit)
    if len(numbers) <= retention.releases or not (oldest := ledger.current_at(db, unit, cutoff)):
        return
    pinned = {number for (number,) in db.rows("select input_release from ledger.pins where input_unit = ?", unit)}
    kept = {each for each in numbers if each >= oldest.release or each in pinned}.union(numbers[-retention.releases :])
    for after, before in pairwise([0, *sorted(kept)]):
        if any(after < each < before for each in numbers):
            _prune_between(db, unit, after, before)
    for table in ("failures", "alerts"):
        db.execute(f"delete from ledger.{table} where unit = ? and resolved_at < ?", unit, cutoff)


def _prune_between(db: Transaction, unit: str, after: int, before: int) -> None:
    between, span = "unit = ? and release > ? and release < ?", (unit, after, before)
    stored = [name for (name,) in db.rows(f"select distinct stored_as from ledger.tables where {between}", *span)]
    for table in ("tables", "steps", "pins", "checks"):
        db.execute(f"delete from ledger.{table} where {between}", *span)
    for name in stored:
        if db.rows("select max(release) from ledger.tables where unit = ? and stored_as = ?", unit, name)[0][0]:
            db.execute(f"delete from {quote_table(name)} where _added > ? and _closed <= ?", after, before)
        else:
            db.execute(f"drop table {quote_table(name)}")
