"""A stage belongs to one warehouse. Two would load each other's deliveries, and obey each other's rollbacks."""

from dataclasses import dataclass, replace
from uuid import uuid4

import msgspec

from headwater.errors import UsageError
from headwater.ledger.ledger import Ledger
from headwater.ledger.schema import STAGE_FORMAT, require_format
from headwater.project.loading import Project
from headwater.project.settings import BigQueryWarehouse, DuckDBFile, TrinoWarehouse
from headwater.project.spec import digest
from headwater.releases.stage_notes import actions
from headwater.stores.profile import Services

CLAIM_FILE = "warehouse.json"


@dataclass(frozen=True)
class StageClaim:
    format: int
    warehouse_id: str
    """A backup has the id of its warehouse."""
    profile: str
    setting: str
    """A hash of how the profile names the warehouse."""
    place: str
    """A hash of where that is."""


def verify(ledger: Ledger, services: Services) -> None:
    """Raises unless the stage is this warehouse's, or would be once it ran."""
    _require_right(ledger, services, _read(services), _own_claim(ledger, services))


def claim(ledger: Ledger, project: Project, services: Services) -> None:
    if _stands(services, _read(services), _own_claim(ledger, services)):
        return
    ledger.lock("actions")
    found, own = _read(services), _own_claim(ledger, services)
    _require_right(ledger, services, found, own)
    if found and found.warehouse_id == own.warehouse_id and found.place != own.place:
        # The file was moved, or copied. If the original is still there, it must not go on too.
        own = replace(own, warehouse_id=uuid4().hex)
        ledger.format.set_warehouse_id(own.warehouse_id)
    actions.start_list(ledger, project, services)
    services.stage.write(CLAIM_FILE, msgspec.json.format(msgspec.json.encode(own)))


def _stands(services: Services, found: StageClaim | None, own: StageClaim) -> bool:
    """A server has other addresses for different clients, so only a file can be seen to have moved."""
    if found is None or (found.warehouse_id, found.setting) != (own.warehouse_id, own.setting):
        return False
    return found.place == own.place or not isinstance(services.profile.warehouse, DuckDBFile)


def _require_right(ledger: Ledger, services: Services, found: StageClaim | None, own: StageClaim) -> None:
    if found is None or _may_follow(ledger, found, own):
        return
    stage = services.profile.stage
    raise UsageError(
        f"the stage {stage} belongs to another warehouse, which last used it under the profile '{found.profile}'. "
        f"Give the profile '{own.profile}' a stage of its own: a copy of that one, less its {CLAIM_FILE}, has all the "
        f"deliveries. Or, if this warehouse takes the other's place, delete {stage}/{CLAIM_FILE}."
    )


def _may_follow(ledger: Ledger, found: StageClaim, own: StageClaim) -> bool:
    if found.place == own.place:  # whatever is there now has replaced what was
        return True
    if found.warehouse_id == own.warehouse_id:
        return found.profile == own.profile or found.setting == own.setting
    is_new = not ledger.units.retirements()
    return is_new and found.profile == own.profile


def _own_claim(ledger: Ledger, services: Services) -> StageClaim:
    warehouse_id = ledger.format.read().warehouse_id
    settings = services.profile.warehouse
    if isinstance(settings, DuckDBFile):
        place = digest((services.root / settings.path).resolve())
        return StageClaim(STAGE_FORMAT, warehouse_id, services.profile_name, digest(settings.path), place)
    if isinstance(settings, BigQueryWarehouse):
        place = digest(services.profile.google and services.profile.google.project, settings.dataset_prefix)
        return StageClaim(STAGE_FORMAT, warehouse_id, services.profile_name, digest(settings.dataset_prefix), place)
    server = services.connections.get(settings.connection)
    within = (settings.catalog, settings.schema_prefix) if isinstance(settings, TrinoWarehouse) else ()
    setting, place = digest(settings.connection, *within), digest(server.host, server.port, server.schema, *within)
    return StageClaim(STAGE_FORMAT, warehouse_id, services.profile_name, setting, place)


def _read(services: Services) -> StageClaim | None:
    """A damaged claim says nothing, and is written again."""
    try:
        found = msgspec.json.decode(services.stage.read(CLAIM_FILE), type=StageClaim)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    require_format("the stage", found.format, STAGE_FORMAT)
    return found
