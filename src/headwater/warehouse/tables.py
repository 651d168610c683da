"""Row-versioned tables: each stored row carries the release that added it and the one that closed it."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from uuid import uuid4

from sqlglot import exp

from headwater.errors import count
from headwater.project.columns import Columns
from headwater.warehouse.engine import Transaction, insert_row, quote, quote_all, quote_table
from headwater.warehouse.ledger import Release, newest_number
from headwater.warehouse.query import Relation, nothing

FLOAT_TOLERANCE = "1e-12"
"""Times 1 + |value|. A parallel sum differs in its last digits from one build to the next, and that is no change."""
Condition = Callable[[str], str]
"""On a table's rows, given what the statement calls the table."""
_VERSIONS: Columns = {"_added": "integer", "_closed": "integer"}


def every_row(table: str) -> str:
    return "1 = 1"


@dataclass(frozen=True)
class TableState:
    """A table as of one release."""

    name: str
    release: int
    stored_as: str
    columns: Columns
    key: list[str]
    fingerprint: str
    changed_in: int
    rows: int = 0
    added: int = 0
    changed: int = 0
    removed: int = 0

    @property
    def version(self) -> str:
        return f"{self.stored_as}@{self.changed_in}"

    @property
    def is_changed(self) -> bool:
        return self.changed_in == self.release

    def has_shape(self, columns: Columns, key: Sequence[str]) -> bool:
        return (list(self.columns.items()), self.key) == (list(columns.items()), list(key))

    def select(self, release: str | None = None) -> str:
        at = release or self.release
        return (
            f"select {quote_all(self.columns)} from {quote_table(self.stored_as)} "
            f"where _added <= {at} and (_closed is null or _closed > {at})"
        )

    def only_in(self, other: "TableState") -> str:
        """Selects the rows that this release has and the other, of the same stored table, has not."""
        if self.release > other.release:
            return f"{self.select()} and _added > {other.release}"
        rows = f"select {quote_all(self.columns)} from {quote_table(self.stored_as)}"
        return f"{rows} where _added <= {self.release} and _closed > {self.release} and _closed <= {other.release}"

    def relation(self) -> Relation:
        return Relation(self.columns, self.select())

    def carried_to(self, release: Release) -> "TableState":
        return replace(self, release=release.release, added=0, changed=0, removed=0)

    def summary(self) -> str:
        parts = {"added": self.added, "changed": self.changed, "removed": self.removed}
        change = ", ".join(f"{number:,} {word}" for word, number in parts.items() if number)
        return f"{count(self.rows, 'row', 'rows')}, {change or ('new table' if self.is_changed else 'unchanged')}"


def pending_name(table: str) -> str:
    """Where new rows wait for their checks, and stay for inspection if they fail."""
    return f"pending.{table.replace('.', '_')}"


def states(db: Transaction, unit: str, release: int) -> dict[str, TableState]:
    return pinned_states(db, {unit: release})


def pinned_states(db: Transaction, pins: Mapping[str, int], names: Collection[str] = ()) -> dict[str, TableState]:
    """Of all their tables, unless some are named."""
    releases = " or ".join(["unit = ? and release = ?"] * len(pins)) or "1 = 0"
    rows = db.rows(
        "select unit, table_name, stored_as, column_types, key_columns, fingerprint, changed_in, "
        f"row_count, added_count, changed_count, removed_count from ledger.tables where {releases}",
        *chain.from_iterable(pins.items()),
    )
    places = {unit: at for at, unit in enumerate(pins)}
    return {
        name: TableState(name, pins[unit], stored_as, json.loads(columns), json.loads(key), *rest)
        for unit, name, stored_as, columns, key, *rest in sorted(rows, key=lambda row: (places[row[0]], row[1]))
        if not names or name in names
    }


def newest_state(db: Transaction, unit: str, name: str) -> TableState | None:
    return states(db, unit, newest_number(db, unit)).get(name)


def relation_or_nothing(state: TableState | None, declared: Columns) -> Relation:
    return state.relation() if state else nothing(declared)


def record(db: Transaction, release: Release, state: TableState) -> None:
    insert_row(
        db,
        "ledger.tables",
        unit=release.unit,
        release=release.release,
        table_name=state.name,
        stored_as=state.stored_as,
        column_types=json.dumps(state.columns),
        key_columns=json.dumps(state.key),
        fingerprint=state.fingerprint,
        changed_in=state.changed_in,
        row_count=state.rows,
        added_count=state.added,
        changed_count=state.changed,
        removed_count=state.removed,
    )


def undo(db: Transaction, release: Release, names: Iterable[str]) -> None:
    """Takes back all that the open release did to these tables. Committed rows are never touched."""
    written = states(db, release.unit, release.release)
    for name in names:
        db.execute(f"drop table if exists {quote_table(pending_name(name))}")
        if (state := written.get(name)) is None:
            continue
        stored, before = quote_table(state.stored_as), states(db, release.unit, release.release - 1)
        if name not in before or before[name].stored_as != state.stored_as:
            db.execute(f"drop table {stored}")
        elif state.is_changed:
            db.execute(f"delete from {stored} where _added = ?", release.release)
            db.execute(f"update {stored} set _closed = null where _closed = ?", release.release)
        sql = "delete from ledger.tables where unit = ? and release = ? and table_name = ?"
        db.execute(sql, release.unit, release.release, name)


