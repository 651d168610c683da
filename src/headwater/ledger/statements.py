"""Sends the ledger's statements, and remembers their answers until the transaction changes what they have read."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from headwater.engines.interface import LedgerTransaction, insert_rows, quote

Row = tuple[Any, ...]


class LedgerStatements:
    """A table is given by its name within the schema `ledger`, such as "releases"."""

    def __init__(self, db: LedgerTransaction) -> None:
        self.db = db
        self.has_written = False
        self._memories: dict[frozenset[str], dict[Any, Any]] = {}

    def rows(self, sql: str, *values: object) -> list[Row]:
        return self.db.rows(sql, *values)

    def value(self, sql: str, *values: object) -> Any:
        """Returns the one value that the query gives."""
        return self.db.rows(sql, *values)[0][0]

    def recall(self, tables: Collection[str], sql: str, *values: object) -> list[Row]:
        """Runs a query of these tables, unless its answer is still remembered."""
        memory = self.memory(tables)
        if (sql, values) not in memory:
            memory[sql, values] = self.rows(sql, *values)
        return list(memory[sql, values])

    def memory(self, tables: Collection[str]) -> dict[Any, Any]:
        """Returns a dict that is emptied when this transaction writes to one of these tables, or waits for a lock."""
        return self._memories.setdefault(frozenset(tables), {})

    def insert(self, table: str, *rows: Mapping[str, object]) -> None:
        if rows:
            self.note_write(table)
            insert_rows(self.db, f"ledger.{table}", rows)

    def update(self, table: str, changes: Mapping[str, object], where: str, *values: object) -> int:
        """Returns how many rows it changed."""
        assignments = ", ".join(f"{quote(name)} = ?" for name in changes)
        return self.write(table, f"update ledger.{table} set {assignments} where {where}", *changes.values(), *values)

    def delete(self, table: str, where: str, *values: object) -> None:
        self.write(table, f"delete from ledger.{table} where {where}", *values)

    def write(self, table: str, sql: str, *values: object) -> int:
        self.note_write(table)
        return self.db.execute(sql, *values)

    def note_write(self, table: str) -> None:
        self.has_written = True
        self._memories = {tables: each for tables, each in self._memories.items() if table not in tables}

    def lock(self, *names: str, shared: Sequence[str] = ()) -> None:
        if self.db.lock(*names, shared=shared):
            self._memories = {}  # whoever had the lock may have changed anything


class Records:
    def __init__(self, sql: LedgerStatements) -> None:
        self._sql = sql
