"""What a profile has released, as of one moment. It only reads, and takes no lock that a run on a server would meet."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from headwater.errors import TransientError
from headwater.project.columns import Columns
from headwater.project.forks import units_between
from headwater.project.loading import Project
from headwater.releases import holds, ledger, schema
from headwater.releases.pinning import choose_pins
from headwater.warehouse.engine import Database, Transaction, quote, quote_all, quote_table, standard_literal
from headwater.warehouse.query import Relation

if TYPE_CHECKING:
    import pyarrow as pa

_NOT_NEEDED = ("ledger.checks", "ledger.reports")
_OTHERS_ROWS = {
    # Only what a preview's own checks find is to be among its incidents.
    "ledger.alerts": "resolved_at is null and kind not in ('check', 'doubt')",
    "ledger.failures": "resolved_at is null",
    "ledger.releases": "1 = 1",
}


@dataclass(frozen=True)
class _Stored:
    unit: str
    columns: Columns


@dataclass(frozen=True)
class Released:
    warehouse: Database | None = None
    ledger_rows: Mapping[str, "pa.Table"] = field(default_factory=dict)
    spans: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """By unit, the oldest release that the next run can need, and the newest."""
    stored: Mapping[str, _Stored] = field(default_factory=dict)
    release_ids: Mapping[str, list[str]] = field(default_factory=dict)
    """Of both ends of each span."""

    def versions_of(self, table: str) -> Relation:
        """The rows of a stored table in those releases, whatever has been written to it since."""
        (oldest, newest), columns = self.spans[self.stored[table].unit], self.stored[table].columns
        return Relation(
            columns | {"_added": "integer", "_closed": "integer"},
            f"select {quote_all(columns)}, _added, case when _closed <= {newest} then _closed end as _closed "
            f"from {quote_table(table)} where _added <= {newest} and (_closed is null or _closed > {oldest})",
        )

    @contextmanager
    def reading(self, table: str) -> Iterator[Transaction]:
        """A transaction, after which the table is known to have had those rows all along."""
        assert self.warehouse is not None
        unit = self.stored[table].unit
        with self.warehouse.transaction() as db:
            yield db
            if _release_ids(db, unit, self.spans[unit]) != self.release_ids[unit]:
                raise TransientError(f"releases of {unit} were pruned or restored during the preview. Try again.")


def newest_releases(db: Transaction) -> dict[str, int]:
    return dict(db.rows("select unit, newest from ledger.units"))


def read_released(project: Project, warehouse: Database, db: Transaction, newest: Mapping[str, int]) -> Released:
    """It is whole if no release was committed meanwhile."""
    spans = _spans(db, project, newest)
    rows = {name: db.arrow(_rows_needed(name, spans)).read_all() for name in schema.TABLES if name not in _NOT_NEEDED}
    states = rows["ledger.tables"].select(["unit", "stored_as", "column_types"]).to_pylist()
    stored = {each["stored_as"]: _Stored(each["unit"], json.loads(each["column_types"])) for each in states}
    return Released(
        warehouse, rows, spans, stored, {unit: _release_ids(db, unit, each) for unit, each in spans.items()}
    )


def _spans(db: Transaction, project: Project, newest: Mapping[str, int]) -> dict[str, tuple[int, int]]:
    oldest = dict(newest)
    pinned = (
        "select p.input_unit, p.input_release from ledger.pins as p "
        "join ledger.units as u on p.unit = u.unit and p.release >= u.newest where u.is_retired = ?"
    )
    owed = (
        "select r.unit, r.release from ledger.releases as r "
        "join ledger.holds as h on r.release_id = h.release_id where h.is_applied = ? and r.is_kept = ?"
    )
    held = {(each.unit, each.to_release) for each in holds.every_hold(db) if each.to_release}
    # What a table is compared with, once a rollback reaches it.
    earlier = (ledger.last_before(db, unit, other, number + 1) for other, number in held for unit in newest)
    before_mistakes = [(each.unit, each.release) for each in earlier if each and each.is_kept]
    agreeing = _needed_to_agree(db, project)
    for unit, number in [*db.rows(pinned, False), *db.rows(owed, False, True), *before_mistakes, *agreeing]:
        if number and unit in oldest:
            oldest[unit] = min(oldest[unit], number)
    return {unit: (oldest[unit], newest[unit]) for unit in newest}


def _needed_to_agree(db: Transaction, project: Project) -> set[tuple[str, int]]:
    """Returns the releases that a unit with a slower input can go back to, and all that those were built from."""
    waiting: list[tuple[str, int]] = []
    for unit in (each for each in project.units.values() if units_between(project, each)):
        waiting += [(unit.name, ledger.newest_number(db, unit.name)), *choose_pins(db, project, unit).upstream.items()]
    found = set()
    for release in waiting:
        if release not in found:
            found.add(release)
            waiting += ledger.pins_of(db, *release).items()
    return found


def _rows_needed(name: str, spans: Mapping[str, tuple[int, int]]) -> Relation:
    """Of an open release, all but its tables: the next run would take those back."""
    table = schema.TABLES[name]
    condition = _OTHERS_ROWS.get(name, "1 = 1")
    if name not in _OTHERS_ROWS and "release" in table.key:
        oldest, newest = (_by_unit({unit: each[end] for unit, each in spans.items()}) for end in (0, 1))
        condition = f"{quote('release')} >= {oldest}"
        if name == "ledger.tables":
            condition += f" and {quote('release')} <= {newest}"
    columns = {column: "text" if kind == "label" else kind for column, kind in table.columns.items()}
    return Relation(columns, f"select {quote_all(columns)} from {quote_table(name)} where {condition}")


def _by_unit(numbers: Mapping[str, int]) -> str:
    cases = " ".join(f"when {standard_literal(unit)} then {number}" for unit, number in numbers.items())
    return f"case unit {cases} else 0 end" if cases else "0"


def _release_ids(db: Transaction, unit: str, span: tuple[int, int]) -> list[str]:
    return [each.release_id for number in set(span) if (each := ledger.kept(db, unit, number))]
