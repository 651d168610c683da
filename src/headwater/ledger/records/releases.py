"""Which releases are committed, and which one is open."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from datetime import date, datetime
from typing import Any

from headwater import clock
from headwater.engines.interface import in_batches, quote
from headwater.errors import ActionError
from headwater.ledger import intent
from headwater.ledger.intent import Intent, Replay, Rollback
from headwater.ledger.statements import Records
from headwater.project.spec import digest

Pins = dict[str, int]
"""The release of each input unit. 0 is none."""


@dataclass(frozen=True)
class Release:
    unit: str
    release: int
    """Its number, which comes round again when a warehouse is restored from a backup."""
    release_id: str
    """Never repeats. Whatever lies outside the warehouse knows a release by this."""
    run_id: str
    cause: str
    intent: Intent
    code_hash: str
    fingerprint: str
    """Stands for the code and the exact inputs. A unit whose fingerprint would not change is idle."""
    follows_rollback: bool
    """A rollback or a resume, here or upstream, is why it differs from the release before."""
    opened_at: datetime
    tasks: list[str] | None = None
    """While it is open: which of the tasks between the first and the last have work to do. None is all."""
    publish_id: str | None = None
    """Noted before the control document is switched, so that a run which dies then is known to have published."""
    committed_at: datetime | None = None
    sequence: int | None = None
    """Orders the commits of all units, whatever the clocks say."""
    is_kept: bool = True
    """A pruned release keeps only this row, so that a time in it is never answered from another."""
    code_origin: str | None = None
    """The checkout that its code came from, as `checkouts.py` writes that. Version 0.3 did not note it."""
    day: date | None = None
    """What `current_date` is in it, if its unit reads that."""
    head_token: str | None = None
    """With a ledger of its own: the decision to release it, as the token that its unit's head row had then."""

    @property
    def is_full_refresh(self) -> bool:
        """An incremental table of dbt or Dataform would keep the rows that a rollback took out of its sources."""
        return self.follows_rollback or (isinstance(self.intent, Replay) and self.intent.is_full_refresh)

    def has_work_for(self, task: str) -> bool:
        return self.tasks is None or task in self.tasks


_COLUMNS = [each.name for each in fields(Release)]
RELEASE_COLUMNS = ", ".join(f"r.{quote(name)}" for name in _COLUMNS)
OF_RELEASE = "unit = ? and release = ?"
_KEPT = "from ledger.releases where unit = ? and is_kept = ?"


def run_key(run_id: str) -> str:
    """Returns a short key for a run, whose id can be too long for an index."""
    return digest(run_id)


def decoded_release(row: Sequence[Any]) -> Release:
    stored = dict(zip(_COLUMNS, row, strict=True))
    decoded = {"intent": intent.decode(stored["intent"]), "tasks": json.loads(stored["tasks"] or "null")}
    return Release(**stored | decoded)


@dataclass
class _Standing:
    """Where a unit stands, which every task asks several times."""

    newest: Release | None = None
    uncommitted: Release | None = None
    fetched: str | None = None
    """The result of the newest release's `fetch`."""


