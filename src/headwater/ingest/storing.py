"""Writes what a load has made of a table's deliveries to the open release of bronze and quarantine."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import pyarrow as pa

from headwater.ingest.rejects import QUARANTINE, QUARANTINE_KEY
from headwater.project.sources import PROVENANCE, VALIDITY, SourceTable, history_name
from headwater.releases import states
from headwater.releases.ledger import Release
from headwater.warehouse import tables
from headwater.warehouse.duckdb_engine import DuckDBTransaction
from headwater.warehouse.engine import Transaction, arrow_schema, quote_table
from headwater.warehouse.tables import TableState, Target

Rows = Iterable[pa.RecordBatch]
_LONG_TEXT_BYTES = 500


@dataclass(frozen=True)
class Merged:
    name: str
    table: SourceTable
    fingerprint: str
    readers: str | None
    """The version of the readers that all its rows came through, if that is known."""
    is_whole: bool
    """All its deliveries were read again, and replace all its rows."""
    applied: list[str]
    """The paths whose rows it brings."""
    rows: Rows
    rejects: Rows
    """The whole quarantine."""
    versions: Rows | None
    """For its history, if it keeps one."""


def store(db: Transaction, release: Release, merged: Merged, before: dict[str, TableState]) -> str:
    """Returns a summary."""
    table = merged.table

    def target(name: str, columns: dict[str, str], key: Iterable[str]) -> Target:
        return Target(name, release.release, columns, list(key), merged.fingerprint, before.get(name))

    rejects = target(f"quarantine.{merged.name}", QUARANTINE, QUARANTINE_KEY)
    states.record(db, release.unit, _store_plainly(db, rejects, merged.rejects, is_complete=True))
    stored = [_store_rows(db, target(f"bronze.{merged.name}", table.types(), table.stored_key), merged)]
    if merged.versions is not None:
        history = target(f"bronze.{history_name(merged.name)}", table.types() | VALIDITY, table.history_key)
        stored.append(_store_plainly(db, history, merged.versions, is_complete=merged.is_whole))
    for each in stored:
        states.record(db, release.unit, replace(each, code_hash=merged.readers))
    return "; ".join(f"{each.name}: {each.summary()}" for each in stored)


def _store_plainly(db: Transaction, target: Target, rows: Rows, *, is_complete: bool) -> TableState:
    if target.is_new:
        return tables.store_arrow_anew(db, target, rows)
    new, long_texts = _uploaded(db, target, rows), _long_texts(db, target, rows)
    return tables.store_difference(db, target, new, is_complete=is_complete, long_texts=long_texts)


def _store_rows(db: Transaction, target: Target, merged: Merged) -> TableState:
    if not target.before or target.is_new:
        return tables.store_arrow_anew(db, target, merged.rows)
    table, new = merged.table, _uploaded(db, target, merged.rows)
    long_texts = _long_texts(db, target, merged.rows)
    is_complete = (
        merged.is_whole or table.apply == "replace_file" or (table.apply == "replace" and bool(merged.applied))
    )
    within: tables.Condition = tables.every_row
    if not is_complete:
        within = tables.near_rows(db, target, new)
        kept = [name for name, each in table.columns.items() if each.keeps_value]
        tables.fill_from_stored(db, target.before, new, kept, within)
    elif table.apply == "replace_file" and not merged.is_whole:
        files = db.scratch_table({"path": "text"})
        db.insert_arrow(files, {"path": "text"}, pa.table({"path": pa.array(merged.applied, pa.string())}).to_reader())
        within = f"{{}}._file in (select path from {quote_table(files)})".format
    # A row that comes again unchanged keeps the file it first came in, and wakes nothing.
    return tables.store_difference(
        db, target, new, within=within, is_complete=is_complete, uncompared=PROVENANCE, long_texts=long_texts
    )


def _long_texts(db: Transaction, target: Target, rows: Rows) -> set[str]:
    """A server does not share this process's memory."""
    texts = [name for name, kind in target.columns.items() if kind in ("text", "json") and name not in target.key]
    if not isinstance(db, DuckDBTransaction):
        return set()
    return {name for batch in rows for name in texts if batch[name].nbytes > _LONG_TEXT_BYTES * len(batch)}


def _uploaded(db: Transaction, target: Target, rows: Rows) -> str:
    """Returns a scratch table that has the rows."""
    table, schema = db.scratch_table(target.columns), arrow_schema(target.columns)
    batches = (pa.record_batch(each.columns, schema=schema) for each in rows)
    db.insert_arrow(table, target.columns, pa.RecordBatchReader.from_batches(schema, batches))
    return table
