"""The SQL that each release was built by. The stage keeps it for good, by the unit's code hash."""

from contextlib import suppress
from dataclasses import dataclass

import msgspec

from headwater.ledger.intent import Rollback
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.project.units import ServingUnit, TransformUnit, Unit
from headwater.sql.included import Included
from headwater.stores.folders import Folder


@dataclass(frozen=True)
class KeptModel:
    path: str
    code_hash: str
    text: str
    included: tuple[Included, ...] = ()


def keep(stage: Folder, unit: Unit) -> None:
    if isinstance(unit, TransformUnit | ServingUnit) and unit.models and not _read(stage, unit.name, unit.code_hash):
        models = {
            each.table: KeptModel(each.origin.path, each.code_hash, each.text, each.included)
            for each in unit.models.values()
        }
        stage.write(_path(unit.name, unit.code_hash), msgspec.json.format(msgspec.json.encode(models)))


def of_release(ledger: Ledger, stage: Folder, release: Release) -> dict[str, KeptModel]:
    """Returns the SQL by table. Empty if it is not known, as for a release of version 0.2."""
    while isinstance(release.intent, Rollback):
        if not (target := ledger.releases.numbered(release.unit, release.intent.to_release or 0)):
            return {}
        release = target
    return _read(stage, release.unit, release.code_hash)


def _read(stage: Folder, unit: str, code_hash: str) -> dict[str, KeptModel]:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(stage.read(_path(unit, code_hash)), type=dict[str, KeptModel])
    return {}


def _path(unit: str, code_hash: str) -> str:
    return f"{unit}/sql/{code_hash}.json"
