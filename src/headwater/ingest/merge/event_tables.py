"""Keeps track of which tables of a database a stream's files have had, so that those of two are never mixed."""

from dataclasses import dataclass, field

from headwater.errors import AmbiguityError
from headwater.project.declarations.bronze_tables import SourceTable


@dataclass(frozen=True)
class EventTables:
    taken: frozenset[str] = field(default_factory=frozenset)
    passed_over: frozenset[str] = field(default_factory=frozenset)
    """The tables that `changes_of` does not name."""

    def __or__(self, other: "EventTables") -> "EventTables":
        return EventTables(self.taken | other.taken, self.passed_over | other.passed_over)

    def objection_to(self, new: "EventTables", table: SourceTable) -> AmbiguityError | None:
        """Returns why a delivery with those tables cannot follow the deliveries that had these."""
        if table.changes_of or not self.taken or new.taken <= self.taken:
            return None
        found = (
            f"it has the changes of {min(new.taken - self.taken)}, and earlier files had those of {min(self.taken)}."
        )
        return AmbiguityError(found, "changes_of to the table to load")
