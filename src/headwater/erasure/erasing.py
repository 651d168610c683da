"""Carries the recorded erasures to each store that has missed one. Any step can be repeated, and needs no value."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from headwater.erasure import compacting, messages, stage, warehouse
from headwater.errors import DataError, HeadwaterError, ProjectError, UsageError
from headwater.ingest.personal.mentions import Found
from headwater.ledger.intent import Build, Intent, Replay
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.erasures import Erasure
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.project.loading import Project
from headwater.project.units import IngestionUnit, ServingUnit, Unit, is_serving
from headwater.releases import ownership
from headwater.releases.code.edits import Edits
from headwater.releases.personal import erasures
from headwater.releases.plans import extents
from headwater.releases.plans.staleness import unsettled_ancestors
from headwater.releases.stage_notes import stage_erasures
from headwater.running.kinds import kind_of
from headwater.running.ledger_access import exists, open_current_ledger
from headwater.running.metrics_copy import copy_metrics
from headwater.running.runner import Report, run_dags
from headwater.serve import purging, unpublishing
from headwater.serve.results import control_of, prepared_by
from headwater.serve.stores import open_analytics
from headwater.stores.profile import Services

_UNFINISHED = "The erasure is recorded, and unfinished. Mend that, and run: headwater erase --finish"
_FORCED_ROUNDS = 2
"""A publication's first names the roots that it removes, so it takes a second."""

Mentions = list[tuple[IngestionUnit, str, list[Found]]]
"""Each with its source and its table."""


