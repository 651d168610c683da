"""Releases: which are committed, which one is open, and which attempt may write to it."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime
from typing import Any

from headwater.errors import OwnershipError
from headwater.warehouse.engine import Transaction, insert_row, placeholders, quote_all

Result = dict[str, Any]


@dataclass(frozen=True)
class Release:
    unit: str
    release: int
    run_id: str
    cause: str
    is_forced: bool
    code_hash: str
    fingerprint: str
    """Stands for the code and the exact inputs. A unit whose fingerprint would not change is idle."""
    opened_at: datetime
    committed_at: datetime | None = None


@dataclass(frozen=True)
class Attempt:
    unit: str
    task: str
    run_id: str
    try_number: int


@dataclass(frozen=True)
class Failure:
    task: str
    message: str
    failed_at: datetime


def now() -> datetime:
    """UTC without a zone, which every engine stores alike."""
    return datetime.now(UTC).replace(tzinfo=None)


def _only(db: Transaction, condition: str, *values: object) -> Release | None:
    columns = quote_all(each.name for each in fields(Release))
    rows = db.rows(f"select {columns} from ledger.releases where unit = ? and {condition}", *values)
    return Release(*rows[0]) if rows else None


def _last(db: Transaction, condition: str, unit: str, *values: object) -> Release | None:
    newest = f"select max(release) from ledger.releases where unit = ? and {condition}"
    return _only(db, f"release = ({newest})", unit, unit, *values)


def newest(db: Transaction, unit: str) -> Release | None:
    return _last(db, "committed_at is not null", unit)


def newest_number(db: Transaction, unit: str) -> int:
    release = newest(db, unit)
    return release.release if release else 0


def first_commit(db: Transaction, unit: str) -> datetime | None:
    [(first,)] = db.rows("select min(committed_at) from ledger.releases where unit = ?", unit)
    return first  # type: ignore[no-any-return]


def changed_since(db: Transaction, unit: str, release: int, tables: Sequence[str]) -> datetime | None:
    """When one of these tables first changed after that release."""
    [(first,)] = db.rows(
        "select min(r.committed_at) from ledger.releases as r "
        "join ledger.tables as t on t.unit = r.unit and t.release = r.release and t.changed_in = r.release "
        f"where r.unit = ? and r.release > ? and t.table_name in ({placeholders(tables)})",
        unit,
        release,
        *tables,
    )
    return first  # type: ignore[no-any-return]


def uncommitted(db: Transaction, unit: str) -> Release | None:
    return _only(db, "committed_at is null", unit)


def retained(db: Transaction, unit: str, number: int) -> Release | None:
    """A committed release, unless it has been pruned."""
    release = _only(db, "committed_at is not null and release = ?", unit, number)
    return release if release and results(db, release) else None


def retained_numbers(db: Transaction, unit: str) -> list[int]:
    rows = db.rows("select distinct release from ledger.steps where unit = ? order by release", unit)
    newest = newest_number(db, unit)
    return [number for (number,) in rows if number <= newest]


def current_at(db: Transaction, unit: str, moment: datetime) -> Release | None:
    return _last(db, "committed_at <= ?", unit, moment)


def of_run(db: Transaction, unit: str, run_id: str) -> Release | None:
    return _last(db, "run_id = ?", unit, run_id)


def pins(db: Transaction, release: Release) -> dict[str, int]:
    sql = "select input_unit, input_release from ledger.pins where unit = ? and release = ?"
    return dict(db.rows(sql, release.unit, release.release))


def begin(db: Transaction, release: Release, pinned: Mapping[str, int]) -> None:
    insert_row(db, "ledger.releases", **asdict(release))
    for unit, number in pinned.items():
        insert_row(
            db,
            "ledger.pins",
            unit=release.unit,
            release=release.release,
            input_unit=unit,
            input_release=number,
        )


def forget(db: Transaction, release: Release) -> None:
    for table in ("releases", "pins", "steps", "tables", "loads", "checks"):
        db.execute(f"delete from ledger.{table} where unit = ? and release = ?", release.unit, release.release)


def commit(db: Transaction, release: Release) -> None:
    sql = "update ledger.releases set committed_at = ? where unit = ? and release = ?"
    db.execute(sql, now(), release.unit, release.release)
    resolve_failures(db, release.unit)


def require_open(db: Transaction, unit: str, run_id: str) -> Release:
    release = uncommitted(db, unit)
    if release and release.run_id == run_id:
        return release
    if own := of_run(db, unit, run_id):
        raise OwnershipError(
            f"release {own.release} of {unit} is committed, and one task cannot change it. Rerun the whole DAG."
        )
    if release:
        holder = f"another run has taken over, '{release.run_id}', and does its work too."
    else:
        holder = "none is open. Either another run has taken over and finished, or the whole DAG must be rerun."
    raise OwnershipError(f"run '{run_id}' does not own a release of {unit}: {holder}")


def recorded_try(db: Transaction, release: Release, task: str) -> int:
    sql = "select try_number from ledger.steps where unit = ? and release = ? and task = ?"
    rows = db.rows(sql, release.unit, release.release, task)
    return int(rows[0][0]) if rows else 0


def claim(db: Transaction, release: Release, attempt: Attempt, tasks_after: Collection[str]) -> None:
    """Takes a task over from its earlier tries. What ran after it no longer counts as done."""
    redone = [attempt.task, *tasks_after]
    sql = f"delete from ledger.steps where unit = ? and release = ? and task in ({placeholders(redone)})"
    db.execute(sql, release.unit, release.release, *redone)
    insert_row(
        db,
        "ledger.steps",
        unit=release.unit,
        release=release.release,
        task=attempt.task,
        try_number=attempt.try_number,
        started_at=now(),
    )


def verify(db: Transaction, attempt: Attempt) -> Release:
    release = require_open(db, attempt.unit, attempt.run_id)
    if recorded_try(db, release, attempt.task) != attempt.try_number:
        raise OwnershipError(f"try {attempt.try_number} of {attempt.task} was replaced, and may not write.")
    return release


def finish(db: Transaction, release: Release, task: str, result: Result) -> None:
    sql = "update ledger.steps set finished_at = ?, result = ? where unit = ? and release = ? and task = ?"
    db.execute(sql, now(), json.dumps(result), release.unit, release.release, task)


def results(db: Transaction, release: Release) -> dict[str, Result]:
    """What each finished task left for the next. Nothing passes through Airflow."""
    sql = "select task, result from ledger.steps where unit = ? and release = ? and finished_at is not null"
    return {task: json.loads(result) for task, result in db.rows(sql, release.unit, release.release)}


def record_checks(db: Transaction, release: Release, table: str, outcomes: Sequence[tuple[str, str]]) -> None:
    """Each check's name, and whether it passed, warned or failed."""
    place = (release.unit, release.release, table)
    db.execute("delete from ledger.checks where unit = ? and release = ? and table_name = ?", *place)
    for some in (outcomes[at : at + 400] for at in range(0, len(outcomes), 400)):  # SQL Server takes 2,100 values
        rows = ", ".join(["(?, ?, ?, ?, ?)"] * len(some))
        db.execute(f"insert into ledger.checks values {rows}", *(each for pair in some for each in (*place, *pair)))


def record_publication(db: Transaction, unit: str, release: int, control: Result) -> None:
    counts = {"root_count": control["root_doc_count"], "changed_count": len(control["changed"])}
    insert_row(db, "ledger.publications", unit=unit, release=release, publish_id=control["publish_id"], **counts)


def record_failure(db: Transaction, unit: str, run_id: str, task: str, message: str) -> None:
    insert_row(db, "ledger.failures", unit=unit, run_id=run_id, task=task, message=message, failed_at=now())


def open_failures(db: Transaction, unit: str) -> list[Failure]:
    """The newest failure of each task, of those since the unit last ran well."""
    sql = "select task, message, failed_at from ledger.failures where unit = ? and resolved_at is null"
    return list({row[0]: Failure(*row) for row in db.rows(f"{sql} order by failed_at", unit)}.values())


def resolve_failures(db: Transaction, unit: str) -> None:
    resolve = "set resolved_at = ? where unit = ? and resolved_at is null"
    db.execute(f"update ledger.failures {resolve}", now(), unit)
    db.execute(f"update ledger.alerts {resolve} and kind = 'failure'", now(), unit)
