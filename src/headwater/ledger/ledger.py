"""The ledger, as one transaction sees it."""

from collections.abc import Sequence

from headwater.engines.interface import LedgerTransaction
from headwater.ledger.records.checks import Checks
from headwater.ledger.records.delivery_log import DeliveryLog
from headwater.ledger.records.erasures import Erasures
from headwater.ledger.records.format import FormatRecord
from headwater.ledger.records.holds import Holds
from headwater.ledger.records.incidents import Failures, Incidents
from headwater.ledger.records.jobs import Costs, JobReports
from headwater.ledger.records.loads import InboxNotes, Loads
from headwater.ledger.records.pins import PinRecords
from headwater.ledger.records.publications import Publications, SnapshotRegister
from headwater.ledger.records.releases import Releases
from headwater.ledger.records.tables import Tables
from headwater.ledger.records.tasks import Tasks
from headwater.ledger.records.units import Owners, Units
from headwater.ledger.schema import TABLES
from headwater.ledger.statements import LedgerStatements


class Ledger:
    def __init__(self, database: LedgerTransaction) -> None:
        self.database = database
        """The transaction itself, for migrations and for the views of `metrics`."""
        self._sql = sql = LedgerStatements(database)
        self.format = FormatRecord(sql)
        self.units = Units(sql)
        self.owners = Owners(sql)
        self.releases = Releases(sql)
        self.pins = PinRecords(sql)
        self.tasks = Tasks(sql)
        self.tables = Tables(sql)
        self.checks = Checks(sql)
        self.holds = Holds(sql)
        self.incidents = Incidents(sql)
        self.failures = Failures(sql)
        self.erasures = Erasures(sql)
        self.loads = Loads(sql)
        self.inbox = InboxNotes(sql)
        self.publications = Publications(sql)
        self.snapshots = SnapshotRegister(sql)
        self.job_reports = JobReports(sql)
        self.costs = Costs(sql)

    def deliveries(self, unit: str, withdrawn: frozenset[int]) -> DeliveryLog:
        return DeliveryLog(self._sql, unit, withdrawn)

    @property
    def has_written(self) -> bool:
        return self._sql.has_written

    def lock(self, *names: str, shared: Sequence[str] = ()) -> None:
        """Waits for the named locks, the shared ones first, and holds them until the transaction ends."""
        self._sql.lock(*names, shared=shared)

    def migrate(self, sql: str, *values: object) -> None:
        """Runs a migration's own statement, which may change any table."""
        self.database.execute(sql, *values)
        self.forget_answers()

    def forget_answers(self) -> None:
        for table in TABLES:
            self._sql.note_write(table.removeprefix("ledger."))

    def update_statistics(self) -> None:
        """A server's statistics quote the commonest values, so an erasure has them made anew."""
        for table in TABLES:
            self.database.update_statistics(table)
