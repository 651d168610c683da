"""What BigQuery and Trino share. Neither has keys, indexes or a transaction that could span a task.

So nothing here is rolled back. With a ledger of its own nothing needs to be: a task only makes new tables, until its
release is applied.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from headwater.engines.duckdb.engine import DuckDBTransaction
from headwater.engines.pushing_down import TranslatingTransaction
from headwater.errors import DataError
from headwater.project.models.layout import Layout
from headwater.project.settings import DistributedWarehouse
from headwater.sql.queries import tables_read
from headwater.sql.query import Query


class DistributedTransaction(TranslatingTransaction):
    NAME: ClassVar[str]
    """The engine's, for messages."""
    is_distributed: ClassVar[bool] = True

    def __init__(self, settings: DistributedWarehouse) -> None:
        super().__init__(settings)
        self._most_rows_pulled = settings.max_rows_pulled
        self.layouts: dict[str, tuple[Sequence[str], Layout | None]] = {}
        """The key and the layout of each stored table that is about to be made."""
        self._view_changes: list[Callable[[], None]] = []

    def finish(self) -> None:
        """Call it where another engine would commit. Views change only now, when the release has been applied."""
        for change in self._view_changes:
            change()

    @abstractmethod
    def put_view(self, view: str, select: str) -> None: ...

    @abstractmethod
    def delete_view(self, view: str) -> None: ...

    @abstractmethod
    def schemas(self) -> list[str]:
        """Returns the names of the schemas that have this warehouse's prefix, without it."""

    @abstractmethod
    def drop_schema(self, name: str) -> None:
        """Drops it with all that is in it. Does nothing if there is none."""

    def create_view(self, view: str, select: str) -> None:
        self._view_changes.append(partial(self.put_view, view, select))

    def drop_view(self, view: str) -> None:
        self._view_changes.append(partial(self.delete_view, view))

    def lay_out(self, table: str, key: Sequence[str], layout: Layout | None) -> None:
        self.layouts[table] = key, layout

    def with_inputs_pulled(self, query: Query, target: DuckDBTransaction) -> Query:
        why = self.not_pushed_down[-1] if self.not_pushed_down else f"{self.NAME} failed on its SQL: {self.rejection}"
        self.require_few_rows(query, str(why))
        return super().with_inputs_pulled(query, target)

    def require_few_rows(self, query: Query, why: str) -> None:
        counts = (f"(select count(*) from ({query.inputs[name].select}) as t)" for name in tables_read(query.tree))
        [(rows,)] = self.rows(f"select {' + '.join(counts) or 0}")
        if rows > self._most_rows_pulled:
            raise DataError(
                f"{why}\nTo run it here, {rows:,} rows would have to leave {self.NAME}, and max_rows_pulled is "
                f"{self._most_rows_pulled:,}. Write it in SQL that {self.NAME} can run, or raise that in "
                "headwater.yaml."
            )

    def create_key(self, table: str, key: Sequence[str]) -> None:
        pass

    def create_index(self, table: str, columns: Sequence[str]) -> None:
        pass

    def update_statistics(self, table: str) -> None:
        """The engine keeps its own."""
