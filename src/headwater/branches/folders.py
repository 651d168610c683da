"""A branch's folder, and the record in it that says what the branch rests on."""

import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from uuid import uuid4

import msgspec

from headwater.branches.base import Base
from headwater.engines.duckdb.lock import QueueLock
from headwater.engines.interface import LOCK_WAIT_SECONDS
from headwater.errors import DataError, UsageError
from headwater.files import write_whole
from headwater.ledger.schema import FORMAT, require_format

BRANCHES_FOLDER = "data/branches"
_RECORD = "branch.json"
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")


@dataclass(frozen=True)
class Record:
    format: int = FORMAT
    """This is the format of its ledger. A branch in an earlier one is built again."""
    id: str = field(default_factory=lambda: uuid4().hex[:6])
    """It keeps apart the schemas of two developers' branches that have the same name."""
    may_copy_personal: bool = False
    personal_columns: frozenset[str] = frozenset()
    """These were known to be personal while it was built. It may have the values of any other column."""
    base: Base | None = None
    """None while the branch is empty or half made. It can then only be started anew."""
    ran_at: datetime | None = None
    own_tables: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class BranchFolder:
    name: str
    path: Path

    @classmethod
    def named(cls, root: Path, profile: str, name: str) -> "BranchFolder":
        if not _NAME.fullmatch(name):
            raise UsageError(
                f"'{name}' cannot name a branch. Use up to 40 small letters, digits, - and _, like new-cohorts."
            )
        return cls(name, root / BRANCHES_FOLDER / profile / name)

    @property
    def profile(self) -> str:
        return self.path.parent.name

    @property
    def database(self) -> Path:
        """Returns the DuckDB file with its ledger. Unless the warehouse is distributed, that has its tables too."""
        return self.path / "_branch.duckdb"

    @property
    def documents(self) -> Path:
        return self.path / "documents.sqlite"

    @property
    def stage(self) -> Path:
        return self.path / "stage"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Commands in one branch take turns."""
        with QueueLock(self.path, LOCK_WAIT_SECONDS).held():
            yield

    def read(self) -> Record | None:
        try:
            record = msgspec.json.decode((self.path / _RECORD).read_bytes(), type=Record)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError as error:
            raise DataError(
                f"{self.path / _RECORD} is damaged ({error}). Delete its folder, and run it again."
            ) from None
        require_format(f"the branch {self.name}", record.format, FORMAT)
        return record

    def write(self, record: Record) -> None:
        write_whole(self.path / _RECORD, msgspec.json.encode(record))

    def clear_stage(self, keeping: Collection[str]) -> None:
        """Deletes what the branch has written to its stage, except for the folders of these units."""
        for each in list(self.stage.glob("*")):
            if each.name not in keeping:
                _delete(each)

    def clear_all_but_stage(self) -> None:
        for each in list(self.path.iterdir()):
            if each.name not in (_RECORD, self.stage.name):
                _delete(each)


def every_branch(root: Path) -> list[BranchFolder]:
    """Returns the branches of all profiles in this checkout."""
    records = sorted((root / BRANCHES_FOLDER).glob(f"*/*/{_RECORD}"))
    return [BranchFolder(each.parent.name, each.parent) for each in records]


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
