"""Headwater's statements on BigQuery. One that gives no answer waits in a script, since each job takes seconds."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

from google.cloud import bigquery
from sqlglot import exp

from headwater.engines.bigquery import outside_tables, protection
from headwater.engines.bigquery.datasets import Datasets, as_arrow, with_scale
from headwater.engines.bigquery.jobs import Jobs
from headwater.engines.bigquery.script import Script
from headwater.engines.distributed import DistributedTransaction
from headwater.engines.embedded import embedded
from headwater.engines.interface import Filled, RejectedQuery, quote_all, standard_literal
from headwater.engines.outside_tables import OutsideTable
from headwater.errors import DataError
from headwater.project.models.layout import Layout, date_of
from headwater.project.settings import BigQueryWarehouse
from headwater.project.spec import digest
from headwater.sql.dialects.bigquery import quoted, type_of
from headwater.sql.query import Query, Relation
from headwater.sql.types import Columns, decimal_size
from headwater.stores.google_errors import own_errors

if TYPE_CHECKING:
    import pyarrow as pa

_SCRATCH_LIFE = timedelta(days=1)
"""A killed task cannot drop its scratch tables."""
_MOST_ROWS_PEEKED_AT = 20_000
_REQUESTS_AT_ONCE = 8


class BigQueryTransaction(DistributedTransaction):
    DIALECT, NAME = "bigquery", "BigQuery"
    starts_jobs: ClassVar[bool] = True

    def __init__(self, datasets: Datasets, jobs: Jobs, settings: BigQueryWarehouse) -> None:
        super().__init__(settings)
        self._datasets, self._jobs, self._script = datasets, jobs, Script(datasets)

    # Statements and queries

    def send_later(self, sql: str) -> None:
        tree = self._script.parse(sql)
        if isinstance(tree, exp.Drop):
            self._drop(*(f"{each.db}.{each.name}" for each in tree.find_all(exp.Table)))
        else:
            self._script.statements.append(self._script.spell(tree))

    def execute(self, sql: str, *values: object) -> int:
        self._flush()  # the job of a script has no count
        return int(self._ask(self._script.parse(sql, values)).num_dml_affected_rows or 0)

    def rows(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        return [row.values() for row in self._ask(self._script.parse(sql, values))]

    def records(self, query: Query, limit: int | None = None) -> list[dict[str, Any]]:
        if not (tree := self.pushed_down(query)):
            return self.records_embedded(query, limit)
        self._script.has_users_sql = True
        found = self._ask(self.limited(tree, limit), limit)
        names = query.formatted([each.name for each in found.schema])
        kinds = {name: kind for each in query.inputs.values() for name, kind in each.columns.items()}
        return [{name: with_scale(row[at], kinds.get(name, "")) for at, name in enumerate(names)} for row in found]

    def arrow(self, relation: Relation, order_by: Sequence[str] = ()) -> "pa.RecordBatchReader":
        order = f" order by {quote_all(order_by)}" if order_by else ""
        sql = f"select {quote_all(relation.columns)} from ({relation.select}) as _hw_rows{order}"
        return as_arrow(self._ask(self._script.parse(sql)), relation.columns)

    def peek(self, table: str, columns: Columns, sql: str, *values: object) -> list[tuple[Any, ...]]:
        self._flush()
        if table in self.borrowed_tables or (found := self._datasets.get(table)).num_rows > _MOST_ROWS_PEEKED_AT:
            return self.rows(sql, *values)
        with embedded(self.limits) as here:
            here.create_table(table, columns)
            rows = as_arrow(self._datasets.client.list_rows(found), columns).read_all()
            here.insert_arrow(table, columns, rows.to_reader())
            return here.rows(sql, *values)

    def rows_of_tiny_tables(self, tables: Sequence[str]) -> list[tuple[Any, ...]]:
        def read(table: str) -> list[tuple[Any, ...]]:
            return [row.values() for row in self._datasets.client.list_rows(self._datasets.id_of(table))]

        self._flush()
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return [row for rows in pool.map(read, tables) for row in rows]

    def _ask(self, tree: exp.Expr, limit: int | None = None) -> Any:
        self._script.statements.append(self._script.spell(tree))
        found = self._flush()
        found.max_results = limit
        return found

    def _flush(self) -> Any:
        """Runs the statements that are waiting, and returns the rows of the last."""
        script, self._script = self._script, Script(self._datasets)
        with self._errors_of(script):
            return self._jobs.query(script.text, script.parameters) if script.statements else None

    @contextmanager
    def _errors_of(self, script: Script) -> Iterator[None]:
        try:
            with own_errors(self._datasets.location):
                yield
        except DataError as error:
            if not script.has_users_sql:
                raise
            raise RejectedQuery.instead_of(error) from None

    def all_or_nothing(self, guard: str, work: Callable[[], None]) -> None:
        """An insert conflicts with nothing there, so only the guard keeps two jobs from both adding the rows."""
        self._flush()
        self.send_later(guard)
        work()
        (update, *changes), self._script = self._script.statements, Script(self._datasets)
        if_guarded = ["if @@row_count = 1 then\n" + "".join(f"{each};\n" for each in changes) + "end if"]
        script = ";\n".join(["begin transaction", update, *(if_guarded if changes else ()), "commit transaction"])
        self._jobs.query_once(script, digest(script))

    def finish(self) -> None:
        self._flush()
        super().finish()

    # Tables

    def has_table(self, table: str) -> bool:
        self._flush()
        return self._datasets.find(table) is not None

    def tables_in(self, schema: str) -> list[str]:
        self._flush()
        return self._datasets.tables_in(schema)

    def outside_table(self, name: str) -> OutsideTable | None:
        return outside_tables.describe(self._datasets.client, name)

    def create_schema(self, name: str) -> None:
        self._datasets.require(name)

    def schemas(self) -> list[str]:
        names, prefix = (each.dataset_id for each in self._datasets.client.list_datasets()), self._datasets.prefix
        return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]

    def drop_schema(self, name: str) -> None:
        self._datasets.client.delete_dataset(self._datasets.id_of(name), delete_contents=True, not_found_ok=True)

    def create_table(self, table: str, columns: Columns, key: Sequence[str] = ()) -> None:
        definition = self._definition(table, columns)
        if table in self._scratch_tables:
            definition.expires = datetime.now(UTC) + _SCRATCH_LIFE
        elif table.startswith("pending."):  # every other name is new
            self._drop(table)
        self._datasets.client.create_table(definition, exists_ok=True)

    def _definition(self, table: str, columns: Columns) -> Any:
        key, layout = self.layouts.get(table, ((), None))
        layout = layout or Layout()
        with_date = layout.model_copy(update={"partition_by": layout.partition_by or date_of(columns, key)})
        return self._datasets.definition(table, columns, key, with_date)

    def _drop(self, *tables: str) -> None:
        self._flush()
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            list(pool.map(self._datasets.delete, tables))

    def drop_scratch_tables(self) -> None:
        self._script = Script(self._datasets)  # after an error, what still waits is not to run
        self._drop(*self._scratch_tables)

    def create_from(self, table: str, columns: Columns, query: Query) -> Filled:
        if not (tree := self.pushed_down(query)):
            return super().create_from(table, columns, query)
        return self._create_later(table, columns, self._typed(tree, query, columns))

    def scratch_from(self, columns: Columns, query: Query) -> Filled:
        return self.create_from(self.name_scratch_table(), columns, query)

    def scratch_of(self, rows: Relation) -> Filled:
        select = self._script.spell(self._script.parse(rows.select))
        return self._create_later(self.name_scratch_table(), rows.columns, select)

    def _create_later(self, table: str, columns: Columns, select: str) -> Filled:
        definition, clauses = self._definition(table, columns), []
        if by := definition.time_partitioning:
            truncated = f"{type_of(columns[by.field])}_TRUNC({quoted(by.field)}, {by.type_})"
            is_plain = columns[by.field] == "date" and by.type_ == "DAY"
            clauses.append(f"partition by {quoted(by.field) if is_plain else truncated}")
        if definition.clustering_fields:
            clauses.append(f"cluster by {', '.join(map(quoted, definition.clustering_fields))}")
        if table in self._scratch_tables:
            expiry = f"{datetime.now(UTC) + _SCRATCH_LIFE:%Y-%m-%d %H:%M:%S}"
            clauses.append(f"options (expiration_timestamp = timestamp '{expiry} UTC')")
        self._script.statements.append(" ".join(["create table", self._named(table), *clauses, "as", select]))
        return self._counted_later(table)

    def _counted_later(self, table: str) -> Filled:
        @cache
        def count() -> int:
            self._flush()
            return int(self._datasets.get(table).num_rows)

        return Filled(table, count)

    def _named(self, table: str) -> str:
        return self._script.spell(exp.to_table(table, quoted=True))

    def _typed(self, tree: exp.Query, query: Query, columns: Columns) -> str:
        """Returns a SELECT of the translated query's columns under the names and types that its table is to have."""
        outputs = []
        for own, (name, kind) in zip(tree.named_selects, columns.items(), strict=True):
            value = f"_hw_typed.{quoted(own)}"
            if kind.startswith("decimal"):
                value = f"round(cast({value} as bignumeric), {decimal_size(kind)[1]})"
            outputs.append(f"cast({value} as {type_of(kind)}) as {quoted(name)}")
        self._script.has_users_sql = True
        return f"select {', '.join(outputs)} from ({self._script.spell(self.unordered(tree, query))}) as _hw_typed"

    def insert_query(self, table: str, columns: Columns, query: Query) -> int:
        before = self._counted_later(table).rows
        return self.add_rows(Filled(table, before), columns, query).rows - before

    def add_rows(self, filled: Filled, columns: Columns, query: Query) -> Filled:
        if tree := self.pushed_down(query):
            self._script.statements.append(
                f"insert into {self._named(filled.table)} {self._typed(tree, query, columns)}"
            )
        else:
            self.insert_embedded(filled.table, columns, query)
        return self._counted_later(filled.table)

    def insert_arrow(self, table: str, columns: Columns, rows: "pa.RecordBatchReader") -> None:
        if not (found := self._datasets.find(table)):  # the statement that makes it is still waiting
            self._flush()
            found = self._datasets.get(table)
        self._jobs.load(found, columns, rows)

    # Views

    def put_view(self, view: str, select: str) -> None:
        """A view that is updated keeps its grants, and stays authorized."""
        sql = self._script.spell(self._script.parse(select))
        if found := self._datasets.find(view):
            found.view_query = sql
            self._datasets.client.update_table(found, ["view_query"])
        else:
            (new := bigquery.Table(self._datasets.id_of(view))).view_query = sql
            self._datasets.client.create_table(new)

    def delete_view(self, view: str) -> None:
        self._datasets.delete(view)

    def failing_if(self, condition: str, value: str, message: str) -> str:
        return f"case when {condition} then error({standard_literal(message)}) else {value} end"

    def protection_of(self, table: str) -> str | None:
        found = self._datasets.find(table)
        return None if found is None else protection.describe(self._datasets.client, found)

    def hand_over(self, name: str, old: str, new: str) -> None:
        self._flush()
        client, found = self._datasets.client, self._datasets.get(old)
        protection.require_no_row_policies(client, found, name)
        protection.hand_over(client, found, self._datasets.get(new))
