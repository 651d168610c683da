"""The branch of a preview, which is in a temporary folder."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from headwater.branches.base import MOST_LOOKS, TOO_BUSY
from headwater.branches.catching_up import read_fork, start_anew
from headwater.branches.folders import BranchFolder, Record
from headwater.branches.opening import OpenBranch, opened
from headwater.branches.warehouses import BranchPlace
from headwater.errors import TransientError
from headwater.preview.unwritten_documents import UnwrittenDocuments
from headwater.project.loading import Project
from headwater.project.units import ServingUnit
from headwater.running.ledger_access import exists, open_to_read
from headwater.serve.store import Document
from headwater.serve.stores import open_documents
from headwater.stores.profile import Services
from headwater.temporary import temporary_folder


@contextmanager
def open_scratch(project: Project, services: Services) -> Iterator[tuple[OpenBranch, UnwrittenDocuments]]:
    """The ledger and the documents are of one moment: it looks again if a publication came between them."""
    publications = [unit.publication for unit in project.units.values() if isinstance(unit, ServingUnit)]
    store, profile = open_documents(services), open_to_read(services)
    served = store if publications and exists(services, services.profile.documents) else None
    controls = {each.control_path().partition("/")[0] for each in publications}
    roots = {name for each in publications if each.snapshots for name in each.collections}

    def read(collections: set[str]) -> dict[str, Mapping[str, Document]]:
        return {name: served.collection(name) if served else {} for name in collections}

    with temporary_folder() as folder:
        place = BranchPlace(BranchFolder("preview", folder), services, is_preview=True)
        for _ in range(MOST_LOOKS):
            pinned, fork = read(controls) | read(roots), read_fork(project, place, Record(), profile)
            if read(controls).items() <= pinned.items():
                break
        else:
            raise TransientError(TOO_BUSY)
        documents = UnwrittenDocuments(served, store.database, pinned)
        with opened(project, place, start_anew(project, place, Record(), fork), profile, documents) as branch:
            yield branch, documents
