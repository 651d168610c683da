"""The database of a branch of a DuckDB warehouse. It has the profile's file attached, and copies nothing to read it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from headwater.branches.database import BranchDatabase, BranchTransaction
from headwater.engines.duckdb.engine import Connected
from headwater.engines.duckdb.lock import QueueLock
from headwater.engines.embedded import Limits
from headwater.engines.interface import LOCK_WAIT_SECONDS, quote, quote_table, standard_literal
from headwater.engines.outside_tables import OutsideTable
from headwater.sql.types import Columns


def catalog_of(file: Path) -> str:
    """Returns the name that DuckDB gives a file's database, which the views in that file may use."""
    return file.name.lstrip(".").partition(".")[0]


class AttachingDatabase(BranchDatabase):
    """While it is connected, it has its turn at the profile's file, as any other reader of that would."""

    def __init__(self, file: Path, limits: Limits, profiles_file: Path) -> None:
        super().__init__(file, limits)
        self._profiles_file = profiles_file
        self._profiles_lock = QueueLock(profiles_file, LOCK_WAIT_SECONDS)

    def statements(self, connected: Connected) -> BranchTransaction:
        return _AttachedTransaction(connected, catalog_of(self._profiles_file))

    def give_way(self) -> None:
        if self._profiles_lock.is_wanted():
            self._disconnect()

    @contextmanager
    def _opened(self, *, read_only: bool = False, **config: str) -> Iterator[Connected]:
        file, name = standard_literal(str(self._profiles_file)), quote(catalog_of(self._profiles_file))
        with self._profiles_lock.held(), super()._opened(read_only=read_only, **config) as connected:
            connected[0].execute(f"attach {file} as {name} (read_only)")
            yield connected


class _AttachedTransaction(BranchTransaction):
    """Each borrowed table is a view here, until a step has to change it."""

    def __init__(self, connected: Connected, catalog: str) -> None:
        super().__init__(*connected)
        self._catalog = catalog

    def writable_copy(self, table: str, columns: Columns, new_name: str) -> str:
        if not self.has_table(table):
            self.execute(f"create table {quote_table(new_name)} as select * from {quote_table(table)}")
            self.drop_view(table)
            self.execute(f"alter table {quote_table(new_name)} rename to {quote(table.partition('.')[2])}")
        return table

    def outside_table(self, name: str) -> OutsideTable | None:
        found = super().outside_table(name)
        return found and replace(found, parts=(self._catalog, *found.parts))
