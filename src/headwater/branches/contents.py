"""What a branch has, and how that differs from its profile."""

from dataclasses import replace
from typing import Any

from headwater import clock
from headwater.branches.opening import OpenBranch
from headwater.errors import UsageError, suggest
from headwater.ledger.ledger import Ledger
from headwater.project.units import ServingUnit
from headwater.releases import ownership
from headwater.serve.store import DocumentStore
from headwater.serve.stores import documents_of, is_left_to_profile, open_documents
from headwater.stores.branch import Borrowed
from headwater.tables.differences import difference
from headwater.tables.versions import TableState


def visible_tables(ledger: Ledger) -> dict[str, TableState]:
    """Returns each table that a reader can name, as of its unit's newest release."""
    owners = {name: unit for name, unit in ledger.owners.of().items() if ownership.is_view(name)}
    return ledger.tables.of_inputs(ledger.releases.newest_numbers(set(owners.values())), owners)


def borrowed_tables(ledger: Ledger, borrowed: Borrowed) -> dict[str, TableState]:
    """Returns the tables as the profile had them when the branch last caught up."""
    return ledger.tables.pinned(borrowed.newest)


def note_run(branch: OpenBranch) -> list[str]:
    """Notes the run in the branch's record. Returns the tables that the branch does not share with its profile."""
    with branch.warehouse.transaction() as db:
        before = {each.version for each in borrowed_tables(db.ledger, branch.borrowed).values()}
        differing = [each for each in visible_tables(db.ledger).values() if each.version not in before]
    own = sorted(each.name for each in differing if each.rows or not each.name.startswith("quarantine."))
    branch.place.folder.write(replace(branch.record, ran_at=clock.now(), own_tables=own))
    return own


def differences(branch: OpenBranch, table: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Returns the rows in which the branch's table differs from the profile's."""
    with branch.warehouse.transaction() as db:
        before, after = borrowed_tables(db.ledger, branch.borrowed), visible_tables(db.ledger)
        if table not in after:
            raise UsageError(f"the branch has no table '{table}'.{suggest(table, after)}")
        if table not in before:
            raise UsageError(f"{table} is new in the branch, so all its {after[table].rows:,} rows are added.")
        return difference(db.engine, before[table], after[table])


def store_with(branch: OpenBranch, path: str) -> DocumentStore:
    """Opens the store that has this document or collection: the branch's own, or else the profile's."""
    for unit in (each for each in branch.project.units.values() if isinstance(each, ServingUnit)):
        places = (*unit.publication.collections, unit.publication.control_path())
        if any(f"{path}/".startswith(f"{each}/") for each in places):
            with branch.warehouse.transaction() as db:
                if unit.name in branch.moved and is_left_to_profile(branch.services, db.ledger, unit.name):
                    raise UsageError(
                        "the profile has replaced the documents that the branch had. Run the branch again to catch up."
                    )
                return documents_of(branch.services, db.ledger, unit.name)
    return open_documents(branch.place.services)
