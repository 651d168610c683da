"""Asks a unit's own `plan` what its next run would find."""

from headwater.errors import HeadwaterError
from headwater.ledger.ledger import Ledger
from headwater.project.loading import Project
from headwater.project.units import Unit
from headwater.releases.plans.staleness import Plan
from headwater.running.kinds import kind_of
from headwater.stores.profile import Services


def plan_of(ledger: Ledger, project: Project, services: Services, unit: Unit) -> Plan:
    """A store that one unit cannot read is a finding, and hides nothing about the other units."""
    try:
        return kind_of(unit).plan(ledger, project, services, unit)
    except HeadwaterError as error:
        return Plan(reason=None, damage=str(error))
