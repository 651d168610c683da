"""A row's versions in the releases that are kept."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile

from headwater.lineage.builds import Builds
from headwater.lineage.causes import Change, causes_of
from headwater.lineage.narrowing import Row
from headwater.releases import ledger, states
from headwater.releases.ledger import Release
from headwater.warehouse.engine import Transaction, quote_all, quote_table
from headwater.warehouse.query import Relation, matching
from headwater.warehouse.tables import TableState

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


def stored_tables(db: Transaction, table: str) -> list[tuple[Release, TableState]]:
    """Each that the table has had, oldest first, as of the first kept release that has it."""
    rows = db.rows(
        "select t.unit, t.release, t.stored_as from ledger.tables as t join ledger.releases as r on r.unit = t.unit "
        "and r.release = t.release where t.table_name = ? and r.committed_at is not null order by r.sequence desc",
        table,
    )
    first = {stored_as: (unit, number) for unit, number, stored_as in rows}
    found = ((ledger.kept(db, *each), states.of_table(db, *each, table)) for each in reversed(first.values()))
    return [(release, state) for release, state in found if release and state]


def every_version(db: Transaction, unit: str, state: TableState) -> Relation:
    """Of the committed releases."""
    newest = ledger.newest_number(db, unit)
    closed = f"case when _closed <= {newest} then _closed end as _closed"
    rows = f"{quote_table(state.stored_as)} where _added <= {newest}"
    select = f"select {quote_all(state.columns)}, _added, {closed} from {rows}"
    return Relation(state.columns | {"_added": "integer", "_closed": "integer"}, select)


def versions_of(db: Transaction, builds: Builds, table: str, key: Mapping[str, object]) -> list[Version]:
    """Newest first."""
    stored = stored_tables(db, table)
    paired = list(takewhile(lambda each: key.keys() >= set(each[1].key), reversed(stored)))[::-1]
    key_began = paired[0][0] if 0 < len(paired) < len(stored) else None
    changes, last = [], None
    for release, row in _history(db, paired, key):
        if row != last:
            changes.append(Change(table, release, last, row))
        last = row
    return [
        _version(db, builds, each, _name_of(db, each, each is changes[0], key_began), is_recent=at < _TRACED_VERSIONS)
        for at, each in enumerate(reversed(changes))
    ]


def _name_of(db: Transaction, change: Change, is_oldest: bool, key_began: Release | None) -> str:
    release = change.release
    if is_oldest and release.release > 1 and not ledger.kept(db, release.unit, release.release - 1):
        return "oldest kept"
    if release == key_began:
        return "first under this key"
    if change.before is None:
        return "added"
    return "removed" if change.after is None else "changed"


def _version(db: Transaction, builds: Builds, change: Change, name: str, *, is_recent: bool) -> Version:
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
    db: Transaction, stored: Sequence[tuple[Release, TableState]], key: Mapping[str, object]
) -> Iterator[tuple[Release, Row | None]]:
    for first, state in stored:
        rows = db.records(matching(every_version(db, first.unit, state), {name: key[name] for name in state.key}))
        events: dict[int, Row | None] = {first.release: None}
        # A version whose successors were pruned was not removed, for all that can be told.
        events |= {
            row["_closed"]: None for row in rows if row["_closed"] and ledger.kept(db, first.unit, row["_closed"])
        }
        if any(row["_added"] <= first.release for row in rows):
            del events[first.release]
        events |= {row["_added"]: {name: row[name] for name in state.columns} for row in rows}
        for number in sorted(events):
            if release := ledger.numbered(db, first.unit, number):
                yield release, events[number]
