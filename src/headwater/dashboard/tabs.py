"""The tabs that publications add to the dashboard with their setting `dashboard`."""

from typing import Any

from headwater.dashboard.operations import WAIT_SECONDS
from headwater.errors import describe
from headwater.extensions import Served, Tab
from headwater.privacy.marks import marks_of
from headwater.privacy.masks import Mask
from headwater.privacy.origins import ANY_COLUMN
from headwater.project.functions import import_function
from headwater.project.loading import Project
from headwater.project.units import ServingUnit
from headwater.running.ledger_access import open_ledger
from headwater.serve import origins
from headwater.serve.stores import documents_of, open_documents
from headwater.stores.profile import Services


def read_tabs(project: Project, services: Services) -> dict[str, Any]:
    """Returns each tab's script and content by its title, or why it could not be read."""
    found: dict[str, Any] = {}
    for unit in project.units.values():
        if isinstance(unit, ServingUnit) and (settings := unit.publication.dashboard):
            try:
                if tab := _read_tab(project, services, unit, settings.function):
                    found[settings.title] = vars(tab)
            except Exception as error:
                found[settings.title] = {"error": describe(error)}
    return {"by_title": found}


def _read_tab(project: Project, services: Services, unit: ServingUnit, function: str) -> Tab | None:
    """The function gets documents whole, so a publication that has any personal value gets no tab."""
    store = open_documents(services)
    if services.branch:
        with open_ledger(project, services, WAIT_SECONDS) as db:
            store = documents_of(services, db.ledger, unit.name)
    if not (control := store.get(unit.publication.control_path())):
        return None
    if not (marks := marks_of(project)).allow(ANY_COLUMN):  # otherwise the tab needs no warehouse
        with open_ledger(project, services, WAIT_SECONDS) as db:
            if Mask(marks, origins.as_served(db.ledger, unit.name, control)).hides_any:
                return None
    served = Served(unit.name, unit.publication.collection, control, store.get, store.collection)
    tab: Tab | None = import_function(project.root, function)(served)
    return tab
