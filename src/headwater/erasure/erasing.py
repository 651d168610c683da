"""The order of an erasure. After it is recorded, each step can be repeated, and none needs the value."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from headwater.erasure import messages, purging
from headwater.erasure.mentions import mentions, pattern_for
from headwater.erasure.requests import Request
from headwater.erasure.staged_rows import StagedRows, quarantined_lines
from headwater.errors import DataError, HeadwaterError, ProjectError, UsageError
from headwater.ingest import catching_up, delivery_log, staged
from headwater.ingest.deliveries import History
from headwater.ingest.erased_rows import ErasedValues
from headwater.ingest.kept_rows import with_kept_rows
from headwater.ingest.stage import ERASED, Stage, object_of, open_stage
from headwater.project.loading import Project
from headwater.project.units import IngestionUnit, ServingUnit, Unit
from headwater.releases import actions, erasures, holds, incidents, ledger, ownership
from headwater.releases.edits import Edits
from headwater.releases.intent import Build, Intent, Replay
from headwater.running.opening import open_current_ledger
from headwater.running.runner import Report, run_dags
from headwater.serve.results import control_of
from headwater.services.folders import LocalFolder
from headwater.services.profile import Services
from headwater.warehouse.engine import Statements, Transaction
from headwater.warehouse.opening import open_warehouse

_UNFINISHED = "The erasure is recorded, and unfinished. Mend that, and run: headwater erase --finish"
_FORCED_ROUNDS = 2
"""A publication's first names the roots that it removes, so it takes a second."""


@dataclass(frozen=True)
class Eraser:
    project: Project
    services: Services
    on_report: Callable[[Report], None]

    def __post_init__(self) -> None:
        if self.project.problems:  # what a file with a mistake reads cannot be told
            raise ProjectError(*self.project.problems)

    def units_reached(self, db: Statements, sources: Collection[str]) -> list[str]:
        """Upstream first, and then those that have left the project."""
        in_ledger = erasures.units_built_from(db, sources)
        in_project = [each.name for each in self.project.with_downstream(in_ledger & self.project.units.keys())]
        return [*in_project, *sorted(in_ledger - self.project.units.keys())]

    def find(self, request: Request) -> StagedRows:
        """Finds the staged rows that the request would erase, and changes none."""
        stage, key = with_kept_rows(open_stage(self.services, request.unit)), b"of this search alone"
        with open_current_ledger(self.project, self.services) as db:
            self._require_rebuildable(db, [request.unit.name])
            _require_as_released(db, request)
            history = _whole_log(db, stage)
            quarantined = quarantined_lines(db, request.unit.name, request.table)
        erased = ErasedValues.of(request.unit, request.table, request.erasures(key), key)
        rows = StagedRows(replace(stage, loads=history.loads), request.table, history, erased, quarantined)
        rows.find(pattern_for(request.values, rows.table.encoding))
        if lost := [
            each.path for each in rows.unreadable if history.load_of(each).valid_count and not history.is_replaced(each)
        ]:
            raise UsageError(f"{request.unit.path} now refuses {lost[0]}, which it has loaded. Mend that first.")
        return rows

    def begin(self, request: Request, found: StagedRows, *, has_rows: bool) -> None:
        """From here on, no delivery brings the values in. What needs the values comes before they are recorded."""
        unit = request.unit.name
        with open_current_ledger(self.project, self.services) as db:
            has_more_come = _whole_log(db, found.stage).received != found.history.received
        if has_more_come:
            found = self.find(request)
            has_rows |= bool(found.lines or found.unreadable)
        if has_rows:
            erasures.keep_loads_out(self.services.stage, unit)
        found.drop_unreadable()
        with open_current_ledger(self.project, self.services) as db:
            db.lock(unit)
            _drop_unlogged(db, found, request)
            was_unfinished = unit in erasures.unfinished(db)
            key = erasures.key_in(self.services.stage, may_be_new=not erasures.any_taken(db))
            for erasure in request.erasures(key):
                actions.take_erasure(db, self.project, self.services, unit, erasure)
            if has_rows:
                erasures.open_incident(db, unit)
            elif not was_unfinished:
                incidents.update(db, unit, "erasure", {})
        self._write_record(request, found)
        found.cut_out()

    def finish(self) -> list[str]:
        """Returns the units whose earlier releases it has dropped."""
        with open_current_ledger(self.project, self.services) as db:
            if not (names := erasures.unfinished(db)):
                return []
            self._require_rebuildable(db, names)
            units = self.units_reached(db, names)
        sources = [each for each in self.project.sources if each.name in names]
        for source in sources:
            self._clean_stage(source)
        self._rebuild([each.name for each in sources], units)
        with open_current_ledger(self.project, self.services) as db:
            ownership.retire_departed(db, self.project, self._edits(db).allows)
            db.lock(*sorted(units))
            if behind := self._behind(db, units):
                raise DataError(f"{', '.join(behind)} could not be built again. See `headwater status`. {_UNFINISHED}")
            for source in sources:
                messages.forget_of_deliveries(db, open_stage(self.services, source))
            messages.forget_of_units(db, self.services.stage, units)
            purging.purge(db, self.project, self.services, units)
            obstacles = list(purging.out_of_reach(db, self.project, self.services, units))
        purging.compact(self.services, open_warehouse(self.services))
        if obstacles:
            raise DataError("\n".join([*(f"{each}." for each in obstacles), _UNFINISHED]))
        with open_current_ledger(self.project, self.services) as db:
            for name in names:
                incidents.update(db, name, "erasure", {})
        return units

    def _edits(self, db: Statements) -> Edits:
        return Edits(db, self.project, self.services, "never")

    def _require_rebuildable(self, db: Statements, sources: Collection[str]) -> None:
        """An erasure builds all that it reaches again, and empties what this checkout has no code for."""
        reached, edits = self.units_reached(db, sources), self._edits(db)
        units = [self.project.units[name] for name in reached if name in self.project.units]
        edits.require_allowed([*edits.of_units(units), *(each for each in edits.deletions() if each.unit in reached)])
        for unit in units:
            if hold := holds.of_unit(db, unit):
                raise UsageError(
                    f"{unit.name} is {hold.describe(unit.name)}, so it cannot be rebuilt. Resume it first."
                )

    def _write_record(self, request: Request, found: StagedRows) -> None:
        now = ledger.now()
        record = {
            "erased_at": f"{now:%Y-%m-%dT%H:%M:%SZ}",
            "column": request.place,
            "value_count": len(request.values),
            "staged_row_count": found.row_count,
            "changed_deliveries": sorted(each.delivery for each in found.lines),
            "dropped_deliveries": [each.delivery for each in found.unreadable],
        }
        self.services.stage.write(f"erasures/{now:%Y%m%dT%H%M%S%f}.json", json.dumps(record, indent=2).encode())

    def _clean_stage(self, unit: IngestionUnit) -> None:
        """Of what a kill has left, or a restore has brought back."""
        stage = with_kept_rows(open_stage(self.services, unit))
        for name in unit.source.tables:
            with open_current_ledger(self.project, self.services) as db:
                if not (taken := erasures.of_table(db, unit, name)):
                    continue
                history, quarantined = _whole_log(db, stage), quarantined_lines(db, unit.name, name)
            erased = ErasedValues.of(unit, name, taken, erasures.key_in(stage.folder))
            rows = StagedRows(replace(stage, loads=history.loads), name, history, erased, quarantined)
            rows.find(None)
            rows.cut_out()
        _drop_replaced_bytes(stage)
        erasures.let_loads_in(stage.folder, unit.name)

    def _rebuild(self, sources: list[str], units: list[str]) -> None:
        self._run(sources, Replay())
        for name in (each for each in units if each in self.project.units and each not in sources):
            for _ in range(_FORCED_ROUNDS):
                with open_current_ledger(self.project, self.services) as db:
                    is_behind = self._is_behind(db, self.project.units[name], units)
                if is_behind:
                    self._run([name], Build(is_forced=True))

    def _run(self, dags: list[str], intent: Intent) -> None:
        has_failed = False
        for report in run_dags(self.project, self.services, dags, intent):
            self.on_report(report)
            has_failed |= isinstance(report.result, HeadwaterError)
        if has_failed:
            raise DataError(_UNFINISHED)

    def _behind(self, db: Transaction, units: Sequence[str]) -> list[str]:
        in_project = (self.project.units[name] for name in units if name in self.project.units)
        return [unit.name for unit in in_project if self._is_behind(db, unit, units)]

    def _is_behind(self, db: Statements, unit: Unit, reached: Collection[str]) -> bool:
        """Its newest release rests on one that is to be dropped, or names roots that it removed."""
        if ledger.uncommitted(db, unit.name):
            return True
        if not (last := ledger.newest(db, unit.name)):
            return False
        pins = {name: number for name, number in ledger.pins(db, last).items() if name in reached}
        names_roots = isinstance(unit, ServingUnit) and bool((control_of(db, last) or {}).get("changed"))
        return names_roots or pins != ledger.newest_numbers(db, pins)


