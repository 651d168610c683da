"""Reads what earlier formats left in a stage. A stage is kept for good, so its manifests are never converted."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from headwater.errors import DataError
from headwater.ledger.deliveries import Delivery
from headwater.ledger.ledger import Ledger
from headwater.project.loading import Project
from headwater.stores.folders import Folder

FORMAT_2_RUN = "format 2"
"""This stands for the id of the run that placed a hold, which a stage of that format did not keep."""


def typed(delivery: Delivery, *, is_file: bool) -> Delivery:
    """Those formats wrote a file's kind into its checksum or its cursor."""
    if not is_file:
        return delivery
    checksum, cursor = delivery.checksum or "", delivery.source_cursor or ""
    plain = replace(delivery, source_cursor=None)
    if checksum == "moved":
        return replace(plain, kind="vacated", checksum=None)
    if checksum.startswith("too-large:"):
        return replace(plain, kind="too_large", checksum=None, size=int(checksum.partition(":")[2]))
    return replace(plain, file_checksum=cursor.removeprefix("covers:") if cursor.startswith("covers:") else checksum)


def first_format(manifest: Mapping[str, Any]) -> int:
    """Returns the format under which a manifest's delivery was logged. Format 3 noted that with a flag."""
    return int(manifest.get("first_format") or (2 if manifest.get("is_from_0_2") else manifest["format"]))


def last_loaded(stage: Folder, unit: str) -> int:
    """Those formats did not note where the log ends, but the last run's metrics name what it read."""
    for entry in stage.entries(f"{unit}/metrics")[-1:]:
        with suppress(ValueError, KeyError):
            return int(max(each["delivery"] for each in json.loads(stage.read(entry.name))["deliveries"]))
    return 0


def held_units(stage: Folder) -> list[str]:
    """Format 2 had a file in `holds/` for each unit that was rolled back."""
    files = [each.name for each in stage.entries("holds")]
    return [name.removeprefix("holds/") for name in files if stage.read(name) == b"rollback"]


def names_held(ledger: Ledger, project: Project, unit: str) -> list[str]:
    """Format 2 held a unit by its name. Its tables may have moved since."""
    declared = project.units[unit].owns if unit in project.units else ()
    return sorted({unit, *declared, *ledger.owners.names_of(unit)})


def withdrawn_deliveries(stage: Folder, unit: str) -> list[int] | None:
    """Format 2 listed them in a file of their own. Returns None if the source has no such file."""
    try:
        return msgspec.json.decode(stage.read(f"{unit}/withdrawn.json"), type=list[int])
    except FileNotFoundError:
        return None
    except msgspec.DecodeError:
        raise DataError(f"the stage's {unit}/withdrawn.json is damaged. Restore it.") from None
