"""The task `load`: reads staged deliveries into the open release of bronze and quarantine."""

from contextlib import suppress
from itertools import chain

import pyarrow as pa

from headwater.errors import OutOfMemory
from headwater.ingest import delivery_log
from headwater.ingest.merge.clashes import unique_sets
from headwater.ingest.merge.spools import spool_space
from headwater.ingest.merge.workbench import workbench
from headwater.ingest.personal.keeping_erased_out import erased_values
from headwater.ingest.stage.kept_rows import with_kept_rows
from headwater.ingest.stage.manifests import Stage, open_stage
from headwater.ingest.stored import hashes_name, positions_name
from headwater.ingest.storing import store
from headwater.ingest.table_loads import READERS, TableLoad, can_block, merge_deliveries
from headwater.ingest.validate_task import Loaded
from headwater.ledger.intent import Replay, Resume
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.privacy.marks import Marks, marks_of
from headwater.project.declarations.bronze_tables import SourceTable
from headwater.project.declarations.sources import Source
from headwater.project.units import IngestionUnit
from headwater.releases import open_tables
from headwater.releases.personal import erasures, origins
from headwater.releases.stage_notes import stage_erasures
from headwater.releases.step import Outcome, Step
from headwater.tables.versions import TableState

_FRUGAL_LIMIT = "400MB"
_MEGABYTES_IN_MEMORY = 160


def load(step: Step[IngestionUnit]) -> Outcome:
    """Keeps to little memory. Only very long texts need more, since DuckDB holds 2,048 rows at a time."""
    with suppress(OutOfMemory):
        return _load(step, _FRUGAL_LIMIT)
    return _load(step, step.services.profile.warehouse.memory_limit)


def _load(step: Step[IngestionUnit], memory_limit: str) -> Outcome:
    stage = open_stage(step.services, step.unit)
    with step.writing() as (db, release):
        before = db.ledger.tables.of_release(release.unit, release.release - 1)
        stage_erasures.require_loadable(db.ledger, stage.folder, step.unit)
        for name in (each for each in step.unit.source.tables if f"bronze.{each}" not in before):
            erasures.require_none_left_behind(db.ledger, step.project, step.unit, name)
        work = _what_to_load(db.ledger, marks := marks_of(step.project), stage, release, before)

    with spool_space(_MEGABYTES_IN_MEMORY) as space:
        with step.warehouse.engine.left_free():
            stage = with_kept_rows(stage)
            merged = []
            for each in work:
                with workbench(space, memory_limit) as bench:
                    merged.append(merge_deliveries(step, stage, each, before, bench))
        pa.default_memory_pool().release_unused()
        with step.warehouse.engine.with_memory_limit(memory_limit), step.writing() as (db, release):
            open_tables.undo(db, release)
            summaries = [store(db, marks, release, *each, before) for each in zip(work, merged, strict=True)]
            untouched = step.unit.source.tables.keys() - {each.name for each in work}
            bronze = [name for name, each in step.unit.source.bronze().items() if each.declared_as in untouched]
            others = ((f"quarantine.{name}", hashes_name(name), positions_name(name)) for name in untouched)
            db.ledger.tables.carry_over(release, chain(bronze, *others))
            db.ledger.loads.record(release, [found for each in work for found in each.loads.values()])
            db.ledger.tasks.finish(release, step.task, Loaded({each.name: each.undeclared for each in work}))
    return Outcome("; ".join(summaries) or "no table has new deliveries")


def _what_to_load(
    ledger: Ledger, marks: Marks, stage: Stage, release: Release, before: dict[str, TableState]
) -> list[TableLoad]:
    unit, log, intent = stage.unit, delivery_log.as_of(ledger, release), release.intent
    days = intent.days if isinstance(intent, Replay) else None
    loads_all = isinstance(intent, Resume | Replay) and not days
    loads_all |= log.withdrawn != delivery_log.as_released(ledger, unit.name).withdrawn
    again = log.history(since=log.first_of_last_days(release.opened_at, days)).deliveries if days else []
    due = sorted({*log.waiting(), *again}, key=lambda each: each.delivery)

    work, has_erasures = [], any(erasures.is_of_source(each, unit) for each in ledger.erasures.every_one())
    for name, table in unit.source.tables.items():
        state, own = before.get(f"bronze.{name}"), [each for each in due if each.table_name == name]
        depends_on_all = _depends_on_what_came_before(unit.source, table) and any(
            each.table_name == name for each in again
        )
        depends_on_all |= any(each.removed for each in again + own if each.table_name == name) and (
            hashes_name(name) not in before
        )
        depends_on_all |= any(each.completes for each in own)  # the last row of an earlier one is to be taken back
        depends_on_all |= bool(own) and state is not None and _may_have_other_keys(table, state)
        fingerprint, erased = erasures.fingerprint(ledger, unit, name), erased_values(ledger, stage, name)
        whole_rows = origins.of_whole_rows(marks, name, table, before)
        if loads_all or depends_on_all or state is None or state.fingerprint != fingerprint:
            history = log.history(table=name)
            work.append(
                TableLoad(name, table, history.deliveries, history, True, fingerprint, erased, whole_rows, has_erasures)
            )
        elif own:
            history = log.history(since=1 if can_block(table) else own[0].delivery, table=name)
            offsets = log.offsets(name) if any(each.type == "timestamp" for each in table.columns.values()) else {}
            work.append(
                TableLoad(name, table, own, history, False, fingerprint, erased, whole_rows, has_erasures, {}, offsets)
            )
            if table.changes:
                work[-1].truncations, work[-1].event_tables = (
                    log.truncations(name),
                    delivery_log.event_tables(log, name),
                )
    return work


def _depends_on_what_came_before(source: Source, table: SourceTable) -> bool:
    """Returns whether its last deliveries can be loaded again only from the rows that it had before them."""
    has_state = table.keep_history or table.has_order or table.has_deletions or source.stores_differences(table)
    return has_state or table.apply == "replace" or bool(unique_sets(table))


def _may_have_other_keys(table: SourceTable, stored: TableState) -> bool:
    """Earlier readers tidied the text that a program wrote. A row that came again would stand beside its old self."""
    has_text_key = any(table.columns[each].type == "text" for each in table.key)
    return stored.code_hash != READERS and table.apply == "upsert" and has_text_key
