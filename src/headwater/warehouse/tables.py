"""Row-versioned tables: each stored row carries the release that added it and the one that closed it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from uuid import uuid4

from headwater.errors import count
from headwater.project.columns import Columns
from headwater.warehouse import noise
from headwater.warehouse.engine import Transaction, quote, quote_all, quote_table
from headwater.warehouse.query import Relation, nothing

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

    def carried_to(self, release: int) -> "TableState":
        return replace(self, release=release, added=0, changed=0, removed=0)

    def summary(self) -> str:
        parts = {"added": self.added, "changed": self.changed, "removed": self.removed}
        change = ", ".join(f"{number:,} {word}" for word, number in parts.items() if number)
        return f"{count(self.rows, 'row', 'rows')}, {change or ('new table' if self.is_changed else 'unchanged')}"


@dataclass(frozen=True)
class Target:
    """A table as an open release is to have it."""

    name: str
    release: int
    columns: Columns
    key: Sequence[str]
    fingerprint: str
    before: TableState | None
    """As the release before has it."""


def pending_name(table: str) -> str:
    """Where new rows wait for their checks, and stay for inspection if they fail."""
    return f"pending.{table.replace('.', '_')}"


def relation_or_nothing(state: TableState | None, declared: Columns) -> Relation:
    return state.relation() if state else nothing(declared)


def take_back(db: Transaction, state: TableState, before: TableState | None) -> None:
    """Removes what an open release stored. Committed rows are never touched."""
    stored = quote_table(state.stored_as)
    if before is None or before.stored_as != state.stored_as:
        db.execute(f"drop table {stored}")
    elif state.is_changed:
        db.execute(f"delete from {stored} where _added = ?", state.release)
        db.execute(f"update {stored} set _closed = null where _closed = ?", state.release)


def fill_from_stored(db: Transaction, before: TableState, columns: Sequence[str], near: Condition) -> None:
    """Where a pending row has a null in one of these columns, it takes the value stored under its key."""
    pending = quote_table(pending_name(before.name))
    same_key = " and ".join(f"{pending}.{quote(column)} = s.{quote(column)}" for column in before.key)
    for column in map(quote, columns):
        db.execute(
            f"update {pending} set {column} = s.{column} from {quote_table(before.stored_as)} as s "
            f"where s._closed is null and {near('s')} and {same_key} "
            f"and {pending}.{column} is null and s.{column} is not null"
        )


def near_pending(db: Transaction, target: Target) -> Condition:
    """Where the key has a date, the stored rows that a pending one can match are no older than the oldest of those."""
    column = next((quote(each) for each in target.key if target.columns[each] == "date"), None)
    first = column and db.rows(f"select min({column}) from {quote_table(pending_name(target.name))}")[0][0]
    return (lambda table: f"{table}.{column} >= cast('{first}' as date)") if first else every_row


def new_stored_table(db: Transaction, target: Target) -> TableState:
    """For new columns or a new key too: altering the old table would change what earlier releases return."""
    stored_as, number = f"store.{target.name.replace('.', '_')}_{uuid4().hex[:6]}", target.release
    db.create_table(stored_as, target.columns | _VERSIONS, [*target.key, "_added"])
    for column in _VERSIONS:
        db.create_index(stored_as, [column])
    return TableState(target.name, number, stored_as, target.columns, list(target.key), target.fingerprint, number)


def store_difference(
    db: Transaction,
    target: Target,
    *,
    within: Condition = every_row,
    is_complete: bool = True,
    uncompared: Collection[str] = (),
    noisy: Collection[str] = (),
) -> TableState:
    """Moves the table's pending rows, whose key must be unique, into the open release.

    They are compared with the stored rows `within`. If they are complete, one of those that they lack is closed.
    Values are compared exactly, but for the last digits of the `noisy` columns.
    """
    number, pending = target.release, quote_table(pending_name(target.name))
    if target.before and target.before.has_shape(target.columns, target.key):
        state = replace(target.before.carried_to(number), fingerprint=target.fingerprint)
    else:
        state = new_stored_table(db, target)

    stored = quote_table(state.stored_as)
    same_key = " and ".join(f"{stored}.{quote(column)} = p.{quote(column)}" for column in target.key)
    is_changed = " or ".join(
        differs(f"{stored}.{quote(column)}", f"p.{quote(column)}", is_noisy=kind == "double" and column in noisy)
        for column, kind in target.columns.items()
        if column not in target.key and column not in uncompared
    )
    changed = removed = 0
    insert = f"insert into {stored} select {quote_all(target.columns)}, {number}, null from {pending} as p"
    current = f"_closed is null and ({within(stored)})"
    # Most days only add rows, and then there is nothing to compare.
    if state.rows and (within is every_row or db.rows(f"select count(*) from {stored} where {current}")[0][0]):
        db.update_statistics(pending_name(target.name))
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
    return state


def store_again(db: Transaction, earlier: TableState, release: int, before: TableState | None) -> TableState:
    """Gives the open release an earlier state of a table, as a difference like any other."""
    if before and before.version == earlier.version:
        return replace(before.carried_to(release), fingerprint=earlier.fingerprint)
    pending = pending_name(earlier.name)
    db.create_table(pending, earlier.columns)
    db.execute(f"insert into {quote_table(pending)} ({quote_all(earlier.columns)}) {earlier.select()}")
    return store_difference(
        db, Target(earlier.name, release, earlier.columns, earlier.key, earlier.fingerprint, before)
    )


def differs(old: str, new: str, *, is_noisy: bool = False) -> str:
    unequal = noise.exceeds_noise(old, new) if is_noisy else f"{old} <> {new}"
    return f"{unequal} or ({old} is null and {new} is not null) or ({old} is not null and {new} is null)"
