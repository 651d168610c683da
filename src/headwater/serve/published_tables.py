"""The tables that a release of a serving unit publishes from."""

from headwater.project.loading import Project
from headwater.project.units import ServingUnit
from headwater.releases import ledger, planning, states
from headwater.releases.ledger import Release
from headwater.warehouse.engine import Statements
from headwater.warehouse.tables import TableState


def published_tables(db: Statements, project: Project, unit: ServingUnit, release: Release) -> dict[str, TableState]:
    """Returns the gold tables that the release has pinned, and its own marts."""
    gold = planning.input_states(db, project, unit, ledger.pins(db, release))
    return gold | states.of_release(db, release.unit, release.release)
