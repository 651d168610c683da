"""Which deliveries a source's release is made of, and how far its log in the stage has come."""

from dataclasses import dataclass, field

import msgspec

from headwater.earlier_formats import earlier_stages
from headwater.ledger.deliveries import as_runs
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.ledger.schema import STAGE_FORMAT, require_format
from headwater.stores.folders import Folder

Spans = list[int | tuple[int, int]]
"""Numbers, alone or as the first and the last of a run."""


@dataclass(frozen=True)
class Extent:
    """The result of `fetch`: the deliveries through this number, but for the withdrawn."""

    through: int = 0
    withdrawn: Spans = field(default_factory=list)
    revision: int = 1
    """Rises whenever other deliveries are withdrawn."""

    @property
    def withdrawn_numbers(self) -> frozenset[int]:
        return as_numbers(self.withdrawn)

    def withdrawing(self, numbers: frozenset[int]) -> "Extent":
        if numbers == self.withdrawn_numbers:
            return Extent(self.through, self.withdrawn, self.revision)
        return Extent(self.through, list(as_runs(numbers)), self.revision + 1)


@dataclass(frozen=True, kw_only=True)
class LogHead(Extent):
    """The end of a source's log. Without it, a missing last manifest could not be told from none."""

    format: int
    loads_through: int = 0
    """The last delivery that has anything to load."""
    was_released: bool = False
    """If so, a warehouse without a release of the source has lost it, and its tables are not empty."""
    lacking: Spans = field(default_factory=list)
    """Deliveries that the warehouse had loaded when this stage was found not to have them."""


def as_numbers(spans: Spans) -> frozenset[int]:
    runs = ((each, each) if isinstance(each, int) else each for each in spans)
    return frozenset(number for first, last in runs for number in range(first, last + 1))


def of_release(ledger: Ledger, release: Release) -> Extent:
    return ledger.tasks.result(release, "fetch", Extent)


def as_released(ledger: Ledger, unit: str) -> Extent:
    fetched = ledger.releases.last_fetched(unit)
    return msgspec.json.decode(fetched, type=Extent) if fetched else Extent(revision=0)


def read_head(stage: Folder, unit: str) -> LogHead | None:
    """None if it is missing or damaged, or the stage is of an earlier format."""
    try:
        head = msgspec.json.decode(stage.read(head_path(unit)), type=LogHead)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    require_format("the stage", head.format, STAGE_FORMAT)
    return head


def without_head(stage: Folder, unit: str) -> Extent:
    """Returns what the stage says of a source whose log has no head yet."""
    withdrawn = earlier_stages.withdrawn_deliveries(stage, unit)
    return Extent(revision=0) if withdrawn is None else Extent(withdrawn=list(withdrawn))


def head_path(unit: str) -> str:
    return f"{unit}/log.json"


def withdrawn_now(released: Extent, head: Extent | None) -> Extent:
    """The stage hears of a withdrawal first, and is right unless it has been restored from an older copy."""
    return head if head and head.revision >= released.revision else released


@dataclass(frozen=True)
class Progress:
    """How a source's newest release compares with its log in the stage."""

    release: int
    released: Extent
    is_unsafe_to_read: bool
    """The warehouse has lost the source's rows, or has rows of it that have since been withdrawn."""
    has_more: bool
    lacking: frozenset[int]
    """The deliveries whose bytes the stage does not have."""

    @property
    def is_behind(self) -> bool:
        return self.is_unsafe_to_read or self.has_more


def progress(ledger: Ledger, stage: Folder, unit: str) -> Progress:
    last = ledger.releases.newest(unit)
    released, head = as_released(ledger, unit), read_head(stage, unit)
    if last:
        in_stage = head or without_head(stage, unit)
        is_unsafe = withdrawn_now(released, in_stage).withdrawn_numbers != released.withdrawn_numbers
    else:
        is_unsafe = head.was_released if head else bool(stage.entries(f"{unit}/manifests"))
    has_more = head is not None and head.loads_through > released.through
    lacking = as_numbers(head.lacking if head else [])
    return Progress(last.release if last else 0, released, is_unsafe, has_more, lacking)
