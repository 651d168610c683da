"""The state of each table in each release."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import chain
from typing import Any

from headwater.engines.interface import in_batches, placeholders
from headwater.ledger.records.releases import OF_RELEASE, Release, Releases
from headwater.ledger.statements import Records
from headwater.tables.reach import Reach
from headwater.tables.versions import TableState

States = dict[str, TableState]
_LASTING = (
    "table_name, stored_as, column_types, key_columns, reads, code_hash, origins, reaches, fingerprint, changed_in, "
    "row_count"
)
_CHANGES = "added_count, changed_count, removed_count"


class Tables(Records):
    def pinned(self, pins: Mapping[str, int], names: Collection[str] | None = None) -> States:
        """Returns all the tables in these releases, unless some are named.

        A table that has moved may still be in a release of the unit that it left. The release that came later has it.
        """
        found = self._read(pins.items(), names)
        if len({state.name for _, state in found}) < len(found):
            releases = {unit: Releases(self._sql).numbered(unit, number) for unit, number in pins.items()}
            order = {unit: release.sequence or 0 for unit, release in releases.items() if release}
            found.sort(key=lambda each: order.get(each[0], 0))
        return {state.name: state for _, state in found}

    def of_inputs(self, pins: Mapping[str, int], owners: Mapping[str, str]) -> States:
        """Returns each table as its owner has it. One that has moved may still be in a release of another unit."""
        return self.at_each([pins], owners)[0]

    def at_each(self, pin_sets: Sequence[Mapping[str, int]], owners: Mapping[str, str]) -> list[States]:
        """Does what `of_inputs` does, for several sets of pins in one query."""
        releases = {(unit, pins[unit]) for pins in pin_sets for unit in owners.values() if pins.get(unit)}
        found = sorted(self._read(releases, owners), key=lambda each: each[1].name)
        own = [(unit, state) for unit, state in found if owners[state.name] == unit]
        return [{state.name: state for unit, state in own if state.release == pins.get(unit)} for pins in pin_sets]

    def of_release(self, unit: str, number: int) -> States:
        return self.pinned({unit: number})

    def one(self, unit: str, number: int, name: str) -> TableState | None:
        return self.pinned({unit: number}, [name]).get(name)

    def newest(self, unit: str, name: str) -> TableState | None:
        return self.one(unit, Releases(self._sql).newest_number(unit), name)

    def units_with(self, name: str) -> list[str]:
        """Returns the units that have this table in any release that is kept or open."""
        sql = "select distinct unit from ledger.tables where table_name = ?"
        return [unit for (unit,) in self._sql.recall(["tables"], sql, name)]

    def last_shown(self, unit: str, name: str) -> TableState | None:
        """Returns the table in the unit's last kept release that has it. One that is moving keeps that view."""
        sql = "select max(release) from ledger.tables where unit = ? and table_name = ? and release <= ?"
        number = self._sql.value(sql, unit, name, Releases(self._sql).newest_number(unit))
        return self.one(unit, number, name) if number else None

    def last_release_with(self, unit: str, state: TableState, *, through: int) -> int:
        """Returns the unit's last kept release, up to that one, in which the table still has this version."""
        these = "unit = ? and release >= ? and release <= ? and table_name = ? and changed_in = ?"
        sql = f"select max(release) from ledger.tables where {these}"
        return int(self._sql.value(sql, unit, state.release, through, state.name, state.changed_in) or state.release)

    def changed_since(self, unit: str, number: int, names: Sequence[str]) -> datetime | None:
        """Returns when one of these tables first changed after that release."""
        sql = (
            "select min(r.committed_at) from ledger.releases as r "
            "join ledger.tables as t on t.unit = r.unit and t.release = r.release and t.changed_in = r.release "
            f"where r.unit = ? and r.release > ? and t.table_name in ({placeholders(names)})"
        )
        first: datetime | None = self._sql.value(sql, unit, number, *names)
        return first

    def first_with_each_stored_table(self, name: str) -> list[tuple[str, int]]:
        """Returns the first kept release of each stored table that this one has had, oldest first."""
        sql = (
            "select t.unit, t.release, t.stored_as from ledger.tables as t "
            "join ledger.releases as r on r.unit = t.unit and r.release = t.release "
            "where t.table_name = ? and r.committed_at is not null order by r.sequence desc"
        )
        first = {stored_as: (unit, number) for unit, number, stored_as in self._sql.rows(sql, name)}
        return list(reversed(first.values()))

    def code_before(self, sequence: int) -> set[tuple[str, str]]:
        """Returns the tables, each with every hash that its model had before that commit, in any unit."""
        sql = (
            "select distinct t.table_name, t.code_hash from ledger.tables as t "
            "join ledger.releases as r on r.unit = t.unit and r.release = t.release where r.sequence < ?"
        )
        return {(table, code_hash) for table, code_hash in self._sql.rows(sql, sequence)}

    def stored_between(self, unit: str, after: int, before: int) -> tuple[set[str], set[str]]:
        """Returns the stored tables that changed between two releases: those that either still has, and the others."""
        between = "unit = ? and release > ? and release < ? and changed_in > ?"
        changed = set(
            self._sql.rows(f"select distinct stored_as from ledger.tables where {between}", unit, after, before, after)
        )
        used = set(
            self._sql.rows(
                "select stored_as from ledger.tables where unit = ? and release in (?, ?)", unit, after, before
            )
        )
        return {name for (name,) in changed & used}, {name for (name,) in changed - used}

    def in_use(self, units: Collection[str] | None = None) -> set[str]:
        """Returns every stored table, and every table of changes, that any release has: of any unit, or of these."""
        rows = self._sql.rows("select distinct unit, stored_as, changes_in from ledger.tables")
        return {name for unit, *names in rows if units is None or unit in units for name in names if name}

    def record(self, unit: str, state: TableState) -> None:
        row = {
            "unit": unit,
            "release": state.release,
            "table_name": state.name,
            "stored_as": state.stored_as,
            "column_types": json.dumps(state.columns),
            "key_columns": json.dumps(state.key),
            "fingerprint": state.fingerprint,
            "changed_in": state.changed_in,
            "row_count": state.rows,
            "added_count": state.added,
            "changed_count": state.changed,
            "removed_count": state.removed,
            "reads": None if state.reads is None else json.dumps(state.reads),
            "code_hash": state.code_hash,
            "origins": state.recorded_origins,
            "changes_in": state.changes_in,
            "reaches": json.dumps(state.reaches) if state.reaches else None,
        }
        self._sql.insert("tables", row)

    def record_origins(self, unit: str, state: TableState) -> None:
        these = f"{OF_RELEASE} and table_name = ?"
        self._sql.update("tables", {"origins": state.recorded_origins}, these, unit, state.release, state.name)

    def note_applied(self, release: Release) -> None:
        """Notes that the release's changes are in its stored tables now."""
        self._sql.update("tables", {"changes_in": None}, OF_RELEASE, release.unit, release.release)

    def carry_over(self, release: Release, names: Iterable[str]) -> None:
        """Gives the open release these tables as the one before has them."""
        for some in in_batches(names):
            sql = (
                f"insert into ledger.tables (unit, release, {_LASTING}, {_CHANGES}) "
                f"select unit, release + 1, {_LASTING}, 0, 0, 0 from ledger.tables "
                f"where {OF_RELEASE} and table_name in ({placeholders(some)})"
            )
            self._sql.write("tables", sql, release.unit, release.release - 1, *some)

    def forget(self, release: Release, names: Iterable[str]) -> None:
        for some in in_batches(names):
            these = f"{OF_RELEASE} and table_name in ({placeholders(some)})"
            self._sql.delete("tables", these, release.unit, release.release, *some)

    def _read(
        self, releases: Collection[tuple[str, int]], names: Collection[str] | None
    ) -> list[tuple[str, TableState]]:
        """Returns each state with its unit."""
        condition = " or ".join([OF_RELEASE] * len(releases)) or "1 = 0"
        sql = f"select unit, release, {_LASTING}, {_CHANGES}, changes_in from ledger.tables where ({condition})"
        values = list(chain.from_iterable(releases))
        if names is None:
            rows = self._sql.recall(["tables"], sql, *values)
        else:
            rows = []
            for some in in_batches(names):
                rows += self._sql.recall(["tables"], f"{sql} and table_name in ({placeholders(some)})", *values, *some)
        return [(unit, _decoded(*row)) for unit, *row in sorted(rows)]


def _decoded(number: int, name: str, stored_as: str, *rest: Any) -> TableState:
    columns, key, reads, code_hash, origins, reaches, *counts, changes_in = rest
    state = TableState(name, number, stored_as, json.loads(columns), json.loads(key), *counts)
    reads = None if reads is None else json.loads(reads)
    state = replace(state, reaches=tuple(Reach(*each) for each in json.loads(reaches or "[]")))
    return replace(state, reads=reads, code_hash=code_hash, recorded_origins=origins, changes_in=changes_in)
