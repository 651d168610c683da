"""Decides how much of a table a fetch asks for, and how much of what it gets goes to the stage."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from headwater import clock
from headwater.engines.interface import quote
from headwater.ingest import delivery_log, doubts
from headwater.ingest.fetchers.fetch import Fetch
from headwater.ingest.merge import declarations
from headwater.ingest.stage import comparisons
from headwater.ingest.stage.comparisons import Comparison
from headwater.ingest.stage.manifests import checksum
from headwater.ingest.stored import Stored
from headwater.ledger.deliveries import Delivery, Scope
from headwater.project.spec import digest
from headwater.releases.personal import erasures

if TYPE_CHECKING:
    from headwater.ingest.fetchers.differences import Difference
    from headwater.ingest.fetchers.ranges import Ranges

_SMALLEST_HASHED = 8 * 2**10
"""In bytes. The difference of a smaller fetch would be no smaller than the fetch."""
_EARLY = 0.95
"""A daily run may start a little sooner than a day after the last."""


class TableFetch:
    def __init__(self, fetch: Fetch, name: str, *, has_position: bool = False) -> None:
        """`has_position` says that the table's cursor has somewhere to start from."""
        self._fetch, self._name, self._table = fetch, name, fetch.source.tables[name]
        self._is_compared = fetch.source.compares(self._table)
        with fetch.reader.transaction() as db:
            log = fetch.reader.log_in(db.ledger)
            last = log.last_of(name)
            self._last, self._last_load = (last[0] if last else None), (last[1] if last else None)
            self._cursor = log.cursor(name) if self._table.cursor else None
            self._fingerprint = erasures.fingerprint(db.ledger, fetch.step.unit, name)
        is_partial = fetch.backfill is not None and self._table.cursor is not None
        self.reads_all = not is_partial and (not has_position or self._is_to_be_compared())

    @cached_property
    def stored(self) -> Stored | None:
        """Returns what the warehouse has of the table, if that is just what the stage's deliveries give today."""
        fetch, unit = self._fetch, self._fetch.step.unit.name
        if fetch.is_full_refresh or not fetch.source.stores_differences(self._table):
            return None
        with fetch.reader.transaction() as db:
            log = fetch.reader.log_in(db.ledger)
            has_caught_up = log.withdrawn == delivery_log.as_released(db.ledger, unit).withdrawn
            has_caught_up &= not any(each.table_name == self._name for each in log.waiting())
            released = db.ledger.tables.of_release(unit, db.ledger.releases.newest_number(unit))
        found = Stored.of(fetch.step.warehouse.engine.transaction, released, self._name)
        return found if has_caught_up and found.rows and found.rows.fingerprint == self._fingerprint else None

    @cached_property
    def has_unhashed_rows(self) -> bool:
        """Tells whether bronze has rows of deliveries that had no hashes.

        No difference can say that one of those is gone.
        """
        assert self.stored is not None
        rows, hashes = self.stored.rows, self.stored.hashes
        if not rows or not rows.rows or not hashes:
            return self.row_count > 0
        has_only_valid_rows = not self._table.deleted_when and not (self.stored.rejects and self.stored.rejects.rows)
        if has_only_valid_rows and hashes.rows == rows.rows:
            return False
        same_key = " and ".join(f"b.{quote(name)} = h.{quote(name)}" for name in rows.key)
        is_hashed = f"exists (select 1 from ({hashes.select()}) as h where {same_key})"
        with self.stored.transaction() as db:
            return bool(db.rows(f"select count(*) from ({rows.select()}) as b where not {is_hashed}")[0][0])

    @property
    def can_compare_ranges(self) -> bool:
        """A reject that may have become valid must come again, though its range has not changed."""
        stored = self.stored
        if not self.reads_all or not stored or not stored.hashes or self._must_replace_whole():
            return False
        retries_rejects = self._table.may_take_rejects_later and stored.rejects and stored.rejects.rows
        return not self.has_unhashed_rows and not retries_rejects

    def deliveries(
        self, file: Path, cursor: str | None = None, *, has_hashes: bool = False, ranges: "Ranges | None" = None
    ) -> Iterator[Delivery]:
        """Yields the fetched file or its difference, unless neither is news."""
        is_worth_hashing = self._is_compared or file.stat().st_size >= _SMALLEST_HASHED
        if not has_hashes and is_worth_hashing and self._fetch.source.stores_differences(self._table):
            from headwater.ingest.fetchers.hashing import with_hashes

            hashed = with_hashes(file)
            file, has_hashes = hashed or file, hashed is not None
        found = self._difference(file, ranges) if has_hashes else None
        self._note_comparison(found)
        if found is None:
            yield from self._unless_repeated(file, cursor, self._scope(is_whole=self.reads_all and not ranges))
        elif found.sent_count or found.removed or self._last_failed or self._must_be_logged(cursor):
            rows = self.row_count
            doubt = doubts.mass_removal(self._table, found.gone_count, rows) if self._guards_removals else None
            for delivery in self._unless_repeated(found.file, cursor, "difference", found.removed):
                yield replace(delivery, row_count=max(found.fetched_count, rows if ranges else 0), doubt=doubt)

    @property
    def row_count(self) -> int:
        """Returns how many rows bronze has, if it can be compared with."""
        return self.stored.rows.rows if self.stored and self.stored.rows else 0

    @property
    def _last_failed(self) -> bool:
        return bool(self._last_load and self._last_load.error)

    @property
    def _guards_removals(self) -> bool:
        return self._table.apply == "replace" and self._fetch.source.type != "python"

    def _must_be_logged(self, cursor: str | None) -> bool:
        """A delivery without rows still moves the cursor. And a python source says itself when it has nothing new."""
        return self._fetch.source.type == "python" or (cursor is not None and cursor != self._cursor)

    def _is_to_be_compared(self) -> bool:
        """A table that does not say how to apply is never replaced, so it waits until it can be compared."""
        fetch, cursor = self._fetch, self._table.cursor
        if not self._is_compared or not cursor:
            return False
        last = self._last_comparison
        is_recent = last and last.of == self._basis and clock.now() - last.at < cursor.compare_every * _EARLY
        is_due = not is_recent or fetch.step.run.is_by_hand or self._last_failed
        return is_due and (self._table.apply == "replace" or self.stored is not None)

    @property
    def _basis(self) -> str:
        return digest(self._fingerprint, self._fetch.origin_of(self._name), self._fetch.reader.extent.revision)

    def _must_replace_whole(self) -> bool:
        """Only a whole fetch can remove rows that have no hash, or the rejects of a refused delivery."""
        assert self.stored
        if not self.reads_all or self._table.apply != "replace":
            return False
        was_refused = self._last_load and self._last_load.error and not self._last_load.is_doubted
        return bool(was_refused) or not self.stored.hashes or self.has_unhashed_rows

    def _difference(self, file: Path, ranges: "Ranges | None") -> "Difference | None":
        """Returns None if the file is to be stored as it is."""
        from headwater.ingest.fetchers.differences import Coverage, difference

        if not self.stored or self._must_replace_whole():
            return None
        coverage = Coverage(self.reads_all, ranges, self.reads_all and self.has_unhashed_rows)
        found = difference(self._fetch, self._name, file, self.stored, coverage)
        is_whole = self.reads_all and not ranges and self._table.apply == "replace"
        return None if found and is_whole and found.sent_count > found.fetched_count / 2 else found

    def _note_comparison(self, found: "Difference | None") -> None:
        """A table that had a cursor may be replaced without one for a while, and then has no rows that are gone."""
        if not self.reads_all:
            return
        is_replaced = self._table.apply == "replace" or self._fetch.is_full_refresh
        if self._is_compared:
            is_noted = is_replaced or found is not None or self._last is None
        else:
            is_noted = is_replaced and bool(self._last_comparison and self._last_comparison.gone_count)
        if is_noted:
            gone_count = found.gone_count if found and not is_replaced else 0
            self._fetch.comparisons[self._name] = Comparison(clock.now(), self._basis, gone_count)

    @cached_property
    def _last_comparison(self) -> Comparison | None:
        return comparisons.read(self._fetch.stage.folder, self._fetch.step.unit.name).get(self._name)

    def _scope(self, *, is_whole: bool) -> Scope | None:
        is_mirror = self._table.cursor is not None and self._table.apply == "replace"
        if self._fetch.is_full_refresh or (is_mirror and is_whole):
            return "all_rows"
        return "some_rows" if self._table.cursor else None

    def _unless_repeated(
        self, file: Path, cursor: str | None, scope: Scope | None, removed: Path | None = None
    ) -> Iterator[Delivery]:
        last, fetch = self._last, self._fetch
        if last and fetch.source.type != "python" and not fetch.is_full_refresh:
            as_before = (last.checksum, last.source_cursor, last.removed) == (
                checksum(file),
                cursor,
                removed and checksum(removed),
            )
            if as_before and self._applies_as_last(scope) and not self._may_have_come_due():
                return
        delivery = fetch.delivery(self._name, file, cursor)
        yield replace(delivery, scope=scope, removed=fetch.stage.keep(removed) if removed else None)

    def _may_have_come_due(self) -> bool:
        """Returns whether a row of the last delivery that was in the future then may not be so any more."""
        assert self._last is not None
        has_rule = any(each.not_future for each in self._table.columns.values())
        has_rejects = bool(self._last_load and self._last_load.invalid_count)
        return has_rule and has_rejects and clock.now() - self._last.received_at > timedelta(days=1) * _EARLY

    def _applies_as_last(self, scope: Scope | None) -> bool:
        """The same rows must come again if they are now to replace the table, and were not then."""
        assert self._last is not None
        source_type, then = self._fetch.source.type, declarations.noted_in(self._last_load)
        now = declarations.apply_of(self._table, replace(self._last, scope=scope), None, source_type)
        return now != "replace" or declarations.apply_of(self._table, self._last, then, source_type) == now
