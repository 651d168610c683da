"""What a source's part of the stage notes of erasures. It lies beside the deliveries, and so is restored with them."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import msgspec

from headwater.errors import DataError, count, first_few
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.erasures import ErasedKeys
from headwater.project.units import IngestionUnit
from headwater.releases.personal import erasures
from headwater.releases.personal.erasures import FINISH
from headwater.stores.folders import Folder


@dataclass(frozen=True)
class Note:
    last_erasure: str | None = None
    is_restored: bool = False
    """The stage's list of actions has been found to lack an erasure, so a backup may have been copied over it."""
    is_being_cut: bool = False
    """An erasure has yet to cut its rows out. Until it has, a load could apply a row that one of them keeps out."""
    mentions: dict[str, str] = field(default_factory=dict)
    """By checksum, the path of each delivery that still has an erased value, and waits for a person."""
    later_keys: list[ErasedKeys] = field(default_factory=list)
    """The keys under which later deliveries have brought an erased value."""


def read(stage: Folder, unit: str) -> Note:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(stage.read(_path(unit)), type=Note)
    return Note()


def write(stage: Folder, unit: str, note: Note) -> None:
    stage.write(_path(unit), msgspec.json.format(msgspec.json.encode(note)))


def add_mentions(stage: Folder, unit: str, mentions: dict[str, str]) -> None:
    if mentions:
        note = read(stage, unit)
        write(stage, unit, replace(note, mentions=note.mentions | mentions))


def is_behind(ledger: Ledger, stage: Folder, unit: IngestionUnit) -> bool:
    """Returns whether its deliveries may have rows that have been erased."""
    if not any(erasures.is_of_source(each, unit) for each in ledger.erasures.every_one()):
        return False
    note = read(stage, unit.name)
    missed = erasures.missed_since(ledger.erasures.every_one(), note.last_erasure)
    return note.is_restored or any(erasures.is_of_source(each, unit) for each in missed)


def require_loadable(ledger: Ledger, stage: Folder, unit: IngestionUnit) -> None:
    if is_behind(ledger, stage, unit) and read(stage, unit.name).is_being_cut:
        raise DataError(f"{erasures.UNFINISHED}.")


def describe(ledger: Ledger, stage: Folder, unit: IngestionUnit) -> list[str]:
    """Returns why the source needs attention for an erasure, if it does."""
    if not any(erasures.is_of_source(each, unit) for each in ledger.erasures.every_one()):
        return []
    if any(erasures.is_of_source(each, unit) for each in ledger.erasures.not_purged()):
        return [erasures.UNFINISHED]
    if is_behind(ledger, stage, unit):
        return [f"the stage has missed an erasure, and may have its rows again. {FINISH}"]
    if paths := sorted(set(read(stage, unit.name).mentions.values())):
        deliveries = count(len(paths), "delivery", "deliveries")
        return [f"an erased value is still in the stage, in {deliveries}: {first_few(paths, 5)}. {FINISH}"]
    return []


def _path(unit: str) -> str:
    return f"{unit}/erased.json"
