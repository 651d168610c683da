"""Which unit's release readers see under each name, and what becomes of the names that leave the project."""

from collections.abc import Callable, Collection

from sqlglot import exp

from headwater.project.loading import Project
from headwater.releases import incidents, retention, states
from headwater.releases.ledger import Release
from headwater.warehouse.engine import Statements, Transaction, in_batches, insert_rows, placeholders
from headwater.warehouse.tables import TableState

VIEW_LAYERS = ("bronze", "quarantine", "silver", "gold", "marts")


def is_view(name: str) -> bool:
    """The other names are those of collections, control documents and exports."""
    return "." in name and name.partition(".")[0] in VIEW_LAYERS


def is_published(name: str) -> bool:
    """Returns whether a publication writes it. It then outlives its unit, until a person removes it."""
    return not is_view(name) or name.startswith("marts.")


def owners(db: Statements, names: Collection[str] | None = None) -> dict[str, str]:
    every = dict(db.recall("select name, unit from ledger.owners"))
    return every if names is None else {name: every[name] for name in names if name in every}


def owned_by(db: Statements, unit: str) -> set[str]:
    return {name for name, owner in owners(db).items() if owner == unit}


def take(db: Statements, unit: str, names: Collection[str]) -> None:
    give_up(db, names)
    insert_rows(db, "ledger.owners", [{"name": name, "unit": unit} for name in names])


def give_up(db: Statements, names: Collection[str]) -> None:
    for some in in_batches(names):
        db.lock("owners")
        db.execute(f"delete from ledger.owners where name in ({placeholders(some)})", *some)


def swap_views(db: Transaction, project: Project, release: Release, after: dict[str, TableState]) -> None:
    """A view follows its unit's newest committed release, so only a new stored table needs a new view."""
    before, owned = states.of_release(db, release.unit, release.release - 1), owned_by(db, release.unit)
    take(db, release.unit, after.keys() - owned)
    unit = exp.Literal.string(release.unit).sql()
    newest = f"(select max(release) from ledger.releases where unit = {unit} and committed_at is not null)"
    for name, state in after.items():
        if name not in owned or name not in before or before[name].stored_as != state.stored_as:
            db.create_view(name, state.select(newest))
    gone = set(filter(is_view, owned)) - after.keys()
    # A model that has moved to another DAG keeps its view, and so its grants, until that DAG releases it.
    moved = {name for name in gone if project.claims.get(name, release.unit) != release.unit}
    drop_views(db, [name for name in gone if name not in moved or not name.startswith(("silver.", "gold.", "marts."))])
    # The source that a table has moved to asks who had it, to see whether its deliveries have come along.
    take(db, release.unit, [name for name in gone if name.startswith("bronze.") and name in project.claims])


def unclaimed(db: Statements, project: Project) -> dict[str, list[str]]:
    """By their last owner, the names that readers can still see, and that the project no longer has."""
    found: dict[str, list[str]] = {}
    for name, unit in sorted(owners(db).items()):
        if name not in project.claims and unit not in project.broken:
            found.setdefault(unit, []).append(name)
    return found


def retire_departed(db: Transaction, project: Project, may_change: Callable[[str], bool]) -> list[str]:
    """Drops the views of the units that have left the project, and returns them. Their newest rows stay stored.

    A unit is left as it is unless this run `may_change` it: it may only be missing from a checkout that is behind.
    """
    if project.problems:  # a mistyped folder must not take a layer away from its readers
        return []
    dropped = []
    for unit, is_retired in sorted(db.rows("select unit, is_retired from ledger.units")):
        has_departed = unit not in project.units
        if (has_departed or is_retired) and not may_change(unit):
            continue
        if has_departed != is_retired:
            db.execute("update ledger.units set is_retired = ? where unit = ?", has_departed, unit)
            incidents.resolve_all(db, unit)
        if has_departed:
            db.lock(unit)
            views = sorted(name for name in owned_by(db, unit) if not is_published(name) and name not in project.claims)
            drop_views(db, views)
            dropped += views
            retention.prune(db, unit, project.settings.retention.model_copy(update={"releases": 1}))
    return dropped


def drop_views(db: Transaction, names: Collection[str]) -> None:
    give_up(db, names)
    for name in names:
        db.drop_view(name)
