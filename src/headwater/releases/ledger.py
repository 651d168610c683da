"""Releases: which are committed, which one is open, what each was built from, and what its tasks left."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from typing import TypeVar

import msgspec

from headwater.errors import ActionError
from headwater.project.spec import digest
from headwater.releases import intent
from headwater.releases.intent import Intent
from headwater.warehouse.engine import Statements, in_batches, insert_row, insert_rows, placeholders, quote_all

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

    def has_work_for(self, task: str) -> bool:
        return self.tasks is None or task in self.tasks


_COLUMNS = [each.name for each in fields(Release)]


def now() -> datetime:
    """UTC without a zone, which every engine stores alike."""
    return datetime.now(UTC).replace(tzinfo=None)


def run_key(run_id: str) -> str:
    """A run's id can be too long for an index."""
    return digest(run_id)


def _select(db: Statements, condition: str, *values: object) -> list[Release]:
    found = []
    for row in db.rows(f"select {quote_all(_COLUMNS)} from ledger.releases where {condition}", *values):
        stored = dict(zip(_COLUMNS, row, strict=True))
        decoded = {"intent": intent.decode(stored["intent"]), "tasks": json.loads(stored["tasks"] or "null")}
        found.append(Release(**stored | decoded))
    return found


def numbered(db: Statements, unit: str, number: int) -> Release | None:
    return next(iter(_select(db, "unit = ? and release = ?", unit, number)), None)


def newest_numbers(db: Statements, units: Collection[str]) -> Pins:
    found = dict.fromkeys(units, 0)
    for some in in_batches(units):
        found.update(db.rows(f"select unit, newest from ledger.units where unit in ({placeholders(some)})", *some))
    return found


def newest_number(db: Statements, unit: str) -> int:
    return newest_numbers(db, [unit])[unit]


def newest(db: Statements, unit: str) -> Release | None:
    return numbered(db, unit, newest_number(db, unit))


def uncommitted(db: Statements, unit: str) -> Release | None:
    return next(iter(_select(db, "unit = ? and committed_at is null", unit)), None)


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


def first_commit(db: Statements, unit: str) -> datetime | None:
    first = numbered(db, unit, 1)
    return first.committed_at if first else None


def pins_of_two(db: Statements, unit: str, earlier: int, later: int) -> tuple[Pins, Pins]:
    sql = "select release, input_unit, input_release from ledger.pins where unit = ? and release in (?, ?)"
    rows = sorted(db.rows(sql, unit, earlier, later))
    first, second = ({name: pinned for number, name, pinned in rows if number == each} for each in (earlier, later))
    return first, second


def pins(db: Statements, release: Release) -> Pins:
    sql = "select input_unit, input_release from ledger.pins where unit = ? and release = ?"
    return dict(sorted(db.rows(sql, release.unit, release.release)))


def any_follows_rollback(db: Statements, unit: str, *, after: int, through: int) -> bool:
    sql = (
        "select count(*) from ledger.releases where unit = ? and release > ? and release <= ? and follows_rollback = ?"
    )
    return after < through and bool(db.rows(sql, unit, after, through, True)[0][0])


def begin(db: Statements, release: Release, pinned: Mapping[str, int]) -> None:
    encoded = {
        "intent": intent.encode(release.intent),
        "tasks": None if release.tasks is None else json.dumps(release.tasks),
        "run_key": run_key(release.run_id),
    }
    insert_row(db, "ledger.releases", **vars(release) | encoded)
    own = {"unit": release.unit, "release": release.release}
    rows = [{**own, "input_unit": unit, "input_release": number} for unit, number in pinned.items()]
    insert_rows(db, "ledger.pins", rows)


def forget(db: Statements, release: Release) -> None:
    for table in ("releases", "pins", "steps", "tables", "loads", "checks"):
        db.execute(f"delete from ledger.{table} where unit = ? and release = ?", release.unit, release.release)


def commit(db: Statements, release: Release) -> None:
    [(sequence,)] = db.rows("select coalesce(max(sequence), 0) + 1 from ledger.units")
    sql = "update ledger.releases set committed_at = ?, sequence = ?, tasks = null where unit = ? and release = ?"
    db.execute(sql, now(), sequence, release.unit, release.release)
    db.execute("delete from ledger.units where unit = ?", release.unit)
    insert_row(db, "ledger.units", unit=release.unit, newest=release.release, sequence=sequence, is_retired=False)


def finish(db: Statements, release: Release, task: str, result: object = None) -> None:
    """Leaves the task's result for those after it. Nothing passes through Airflow."""
    sql = "update ledger.steps set finished_at = ?, result = ? where unit = ? and release = ? and task = ?"
    db.execute(sql, now(), msgspec.json.encode(result or {}).decode(), release.unit, release.release, task)


def leave_unfinished(db: Statements, release: Release, task: str, result: object) -> None:
    """What a task that fails has to say to whoever looks into it."""
    sql = "update ledger.steps set result = ? where unit = ? and release = ? and task = ?"
    db.execute(sql, msgspec.json.encode(result).decode(), release.unit, release.release, task)


def left_unfinished(db: Statements, release: Release, kind: type[T]) -> list[T]:
    sql = (
        "select result from ledger.steps where unit = ? and release = ? and finished_at is null and result is not null"
    )
    return [msgspec.json.decode(each, type=kind) for (each,) in db.rows(sql, release.unit, release.release)]


def finished_tasks(db: Statements, release: Release) -> set[str]:
    sql = "select task from ledger.steps where unit = ? and release = ? and finished_at is not null"
    return {task for (task,) in db.rows(sql, release.unit, release.release)}


def result_if_any(db: Statements, release: Release, task: str, kind: type[T]) -> T | None:
    sql = "select result from ledger.steps where unit = ? and release = ? and task = ? and finished_at is not null"
    rows = db.rows(sql, release.unit, release.release, task)
    return msgspec.json.decode(rows[0][0], type=kind) if rows else None


def result(db: Statements, release: Release, task: str, kind: type[T]) -> T:
    """Of a task that is known to have passed."""
    found = result_if_any(db, release, task, kind)
    assert found is not None, f"{task} left no result in release {release.release} of {release.unit}"
    return found


def record_checks(db: Statements, release: Release, table: str, outcomes: Sequence[tuple[str, str]]) -> None:
    """Each check's name, and whether it passed, warned or failed."""
    place = {"unit": release.unit, "release": release.release, "table_name": table}
    db.execute("delete from ledger.checks where unit = ? and release = ? and table_name = ?", *place.values())
    rows = [
        {**place, "check_name": name, "outcome": outcome, "check_number": number}
        for number, (name, outcome) in enumerate(outcomes, 1)
    ]
    insert_rows(db, "ledger.checks", rows)


def note_pending_publication(db: Statements, release: Release, publish_id: str) -> None:
    sql = "update ledger.releases set publish_id = ? where unit = ? and release = ?"
    db.execute(sql, publish_id, release.unit, release.release)


def record_publication(db: Statements, release: Release, publish_id: str, root_count: int, changed_count: int) -> None:
    counts = {"root_count": root_count, "changed_count": changed_count}
    insert_row(db, "ledger.publications", unit=release.unit, release=release.release, publish_id=publish_id, **counts)
