"""The stage keeps each delivery as it came, so that bronze can be rebuilt from it."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from headwater.earlier_formats import earlier_stages
from headwater.errors import DataError
from headwater.ledger.deliveries import Delivery, Load
from headwater.ledger.records.releases import Release
from headwater.ledger.schema import STAGE_FORMAT, require_format
from headwater.project.spec import digest
from headwater.project.units import IngestionUnit
from headwater.releases.plans import extents
from headwater.releases.plans.extents import LogHead
from headwater.stores.folders import Folder
from headwater.stores.profile import Services

ERASED = ".erased"
"""Ends the name of what an erasure has left of an object."""
KEPT = ".kept-"
"""Is in the name of a copy of the rows that an earlier version read from an object."""


def checksum(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def object_of(name: str) -> str:
    """Returns the name of the object of which this is a copy, or else the name itself."""
    return name.removesuffix(ERASED).partition(KEPT)[0]


@dataclass(frozen=True)
class Manifest:
    format: int
    delivery: Delivery
    load: Load | None
    """What came of the delivery when it was last read. The stage knows even if the warehouse is new."""
    first_format: int
    """The format under which the delivery was logged."""


@dataclass(frozen=True)
class Stage:
    """One source's part of it."""

    folder: Folder
    location: str
    unit: IngestionUnit
    kept: frozenset[str] = frozenset()
    """The names of the copies that are read in place of a delivery's bytes: see kept_rows.py."""
    loads: Mapping[int, Load] = field(default_factory=dict)
    """By delivery, what came of those that were read before. They are read as they were declared then."""

    def keep(self, file: Path) -> str:
        """Returns its checksum. Nothing else may be writing to the file."""
        found = checksum(file)
        self._write_object(found, file)
        return found

    def keep_if_it_is(self, file: Path, expected: str | None) -> bool:
        """Keeps the file only if it has that checksum."""
        if (found := checksum(file)) != expected:
            return False
        self._write_object(found, file)
        return True

    def _write_object(self, found: str, file: Path) -> None:
        self.folder.write(f"{self.unit.name}/objects/{found}", file)

    def object_path(self, delivery: Delivery) -> str:
        return f"{self.unit.name}/objects/{delivery.checksum}"

    def removed_path(self, delivery: Delivery) -> str:
        return f"{self.unit.name}/objects/{delivery.removed}"

    def kept_path(self, delivery: Delivery) -> str:
        return f"{self.object_path(delivery)}{KEPT}{self.settings_for_cells(delivery.table_name)}"

    def settings_for_cells(self, name: str) -> str:
        """Returns a hash of the table, and of those of its settings that decide how a file is split into cells."""
        table = self.unit.source.tables[name]
        return digest(name, table.encoding, table.sheet, table.header, table.quoted)

    def has_bytes(self, delivery: Delivery) -> bool:
        for suffix in ("", ERASED):
            with suppress(FileNotFoundError), self.folder.local(self.object_path(delivery) + suffix):
                return True
        return False

    def content(self, delivery: Delivery) -> AbstractContextManager[Path]:
        return self._object(delivery, self.object_path(delivery), delivery.checksum)

    def removed_rows(self, delivery: Delivery) -> AbstractContextManager[Path]:
        """Gives a Parquet file with the hashes of the rows that a difference removes."""
        return self._object(delivery, self.removed_path(delivery), delivery.removed)

    @contextmanager
    def _object(self, delivery: Delivery, name: str, expected: str | None) -> Iterator[Path]:
        with ExitStack() as stack:
            try:
                file = stack.enter_context(self.folder.local(name))
            except FileNotFoundError:
                file = None
            if file is None or checksum(file) != expected:
                head = f"{self.location}/{extents.head_path(self.unit.name)}"
                raise DataError(
                    f"the stage's copy of {delivery.path} is missing or damaged. Restore {name}. To go on without its "
                    f'rows, add {delivery.delivery} to "withdrawn" in {head}.'
                )
            yield file

    def head(self) -> LogHead | None:
        return extents.read_head(self.folder, self.unit.name)

    def write_head(self, head: LogHead) -> None:
        self.folder.write(extents.head_path(self.unit.name), msgspec.json.encode(head))

    def write_metrics(self, release: Release, metrics: Mapping[str, object]) -> None:
        name = f"{self.unit.name}/metrics/{release.opened_at:%Y%m%dT%H%M%S}_{release.release}.json"
        self.folder.write(name, json.dumps(metrics, indent=2, ensure_ascii=False).encode())

    def write_manifest(self, delivery: Delivery, load: Load | None = None, first_format: int = STAGE_FORMAT) -> None:
        manifest = {"format": STAGE_FORMAT, **vars(delivery), "load": load}
        manifest |= {"first_format": first_format} if first_format < STAGE_FORMAT else {}
        self.folder.write(self.manifest_path(delivery.delivery), msgspec.json.format(msgspec.json.encode(manifest)))

    def manifest(self, number: int) -> Manifest | None:
        """None if it is missing or damaged."""
        with suppress(FileNotFoundError, msgspec.DecodeError):
            fields = msgspec.json.decode(self.folder.read(self.manifest_path(number)), type=dict[str, Any])
            found = msgspec.convert(fields.get("format"), int)
            require_format("the stage", found, STAGE_FORMAT)
            delivery = msgspec.convert(fields, Delivery)
            if found < 3:
                delivery = earlier_stages.typed(delivery, is_file=self.unit.source.type == "files")
            if delivery.delivery == number:
                load = msgspec.convert(fields.get("load"), Load | None)
                return Manifest(found, delivery, load, earlier_stages.first_format(fields))
        return None

    def last_listed(self) -> int:
        """Returns the highest number that a manifest has. Listing them takes as long as the log is."""
        stems = (PurePosixPath(each.name).stem for each in self.folder.entries(f"{self.unit.name}/manifests"))
        return max((int(stem) for stem in stems if stem.isdecimal()), default=0)

    def manifest_path(self, number: int) -> str:
        return f"{self.unit.name}/manifests/{number:08}.json"


def open_stage(services: Services, unit: IngestionUnit) -> Stage:
    return Stage(services.stage, services.profile.stage, unit)
