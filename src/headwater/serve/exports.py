"""The task `write_exports`: tables as files, which readers learn of only when the last task switches to them."""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from headwater.engines.interface import Transaction
from headwater.errors import DataError, count
from headwater.ledger.intent import Rollback
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.project.declarations.publications import Export
from headwater.project.spec import digest
from headwater.project.units import ServingUnit
from headwater.releases.shared_tasks import rollback_target
from headwater.releases.step import Outcome, Step
from headwater.serve.export_folder import ExportFolder, File, Version, open_export, version_for
from headwater.serve.published_tables import published_tables
from headwater.stores.decimals import with_plain_decimals
from headwater.stores.formulas import inert_rows
from headwater.stores.profile import Services
from headwater.tables.versions import TableState
from headwater.temporary import temporary_folder

if TYPE_CHECKING:
    import pyarrow as pa

TASK = "write_exports"
Exported = dict[str, Version]
"""Its result, by each export's place."""


def exported_by(ledger: Ledger, release: Release | None) -> Exported:
    return (release and ledger.tasks.result_if_any(release, TASK, Exported)) or {}


def write_exports(step: Step[ServingUnit]) -> Outcome:
    step.needs_compute()
    exported, lines = {}, []
    with step.writing() as (db, release):
        for place, export, folder in _exports(step.services, step.unit):
            folder.tidy()
            version = _version_to_serve(db, step, release, place, export, folder)
            if version:
                exported[place] = version
            lines.append(f"{place}: {_describe(version, release)}")
        db.ledger.tasks.finish(release, step.task, exported)
    return Outcome("; ".join(lines) or "a branch or a preview writes no export")


def switch(ledger: Ledger, step: Step[ServingUnit], release: Release) -> None:
    """Just before the control document, so that whoever hears of that finds the files."""
    exported, grace = exported_by(ledger, release), timedelta(hours=step.unit.publication.grace_hours)
    due = [(place, folder) for place, _, folder in _exports(step.services, step.unit) if place in exported]
    for place, folder in due:
        if not folder.is_whole(exported[place]):
            raise DataError(f"files of {place} vanished after they were written. Nothing was published. Rerun the DAG.")
    for place, folder in due:
        folder.switch(exported[place], grace, ledger.erasures.last_purged())


def damage(ledger: Ledger, services: Services, unit: ServingUnit, last: Release) -> str | None:
    exported = exported_by(ledger, last)
    for place, _, folder in _exports(services, unit):
        if place in exported and not folder.serves(exported[place]):
            return f"the export {place} does not name the version that was last published"
        if place in exported and not folder.is_whole(exported[place]):
            return f"files of the export {place} are missing, or not as published"
    return None


def left_as_they_are(ledger: Ledger, step: Step[ServingUnit], target: Release) -> list[str]:
    """Returns the exports that a rollback leaves, since their files of that release are gone for good."""
    then = exported_by(ledger, target)
    tables = published_tables(ledger, step.project, step.unit, target)
    return [
        place
        for place, export, folder in _exports(step.services, step.unit)
        if not (place in then and folder.is_whole(then[place])) and not tables.keys() >= set(export.tables)
    ]


def _exports(services: Services, unit: ServingUnit) -> Iterator[tuple[str, Export, ExportFolder]]:
    for place, export in unit.publication.export_places().items():
        if folder := open_export(services, place):
            yield place, export, folder


def _version_to_serve(
    db: WarehouseTransaction,
    step: Step[ServingUnit],
    release: Release,
    place: str,
    export: Export,
    folder: ExportFolder,
) -> Version | None:
    if isinstance(release.intent, Rollback):
        target = rollback_target(db.ledger, release)
        if (then := exported_by(db.ledger, target).get(place)) and folder.is_whole(then):
            return then
        if place in left_as_they_are(db.ledger, step, target):
            return None
    # The fingerprint has release numbers, which come round again after a restore. So it is compared only with what
    # this warehouse has written, and never with what the folder's manifest says.
    tables = published_tables(db.ledger, step.project, step.unit, release)
    current = exported_by(db.ledger, db.ledger.releases.newest(release.unit)).get(place)
    fingerprint = digest(export.model_dump(), [tables[each].version for each in export.tables])
    if current and current.fingerprint == fingerprint and folder.is_whole(current) and not release.intent.rebuilds:
        return current
    version = version_for(release)
    files = {table: _write(db.engine, tables[table], export, folder, version) for table in export.tables}
    return Version(version, fingerprint, files)


def _describe(version: Version | None, release: Release) -> str:
    if version is None:
        return "left as it is"
    if version.version != version_for(release):
        return f"{version.version} is written already"
    rows = sum(each.rows for each in version.tables.values())
    return f"wrote {count(rows, 'row', 'rows')} in {count(len(version.tables), 'file', 'files')}"


def _write(db: Transaction, table: TableState, export: Export, folder: ExportFolder, version: str) -> File:
    with temporary_folder() as scratch:
        written = _save(db.arrow(table.relation(), order_by=table.key), export, file := scratch / "rows")
        folder.files.write(path := f"{version}/{table.name}.{export.format}", file)
        return File(path, written, file.stat().st_size)


def _save(rows: "pa.RecordBatchReader", export: Export, file: Path) -> int:
    import pyarrow as pa
    from pyarrow.csv import CSVWriter
    from pyarrow.parquet import ParquetWriter

    def as_saved(batch: pa.RecordBatch) -> pa.RecordBatch:
        if export.format != "csv":
            return batch
        return with_plain_decimals(inert_rows(batch) if export.guard_formulas else batch)

    schema, written = as_saved(pa.RecordBatch.from_pylist([], rows.schema)).schema, 0
    with (CSVWriter if export.format == "csv" else ParquetWriter)(str(file), schema) as writer:
        for batch in rows:
            writer.write(as_saved(batch))
            written += len(batch)
    return written
