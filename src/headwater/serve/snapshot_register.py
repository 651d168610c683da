"""The ledger's list of the snapshots in each collection, by which the replaced ones are deleted."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from headwater import clock
from headwater.project.spec import digest
from headwater.serve.snapshots import Snapshots
from headwater.warehouse.engine import Statements, in_batches, insert_rows, placeholders

Snapshot = tuple[str, str]
"""A root, and the id of one of its snapshots."""


@dataclass(frozen=True)
class Registered:
    subcollections: list[str]
    retired_at: datetime | None


def register(
    db: Statements,
    collection: str,
    subcollections: Iterable[str],
    snapshots: Iterable[Snapshot],
    retired_at: datetime | None = None,
) -> None:
    """Before the first write, so that what a failed run leaves is cleaned up too."""
    shared = {"collection": collection, "subcollections": json.dumps(list(subcollections)), "retired_at": retired_at}
    rows = [
        {**shared, "snapshot_key": digest(root, snapshot), "root_id": root, "snapshot_id": snapshot}
        for root, snapshot in snapshots
    ]
    insert_rows(db, "ledger.snapshots", rows)


def registered(db: Statements, collection: str) -> dict[Snapshot, Registered]:
    sql = "select root_id, snapshot_id, subcollections, retired_at from ledger.snapshots where collection = ?"
    return {
        (root, snapshot): Registered(json.loads(names), retired_at)
        for root, snapshot, names, retired_at in db.rows(sql, collection)
    }


def clean_up(
    db: Statements, snapshots: Snapshots, served: Mapping[str, str], served_before: Mapping[str, str], grace: timedelta
) -> None:
    """A replaced snapshot stays for the grace period, for readers who are half way through it."""
    known, now = registered(db, snapshots.collection), clock.now()
    current, just_replaced = set(served.items()), served_before.items() - served.items()
    # A warehouse that was lost or restored has not heard of them all.
    register(db, snapshots.collection, snapshots.subcollections, (current | just_replaced) - known.keys())

    retiring = just_replaced | {each for each, entry in known.items() if not entry.retired_at and each not in current}
    _set_retired(db, snapshots.collection, retiring, now)
    _set_retired(db, snapshots.collection, [each for each in current & known.keys() if known[each].retired_at], None)
    for snapshot in known.keys() - current - retiring:
        entry = known[snapshot]
        if entry.retired_at and entry.retired_at <= now - grace:
            _drop(db, snapshots, snapshot, entry)


def forget_all_but(db: Statements, collection: str, served: Mapping[str, str]) -> None:
    """The caller has deleted the others from the store."""
    for snapshot in registered(db, collection).keys() - served.items():
        _forget(db, collection, snapshot)


def _drop(db: Statements, snapshots: Snapshots, snapshot: Snapshot, entry: Registered) -> None:
    replace(snapshots, subcollections=entry.subcollections).delete(*snapshot)
    _forget(db, snapshots.collection, snapshot)


def _forget(db: Statements, collection: str, snapshot: Snapshot) -> None:
    db.execute("delete from ledger.snapshots where collection = ? and snapshot_key = ?", collection, digest(*snapshot))


def _set_retired(db: Statements, collection: str, snapshots: Iterable[Snapshot], moment: datetime | None) -> None:
    for some in in_batches(digest(*each) for each in snapshots):
        these = f"collection = ? and snapshot_key in ({placeholders(some)})"
        db.execute(f"update ledger.snapshots set retired_at = ? where {these}", moment, collection, *some)
