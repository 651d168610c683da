"""Reads a ledger table of an earlier format, and writes its rows back in today's shape."""

from collections.abc import Mapping, Sequence
from typing import Any

from headwater.engines.interface import LedgerTransaction, arrow_schema, quote_all
from headwater.ledger import schema

Row = dict[str, Any]


def read(db: LedgerTransaction, table: str, columns: str, condition: str = "1 = 1") -> list[Row]:
    """Returns no rows if that format had no such table."""
    names = columns.split()
    if not db.has_table(table):
        return []
    return [
        dict(zip(names, row, strict=True))
        for row in db.rows(f"select {quote_all(names)} from {table} where {condition}")
    ]


def replace(db: LedgerTransaction, table: str, rows: Sequence[Mapping[str, object]]) -> None:
    """No view may be reading the table."""
    schema.create_table(db, table)
    _insert(db, table, rows)


def reshape(
    db: LedgerTransaction, table: str, rows: Sequence[Mapping[str, object]], *, first_new: str, has_key: bool
) -> None:
    """In place, where the engine can, so that the views on it and their grants stay."""
    if not db.has_table(table):
        replace(db, table, rows)
        return
    wanted = schema.TABLES[table]
    names = list(wanted.columns)
    for name in names[names.index(first_new) :] if first_new else ():
        db.add_column(table, name, wanted.columns[name])
    db.execute(f"delete from {table}")
    if not has_key:
        db.add_key(table, wanted.columns, wanted.key)
    _insert(db, table, rows)
    schema.create_indexes(db, table)


def _insert(db: LedgerTransaction, table: str, rows: Sequence[Mapping[str, object]]) -> None:
    import pyarrow as pa

    columns = schema.TABLES[table].columns
    db.insert_arrow(table, columns, pa.Table.from_pylist(list(rows), arrow_schema(columns)).to_reader())
