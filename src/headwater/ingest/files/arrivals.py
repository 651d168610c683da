"""Tells a new file in the inbox from one that is known, was only moved, or was withdrawn by a rollback."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Literal

from headwater import clock
from headwater.ingest.files.datasets import dates_in
from headwater.ingest.files.inbox import InboxFile, Listing
from headwater.ingest.formats.partitions import partition_values
from headwater.ingest.values.headers import column_for
from headwater.ledger.deliveries import Delivery, History, Place
from headwater.ledger.records.delivery_log import DeliveryLog
from headwater.project.declarations.sources import Source

_DAY_OR_NUMBER = re.compile(
    r"\d+|(?<![a-z])(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?|jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?"
    r"|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)(?![a-z])"
)


@dataclass(frozen=True)
class Arrival:
    file: InboxFile
    verdict: Literal["known", "new", "withdrawn", "restored"]
    entries: tuple[Delivery, ...] = ()
    """For the log. If the file is new, the last one is its own."""
    restores: int | None = None
    """The withdrawn delivery that comes back in its old place."""
    follows: Delivery | None = None
    """Of a new file: what was last delivered under its name."""
    parts: tuple["Arrival", ...] = ()
    """The parts of a dataset that needed a look. A new dataset's own entry comes first in `entries`."""


def history_for(log: DeliveryLog, source: Source, listing: Listing) -> History:
    """Returns as much of the log as it takes to judge the unsettled files."""
    places = [each.place for each in listing.unsettled]
    newest = log.newest_at(places)
    known = {(each.place, each.file_checksum) for each in newest.received}
    changed = [each for each in listing.unsettled if each.checksum and (each.place, each.checksum) not in known]
    contents = [(each.place[0], each.checksum or "") for each in changed]
    near = log.around_contents(places, contents) if contents else newest

    def has_rows_elsewhere(entry: Delivery) -> bool:
        """Then only the whole log tells which delivery's rows stand for its file, and under which name."""
        if not _replaces_file(source, entry.place):
            return False
        load = near.loads.get(entry.delivery)
        brought_none = entry.kind == "renamed" or (load is not None and not load.valid_count)
        return brought_none or bool(log.withdrawn)

    return log.history() if any(map(has_rows_elsewhere, near.received)) else near


