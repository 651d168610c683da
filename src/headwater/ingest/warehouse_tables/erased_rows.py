"""Keeps erased people out of a mirror, though the table that it mirrors may still have them.

An erased value is known only by its keyed hash, so the erased columns of new rows are tested in this process.
"""

from headwater.engines.interface import Transaction, quote_all, quote_table
from headwater.ingest.personal.erased_values import ErasedValues, KeyGroup
from headwater.ingest.warehouse_tables.rules import REASON
from headwater.sql.query import Relation
from headwater.sql.types import Columns
from headwater.tables.pairing import same_key
from headwater.tables.versions import TableState

ERASED = "erased"


def mark_erased(db: Transaction, erased: ErasedValues, read: str, clean: TableState | None) -> dict[str, set[str]]:
    """Gives those rows of the table `read` the reason ERASED. The rows of `clean` have been tested before.

    Returns the hashes of the keys that are new among them, by the column that has the erased value.
    """
    columns = _tested_columns(erased)
    select = f"select distinct {quote_all(columns)} from {quote_table(read)} as r"
    if clean:
        select += f" where not exists (select 1 from ({clean.select()}) as c where {same_key(columns, 'c', 'r')})"
    _mark(db, read, columns, rows := _erased_among(db, erased, Relation(columns, select)))
    new_keys: dict[str, set[str]] = {}
    for row in rows if erased.follows_keys else ():
        key = tuple(map(row.get, erased.table.key))
        for name in _columns_with_erased_values(erased, row):
            known = erased.keys.get(KeyGroup(tuple(erased.table.key), name), {})
            if None not in key and erased.hash_of_key(key) not in known:
                new_keys.setdefault(name, set()).add(erased.hash_of_key(key))
    return new_keys


def mark_updates_of_erased(db: Transaction, erased: ErasedValues, read: str, stored: TableState) -> None:
    """A rejected update would keep its stored row, which may have a value that has been erased since."""
    columns, is_same = _tested_columns(erased), same_key(stored.key, "r", "s")
    is_kept = f"exists (select 1 from {quote_table(read)} as r where {is_same} and {REASON} is not null)"
    kept = Relation(columns, f"select {quote_all(columns)} from ({stored.select()}) as s where {is_kept}")
    _mark(db, read, {name: columns[name] for name in stored.key}, _erased_among(db, erased, kept))


def _tested_columns(erased: ErasedValues) -> Columns:
    named = [*erased.table.key, *erased.hashes, *(name for group in erased.keys for name in group.columns)]
    return {name: erased.table.columns[name].type for name in named}


def _erased_among(db: Transaction, erased: ErasedValues, rows: Relation) -> list[dict[str, object]]:
    return [row for batch in db.arrow(rows) for row in batch.to_pylist() if _is_erased(erased, row)]


def _mark(db: Transaction, read: str, columns: Columns, rows: list[dict[str, object]]) -> None:
    """Marks each row that equals one of these in those columns, where a null equals a null."""
    if not (found := {tuple(map(row.get, columns)) for row in rows}):
        return
    own = quote_table(read)
    db.insert_values(theirs := db.scratch_table(columns), columns, found)
    for missing in {tuple(name for name, value in zip(columns, row, strict=True) if value is None) for row in found}:
        is_same = [same_key([name], own, "e") for name in columns if name not in missing]
        is_same += [f"{side}.{quote_all([name])} is null" for name in missing for side in (own, "e")]
        is_theirs = f"exists (select 1 from {quote_table(theirs)} as e where {' and '.join(is_same)})"
        db.send_later(f"update {own} set {REASON} = '{ERASED}' where {is_theirs}")


def _columns_with_erased_values(erased: ErasedValues, row: dict[str, object]) -> list[str]:
    return [name for name in erased.hashes if row[name] is not None and erased.is_erased(name, row[name])]


def _is_erased(erased: ErasedValues, row: dict[str, object]) -> bool:
    """A row with an erased row's key is theirs too, unless the erased column has someone else's value.

    In a table of versions it always is, since that value may be an earlier one of their own.
    """
    return bool(_columns_with_erased_values(erased, row)) or any(
        (row[group.erased_by] is None or erased.table.has_order)
        and erased.hash_of_key(tuple(map(row.get, group.columns))) in hashes
        for group, hashes in erased.keys.items()
    )
