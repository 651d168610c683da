"""Lets a source's own functions look at what bronze already holds."""

import threading
from dataclasses import dataclass, field
from typing import Any

from headwater.project.loading import Project
from headwater.project.queries import parse_select, tables_read
from headwater.releases import states
from headwater.warehouse import tables
from headwater.warehouse.engine import Database
from headwater.warehouse.query import Query


@dataclass(frozen=True)
class Reader:
    """Call it with a portable SELECT. It reads the newest release, and a table that has none as empty."""

    project: Project
    warehouse: Database
    _in_use: threading.Lock = field(default_factory=threading.Lock)

    def has(self, table: str) -> bool:
        return table in self.project.declared

    def __call__(self, sql: str) -> list[dict[str, Any]]:
        tree, declared = parse_select(sql, "a source's query"), self.project.declared
        with self._in_use, self.warehouse.transaction() as db:
            inputs = {
                name: tables.relation_or_nothing(states.newest(db, self.project.owners[name], name), declared[name])
                for name in tables_read(tree)
            }
            return db.records(Query(tree, inputs))
