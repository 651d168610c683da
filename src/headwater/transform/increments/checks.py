"""Runs a model's checks on only those rows for which a build in part can have changed the answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from headwater.engines.interface import Transaction
from headwater.ledger.ledger import Ledger
from headwater.project.models.checks import Check
from headwater.project.models.model import Model
from headwater.sql.queries import tables_read
from headwater.sql.query import Query
from headwater.tables.versions import TableState
from headwater.transform.increments import limits
from headwater.transform.increments.changing import ChangingQuery, ChangingTable
from headwater.transform.increments.increment import find_increment
from headwater.transform.increments.limits import BuildInFull
from headwater.transform.increments.remembered import dependencies_of


@dataclass
class ChecksInPart:
    """A check is a query whose result was empty. So any row that it has now is in a part that the change reaches."""

    db: Transaction
    ledger: Ledger
    model: Model
    before: TableState
    tables: Mapping[str, ChangingTable]
    """These include the model's own."""
    unit: str

    def still_passes(self, check: Check, query: Query) -> bool:
        """Returns False if it fails, and also if only a look at the whole table can tell."""
        if sum(each.rows for name, each in self.tables.items() if name in tables_read(query.tree)) < limits.SMALL_ROWS:
            return False
        if check.is_warning and check.name not in self._passed_last_time:
            return False
        names = [each.lower() for each in query.tree.named_selects if each != "*"]
        if len(set(names)) < len(names):  # then it cannot be a subquery
            return False
        types = {name: each.columns for name, each in self.tables.items()}
        place = [each.query for each in self.model.checks].index(check.query)
        subject = ChangingQuery(query, dependencies_of(self.model, self.before.columns, types, place), self.tables)
        try:
            return not any(self.db.records(each, 1) for each in find_increment(self.db, subject).new_rows())
        except BuildInFull:
            return False

    @cached_property
    def _passed_last_time(self) -> set[str]:
        """Rows that fail a warning are released, so the ledger has to say whether there were any."""
        before = self.before
        outcomes = self.ledger.checks.of_builds(self.unit, before.name, before.fingerprint, before.changed_in)
        return {name for name, _ in outcomes} - {name for name, outcome in outcomes if outcome != "passed"}