class Judge:
    def __init__(self, source: Source, listing: Listing, history: History, *, is_bucket: bool) -> None:
        self._source, self._history, self._is_bucket = source, history, is_bucket
        self._present = listing.present
        self._by_number = {each.delivery: each for each in history.received}
        self._with_rows = {each.place: each for each in history.deliveries if self._decides_rows(each)}
        self._checksums = {each.place: each.checksum for each in listing.unsettled}
        self._undone_moves = [
            (move, arrival)
            for move, arrival in pairwise(history.received)
            if move.kind == "vacated" and move.delivery in history.withdrawn
        ]
        entries = self._entries_in_force()
        self._last_seen = {each.place: each for each in entries}
        self._was_copied = not listing.notes and any(map(self._has_new_time, listing.unsettled))
        self._alike: defaultdict[tuple[str, str | None, str], list[Delivery]] = defaultdict(list)
        for entry in entries:
            if entry.file_checksum:
                self._alike[self._identity(entry.place, entry.file_checksum)].append(entry)

    def judge(self, file: InboxFile, *, restores: bool = False) -> Arrival:
        """With `restores`, a withdrawn file comes back."""
        seen = self._last_seen.get(file.place)
        if file.is_too_large:
            return self._too_large(file, seen)
        if seen is None or seen.kind == "vacated":
            origin = self._origin_of(file)
            return self._renamed(file, origin, restores=restores) if origin else self._new(file, file.place)
        if seen.file_checksum != file.checksum:
            return self._in_place_of(seen, file, restores=restores)
        if not self._is_withdrawn(seen):
            return Arrival(file, "known")
        if not restores:
            return Arrival(file, "withdrawn")
        if seen.checksum == file.checksum:
            return Arrival(file, "restored", restores=seen.delivery)
        return self._new(file, file.place)

    def _too_large(self, file: InboxFile, seen: Delivery | None) -> Arrival:
        if seen and seen.kind == "too_large" and seen.size == file.entry.size:
            return Arrival(file, "known")
        return Arrival(file, "new", (replace(entry_for(file), kind="too_large"),))

    def _in_place_of(self, seen: Delivery, file: InboxFile, *, restores: bool) -> Arrival:
        """It is a correction, unless it is an older file that took this name, as when exports are rotated."""
        if origin := self._origin_of(file):
            return self._renamed(file, origin, restores=restores)
        # Its table has come to replace by file since it was renamed, so its rows still have the earlier name.
        first_name = self._by_number.get(_rows_of(seen), seen).place
        return replace(self._new(file, first_name), follows=seen)

    def _renamed(self, file: InboxFile, origin: Delivery, *, restores: bool) -> Arrival:
        left = origin.place if self._last_seen[origin.place] is origin else file.place
        renamed = replace(entry_for(file), kind="renamed", checksum=None, origin=_rows_of(origin))
        is_withdrawn = self._is_withdrawn(origin)
        if not is_withdrawn and not self._replaces_file(file.place):
            # Tidying a file away must not apply it again, over the corrections that came after it.
            return Arrival(file, "known", (renamed,))
        if restores or not is_withdrawn:
            return self._moved(file, left, origin)
        if older := self._rows_left_at(left):
            return Arrival(file, "withdrawn", (*_vacating(file, older), _again(file, older[0])))
        return Arrival(file, "withdrawn", (renamed,))

    def _new(self, file: InboxFile, earlier_place: Place) -> Arrival:
        """Where a file replaces its own rows, they follow it, so that a correction at the new place replaces them."""
        return Arrival(file, "new", (*_vacating(file, self._rows_left_at(earlier_place)), entry_for(file)))

    def _moved(self, file: InboxFile, earlier_place: Place, origin: Delivery) -> Arrival:
        """Its bytes are loaded again under the new name, and must give the rows that they gave."""
        brought = self._by_number.get(_rows_of(origin), origin)
        standing = self._rows_left_at(earlier_place if brought is origin else brought.place)
        # If this file was refused, the rows are those of the one that it was to correct.
        earlier = [] if self._decides_rows(brought) else [_again(file, each) for each in standing[:1]]
        return Arrival(file, "new", (*_vacating(file, standing), *earlier, _again(file, brought, file.checksum)))

    def _origin_of(self, file: InboxFile) -> Delivery | None:
        """Returns the entry for this same file, under a name that it no longer has."""
        alike = self._alike[self._identity(file.place, file.checksum)]
        origin = next((each for each in reversed(alike) if self._has_moved(each, file)), None)
        if origin and self._replaces_file(file.place):
            alike.remove(origin)  # its rows can follow only one file
        return origin

    def _has_moved(self, entry: Delivery, file: InboxFile) -> bool:
        """A new file may say what an old one said, so the same bytes are not always enough."""
        # For a file that was dated in the future, a log from before version 0.4 has the time of its receipt.
        has_same_time = entry.saved_at in (_saved_at(file), min(_saved_at(file), entry.received_at))
        if entry.place not in self._present and self._last_seen[entry.place] is entry:
            if self._folder_values(entry.place) != self._folder_values(file.place):  # so it has other rows
                return has_same_time and self._replaces_file(file.place)
            if has_same_time:
                return True
            if self._replaces_file(file.place):
                days = dates_in(entry.path), dates_in(file.place[1])
                is_of_another_day = all(days) and _is_of_another_day(*map(" ".join, days))
                return self._is_bucket or self._was_copied or not is_of_another_day
            has_same_name = PurePosixPath(entry.path).name == PurePosixPath(file.place[1]).name
            has_lost_time = self._is_bucket or self._was_copied  # a bucket gives a renamed file a new time
            return (has_same_name or has_lost_time) and not _is_of_another_day(entry.path, file.place[1])
        if self._checksum_at(entry.place) == entry.file_checksum:
            return False
        # Another file has taken its name. If that replaced its rows, only a withdrawal keeps them from coming back.
        return has_same_time and (not self._replaces_file(file.place) or self._is_withdrawn(entry))

    def _has_new_time(self, file: InboxFile) -> bool:
        seen = self._last_seen.get(file.place)
        if seen is None or seen.file_checksum != file.checksum:
            return False
        return _saved_at(file) > max(seen.saved_at, seen.received_at)

    def _checksum_at(self, place: Place) -> str | None:
        return self._checksums.get(place, self._last_seen[place].file_checksum) if place in self._present else None

    def _rows_left_at(self, place: Place) -> list[Delivery]:
        """Returns the deliveries whose rows stand under a name that has gone: this, or one that a rollback brought
        back.
        """
        if not self._replaces_file(place):
            return []
        standing = [(self._with_rows.get(name), until) for name, until in self._names_of(place).items()]
        return [
            each
            for each, until in standing
            if each
            and each.place not in self._present
            and (until is None or each.delivery < until)
            and self._may_have_rows(each)
        ]

    def _decides_rows(self, delivery: Delivery) -> bool:
        """A delivery that was refused, or has nothing but rejects, leaves the earlier rows."""
        load = self._history.load_of(delivery)
        return delivery.kind != "too_large" and not load.error and not (load.invalid_count and not load.valid_count)

    def _may_have_rows(self, delivery: Delivery) -> bool:
        load = self._history.loads.get(delivery.delivery)
        return delivery.kind == "delivered" and (load is None or load.valid_count > 0)

    def _names_of(self, place: Place) -> dict[Place, int | None]:
        """This one and, through each move that was rolled back, the one before, with the number of that move."""
        names: dict[Place, int | None] = {place: None}
        for move, arrival in reversed(self._undone_moves):
            if arrival.place in names:
                names.setdefault(move.place, move.delivery)
        return names

    def _entries_in_force(self) -> list[Delivery]:
        """A withdrawn file has been seen, and does not come back by itself. A withdrawn move is to be made again."""
        history = self._history
        undone = {each.delivery for pair in self._undone_moves for each in pair}
        undone.update(
            each.delivery
            for each in history.received
            if each.kind == "renamed" and each.delivery in history.withdrawn and self._replaces_file(each.place)
        )
        return [each for each in history.received if each.delivery not in undone]

    def _is_withdrawn(self, entry: Delivery) -> bool:
        return entry.covers_withdrawn_file or _rows_of(entry) in self._history.withdrawn

    def _replaces_file(self, place: Place) -> bool:
        return _replaces_file(self._source, place)

    def _identity(self, place: Place, checksum: str | None) -> tuple[str, str | None, str]:
        """Returns what decides a file's rows: its bytes, its format and, where a column defaults to it, its name."""
        path, table = PurePosixPath(place[1]), self._source.tables.get(place[0])
        is_named = table is not None and any(column.default for column in table.columns.values())
        return place[0], checksum, path.name if is_named else path.suffix

    def _folder_values(self, place: Place) -> dict[str, str | None]:
        table = self._source.tables.get(place[0])
        return {name: value for name, value in partition_values(place[1]).items() if table and column_for(table, name)}


