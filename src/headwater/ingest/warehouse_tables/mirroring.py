"""Brings one table of bronze, and its quarantine, in line with the table that it mirrors."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from functools import partial

from sqlglot import exp

from headwater import clock
from headwater.engines.interface import Filled, Transaction, quote, quote_all, quote_table
from headwater.engines.outside_tables import OutsideTable
from headwater.errors import DataError
from headwater.ingest.doubts import mass_removal
from headwater.ingest.personal.erased_values import ErasedValues
from headwater.ingest.warehouse_tables.erased_rows import ERASED, mark_erased, mark_updates_of_erased
from headwater.ingest.warehouse_tables.progress import Progress
from headwater.ingest.warehouse_tables.quarantine import MOST_REJECTS, store_rejects
from headwater.ingest.warehouse_tables.rules import DELETED, HAS_TWIN, REASON, judged_rows
from headwater.project.declarations.bronze_tables import PROVENANCE, SourceTable
from headwater.sql.query import Query, Relation, whole
from headwater.tables import versions
from headwater.tables.pairing import same_key
from headwater.tables.storing import Replaced, rows_with_keys, store_difference
from headwater.tables.versions import TableState, Target, unchanged

_IS_REJECTED = f"{REASON} not in ('{DELETED}', '{ERASED}')"


@dataclass(frozen=True)
class Mirrored:
    rows: TableState
    rejects: TableState
    progress: Progress


@dataclass(frozen=True)
class Mirror:
    db: Transaction
    unit: str
    table: SourceTable
    rows: Target
    rejects: Target
    declared: str
    """A hash of the table's declaration. Its fingerprint also has the erasures."""
    erased: ErasedValues | None
    remember_keys: Callable[[dict[str, set[str]]], object]
    """Notes the keys under which an erased value has come, by that value's column."""
    is_refresh: bool
    """A person has asked for just the rows that the table has now, however many that removes."""

    @property
    def _continued(self) -> TableState | None:
        """Returns the stored rows, unless an edit or a full refresh has made them void."""
        before = self.rows.before
        return before if before and before.code_hash == self.declared and not self.is_refresh else None

    @property
    def _up_to_date(self) -> TableState | None:
        """Returns the same, if there has been no erasure since either."""
        before = self._continued
        return before if before and before.fingerprint == self.rows.fingerprint else None

    @property
    def _has_twins(self) -> bool:
        if not (rejects := self.rejects.before) or not rejects.rows:
            return False
        sql = f"select count(*) from ({rejects.select()}) as t where reason like '{HAS_TWIN}%'"
        return bool(versions.peek(self.db, rejects, sql)[0][0])

    def update(self, outside: OutsideTable, last: Progress | None, *, compares: bool) -> Mirrored:
        """Stores the table's changes. It reads all rows if there is no `last` progress, or if it `compares`."""
        rows_before, rejects_before = self._up_to_date, self.rejects.before
        since = last.since(self.table) if last and rows_before and not compares else None
        if last and rows_before and rejects_before and last.has_seen(outside.stamp, needs_all_rows=since is None):
            may_pass_by_now = self.table.may_take_rejects_later and rejects_before.rows
            if not may_pass_by_now:
                return Mirrored(unchanged(rows_before, self.rows), unchanged(rejects_before, self.rejects), last)
        read = self.db.scratch_from(self.rows.columns | {REASON: "text"}, self._query(outside, since)).table
        if self.erased:
            self.remember_keys(mark_erased(self.db, self.erased, read, self._up_to_date))
            if self._continued and not self._up_to_date:
                mark_updates_of_erased(self.db, self.erased, read, self._continued)
        reasons, highest = self._counts(read)
        valid_count, erased_count = reasons.pop(None, 0), reasons.pop(ERASED, 0)
        has_others = bool(reasons.pop(DELETED, 0) or erased_count or reasons)
        self._require_few_rejects(reasons, rows_before.rows if rows_before and since is not None else valid_count)

        others = self._set_aside(read) if has_others else None
        rows = self._store_rows(Filled(read, valid_count), others, is_whole=since is None)
        self._require_few_removed(rows, 0 if rows_before else erased_count, reasons.total())
        rejected = self._rejects_in(others) if others and reasons else None
        in_part = [] if since is None else list(filter(None, [read, others]))
        rejects = store_rejects(self.db, self.table, self.rejects, rejected, in_part)

        column = self.table.cursor.column if self.table.cursor else None
        progress = Progress(clock.now(), True, outside.stamp, column, highest)
        if last and since is not None:
            highest = last.highest if highest is None else highest
            progress = replace(progress, compared_at=last.compared_at, is_compared=False, highest=highest)
        return Mirrored(replace(rows, code_hash=self.declared), rejects, progress)

    def _query(self, outside: OutsideTable, since: int | date | None) -> Query:
        """A row's `_delivery` is the release that brought it."""
        query = judged_rows(self.table, outside, since, has_twins=since is not None and self._has_twins)
        values = (self.table.table, 0, self.rows.release)
        provenance = [exp.convert(value).as_(name) for name, value in zip(PROVENANCE, values, strict=True)]
        *columns, reason = query.tree.selects
        return replace(query, tree=query.tree.select(*columns, *provenance, reason, append=False))

    def _counts(self, read: str) -> tuple[Counter[str | None], int | str | None]:
        """Returns how many rows have each reason, and the highest value of the cursor that can be believed.

        A time in the future would stop the cursor for good, and so would a number that is far longer than most.
        """
        value, length, values = "0", "", []
        if cursor := self.table.cursor:
            value, kind = quote(cursor.column), self.table.columns[cursor.column].type
            if kind == "integer":
                length = f", length(cast({value} as text))"
            else:
                value = f"case when {value} <= ? then {value} end"
                values.append(clock.now().date() if kind == "date" else clock.now())
        sql = f"select {REASON}, count(*), max({value}) from {quote_table(read)} group by {REASON}{length}"
        found = self.db.rows(sql, *values)
        reasons, lengths = Counter[str | None](), Counter[int]()
        for reason, rows, highest in found:
            reasons[reason] += rows
            lengths[len(str(highest))] += rows if highest is not None else 0
        usual = min(lengths, key=lambda each: (-lengths[each], each), default=0)
        believed = (each for _, _, each in found if each is not None and (not length or len(str(each)) <= usual + 1))
        most = max(believed, default=None)
        return reasons, most.isoformat() if isinstance(most, date) else most

    def _set_aside(self, read: str) -> str:
        """Moves all but the valid rows to another table, and returns that."""
        every = whole(read, self.rows.columns | {REASON: "text"})
        others = self.db.scratch_of(replace(every, select=f"{every.select} where {REASON} is not null"))
        self.db.send_later(f"delete from {quote_table(read)} where {REASON} is not null")
        return others.table

    def _store_rows(self, valid: Filled, others: str | None, *, is_whole: bool) -> TableState:
        """A row whose update is rejected keeps its old values, as with any other source."""
        store = partial(store_difference, self.db, self.rows, valid, ignored=PROVENANCE)
        if not (before := self._continued):
            return store()
        if is_whole:
            return store(self._unless_rejected(Replaced(before.select()), others))
        tables = list(filter(None, [valid.table, others]))
        near = versions.near_rows(self.db, self.rows, *tables)
        with self.db.looking_up(tables, before.rows):
            return store(self._unless_rejected(rows_with_keys(before, tables, near), others))

    def _unless_rejected(self, replaced: Replaced, others: str | None) -> Replaced:
        if not others:
            return replaced
        is_same = same_key(self.table.key, "o", "kept")
        is_rejected = f"exists (select 1 from {quote_table(others)} as o where {is_same} and {_IS_REJECTED})"
        return replace(replaced, select=f"select * from ({replaced.select}) as kept where not {is_rejected}")

    def _rejects_in(self, others: str) -> Relation:
        columns = {name: each.type for name, each in self.table.columns.items()} | {REASON: "text"}
        listed, is_update, stored = ", ".join(f"o.{quote(name)}" for name in columns), "0", ""
        if before := self._continued:
            near = versions.near_rows(self.db, self.rows, others)
            keys = f"select {quote_all(self.table.key)} from ({before.select()}) as s where {near('s')}"
            stored = f"left join ({keys}) as b on {same_key(self.table.key, 'b', 'o')}"
            is_update = f"case when b.{quote(self.table.key[0])} is null then 0 else 1 end"
        rows = f"{quote_table(others)} as o {stored} where {_IS_REJECTED}"
        select = f"select {listed}, {is_update} as _hw_is_update from {rows}"
        return Relation(columns | {"_hw_is_update": "integer"}, select)

    def _require_few_rejects(self, reasons: Counter[str | None], valid_count: int) -> None:
        rejected, allowed = reasons.total(), self.table.max_rejected_share
        if rejected > min(MOST_REJECTS, allowed * (rejected + valid_count)):
            limit = f"max_rejected_share allows {allowed * 100:g}%"
            if rejected > MOST_REJECTS:
                limit = f"a run can quarantine {MOST_REJECTS:,}"
            [(reason, rows)] = reasons.most_common(1)
            raise DataError(
                f"{self.table.table}: {rejected:,} of {rejected + valid_count:,} rows break a rule, and {limit}. "
                f"In {rows:,} of them, {reason}. Nothing was loaded."
            )

    def _require_few_removed(self, rows: TableState, erased_count: int, rejected_count: int) -> None:
        """A tool that loads its table anew empties it first."""
        if not (before := self.rows.before) or self.is_refresh:
            return
        removed = max(rows.removed, before.rows - rows.rows) - erased_count
        if evidence := mass_removal(self.table, removed, before.rows, rejected_count):
            raise DataError(
                f"{self.table.table} was not loaded: {evidence} If the tool that loads it is still at work, a later "
                f"run will pass. If it is right, raise max_removed_share, or run: "
                f"headwater replay {self.unit} --full-refresh"
            )
