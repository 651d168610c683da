"""Keeps erased people out of a mirror, though the table that it mirrors may still have them.

An erased value is known only by its keyed hash, so the erased columns of new rows are tested in this process.
"""

from headwater.engines.interface import Transaction, quote_all, quote_table
from headwater.ingest.personal.erased_values import ErasedValues
from headwater.ingest.warehouse_tables.rules import REASON
from headwater.sql.query import Relation
from headwater.tables.pairing import same_key
from headwater.tables.versions import TableState

ERASED = "erased"


def mark_erased(db: Transaction, erased: ErasedValues, read: str, clean: TableState | None) -> None:
    """Gives those rows of the table `read` the reason ERASED. The rows of `clean` have been tested before."""
    table, own = erased.table, quote_table(read)
    named = [*table.key, *erased.hashes, *(name for group in erased.keys for name in group.columns)]
    columns = {name: table.columns[name].type for name in named}
    select = f"select distinct {quote_all(columns)} from {own} as r"
    if clean:
        select += f" where not exists (select 1 from ({clean.select()}) as c where {same_key(columns, 'c', 'r')})"
    rows = (row for batch in db.arrow(Relation(columns, select)) for row in batch.to_pylist())
    if not (found := [tuple(row.values()) for row in rows if _is_erased(erased, row)]):
        return
    db.insert_values(theirs := db.scratch_table(columns), columns, found)
    for missing in {tuple(name for name, value in zip(columns, row, strict=True) if value is None) for row in found}:
        is_same = [same_key([name], own, "e") for name in columns if name not in missing]
        is_same += [f"{side}.{quote_all([name])} is null" for name in missing for side in (own, "e")]
        is_theirs = f"exists (select 1 from {quote_table(theirs)} as e where {' and '.join(is_same)})"
        db.send_later(f"update {own} set {REASON} = '{ERASED}' where {is_theirs}")


def _is_erased(erased: ErasedValues, row: dict[str, object]) -> bool:
    """A row with an erased row's key is theirs too, unless the erased column has someone else's value."""
    return any(row[name] is not None and erased.is_erased(name, row[name]) for name in erased.hashes) or any(
        row[group.erased_by] is None and erased.hash_of_key(tuple(map(row.get, group.columns))) in hashes
        for group, hashes in erased.keys.items()
    )
