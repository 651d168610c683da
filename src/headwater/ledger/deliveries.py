"""The entries of a source's log, and what became of each."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from headwater.privacy.messages import Message, stored
from headwater.privacy.redacting import without_quotes

Kind = Literal["delivered", "too_large", "vacated", "renamed", "part", "acknowledged", "lost"]
"""
delivered: a file, a dataset, or one table of a fetch.
too_large: a file that was refused unread.
vacated:   the file at this path went elsewhere, and took its rows along.
renamed:   the file at this path was delivered under another name, and brings nothing new.
part:      the file at this path came as a part of a dataset, whose delivery has its rows.
acknowledged: someone has accepted that the table's updates were rejected, up to the delivery `origin`.
lost:      its manifest is gone, and someone has given it up.
"""
Scope = Literal["all_rows", "some_rows", "difference"]
"""
all_rows:   it replaces the table, whatever the table's `apply` is.
some_rows:  a cursor or a backfill asked for them. They replace the rows with their keys.
difference: the rows that the stage did not have yet, and in `removed` those that the source no longer has.
"""
LOADED_KINDS = ("delivered", "too_large", "vacated")
Place = tuple[str, str]
"""A table, and a path."""


@dataclass(frozen=True)
class Delivery:
    """Numbers rise in the order that deliveries apply. It is 0 until it is in the log."""

    delivery: int
    table_name: str
    path: str
    checksum: str | None
    """Of the bytes in the stage that its rows are read from."""
    saved_at: datetime
    """When the file was saved, by the clock of whoever saved it. So this can be later than `received_at`."""
    received_at: datetime
    source_cursor: str | None = None
    kind: Kind = "delivered"
    size: int | None = None
    file_checksum: str | None = None
    """Of the file that lay at its path in the inbox."""
    origin: int | None = None
    """Of a renamed or an accepted one: the delivery that brought its bytes."""
    accepted_by: str | None = None
    completes: int | None = None
    """An earlier delivery at its path that ended in the middle of a row, with which this one goes on."""
    doubt: str | None = None
    """What spoke against it when it was fetched."""
    scope: Scope | None = None
    """What a fetch has asked for. Without it, the table's `apply` says what the delivery replaces."""
    removed: str | None = None
    """The checksum of the stage's list of the hashes of the rows that a difference removes."""
    row_count: int | None = None
    """How many rows the fetch had that a difference was made from."""

    @property
    def place(self) -> Place:
        return self.table_name, self.path

    @property
    def covers_withdrawn_file(self) -> bool:
        """Its rows are older than the file at its path. They followed that file to a new name after a rollback."""
        return self.kind == "delivered" and self.file_checksum not in (None, self.checksum)


@dataclass(frozen=True)
class Load:
    delivery: int
    valid_count: int = 0
    invalid_count: int = 0
    error: str | None = None
    """Why the delivery was refused whole."""
    is_doubted: bool = False
    """It could be read, and is refused only until someone accepts it."""
    time_offsets: str | None = None
    """A JSON object that says, for each column of times, whether they came with an offset and so are in UTC."""

    declared: str | None = None
    """How its table was declared when it was loaded, as JSON: see declarations.py."""
    truncated_at: str | None = None
    """A JSON list of the positions at which its change events say that a table of the source was emptied."""
    error_parts: str | None = None
    """The error as a message that can be masked."""

    @classmethod
    def refused(cls, delivery: Delivery, why: Message, **others: Any) -> "Load":
        message = f"{delivery.path}: " + why
        return cls(delivery.delivery, error=str(message), error_parts=message.encoded(), **others)

    @property
    def has_offset(self) -> dict[str, bool]:
        return dict(json.loads(self.time_offsets or "{}"))

    @property
    def message(self) -> Message:
        return stored(self.error or "", self.error_parts, without_quotes(self.error or "", ()))

    @property
    def refusal(self) -> Message:
        return ("doubted " if self.is_doubted else "refused ") + self.message


@dataclass(frozen=True)
class History:
    """A source's log, or the part of it that was asked for."""

    received: list[Delivery]
    loads: dict[int, Load]
    """As of the newest committed release."""
    withdrawn: frozenset[int]
    """The deliveries that a rollback or `headwater withdraw` took out of bronze. They stay in the stage."""

    @cached_property
    def deliveries(self) -> list[Delivery]:
        """Returns the deliveries that bronze is made of."""
        return [each for each in self.received if each.kind in LOADED_KINDS and each.delivery not in self.withdrawn]

    @cached_property
    def current(self) -> dict[Place, Delivery]:
        """Returns the newest delivery at each place."""
        return {each.place: each for each in self.deliveries}

    @cached_property
    def cut(self) -> frozenset[int]:
        """Returns the deliveries that have turned out to end in the middle of a row."""
        return frozenset(each.completes for each in self.deliveries if each.completes)

    def is_replaced(self, delivery: Delivery) -> bool:
        """Tells whether a later delivery came under its name, or under one that it was given since."""
        renamed = self._renames.get(delivery.delivery, [])
        return any(self.current.get(each.place, each).delivery > each.delivery for each in (delivery, *renamed))

    @cached_property
    def _renames(self) -> dict[int | None, list[Delivery]]:
        found: dict[int | None, list[Delivery]] = {}
        for entry in self.received:
            if entry.kind == "renamed":
                found.setdefault(entry.origin, []).append(entry)
        return found

    def load_of(self, delivery: Delivery) -> Load:
        return self.loads.get(delivery.delivery) or Load(delivery.delivery)


def as_runs(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """
    >>> as_runs({2, 3, 4, 7})
    [(2, 4), (7, 7)]
    """
    runs: list[tuple[int, int]] = []
    for number in sorted(numbers):
        first = runs.pop()[0] if runs and runs[-1][1] == number - 1 else number
        runs.append((first, number))
    return runs
