"""Row-versioned tables: each stored row carries the release that added it and the one that closed it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from headwater.engines.interface import Transaction, arrow_schema, quote, quote_all, quote_table
from headwater.errors import count
from headwater.privacy.origins import Origins, decoded
from headwater.project.models.layout import Layout
from headwater.sql.query import Relation, nothing
from headwater.sql.types import Columns
from headwater.tables import reach
from headwater.tables.pairing import CHANGE, same_key
from headwater.tables.reach import Reach

if TYPE_CHECKING:
    import pyarrow as pa

Condition = Callable[[str], str]
"""On a table's rows, given what the statement calls the table."""
TRACKING = "tracking"
"""The layer of the tables in which a source's load keeps notes for the next one. They have no views."""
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
    reads: dict[str, str] | None = None
    """The tables that it was built from, and the unit that had each. None if that was not noted."""
    code_hash: str | None = None
    """The hash of the model that built it, if one did and that was noted."""
    recorded_origins: str | None = None
    changes_in: str | None = None
    """A table with the rows that this release adds and the keys that it closes, until they are in the stored one."""
    reaches: tuple[Reach, ...] = ()
    """How far back its last changes have reached. That is noted only with a ledger of its own."""

    @property
    def origins(self) -> Origins:
        return decoded(self.recorded_origins)

    @property
    def version(self) -> str:
        return f"{self.stored_as}@{self.changed_in}"

    @property
    def is_visible(self) -> bool:
        return not self.name.startswith(f"{TRACKING}.")

    @property
    def is_changed(self) -> bool:
        return self.changed_in == self.release

    def has_shape(self, columns: Columns, key: Sequence[str]) -> bool:
        return (list(self.columns.items()), self.key) == (list(columns.items()), list(key))

    def select(self, release: str | None = None) -> str:
        return self._together(self.parts() if release is None else [self._stored_rows(release, release)])

    def parts(self) -> list[str]:
        """Returns SELECTs that together have its rows. A server can look rows up in each of them."""
        if not self.changes_in:
            return [self._stored_rows(self.release, self.release)]
        return [f"{self._before.select()} and not {self._is_replaced}", self._added_rows]

    def only_in(self, other: "TableState") -> str:
        """Selects the rows that this release has and the other, of the same stored table, has not."""
        if self.changes_in and self.release > other.release:
            if self.release - 1 == other.release:  # a SELECT that can have no row would still read the table
                return self._added_rows
            return self._together([f"{self._before.only_in(other)} and not {self._is_replaced}", self._added_rows])
        if other.changes_in and self.release < other.release:
            replaced = f"{self._stored_rows(self.release, other.release - 1)} and {other._is_replaced}"
            replaced = " and ".join([replaced, *other.changed_after(other.release - 1)])
            earlier = [self.only_in(other._before)] if self.release < other.release - 1 else []
            return self._together([*earlier, replaced])
        if self.release > other.release:
            return " and ".join([self.select(), f"_added > {other.release}", *self.changed_after(other.release)])
        rows = f"select {quote_all(self.columns)} from {quote_table(self.stored_as)}"
        is_closed = f"_added <= {self.release} and _closed > {self.release} and _closed <= {other.release}"
        return f"{rows} where {' and '.join([is_closed, *other.changed_after(self.release)])}"

    def changed_after(self, release: int, table: str = "") -> list[str]:
        """Returns conditions that each row meets which was added or closed after that release, up to this one."""
        return list(reach.conditions(reach.since(self.reaches, release, self.changed_in), self.key, table))

    @property
    def stored_columns(self) -> Columns:
        return self.columns | _VERSIONS

    def ever_with(self, other: "TableState") -> str:
        """Selects at least the rows that either of two releases of one stored table has."""
        first, last = sorted([self, other], key=lambda each: each.release)
        if not last.changes_in:
            return self._stored_rows(last.release, first.release)
        return self._together([self._stored_rows(last.release - 1, first.release), last._added_rows])

    def _stored_rows(self, added_by: int | str, open_after: int | str) -> str:
        return (
            f"select {quote_all(self.columns)} from {quote_table(self.stored_as)} "
            f"where _added <= {added_by} and (_closed is null or _closed > {open_after})"
        )

    def _together(self, parts: Sequence[str]) -> str:
        return f"select * from ({' union all '.join(parts)}) as parts" if parts[1:] else parts[0]

    @property
    def _before(self) -> "TableState":
        return replace(self, release=self.release - 1, changes_in=None)

    @property
    def _added_rows(self) -> str:
        return f"select {quote_all(self.columns)} from {quote_table(self.changes_in or '')} where {CHANGE} <> 'removed'"

    @property
    def _is_replaced(self) -> str:
        is_same = same_key(self.key, quote_table(self.stored_as), "c")
        return f"exists (select 1 from {quote_table(self.changes_in or '')} as c where {is_same})"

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
    layout: Layout | None = None

    @property
    def is_new(self) -> bool:
        """Tells whether it needs a stored table of its own, since no earlier one has its columns and its key."""
        return not self.before or not self.before.has_shape(self.columns, self.key)

    @property
    def stored_columns(self) -> Columns:
        own = {name: "label" if kind == "text" and name in self.key else kind for name, kind in self.columns.items()}
        return own | _VERSIONS


