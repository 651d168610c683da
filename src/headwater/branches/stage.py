"""The stage of a branch. It reads the profile's stage, and writes to a folder of its own."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from headwater.stores.folders import Entry, Folder, LocalFolder


@dataclass(frozen=True)
class BranchStage:
    times_every_write: ClassVar[bool] = False
    of_profile: Folder
    own: LocalFolder

    def entries(self, prefix: str = "") -> list[Entry]:
        by_name = {each.name: each for folder in (self.of_profile, self.own) for each in folder.entries(prefix)}
        return [by_name[name] for name in sorted(by_name)]

    def read(self, name: str) -> bytes:
        return self._having(name).read(name)

    @contextmanager
    def local(self, name: str) -> Iterator[Path]:
        with self._having(name).local(name) as file:
            yield file

    def write(self, name: str, content: bytes | Path) -> None:
        self.own.write(name, content)

    def delete(self, name: str) -> None:
        self.own.delete(name)

    def being_written(self, names: Collection[str], quiet_seconds: float) -> set[str]:
        return set()

    def _having(self, name: str) -> Folder:
        return self.own if (self.own.root / name).exists() else self.of_profile