@dataclass(frozen=True)
class Eraser:
    project: Project
    services: Services
    on_report: Callable[[Report], None]
    allows_empty: bool = False
    """A publication may lose all its documents, even if new data or an edit could be the reason."""

    def __post_init__(self) -> None:
        if self.project.problems:  # what a file with a mistake reads cannot be told
            raise ProjectError(*self.project.problems)

    @property
    def _publications(self) -> list[ServingUnit]:
        return [unit for unit in self.project.units.values() if isinstance(unit, ServingUnit)]

    def units_to_purge(self, ledger: Ledger, planned: Collection[Erasure] = ()) -> list[str]:
        """Returns them upstream first, and then those that have left the project. Raises if one cannot be rebuilt."""
        found = erasures.units_reached(
            ledger, self.project, self.services.stage, [*ledger.erasures.not_purged(), *planned]
        )
        found |= {
            unit.name for unit in self._publications if purging.stores_behind(ledger, self.project, self.services, unit)
        }
        units = [*(name for name in self.project.units if name in found), *sorted(found - self.project.units.keys())]
        self._require_rebuildable(ledger, units)
        return units

    def purge_stages(self, also: Collection[str] = ()) -> Mentions:
        """Purges the stage of these sources, and of each that is behind. Returns what a person has to decide."""
        with open_current_ledger(self.project, self.services) as db:
            every, reached = (
                db.ledger.erasures.every_one(),
                erasures.units_reached(db.ledger, self.project, self.services.stage, db.ledger.erasures.not_purged()),
            )
            sources = [
                unit
                for unit in self.project.sources
                if any(erasures.is_of_source(each, unit) for each in every)
                and (unit.name in {*also, *reached} or stage_erasures.is_behind(db.ledger, self.services.stage, unit))
            ]
        left = ((unit, stage.purge(self.project, self.services, unit)) for unit in sources)
        return [(unit, table, found) for unit, by_table in left for table, found in by_table.items()]

    def purge_the_rest(self) -> list[str]:
        """Comes after the stages. Returns the units whose earlier releases it has dropped."""
        with open_current_ledger(self.project, self.services) as db:
            every, waiting, units = (
                db.ledger.erasures.every_one(),
                db.ledger.erasures.not_purged(),
                self.units_to_purge(db.ledger),
            )
            messages.forget_in_ledger(db.ledger, units)
        if units:
            self._rebuild(units)
            self._purge(units)
        with open_current_ledger(self.project, self.services) as db:
            for store in (
                each for unit in self._publications for each in purging.stores_of(self.project, self.services, unit)
            ):
                if store.last_erasure() or (every and not store.is_empty()):
                    store.note(every[-1].erasure_id if every else None)
            db.ledger.erasures.mark_purged(waiting)
        return units

    def _purge(self, units: list[str]) -> None:
        publications = [unit for unit in self._publications if unit.name in units]
        stores = [each for unit in publications for each in purging.stores_of(self.project, self.services, unit)]
        with open_current_ledger(self.project, self.services) as db:
            ownership.retire_departed(db, self.project, self._edits(db.ledger).allows)
            db.ledger.lock(*sorted({*units, *(self.project.units if db.is_apart else ())}))
            if behind := [
                name for name in units if name in self.project.units and self._is_behind(db.ledger, name, units)
            ]:
                raise DataError(f"{', '.join(behind)} could not be built again. See `headwater status`. {_UNFINISHED}")
            for store in stores:
                store.purge(db)
            if any(map(is_serving, units)) and exists(self.services, self.services.profile.analytics):
                purging.drop_unused_tables(db.ledger, self.project, open_analytics(self.services, task="erase"))
            messages.forget_past_runs(db.ledger, units)
            warehouse.purge(db, self.project, units)
            obstacles = list(self._out_of_reach(db, units))
        with open_current_ledger(self.project, self.services) as db:
            warehouse.update_statistics(db, units)
        compacting.compact(self.services, units, self.project.units)
        copy_metrics(self.services)
        if obstacles:
            raise DataError("\n".join([*(f"{each}." for each in obstacles), _UNFINISHED]))

    def _edits(self, ledger: Ledger) -> Edits:
        return Edits(ledger, self.project, self.services, "never")

    def _require_rebuildable(self, ledger: Ledger, reached: Collection[str]) -> None:
        """An erasure builds all that it reaches again, and empties what this checkout has no code for."""
        units, edits = [self.project.units[name] for name in reached if name in self.project.units], self._edits(ledger)
        edits.require_allowed([*edits.of_units(units), *(each for each in edits.deletions() if each.unit in reached)])
        for unit in units:
            if hold := ledger.holds.of_unit(unit):
                raise UsageError(
                    f"{unit.name} is {hold.describe(unit.name)}, so it cannot be rebuilt. Resume it first."
                )

    def _rebuild(self, units: list[str]) -> None:
        sources = [unit.name for unit in self.project.sources if unit.name in units]
        others = [name for name in units if name in self.project.units and name not in sources]
        if not self._run(sources, Replay()):
            raise DataError(_UNFINISHED)
        self._catch_up_with_stage([self.project.units[name] for name in others])
        for name in (each for each in others for _ in range(_FORCED_ROUNDS)):
            with open_current_ledger(self.project, self.services) as db:
                is_behind = self._is_behind(db.ledger, name, units)
            if is_behind and not self._run([name], Build(is_forced=True)):
                raise DataError(_UNFINISHED)

    def _catch_up_with_stage(self, units: Sequence[Unit]) -> None:
        """In a warehouse that was lost or restored, these units wait until all that is upstream is built again."""
        project, services = self.project, self.services
        with open_current_ledger(project, services) as db:
            waiting = [unit for unit in units if kind_of(unit).plan(db.ledger, project, services, unit).waits_for]
            upstream = {name for unit in waiting for name in unsettled_ancestors(db.ledger, project, services, unit)}
            sources = [each.name for each in project.sources if each.name in upstream]
            lagging = [name for name in sources if extents.progress(db.ledger, services.stage, name).is_behind]
        self._run(lagging, Replay())
        self._run([name for name in project.units if name in upstream and name not in sources], Build())

    def _run(self, dags: list[str], intent: Intent) -> bool:
        """Returns whether every task has passed."""
        if not dags:
            return True
        has_failed = False
        for report in run_dags(self.project, self.services, dags, intent, allows_empty=self.allows_empty):
            self.on_report(report)
            has_failed |= isinstance(report.result, HeadwaterError)
        return not has_failed

    def _is_behind(self, ledger: Ledger, name: str, reached: Collection[str]) -> bool:
        """Returns whether its newest release rests on one that is to be dropped, or is not what its stores serve."""
        unit, last = self.project.units[name], ledger.releases.newest(name)
        if ledger.releases.uncommitted(name):
            return True
        if not last:
            return isinstance(unit, ServingUnit) and bool(
                purging.stores_behind(ledger, self.project, self.services, unit)
            )
        pins = {each: number for each, number in ledger.pins.of(last).items() if each in reached}
        if pins != ledger.releases.newest_numbers(pins):
            return True
        if not isinstance(unit, ServingUnit):
            return False
        plan = kind_of(unit).plan(ledger, self.project, self.services, unit)
        return bool(plan.damage or plan.needs_verifying or (control_of(ledger, last) or {}).get("changed"))

    def _out_of_reach(self, db: WarehouseTransaction, units: Collection[str]) -> Iterator[str]:
        """Yields what is served, may hold the rows, and cannot be rebuilt."""
        leftovers = unpublishing.leftovers(db, self.project, self.services)
        yield from (f"{unit}: {unpublishing.describe(leftovers[unit])}" for unit in sorted(leftovers.keys() & units))
        for unit in (each for each in self._publications if each.name in units):
            last = db.ledger.releases.newest(unit.name)
            served = (control_of(db.ledger, last) or {}).get("snapshots", {})
            if last and served.keys() & prepared_by(db.ledger, last).held:
                yield f"{unit.name} still serves held roots from before the erasure. Mend what holds them"