def peek(db: Transaction, state: TableState, sql: str, *values: object) -> list[tuple[Any, ...]]:
    """Runs a query of one table for `status`, the watch or an idle run, which should cost nothing."""
    return db.rows(sql, *values) if state.changes_in else db.peek(state.stored_as, state.stored_columns, sql, *values)


def pending_name(table: str) -> str:
    """Returns where new rows stay for inspection, if they fail their checks."""
    return f"pending.{table.replace('.', '_')}"


def relation_or_nothing(state: TableState | None, declared: Columns) -> Relation:
    return state.relation() if state else nothing(declared)


def taking_back(state: TableState, before: TableState | None) -> list[str]:
    """Returns the statements that remove what an open release has stored. They touch no committed row."""
    stored = quote_table(state.stored_as)
    if before is None or before.stored_as != state.stored_as:
        return [f"drop table if exists {quote_table(each)}" for each in (state.stored_as, state.changes_in) if each]
    if state.changes_in:
        return [f"drop table if exists {quote_table(state.changes_in)}"]
    if not state.is_changed:
        return []
    return [
        f"delete from {stored} where _added = {state.release}",
        f"update {stored} set _closed = null where _closed = {state.release}",
    ]


def fill_from_stored(db: Transaction, before: TableState, new: str, columns: Sequence[str], near: Condition) -> None:
    """Where a row of the table `new` has a null in one of these columns, it takes the value stored under its key."""
    if not (names := list(map(quote, columns))):
        return
    own = quote_table(new)
    same_key = " and ".join(f"{own}.{quote(column)} = s.{quote(column)}" for column in before.key)
    filled = ", ".join(f"{name} = coalesce({own}.{name}, s.{name})" for name in names)
    lacks_one = " or ".join(f"({own}.{name} is null and s.{name} is not null)" for name in names)
    db.send_later(
        f"update {own} set {filled} from {quote_table(before.stored_as)} as s "
        f"where s._closed is null and {near('s')} and {same_key} and ({lacks_one})"
    )


def near_rows(db: Transaction, target: Target, *new: str) -> Condition:
    """Returns a condition on the stored rows that a row of these tables can match: none has an earlier date in its key.

    A distributed engine is also told the least id.
    """
    kinds = ("date", "timestamp", "integer") if db.is_distributed else ("date",)
    if not (names := [each for each in target.key if target.columns[each] in kinds]):
        return every_row
    rows = " union all ".join(f"select {quote_all(names)} from {quote_table(each)}" for each in new)
    [least] = db.rows(f"select {', '.join(f'min({quote(each)})' for each in names)} from ({rows}) as t")
    bounds = {name: _exact_bound(value) for name, value in zip(names, least, strict=True) if value is not None}
    return lambda table: " and ".join(reach.conditions(bounds, target.key, table)) or every_row(table)


def _exact_bound(value: date | int) -> int | str:
    return value if isinstance(value, int) else date(value.year, value.month, value.day).isoformat()


def stored_prefix(table: str) -> str:
    """Returns how the names of its stored tables begin. They end with an underscore and six characters."""
    return f"store.{table.replace('.', '_')}"


def new_state(db: Transaction, target: Target) -> TableState:
    """Names a new stored table. New columns or a new key need one too, so that earlier releases stay as they are."""
    stored_as, number = f"{stored_prefix(target.name)}_{uuid4().hex[:6]}", target.release
    db.lay_out(stored_as, target.key, target.layout)
    return TableState(target.name, number, stored_as, target.columns, list(target.key), target.fingerprint, number)


def index_new_table(db: Transaction, state: TableState) -> None:
    """Call it once the table has its rows, which is several times quicker than before."""
    db.create_key(state.stored_as, [*state.key, "_added"])
    for column in _VERSIONS:
        db.create_index(state.stored_as, [column])
    index_dates(db, state)
    db.update_statistics(state.stored_as)


def index_dates(db: Transaction, state: TableState) -> None:
    """A day's build reads the last days of its inputs, whatever comes first in their keys."""
    for column in state.key[1:]:
        if state.columns[column] in ("date", "timestamp"):
            db.create_index(state.stored_as, [column])


def unchanged(before: TableState, target: Target) -> TableState:
    return replace(before.carried_to(target.release), fingerprint=target.fingerprint)


def store_arrow_anew(db: Transaction, target: Target, batches: Iterable["pa.RecordBatch"]) -> TableState:
    """Gives the open release a new table with these rows. They are written only once, with no scratch table."""
    import pyarrow as pa

    state, schema, counts = new_state(db, target), arrow_schema(target.stored_columns), []

    def with_versions(batch: pa.RecordBatch) -> pa.RecordBatch:
        counts.append(len(batch))
        versions = [pa.repeat(pa.scalar(target.release, pa.int64()), len(batch)), pa.nulls(len(batch), pa.int64())]
        return pa.record_batch([*batch.columns, *versions], schema=schema)

    db.create_table(state.stored_as, target.stored_columns)
    rows = pa.RecordBatchReader.from_batches(schema, map(with_versions, batches))
    db.insert_arrow(state.stored_as, target.stored_columns, rows)
    index_new_table(db, state)
    return replace(state, rows=sum(counts), added=sum(counts))
