"""A row's versions in the releases that are kept."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile

from headwater.engines.interface import quote_all, quote_table
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.lineage.builds import Builds
from headwater.lineage.causes import Change, causes_of
from headwater.lineage.narrowing import Row
from headwater.sql.query import Relation, matching
from headwater.tables.versions import TableState

_TRACED_VERSIONS = 5
"""For this many, an input that changed is no cause unless the row was made of rows that did."""


@dataclass(frozen=True)
class Version:
    unit: str
    release: int
    committed_at: datetime | None
    run_id: str
    change: str
    """added, changed or removed. The oldest is `oldest kept` or `first under this key`, if it may have had others."""
    values: Row
    was: Row = field(default_factory=dict)
    """The earlier values of the columns that changed."""
    causes: list[str] = field(default_factory=list)
    edit: list[str] = field(default_factory=list)
    """The lines of SQL that went and came."""


def stored_tables(ledger: Ledger, table: str) -> list[tuple[Release, TableState]]:
    """Returns each stored table that it has had, oldest first, as of the first kept release that has it."""
    first = ledger.tables.first_with_each_stored_table(table)
    found = ((ledger.releases.kept(*each), ledger.tables.one(*each, table)) for each in first)
    return [(release, state) for release, state in found if release and state]


def every_version(ledger: Ledger, unit: str, state: TableState) -> Relation:
    """Reads only the committed releases."""
    newest = ledger.releases.newest_number(unit)
    closed = f"case when _closed <= {newest} then _closed end as _closed"
    rows = f"{quote_table(state.stored_as)} where _added <= {newest}"
    select = f"select {quote_all(state.columns)}, _added, {closed} from {rows}"
    return Relation(state.columns | {"_added": "integer", "_closed": "integer"}, select)


def versions_of(db: WarehouseTransaction, builds: Builds, table: str, key: Mapping[str, object]) -> list[Version]:
    """Returns the newest version first."""
    stored = stored_tables(db.ledger, table)
    paired = list(takewhile(lambda each: key.keys() >= set(each[1].key), reversed(stored)))[::-1]
    key_began = paired[0][0] if 0 < len(paired) < len(stored) else None
    changes, last = [], None
    for release, row in _history(db, paired, key):
        if row != last:
            changes.append(Change(table, release, last, row))
        last = row
    return [
        _version(
            db, builds, each, _name_of(db.ledger, each, each is changes[0], key_began), is_recent=at < _TRACED_VERSIONS
        )
        for at, each in enumerate(reversed(changes))
    ]


def _name_of(ledger: Ledger, change: Change, is_oldest: bool, key_began: Release | None) -> str:
    release = change.release
    if is_oldest and release.release > 1 and not ledger.releases.kept(release.unit, release.release - 1):
        return "oldest kept"
    if release == key_began:
        return "first under this key"
    if change.before is None:
        return "added"
    return "removed" if change.after is None else "changed"


def _version(db: WarehouseTransaction, builds: Builds, change: Change, name: str, *, is_recent: bool) -> Version:
    release, before, after = change.release, change.before, change.after
    was = {}
    if before and after:
        differing = (each for each in before | after if before.get(each, ...) != after.get(each, ...))
        was = {each: before.get(each) for each in differing}
    causes, edit = causes_of(db, builds, change, is_traced=is_recent)
    return Version(
        release.unit, release.release, release.committed_at, release.run_id, name, after or {}, was, causes, edit
    )


def _history(
    db: WarehouseTransaction, stored: Sequence[tuple[Release, TableState]], key: Mapping[str, object]
) -> Iterator[tuple[Release, Row | None]]:
    for first, state in stored:
        rows = db.engine.records(
            matching(every_version(db.ledger, first.unit, state), {name: key[name] for name in state.key})
        )
        events: dict[int, Row | None] = {first.release: None}
        # A version whose successors were pruned was not removed, for all that can be told.
        events |= {
            row["_closed"]: None
            for row in rows
            if row["_closed"] and db.ledger.releases.kept(first.unit, row["_closed"])
        }
        if any(row["_added"] <= first.release for row in rows):
            del events[first.release]
        events |= {row["_added"]: {name: row[name] for name in state.columns} for row in rows}
        for number in sorted(events):
            if release := db.ledger.releases.numbered(first.unit, number):
                yield release, events[number]
