"""The tables that one release was built from, however far upstream, and the SQL that built each."""

from contextlib import suppress
from dataclasses import dataclass, field

from headwater.errors import ProjectError
from headwater.ledger.intent import Rollback
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.project.loading import Project
from headwater.project.models.model import Model, parse_model
from headwater.releases.code import kept_sql
from headwater.sql.query import Relation, nothing
from headwater.stores.profile import Services
from headwater.tables.versions import TableState


@dataclass(frozen=True)
class Builds:
    ledger: Ledger
    project: Project
    services: Services
    _sql: dict[str, dict[str, kept_sql.KeptModel]] = field(default_factory=dict)

    def model(self, release: Release, table: str) -> Model | None:
        """Returns the model as it was then. None for a source or dbt, or if its SQL was not kept."""
        if release.release_id not in self._sql:
            self._sql[release.release_id] = kept_sql.of_release(self.ledger, self.services.stage, release)
        if kept := self._sql[release.release_id].get(table):
            with suppress(ProjectError):
                return parse_model(kept.path, kept.text, kept.included).on(release.day)
        unit = self.project.units.get(release.unit)
        is_todays = (
            unit is not None and unit.code_hash == release.code_hash and not isinstance(release.intent, Rollback)
        )
        return next((each.on(release.day) for each in self.project.models if each.table == table and is_todays), None)

    def relation(self, release: Release, table: str) -> Relation:
        """A source that had never run reads as empty."""
        found = self.visible_to(release, table)
        return found[1].relation() if found else nothing(self.project.declared.get(table) or {"none": "text"})

    def visible_to(self, release: Release, table: str) -> tuple[Release, TableState] | None:
        """A release sees the tables that it has itself, and those that it has pinned."""
        for unit, number in {release.unit: release.release, **self.ledger.pins.of(release)}.items():
            if (state := self.ledger.tables.one(unit, number, table)) and (
                own := self.ledger.releases.kept(unit, number)
            ):
                return own, state
        return None
