"""Code is released only on purpose. A checkout that is behind must not put its older SQL into a shared warehouse.

Each release notes the checkout that its code came from. Airflow and that checkout may release other code. `run` from
another checkout may if it is clean and its commit descends from the released one. No other command may.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from headwater.errors import UnreleasableCode, first_few
from headwater.ledger.intent import MayRelease
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.project import checkouts
from headwater.project.checkouts import Checkout
from headwater.project.loading import Project
from headwater.project.settings import SETTINGS_FILE, DuckDBFile
from headwater.project.units import ServingUnit, TransformUnit, Unit
from headwater.releases.code import kept_sql, released_code
from headwater.releases.plans.staleness import has_all_it_owns
from headwater.stores.profile import Services

_MOST_FILES = 20


@dataclass(frozen=True)
class Edit:
    """A unit whose code in this checkout is not the code that it last released."""

    unit: str
    files: list[str]


def is_shared(services: Services) -> bool:
    """Returns whether other checkouts can reach the warehouse. One inside the project's folder belongs to it."""
    warehouse = services.profile.warehouse
    is_inside = isinstance(warehouse, DuckDBFile) and (services.root / warehouse.path).resolve().is_relative_to(
        services.root
    )
    return not is_inside and not services.branch


def origin_of_next_release(project: Project, unit: Unit, last: Release | None) -> str | None:
    """Returns the checkout to note. A release of the same code keeps the one that the code came from."""
    if last and last.code_hash == unit.code_hash:
        return last.code_origin
    return checkouts.encode(checkouts.checkout_of(project))


def note_if_new_code(ledger: Ledger, services: Services, unit: str) -> None:
    """Call it once the unit's release is committed."""
    if last := ledger.releases.newest(unit):
        before = ledger.releases.numbered(unit, last.release - 1)
        if not before or before.code_hash != last.code_hash:
            released_code.note(services.stage, last)


def list_files(found: Iterable[Edit]) -> str:
    return first_few(list(dict.fromkeys(path for each in found for path in each.files)), _MOST_FILES)


