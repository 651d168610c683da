"""Writes what a load has made of a table's deliveries to the open release of bronze and quarantine."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import replace

import pyarrow as pa

from headwater.ingest.merging import Merged
from headwater.ingest.rejects import QUARANTINE_KEY, quarantine_columns
from headwater.ingest.spools import Spool
from headwater.ingest.standing import Rows
from headwater.ingest.stored import hashes_name, positions_name
from headwater.ingest.table_loads import READERS, TableLoad
from headwater.privacy.marks import Marks
from headwater.project.columns import Columns
from headwater.project.sources import PROVENANCE, VALIDITY, history_name
from headwater.releases import origins, states
from headwater.releases.ledger import Release
from headwater.warehouse import tables
from headwater.warehouse.duckdb_engine import DuckDBTransaction
from headwater.warehouse.engine import Transaction, arrow_schema, quote, quote_table
from headwater.warehouse.tables import TableState, Target

_LONG_TEXT_BYTES = 500


def store(
    db: Transaction, marks: Marks, release: Release, work: TableLoad, merged: Merged, before: dict[str, TableState]
) -> str:
    """Returns a summary."""
    table = work.table
    readers = READERS if work.is_whole else before[f"bronze.{work.name}"].code_hash

    def target(name: str, columns: Columns, key: Iterable[str]) -> Target:
        return Target(name, release.release, columns, list(key), work.fingerprint, before.get(name))

    rejects = target(f"quarantine.{work.name}", quarantine_columns(table), QUARANTINE_KEY)
    quarantined = _store_plainly(db, rejects, merged.rejects, is_complete=True)
    of_rejects, of_rows = origins.of_quarantine(work.whole_rows), origins.of_bronze(marks, work.name, table.columns)
    states.record(db, release.unit, replace(quarantined, recorded_origins=of_rejects.encoded()))
    for name, notes in ((hashes_name(work.name), merged.hashes), (positions_name(work.name), merged.positions)):
        if notes:
            own = target(name, notes.columns, notes.key)
            states.record(
                db,
                release.unit,
                _store_plainly(db, own, notes.rows, is_complete=notes.is_complete, deleted=notes.deleted),
            )
    stored = [_store_rows(db, target(f"bronze.{work.name}", table.types(), table.stored_key), work, merged)]
    if merged.versions is not None:
        history = target(f"bronze.{history_name(work.name)}", table.types() | VALIDITY, table.history_key)
        stored.append(_store_plainly(db, history, merged.versions, is_complete=work.is_whole))
    for each in stored:
        states.record(db, release.unit, replace(each, code_hash=readers, recorded_origins=of_rows.encoded()))
    return "; ".join(f"{each.name}: {each.summary()}" for each in stored)


def _store_plainly(
    db: Transaction, target: Target, rows: Rows, *, is_complete: bool, deleted: Spool | None = None
) -> TableState:
    if target.is_new:
        return tables.store_arrow_anew(db, target, rows)
    new, long_texts = _uploaded(db, target.columns, rows), _long_texts(db, target, rows)
    keys = _uploaded_keys(db, target, deleted)
    with _looking_up(db, target, new, keys, is_complete=is_complete):
        return tables.store_difference(db, target, new, is_complete=is_complete, deleted=keys, long_texts=long_texts)


def _looking_up(
    db: Transaction, target: Target, new: str, deleted: str | None, *, is_complete: bool
) -> AbstractContextManager[object]:
    """Rows that are not all of the table are compared with only the stored rows that have their keys."""
    stored_rows = target.before.rows if target.before and not is_complete else 0
    return db.looking_up([new, deleted] if deleted else [new], stored_rows)


def _store_rows(db: Transaction, target: Target, work: TableLoad, merged: Merged) -> TableState:
    if not target.before or target.is_new:
        return tables.store_arrow_anew(db, target, merged.rows)
    table, new = work.table, _uploaded(db, target.columns, merged.rows)
    long_texts = _long_texts(db, target, merged.rows)
    is_complete = work.is_whole or table.apply == "replace_file" or None in merged.replaced
    deleted = None if is_complete else _uploaded_keys(db, target, merged.deleted)
    within: tables.Condition = tables.every_row
    if not is_complete:
        within = tables.near_rows(db, target, new)
    elif table.apply == "replace_file" and not work.is_whole:
        paths = pa.table({"path": pa.array(merged.replaced, pa.string())}).to_batches()
        within = f"{{}}._file in (select path from {quote_table(_uploaded(db, {'path': 'text'}, paths))})".format
    with _looking_up(db, target, new, deleted, is_complete=is_complete):
        # With an order, the rows have their kept values already.
        if not is_complete and table.apply == "upsert" and not table.has_order:
            kept = [name for name, each in table.columns.items() if each.keeps_value]
            tables.fill_from_stored(db, target.before, new, kept, _never_deleted(within, target, deleted))
        # A row that comes again unchanged keeps the file it first came in, and wakes nothing.
        return tables.store_difference(
            db,
            target,
            new,
            within=within,
            is_complete=is_complete,
            deleted=deleted,
            uncompared=PROVENANCE,
            long_texts=long_texts,
        )


def _never_deleted(within: tables.Condition, target: Target, deleted: str | None) -> tables.Condition:
    """A row that was deleted and has come back keeps no value from before."""

    def condition(stored: str) -> str:
        same_key = " and ".join(f"d.{quote(name)} = {stored}.{quote(name)}" for name in target.key)
        return f"{within(stored)} and not exists (select 1 from {quote_table(deleted or '')} as d where {same_key})"

    return condition if deleted else within


def _long_texts(db: Transaction, target: Target, rows: Rows) -> set[str]:
    """A server does not share this process's memory."""
    texts = [name for name, kind in target.columns.items() if kind in ("text", "json") and name not in target.key]
    if not isinstance(db, DuckDBTransaction):
        return set()
    return {name for batch in rows for name in texts if batch[name].nbytes > _LONG_TEXT_BYTES * len(batch)}


def _uploaded_keys(db: Transaction, target: Target, keys: Spool | None) -> str | None:
    return _uploaded(db, {name: target.columns[name] for name in target.key}, keys) if keys and keys.row_count else None


def _uploaded(db: Transaction, columns: Columns, rows: Rows) -> str:
    """Returns a scratch table that has the rows."""
    table, schema = db.scratch_table(columns), arrow_schema(columns)
    batches = (pa.record_batch(each.columns, schema=schema) for each in rows)
    db.insert_arrow(table, columns, pa.RecordBatchReader.from_batches(schema, batches))
    return table
