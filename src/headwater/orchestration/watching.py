"""Under `up`: starts a source when its folder changes, and renders again when the project does."""

import logging
from collections.abc import Hashable
from dataclasses import dataclass, field

from headwater.dbt.listings import write_listings
from headwater.errors import HeadwaterError
from headwater.orchestration.api import AirflowApi
from headwater.orchestration.environment import FILE_DROP, run_id_for
from headwater.orchestration.rendering import write_dags
from headwater.project.accepted import accepted_checksums
from headwater.project.loading import Project, load_project
from headwater.project.settings import SETTINGS_FILE
from headwater.project.units import IngestionUnit
from headwater.services.folders import Folder, LocalFolder
from headwater.services.profile import Services

log = logging.getLogger(__name__)


def _as_saved(folder: Folder, prefix: str) -> Hashable:
    return tuple((each.name, each.size, each.saved_at) for each in folder.entries(prefix))


@dataclass
class Watcher:
    project: Project
    services: Services
    api: AirflowApi
    _seen: dict[str, Hashable] = field(default_factory=dict)
    _handled: dict[str, Hashable] = field(default_factory=dict)

    def look(self) -> None:
        """Call every second or so. The first calls start each source once, for what came while `up` was down."""
        try:
            code = (self.project.root / SETTINGS_FILE).stat().st_mtime_ns
            if self._has_settled("project", (code, _as_saved(LocalFolder(self.project.root), "include"))):
                self._handled["project"] = self._seen["project"]
                self._reload()
            for unit in self.project.sources:
                if self._has_settled(unit.name, self._contents(unit)):
                    self._start(unit)
        except (HeadwaterError, OSError) as error:
            log.warning("%s", error)

    def _has_settled(self, name: str, state: Hashable) -> bool:
        """Changed, and the same on two looks running: a file that is still being copied must not be read."""
        before, self._seen[name] = self._seen.get(name), state
        return state == before and state != self._handled.get(name)

    def _contents(self, unit: IngestionUnit) -> Hashable:
        if unit.source.type not in ("files", "python") or not unit.source.reads_folder:
            return unit.code_hash
        folder = self.services.folder(self.services.profile.folders[unit.source.folder])
        subfolders = sorted({table.folder or "" for table in unit.source.tables.values()})
        return (
            unit.code_hash,
            accepted_checksums(self.project.root),
            *(_as_saved(folder, each) for each in subfolders),
        )

    def _start(self, unit: IngestionUnit) -> None:
        if unit.name not in self.api.dags():
            return  # a new source, which Airflow has yet to read
        # A queued run has not fetched yet, so it will see this change too.
        if not self.api.runs(unit.name, state=["queued"]):
            is_first_look = unit.name not in self._handled
            self.api.trigger(unit.name, None if is_first_look else run_id_for(FILE_DROP), force=False)
            log.info("Started %s.", unit.name)
        self._handled[unit.name] = self._seen[unit.name]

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