@dataclass
class Edits:
    """Compares one checkout with what a warehouse has released, within one transaction."""

    ledger: Ledger
    project: Project
    services: Services
    may_release: MayRelease

    def in_run_of(self, named: Collection[str]) -> list[Edit]:
        """Returns the edits that a run of these DAGs would reach. A held DAG further down is not built."""
        units = self.project.with_downstream(named)
        self.ledger.releases.newest_numbers([each.name for each in units])  # reads them all at once
        return self.of_units(each for each in units if each.name in named or not self.ledger.holds.of_unit(each))

    def of_units(self, units: Iterable[Unit]) -> list[Edit]:
        return [Edit(unit.name, self._files(unit)) for unit in units if self._is_edited(unit)]

    def deletions(self) -> list[Edit]:
        """Returns the units that have releases and are not retired, and that this checkout lacks."""
        gone = [] if self.project.problems else sorted(self._active.keys() - self.project.units.keys())
        return [Edit(name, [f"the files of {name}, which are missing here"]) for name in gone]

    def require_allowed(self, found: Iterable[Edit]) -> None:
        if refused := [each for each in found if not self.allows(each.unit)]:
            raise UnreleasableCode(self._refusal(refused))

    def allows(self, unit: str) -> bool:
        """Returns whether this run may replace or retire the code that the unit has released."""
        if self.is_unrestricted or not self._active:
            return True
        if origins := self._origins_to_replace(unit):
            return all(map(self._may_replace, origins))
        return any(map(self._may_replace, self._origins(self._active)))  # the unit is new, and replaces nothing

    @property
    def is_unrestricted(self) -> bool:
        return self.may_release == "always" or not is_shared(self.services) or checkouts.is_deployed(self.project.root)

    def adopt(self, *, has_released_code: bool) -> None:
        """Notes this checkout, as it is now, as the origin of the released code that it has too.

        So whoever last released code can go on editing any unit, but for those in which it is behind. Otherwise it
        only brings its own notes up to date, as after a commit, and fills in those that version 0.3 left empty.
        A retired unit's note says who has done without it, so that a checkout which still has it cannot bring it back.
        """
        for name, last in self._newest.items():
            origin = _origin_of(last)
            is_own = origin is None or origin.place == self._here.place
            is_claimed = origin is None and self.may_release != "never"  # even if its edit waits behind a hold
            may_update_note = origin != self._here and (is_own or has_released_code)
            if is_claimed or (may_update_note and self._agrees_with(name, last)):
                self.ledger.releases.note_code_origin(last, checkouts.encode(self._here))

    def _agrees_with(self, name: str, last: Release) -> bool:
        if unit := self.project.units.get(name):
            return name in self._active and unit.code_hash == last.code_hash
        return name not in self._active and not self.project.problems

    @cached_property
    def _here(self) -> Checkout:
        return checkouts.checkout_of(self.project)

    @cached_property
    def _newest(self) -> dict[str, Release]:
        """Returns the newest release of each unit, retired or not."""
        found = self.ledger.releases.newest_of_all()
        if self.is_unrestricted:
            return found
        return {name: released_code.with_newest_code(self.services.stage, each) for name, each in found.items()}

    @cached_property
    def _active(self) -> dict[str, Release]:
        return {name: self._newest[name] for name in self.ledger.units.active() if name in self._newest}

    def _is_edited(self, unit: Unit) -> bool:
        # Only a publication still owns something once it is retired.
        may_be_retired = isinstance(unit, ServingUnit) and unit.name not in self.ledger.units.active()
        own = self.ledger.releases.newest(unit.name)
        if own and has_all_it_owns(self.ledger, unit) and not may_be_retired:  # then no other unit's release matters
            own = released_code.with_newest_code(self.services.stage, own)
            return own.code_hash != unit.code_hash or self._has_other_settings(own)
        last = self._active.get(unit.name)
        if last is None or last.code_hash != unit.code_hash:
            return True
        return self._has_other_settings(last) or bool(self._other_owners(unit.name))

    def _has_other_settings(self, last: Release) -> bool:
        origin = _origin_of(last) if is_shared(self.services) else None
        return origin is not None and origin.settings != checkouts.settings_of(self.project)

    def _other_owners(self, name: str) -> set[str]:
        """Returns the units from which this checkout's unit would take tables or documents over."""
        owns = self.project.units[name].owns if name in self.project.units else ()
        return set(self.ledger.owners.of(owns).values()) & self._active.keys() - {name}

    def _files(self, unit: Unit) -> list[str]:
        last = self._active.get(unit.name)
        if last and last.code_hash == unit.code_hash and self._has_other_settings(last):
            return [f"{SETTINGS_FILE} (timezone or retention)"]
        if not last or not isinstance(unit, TransformUnit | ServingUnit):
            return [unit.path]
        kept = kept_sql.of_release(self.ledger, self.services.stage, last)
        here = {model.table: model for model in unit.models.values()}
        changed = (name for name in here if name not in kept or kept[name].code_hash != here[name].code_hash)
        missing = (f"{kept[name].path} (missing here)" for name in kept.keys() - here.keys())
        return sorted([*(here[name].origin.path for name in changed), *missing]) or [unit.path]

    def _origins(self, units: Iterable[str]) -> list[Checkout | None]:
        releases = (self._newest[name] for name in units if name in self._newest)
        return list({each.code_origin: _origin_of(each) for each in releases}.values())

    def _origins_to_replace(self, unit: str) -> list[Checkout | None]:
        return self._origins([unit, *sorted(self._other_owners(unit))])

    def _may_replace(self, origin: Checkout | None) -> bool:
        if origin and origin.place == self._here.place:
            return True
        if self.may_release != "if_newer":
            return False
        if origin is None:  # version 0.3 released it, and `run` could then release anything
            return True
        return not self._here.local_edits and checkouts.descends_from(self.project.root, origin)

    def _refusal(self, refused: list[Edit]) -> str:
        origins = self._origins_to_replace(refused[0].unit) or self._origins(self._active)
        origin = next((each for each in origins if not self._may_replace(each)), None)
        return "\n".join(
            [
                f"this checkout differs from the code that was released, in: {list_files(refused)}.",
                *([f"That code came from {origin}. This is {self._here}."] if origin else []),
                self._advice(origin),
            ]
        )

    def _advice(self, origin: Checkout | None) -> str:
        override = "To release these files all the same, use `headwater run --release-edits`."
        if self.may_release != "if_newer":
            return "Only `headwater run` releases edits. Run that, or check out the released code."
        if not self._here.commit or not origin or not origin.commit:
            return f"Unless both are git commits, Headwater cannot tell which is newer. {override}"
        if self._here.local_edits:
            return f"Commit your edits on top of the released code, and run again. {override}"
        return f"This checkout's git history lacks the released code. Pull that, and run again. {override}"


def _origin_of(release: Release) -> Checkout | None:
    return checkouts.decode(release.code_origin) if release.code_origin else None
