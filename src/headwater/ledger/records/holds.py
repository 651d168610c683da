"""A rollback holds tables, and not a DAG's name, so a hold goes wherever they are moved."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any

from headwater.engines.interface import in_batches, placeholders, quote
from headwater.ledger.records.releases import run_key
from headwater.ledger.statements import Records
from headwater.project.units import Unit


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
        return f"{what}, and held until `headwater resume {unit}`, or the action resume in its trigger form"


class Holds(Records):
    """Holds are what has come of the operators' actions, and every run asks for both."""

    def every_one(self) -> list[Hold]:
        return sorted((Hold(*hold) for _, _, _, *hold in self._with_actions() if hold[0]), key=lambda each: each.name)

    def every_action(self) -> dict[tuple[str, str], str]:
        """Returns what operators have done, by unit and run."""
        return {(unit, run_id): action for unit, run_id, action, *_ in self._with_actions() if action}

    def of_unit(self, unit: Unit) -> Hold | None:
        """One held table holds all of its unit, since a layer's tables change together."""
        return min(self.on_unit(unit), key=lambda each: (each.is_applied, each.unit != unit.name), default=None)

    def on_unit(self, unit: Unit) -> list[Hold]:
        names = {unit.name, *unit.owns}
        return [each for each in self.every_one() if each.name in names]

    def record_action(self, unit: str, run_id: str, action: str) -> None:
        self._sql.insert("actions", {"unit": unit, "run_key": run_key(run_id), "run_id": run_id, "action": action})

    def place(self, holds: Collection[Hold]) -> None:
        self.lift([each.name for each in holds])
        self._sql.insert("holds", *map(vars, holds))

    def lift(self, names: Collection[str]) -> None:
        for some in in_batches(names):
            self._sql.delete("holds", f"name in ({placeholders(some)})", *some)

    def mark_applied(self, unit: Unit, to_release: int | None) -> None:
        """`to_release` is the number that this warehouse has for the release, if it has the release."""
        rollbacks = {(each.unit, each.run_id) for each in self.on_unit(unit)}
        names = [
            each.name for each in self.every_one() if (each.unit, each.run_id) in rollbacks and not each.is_applied
        ]
        for some in in_batches(names):
            self._sql.update(
                "holds", {"is_applied": True, "to_release": to_release}, f"name in ({placeholders(some)})", *some
            )

    def _with_actions(self) -> list[tuple[Any, ...]]:
        columns = ", ".join(f"h.{quote(each.name)}" for each in fields(Hold))
        return self._sql.recall(
            ["actions", "holds"],
            f"select a.unit, a.run_id, a.action, {columns} from ledger.actions as a "
            "full join ledger.holds as h on a.unit = h.unit and a.run_id = h.run_id",
        )