def _whole_log(db: Statements, stage: Stage) -> History:
    """With what only the stage has heard of."""
    catching_up.catch_up(db, stage)
    return delivery_log.as_released(db, stage.unit.name).history()


def _require_as_released(db: Statements, request: Request) -> None:
    """After a rename that has not run, the rows are stored under a name that the project no longer has."""
    unit = request.unit
    owner, last = ownership.owners(db).get(f"bronze.{request.table}"), ledger.newest(db, unit.name)
    if owner != unit.name and (owner or last):
        raise UsageError(f"{unit.name} has not released bronze.{request.table} yet. Run it, and then erase.")


def _drop_replaced_bytes(stage: Stage) -> None:
    """A kill may have come between writing a copy and deleting what it replaces."""
    sizes = {each.name: each.size for each in stage.folder.entries(f"{stage.unit.name}/objects")}
    for name in (each for each in sizes if sizes.get(each + ERASED, 0) > len(staged.EMPTY_COPY)):
        stage.folder.delete(name)


def _drop_unlogged(db: Statements, found: StagedRows, request: Request) -> None:
    """Bytes that a killed fetch has kept, whole or in part, and never logged. One that lives starts over."""
    stage, pattern = found.stage, pattern_for(request.values, found.table.encoding)
    logged = {path(each) for each in _whole_log(db, stage).received for path in (stage.object_path, stage.removed_path)}
    for name in (each for each in _objects(stage) if object_of(each) not in logged):
        with stage.folder.local(name) as file:
            is_tainted = mentions(file, pattern)
        if is_tainted:
            stage.folder.delete(name)


def _objects(stage: Stage) -> Iterator[str]:
    folder = f"{stage.unit.name}/objects"
    yield from (each.name for each in stage.folder.entries(folder))
    if isinstance(stage.folder, LocalFolder):
        yield from (f"{folder}/{each.name}" for each in (stage.folder.root / folder).glob(".*.part"))
