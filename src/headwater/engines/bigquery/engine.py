"""The warehouse on BigQuery. transaction.py has its statements, and datasets.py and jobs.py send the requests."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, ClassVar

from google.api_core.exceptions import NotFound
from google.cloud import bigquery
from sqlglot import exp

from headwater.engines.bigquery.datasets import Datasets
from headwater.engines.bigquery.jobs import Jobs
from headwater.engines.bigquery.protection import row_policies
from headwater.engines.bigquery.transaction import BigQueryTransaction
from headwater.engines.interface import TABLE_SCHEMAS, as_arrow, require_one_query
from headwater.engines.sessions import WithoutSessions
from headwater.errors import DataError, HeadwaterError, UsageError
from headwater.project.settings import BigQueryWarehouse
from headwater.project.spec import digest
from headwater.sql.types import Columns
from headwater.stores.google_errors import own_errors
from headwater.stores.profile import Services


class BigQuery(WithoutSessions):
    is_exclusive: ClassVar[bool] = False
    models_at_once: ClassVar[int] = 8
    dialect: ClassVar[str] = BigQueryTransaction.DIALECT

    def __init__(self, services: Services, settings: BigQueryWarehouse, dag: str, task: str) -> None:
        self._services, self._settings, self._dag, self._task = services, settings, dag, task

    @cached_property
    def datasets(self) -> Datasets:
        login = self._services.google("BIGQUERY_EMULATOR_HOST")
        return Datasets(bigquery.Client(location=self._settings.location, **login), self._settings.dataset_prefix)

    @cached_property
    def _jobs(self) -> Jobs:
        ceiling = self._settings.max_gigabytes_billed
        return Jobs(self.datasets.client, self._dag, self._task, self._services.meter, ceiling)

    def for_task(self, dag: str, task: str) -> "BigQuery":
        other = BigQuery(self._services, self._settings, dag, task)
        other.datasets = self.datasets
        return other

    @property
    def location(self) -> str:
        return self.datasets.location

    @contextmanager
    def transaction(self) -> Iterator[BigQueryTransaction]:
        db = BigQueryTransaction(self.datasets, self._jobs, self._settings)
        try:
            with own_errors(self.location):
                yield db
                db.finish()
        finally:
            with suppress(HeadwaterError), own_errors(self.location):  # they expire anyway
                db.drop_scratch_tables()

    def keep_copy(self, table: str, columns: Columns, rows: Sequence[Sequence[object]]) -> None:
        """Gives a table just these rows, unless it has them. That takes a load job, and no query."""
        version = digest(columns, sorted(map(str, rows)))
        with own_errors(self.location):
            if not (found := self.datasets.find(table)):
                self.datasets.require(table.partition(".")[0])
                found = self.datasets.client.create_table(self.datasets.definition(table, columns), exists_ok=True)
            if found.labels.get("version") != version:
                if policies := row_policies(self.datasets.client, found):
                    raise UsageError(f"a new copy of {table} would remove its row access policy {policies[0]}.")
                records = [dict(zip(columns, each, strict=True)) for each in rows]
                self._jobs.load(found, columns, as_arrow(records, columns), replaces=True)
                (loaded := self.datasets.get(table)).labels = {"version": version}
                self.datasets.client.update_table(loaded, ["labels"])

    def ask(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """A user can write gold.orders, as on any other warehouse."""
        query = require_one_query(sql, self.dialect)
        for table in query.find_all(exp.Table):
            if table.db in TABLE_SCHEMAS and not table.catalog:
                table.set("db", exp.to_identifier(self.datasets.prefix + table.db))
        with own_errors(self.location):
            try:
                found = self._jobs.query(query.sql(self.dialect))
            except NotFound as error:  # here it is the query that names the table, and no setting
                raise DataError(error.message) from None
            return [each.name for each in found.schema], [row.values() for row in found]
