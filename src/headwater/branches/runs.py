"""`headwater run --branch`: which DAGs run in a branch."""

from collections.abc import Collection, Generator
from pathlib import Path

from headwater.branches.opening import OpenBranch
from headwater.ledger.intent import Build
from headwater.ledger.ledger import Ledger
from headwater.privacy.copies import refusal, require_unprotected
from headwater.privacy.marks import full_name
from headwater.project.declarations.bronze_tables import SourceTable
from headwater.project.selection import Selection
from headwater.project.units import IngestionUnit, Unit, is_source
from headwater.releases.plans.staleness import has_all_it_owns, has_new_declarations
from headwater.running.runner import Report, run_dags


def run_in_branch(
    branch: OpenBranch, selection: Selection, fetching: Collection[str], *, is_forced: bool, is_offline: bool
) -> Generator[Report, None, None]:
    """Builds what is selected and all that it needs, as far as that differs from the profile's.

    A source of the profile is left to the profile, unless it is among those that the branch is `fetching`.
    """
    project = branch.project
    wanted = {*selection.dags, *(each.name for each in project.with_downstream(selection.named_dags))}
    wanted |= branch.given_up & project.units.keys()
    needed = wanted.union(*(project.ancestors(project.units[name]) for name in wanted))
    with branch.warehouse.transaction() as db:
        units = [
            unit
            for unit in project.units.values()
            if unit.name in needed and (unit.name in fetching or _runs_here(db.ledger, branch, unit))
        ]
    for unit in units:
        if isinstance(unit, IngestionUnit) and not (is_offline and unit.is_remote):
            _require_may_fetch(branch, unit)
            _require_unprotected_source(branch, unit)
    names = [unit.name for unit in units]
    left_out = project.units.keys() - names
    yield from run_dags(project, branch.services, names, Build(), is_offline=is_offline, leaving_out=left_out)
    if is_forced:
        again = Build(not selection.tables, tuple(sorted(selection.tables)))
        dags = [name for name in selection.dags if name in names]
        yield from run_dags(project, branch.services, dags, again, is_offline=is_offline, leaving_out=left_out)


def _runs_here(ledger: Ledger, branch: OpenBranch, unit: Unit) -> bool:
    """Seeds are part of the checkout, and so may differ from the profile's."""
    if not isinstance(unit, IngestionUnit):
        return True
    is_new = unit.name not in branch.borrowed.newest
    is_edited = has_new_declarations(ledger, unit, ledger.releases.newest_number(unit.name))
    is_unfinished = ledger.releases.uncommitted(unit.name) is not None or not has_all_it_owns(ledger, unit)
    return is_new or is_edited or is_unfinished or unit.source.is_seed


def _require_may_fetch(branch: OpenBranch, unit: IngestionUnit) -> None:
    stays_in_engine = unit.source.type == "table" and branch.place.has_own_schemas
    if branch.place.may_copy_personal(branch.record) or stays_in_engine or unit.source.is_seed:
        return
    if reason := _why_personal(branch, unit):
        raise refusal(*reason)


def _require_unprotected_source(branch: OpenBranch, unit: IngestionUnit) -> None:
    """Seeds are in git, where no protection of the warehouse's reaches."""
    assert branch.record.base is not None
    if not unit.source.is_seed and (borrowed := branch.record.base.units.get(unit.name)):
        for table in borrowed.tables:
            require_unprotected(branch.services, table, f"a table of {unit.name}")


def _why_personal(branch: OpenBranch, unit: IngestionUnit) -> tuple[str, list[str]] | None:
    """Returns a table and its personal columns, if the source's deliveries may have their values.

    A delivery is kept as it came, also with a column that this checkout has unmarked or does not declare.
    """
    assert branch.record.base is not None
    project, borrowed = branch.project, branch.record.base.units
    for other in project.sources:
        for name, table in other.source.tables.items():
            if other is not unit and not any(_may_be_same_data(table, each) for each in unit.source.tables.values()):
                continue
            starts = tuple(full_name(each, "") for each in other.source.names_of(name))
            personal = sorted(
                each.split(".", 2)[2] for each in branch.record.personal_columns if each.startswith(starts)
            )
            if personal or (other.name in borrowed and borrowed[other.name].has_personal):
                return f"bronze.{name}", personal
    if unit.name not in borrowed:  # it may be a source of the profile's that this checkout has renamed
        for gone in sorted(filter(is_source, borrowed.keys() - project.units.keys())):
            if borrowed[gone].has_personal:
                return f"{gone}, whose place {unit.name} may have taken,", []
    return None


def _may_be_same_data(one: SourceTable, other: SourceTable) -> bool:
    if one.folder and other.folder:
        return Path(one.folder).is_relative_to(other.folder) or Path(other.folder).is_relative_to(one.folder)
    return one.table is not None and one.table == other.table
