"""Deletes the snapshots that have been replaced, by the ledger's register of them."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta

from headwater import clock
from headwater.ledger.ledger import Ledger
from headwater.serve.documents.snapshots import Snapshots


def clean_up(
    ledger: Ledger, snapshots: Snapshots, served: Mapping[str, str], served_before: Mapping[str, str], grace: timedelta
) -> None:
    """A replaced snapshot stays for the grace period, for readers who are half way through it."""
    known, now = ledger.snapshots.of(snapshots.collection), clock.now()
    current, just_replaced = set(served.items()), served_before.items() - served.items()
    # A warehouse that was lost or restored has not heard of them all.
    ledger.snapshots.register(snapshots.collection, snapshots.subcollections, (current | just_replaced) - known.keys())

    retiring = just_replaced | {each for each, entry in known.items() if not entry.retired_at and each not in current}
    ledger.snapshots.set_retired(snapshots.collection, retiring, now)
    ledger.snapshots.set_retired(
        snapshots.collection, [each for each in current & known.keys() if known[each].retired_at], None
    )
    for snapshot in known.keys() - current - retiring:
        entry = known[snapshot]
        if entry.retired_at and entry.retired_at <= now - grace:
            replace(snapshots, subcollections=entry.subcollections).delete(*snapshot)
            ledger.snapshots.forget(snapshots.collection, [snapshot])
