"""What a profile has released, as of one moment. It only reads, and takes no lock that a run on a server would meet."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from headwater.engines.interface import Transaction, quote_all, quote_table
from headwater.errors import TransientError
from headwater.ledger.copying import LedgerCopy, StoredTable
from headwater.ledger.ledger import Ledger
from headwater.ledger.warehouse import Warehouse
from headwater.project.forks import units_between
from headwater.project.loading import Project
from headwater.releases.plans.pinning import choose_pins
from headwater.sql.query import Relation


@dataclass(frozen=True)
class Released:
    warehouse: Warehouse | None = None
    ledger: LedgerCopy | None = None
    spans: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """By unit, the oldest release that the next run can need, and the newest."""
    stored: Mapping[str, StoredTable] = field(default_factory=dict)
    release_ids: Mapping[str, list[str]] = field(default_factory=dict)
    """Of both ends of each span."""

    def versions_of(self, table: str) -> Relation:
        """Returns the rows of a stored table in those releases, whatever has been written to it since."""
        (oldest, newest), columns = self.spans[self.stored[table].unit], self.stored[table].columns
        return Relation(
            columns | {"_added": "integer", "_closed": "integer"},
            f"select {quote_all(columns)}, _added, case when _closed <= {newest} then _closed end as _closed "
            f"from {quote_table(table)} where _added <= {newest} and (_closed is null or _closed > {oldest})",
        )

    @contextmanager
    def reading(self, table: str) -> Iterator[Transaction]:
        """Opens a transaction, after which the table is known to have had those rows all along."""
        assert self.warehouse is not None
        unit = self.stored[table].unit
        with self.warehouse.transaction() as db:
            yield db.engine
            if _release_ids(db.ledger, unit, self.spans[unit]) != self.release_ids[unit]:
                raise TransientError(f"releases of {unit} were pruned or restored during the preview. Try again.")


def read_released(project: Project, warehouse: Warehouse, ledger: Ledger, newest: Mapping[str, int]) -> Released:
    """It is whole if no release was committed meanwhile."""
    spans = _spans(ledger, project, newest)
    copy, release_ids = (
        LedgerCopy.read(ledger, spans),
        {unit: _release_ids(ledger, unit, each) for unit, each in spans.items()},
    )
    return Released(warehouse, copy, spans, copy.stored_tables(), release_ids)


def _spans(ledger: Ledger, project: Project, newest: Mapping[str, int]) -> dict[str, tuple[int, int]]:
    oldest = dict(newest)
    targets = (
        ledger.releases.kept_by_id(each.release_id or "") for each in ledger.holds.every_one() if not each.is_applied
    )
    owed = [(each.unit, each.release) for each in targets if each]
    held = {(each.unit, each.to_release) for each in ledger.holds.every_one() if each.to_release}
    # What a table is compared with, once a rollback reaches it.
    earlier = (ledger.releases.last_before(unit, other, number + 1) for other, number in held for unit in newest)
    before_mistakes = [(each.unit, each.release) for each in earlier if each and each.is_kept]
    agreeing = _needed_to_agree(ledger, project)
    for unit, number in [*ledger.pins.of_newest_releases(), *owed, *before_mistakes, *agreeing]:
        if number and unit in oldest:
            oldest[unit] = min(oldest[unit], number)
    return {unit: (oldest[unit], newest[unit]) for unit in newest}


def _needed_to_agree(ledger: Ledger, project: Project) -> set[tuple[str, int]]:
    """Returns the releases that a unit with a slower input can go back to, and all that those were built from."""
    waiting: list[tuple[str, int]] = []
    for unit in (each for each in project.units.values() if units_between(project, each)):
        waiting += [
            (unit.name, ledger.releases.newest_number(unit.name)),
            *choose_pins(ledger, project, unit).upstream.items(),
        ]
    found = set()
    for release in waiting:
        if release not in found:
            found.add(release)
            waiting += ledger.pins.of_numbered(*release).items()
    return found


def _release_ids(ledger: Ledger, unit: str, span: tuple[int, int]) -> list[str]:
    return [each.release_id for number in set(span) if (each := ledger.releases.kept(unit, number))]
