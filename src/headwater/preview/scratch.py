"""A profile's scratch twin: steps run on it as they would on the profile, and it is gone afterwards."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from headwater.errors import TransientError
from headwater.ledger.warehouse import Warehouse
from headwater.migrations.upgrading import prepare
from headwater.preview.overlays import DocumentsOverlay, StageOverlay
from headwater.preview.released import Released, read_released
from headwater.preview.warehouse import ScratchEngine
from headwater.project.loading import Project
from headwater.project.settings import Retention
from headwater.project.units import ServingUnit
from headwater.running.ledger_access import exists, open_to_read
from headwater.serve.store import Document, DocumentStore
from headwater.serve.stores import open_documents
from headwater.stores.folders import LocalFolder
from headwater.stores.profile import Role, Services

Collections = Mapping[str, Mapping[str, Document]]
_LOOKS = 20
_KEEP_ALL = Retention(days=36500)


@dataclass(frozen=True)
class Scratch:
    project: Project
    services: Services
    """These two are for the steps."""
    warehouse: Warehouse
    documents: DocumentsOverlay


@contextmanager
def open_scratch(project: Project, services: Services) -> Iterator[Scratch]:
    profile, store = services.profile, open_documents(services)
    publishes = any(isinstance(unit, ServingUnit) for unit in project.units.values())
    served_documents = store if publishes and exists(services, profile.documents) else None
    released, served = _at_one_moment(project, services, served_documents)
    with (
        TemporaryDirectory(prefix="headwater-") as folder,
        closing(ScratchEngine(Path(folder, "warehouse"), profile.warehouse, released)) as warehouse,
    ):
        documents = DocumentsOverlay(served_documents, store.database, served)
        stage = StageOverlay(services.stage, LocalFolder(Path(folder, "stage")))
        roles: dict[Role, object] = {
            "stage": stage,
            "warehouse": Warehouse(warehouse),
            "documents": documents,
        }
        own_services = replace(
            services,
            profile=profile.model_copy(update={"alerts": None, "analytics": None, "ledger": None}),
            scratch=roles,
        )
        own_project = replace(project, settings=project.settings.model_copy(update={"retention": _KEEP_ALL}))
        warehouse.copy_ledger()
        with Warehouse(warehouse).transaction() as db:
            prepare(db, own_project, own_services)
        yield Scratch(own_project, own_services, Warehouse(warehouse), documents)


def _at_one_moment(project: Project, services: Services, store: DocumentStore | None) -> tuple[Released, Collections]:
    """Looks again if a run committed or published meanwhile, which is quicker than making runs wait."""
    publications = [unit.publication for unit in project.units.values() if isinstance(unit, ServingUnit)]
    controls = {each.control_path().partition("/")[0] for each in publications}

    def read(collections: set[str]) -> dict[str, dict[str, Document]]:
        return {name: store.collection(name) if store else {} for name in collections}

    def read_served() -> Collections:
        return read(controls) | read({name for each in publications if each.snapshots for name in each.collections})

    if not (warehouse := open_to_read(services)):
        return Released(), read_served()
    for _ in range(_LOOKS):
        with warehouse.transaction() as db:
            newest, served = db.ledger.releases.newest_numbers_now(), read_served()
            released = read_released(project, warehouse, db.ledger, newest)
            if db.ledger.releases.newest_numbers_now() == newest and read(controls).items() <= served.items():
                return released, served
    raise TransientError("releases were committed faster than the ledger could be read. Try again.")
