"""Releases: which are committed, which one is open, what each was built from, and what its tasks left."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import date, datetime
from typing import Any, NamedTuple, TypeVar

import msgspec

from headwater import clock
from headwater.errors import ActionError
from headwater.project.spec import digest
from headwater.releases import intent
from headwater.releases.intent import Intent, Replay, Rollback
from headwater.warehouse.engine import Statements, in_batches, insert_row, insert_rows, placeholders, quote

T = TypeVar("T")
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

    @property
    def is_full_refresh(self) -> bool:
        """An incremental table of dbt or Dataform would keep the rows that a rollback took out of its sources."""
        return self.follows_rollback or (isinstance(self.intent, Replay) and self.intent.is_full_refresh)

    def has_work_for(self, task: str) -> bool:
        return self.tasks is None or task in self.tasks


_COLUMNS = [each.name for each in fields(Release)]
_LISTED = ", ".join(f"r.{quote(name)}" for name in _COLUMNS)


_NEWEST_NUMBERS = "select unit, newest from ledger.units"
_PINS: dict[str, tuple[Pins, Pins]] = {}


def run_key(run_id: str) -> str:
    """A run's id can be too long for an index."""
    return digest(run_id)


def _decoded(row: Sequence[Any]) -> Release:
    stored = dict(zip(_COLUMNS, row, strict=True))
    decoded = {"intent": intent.decode(stored["intent"]), "tasks": json.loads(stored["tasks"] or "null")}
    return Release(**stored | decoded)


def _select(db: Statements, condition: str, *values: object) -> list[Release]:
    return list(map(_decoded, db.recall(f"select {_LISTED} from ledger.releases as r where {condition}", *values)))


def numbered(db: Statements, unit: str, number: int) -> Release | None:
    return next(iter(_select(db, "unit = ? and release = ?", unit, number)), None)


@dataclass
class _Head:
    """Where a unit stands, which every task asks several times."""

    newest: Release | None = None
    uncommitted: Release | None = None
    fetched: str | None = None
    """The result of the newest release's `fetch`."""


def _heads(db: Statements, units: Collection[str]) -> dict[str, _Head]:
    known: dict[str, _Head] = db.memory("ledger.units, ledger.releases, ledger.steps")
    for some in in_batches((unit for unit in units if unit not in known), 4):
        recent, values = _from_newest_on(db, some)
        rows = db.rows(
            f"select s.result, {_LISTED} from (select * from ledger.releases where {recent}) as r "
            f"left join (select unit, release, result from ledger.steps where task = 'fetch' and ({recent})) as s "
            "on s.unit = r.unit and s.release = r.release",
            *values,
            *values,
        )
        known |= {unit: _Head() for unit in some}
        for fetched, *row in sorted(rows, key=lambda each: each[2]):  # by number, as one may have been committed since
            release = _decoded(row)
            if release.committed_at:
                known[release.unit].newest, known[release.unit].fetched = release, fetched
            else:
                known[release.unit].uncommitted = release
    return {unit: known[unit] for unit in units}


def _from_newest_on(db: Statements, units: Sequence[str]) -> tuple[str, list[object]]:
    """Returns a condition and its values, by which every engine goes straight to these units' last releases.

    A subquery saves one unit a round trip. For several, planning all the subqueries would take longer than that.
    """
    if len(units) == 1:
        newest = "(select coalesce(max(newest), 0) from ledger.units where unit = ?)"
        return f"unit = ? and release >= {newest}", [*units, *units]
    numbers = dict(db.recall(_NEWEST_NUMBERS))
    condition = " or ".join(["(unit = ? and release >= ?)"] * len(units))
    return condition, [value for unit in units for value in (unit, numbers.get(unit, 0))]


def newest_numbers(db: Statements, units: Collection[str]) -> Pins:
    return {unit: head.newest.release if head.newest else 0 for unit, head in _heads(db, units).items()}


def newest_number(db: Statements, unit: str) -> int:
    return newest_numbers(db, [unit])[unit]


def newest(db: Statements, unit: str) -> Release | None:
    return _heads(db, [unit])[unit].newest


def last_fetched(db: Statements, unit: str, kind: type[T]) -> T | None:
    """The result of `fetch` in a source's newest release."""
    fetched = _heads(db, [unit])[unit].fetched
    return None if fetched is None else msgspec.json.decode(fetched, type=kind)


