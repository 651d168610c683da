"""Formats 1 and 2 hashed a model's whole file. What was up to date under those hashes stays so under today's."""

from itertools import filterfalse

from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.project.loading import Project
from headwater.project.models.model import Model
from headwater.project.spec import digest
from headwater.project.units import IngestionUnit, ServingUnit, TransformUnit, Unit
from headwater.releases.plans import staleness
from headwater.stores.profile import Services
from headwater.tables.versions import TableState
from headwater.transform.model_builds import model_fingerprint


def translate_code_hashes(ledger: Ledger, project: Project, services: Services) -> None:
    for unit in project.units.values():
        if isinstance(unit, IngestionUnit) or not (last := ledger.releases.newest(unit.name)):
            continue
        earlier_hash = _earlier_code_hash(unit)
        sql = "update ledger.releases set code_hash = ? where unit = ? and code_hash = ?"
        ledger.migrate(sql, unit.code_hash, unit.name, earlier_hash)
        inputs = staleness.input_states(ledger, project, unit, ledger.pins.of(last))
        is_believed = isinstance(unit, TransformUnit) and any(map(_was_believed, unit.models.values()))
        versions = {name: state.version for name, state in inputs.items()}
        if last.fingerprint == digest(earlier_hash, versions) and not is_believed:
            sql = "update ledger.releases set fingerprint = ? where unit = ? and release = ?"
            ledger.migrate(sql, staleness.fingerprint(project, services, unit, inputs, None), unit.name, last.release)
        if isinstance(unit, TransformUnit):
            _translate_models(ledger, project, services, unit, last, inputs)


def _was_believed(model: Model) -> bool:
    """Its rows may rest on a false `incremental`, so it does not count as up to date."""
    return model.header.incremental is not None


def _earlier_code_hash(unit: Unit) -> str:
    if not isinstance(unit, TransformUnit | ServingUnit):
        return unit.code_hash
    by_file = sorted(unit.models.values(), key=lambda model: model.origin.path)
    models = {model.table: digest(model.text) for model in by_file}
    if isinstance(unit, TransformUnit):
        return digest(models)
    return digest(models, unit.publication.model_dump(exclude={"description", "owner"}, exclude_defaults=True))


def _translate_models(
    ledger: Ledger,
    project: Project,
    services: Services,
    unit: TransformUnit,
    last: Release,
    inputs: dict[str, TableState],
) -> None:
    own = ledger.tables.of_release(unit.name, last.release)
    visible = own | inputs
    for model in filterfalse(_was_believed, unit.models.values()):
        if model.table in own and own[model.table].fingerprint == _earlier_fingerprint(model, visible):
            sql = "update ledger.tables set fingerprint = ? where unit = ? and release = ? and table_name = ?"
            fingerprint = model_fingerprint(project, services, model, visible)
            ledger.migrate(sql, fingerprint, unit.name, last.release, model.table)


def _earlier_fingerprint(model: Model, visible: dict[str, TableState]) -> str:
    return digest(digest(model.text), {name: visible[name].version for name in sorted(model.reads) if name in visible})
