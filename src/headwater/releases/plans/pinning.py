"""Chooses the releases that a unit is built from, so that they agree with each other.

Say that crm reads sales directly, and also through finance. If finance has failed, its newest release was built from
older sales, and the newest release of each input would join new sales to old finance. So crm pins the release of sales
that finance was built from. Going back never starves, as waiting for finance would.

The search gives a release to every unit upstream, starting with the newest. Wherever a table was built from another
version of its input than the chosen one, it moves the newer side back, until all agree.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date

from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Pins, Release
from headwater.project.loading import Project
from headwater.project.units import Unit, is_source
from headwater.releases.plans.days import DAY
from headwater.tables.versions import TableState


@dataclass(frozen=True)
class Pinning:
    pins: Pins
    """The release to read of each input unit. If none agree, these are the newest, and are not to be built from."""
    waits_for: list[str] = field(default_factory=list)
    """The units that must catch up before any releases agree."""
    upstream: Pins = field(default_factory=dict)
    """If a pin is older than its unit's newest release: the release of each unit that the pins rest on."""
    slower: list[str] = field(default_factory=list)
    """The units for whose sake a pin is older."""


class _NoAgreement(Exception):
    """No kept releases agree."""


def choose_pins(ledger: Ledger, project: Project, unit: Unit) -> Pinning:
    newest = ledger.releases.newest_numbers(project.upstream(unit))
    if len(newest) < 2 or all(map(is_source, newest)) or not _has_all_inputs(ledger, project, unit, newest):
        return Pinning(newest)
    ledger.releases.newest_numbers(project.ancestors(unit))  # reads them all at once
    search = _Search(ledger, {table: project.owners[table] for table in unit.inputs})
    try:
        search.run()
    except _NoAgreement:
        return Pinning(newest, search.slower_units())
    pins = {name: search.chosen[name] for name in newest}
    if pins == newest:
        return Pinning(newest)
    is_fit = _has_all_inputs(ledger, project, unit, pins) and _may_go_back(ledger, unit, search)
    if not is_fit or _would_go_back_for_an_edit(ledger, project, unit, pins, search.slower_units()):
        return Pinning(newest, search.slower_units())
    return Pinning(pins, upstream=search.chosen, slower=search.slower_units())


def _has_all_inputs(ledger: Ledger, project: Project, unit: Unit, pins: Pins) -> bool:
    """Returns whether these releases have the unit's inputs. A source that has never run reads as empty tables."""
    owners = {table: project.owners[table] for table in unit.inputs}
    found = ledger.tables.of_inputs(pins, owners)
    return all(
        table in found or (is_source(owner) and not ledger.releases.newest(owner)) for table, owner in owners.items()
    )


def _may_go_back(ledger: Ledger, unit: Unit, search: "_Search") -> bool:
    """Returns whether these older releases are fit to build from. The views show only the newest."""
    if unit.reads_views or not search.chosen.keys().isdisjoint(ledger.erasures.unfinished()):
        return False
    for name, number in search.chosen.items():
        if number == ledger.releases.newest_number(name) or not (release := ledger.releases.numbered(name, number)):
            continue
        is_edited = any(_was_edited_since(ledger, release, table) for table in search.tables_of(name))
        if ledger.releases.was_rolled_back(release) or (is_edited and _has_code_from_before(ledger, unit, release)):
            return False
    return True


def _would_go_back_for_an_edit(ledger: Ledger, project: Project, unit: Unit, pins: Pins, slower: list[str]) -> bool:
    """A new model that reads a slower unit must not take the unit's other tables back in time. A rollback may."""
    last = ledger.releases.newest(unit.name)
    if not last or last.code_hash == unit.code_hash:
        return False
    last_pins = ledger.pins.of(last)
    older = {table: owner for table in unit.inputs if pins[owner := project.owners[table]] < last_pins.get(owner, 0)}
    then, now = ledger.tables.at_each([last_pins, pins], older) if older else ({}, {})
    goes_back = any(table in now and now[table].version != state.version for table, state in then.items())
    return goes_back and not any(ledger.holds.of_unit(project.units[name]) for name in slower if name in project.units)


def _was_edited_since(ledger: Ledger, release: Release, table: str) -> bool:
    """Returns whether the table's own code may differ in its unit's newest release from what it was in this one."""
    then, now = ledger.tables.one(release.unit, release.release, table), ledger.tables.newest(release.unit, table)
    if not then or not now:
        return True
    if is_source(release.unit):
        return then.fingerprint != now.fingerprint  # which stands for the table's declaration
    return then.code_hash is None or then.code_hash != now.code_hash


