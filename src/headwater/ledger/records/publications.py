"""What each serving release has published, and the snapshots that each collection has."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from headwater.engines.interface import in_batches, placeholders
from headwater.ledger.records.releases import OF_RELEASE, Release
from headwater.ledger.statements import Records
from headwater.project.spec import digest

Snapshot = tuple[str, str]
"""A root, and the id of one of its snapshots."""


@dataclass(frozen=True)
class Registered:
    subcollections: list[str]
    retired_at: datetime | None


class Publications(Records):
    def record(self, release: Release, publish_id: str, root_count: int, changed_count: int) -> None:
        counts = {"root_count": root_count, "changed_count": changed_count}
        self._sql.insert(
            "publications", {"unit": release.unit, "release": release.release, "publish_id": publish_id, **counts}
        )

    def id_of(self, release: Release) -> str | None:
        rows = self._sql.rows(
            f"select publish_id from ledger.publications where {OF_RELEASE}", release.unit, release.release
        )
        return rows[0][0] if rows else None

    def release_of(self, publish_id: str) -> tuple[str, int] | None:
        """Returns the unit and the number of the release that published it."""
        rows = self._sql.rows("select unit, release from ledger.publications where publish_id = ?", publish_id)
        return rows[0] if rows else None


class SnapshotRegister(Records):
    def of(self, collection: str) -> dict[Snapshot, Registered]:
        sql = "select root_id, snapshot_id, subcollections, retired_at from ledger.snapshots where collection = ?"
        return {
            (root, snapshot): Registered(json.loads(names), retired_at)
            for root, snapshot, names, retired_at in self._sql.rows(sql, collection)
        }

    def register(self, collection: str, subcollections: Iterable[str], snapshots: Iterable[Snapshot]) -> None:
        """Call it before the first write, so that what a failed run leaves is cleaned up too."""
        shared = {"collection": collection, "subcollections": json.dumps(list(subcollections))}
        rows = (
            {**shared, "snapshot_key": digest(root, snapshot), "root_id": root, "snapshot_id": snapshot}
            for root, snapshot in snapshots
        )
        self._sql.insert("snapshots", *rows)

    def set_retired(self, collection: str, snapshots: Iterable[Snapshot], moment: datetime | None) -> None:
        for some in in_batches(digest(*each) for each in snapshots):
            these = f"collection = ? and snapshot_key in ({placeholders(some)})"
            self._sql.update("snapshots", {"retired_at": moment}, these, collection, *some)

    def forget(self, collection: str, snapshots: Iterable[Snapshot]) -> None:
        for some in in_batches(digest(*each) for each in snapshots):
            self._sql.delete(
                "snapshots", f"collection = ? and snapshot_key in ({placeholders(some)})", collection, *some
            )

    def forget_all(self) -> None:
        self._sql.delete("snapshots", "1 = 1")
