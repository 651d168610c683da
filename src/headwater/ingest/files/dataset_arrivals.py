"""Turns the arrivals of a dataset's parts into one of the dataset.

The log notes each part as it does any file. So a part that is only moved, or that is left when others have gone, is no
news. The dataset is delivered, with all its parts, when one of them is new.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import PurePosixPath

from headwater.errors import first_few
from headwater.ingest.files import cut_files, datasets
from headwater.ingest.files.arrivals import Arrival, entry_for
from headwater.ingest.files.inbox import InboxFile, Listing, path_of
from headwater.ledger.deliveries import Delivery
from headwater.ledger.records.delivery_log import DeliveryLog
from headwater.project.declarations.bronze_tables import SourceTable
from headwater.project.declarations.sources import Source
from headwater.stores.folders import Entry, Folder

_LONGEST_PAUSE = timedelta(hours=1)
"""Between two parts of one export."""


def with_datasets(
    log: DeliveryLog, source: Source, inbox: Folder, listing: Listing, arrivals: list[Arrival], until: datetime | None
) -> list[Arrival]:
    """Returns the arrivals with each dataset in place of its parts, oldest first. A backfill ends at `until`."""
    by_place = {each.file.place: each for each in arrivals}
    found = []
    for file in listing.datasets:
        places = ((file.place[0], path_of(each)) for each in file.parts)
        parts = tuple(by_place.pop(place) for place in places if place in by_place)
        is_settled = not parts and (note := listing.notes.get(file.place)) and note.stamp == file.entry.stamp
        if not is_settled and (until is None or file.entry.saved_at < until):
            found.append(_Dataset(log, source.tables[file.place[0]], inbox, listing, file, parts).arrival())
    return sorted([*by_place.values(), *found], key=lambda each: (each.file.entry.saved_at, each.file.entry.name))


@dataclass
class _Dataset:
    log: DeliveryLog
    table: SourceTable
    inbox: Folder
    listing: Listing
    file: InboxFile
    parts: tuple[Arrival, ...]

    def arrival(self) -> Arrival:
        noted = tuple(_as_part(entry) for each in self.parts for entry in each.entries)
        verdicts = {each.verdict for each in self.parts}
        if self.file.is_too_large:  # that part's own entry is refused
            return Arrival(self.file, "new" if "new" in verdicts else "known", noted, parts=self.parts)
        if not (verdicts & {"new", "restored"} or self._is_due_without_a_new_part()):
            return Arrival(self.file, "withdrawn" if "withdrawn" in verdicts else "known", noted, parts=self.parts)

        last = self.log.last_good_at(self.file.place)
        goes_on = last is not None and self._goes_on_with(last)
        doubt = self._missing_parts() or self._parts_of_two_exports(last, goes_on) or self._other_partitions()
        completes = last.delivery if last and goes_on and not doubt and self.table.keep_history else None
        own = replace(entry_for(self.file), checksum=None, file_checksum=None, doubt=doubt, completes=completes)
        return Arrival(self.file, "new", (own, *noted), parts=self.parts)

    def _is_due_without_a_new_part(self) -> bool:
        if not (found := self.log.last_of(self.file.place[0])):
            return False
        last, load = found
        if last.path in map(path_of, self.file.parts):  # they came one by one, before a marker or before version 0.4
            return len(self.file.parts) > 1
        has_same_size = last.size == self.file.entry.size
        if last.place != self.file.place:  # a dataset that was held back has only been renamed
            return bool(load.error) and has_same_size and last.place not in self.listing.present
        was_written_again = bool(self.listing.notes) and not self._saved_by(last.saved_at)
        return not has_same_size and bool(load.error or last.doubt or was_written_again)

    def _saved_by(self, moment: datetime) -> list[Entry]:
        """Returns the parts that are unchanged, and no newer than that."""
        new = {each.file.entry for each in self.parts if each.verdict == "new"}
        return [each for each in self.file.parts if _saved_at(each) <= moment and each not in new]

    def _goes_on_with(self, last: Delivery) -> bool:
        """Returns whether it has only gained parts since, or the rest of a part that was cut short."""
        grown = [each for each in self.parts if each.follows and each.follows.kind == "part"]
        size_then = sum(each.size for each in self._saved_by(last.saved_at))
        size_then += sum(each.follows.size or 0 for each in grown if each.follows)
        return size_then == last.size and all(map(self._starts_as_it_did, grown))

    def _starts_as_it_did(self, part: Arrival) -> bool:
        assert part.follows is not None
        with self.inbox.local(part.file.entry.name) as file:
            return cut_files.checksum_of_start(file, part.follows.size or 0) == part.follows.file_checksum

    def _missing_parts(self) -> str | None:
        have, expected = len(self.file.parts), datasets.number_of_parts(self.file.parts[0].name)
        return f"only {have} of its {expected} parts have come." if have < expected else None

    def _parts_of_two_exports(self, last: Delivery | None, goes_on: bool) -> str | None:
        """An export that overwrites the parts of the last one leaves those behind that it does not need."""
        old = self._saved_by(last.saved_at) if last else []
        newest = self.log.last_good(self.file.place[0])
        if last and newest and newest != last and old:
            return f"a part of it has come late, after {newest.path} had replaced it."
        if datasets.has_id(self.file.parts[0].name):
            return None
        if goes_on or len(old) == len(self.file.parts):
            old = []
        in_order = sorted(self.file.parts, key=_saved_at)
        for at, (one, following) in enumerate(pairwise(in_order), 1):
            old = in_order[:at] if _saved_at(following) - _saved_at(one) > _LONGEST_PAUSE else old
        if not old:
            return None
        names = first_few(list(map(path_of, old)), 3)
        evidence = f"some of its parts are newer than others, which may be left from an earlier export: {names}."
        return f"{evidence} If so, remove those."

    def _other_partitions(self) -> str | None:
        """A job may write only some of a table's folders anew, and mean the others to stay."""
        last = self.log.last_good(self.file.place[0])
        earlier = next((each for each in self.listing.datasets if last and each.place == last.place), None)
        root = datasets.root_of(self.file.place[1])
        if not last or not earlier or earlier is self.file or datasets.root_of(last.path) != root:
            return None
        others = sorted(_folders(earlier, root) - _folders(self.file, root))
        was_overwritten = earlier.entry.size < (last.size or 0)
        if not others or not (
            was_overwritten or all(datasets.splits_one_export(self.table, each) for each in others[0])
        ):
            return None
        return (
            f"it has no rows for {root}{'/'.join(others[0])}/, which still has parts of the last export. "
            "If each export has only some of the folders, the table needs `apply: upsert`."
        )


def _folders(dataset: InboxFile, root: str) -> set[tuple[str, ...]]:
    return {PurePosixPath(path_of(each).removeprefix(root)).parent.parts for each in dataset.parts}


def _as_part(entry: Delivery) -> Delivery:
    return replace(entry, kind="part", checksum=None) if entry.kind == "delivered" else entry


def _saved_at(part: Entry) -> datetime:
    return part.saved_at.replace(tzinfo=None)
