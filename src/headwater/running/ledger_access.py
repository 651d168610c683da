"""Opens a profile's ledger for a command that is no task."""

from collections.abc import Iterator
from contextlib import contextmanager

from headwater.engines.interface import LOCK_WAIT_SECONDS
from headwater.errors import DataError, UsageError
from headwater.ledger import schema
from headwater.ledger.opening import open_warehouse
from headwater.ledger.warehouse import Warehouse, WarehouseTransaction
from headwater.migrations.upgrading import prepare, require_own_tables
from headwater.project.loading import Project
from headwater.project.settings import DuckDBFile, SQLiteFile
from headwater.releases.stage_notes import actions, stage_claim
from headwater.stores.profile import Services


@contextmanager
def open_ledger(
    project: Project, services: Services, wait_seconds: float = LOCK_WAIT_SECONDS
) -> Iterator[WarehouseTransaction]:
    with open_warehouse(services, wait_seconds).transaction() as db:
        prepare(db, project, services)
        yield db


@contextmanager
def open_current_ledger(
    project: Project, services: Services, wait_seconds: float = LOCK_WAIT_SECONDS
) -> Iterator[WarehouseTransaction]:
    """Opens the ledger with every hold that the stage knows, as the next run would find it."""
    with open_ledger(project, services, wait_seconds) as db:
        stage_claim.verify(db.ledger, services)
        actions.catch_up(db.ledger, project, services)
        yield db


def exists(services: Services, role: object) -> bool:
    """Opening a file that is not there would make it."""
    return (services.root / role.path).exists() if isinstance(role, DuckDBFile | SQLiteFile) else role is not None


def open_to_read(services: Services) -> Warehouse | None:
    """Opens it for a command that writes nothing, not even an upgrade. None if the warehouse has no ledger yet."""
    if not exists(services, services.profile.warehouse):
        return None
    warehouse = open_warehouse(services, is_read_only=True)
    try:  # a login that may not read the ledger would not be shown it in a list of tables either
        with warehouse.transaction() as db:
            found = db.ledger.format.read().version
    except DataError:
        with warehouse.transaction() as db:
            if db.ledger.format.exists():
                raise
        return None
    schema.require_format("the warehouse", found, schema.FORMAT)
    if found < schema.FORMAT:
        raise UsageError(
            f"the warehouse has format {found}, and this command only reads. `headwater status` upgrades it."
        )
    with warehouse.transaction() as db:
        require_own_tables(db, db.ledger.format.read())
    return warehouse
