"""The stage remembers every unit that each unit has ever read, so that an erasure finds all that may have its rows.

The ledger's pins would not do: they go when a release fails or is pruned, and when the warehouse is lost or restored.
"""

from contextlib import suppress
from pathlib import PurePosixPath

import msgspec

from headwater.stores.folders import Folder

_FOLDER = "past_inputs"


def note(stage: Folder, unit: str, inputs: set[str]) -> None:
    if inputs and not inputs <= (known := _read(stage, unit)):
        stage.write(f"{_FOLDER}/{unit}.json", msgspec.json.encode(sorted(known | inputs)))


def links(stage: Folder) -> list[tuple[str, str]]:
    """Returns each unit with each that it has read."""
    units = (PurePosixPath(each.name).stem for each in stage.entries(_FOLDER))
    return [(unit, read) for unit in units for read in _read(stage, unit)]


def _read(stage: Folder, unit: str) -> set[str]:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(stage.read(f"{_FOLDER}/{unit}.json"), type=set[str])
    return set()