def _has_code_from_before(ledger: Ledger, unit: Unit, release: Release) -> bool:
    """Returns whether the release's code was replaced before the unit got the code that it has now.

    The unit's edit may count on that replacement, as when cents become dollars.
    """
    replaced_at = ledger.releases.sequence_of_next_edit(release)
    if replaced_at is None:
        return False
    edited_at = ledger.releases.sequence_of_last_edit(unit.name, unit.code_hash)
    return edited_at is None or edited_at > replaced_at


@dataclass
class _Search:
    ledger: Ledger
    inputs: dict[str, str]
    """The tables that the unit reads, and the unit that has each."""
    chosen: Pins = field(default_factory=dict)
    _slower: set[str] = field(default_factory=set)
    _reached: dict[str, tuple[str, str]] = field(default_factory=dict)
    """Each table that the inputs rest on, with its unit and the unit that reads it."""

    def run(self) -> None:
        while not self._agrees():
            pass

    def slower_units(self) -> list[str]:
        """Returns the units that were built from older rows than there are now."""
        return sorted(self._slower or set(self.inputs.values()))

    def tables_of(self, unit: str) -> list[str]:
        """Returns those of the unit's tables that the inputs rest on."""
        return [table for table, (owner, _) in self._reached.items() if owner == unit]

    def _agrees(self) -> bool:
        """Follows every input back to its sources. At the first disagreement, it moves a unit back and gives False."""
        waiting = [(table, unit, unit) for table, unit in self.inputs.items()]
        self._reached = {}
        days: dict[str, date] = {}
        for table, unit, reader in waiting:
            if table in self._reached:
                self._require_same_owner(self._reached[table], (unit, reader))
                continue
            self._reached[table] = (unit, reader)
            for source_table, source_unit in self._reads(unit, table):
                if source_table == DAY:
                    days |= self._day_of(unit)
                elif source_unit == unit or self._was_built_from_chosen(unit, source_table, source_unit):
                    waiting.append((source_table, source_unit, unit))
                else:
                    return False
        return self._are_of_one_day(days)

    def _require_same_owner(self, *ways: tuple[str, str]) -> None:
        """A table that has moved to another unit starts anew there, so no version of it is the same in both."""
        if len({unit for unit, _ in ways}) > 1:
            self._slower.update(reader for unit, reader in ways if reader != unit)
            raise _NoAgreement

    def _number(self, unit: str) -> int:
        if unit not in self.chosen:
            self.chosen[unit] = self.ledger.releases.newest_number(unit)
        return self.chosen[unit]

    def _state(self, unit: str, number: int, table: str) -> TableState | None:
        return self.ledger.tables.of_release(unit, number).get(table)

    def _pins(self, unit: str) -> Pins:
        return self.ledger.pins.of_numbered(unit, self._number(unit))

    def _reads(self, unit: str, table: str) -> Iterator[tuple[str, str]]:
        """Yields what the table was built from. If the ledger does not know, that may be all that its release pins."""
        state = self._state(unit, self._number(unit), table)
        if state and state.reads is not None:
            yield from state.reads.items()
        elif state:
            for name, number in self._pins(unit).items():
                yield from ((each, name) for each in self.ledger.tables.of_release(name, number))

    def _was_built_from_chosen(self, reader: str, table: str, owner: str) -> bool:
        """Returns whether the reader's release read the chosen version of the table. If not, the newer goes back."""
        pinned, chosen = self._pins(reader).get(owner, 0), self._number(owner)
        then, now = self._state(owner, pinned, table), self._state(owner, chosen, table)
        if (then and then.version) == (now and now.version):
            return True
        if chosen > pinned:
            if self.chosen[reader] == self.ledger.releases.newest_number(reader):
                self._slower.add(reader)
            self.chosen[owner] = self.ledger.tables.last_release_with(owner, then, through=chosen) if then else pinned
        else:
            last = self.ledger.tables.last_release_with(owner, now, through=pinned) if now else chosen
            self._move_back(reader, self.ledger.pins.last_that_pins(reader, self._number(reader), owner, last))
        return False

    def _day_of(self, unit: str) -> dict[str, date]:
        release = self.ledger.releases.numbered(unit, self._number(unit))
        return {unit: release.day} if release and release.day else {}

    def _are_of_one_day(self, days: dict[str, date]) -> bool:
        """`current_date` is an input like any other. If the days differ, a unit on the latest goes back."""
        if len(set(days.values())) < 2:
            return True
        earliest, latest = min(days, key=days.__getitem__), max(days, key=days.__getitem__)
        self._slower.add(earliest)
        self._move_back(latest, self.ledger.releases.last_through_day(latest, self._number(latest), days[earliest]))
        return False

    def _move_back(self, unit: str, number: int | None) -> None:
        if number is None:
            raise _NoAgreement
        self.chosen[unit] = number