def uncommitted(db: Statements, unit: str) -> Release | None:
    return _heads(db, [unit])[unit].uncommitted


class Try(NamedTuple):
    number: int
    is_finished: bool


def uncommitted_with_tries(db: Statements, unit: str, tasks: Sequence[str]) -> tuple[Release | None, dict[str, Try]]:
    """And the last try of each of these tasks that has had one."""
    rows = []
    for some in in_batches(tasks):
        rows += db.recall(
            f"select s.task, s.try_number, s.finished_at, {_LISTED} from ledger.releases as r "
            "left join ledger.steps as s "
            f"on s.unit = r.unit and s.release = r.release and s.task in ({placeholders(some)}) "
            "and s.release = (select max(release) from ledger.releases where unit = ?) "
            "where r.unit = ? and r.committed_at is null",
            *some,
            unit,
            unit,
        )
    tries = {task: Try(number, finished_at is not None) for task, number, finished_at, *_ in rows if task}
    return _decoded(rows[0][3:]) if rows else None, tries


def kept(db: Statements, unit: str, number: int) -> Release | None:
    """A committed release, unless it has been pruned."""
    release = numbered(db, unit, number)
    return release if release and release.committed_at and release.is_kept else None


def kept_by_id(db: Statements, release_id: str) -> Release | None:
    return next((each for each in _select(db, "release_id = ?", release_id) if each.is_kept), None)


def require_kept(db: Statements, unit: str, number: int | None) -> Release:
    if number is not None and (release := kept(db, unit, number)):
        return release
    sql = "select release from ledger.releases where unit = ? and is_kept = ? and committed_at is not null"
    numbers = sorted(each for (each,) in db.rows(sql, unit, True))
    known = f"It keeps {', '.join(map(str, numbers[-10:]))}{' and earlier ones' * (len(numbers) > 10)}."
    lacks = "a rollback needs `to_release`" if number is None else f"{unit} has no release {number}"
    raise ActionError(f"{lacks}. {known if numbers else 'It has none yet.'}")


def current_at(db: Statements, unit: str, moment: datetime) -> Release | None:
    [(number,)] = db.rows("select max(release) from ledger.releases where unit = ? and committed_at <= ?", unit, moment)
    return numbered(db, unit, number) if number else None


def last_before(db: Statements, unit: str, other_unit: str, other_release: int) -> Release | None:
    """The unit's last release that was committed before that one."""
    other = numbered(db, other_unit, other_release)
    sql = "select max(release) from ledger.releases where unit = ? and sequence < ?"
    [(number,)] = db.rows(sql, unit, other.sequence) if other and other.sequence else [(None,)]
    return numbered(db, unit, number) if number else None


def of_run(db: Statements, unit: str, run_id: str) -> Release | None:
    """The last, for a run that was cleared."""
    found = _select(db, "unit = ? and run_key = ?", unit, run_key(run_id))
    return max(found, key=lambda each: each.release, default=None)


def newest_of_all(db: Statements) -> dict[str, Release]:
    """Returns the newest release of every unit that has one."""
    heads = _heads(db, [unit for unit, _ in db.recall(_NEWEST_NUMBERS)])
    return {unit: head.newest for unit, head in heads.items() if head.newest}


def active_units(db: Statements) -> list[str]:
    """Returns the units that have a release and are not retired."""
    return sorted(unit for (unit,) in db.recall("select unit from ledger.units where is_retired = ?", False))


def note_code_origin(db: Statements, release: Release, origin: str) -> None:
    sql = "update ledger.releases set code_origin = ? where unit = ? and release = ?"
    db.execute(sql, origin, release.unit, release.release)


def release_ids(db: Statements, unit: str, *, after: int) -> list[str]:
    """Returns the ids of the unit's committed releases after that one."""
    sql = "select release_id from ledger.releases where unit = ? and release > ? and committed_at is not null"
    return [each for (each,) in db.rows(f"{sql} order by release", unit, after)]


def first_commit(db: Statements, unit: str) -> datetime | None:
    first = numbered(db, unit, 1)
    return first.committed_at if first else None


