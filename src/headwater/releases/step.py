"""One try of one task: what it is given, and what it reports."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from headwater.ledger.intent import Run
from headwater.ledger.records.releases import Release
from headwater.ledger.warehouse import Warehouse, WarehouseTransaction
from headwater.project.loading import Project
from headwater.project.units import Unit
from headwater.releases import fencing
from headwater.releases.fencing import Attempt
from headwater.stores.profile import Services

U = TypeVar("U", bound=Unit, covariant=True)


@dataclass(frozen=True)
class Outcome:
    message: str
    is_skipped: bool = False
    """Skips the tasks after it. A last task that is skipped emits no Asset event."""
    is_idle: bool = False
    """It was skipped because the unit is as it should be."""
    events: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The extra of each outlet's event."""
    is_unchanged: bool = False
    """The task had nothing to build, and the tasks after it go on."""
    is_warning: bool = False
    """There may be alerts to send."""
    has_refusals: bool = False
    attention: str | None = None
    """Why its run is to show as failed in Airflow, though the step did not fail."""
    skips: Sequence[str] = field(default_factory=list)
    """The branches not taken."""
    spared: Mapping[str, "Outcome"] = field(default_factory=dict)
    """Of a first task: those that would find nothing to do, and what they would say."""
    metrics: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Conclusion:
    """The result of a last task. A try that dies before Airflow hears of it is repeated, and says the same."""

    outcome: Outcome
    control: dict[str, Any] | None = None
    """The control document, for a serving unit that has published."""


def unchanged(reason: str = "its inputs and code are unchanged", skips: Sequence[str] = ()) -> Outcome:
    return Outcome(reason, is_unchanged=True, skips=list(skips))


def idle(message: str) -> Outcome:
    return Outcome(message, is_skipped=True, is_idle=True)


class NeedsCompute(Exception):
    """The step has work beyond the ledger, which is the job's to do."""


@dataclass
class Step(Generic[U]):
    project: Project
    services: Services
    warehouse: Warehouse
    unit: U
    task: str
    run: Run
    try_number: int | None = None
    """None until it claims its task, unless Airflow has numbered it."""
    was_tried: bool = False
    """In this release, as its claim has found."""
    is_prepared: bool = False
    """This process has just found the ledger in its own format, and the stage to be this warehouse's."""
    is_ledger_only: bool = False
    """On a worker whose profile has its steps run as jobs."""
    listing: Path | None = None
    """Of what Airflow's own tasks had dbt build before this one, if they did."""
    builder: Any = None
    """For the task `dataform`: its way to the repository, which only an Airflow worker has."""
    learned: dict[str, Any] = field(default_factory=dict, init=False)
    """For each table, what this try found out in a transaction that it then rolled back."""

    @property
    def attempt(self) -> Attempt:
        return Attempt(self.unit.name, self.task, self.run.id, self.try_number or 0)

    def needs_compute(self) -> None:
        if self.is_ledger_only:
            raise NeedsCompute

    @contextmanager
    def transaction(self) -> Iterator[WarehouseTransaction]:
        """The tasks that open and commit a release have the unit to themselves. Those between run side by side."""
        with self.warehouse.transaction() as db:
            if self.task in (self.unit.first_task, self.unit.last_task):
                db.ledger.lock(self.unit.name)
            else:
                db.ledger.lock(fencing.lock_of(self.unit, self.task), shared=[self.unit.name])
            yield db

    @contextmanager
    def writing(self) -> Iterator[tuple[WarehouseTransaction, Release]]:
        """Opens a transaction in which this try is known to own the open release."""
        with self.transaction() as db:
            yield db, fencing.verify(db.ledger, self.attempt)
