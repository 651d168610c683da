"""To format 5: the marts were only in the analytics engine, and become tables of each publication's newest release."""

import logging
from dataclasses import dataclass, field, replace

from headwater.errors import HeadwaterError
from headwater.ledger.records.releases import Release
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.project.loading import Project
from headwater.project.settings import DuckDBFile
from headwater.project.units import ServingUnit
from headwater.releases import open_tables, ownership
from headwater.serve.analytics.copies import copy_gold
from headwater.serve.analytics.interface import Analytics
from headwater.serve.stores import open_analytics
from headwater.sql.types import Columns
from headwater.stores.profile import Services
from headwater.tables.versions import Target, store_arrow_anew

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _BuiltMarts:
    """What the task `build_marts` left in the ledger."""

    columns: dict[str, Columns] = field(default_factory=dict)
    are_noted: bool = False
    """Whether the analytics engine was told which release they are from. Formats 1 and 2 did not tell it."""


def take_in_marts(db: WarehouseTransaction, project: Project, services: Services) -> None:
    """A mart that cannot be taken in stays where it is. Its publication is then stale, and the next run builds it."""
    for unit in (each for each in project.units.values() if isinstance(each, ServingUnit)):
        db.ledger.owners.give_up(unit.tables)
        last = db.ledger.releases.newest(unit.name)
        if not last or last.code_hash != unit.code_hash or db.ledger.releases.uncommitted(unit.name):
            continue
        built = db.ledger.tasks.result_if_any(last, "build_marts", _BuiltMarts) or _BuiltMarts()
        if (
            unit.tables
            and built.columns.keys() >= set(unit.tables)
            and (analytics := _having(services, unit, last, built))
        ):
            _take_in(db, project, analytics, unit, last, built)


def _having(services: Services, unit: ServingUnit, last: Release, built: _BuiltMarts) -> Analytics | None:
    """Returns the analytics engine, if it has the marts of this release."""
    settings = services.profile.analytics
    if not settings or (isinstance(settings, DuckDBFile) and not (services.root / settings.path).exists()):
        return None
    try:
        analytics = open_analytics(services, unit.name, "upgrade")
        if built.are_noted:
            return analytics if set(map(analytics.versions().get, unit.tables)) == {last.release_id} else None
        for table in unit.tables:
            with analytics.read(table, built.columns[table]):
                pass
    except HeadwaterError as error:
        log.warning("The marts of %s could not be read, so its next run builds them: %s", unit.name, error)
        return None
    return analytics


def _take_in(
    db: WarehouseTransaction,
    project: Project,
    analytics: Analytics,
    unit: ServingUnit,
    last: Release,
    built: _BuiltMarts,
) -> None:
    marts = {}
    for table in unit.tables:
        target = Target(table, last.release, built.columns[table], project.key_of(table), "", None)
        with analytics.read(table, target.columns) as rows:
            marts[table] = store_arrow_anew(db.engine, target, rows)
        reads, code_hash = open_tables.how_built(project, unit, table)
        db.ledger.tables.record(unit.name, replace(marts[table], reads=reads, code_hash=code_hash))
    ownership.swap_views(db, project, last, marts)
    if not built.are_noted:
        analytics.promote({}, dict.fromkeys(marts, last.release_id))
        copy_gold(db, analytics, project, unit, last, in_full=False)
