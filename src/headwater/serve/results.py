"""What the tasks of a serving DAG leave in the ledger, for the tasks and the runs after them."""

from dataclasses import dataclass, field

from headwater.project.columns import Columns
from headwater.releases import ledger
from headwater.releases.ledger import Release
from headwater.releases.lifecycle import Conclusion
from headwater.serve.store import Document
from headwater.warehouse.engine import Statements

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
    """Whether the snapshots that are served are read back, and repaired."""

    @property
    def served(self) -> dict[str, str]:
        """Each root's snapshot."""
        return dict((self.control or {}).get("snapshots", {}))


@dataclass(frozen=True)
class BuiltMarts:
    columns: dict[str, Columns] = field(default_factory=dict)
    """Of the marts, and of the gold tables that the unit reads."""
    row_counts: dict[str, int | None] = field(default_factory=dict)
    are_noted: bool = False
    """Whether the analytics engine knows which release its marts are from. Format 2 did not tell it."""


@dataclass(frozen=True)
class Prepared:
    """The result of `write_documents`: a publication that readers do not know yet."""

    publish_id: str
    snapshots: dict[str, str]
    """Every root's snapshot, once this is published."""
    changed: list[str]
    """The roots to switch, restore or remove."""
    held: list[str]
    notes: dict[str, Document] = field(default_factory=dict)
    """By held root, the fields that it shows on top of its snapshot."""
    waiting: list[str] = field(default_factory=list)
    """The held roots that have had no data yet, and were never published."""

    @property
    def held_back(self) -> list[str]:
        """Those whose hold is a trouble."""
        return [each for each in self.held if each not in self.waiting]


def baseline_of(db: Statements, release: Release) -> Baseline:
    return ledger.result(db, release, "plan", Baseline)


def marts_of(db: Statements, release: Release | None) -> BuiltMarts:
    """Empty after a rollback that left the marts as they were."""
    return (release and ledger.result_if_any(db, release, "build_marts", BuiltMarts)) or BuiltMarts()


def prepared_by(db: Statements, release: Release) -> Prepared:
    return ledger.result(db, release, "write_documents", Prepared)


def counts_of(db: Statements, release: Release) -> DocumentCounts:
    return ledger.result(db, release, "validate_serving", DocumentCounts)


def control_of(db: Statements, release: Release | None) -> Document | None:
    return ledger.result(db, release, "update_control_document", Conclusion).control if release else None
