"""The ledger's record of each table in each release."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import chain
from typing import Any

from headwater.privacy.origins import Origins
from headwater.project.loading import Project
from headwater.project.units import DbtUnit, ServingUnit, TransformUnit
from headwater.releases import ledger
from headwater.releases.days import DAY
from headwater.releases.ledger import Release
from headwater.warehouse import tables
from headwater.warehouse.engine import Statements, Transaction, in_batches, insert_row, placeholders, quote_table
from headwater.warehouse.tables import TableState

BuildingUnit = TransformUnit | DbtUnit | ServingUnit
_LASTING = (
    "table_name, stored_as, column_types, key_columns, reads, code_hash, origins, fingerprint, changed_in, row_count"
)
_CHANGES = "added_count, changed_count, removed_count"


def pinned(db: Statements, pins: Mapping[str, int], names: Collection[str] | None = None) -> dict[str, TableState]:
    """Returns all the tables in these releases, unless some are named.

    A table that has moved may still be in a release of the unit that it left. The release that came later has it.
    """
    found = _read(db, pins.items(), names)
    if len({state.name for _, state in found}) < len(found):
        releases = {unit: ledger.numbered(db, unit, number) for unit, number in pins.items()}
        order = {unit: release.sequence or 0 for unit, release in releases.items() if release}
        found.sort(key=lambda each: order.get(each[0], 0))
    return {state.name: state for _, state in found}


def _read(
    db: Statements, releases: Collection[tuple[str, int]], names: Collection[str] | None
) -> list[tuple[str, TableState]]:
    """Each with its unit."""
    condition = " or ".join(["unit = ? and release = ?"] * len(releases)) or "1 = 0"
    sql = f"select unit, release, {_LASTING}, {_CHANGES} from ledger.tables where ({condition})"
    values = list(chain.from_iterable(releases))
    if names is None:
        rows = db.recall(sql, *values)
    else:
        rows = []
        for some in in_batches(names):
            rows += db.recall(f"{sql} and table_name in ({placeholders(some)})", *values, *some)
    return [(unit, _decoded(*row)) for unit, *row in sorted(rows)]


def _decoded(number: int, name: str, stored_as: str, *rest: Any) -> TableState:
    columns, key, reads, code_hash, origins, *counts = rest
    state = TableState(name, number, stored_as, json.loads(columns), json.loads(key), *counts)
    return replace(
        state, reads=None if reads is None else json.loads(reads), code_hash=code_hash, recorded_origins=origins
    )


def how_built(project: Project, unit: BuildingUnit, table: str) -> tuple[dict[str, str], str]:
    """Returns the table's `reads` and `code_hash`. An output of dbt or Dataform counts as built from all the inputs."""
    model = None if isinstance(unit, DbtUnit) else unit.models.get(table.partition(".")[2])
    builder, names = (model, model.reads) if model else (unit, unit.inputs)
    day = {DAY: unit.name} if builder.reads_day else {}
    return {name: project.owners[name] for name in sorted(names)} | day, builder.code_hash


def record_built(db: Statements, project: Project, unit: BuildingUnit, state: TableState, origins: Origins) -> None:
    reads, code_hash = how_built(project, unit, state.name)
    record(db, unit.name, replace(state, reads=reads, code_hash=code_hash, recorded_origins=origins.encoded()))


def of_inputs(db: Statements, pins: Mapping[str, int], owners: Mapping[str, str]) -> dict[str, TableState]:
    """Each table as its own unit has it. One that has moved may still be in a release of the unit that it left."""
    return at_each(db, [pins], owners)[0]


def at_each(
    db: Statements, pin_sets: Sequence[Mapping[str, int]], owners: Mapping[str, str]
) -> list[dict[str, TableState]]:
    """As `of_inputs`, for several sets of pins in one query."""
    releases = {(unit, pins[unit]) for pins in pin_sets for unit in owners.values() if pins.get(unit)}
    found = sorted(_read(db, releases, owners), key=lambda each: each[1].name)
    own = [(unit, state) for unit, state in found if owners[state.name] == unit]
    return [{state.name: state for unit, state in own if state.release == pins.get(unit)} for pins in pin_sets]


