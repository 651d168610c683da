"""A profile, made ready for use: its variables filled in, and a way to get its connections."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from string import Template
from typing import Any

from headwater.errors import UsageError
from headwater.project.loading import Project
from headwater.project.settings import SETTINGS_FILE, Google, Profile
from headwater.project.spec import S, Spec
from headwater.stores.branch import BranchStores
from headwater.stores.connections import Connections, EnvironmentConnections, needs_extra
from headwater.stores.folders import Folder, LocalFolder
from headwater.stores.meter import Meter

_FIRESTORE_VARIABLES = ("FIRESTORE_DATABASE", "FIRESTORE_CONTROL_COLLECTION", "FIRESTORE_CONTROL_DOCUMENT")


@dataclass(frozen=True)
class Services:
    root: Path
    profile: Profile
    connections: Connections
    profile_name: str
    branch: BranchStores | None = None
    """It is set in a branch, and in a preview."""
    meter: Meter = field(default_factory=Meter)

    @cached_property
    def stage(self) -> Folder:
        return self.branch.stage if self.branch else self.folder(self.profile.stage)

    def folder(self, location: str) -> Folder:
        if not location.startswith("gs://"):
            return LocalFolder(self.root / location)
        return bucket_folder(location, self.connections, self.profile.google)

    def google(self, emulator_variable: str) -> dict[str, Any]:
        return _client_arguments(self.connections, self.profile.google, emulator_variable)


def bucket_folder(location: str, connections: Connections, settings: Google | None) -> Folder:
    with needs_extra("gcp"):
        from headwater.stores.gcs import open_bucket_folder
    return open_bucket_folder(location, **_client_arguments(connections, settings, "STORAGE_EMULATOR_HOST"))


def _client_arguments(connections: Connections, settings: Google | None, emulator_variable: str) -> dict[str, Any]:
    """Returns the arguments for a Google client. One that is pointed at an emulator is given no credentials."""
    from google.auth.credentials import AnonymousCredentials

    assert settings is not None, "a profile that uses Google is refused without this section"
    if os.environ.get(emulator_variable):
        return {"project": settings.project, "credentials": AnonymousCredentials()}
    return {"project": settings.project, "credentials": connections.google_credentials(settings.connection)}


def variables_of(settings: Spec) -> list[str]:
    return sorted(Template(settings.model_dump_json()).get_identifiers())


def variables_in_use(project: Project, profile: str) -> dict[str, str]:
    """Returns the variables that say where things are, on which Airflow and its jobs must agree.

    None of them is a secret.
    """
    names = [*variables_of(project.profile(profile)), *_FIRESTORE_VARIABLES]
    return {name: os.environ[name] for name in names if os.environ.get(name)}


def services_for(project: Project, profile: str, connections: Connections | None = None) -> Services:
    filled = fill(project.profile(profile), f"the profile '{profile}' in {SETTINGS_FILE}")
    return Services(project.root, filled, connections or EnvironmentConnections(), profile)


def fill(settings: S, where: str) -> S:
    """Puts the environment's value in the place of each ${VARIABLE}."""
    if missing := [name for name in variables_of(settings) if not os.environ.get(name)]:
        raise UsageError(f"{where} needs these variables set: {', '.join(missing)}.")
    return settings.model_validate(_filled(settings.model_dump()))


def _filled(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _filled(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_filled(each) for each in value]
    return Template(value).safe_substitute(os.environ) if isinstance(value, str) else value
