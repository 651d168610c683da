"""The warehouse on Trino: its connection and its errors. transaction.py has its statements."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, ClassVar

from sqlglot import exp
from trino.exceptions import Error, HttpError, TrinoQueryError

from headwater.engines.interface import TABLE_SCHEMAS, require_one_query
from headwater.engines.sessions import WithoutSessions
from headwater.engines.trino.transaction import TooManyPartitions, TrinoTransaction
from headwater.engines.trino.uploads import Uploads
from headwater.errors import DataError, HeadwaterError, InterruptedWork, TransientError, UsageError
from headwater.project.settings import TrinoWarehouse
from headwater.stores.meter import Cost
from headwater.stores.profile import Services

_OF_SETTINGS = ("CATALOG_NOT_FOUND", "PERMISSION_DENIED", "INVALID_SESSION_PROPERTY")
_OF_THE_QUERY = ("COMPILER_ERROR", "QUERY_HAS_TOO_MANY_STAGES", "QUERY_TEXT_TOO_LARGE", "OPTIMIZER_TIMEOUT")


class Trino(WithoutSessions):
    is_exclusive: ClassVar[bool] = False
    models_at_once: ClassVar[int] = 4
    dialect: ClassVar[str] = TrinoTransaction.DIALECT

    def __init__(self, services: Services, settings: TrinoWarehouse, dag: str, task: str) -> None:
        self._services, self._settings, self._dag, self._task = services, settings, dag, task
        self._link = services.connections.database("trino", settings.connection)

    def for_task(self, dag: str, task: str) -> "Trino":
        return Trino(self._services, self._settings, dag, task)

    @property
    def location(self) -> str:
        return f"trino://{self._link.name}/{self._settings.catalog}/{self._settings.schema_prefix}".removesuffix("/")

    @contextmanager
    def transaction(self) -> Iterator[TrinoTransaction]:
        with self._own_errors(), closing(self._link.connect()) as connection:
            uploads = Uploads.of(self._services, self._settings)
            db = TrinoTransaction(connection, self._settings, uploads, self._own_errors)
            try:
                yield db
                db.finish()
            finally:
                with suppress(HeadwaterError):  # housekeeping drops what is left
                    db.drop_scratch_tables()
                if db.last_query:
                    cost = Cost(self._dag, self._task, "trino", db.last_query, db.bytes_read, db.cpu_seconds)
                    self._services.meter.add(cost)

    def ask(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """A user can write gold.orders, as on any other warehouse."""
        query = require_one_query(sql, self.dialect)
        for table in (each for each in query.find_all(exp.Table) if each.db and not each.catalog):
            prefix = self._settings.schema_prefix if table.db.lower() in TABLE_SCHEMAS else ""
            table.set("db", exp.to_identifier(prefix + table.db, quoted=True))
            table.set("catalog", exp.to_identifier(self._settings.catalog, quoted=True))
        for column in query.find_all(exp.Column):
            if column.db.lower() in TABLE_SCHEMAS and not column.catalog:
                column.set("db", None)
        with self.transaction() as db:
            return db.answer(query.sql(self.dialect))

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        """This is the one place where the client's errors become terminal or transient.

        A commit that has lost against another, and a query whose worker has died, interrupt a step, which is repeated.
        """
        try:
            yield
        except TrinoQueryError as error:
            message = self._link.without_secrets(f"{self.location}: {error.message}")
            if error.error_name == "ICEBERG_TOO_MANY_OPEN_PARTITIONS":
                raise TooManyPartitions(message) from None
            if error.error_name in _OF_SETTINGS:
                raise UsageError(f"{message} ({error.error_name})") from None
            if error.error_type == "USER_ERROR" or error.error_name in _OF_THE_QUERY:
                raise DataError(message).passing_on(f"{self.location}: {error.error_name}") from None
            kind = TransientError if error.error_type == "INSUFFICIENT_RESOURCES" else InterruptedWork
            raise kind(message) from None
        except (Error, HttpError) as error:
            raise InterruptedWork(self._link.without_secrets(f"{self.location}: {error}")) from None
