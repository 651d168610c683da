"""The stage keeps each delivery as it came, so that bronze can be rebuilt from it."""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path, PurePosixPath

from headwater.errors import DataError
from headwater.ingest.deliveries import Delivery, Load
from headwater.project.units import Unit
from headwater.step import Step
from headwater.storage import Folder
from headwater.warehouse.ledger import Release
from headwater.warehouse.schema import require_format

FORMAT = 2


def checksum(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


@dataclass(frozen=True)
class Stage:
    folder: Folder
    unit: str

    def keep(self, file: Path) -> str:
        """Returns its checksum. Nothing else may be writing to the file."""
        found = checksum(file)
        self.folder.write(f"{self.unit}/objects/{found}", file)
        return found

    @contextmanager
    def content(self, delivery: Delivery) -> Iterator[Path]:
        name = f"{self.unit}/objects/{delivery.checksum}"
        with ExitStack() as stack:
            try:
                file = stack.enter_context(self.folder.local(name))
            except FileNotFoundError:
                file = None
            if file is None or checksum(file) != delivery.checksum:
                raise DataError(f"the stage's copy of {delivery.path} is missing or damaged. Restore {name}.")
            yield file

    def withdrawn(self) -> frozenset[int]:
        """The ledger's copy counts. This one is for a warehouse that is new."""
        try:
            return frozenset(json.loads(self.folder.read(f"{self.unit}/withdrawn.json")))
        except FileNotFoundError:
            return frozenset()

    def write_withdrawn(self, withdrawn: frozenset[int]) -> None:
        if withdrawn != self.withdrawn():
            self.folder.write(f"{self.unit}/withdrawn.json", json.dumps(sorted(withdrawn)).encode())

    def write_metrics(self, release: Release, metrics: Mapping[str, object]) -> None:
        name = f"{self.unit}/metrics/{release.opened_at:%Y%m%dT%H%M%S}_{release.release}.json"
        self.folder.write(name, json.dumps(metrics, indent=2, ensure_ascii=False).encode())

    def write_manifest(self, delivery: Delivery, load: Load | None = None) -> None:
        manifest = {"format": FORMAT, **asdict(delivery), "load": asdict(load) if load else None}
        text = json.dumps(manifest, indent=2, default=datetime.isoformat)
        self.folder.write(self._manifest(delivery), text.encode())

    def last_load(self, delivery: Delivery) -> Load | None:
        """What came of the delivery when it was last read. The manifest knows even if the warehouse is new."""
        load = json.loads(self.folder.read(self._manifest(delivery)))["load"]
        return Load(**load) if load else None

    def _manifest(self, delivery: Delivery) -> str:
        return f"{self.unit}/manifests/{delivery.delivery:08}.json"

    def deliveries_besides(self, known: Collection[int]) -> list[Delivery]:
        """Those that a killed fetch did not get to record, or all of them if the warehouse is new."""
        found = []
        for entry in self.folder.entries(f"{self.unit}/manifests"):
            if int(PurePosixPath(entry.name).stem) not in known:
                manifest = json.loads(self.folder.read(entry.name))
                require_format("the stage", manifest.pop("format"), FORMAT)
                del manifest["load"]
                times = {name: datetime.fromisoformat(manifest[name]) for name in ("saved_at", "received_at")}
                found.append(Delivery(**manifest | times))
        return found


def open_stage(step: Step[Unit]) -> Stage:
    return Stage(step.services.folder(step.services.profile.stage), step.unit.name)
