"""What the last release has of one of a source's tables, and how a fetch or a load reads a part of that."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from headwater.engines.interface import Transaction, quote, quote_all, quote_table
from headwater.project.declarations.bronze_tables import history_name
from headwater.sql.query import Relation
from headwater.sql.types import Columns
from headwater.tables.versions import TRACKING, TableState

if TYPE_CHECKING:
    from headwater.ingest.merge.spools import Spool
    from headwater.ingest.merge.workbench import Workbench

OpenTransaction = Callable[[], AbstractContextManager[Transaction]]


def hashes_name(table: str) -> str:
    return f"{TRACKING}.hashes_{table}"


def positions_name(table: str) -> str:
    return f"{TRACKING}.positions_{table}"


@dataclass(frozen=True)
class Stored:
    """A load that reads all deliveries again starts from one that has no tables."""

    transaction: OpenTransaction
    rows: TableState | None = None
    rejects: TableState | None = None
    versions: TableState | None = None
    hashes: TableState | None = None
    positions: TableState | None = None

    @classmethod
    def of(cls, transaction: OpenTransaction, states: Mapping[str, TableState], table: str) -> "Stored":
        visible = (f"bronze.{table}", f"quarantine.{table}", f"bronze.{history_name(table)}")
        return cls(transaction, *map(states.get, (*visible, hashes_name(table), positions_name(table))))

    def read(
        self,
        bench: "Workbench",
        state: TableState | None,
        columns: Columns,
        *,
        where: str = "1 = 1",
        among: Relation | None = None,
    ) -> "Spool":
        """Returns these columns of one of the tables. `among` is a query on the bench, for the values to look up."""
        from headwater.ingest.merge.spools import Spool

        if not state or not state.rows:
            return Spool(bench.space)
        with self.transaction() as db:
            select = f"select {quote_all(columns)} from ({state.select()}) as _hw_stored where {where}"
            if among:
                db.insert_arrow(values := db.scratch_table(among.columns), among.columns, bench.db.arrow(among))
                same = " and ".join(f"d.{quote(name)} = _hw_stored.{quote(name)}" for name in among.columns)
                select += f" and exists (select 1 from {quote_table(values)} as d where {same})"
            return Spool(bench.space, db.arrow(Relation(columns, select)))


def distinct(columns: Columns, table: str) -> Relation:
    """Selects the values that a table of the bench has in these columns."""
    return Relation(columns, f"select distinct {quote_all(columns)} from {table}")
