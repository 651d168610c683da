"""Chooses where a branch has its tables, and how it reads those that it borrows.

| The profile's warehouse | The branch's own tables | A borrowed table is |
|---|---|---|
| DuckDB | in its DuckDB file | a view of the attached file |
| PostgreSQL, SQL Server | in its DuckDB file | copied as far as it is read |
| BigQuery, Trino | in schemas of its own there | a view of the profile's table |

A preview may have only a login that reads. So it treats BigQuery and Trino as it does PostgreSQL.
"""

from dataclasses import dataclass, replace
from typing import cast

from headwater.branches.attaching import AttachingDatabase, catalog_of
from headwater.branches.base import Base
from headwater.branches.database import BranchDatabase
from headwater.branches.folders import BranchFolder, Record
from headwater.branches.pulling import Lender, PullingDatabase
from headwater.engines.distributed import DistributedTransaction
from headwater.engines.interface import Database, quote, quote_table
from headwater.ledger.opening import open_engine
from headwater.ledger.warehouse import Warehouse
from headwater.privacy.marks import SHOWING_ALL, Marks
from headwater.project.settings import BigQueryWarehouse, DistributedWarehouse, DuckDBFile, TrinoWarehouse
from headwater.stores.profile import Services

OWN_SCHEMAS = ("store", "pending")
_BRANCH = "branch_"


@dataclass(frozen=True)
class BranchPlace:
    """A branch, with the services of its profile."""

    folder: BranchFolder
    services: Services
    is_preview: bool = False

    @property
    def has_own_schemas(self) -> bool:
        return isinstance(self.services.profile.warehouse, DistributedWarehouse) and not self.is_preview

    def may_copy_personal(self, record: Record) -> bool:
        """A DuckDB warehouse is a file on this machine already, and a preview keeps nothing."""
        return record.may_copy_personal or self.is_preview or isinstance(self.services.profile.warehouse, DuckDBFile)

    def warehouse(self, record: Record, base: Base, marks: Marks) -> Warehouse:
        settings, file = self.services.profile.warehouse, self.folder.database
        if self.has_own_schemas:
            return Warehouse(self._own_engine(record), BranchDatabase(file, settings), base.borrowed)
        database = BranchDatabase(file, settings)
        if not isinstance(settings, DuckDBFile):
            hidden = SHOWING_ALL if self.may_copy_personal(record) else marks
            database = PullingDatabase(file, settings, Lender(open_engine(self.services), base.units_by_table, hidden))
        elif (profiles_file := self.services.root / settings.path).exists():
            database = AttachingDatabase(file, settings, profiles_file)
        return Warehouse(database, borrowed=base.borrowed)

    def full_name(self, table: str) -> str | None:
        """Returns how a view in the branch names a stored table of the profile. None if it can have no such view."""
        settings, (schema, _, name) = self.services.profile.warehouse, table.partition(".")
        if isinstance(settings, DuckDBFile):
            return f"{quote(catalog_of(self.services.root / settings.path))}.{quote_table(table)}"
        if not self.has_own_schemas:
            return None
        google = self.services.profile.google
        catalog = settings.catalog if isinstance(settings, TrinoWarehouse) else google and google.project
        return ".".join(map(quote, [catalog or "", self.services.profile.schema_prefix + schema, name]))

    def protection_of(self, table: str) -> str | None:
        if not self.has_own_schemas:
            return None
        with open_engine(self.services).transaction() as db:
            return db.protection_of(table)

    def schema_prefix(self, record: Record) -> str:
        """Returns how the names of its own schemas begin, after the profile's own prefix."""
        return f"{_BRANCH}{self.folder.name.replace('-', '_')}_{record.id}_"

    def drop_schemas(self, record: Record) -> None:
        if self.has_own_schemas:
            with self._own_engine(record).transaction() as db:
                for name in OWN_SCHEMAS:
                    cast(DistributedTransaction, db).drop_schema(name)

    def _own_engine(self, record: Record) -> Database:
        profile = self.services.profile
        setting = "dataset_prefix" if isinstance(profile.warehouse, BigQueryWarehouse) else "schema_prefix"
        own = profile.warehouse.model_copy(update={setting: profile.schema_prefix + self.schema_prefix(record)})
        return open_engine(replace(self.services, profile=profile.model_copy(update={"warehouse": own})))


def branches_in_engine(services: Services) -> list[str]:
    """Returns the schema prefix of each branch that anyone has in the profile's BigQuery or Trino."""
    if not isinstance(services.profile.warehouse, DistributedWarehouse):
        return []
    with open_engine(services).transaction() as db:
        names = cast(DistributedTransaction, db).schemas()
    return sorted(each.removesuffix("store") for each in names if each.startswith(_BRANCH) and each.endswith("_store"))
