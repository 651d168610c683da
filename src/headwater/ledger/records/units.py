"""The units that have a release, and the names that readers see each one's releases under."""

from collections.abc import Collection

from headwater.engines.interface import in_batches, placeholders
from headwater.ledger.statements import Records


class Units(Records):
    def retirements(self) -> dict[str, bool]:
        """Returns, for each unit, whether it has left the project."""
        return dict(sorted(self._sql.recall(["units"], "select unit, is_retired from ledger.units")))

    def active(self) -> list[str]:
        return [unit for unit, is_retired in self.retirements().items() if not is_retired]

    def set_retired(self, unit: str, is_retired: bool) -> None:
        self._sql.update("units", {"is_retired": is_retired}, "unit = ?", unit)


class Owners(Records):
    """A name is that of a table, a collection, a control document or an export."""

    def of(self, names: Collection[str] | None = None) -> dict[str, str]:
        """Returns the unit that owns each of these names, or each of all."""
        every: dict[str, str] = dict(self._sql.recall(["owners"], "select name, unit from ledger.owners"))
        return every if names is None else {name: every[name] for name in names if name in every}

    def names_of(self, unit: str) -> set[str]:
        return {name for name, owner in self.of().items() if owner == unit}

    def take(self, unit: str, names: Collection[str]) -> None:
        self.give_up(names)
        self._sql.insert("owners", *({"name": name, "unit": unit} for name in names))

    def give_up(self, names: Collection[str]) -> None:
        for some in in_batches(names):
            self._sql.lock("owners")
            self._sql.delete("owners", f"name in ({placeholders(some)})", *some)