def pins_of_two(db: Statements, unit: str, earlier: int, later: int) -> tuple[Pins, Pins]:
    sql = "select release, input_unit, input_release from ledger.pins where unit = ? and release in (?, ?)"
    rows = sorted(db.recall(sql, unit, earlier, later))
    first, second = ({name: pinned for number, name, pinned in rows if number == each} for each in (earlier, later))
    return first, second


def pins_before_and_now(db: Statements, release: Release) -> tuple[Pins, Pins]:
    """They never change, so a process that builds many of the release's models asks once."""
    if release.release_id not in _PINS:
        _PINS[release.release_id] = pins_of_two(db, release.unit, release.release - 1, release.release)
    return _PINS[release.release_id]


def pins(db: Statements, release: Release) -> Pins:
    return pins_of(db, release.unit, release.release)


def pins_of(db: Statements, unit: str, number: int) -> Pins:
    sql = "select input_unit, input_release from ledger.pins where unit = ? and release = ?"
    return dict(sorted(db.recall(sql, unit, number)))


def last_that_pins(db: Statements, unit: str, before: int, input_unit: str, at_most: int) -> int | None:
    """Returns the unit's last kept release before that one whose pin on the input is no later than `at_most`."""
    sql = (
        "select max(release) from ledger.pins where unit = ? and release < ? and input_unit = ? and input_release <= ?"
    )
    [(number,)] = db.rows(sql, unit, before, input_unit, at_most)
    return int(number) if number else None


def last_through_day(db: Statements, unit: str, before: int, day: date) -> int | None:
    """Returns the unit's last kept release before that one whose `current_date` is no later than the day."""
    earlier = _select(db, "unit = ? and is_kept = ? and release < ?", unit, True, before)
    return max((each.release for each in earlier if each.day and each.day <= day), default=None)


def was_rolled_back(db: Statements, release: Release) -> bool:
    """Returns whether a later rollback took this release back, and none has gone forward to it again."""
    condition = "unit = ? and release > ? and cause = 'rollback' and committed_at is not null"
    rollbacks = sorted(_select(db, condition, release.unit, release.release), key=lambda each: -each.release)
    stands_on = newest_number(db, release.unit)
    for rollback in rollbacks:
        if rollback.release <= stands_on and isinstance(rollback.intent, Rollback):
            stands_on = rollback.intent.to_release or 0
    return stands_on < release.release


def sequence_of_next_edit(db: Statements, release: Release) -> int | None:
    """Returns when, in the order of all commits, its unit first released other code after this release."""
    sql = "select min(sequence) from ledger.releases where unit = ? and release > ? and code_hash <> ?"
    [(sequence,)] = db.rows(sql, release.unit, release.release, release.code_hash)
    return int(sequence) if sequence else None


def sequence_of_last_edit(db: Statements, unit: str, code_hash: str) -> int | None:
    """Returns when, in the order of all commits, the unit began to release this code. None if it has yet to."""
    with_other_code = "from ledger.releases where unit = ? and code_hash <> ? and committed_at is not null"
    [(last_other,)] = db.rows(f"select coalesce(max(release), 0) {with_other_code}", unit, code_hash)
    first = numbered(db, unit, last_other + 1)
    return first.sequence if first else None


def any_follows_rollback(db: Statements, unit: str, *, after: int, through: int) -> bool:
    sql = (
        "select count(*) from ledger.releases where unit = ? and release > ? and release <= ? and follows_rollback = ?"
    )
    return after < through and bool(db.recall(sql, unit, after, through, True)[0][0])


def begin(db: Statements, release: Release, pinned: Mapping[str, int]) -> None:
    as_stored = {
        "intent": intent.encode(release.intent),
        "tasks": None if release.tasks is None else json.dumps(release.tasks),
        "run_key": run_key(release.run_id),
    }
    insert_row(db, "ledger.releases", **vars(release) | as_stored)
    own = {"unit": release.unit, "release": release.release}
    rows = [{**own, "input_unit": unit, "input_release": number} for unit, number in pinned.items()]
    insert_rows(db, "ledger.pins", rows)


def forget(db: Statements, release: Release) -> None:
    for table in ("releases", "pins", "steps", "tables", "loads", "checks"):
        db.execute(f"delete from ledger.{table} where unit = ? and release = ?", release.unit, release.release)


