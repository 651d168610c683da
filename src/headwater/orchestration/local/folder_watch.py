"""Under `up`: starts a source when its folder changes, wakes a DAG that is unpaused, and renders after an edit."""

import logging
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field

from headwater.dbt.listings import write_listings
from headwater.errors import HeadwaterError
from headwater.ingest.files import cut_files
from headwater.orchestration.environment import CATCH_UP, FILE_DROP, run_id_for
from headwater.orchestration.local.api import AirflowApi, Record
from headwater.orchestration.rendering.dag_files import write_dags
from headwater.project.declarations.accepted import accepted_checksums
from headwater.project.loading import Project, load_project
from headwater.project.settings import SETTINGS_FILE
from headwater.project.units import IngestionUnit, is_source
from headwater.releases import form
from headwater.reports.inbox import folders_read
from headwater.reports.status import read_status
from headwater.stores.folders import Folder, LocalFolder
from headwater.stores.profile import Services

log = logging.getLogger(__name__)


def _as_saved(folder: Folder, prefix: str) -> Hashable:
    return tuple((each.name, each.size, each.saved_at) for each in folder.entries(prefix))


def _overdue_files(folder: Folder, prefix: str) -> Hashable:
    """Returns the files that looked cut short when they came, and that a run would now wait for no longer."""
    found = []
    for entry in (each for each in folder.entries(prefix) if cut_files.has_just_waited_enough(each)):
        with suppress(FileNotFoundError), folder.local(entry.name) as file:
            found += [entry.name] if cut_files.looks_cut(entry.name, file, lambda: True) else []
    return tuple(found)


def _will_catch_up(queued: Record) -> bool:
    """Returns whether a queued run will see all that has changed by now. A dry run or an operator's action may not."""
    fields = queued["conf"] or {}
    is_plain = fields.get("action") in (None, "run") and not form.is_dry_run(fields)
    return is_plain and queued["run_type"] != "backfill"


@dataclass
class Watcher:
    project: Project
    services: Services
    api: AirflowApi
    is_offline: bool = False
    _awake: set[str] = field(default_factory=set)
    _seen: dict[str, Hashable] = field(default_factory=dict)
    _handled: dict[str, Hashable] = field(default_factory=dict)

    def look(self) -> None:
        """Call it every second or so. The first calls start each source once, for what came while `up` was down."""
        try:
            code = (self.project.root / SETTINGS_FILE).stat().st_mtime_ns
            if self._has_settled("project", (code, _as_saved(LocalFolder(self.project.root), "include"))):
                self._handled["project"] = self._seen["project"]
                self._reload()
            for source, state in self._sources().items():
                if self._has_settled(source, state):
                    self._start(source)
            self._wake_unpaused()
        except (HeadwaterError, OSError) as error:
            log.warning("%s", error)

    def _has_settled(self, name: str, state: Hashable) -> bool:
        """Changed, and the same on two looks running: a file that is still being copied must not be read."""
        before, self._seen[name] = self._seen.get(name), state
        return state == before and state != self._handled.get(name)

    def _sources(self) -> dict[str, Hashable]:
        """Returns what each source is started for a change in. A broken one runs too, so that its DAG shows why."""
        broken = {name: tuple(problems) for name, problems in self.project.broken.items() if is_source(name)}
        return {**broken, **{unit.name: self._contents(unit) for unit in self.project.sources}}

    def _contents(self, unit: IngestionUnit) -> Hashable:
        if unit.source.type not in ("files", "python") or not unit.source.reads_folder:
            return unit.code_hash
        folder = self.services.folder(self.services.profile.folders[unit.source.folder])
        subfolders = sorted({table.folder or "" for table in unit.source.tables.values()})
        read = folders_read(self.project, unit)
        return (
            unit.code_hash,
            tuple(subfolders),
            frozenset(each.name.rpartition("/")[0] for each in folder.entries() if not each.name.startswith(read)),
            accepted_checksums(self.project.root),
            *(_as_saved(folder, each) for each in subfolders),
            *(_overdue_files(folder, each) for each in subfolders if not folder.times_every_write),
        )

    def _start(self, source: str) -> None:
        if source not in self.api.dags():
            return  # a new source, which Airflow has yet to read
        self._trigger(source, run_id_for(FILE_DROP) if source in self._handled else None)
        self._handled[source] = self._seen[source]

    def _wake_unpaused(self) -> None:
        """Airflow drops the events of a paused DAG, so one that is unpaused would wait for its sweep."""
        awake = {name for name, dag in self.api.dags().items() if not dag["is_paused"]}
        if unpaused := (awake - self._awake) & self.project.units.keys():
            for status in read_status(self.project, self.services, is_offline=self.is_offline):
                if status.unit in unpaused and status.has_work:
                    self._trigger(status.unit, run_id_for(FILE_DROP if is_source(status.unit) else CATCH_UP))
        self._awake = awake

    def _trigger(self, dag: str, run_id: str | None) -> None:
        if not any(map(_will_catch_up, self.api.runs(dag, state=["queued"]))):
            self.api.trigger(dag, run_id, force=False)
            log.info("Started %s.", dag)

    def _reload(self) -> None:
        self.project = load_project(self.project.root)
        listings, problems = write_listings(self.project, self.services.profile_name)
        for problem in self.project.problems + problems:
            log.warning("%s", problem)
        written, deleted = write_dags(self.project)
        for path in listings + written:
            log.info("Rendered %s.", path)
        for path in deleted:
            log.info("Deleted %s.", path)
