"""Writes what a load has made of a table's deliveries to the open release of bronze and quarantine."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial

import pyarrow as pa

from headwater.engines.duckdb.engine import DuckDBTransaction
from headwater.engines.interface import Filled, Transaction, quote, quote_table
from headwater.ingest.merge.merging import Merged
from headwater.ingest.merge.rejects import QUARANTINE_KEY, quarantine_columns
from headwater.ingest.merge.spools import Spool
from headwater.ingest.merge.standing import Rows, has_any
from headwater.ingest.stored import hashes_name, positions_name
from headwater.ingest.table_loads import READERS, TableLoad
from headwater.ledger.records.releases import Release
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.privacy.marks import Marks
from headwater.project.declarations.bronze_tables import PROVENANCE, VALIDITY, history_name
from headwater.releases.personal import origins
from headwater.sql.types import Columns
from headwater.tables import versions
from headwater.tables.storing import Replaced, rows_with_keys, store_difference
from headwater.tables.versions import TableState, Target

_LONG_TEXT_BYTES = 500


def store(
    db: WarehouseTransaction,
    marks: Marks,
    release: Release,
    work: TableLoad,
    merged: Merged,
    before: dict[str, TableState],
) -> str:
    """Returns a summary."""
    table = work.table
    readers = READERS if work.is_whole else before[f"bronze.{work.name}"].code_hash

    def target(name: str, columns: Columns, key: Iterable[str]) -> Target:
        return Target(name, release.release, columns, list(key), work.fingerprint, before.get(name))

    rejects = target(f"quarantine.{work.name}", quarantine_columns(table), QUARANTINE_KEY)
    quarantined = _store_plainly(db.engine, rejects, merged.rejects, is_complete=True)
    of_rejects, of_rows = origins.of_quarantine(work.whole_rows), origins.of_bronze(marks, work.name, table.columns)
    db.ledger.tables.record(release.unit, replace(quarantined, recorded_origins=of_rejects.encoded()))
    for name, notes in ((hashes_name(work.name), merged.hashes), (positions_name(work.name), merged.positions)):
        if notes:
            own = target(name, notes.columns, notes.key)
            db.ledger.tables.record(
                release.unit,
                _store_plainly(db.engine, own, notes.rows, is_complete=notes.is_complete, deleted=notes.deleted),
            )
    stored = [_store_rows(db.engine, target(f"bronze.{work.name}", table.types(), table.stored_key), work, merged)]
    if merged.versions is not None:
        history = target(f"bronze.{history_name(work.name)}", table.types() | VALIDITY, table.history_key)
        stored.append(_store_plainly(db.engine, history, merged.versions, is_complete=work.is_whole))
    for each in stored:
        db.ledger.tables.record(release.unit, replace(each, code_hash=readers, recorded_origins=of_rows.encoded()))
    return "; ".join(f"{each.name}: {each.summary()}" for each in stored)


def _store_plainly(
    db: Transaction, target: Target, rows: Rows, *, is_complete: bool, deleted: Spool | None = None
) -> TableState:
    if not target.before or target.is_new:
        return versions.store_arrow_anew(db, target, rows)
    if not target.before.rows and not has_any(rows):
        return versions.unchanged(target.before, target)
    new, long_texts = db.scratch_with(target.columns, rows), _long_texts(db, target, rows)
    if is_complete:
        return store_difference(db, target, new, long_texts=long_texts)
    key_tables = [each.table for each in (new, _uploaded_keys(db, target, deleted)) if each]
    with db.looking_up(key_tables, target.before.rows):
        replaced = rows_with_keys(target.before, key_tables, versions.every_row)
        return store_difference(db, target, new, replaced, long_texts=long_texts)


def _store_rows(db: Transaction, target: Target, work: TableLoad, merged: Merged) -> TableState:
    if not (before := target.before) or target.is_new:
        return versions.store_arrow_anew(db, target, merged.rows)
    table, new = work.table, db.scratch_with(target.columns, merged.rows)
    # A row that comes again unchanged keeps the file it first came in, and wakes nothing.
    store = partial(
        store_difference, db, target, new, ignored=PROVENANCE, long_texts=_long_texts(db, target, merged.rows)
    )
    if table.apply == "replace_file" and not work.is_whole:
        return store(_rows_of_files(db, before, merged.replaced))
    if work.is_whole or None in merged.replaced:
        return store()
    deleted, near = _uploaded_keys(db, target, merged.deleted), versions.near_rows(db, target, new.table)
    key_tables = [each.table for each in (new, deleted) if each]
    with db.looking_up(key_tables, before.rows):
        # With an order, the rows have their kept values already.
        if table.apply == "upsert" and not table.has_order:
            kept = [name for name, each in table.columns.items() if each.keeps_value]
            versions.fill_from_stored(db, before, new.table, kept, _never_deleted(near, target, deleted))
        return store(rows_with_keys(before, key_tables, versions.every_row if deleted else near))


def _rows_of_files(db: Transaction, before: TableState, paths: Collection[str | None]) -> Replaced:
    listed = db.scratch_with({"path": "text"}, pa.table({"path": pa.array(paths, pa.string())}).to_batches())
    is_of_one = f"{{}}._file in (select path from {quote_table(listed.table)})".format
    return Replaced(f"select * from ({before.select()}) as s where {is_of_one('s')}", is_of_one)


def _never_deleted(within: versions.Condition, target: Target, deleted: Filled | None) -> versions.Condition:
    """A row that was deleted and has come back keeps no value from before."""
    if not deleted:
        return within

    def condition(stored: str) -> str:
        same_key = " and ".join(f"d.{quote(name)} = {stored}.{quote(name)}" for name in target.key)
        return f"{within(stored)} and not exists (select 1 from {quote_table(deleted.table)} as d where {same_key})"

    return condition


def _long_texts(db: Transaction, target: Target, rows: Rows) -> set[str]:
    """A server does not share this process's memory."""
    texts = [name for name, kind in target.columns.items() if kind in ("text", "json") and name not in target.key]
    if not isinstance(db, DuckDBTransaction):
        return set()
    return {name for batch in rows for name in texts if batch[name].nbytes > _LONG_TEXT_BYTES * len(batch)}


def _uploaded_keys(db: Transaction, target: Target, keys: Spool | None) -> Filled | None:
    if not keys or not keys.row_count:
        return None
    return db.scratch_with({name: target.columns[name] for name in target.key}, keys)
