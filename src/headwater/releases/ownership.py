"""Which unit's release readers see under each name, and what becomes of the names that leave the project."""

from collections.abc import Callable, Collection

from headwater.ledger import schema
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.project.loading import Project
from headwater.releases import retention
from headwater.tables import heads
from headwater.tables.versions import TableState

VIEW_LAYERS = ("bronze", "quarantine", "silver", "gold", "marts")


def is_view(name: str) -> bool:
    """The other names are those of collections, control documents and exports."""
    return "." in name and name.partition(".")[0] in VIEW_LAYERS


def is_published(name: str) -> bool:
    """Returns whether a publication writes it. It then outlives its unit, until a person removes it."""
    return not is_view(name) or name.startswith("marts.")


def swap_views(db: WarehouseTransaction, project: Project, release: Release, after: dict[str, TableState]) -> None:
    """A view follows its unit's newest committed release, so only a new stored table needs a new view."""
    before, owned = (
        db.ledger.tables.of_release(release.unit, release.release - 1),
        db.ledger.owners.names_of(release.unit),
    )
    shown_before = _shown(db.ledger, after.keys() - before.keys()) | before if db.is_apart else {}
    db.ledger.owners.take(release.unit, after.keys() - owned)
    for name, state in () if db.borrowed else after.items():  # a branch is read through its ledger, and has no views
        if name not in owned or name not in before or before[name].stored_as != state.stored_as:
            if shown := shown_before.get(name):
                db.engine.hand_over(name, shown.stored_as, state.stored_as)
            newest = schema.release_in_view(release.unit)
            if db.is_apart:
                newest = heads.release_in_view(db.engine, release.unit, state)
            db.engine.create_view(name, state.select(newest))
    gone = set(filter(is_view, owned)) - after.keys()
    # A model that has moved to another DAG keeps its view, and so its grants, until that DAG releases it.
    moved = {name for name in gone if project.claims.get(name, release.unit) != release.unit}
    drop_views(db, [name for name in gone if name not in moved or not name.startswith(("silver.", "gold.", "marts."))])
    # The source that a table has moved to asks who had it, to see whether its deliveries have come along.
    db.ledger.owners.take(
        release.unit, [name for name in gone if name.startswith("bronze.") and name in project.claims]
    )


def _shown(ledger: Ledger, names: Collection[str]) -> dict[str, TableState]:
    """Returns the tables that readers see under these names, of models that have moved."""
    found = (ledger.tables.last_shown(unit, name) for name, unit in ledger.owners.of(names).items())
    return {each.name: each for each in found if each}


def unclaimed(ledger: Ledger, project: Project) -> dict[str, list[str]]:
    """Returns, by their last owner, the names that readers can still see and that the project no longer has."""
    found: dict[str, list[str]] = {}
    for name, unit in sorted(ledger.owners.of().items()):
        if name not in project.claims and unit not in project.broken:
            found.setdefault(unit, []).append(name)
    return found


def retire_departed(db: WarehouseTransaction, project: Project, may_change: Callable[[str], bool]) -> list[str]:
    """Drops the views of the units that have left the project, and returns them. Their newest rows stay stored.

    A unit is left as it is unless this run `may_change` it: it may only be missing from a checkout that is behind.
    """
    if project.problems:  # a mistyped folder must not take a layer away from its readers
        return []
    dropped = []
    for unit, is_retired in db.ledger.units.retirements().items():
        has_departed = unit not in project.units
        if (has_departed or is_retired) and not may_change(unit):
            continue
        if has_departed != is_retired:
            db.ledger.units.set_retired(unit, has_departed)
            db.ledger.incidents.resolve_all(unit)
        if has_departed:
            db.ledger.lock(unit)
            views = sorted(
                name
                for name in db.ledger.owners.names_of(unit)
                if not is_published(name) and name not in project.claims
            )
            drop_views(db, views)
            dropped += views
            retention.prune(db, unit, project.settings.retention.model_copy(update={"releases": 1}))
    return dropped


def drop_views(db: WarehouseTransaction, names: Collection[str]) -> None:
    db.ledger.owners.give_up(names)
    for name in () if db.borrowed else names:
        db.engine.drop_view(name)
