"""Runs DAGs in a scratch branch, as `run --offline` would, and keeps what the profile had before."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from headwater.branches.contents import visible_tables
from headwater.branches.opening import OpenBranch
from headwater.ledger.intent import Build, Intent
from headwater.preview.scratch import open_scratch
from headwater.preview.unwritten_documents import UnwrittenDocuments
from headwater.privacy.marks import Marks, marks_of
from headwater.privacy.origins import Origins
from headwater.project.loading import Project
from headwater.project.selection import Selection, select
from headwater.project.units import ServingUnit, Unit
from headwater.releases.step import Outcome
from headwater.running import doubted
from headwater.running.runner import Report, run_dags
from headwater.serve import origins
from headwater.stores.profile import Services
from headwater.tables.versions import TableState


@dataclass(frozen=True)
class Trial:
    """A run that has been made on scratch."""

    scratch: OpenBranch
    documents: UnwrittenDocuments
    units: list[Unit]
    """Those that were to run."""
    reports: list[Report]
    accepted: list[str]
    before: dict[str, TableState]
    after: dict[str, TableState]
    """These two have the tables of the warehouse that readers can see."""
    served_origins: dict[str, Origins]
    """By serving unit, those of the documents that it had published before."""
    unselected: set[str]
    """The tables that are built only because a selected table needs them, or shares their release."""

    @property
    def marks(self) -> Marks:
        return marks_of(self.scratch.project)


@contextmanager
def try_run(
    project: Project, services: Services, words: Sequence[str] = (), *, accepts: bool = False
) -> Iterator[Trial]:
    """Tries the selected DAGs and tables, or else all. If it `accepts`, it goes on past each doubt."""
    selection = select(project, words)
    units = _units_to_try(project, selection)
    whole = {each.name for each in project.with_downstream(selection.named_dags)}
    passed_over = {table for each in units if each.name not in whole for table in each.tables} - selection.tables
    with open_scratch(project, services) as (scratch, documents):
        with scratch.warehouse.transaction() as db:
            before = visible_tables(db.ledger)
            served = {
                unit.name: origins.as_served(db.ledger, unit.name, documents.get(unit.publication.control_path()))
                for unit in project.units.values()
                if isinstance(unit, ServingUnit)
            }
        reports, accepted = _run(scratch, units, selection.dags, Build()), list[str]()
        while accepts and (doubt := _next_doubt(scratch, units, accepted)):
            accepted.append(doubt.full_name)
            later = _run(scratch, units, [doubt.unit], doubt.intent)
            again = {each.dag for each in later if each.dag == doubt.unit or not _is_idle(each)}
            reports = [each for each in reports if each.dag not in again] + [
                each for each in later if each.dag in again
            ]
        with scratch.warehouse.transaction() as db:
            after = visible_tables(db.ledger)
        yield Trial(scratch, documents, units, reports, accepted, before, after, served, passed_over)


def _units_to_try(project: Project, selection: Selection) -> list[Unit]:
    """A named DAG brings all that is downstream. Tables bring only their own DAGs, and those in between."""
    wanted = {each.name for each in project.with_downstream(selection.named_dags)} | set(selection.dags)
    needed = wanted.union(*(project.ancestors(project.units[name]) for name in wanted))
    return [each for each in project.with_downstream(selection.dags) if each.name in needed]


def _run(scratch: OpenBranch, units: list[Unit], dags: list[str], intent: Intent) -> list[Report]:
    left_out = scratch.project.units.keys() - {unit.name for unit in units}
    return list(run_dags(scratch.project, scratch.services, dags, intent, is_offline=True, leaving_out=left_out))


def _is_idle(report: Report) -> bool:
    return isinstance(report.result, Outcome) and report.result.is_idle


def _next_doubt(scratch: OpenBranch, units: list[Unit], tried: list[str]) -> doubted.Doubted | None:
    with scratch.warehouse.transaction() as db:
        waiting = doubted.waiting(db.ledger, scratch.project, scratch.services, "the preview")
        free = {unit.name for unit in units if not db.ledger.holds.of_unit(unit)}
    return next((each for each in waiting if each.full_name not in tried and each.unit in free), None)