def _is_of_another_day(earlier: str, later: str) -> bool:
    """Returns whether the two paths name different days, or different runs. A copy to an archive may add a date.

    >>> _is_of_another_day("2026-03-02/stock.csv", "2026-03-04/stock.csv")
    True
    >>> _is_of_another_day("2026-03-02/stock.csv", "archive/2026-03-31/2026-03-02/stock.csv")
    False
    """
    before, after = (" ".join(_DAY_OR_NUMBER.findall(each.casefold())) for each in (earlier, later))
    return bool(before and after) and f" {before} " not in f" {after} " and f" {after} " not in f" {before} "


def _replaces_file(source: Source, place: Place) -> bool:
    table = source.tables.get(place[0])
    return table is not None and table.apply == "replace_file"


def _again(file: InboxFile, earlier: Delivery, checksum: str | None = None) -> Delivery:
    """Returns an earlier delivery's bytes under this file's name, to be read as they were."""
    return replace(entry_for(file), checksum=checksum or earlier.checksum, accepted_by=earlier.accepted_by)


def _rows_of(entry: Delivery) -> int:
    """Returns the number of the delivery that brought the file."""
    return entry.origin if entry.kind == "renamed" and entry.origin else entry.delivery


def _saved_at(file: InboxFile) -> datetime:
    return file.entry.saved_at.replace(tzinfo=None)


def entry_for(file: InboxFile) -> Delivery:
    saved_at, now = _saved_at(file), clock.now()
    return Delivery(0, *file.place, file.checksum, saved_at, now, size=file.entry.size, file_checksum=file.checksum)


def _vacating(file: InboxFile, deliveries: list[Delivery]) -> list[Delivery]:
    empty = replace(entry_for(file), kind="vacated", checksum=None, file_checksum=None, size=None)
    return [replace(empty, path=each.path) for each in deliveries]
