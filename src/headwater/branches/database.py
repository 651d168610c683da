"""The DuckDB file that each branch has. attaching.py and pulling.py add the two ways to read borrowed tables in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from headwater.engines.duckdb.engine import Connected, DuckDB, DuckDBTransaction
from headwater.engines.embedded import Limits
from headwater.project.settings import DuckDBFile
from headwater.sql.query import Query


class BranchTransaction(DuckDBTransaction):
    def with_inputs_here(self, query: Query) -> Query:
        """Returns the same query, on inputs that this database can read."""
        return query


class BranchDatabase(DuckDB):
    def __init__(self, file: Path, limits: Limits) -> None:
        sizes = {"memory_limit": limits.memory_limit, "disk_limit": limits.disk_limit}
        super().__init__(file.parent, DuckDBFile(engine="duckdb", path=file.name, **sizes))

    def statements(self, connected: Connected) -> BranchTransaction:
        return BranchTransaction(*connected)

    @contextmanager
    def _opened_to_ask(self) -> Iterator[Connected]:
        """Gives the session's own connection, which has the temporary copies. Its caller lets only a SELECT through."""
        with self.session(), self._own_errors():
            yield self._connect()
