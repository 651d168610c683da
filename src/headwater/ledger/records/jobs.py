"""What jobs on Google Cloud have reported to their workers, and what they have cost."""

from collections.abc import Iterable
from dataclasses import asdict
from datetime import datetime
from typing import NamedTuple
from uuid import uuid4

from headwater import clock
from headwater.ledger.records.releases import run_key
from headwater.ledger.statements import Records
from headwater.stores.meter import Cost

_OF_TASK = "unit = ? and task = ? and run_key = ? and try_number"


class ReportPlace(NamedTuple):
    unit: str
    task: str
    run_id: str
    try_number: int

    @property
    def columns(self) -> dict[str, object]:
        return {"unit": self.unit, "task": self.task, "run_key": run_key(self.run_id), "try_number": self.try_number}


class JobReports(Records):
    def leave(self, place: ReportPlace, report: str) -> None:
        self._sql.delete("reports", f"{_OF_TASK} = ?", *place.columns.values())
        self._sql.insert("reports", place.columns | {"report": report})

    def read(self, place: ReportPlace) -> str | None:
        rows = self._sql.rows(f"select report from ledger.reports where {_OF_TASK} = ?", *place.columns.values())
        return rows[0][0] if rows else None

    def take(self, place: ReportPlace) -> str | None:
        """Returns the report, and deletes it together with those of earlier tries."""
        report = self.read(place)
        self._sql.delete("reports", f"{_OF_TASK} <= ?", *place.columns.values())
        return report

    def forget_other_runs(self, unit: str, run_id: str, try_number: int) -> None:
        self._sql.delete("reports", "unit = ? and run_key <> ? and try_number = ?", unit, run_key(run_id), try_number)

    def forget_all(self, unit: str) -> None:
        self._sql.delete("reports", "unit = ?", unit)


class Costs(Records):
    def record(self, run_id: str, costs: Iterable[Cost]) -> None:
        rows = (asdict(each) | {"cost_id": uuid4().hex, "run_id": run_id, "ended_at": clock.now()} for each in costs)
        self._sql.insert("costs", *rows)

    def prune(self, unit: str, before: datetime) -> None:
        self._sql.delete("costs", "unit = ? and ended_at < ?", unit, before)
