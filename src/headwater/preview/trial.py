"""Runs DAGs on the scratch twin, as `run --offline` would, and keeps what the profile had before."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from headwater.ledger.intent import Build, Intent
from headwater.ledger.ledger import Ledger
from headwater.preview.scratch import Scratch, open_scratch
from headwater.privacy.marks import Marks, marks_of
from headwater.privacy.origins import Origins
from headwater.project.loading import Project
from headwater.project.units import DbtUnit, ServingUnit, Unit
from headwater.releases import ownership
from headwater.releases.step import Outcome
from headwater.running import doubted
from headwater.running.runner import Report, run_dags
from headwater.serve import origins
from headwater.stores.profile import Services
from headwater.tables.versions import TableState


@dataclass(frozen=True)
class Trial:
    """A run that has been made on scratch."""

    scratch: Scratch
    units: list[Unit]
    """Those that were to run."""
    reports: list[Report]
    accepted: list[str]
    before: dict[str, TableState]
    after: dict[str, TableState]
    """These two have the tables of the warehouse that readers can see."""
    served_origins: dict[str, Origins]
    """By serving unit, those of the documents that it had published before."""

    @property
    def marks(self) -> Marks:
        return marks_of(self.scratch.project)


@contextmanager
def try_run(
    project: Project, services: Services, dags: Sequence[str] = (), *, accepts: bool = False
) -> Iterator[Trial]:
    """Tries these DAGs and what is downstream of them, or all DAGs. If it `accepts`, it goes on past each doubt."""
    units = project.with_downstream(dags or project.units)
    with open_scratch(project, services) as scratch:
        with scratch.warehouse.transaction() as db:
            before = _visible(db.ledger)
            served = {
                unit.name: origins.as_served(
                    db.ledger, unit.name, scratch.documents.get(unit.publication.control_path())
                )
                for unit in project.units.values()
                if isinstance(unit, ServingUnit)
            }
        reports, accepted = _run(scratch, list(dags or project.units), Build()), list[str]()
        while accepts and (doubt := _next_doubt(scratch, units, accepted)):
            accepted.append(doubt.full_name)
            later = _run(scratch, [doubt.unit], doubt.intent)
            again = {each.dag for each in later if each.dag == doubt.unit or not _is_idle(each)}
            reports = [each for each in reports if each.dag not in again] + [
                each for each in later if each.dag in again
            ]
        with scratch.warehouse.transaction() as db:
            after = _visible(db.ledger)
        yield Trial(scratch, units, reports, accepted, before, after, served)


def _run(scratch: Scratch, dags: list[str], intent: Intent) -> list[Report]:
    """dbt would work in the profile's own warehouse. A publication with Dataform leaves itself out."""
    dbt = [unit.name for unit in scratch.project.units.values() if isinstance(unit, DbtUnit)]
    return list(run_dags(scratch.project, scratch.services, dags, intent, is_offline=True, leaving_out=dbt))


def _is_idle(report: Report) -> bool:
    return isinstance(report.result, Outcome) and report.result.is_idle


def _next_doubt(scratch: Scratch, units: list[Unit], tried: list[str]) -> doubted.Doubted | None:
    with scratch.warehouse.transaction() as db:
        waiting = doubted.waiting(db.ledger, scratch.project, scratch.services, "the preview")
        free = {unit.name for unit in units if not db.ledger.holds.of_unit(unit)}
    return next((each for each in waiting if each.full_name not in tried and each.unit in free), None)


def _visible(ledger: Ledger) -> dict[str, TableState]:
    owners = {name: unit for name, unit in ledger.owners.of().items() if ownership.is_view(name)}
    return ledger.tables.of_inputs(ledger.releases.newest_numbers(set(owners.values())), owners)
