"""The base of a branch: the releases of its profile that it rests on.

Reading it writes nothing, and takes no lock that a run on a server would meet.
"""

from dataclasses import dataclass, field

from headwater.engines.interface import quote_all, quote_table
from headwater.errors import TransientError
from headwater.ledger.copying import LedgerCopy, Spans, StoredTable
from headwater.ledger.ledger import Ledger
from headwater.ledger.warehouse import Warehouse
from headwater.privacy.origins import decoded
from headwater.project.forks import units_between
from headwater.project.loading import Project
from headwater.project.units import is_source
from headwater.releases.plans.pinning import choose_pins
from headwater.sql.query import Relation
from headwater.stores.branch import Borrowed

MOST_LOOKS = 20
TOO_BUSY = "releases were committed faster than the ledger could be read. Try again."


@dataclass(frozen=True)
class BaseUnit:
    oldest: int
    newest: int
    """The branch can read the releases from the oldest that its next run can need, to the newest."""
    release_ids: list[str]
    """The ids of those releases, with the newest last."""
    code_hash: str
    tables: dict[str, StoredTable]

    @property
    def has_personal(self) -> bool:
        """A quarantine records a column as personal also once it is no longer declared, since files may have it."""
        recorded = (decoded(text) for table in self.tables.values() for text in table.origins)
        return any(each.of_all.is_personal for each in recorded)

    def versions_of(self, table: str, full_name: str | None = None) -> Relation:
        """Returns the rows of a stored table in those releases, whatever has been written to it since."""
        columns, closed = self.tables[table].columns, f"case when _closed <= {self.newest} then _closed end"
        return Relation(
            columns | {"_added": "integer", "_closed": "integer"},
            f"select {quote_all(columns)}, _added, {closed} as _closed from {full_name or quote_table(table)} "
            f"where _added <= {self.newest} and (_closed is null or _closed > {self.oldest})",
        )


@dataclass(frozen=True)
class Base:
    warehouse_id: str | None = None
    """None if the profile had no ledger yet."""
    erasures: list[str] = field(default_factory=list)
    units: dict[str, BaseUnit] = field(default_factory=dict)

    @property
    def units_by_table(self) -> dict[str, BaseUnit]:
        return {table: unit for unit in self.units.values() for table in unit.tables}

    @property
    def personal_columns(self) -> set[str]:
        """Returns the columns of bronze that the profile has marked, which this checkout may not have."""
        sources = (unit for name, unit in self.units.items() if is_source(name))
        recorded = (text for unit in sources for table in unit.tables.values() for text in table.origins)
        origins = (origin for text in recorded for origin in decoded(text).columns.values())
        return {name for each in origins if each.is_personal and len(each.columns) == 1 for name in each.columns}

    @property
    def borrowed(self) -> Borrowed:
        return Borrowed({name: unit.newest for name, unit in self.units.items()}, self.units_by_table.keys())


@dataclass(frozen=True)
class News:
    """What has become of a base in its profile."""

    moved: list[str]
    """These units have another newest release now."""
    lost: list[str]
    """These units no longer have a release that the branch reads, since it was pruned or a backup was restored."""
    has_erasure: bool
    is_other_warehouse: bool


def news_of(base: Base, profile: Warehouse | None) -> News:
    if not profile:
        return News([], sorted(base.units), False, base.warehouse_id is not None)
    with profile.transaction() as db:
        newest = {unit: each.release_id for unit, each in db.ledger.releases.newest_of_all().items()}
        kept, erasures = db.ledger.releases.kept_ids(), _erasures(db.ledger)
        warehouse_id = db.ledger.format.read().warehouse_id
    borrowed = {name: unit.release_ids[-1] for name, unit in base.units.items()}
    return News(
        moved=sorted(unit for unit in {*newest, *borrowed} if newest.get(unit) != borrowed.get(unit)),
        lost=sorted(name for name, unit in base.units.items() if not kept.issuperset(unit.release_ids)),
        has_erasure=erasures != base.erasures,
        is_other_warehouse=warehouse_id != base.warehouse_id,
    )


def read_base(project: Project, ledger: Ledger) -> tuple[Base, LedgerCopy]:
    """Looks again if a release was committed meanwhile, which is quicker than making runs wait."""
    for _ in range(MOST_LOOKS):
        ledger.forget_answers()
        newest = ledger.releases.newest_numbers_now()
        copy = LedgerCopy.read(ledger, spans := _spans(ledger, project, newest))
        found = ledger.format.read().warehouse_id, _erasures(ledger)
        if ledger.releases.newest_numbers_now() == newest:
            return Base(*found, {unit: _base_unit(copy, unit, *span) for unit, span in spans.items()}), copy
    raise TransientError(TOO_BUSY)


def _base_unit(copy: LedgerCopy, unit: str, oldest: int, newest: int) -> BaseUnit:
    releases = copy.kept_releases(unit)
    return BaseUnit(oldest, newest, list(releases), list(releases.values())[-1], copy.stored_tables(unit))


def _erasures(ledger: Ledger) -> list[str]:
    """Lists an unfinished erasure twice, since a branch that was built meanwhile may have its rows too."""
    return [each.erasure_id for each in (*ledger.erasures.every_one(), *ledger.erasures.not_purged())]


def _spans(ledger: Ledger, project: Project, newest: dict[str, int]) -> Spans:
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
