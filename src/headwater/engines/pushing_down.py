"""What every engine but DuckDB shares: a query is translated for it, or else runs in an embedded DuckDB."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

from sqlglot import exp

from headwater.engines.duckdb.engine import DuckDBTransaction
from headwater.engines.embedded import Limits, embedded, with_inputs_pulled
from headwater.engines.interface import RejectedQuery, as_arrow
from headwater.engines.transactions import BaseTransaction
from headwater.errors import DataError, ProjectError
from headwater.sql.dialects.translate import translate
from headwater.sql.query import Query, whole
from headwater.sql.types import Columns


class TranslatingTransaction(BaseTransaction):
    DIALECT: ClassVar[str]

    def __init__(self, limits: Limits | None) -> None:
        super().__init__()
        self.limits = limits

    def pushed_down(self, query: Query) -> exp.Query | None:
        """Returns the query for this engine, or None if it is for the embedded one."""
        try:
            return None if self.rejection else translate(query, self.DIALECT)
        except ProjectError as error:
            self.not_pushed_down += error.problems
            return None

    @contextmanager
    def running_translated(self) -> Iterator[None]:
        """Turns the engine's failure on a model's SQL into a RejectedQuery, so that DuckDB builds the model."""
        try:
            yield
        except DataError as error:
            raise RejectedQuery.instead_of(error) from None

    def limited(self, tree: exp.Query, limit: int | None) -> exp.Query:
        return tree.limit(limit) if limit and isinstance(tree, exp.Select) and not tree.args.get("limit") else tree

    def unordered(self, tree: exp.Query, query: Query) -> exp.Query:
        """Returns the query's translation, to fill a table."""
        if not tree.args.get("limit"):
            tree.set("order", None)
        return tree

    def with_inputs_pulled(self, query: Query, target: DuckDBTransaction) -> Query:
        return with_inputs_pulled(self, query, target)

    def records_embedded(self, query: Query, limit: int | None) -> list[dict[str, Any]]:
        with embedded(self.limits) as db:
            return db.records(self.with_inputs_pulled(query, db), limit)

    def insert_embedded(self, table: str, columns: Columns, query: Query) -> int:
        with embedded(self.limits) as db:
            built = db.scratch_from(columns, self.with_inputs_pulled(query, db))
            self.insert_arrow(table, columns, db.arrow(whole(built.table, columns)))
            return built.rows

    def insert_values(self, table: str, columns: Columns, rows: Collection[Sequence[object]]) -> None:
        self.insert_arrow(table, columns, as_arrow([dict(zip(columns, each, strict=True)) for each in rows], columns))
