"""One try of one task: what it is given, how it comes to own a release, and what it reports."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Generic, TypeVar

from headwater.errors import OwnershipError
from headwater.orders import Order
from headwater.project.loading import Project
from headwater.project.units import Unit
from headwater.services import Services
from headwater.warehouse import ledger, tables
from headwater.warehouse.engine import Database, Transaction
from headwater.warehouse.ledger import Attempt, Release

U = TypeVar("U", bound=Unit, covariant=True)


@dataclass(frozen=True)
class Run:
    id: str
    cause: str
    is_forced: bool = False
    is_offline: bool = False
    order: Order | None = None
    due_at: datetime | None = None
    """When the schedule asked for it, if it did."""


@dataclass(frozen=True)
class Outcome:
    message: str
    is_skipped: bool = False
    """Skips the tasks after it. A last task that is skipped emits no Asset event."""
    events: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The extra of each outlet's event."""
    is_warning: bool = False
    """There may be alerts to send."""
    has_refusals: bool = False
    skips: Sequence[str] = field(default_factory=list)
    """The branches not taken."""
    metrics: Mapping[str, int] = field(default_factory=dict)


class NeedsCompute(Exception):
    """The step has work beyond the ledger, which is the job's to do."""


@dataclass
class Step(Generic[U]):
    project: Project
    services: Services
    warehouse: Database
    unit: U
    task: str
    run: Run
    try_number: int | None = None
    """Airflow numbers its tries. Without it, a try takes the next number when it claims its task."""
    is_ledger_only: bool = False
    """On a worker whose profile has a Cloud Run job."""
    is_prepared: bool = False
    """This process has just found the ledger in its own format."""
    listing: Path | None = None
    """Of what Airflow's own tasks had dbt build before this one, if they did."""

    @property
    def attempt(self) -> Attempt:
        return Attempt(self.unit.name, self.task, self.run.id, self.try_number or 0)

    def open_release(
        self, db: Transaction, fingerprint: str, pins: Mapping[str, int], order: Order | None, **result: Any
    ) -> Release:
        """Opens the next release for this run, in place of one that a failed run left, and finishes the first task."""
        abandoned = ledger.uncommitted(db, self.unit.name)
        if abandoned:
            if abandoned.run_id == self.run.id:
                self._outrank_earlier_tries(db, abandoned)
            written = tables.states(db, abandoned.unit, abandoned.release)
            tables.undo(db, abandoned, {*written, *self.unit.tables})
            ledger.forget(db, abandoned)
        was_forced = bool(abandoned and abandoned.is_forced)
        release = Release(
            unit=self.unit.name,
            release=ledger.newest_number(db, self.unit.name) + 1,
            run_id=self.run.id,
            cause=order.action if order else self.run.cause,
            # The run that heals a failed manual run still owes what that one was asked for.
            is_forced=order.action in ("resume", "replay") if order else self.run.is_forced or was_forced,
            code_hash=self.unit.code_hash,
            fingerprint=fingerprint,
            opened_at=ledger.now(),
        )
        ledger.begin(db, release, pins)
        self._take_task(db, release)
        ledger.finish(db, release, self.task, {**result, "order": vars(order)} if order else result)
        return release

    def claim(self, db: Transaction) -> None:
        """Every task after the first starts here."""
        release = ledger.require_open(db, self.unit.name, self.run.id)
        if release.code_hash != self.unit.code_hash:
            raise OwnershipError(f"the code of {self.unit.name} changed during this run. Rerun the whole DAG.")
        done = ledger.results(db, release)
        if missing := [task for task in self.unit.tasks[self.task] if task not in done]:
            raise OwnershipError(f"{self.task} cannot run, because {', '.join(missing)} has not passed.")
        self._take_task(db, release)

    def _take_task(self, db: Transaction, release: Release) -> None:
        self._outrank_earlier_tries(db, release)
        ledger.claim(db, release, self.attempt, self.unit.tasks_after(self.task))

    def _outrank_earlier_tries(self, db: Transaction, release: Release) -> None:
        recorded = ledger.recorded_try(db, release, self.task)
        if self.try_number is None:
            self.try_number = recorded + 1
        elif self.try_number < recorded:
            raise OwnershipError(f"try {self.try_number} of {self.task} was replaced by try {recorded}.")

    def needs_compute(self) -> None:
        if self.is_ledger_only:
            raise NeedsCompute

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """The tasks that open and commit a release have the unit to themselves. Those between run side by side."""
        with self.warehouse.transaction() as db:
            is_between = self.task not in (self.unit.first_task, self.unit.last_task)
            db.lock(self.unit.name, is_shared=is_between)
            if is_between:
                db.lock(f"{self.unit.name}.{self.task}")
            yield db

    @contextmanager
    def writing(self) -> Iterator[tuple[Transaction, Release]]:
        """A transaction in which this try is known to own the open release."""
        with self.transaction() as db:
            yield db, ledger.verify(db, self.attempt)