def fill_from_stored(db: Transaction, release: Release, name: str, columns: Sequence[str], near: Condition) -> None:
    """Where a pending row has a null in one of these columns, it takes the value stored under its key."""
    before, pending = states(db, release.unit, release.release - 1)[name], quote_table(pending_name(name))
    same_key = " and ".join(f"{pending}.{quote(column)} = s.{quote(column)}" for column in before.key)
    for column in map(quote, columns):
        db.execute(
            f"update {pending} set {column} = s.{column} from {quote_table(before.stored_as)} as s "
            f"where s._closed is null and {near('s')} and {same_key} "
            f"and {pending}.{column} is null and s.{column} is not null"
        )


def near_pending(db: Transaction, name: str, columns: Columns, key: Sequence[str]) -> Condition:
    """Where the key has a date, the stored rows that a pending one can match are no older than the oldest of those."""
    column = next((quote(each) for each in key if columns[each] == "date"), None)
    first = column and db.rows(f"select min({column}) from {quote_table(pending_name(name))}")[0][0]
    return (lambda table: f"{table}.{column} >= cast('{first}' as date)") if first else every_row


def new_stored_table(
    db: Transaction, release: Release, name: str, columns: Columns, key: Sequence[str], fingerprint: str
) -> TableState:
    """For new columns or a new key too: altering the old table would change what earlier releases return."""
    stored_as = f"store.{name.replace('.', '_')}_{uuid4().hex[:6]}"
    db.create_table(stored_as, columns | _VERSIONS, [*key, "_added"], list(_VERSIONS))
    return TableState(name, release.release, stored_as, columns, list(key), fingerprint, changed_in=release.release)


def store_difference(
    db: Transaction,
    release: Release,
    name: str,
    columns: Columns,
    key: Sequence[str],
    fingerprint: str,
    *,
    within: Condition = every_row,
    is_complete: bool = True,
    uncompared: Collection[str] = (),
) -> TableState:
    """Moves the table's pending rows, whose key must be unique, into the open release.

    They are compared with the stored rows `within`. If they are complete, one of those that they lack is closed.
    """
    number, pending = release.release, quote_table(pending_name(name))
    before = states(db, release.unit, number - 1).get(name)
    if before and before.has_shape(columns, key):
        state = replace(before.carried_to(release), fingerprint=fingerprint)
    else:
        state = new_stored_table(db, release, name, columns, key, fingerprint)

    stored = quote_table(state.stored_as)
    same_key = " and ".join(f"{stored}.{quote(column)} = p.{quote(column)}" for column in key)
    is_changed = " or ".join(
        differs(f"{stored}.{quote(column)}", f"p.{quote(column)}", kind)
        for column, kind in columns.items()
        if column not in key and column not in uncompared
    )
    changed = removed = 0
    insert = f"insert into {stored} select {quote_all(columns)}, {number}, null from {pending} as p"
    current = f"_closed is null and ({within(stored)})"
    # Most days only add rows, and then there is nothing to compare.
    if state.rows and (within is every_row or db.rows(f"select count(*) from {stored} where {current}")[0][0]):
        db.update_statistics(pending_name(name))
        close = f"update {stored} set _closed = {number}"
        if is_changed:
            changed = db.execute(f"{close} from {pending} as p where {current} and {same_key} and ({is_changed})")
        if is_complete:
            removed = db.execute(
                f"{close} where {current} and not exists (select 1 from {pending} as p where {same_key})"
            )
        insert += f" where not exists (select 1 from {stored} where {current} and {same_key})"
    added = db.execute(insert) - changed
    # Counted afresh where that is possible, which mends the count of a table that someone has tampered with.
    is_all = is_complete and within is every_row
    rows = db.rows(f"select count(*) from {pending}")[0][0] if is_all else state.rows + added - removed
    db.execute(f"drop table {pending}")

    state = replace(state, rows=rows, added=added, changed=changed, removed=removed)
    if added or changed or removed:
        state = replace(state, changed_in=number)
        db.update_statistics(state.stored_as)
    record(db, release, state)
    return state


def differs(old: str, new: str, kind: str) -> str:
    unequal = f"{old} <> {new}"
    if kind == "double":
        unequal = f"abs({old} - {new}) > {FLOAT_TOLERANCE} * (1 + abs({new}))"
    return f"{unequal} or ({old} is null and {new} is not null) or ({old} is not null and {new} is null)"


def swap_views(db: Transaction, release: Release) -> None:
    """A view follows its unit's newest committed release, so only a new stored table needs a new view."""
    before, after = states(db, release.unit, release.release - 1), states(db, release.unit, release.release)
    unit = exp.Literal.string(release.unit).sql()
    newest = f"(select max(release) from ledger.releases where unit = {unit} and committed_at is not null)"
    others = {name for name, writer in last_writers(db).items() if writer != release.unit}
    for name, state in after.items():
        if name not in before or before[name].stored_as != state.stored_as or name in others:
            db.create_view(name, state.select(newest))
    for name in before.keys() - after.keys() - others:
        db.execute(f"drop view if exists {quote_table(name)}")


def last_writers(db: Transaction) -> dict[str, str]:
    """The unit that last released each table. A rename or a move leaves the old unit in the ledger too."""
    rows = db.rows(
        "select t.table_name, r.unit from ledger.tables as t "
        "join ledger.releases as r on r.unit = t.unit and r.release = t.release "
        "join (select unit, max(release) as newest from ledger.releases where committed_at is not null group by unit) "
        "as n on n.unit = r.unit and n.newest = r.release order by r.committed_at"
    )
    return dict(rows)
