"""The ledger's own row: its format, and which warehouse it belongs to."""

from typing import NamedTuple

from headwater.ledger.statements import Records


class Format(NamedTuple):
    version: int = 0
    warehouse_id: str = ""
    """A backup has the id of its warehouse."""
    is_apart: bool | None = None
    """Whether the tables are in another database."""


class FormatRecord(Records):
    def exists(self) -> bool:
        return self._sql.db.has_table("ledger.format")

    def read(self) -> Format:
        """Earlier formats have fewer columns."""
        return Format(*self._sql.rows("select * from ledger.format")[0])

    def record(self, found: Format) -> None:
        self._sql.insert("format", found._asdict())

    def set_warehouse_id(self, warehouse_id: str) -> None:
        self._sql.write("format", "update ledger.format set warehouse_id = ?", warehouse_id)
