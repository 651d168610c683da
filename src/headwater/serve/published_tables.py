"""The tables that a release of a serving unit publishes from."""

from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.project.loading import Project
from headwater.project.units import ServingUnit
from headwater.releases.plans import staleness
from headwater.tables.versions import TableState


def published_tables(ledger: Ledger, project: Project, unit: ServingUnit, release: Release) -> dict[str, TableState]:
    """Returns the gold tables that the release has pinned, and its own marts."""
    gold = staleness.input_states(ledger, project, unit, ledger.pins.of(release))
    return gold | ledger.tables.of_release(release.unit, release.release)