def of_release(db: Statements, unit: str, number: int) -> dict[str, TableState]:
    return pinned(db, {unit: number})


def of_table(db: Statements, unit: str, number: int, name: str) -> TableState | None:
    return pinned(db, {unit: number}, [name]).get(name)


def newest(db: Statements, unit: str, name: str) -> TableState | None:
    return of_table(db, unit, ledger.newest_number(db, unit), name)


def last_release_with(db: Statements, unit: str, state: TableState, *, through: int) -> int:
    """Returns the unit's last kept release, up to that one, in which the table still has this version."""
    these = "unit = ? and release >= ? and release <= ? and table_name = ? and changed_in = ?"
    sql = f"select max(release) from ledger.tables where {these}"
    return int(db.rows(sql, unit, state.release, through, state.name, state.changed_in)[0][0] or state.release)


def changed_since(db: Statements, unit: str, number: int, names: Sequence[str]) -> datetime | None:
    """When one of these tables first changed after that release."""
    [(first,)] = db.rows(
        "select min(r.committed_at) from ledger.releases as r "
        "join ledger.tables as t on t.unit = r.unit and t.release = r.release and t.changed_in = r.release "
        f"where r.unit = ? and r.release > ? and t.table_name in ({placeholders(names)})",
        unit,
        number,
        *names,
    )
    return first  # type: ignore[no-any-return]


def record(db: Statements, unit: str, state: TableState) -> None:
    insert_row(
        db,
        "ledger.tables",
        unit=unit,
        release=state.release,
        table_name=state.name,
        stored_as=state.stored_as,
        column_types=json.dumps(state.columns),
        key_columns=json.dumps(state.key),
        fingerprint=state.fingerprint,
        changed_in=state.changed_in,
        row_count=state.rows,
        added_count=state.added,
        changed_count=state.changed,
        removed_count=state.removed,
        reads=None if state.reads is None else json.dumps(state.reads),
        code_hash=state.code_hash,
        origins=state.recorded_origins,
    )


def record_origins(db: Statements, unit: str, state: TableState) -> None:
    sql = "update ledger.tables set origins = ? where unit = ? and release = ? and table_name = ?"
    db.execute(sql, state.recorded_origins, unit, state.release, state.name)


def carry_over(db: Statements, release: Release, names: Iterable[str]) -> None:
    """Gives the open release these tables as the one before has them."""
    for some in in_batches(names):
        db.execute(
            f"insert into ledger.tables (unit, release, {_LASTING}, {_CHANGES}) "
            f"select unit, release + 1, {_LASTING}, 0, 0, 0 from ledger.tables "
            f"where unit = ? and release = ? and table_name in ({placeholders(some)})",
            release.unit,
            release.release - 1,
            *some,
        )


def undo(db: Transaction, release: Release, names: Collection[str] | None = None) -> None:
    """Takes back all that the open release did to its tables, or to these."""
    written = pinned(db, {release.unit: release.release}, names)
    before = pinned(db, {release.unit: release.release - 1}, written)
    for name, state in written.items():
        tables.take_back(db, state, before.get(name))
    for some in in_batches(written):
        sql = f"delete from ledger.tables where unit = ? and release = ? and table_name in ({placeholders(some)})"
        db.execute(sql, release.unit, release.release, *some)


def start_over(db: Transaction, release: Release, names: Collection[str]) -> None:
    """For another try at these tables."""
    undo(db, release, names)
    _drop_failed_rows(db, names)


def discard(db: Transaction, release: Release, declared: Iterable[str]) -> None:
    """Forgets a release that a failed run left open."""
    undo(db, release)
    _drop_failed_rows(db, declared)
    ledger.forget(db, release)


def _drop_failed_rows(db: Transaction, names: Iterable[str]) -> None:
    for name in names:
        db.execute(f"drop table if exists {quote_table(tables.pending_name(name))}")