def commit(db: Statements, release: Release) -> None:
    [(sequence,)] = db.rows("select coalesce(max(sequence), 0) + 1 from ledger.units")
    sql = "update ledger.releases set committed_at = ?, sequence = ?, tasks = null where unit = ? and release = ?"
    db.execute(sql, clock.now(), sequence, release.unit, release.release)
    sql = "update ledger.units set newest = ?, sequence = ?, is_retired = ? where unit = ?"
    if not db.execute(sql, release.release, sequence, False, release.unit):
        insert_row(db, "ledger.units", unit=release.unit, newest=release.release, sequence=sequence, is_retired=False)


def encoded(result: object) -> str:
    return msgspec.json.encode(result or {}).decode()


def finish(db: Statements, release: Release, task: str, result: object = None) -> None:
    """Leaves the task's result for those after it. Nothing passes through Airflow."""
    sql = "update ledger.steps set finished_at = ?, result = ? where unit = ? and release = ? and task = ?"
    db.execute(sql, clock.now(), encoded(result), release.unit, release.release, task)


def leave_unfinished(db: Statements, release: Release, task: str, result: object) -> None:
    """What a task that fails has to say to whoever looks into it."""
    sql = "update ledger.steps set result = ? where unit = ? and release = ? and task = ?"
    db.execute(sql, encoded(result), release.unit, release.release, task)


def left_unfinished(db: Statements, release: Release, kind: type[T]) -> list[T]:
    sql = (
        "select result from ledger.steps where unit = ? and release = ? and finished_at is null and result is not null"
    )
    return [msgspec.json.decode(each, type=kind) for (each,) in db.rows(sql, release.unit, release.release)]


def finished_tasks(db: Statements, release: Release) -> set[str]:
    sql = "select task from ledger.steps where unit = ? and release = ? and finished_at is not null"
    return {task for (task,) in db.rows(sql, release.unit, release.release)}


def result_if_any(db: Statements, release: Release, task: str, kind: type[T]) -> T | None:
    """Those of a release are read together: the units whose tasks ask have only a few."""
    sql = "select task, result from ledger.steps where unit = ? and release = ? and finished_at is not null"
    found = dict(db.recall(sql, release.unit, release.release)).get(task)
    return None if found is None else msgspec.json.decode(found, type=kind)


def result(db: Statements, release: Release, task: str, kind: type[T]) -> T:
    """Of a task that is known to have passed."""
    found = result_if_any(db, release, task, kind)
    assert found is not None, f"{task} left no result in release {release.release} of {release.unit}"
    return found


def record_checks(
    db: Statements, release: Release, table: str, outcomes: Sequence[tuple[str, str]], *, replaces: bool
) -> None:
    """Each check's name, and whether it passed, warned or failed."""
    place = {"unit": release.unit, "release": release.release, "table_name": table}
    if replaces:
        db.execute("delete from ledger.checks where unit = ? and release = ? and table_name = ?", *place.values())
    rows = [
        {**place, "check_name": name, "outcome": outcome, "check_number": number}
        for number, (name, outcome) in enumerate(outcomes, 1)
    ]
    insert_rows(db, "ledger.checks", rows)


def outcomes_of_checks(db: Statements, unit: str, table: str, fingerprint: str, since: int) -> list[tuple[str, str]]:
    """Returns those of the builds of the table, from that release on, that had exactly this code and these inputs."""
    sql = (
        "select c.check_name, c.outcome from ledger.checks as c inner join ledger.tables as t "
        "on c.unit = t.unit and c.release = t.release and c.table_name = t.table_name "
        "where c.unit = ? and c.release >= ? and c.table_name = ? and t.fingerprint = ?"
    )
    return db.rows(sql, unit, since, table, fingerprint)


def note_pending_publication(db: Statements, release: Release, publish_id: str) -> None:
    sql = "update ledger.releases set publish_id = ? where unit = ? and release = ?"
    db.execute(sql, publish_id, release.unit, release.release)


def record_publication(db: Statements, release: Release, publish_id: str, root_count: int, changed_count: int) -> None:
    counts = {"root_count": root_count, "changed_count": changed_count}
    insert_row(db, "ledger.publications", unit=release.unit, release=release.release, publish_id=publish_id, **counts)
