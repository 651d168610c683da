"""A pin says which release of an input unit a release was built from."""

from collections.abc import Mapping

from headwater.ledger.records.releases import OF_RELEASE, Pins, Release
from headwater.ledger.statements import Records

_BEFORE_AND_NOW: dict[str, tuple[Pins, Pins]] = {}


class PinRecords(Records):
    def of(self, release: Release) -> Pins:
        return self.of_numbered(release.unit, release.release)

    def of_numbered(self, unit: str, number: int) -> Pins:
        sql = f"select input_unit, input_release from ledger.pins where {OF_RELEASE}"
        return dict(sorted(self._sql.recall(["pins"], sql, unit, number)))

    def of_two(self, unit: str, earlier: int, later: int) -> tuple[Pins, Pins]:
        sql = "select release, input_unit, input_release from ledger.pins where unit = ? and release in (?, ?)"
        rows = sorted(self._sql.recall(["pins"], sql, unit, earlier, later))
        first, second = ({name: pinned for number, name, pinned in rows if number == each} for each in (earlier, later))
        return first, second

    def before_and_now(self, release: Release) -> tuple[Pins, Pins]:
        """Pins never change, so a process that builds many of the release's models asks once."""
        if release.release_id not in _BEFORE_AND_NOW:
            _BEFORE_AND_NOW[release.release_id] = self.of_two(release.unit, release.release - 1, release.release)
        return _BEFORE_AND_NOW[release.release_id]

    def last_that_pins(self, unit: str, before: int, input_unit: str, at_most: int) -> int | None:
        """Returns the unit's last kept release before that one whose pin on the input is no later than `at_most`."""
        these = "unit = ? and release < ? and input_unit = ? and input_release <= ?"
        found: int | None = self._sql.value(
            f"select max(release) from ledger.pins where {these}", unit, before, input_unit, at_most
        )
        return found

    def on(self, unit: str, *, before: int) -> set[int]:
        """Returns the unit's releases before that one which are pinned. A retired unit's pins do not count."""
        sql = (
            "select distinct input_release from ledger.pins where input_unit = ? and input_release < ? "
            "and unit not in (select unit from ledger.units where is_retired = ?)"
        )
        return {number for (number,) in self._sql.rows(sql, unit, before, True)}

    def of_newest_releases(self) -> list[tuple[str, int]]:
        """Returns the releases that are pinned by the newest or the open release of any unit that is not retired."""
        sql = (
            "select p.input_unit, p.input_release from ledger.pins as p "
            "join ledger.units as u on p.unit = u.unit and p.release >= u.newest where u.is_retired = ?"
        )
        return self._sql.rows(sql, False)

    def links(self) -> list[tuple[str, str]]:
        """Returns each unit with each unit that any of its kept releases pins."""
        return self._sql.recall(["pins"], "select distinct unit, input_unit from ledger.pins")

    def record(self, release: Release, pins: Mapping[str, int]) -> None:
        own = {"unit": release.unit, "release": release.release}
        self._sql.insert(
            "pins", *({**own, "input_unit": unit, "input_release": number} for unit, number in pins.items())
        )
