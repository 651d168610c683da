"""A rollback holds tables, and not a DAG's name, so a hold goes wherever they are moved."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any

from headwater.project.units import Unit
from headwater.warehouse.engine import Statements, in_batches, insert_rows, placeholders, quote


@dataclass(frozen=True)
class Hold:
    name: str
    """Of a table, a collection, a control document, or the unit itself."""
    unit: str
    run_id: str
    """With the unit, the rollback that placed it."""
    to_release: int | None
    release_id: str | None
    code_hash: str | None
    """These three are of the release that was rolled back to."""
    is_applied: bool
    """False until this warehouse has committed the rollback. Meanwhile nothing may be built from the table."""

    def describe(self, unit: str) -> str:
        if self.unit != unit:
            what = f"rolled back when {self.name} was part of {self.unit}"
        elif not self.is_applied:
            what = "rolled back to rows that this warehouse does not show yet"
        elif self.to_release:
            what = f"rolled back to release {self.to_release}"
        else:
            what = "rolled back before the warehouse was lost"
        return f"{what}, and held until `headwater resume {unit}`"


def every_hold(db: Statements) -> list[Hold]:
    return sorted((Hold(*hold) for _, _, _, *hold in _actions_and_holds(db) if hold[0]), key=lambda each: each.name)


def every_action(db: Statements) -> dict[tuple[str, str], str]:
    """By unit and run, what operators have done. Holds are what came of that, and every run asks for both."""
    return {(unit, run_id): action for unit, run_id, action, *_ in _actions_and_holds(db) if action}


def _actions_and_holds(db: Statements) -> list[tuple[Any, ...]]:
    columns = ", ".join(f"h.{quote(each.name)}" for each in fields(Hold))
    return db.recall(
        f"select a.unit, a.run_id, a.action, {columns} from ledger.actions as a "
        "full join ledger.holds as h on a.unit = h.unit and a.run_id = h.run_id"
    )


def of_unit(db: Statements, unit: Unit) -> Hold | None:
    """One held table holds all of its unit, since a layer's tables change together."""
    return min(on_unit(db, unit), key=lambda each: (each.is_applied, each.unit != unit.name), default=None)


def on_unit(db: Statements, unit: Unit) -> list[Hold]:
    names = {unit.name, *unit.owns}
    return [each for each in every_hold(db) if each.name in names]


def place(db: Statements, holds: Collection[Hold]) -> None:
    lift(db, [each.name for each in holds])
    insert_rows(db, "ledger.holds", [vars(each) for each in holds])


def lift(db: Statements, names: Collection[str]) -> None:
    for some in in_batches(names):
        db.execute(f"delete from ledger.holds where name in ({placeholders(some)})", *some)


def mark_applied(db: Statements, unit: Unit, to_release: int | None) -> None:
    """With the number that this warehouse has for the release, if it has the release."""
    own = on_unit(db, unit)
    rollbacks = {(each.unit, each.run_id) for each in own}
    names = [each.name for each in every_hold(db) if (each.unit, each.run_id) in rollbacks and not each.is_applied]
    for some in in_batches(names):
        sql = f"update ledger.holds set is_applied = ?, to_release = ? where name in ({placeholders(some)})"
        db.execute(sql, True, to_release, *some)
