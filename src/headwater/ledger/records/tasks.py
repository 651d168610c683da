"""The last try of each task of a release, and the result that it has left. Nothing passes through Airflow."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple, TypeVar

import msgspec

from headwater import clock
from headwater.engines.interface import in_batches, placeholders
from headwater.ledger.records.releases import OF_RELEASE, RELEASE_COLUMNS, Release, decoded_release
from headwater.ledger.statements import Records

T = TypeVar("T")
_OF_TASK = f"{OF_RELEASE} and task = ?"


class Try(NamedTuple):
    number: int
    is_finished: bool


def _encoded(result: object) -> str:
    return msgspec.json.encode(result or {}).decode()


class Tasks(Records):
    def uncommitted_with_tries(self, unit: str, tasks: Sequence[str]) -> tuple[Release | None, dict[str, Try]]:
        """Returns the unit's open release, and the last try of each of these tasks that has had one."""
        rows = []
        for some in in_batches(tasks):
            rows += self._sql.recall(
                ["releases", "steps"],
                f"select s.task, s.try_number, s.finished_at, {RELEASE_COLUMNS} from ledger.releases as r "
                "left join ledger.steps as s "
                f"on s.unit = r.unit and s.release = r.release and s.task in ({placeholders(some)}) "
                "and s.release = (select max(release) from ledger.releases where unit = ?) "
                "where r.unit = ? and r.committed_at is null",
                *some,
                unit,
                unit,
            )
        tries = {task: Try(number, finished_at is not None) for task, number, finished_at, *_ in rows if task}
        return decoded_release(rows[0][3:]) if rows else None, tries

    def record_try(self, release: Release, task: str, attempt: Try, started_at: datetime, result: object) -> None:
        row = {
            "unit": release.unit,
            "release": release.release,
            "task": task,
            "try_number": attempt.number,
            "started_at": started_at,
            "finished_at": clock.now() if attempt.is_finished else None,
            "result": _encoded(result) if attempt.is_finished or result else None,
        }
        self._sql.insert("steps", row)

    def finish(self, release: Release, task: str, result: object = None) -> None:
        """Marks the task as passed, and leaves its result for those after it."""
        changes = {"finished_at": clock.now(), "result": _encoded(result)}
        self._sql.update("steps", changes, _OF_TASK, release.unit, release.release, task)

    def leave_unfinished(self, release: Release, task: str, result: object) -> None:
        """Keeps what a task that fails has to say to whoever looks into it."""
        self._sql.update("steps", {"result": _encoded(result)}, _OF_TASK, release.unit, release.release, task)

    def forget(self, release: Release, task: str) -> None:
        self._sql.delete("steps", _OF_TASK, release.unit, release.release, task)

    def reset(self, release: Release, tasks: Sequence[str]) -> None:
        """Makes these tasks count as not done, and leaves no try of theirs the right to write."""
        changes = {"try_number": 0, "finished_at": None, "result": None}
        these = f"{OF_RELEASE} and task in ({placeholders(tasks)})"
        self._sql.update("steps", changes, these, release.unit, release.release, *tasks)

    def finished(self, release: Release) -> set[str]:
        sql = f"select task from ledger.steps where {OF_RELEASE} and finished_at is not null"
        return {task for (task,) in self._sql.rows(sql, release.unit, release.release)}

    def left_unfinished(self, release: Release, kind: type[T]) -> list[T]:
        sql = f"select result from ledger.steps where {OF_RELEASE} and finished_at is null and result is not null"
        return [msgspec.json.decode(each, type=kind) for (each,) in self._sql.rows(sql, release.unit, release.release)]

    def result_if_any(self, release: Release, task: str, kind: type[T]) -> T | None:
        """All results of a release are read together, since the units whose tasks ask have only a few."""
        sql = f"select task, result from ledger.steps where {OF_RELEASE} and finished_at is not null"
        results: dict[str, str] = dict(self._sql.recall(["steps"], sql, release.unit, release.release))
        found = results.get(task)
        return None if found is None else msgspec.json.decode(found, type=kind)

    def result(self, release: Release, task: str, kind: type[T]) -> T:
        """Returns the result of a task that is known to have passed."""
        found = self.result_if_any(release, task, kind)
        assert found is not None, f"{task} left no result in release {release.release} of {release.unit}"
        return found
