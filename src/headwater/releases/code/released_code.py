"""The stage notes the newest code that each unit has released to a shared warehouse, and where it came from.

A warehouse that is restored has forgotten that code. It must still not be replaced from a checkout that is behind.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

import msgspec

from headwater.ledger.records.releases import Release
from headwater.stores.folders import Folder


@dataclass(frozen=True)
class _Note:
    code_hash: str
    code_origin: str | None
    committed_at: datetime


def note(stage: Folder, release: Release) -> None:
    assert release.committed_at is not None
    stage.write(
        _path(release), msgspec.json.encode(_Note(release.code_hash, release.code_origin, release.committed_at))
    )


def with_newest_code(stage: Folder, last: Release) -> Release:
    """Returns the unit's newest release, with the code of a later one if the warehouse has lost that."""
    with suppress(FileNotFoundError, msgspec.DecodeError):
        found = msgspec.json.decode(stage.read(_path(last)), type=_Note)
        if last.committed_at and found.committed_at > last.committed_at:
            return replace(last, code_hash=found.code_hash, code_origin=found.code_origin)
    return last


def _path(release: Release) -> str:
    return f"code/{release.unit}.json"
