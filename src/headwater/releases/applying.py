"""Releases a unit's tables when the ledger has a database of its own, so that no transaction covers both.

1. Each try leaves its changes in a table of its own, which the ledger records if the try still owns its task.
2. The last task notes its decision in the ledger, and commits that.
3. In one transaction, the engine moves the unit's head row and applies all the changes. Readers see them now.
   Trino has no such transaction. It marks the head row, applies the changes unseen, and then moves the row.
4. The ledger commits the release.

After a kill, the next run finishes a release that has passed step 3, or has its mark. It
voids any other, which then never can.
"""

from collections.abc import Collection
from itertools import filterfalse

from headwater.engines.interface import quote_table
from headwater.errors import InterruptedWork, OwnershipError, UsageError
from headwater.ledger.records.releases import Release
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.tables import heads
from headwater.tables.storing import apply_changes
from headwater.tables.versions import stored_prefix

RESTORE_BOTH = (
    "Restore the ledger and the warehouse to the same time. Or empty both, and `headwater run` builds all tables "
    "again from the stage."
)


def decide(db: WarehouseTransaction, release: Release) -> None:
    """A later try keeps the first one's token. With a newer one, it could apply the changes a second time."""
    if db.is_apart and not release.head_token:
        db.ledger.releases.note_decision(release, heads.token_of(db.engine, release.unit))


def apply(db: WarehouseTransaction, release: Release) -> None:
    """Applying a release twice, or twice at once, changes nothing more."""
    if not db.is_apart:
        return
    states = db.ledger.tables.of_release(release.unit, release.release).values()
    before = db.ledger.tables.of_release(release.unit, release.release - 1)
    # A model that moves to another DAG keeps its view until that DAG releases it.
    moving = db.ledger.owners.of(before).keys() - {each.name for each in states}
    shown = {each.stored_as for each in states}
    replaced = [each.stored_as for name, each in before.items() if each.stored_as not in shown and name not in moving]

    changed = [each for each in states if each.changes_in]

    def apply_all() -> None:
        for state in changed:
            apply_changes(db.engine, state)

    to = release.release, release.release_id
    heads.move(db.engine, release.unit, release.head_token or "", to, replaced, apply_all if changed else None)
    if not heads.is_bound_for(db.engine, release.unit, release.release_id):
        raise OwnershipError(f"another run has taken release {release.release} of {release.unit} over.")
    db.ledger.tables.note_applied(release)
    for table in filter(None, (each.changes_in for each in states)):
        db.remove(f"drop table if exists {quote_table(table)}")


def was_applied(db: WarehouseTransaction, release: Release) -> bool:
    """Returns whether it has been, in whole or in part. Then it can only be finished."""
    is_decided = db.is_apart and release.head_token is not None
    return is_decided and heads.is_bound_for(db.engine, release.unit, release.release_id)


def void(db: WarehouseTransaction, release: Release) -> None:
    """Makes sure that an abandoned release is never applied, though its last task may still be running."""
    if db.is_apart and release.head_token:
        heads.void(db.engine, release.unit, release.head_token)
        if was_applied(db, release):
            raise InterruptedWork(f"release {release.release} of {release.unit} was applied while it was given up.")


def drop_strays(db: WarehouseTransaction, tables: Collection[str] | None = None) -> None:
    """Drops what killed and replaced tries have made of these tables, or of any. Their units must be locked."""
    if not db.is_apart:
        return
    # If the lock was lost before the listing, the ledger's query fails, and nothing is dropped.
    strays = set(filterfalse(heads.is_head, db.engine.tables_in("store"))) - db.ledger.tables.in_use()
    prefixes = set(map(stored_prefix, tables or ()))
    for name in sorted(each for each in strays if tables is None or each.rpartition("_")[0] in prefixes):
        db.remove(f"drop table if exists {quote_table(name)}")


def require_in_step(db: WarehouseTransaction) -> None:
    """Refuses a ledger and tables of which only one was lost or restored, since their release numbers would clash."""
    newest = db.ledger.releases.newest_of_all()  # first, since a head row is never behind its ledger
    shown = heads.read_all(db.engine)
    for unit in sorted({*newest, *(unit for unit, head in shown.items() if head.release)}):
        head, last = shown.get(unit), newest.get(unit)
        if head and last and head.release_id == last.release_id:
            continue
        later = db.ledger.releases.kept_by_id(head.release_id) if head else None
        if not later or (last and later.release < last.release):
            raise UsageError(
                f"the ledger has release {last.release if last else 0} of {unit}, and the warehouse has "
                f"{f'another release {head.release}' if head else 'none'}. {RESTORE_BOTH}"
            )
