"""Two profiles may share all of their state, or none of it."""

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

from headwater.errors import Problem
from headwater.project.settings import (
    BigQueryDatasets,
    DatabaseServer,
    FirestoreDatabase,
    LedgerDatabase,
    Profile,
    Settings,
    TrinoWarehouse,
)
from headwater.project.spec import Origin

_ROLES = ("warehouse", "ledger", "stage", "analytics", "documents")
_NONE = "none"
"""The place of an optional role that a profile leaves out."""


def sharing_problems(root: Path, settings: Settings, origin: Origin) -> Iterator[Problem]:
    places = {name: _places(root, profile) for name, profile in settings.profiles.items()}
    for first, second in combinations(places, 2):
        known = [role for role in _ROLES if places[first][role] and places[second][role]]
        shared = [role for role in known if places[first][role] == places[second][role] != _NONE]
        if shared and (own := [role for role in known if places[first][role] != places[second][role]]):
            yield origin.problem(
                ("profiles", second, shared[0]),
                f"the profiles '{first}' and '{second}' have the same {shared[0]}, but not the same {own[0]}, "
                f"so each would undo the other's work. Give '{second}' its own {shared[0]}.",
            )


def _places(root: Path, profile: Profile) -> dict[str, str | None]:
    """None where only the environment can tell."""
    found: dict[str, str | None] = {}
    for role in _ROLES:
        match setting := getattr(profile, role):
            case None:
                place = _NONE
            case DatabaseServer() | LedgerDatabase():
                place = f"connection {setting.connection}"
            case TrinoWarehouse():
                place = f"connection {setting.connection} {setting.catalog} {setting.schema_prefix}"
            case BigQueryDatasets():
                place = f"bigquery {profile.google and profile.google.project} {setting.dataset_prefix}"
            case FirestoreDatabase():
                place = "${FIRESTORE_DATABASE}"
            case str() if setting.startswith("gs://"):
                place = setting.rstrip("/")
            case _:
                place = str((root / getattr(setting, "path", setting)).resolve())
        found[role] = None if "${" in place else place
    return found
