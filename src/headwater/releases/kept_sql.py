"""The SQL that each release was built by. The stage keeps it for good, by the unit's code hash."""

from contextlib import suppress
from dataclasses import dataclass

import msgspec

from headwater.errors import ProjectError
from headwater.project.included import Included
from headwater.project.loading import Project
from headwater.project.models import parse_model
from headwater.project.units import ServingUnit, TransformUnit, Unit
from headwater.releases import ledger
from headwater.releases.intent import Rollback
from headwater.releases.ledger import Release
from headwater.services.folders import Folder
from headwater.warehouse.engine import Statements
from headwater.warehouse.personal import Personal, by_models, personal_in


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


def of_release(db: Statements, stage: Folder, release: Release) -> dict[str, KeptModel]:
    """By table. Empty if it is not known, as for a release of version 0.2."""
    while isinstance(release.intent, Rollback):
        if not (target := ledger.numbered(db, release.unit, release.intent.to_release or 0)):
            return {}
        release = target
    return _read(stage, release.unit, release.code_hash)


def personal_as_released(db: Statements, project: Project, stage: Folder) -> Personal:
    """By the models as they are now or as they were released, for whatever shows released rows."""
    if not project.personal:
        return Personal()
    models = {each.table: each for each in project.models}
    for unit in ledger.active_units(db):
        newest = ledger.newest(db, unit)
        for table, kept in of_release(db, stage, newest).items() if newest else ():
            with suppress(ProjectError):
                models[table] = parse_model(kept.path, kept.text, kept.included)
    return personal_in(project) | by_models(project, models.values())


def _read(stage: Folder, unit: str, code_hash: str) -> dict[str, KeptModel]:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(stage.read(_path(unit, code_hash)), type=dict[str, KeptModel])
    return {}


def _path(unit: str, code_hash: str) -> str:
    return f"{unit}/sql/{code_hash}.json"
