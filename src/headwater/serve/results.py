"""What the tasks of a serving DAG leave in the ledger, for the tasks and the runs after them."""

from dataclasses import dataclass, field, replace
from uuid import uuid4

from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.privacy.origins import Origin, Origins
from headwater.project.units import ServingUnit, unit_name
from headwater.releases.step import Conclusion
from headwater.serve.store import Document

DocumentCounts = dict[str, int]
"""The result of `validate_serving`: by subcollection, how many documents are served."""


@dataclass(frozen=True)
class Baseline:
    """The result of `plan`: what was served when the run began."""

    live_publish_id: str | None
    control: Document | None
    """The live control document or, for one that was deleted, the ledger's copy."""
    sequence: int
    is_control_behind: bool = False
    """The live one is missing, or older than the ledger's."""
    verifies: bool = False
    """Whether the documents that are served are read back, and repaired."""
    is_as_noted: bool = False
    """The control document is that of the release before, and is not stored a second time."""

    def new_publish_id(self, release: Release | None = None) -> str:
        """Given a release, it returns the same id in every try."""
        return f"{self.sequence + 1:06}-{(release.release_id if release else uuid4().hex)[:8]}"

    def to_store(self) -> "Baseline":
        return replace(self, control=None) if self.is_as_noted else self

    @property
    def served(self) -> dict[str, str]:
        """Returns each root's snapshot."""
        return dict((self.control or {}).get("snapshots", {}))


@dataclass(frozen=True)
class BuiltByDataform:
    tables: dict[str, str]
    """Where each mart's rows are, like project.dataset.table."""


@dataclass(frozen=True)
class RowLayout:
    """With a table's rows, it decides the documents of a publication that has `snapshots: false`."""

    collection: str
    table: str
    id: str
    as_of: str | None
    schema_version: int


@dataclass(frozen=True)
class RowsWritten:
    layout: RowLayout
    row_count: int
    changed_count: int
    foreign_count: int
    """The documents that others have put in the collection."""


@dataclass(frozen=True)
class Prepared:
    """The result of `write_documents`: a publication that readers do not know yet."""

    publish_id: str
    snapshots: dict[str, str]
    """Of the changed roots, but for those to remove."""
    changed: list[str]
    """The roots to switch, restore or remove."""
    held: list[str]
    notes: dict[str, Document] = field(default_factory=dict)
    """By held root, the fields that it shows on top of its snapshot."""
    waiting: list[str] = field(default_factory=list)
    """The held roots that have had no data yet, and were never published."""
    reasons: dict[str, str] = field(default_factory=dict)
    """By held root, what the publication's column `reason` says."""
    rows: RowsWritten | None = None
    """In the place of all those, with `snapshots: false`."""
    origins: str | None = None
    """Where the values of the documents came from: see origins.py."""
    held_origins: str | None = None
    """The same for the held roots, if those are served from earlier snapshots."""

    @property
    def has_changes(self) -> bool:
        return bool(self.rows.changed_count if self.rows else self.changed)

    def every_snapshot(self, baseline: Baseline) -> dict[str, str]:
        """Returns each root's snapshot, as it will be once this is published."""
        changed = set(self.changed)
        staying = {} if self.rows else {root: each for root, each in baseline.served.items() if root not in changed}
        return dict(sorted((staying | self.snapshots).items()))

    @property
    def held_back(self) -> list[str]:
        """Returns the roots whose hold needs attention."""
        return [each for each in self.held if each not in self.waiting]


def baseline_of(ledger: Ledger, release: Release) -> Baseline:
    """Returns the baseline of an open release."""
    stored = ledger.tasks.result(release, "plan", Baseline)
    return (
        replace(stored, control=control_of(ledger, ledger.releases.newest(release.unit)))
        if stored.is_as_noted
        else stored
    )


def gold_release(ledger: Ledger, unit: ServingUnit, release: Release) -> int | None:
    """Returns the gold release of its own domain, or of the only one that it reads."""
    pins = ledger.pins.of(release)
    only = next(iter(pins.values())) if len(pins) == 1 else None
    return pins.get(unit_name(unit.domain, "gold"), only)


def prepared_by(ledger: Ledger, release: Release) -> Prepared:
    """A publication with only exports has no task `write_documents`, and changes no document."""
    found = ledger.tasks.result_if_any(release, "write_documents", Prepared)
    return found or Prepared("", {}, [], [], origins=Origins(others=Origin()).encoded())


def counts_of(ledger: Ledger, release: Release) -> DocumentCounts:
    return ledger.tasks.result_if_any(release, "validate_serving", DocumentCounts) or {}


def control_of(ledger: Ledger, release: Release | None) -> Document | None:
    """A branch has no notes of a borrowed publication with personal values."""
    concluded = release and ledger.tasks.result_if_any(release, "update_control_document", Conclusion)
    return concluded.control if concluded else None
