"""Purges a source's part of the stage. It can be repeated, and needs no value, since it goes by the hashes."""

from collections.abc import Iterator
from dataclasses import replace

from headwater.erasure import messages
from headwater.erasure.staged_rows import StagedRows, quarantined_lines
from headwater.ingest import delivery_log
from headwater.ingest.personal import mentions
from headwater.ingest.personal.erased_values import ErasedValues
from headwater.ingest.personal.keeping_erased_out import erased_values
from headwater.ingest.stage import log_sync, staged
from headwater.ingest.stage.kept_rows import with_kept_rows
from headwater.ingest.stage.manifests import ERASED, Stage, object_of, open_stage
from headwater.ledger.deliveries import History
from headwater.ledger.ledger import Ledger
from headwater.project.loading import Project
from headwater.project.units import IngestionUnit
from headwater.releases.personal import erasures
from headwater.releases.stage_notes import stage_erasures
from headwater.running.ledger_access import open_current_ledger
from headwater.stores.folders import LocalFolder
from headwater.stores.profile import Services


def purge(project: Project, services: Services, unit: IngestionUnit) -> dict[str, list[mentions.Found]]:
    """Returns, by table, the mentions that are left for a person to decide."""
    stage, left = with_kept_rows(open_stage(services, unit)), {}
    with open_current_ledger(project, services) as db:
        every, was_behind = db.ledger.erasures.every_one(), stage_erasures.is_behind(db.ledger, stage.folder, unit)
    noted_before = stage_erasures.read(stage.folder, unit.name).mentions
    for name in unit.source.tables:
        with open_current_ledger(project, services) as db:
            if not (erased := erased_values(db.ledger, stage, name)):
                continue
            db.ledger.lock(unit.name)
            history, quarantined = whole_log(db.ledger, stage), quarantined_lines(db, unit.name, name)
            _drop_unlogged(stage, history, erased)
        rows = StagedRows(replace(stage, loads=history.loads), name, history, erased, quarantined)
        rows.find()
        rows.cut_out()
        left[name] = rows.mentions
    _drop_replaced_bytes(stage)
    with open_current_ledger(project, services) as db:
        if was_behind:
            own = [each for each in every if erasures.is_of_source(each, unit)]
            messages.forget_in_stage(db.ledger, stage, erasures.units_reached(db.ledger, project, stage.folder, own))
        note = stage_erasures.read(stage.folder, unit.name)
        waiting = {checksum: path for checksum, path in note.mentions.items() if checksum not in noted_before}
        waiting |= {each.mention.checksum: each.delivery.path for found in left.values() for each in found}
        purged = stage_erasures.Note(every[-1].erasure_id, mentions=waiting, later_keys=note.later_keys)
        stage_erasures.write(stage.folder, unit.name, purged)
    return {name: found for name, found in left.items() if found}


def whole_log(ledger: Ledger, stage: Stage) -> History:
    """Returns the source's log, with what only the stage has heard of."""
    log_sync.catch_up(ledger, stage)
    return delivery_log.as_released(ledger, stage.unit.name).history()


def _drop_replaced_bytes(stage: Stage) -> None:
    """A kill may have come between writing a copy and deleting what it replaces."""
    sizes = {each.name: each.size for each in stage.folder.entries(f"{stage.unit.name}/objects")}
    for name in (each for each in sizes if sizes.get(each + ERASED, 0) > len(staged.EMPTY_COPY)):
        stage.folder.delete(name)


def _drop_unlogged(stage: Stage, history: History, erased: ErasedValues) -> None:
    """Drops the bytes that a killed fetch has kept, whole or in part, and never logged. One that lives starts over."""
    logged = {path(each) for each in history.received for path in (stage.object_path, stage.removed_path)}
    for name in (each for each in _objects(stage) if object_of(each) not in logged):
        with stage.folder.local(name) as file:
            has_value = mentions.has_value(file, erased)
        if has_value:
            stage.folder.delete(name)


def _objects(stage: Stage) -> Iterator[str]:
    folder = f"{stage.unit.name}/objects"
    yield from (each.name for each in stage.folder.entries(folder))
    if isinstance(stage.folder, LocalFolder):
        yield from (f"{folder}/{each.name}" for each in (stage.folder.root / folder).glob(".*.part"))
