"""Lets a source's own functions look at what the warehouse already holds."""

import threading
from dataclasses import dataclass, field
from typing import Any

from headwater.ledger.warehouse import Warehouse
from headwater.project.loading import Project
from headwater.sql.parsing import parse_select
from headwater.sql.queries import tables_read
from headwater.sql.query import Query, nothing


@dataclass(frozen=True)
class Reader:
    """Call it with a portable SELECT. It reads the newest release, and a table that has none as empty.

    A model that has not been built has no columns to go by, so a SELECT that names it gives no rows.
    """

    project: Project
    warehouse: Warehouse
    _in_use: threading.Lock = field(default_factory=threading.Lock)

    def has(self, table: str) -> bool:
        return table in self.project.declared

    def __call__(self, sql: str) -> list[dict[str, Any]]:
        tree, declared = parse_select(sql, "a source's query"), self.project.declared
        with self._in_use, self.warehouse.transaction() as db:
            inputs = {}
            for name in tables_read(tree):
                state = db.ledger.tables.newest(self.project.owners.get(name, ""), name)
                if state:
                    inputs[name] = state.relation()
                elif name.startswith("bronze.") or name in declared:
                    inputs[name] = nothing(declared[name])
                else:
                    return []
            return db.engine.records(Query(tree, inputs))
