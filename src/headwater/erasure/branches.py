"""A branch may have copies of erased rows. An erasure empties those in this checkout, and names the others."""

from collections.abc import Iterator

from headwater.branches import catching_up
from headwater.branches.folders import BranchFolder, Record, every_branch
from headwater.branches.warehouses import BranchPlace, branches_in_engine
from headwater.errors import first_few
from headwater.project.loading import Project
from headwater.releases.code.edits import is_shared
from headwater.running.ledger_access import open_ledger
from headwater.stores.profile import Services


def within_reach(project: Project, services: Services) -> dict[BranchFolder, Record]:
    """Returns this checkout's branches of the warehouse, also under another profile that names it."""
    if not (folders := every_branch(project.root)):
        return {}
    with open_ledger(project, services) as db:
        warehouse_id = db.ledger.format.read().warehouse_id
    return {
        folder: record
        for folder in folders
        if (record := folder.read())
        and (folder.profile == services.profile_name or (record.base and record.base.warehouse_id == warehouse_id))
    }


def empty_all(project: Project, services: Services) -> None:
    for folder, record in within_reach(project, services).items():
        with folder.locked():
            catching_up.empty(BranchPlace(folder, services), record)


def beyond_reach(project: Project, services: Services) -> Iterator[str]:
    """A branch never writes to its profile, so only one with schemas in the warehouse can be known there."""
    own = {
        BranchPlace(folder, services).schema_prefix(each) for folder, each in within_reach(project, services).items()
    }
    if others := [
        f"{services.profile.schema_prefix}{each}*" for each in branches_in_engine(services) if each not in own
    ]:
        yield f"The schemas of branches in other checkouts: {first_few(others, 50)}."
    if is_shared(services):
        yield "Branches in other checkouts, until they are next used. Each then empties itself."
