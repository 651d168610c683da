"""One export's folder. Each version has a subfolder that never changes, and current.json names the one to read."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import msgspec

from headwater import clock
from headwater.ledger.records.releases import Release
from headwater.stores.folders import Folder, LocalFolder
from headwater.stores.profile import Services

MANIFEST = "current.json"
LINK = "current"
"""Beside the manifest on a disk, for a tool that can only be given a path."""
_IN_A_VERSION = re.compile(r"(\d{8}T\d{6}-[0-9a-f]{8})/[^/]+")


@dataclass(frozen=True)
class File:
    path: str
    """From the export's folder."""
    rows: int
    bytes: int


@dataclass(frozen=True)
class Version:
    version: str
    fingerprint: str
    """Stands for the settings and the rows."""
    tables: dict[str, File]
    replaced: dict[str, datetime] = field(default_factory=dict)
    """The earlier versions that are still there, and since when each has been replaced."""
    last_erasure: str | None = None
    """No version in the folder has rows of this erasure, or of an earlier one."""


def version_for(release: Release) -> str:
    return f"{release.opened_at:%Y%m%dT%H%M%S}-{release.release_id[:8]}"


@dataclass(frozen=True)
class ExportFolder:
    files: Folder

    def current(self) -> Version | None:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(self.files.read(MANIFEST), type=Version)
        return None

    def is_whole(self, version: Version) -> bool:
        sizes = {each.name: each.size for each in self.files.entries(version.version)}
        return all(sizes.get(each.path) == each.bytes for each in version.tables.values())

    def serves(self, version: Version) -> bool:
        current = self.current()
        is_linked = not isinstance(self.files, LocalFolder) or self.files.target_of(LINK) == version.version
        return current is not None and current.version == version.version and is_linked

    def switch(self, version: Version, grace: timedelta, last_erasure: str | None) -> None:
        """What it replaces stays for the grace period, for readers who are half way through it.

        `last_erasure` is that of the new version, and so that of the folder if it has no other.
        """
        if self.serves(version):
            return
        before, now = self.current(), clock.now()
        earlier = before.replaced | {before.version: now} if before else {}
        kept = {name: since for name, since in earlier.items() if name != version.version and since + grace >= now}
        self._write_manifest(
            replace(version, replaced=kept, last_erasure=before.last_erasure if before else last_erasure)
        )
        if isinstance(self.files, LocalFolder):
            self.files.link(LINK, version.version)
        self.tidy()

    def tidy(self) -> None:
        """Deletes the versions that the manifest has let go of, or never had. Without one, a link may still be read."""
        if current := self.current():
            self._delete_all_but({current.version, *current.replaced})
        elif isinstance(self.files, LocalFolder):
            self._delete_all_but({self.files.target_of(LINK)})

    def drop_replaced(self) -> None:
        """Deletes the earlier versions at once, without waiting for `grace_hours`."""
        if current := self.current():
            self._write_manifest(replace(current, replaced={}))
        self.tidy()

    def is_empty(self) -> bool:
        return not any(self._versioned_files())

    def note_erasure(self, erasure_id: str | None) -> None:
        if current := self.current():
            self._write_manifest(replace(current, last_erasure=erasure_id))

    def _write_manifest(self, version: Version) -> None:
        self.files.write(MANIFEST, msgspec.json.format(msgspec.json.encode(version)))

    def remove(self) -> None:
        for name in (MANIFEST, LINK):
            self.files.delete(name)
        self._delete_all_but(set())

    def _delete_all_but(self, kept: set[str | None]) -> None:
        for name in [name for version, name in self._versioned_files() if version not in kept]:
            self.files.delete(name)

    def _versioned_files(self) -> Iterator[tuple[str, str]]:
        """Whatever else someone keeps here is left alone."""
        found = (_IN_A_VERSION.fullmatch(each.name) for each in self.files.entries())
        return ((each[1], each[0]) for each in found if each)


def open_export(services: Services, place: str) -> ExportFolder | None:
    """Opens an export by its name, like `exports/bi/`. None if the profile has no such folder, and in a branch."""
    folder, _, name = place.rstrip("/").partition("/")
    if services.branch or folder not in services.profile.folders:
        return None
    return ExportFolder(services.folder(f"{services.profile.folders[folder].rstrip('/')}/{name}"))