class Releases(Records):
    def numbered(self, unit: str, number: int) -> Release | None:
        return next(iter(self._select(OF_RELEASE, unit, number)), None)

    def newest(self, unit: str) -> Release | None:
        """Returns the unit's last committed release."""
        return self._standings([unit])[unit].newest

    def newest_number(self, unit: str) -> int:
        return self.newest_numbers([unit])[unit]

    def newest_numbers(self, units: Collection[str]) -> Pins:
        return {unit: each.newest.release if each.newest else 0 for unit, each in self._standings(units).items()}

    def newest_of_all(self) -> dict[str, Release]:
        """Returns the newest release of every unit that has one."""
        return {unit: each.newest for unit, each in self._standings(self._every_number()).items() if each.newest}

    def newest_numbers_now(self) -> Pins:
        """Returns those of all units, and always asks the database."""
        return dict(self._sql.rows("select unit, newest from ledger.units"))

    def last_opened(self) -> Pins:
        """Returns the number of each unit's last release, whether that is committed or open."""
        return dict(self._sql.rows("select unit, max(release) from ledger.releases group by unit"))

    def kept_ids(self) -> set[str]:
        return {each for (each,) in self._sql.rows("select release_id from ledger.releases where is_kept = ?", True)}

    def last_fetched(self, unit: str) -> str | None:
        """Returns the result of `fetch` in a source's newest release, as JSON."""
        return self._standings([unit])[unit].fetched

    def uncommitted(self, unit: str) -> Release | None:
        return self._standings([unit])[unit].uncommitted

    def kept(self, unit: str, number: int) -> Release | None:
        """Returns a committed release, unless it has been pruned."""
        release = self.numbered(unit, number)
        return release if release and release.committed_at and release.is_kept else None

    def kept_by_id(self, release_id: str) -> Release | None:
        return next((each for each in self._select("release_id = ?", release_id) if each.is_kept), None)

    def require_kept(self, unit: str, number: int | None) -> Release:
        if number is not None and (release := self.kept(unit, number)):
            return release
        numbers = sorted(
            each for (each,) in self._sql.rows(f"select release {_KEPT} and committed_at is not null", unit, True)
        )
        known = f"It keeps {', '.join(map(str, numbers[-10:]))}{' and earlier ones' * (len(numbers) > 10)}."
        lacks = "a rollback needs `to_release`" if number is None else f"{unit} has no release {number}"
        raise ActionError(f"{lacks}. {known if numbers else 'It has none yet.'}")

    def kept_before(self, unit: str, number: int) -> list[int]:
        return sorted(each for (each,) in self._sql.rows(f"select release {_KEPT} and release < ?", unit, True, number))

    def first_kept_from(self, unit: str, number: int) -> int | None:
        found: int | None = self._sql.value(f"select min(release) {_KEPT} and release >= ?", unit, True, number)
        return found

    def first_kept_after(self, unit: str, moment: datetime) -> int | None:
        found: int | None = self._sql.value(f"select min(release) {_KEPT} and committed_at > ?", unit, True, moment)
        return found

    def latest(self, limit: int, *, unit: str | None = None, changing: str | None = None) -> list[Release]:
        """Returns the last kept releases, newest first: of all units, of one, or those that changed a table."""
        sql = "select r.sequence, r.unit, r.release from ledger.releases as r"
        is_listed = "r.committed_at is not null and r.is_kept = ?"
        if changing:
            changes = (
                "join ledger.tables as t on t.unit = r.unit and t.release = r.release and t.changed_in = t.release"
            )
            rows = self._sql.rows(f"{sql} {changes} where {is_listed} and t.table_name = ?", True, changing)
        elif unit:
            rows = self._sql.rows(f"{sql} where {is_listed} and r.unit = ?", True, unit)
        else:
            rows = self._sql.rows(f"{sql} where {is_listed}", True)
        return [self.require_kept(name, number) for _, name, number in sorted(rows, reverse=True)[:limit]]

    def current_at(self, unit: str, moment: datetime) -> Release | None:
        number = self._sql.value(
            "select max(release) from ledger.releases where unit = ? and committed_at <= ?", unit, moment
        )
        return self.numbered(unit, number) if number else None

    def last_before(self, unit: str, other_unit: str, other_release: int) -> Release | None:
        """Returns the unit's last release that was committed before that one."""
        other = self.numbered(other_unit, other_release)
        sql = "select max(release) from ledger.releases where unit = ? and sequence < ?"
        number = self._sql.value(sql, unit, other.sequence) if other and other.sequence else None
        return self.numbered(unit, number) if number else None

    def of_run(self, unit: str, run_id: str) -> Release | None:
        """Returns the run's release. A run that was cleared has several, and then it is the last."""
        found = self._select("unit = ? and run_key = ?", unit, run_key(run_id))
        return max(found, key=lambda each: each.release, default=None)

    def ids(self, unit: str, *, after: int) -> list[str]:
        """Returns the ids of the unit's committed releases after that one."""
        sql = "select release_id from ledger.releases where unit = ? and release > ? and committed_at is not null"
        return [each for (each,) in self._sql.rows(f"{sql} order by release", unit, after)]

    def first_commit(self, unit: str) -> datetime | None:
        first = self.numbered(unit, 1)
        return first.committed_at if first else None

    def last_through_day(self, unit: str, before: int, day: date) -> int | None:
        """Returns the unit's last kept release before that one whose `current_date` is no later than the day."""
        sql = f"select max(release) {_KEPT} and release < ? and {quote('day')} <= ?"
        found: int | None = self._sql.value(sql, unit, True, before, day)
        return found

    def was_rolled_back(self, release: Release) -> bool:
        """Returns whether a later rollback took this release back, and none has gone forward to it again."""
        condition = "unit = ? and release > ? and cause = 'rollback' and committed_at is not null"
        rollbacks = sorted(self._select(condition, release.unit, release.release), key=lambda each: -each.release)
        stands_on = self.newest_number(release.unit)
        for rollback in rollbacks:
            if rollback.release <= stands_on and isinstance(rollback.intent, Rollback):
                stands_on = rollback.intent.to_release or 0
        return stands_on < release.release

    def sequence_of_next_edit(self, release: Release) -> int | None:
        """Returns when, in the order of all commits, its unit first released other code after this release."""
        sql = "select min(sequence) from ledger.releases where unit = ? and release > ? and code_hash <> ?"
        found: int | None = self._sql.value(sql, release.unit, release.release, release.code_hash)
        return found

    def sequence_of_last_edit(self, unit: str, code_hash: str) -> int | None:
        """Returns when, in the order of all commits, the unit began to release this code. None if it has yet to."""
        with_other_code = "from ledger.releases where unit = ? and code_hash <> ? and committed_at is not null"
        last_other = self._sql.value(f"select coalesce(max(release), 0) {with_other_code}", unit, code_hash)
        first = self.numbered(unit, last_other + 1)
        return first.sequence if first else None

    def any_follows_rollback(self, unit: str, *, after: int, through: int) -> bool:
        these = "unit = ? and release > ? and release <= ? and follows_rollback = ?"
        sql = f"select count(*) from ledger.releases where {these}"
        return after < through and bool(self._sql.recall(["releases"], sql, unit, after, through, True)[0][0])

    def begin(self, release: Release) -> None:
        as_stored = {
            "intent": intent.encode(release.intent),
            "tasks": None if release.tasks is None else json.dumps(release.tasks),
            "run_key": run_key(release.run_id),
        }
        self._sql.insert("releases", vars(release) | as_stored)

    def note_code_origin(self, release: Release, origin: str) -> None:
        self._update(release, code_origin=origin)

    def note_pending_publication(self, release: Release, publish_id: str) -> None:
        self._update(release, publish_id=publish_id)

    def note_decision(self, release: Release, head_token: str) -> None:
        self._update(release, head_token=head_token)

    def commit(self, release: Release) -> None:
        sequence = self._sql.value("select coalesce(max(sequence), 0) + 1 from ledger.units")
        self._update(release, committed_at=clock.now(), sequence=sequence, tasks=None)
        standing = {"newest": release.release, "sequence": sequence, "is_retired": False}
        if not self._sql.update("units", standing, "unit = ?", release.unit):
            self._sql.insert("units", {"unit": release.unit, **standing})

    def forget(self, release: Release) -> None:
        """Deletes an open release, and all that is recorded about it."""
        for table in ("releases", "pins", "steps", "tables", "loads", "checks"):
            self._sql.delete(table, OF_RELEASE, release.unit, release.release)

    def prune_between(self, unit: str, after: int, before: int) -> None:
        between, span = "unit = ? and release > ? and release < ?", (unit, after, before)
        for table in ("tables", "steps", "pins", "checks"):
            self._sql.delete(table, between, *span)
        self._sql.update("releases", {"is_kept": False}, f"{between} and is_kept = ?", *span, True)

    def _update(self, release: Release, **changes: object) -> None:
        self._sql.update("releases", changes, OF_RELEASE, release.unit, release.release)

    def _select(self, condition: str, *values: object) -> list[Release]:
        sql = f"select {RELEASE_COLUMNS} from ledger.releases as r where {condition}"
        return list(map(decoded_release, self._sql.recall(["releases"], sql, *values)))

    def _every_number(self) -> Pins:
        return dict(self._sql.recall(["units"], "select unit, newest from ledger.units"))

    def _standings(self, units: Collection[str]) -> dict[str, _Standing]:
        known: dict[str, _Standing] = self._sql.memory(["units", "releases", "steps"])
        for some in in_batches((unit for unit in units if unit not in known), 4):
            recent, values = self._from_newest_on(some)
            rows = self._sql.rows(
                f"select s.result, {RELEASE_COLUMNS} from (select * from ledger.releases where {recent}) as r "
                f"left join (select unit, release, result from ledger.steps where task = 'fetch' and ({recent})) as s "
                "on s.unit = r.unit and s.release = r.release",
                *values,
                *values,
            )
            known |= {unit: _Standing() for unit in some}
            for fetched, *row in sorted(rows, key=lambda each: each[2]):  # one may have been committed meanwhile
                release = decoded_release(row)
                if release.committed_at:
                    known[release.unit].newest, known[release.unit].fetched = release, fetched
                else:
                    known[release.unit].uncommitted = release
        return {unit: known[unit] for unit in units}

    def _from_newest_on(self, units: Sequence[str]) -> tuple[str, list[object]]:
        """Returns a condition and its values, by which every engine goes straight to these units' last releases.

        A subquery saves one unit a round trip. For several, planning all the subqueries would take longer than that.
        """
        if len(units) == 1:
            newest = "(select coalesce(max(newest), 0) from ledger.units where unit = ?)"
            return f"unit = ? and release >= {newest}", [*units, *units]
        numbers = self._every_number()
        condition = " or ".join(["(unit = ? and release >= ?)"] * len(units))
        return condition, [value for unit in units for value in (unit, numbers.get(unit, 0))]
