"""Files that are dropped in a folder."""

import logging
import shutil
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from headwater.errors import DataError, first_few, format_duration
from headwater.ingest import doubts
from headwater.ingest.fetchers.fetch import Fetch, SourceReader
from headwater.ingest.files import cut_files, inbox
from headwater.ingest.files.arrivals import Arrival, Judge, history_for
from headwater.ingest.files.dataset_arrivals import with_datasets
from headwater.ingest.files.inbox import InboxFile, Listing
from headwater.ledger.deliveries import Delivery, Place
from headwater.ledger.intent import Backfill
from headwater.ledger.records.loads import Note
from headwater.project.declarations.accepted import ACCEPTED_FILES, accepted_checksums
from headwater.project.declarations.sources import Source
from headwater.stores.folders import Folder

_LOOKS = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Look:
    listing: Listing
    arrivals: list[Arrival]


@dataclass(frozen=True)
class Gathered:
    deliveries: list[Delivery]
    restored: frozenset[int]
    notes: dict[Place, Note | None]
    """Changes to what the ledger remembers of the inbox."""


def look(
    reader: SourceReader, backfill: Backfill | None = None, before_reading: Callable[[], None] | None = None
) -> Look:
    """Judges each file that is not known to need nothing. It changes nothing."""
    source, folder = reader.unit.source, reader.folder
    with reader.transaction() as db:
        notes = db.ledger.inbox.read(reader.unit.name)
    listing = inbox.list_files(source, folder, notes, reader.extent.revision)
    if listing.unsettled and before_reading:
        before_reading()
    with reader.left_free() if listing.needs_reading else nullcontext():
        listing = inbox.with_checksums(listing, folder)
    if not listing.unsettled and not listing.has_changed_dataset:
        return Look(listing, [])
    with reader.log() as delivered:
        judge = Judge(source, listing, history_for(delivered, source, listing), is_bucket=folder.times_every_write)
        arrivals, until = _judged(judge, source, listing, backfill), backfill and backfill.interval(source.timezone)[1]
        return Look(listing, with_datasets(delivered, source, folder, listing, arrivals, until or None))


def _judged(judge: Judge, source: Source, listing: Listing, backfill: Backfill | None) -> list[Arrival]:
    if backfill is None:
        # A seed is code, so once its DAG is resumed, it has what the project has.
        return [judge.judge(file, restores=source.is_seed) for file in listing.unsettled]
    # It takes the new files from before its range too: coming later, they would win over newer ones.
    start, end = backfill.interval(source.timezone)
    files = [file for file in listing.unsettled if file.entry.saved_at < end]
    return [judge.judge(file, restores=backfill.restores_withdrawn and file.entry.saved_at >= start) for file in files]


def gather(fetch: Fetch) -> Gathered:
    """Copies the new files to the stage."""
    found = _without_cut_files(fetch, _look_when_settled(fetch))
    deliveries = _accepted_in_project(fetch, found)
    notes: dict[Place, Note | None] = dict.fromkeys(found.listing.notes.keys() - found.listing.present)
    with fetch.reader.left_free() if any(map(_is_to_be_kept, found.arrivals)) else nullcontext():
        for arrival in found.arrivals:
            entries = _kept(fetch, arrival) if _is_to_be_kept(arrival) else arrival.entries
            if entries is None:
                continue
            deliveries += entries
            for each in (arrival, *arrival.parts):
                note = _note_of(each.file, None if each.verdict == "withdrawn" else fetch.reader.extent.revision)
                if note != found.listing.notes.get(each.file.place):
                    notes[each.file.place] = note
    restored = frozenset(each.restores for each in found.arrivals if each.restores)
    return Gathered(deliveries, restored, notes)


def _look_when_settled(fetch: Fetch) -> Look:
    """Leaves out the new files that are still being written after a few waits."""
    quiet_seconds = fetch.source.settle.total_seconds()
    for looks_left in reversed(range(_LOOKS)):
        found = look(fetch.reader, fetch.backfill, fetch.step.needs_compute)
        new = [name for each in found.arrivals if each.verdict == "new" for name in _names_of(each.file)]
        if not new or not quiet_seconds:
            return found
        with fetch.reader.left_free():
            if not (busy := fetch.reader.folder.being_written(new, quiet_seconds)):
                return found
            time.sleep(quiet_seconds if looks_left else 0)
    log.warning("Still being written, and left for the next run: %s", first_few(sorted(busy), 5))
    return replace(found, arrivals=[each for each in found.arrivals if busy.isdisjoint(_names_of(each.file))])


def _names_of(file: InboxFile) -> list[str]:
    return [each.name for each in file.parts or [file.entry]]


def _without_cut_files(fetch: Fetch, found: Look) -> Look:
    """Leaves out a recent file that looks cut short, and the later ones of its table, so that their order is kept."""
    if not fetch.source.settle or fetch.reader.folder.times_every_write:  # in a bucket, a file appears whole
        return found
    waiting: set[str] = set()
    arrivals = []
    ends_lines = cache(partial(_last_file_ended_its_line, fetch))
    for arrival in found.arrivals:
        table = arrival.file.place[0]
        if (
            _is_to_be_kept(arrival)
            and table not in waiting
            and _looks_cut(fetch, arrival.file, partial(ends_lines, table))
        ):
            waiting.add(table)
            log.warning(
                "%s may be cut short, since it ends in the middle of a line. It is loaded once it is whole, or %s old.",
                arrival.file.place[1],
                format_duration(cut_files.PATIENCE),
            )
        if table not in waiting or arrival.verdict != "new":
            arrivals.append(arrival)
    return replace(found, arrivals=arrivals)


def _looks_cut(fetch: Fetch, file: InboxFile, earlier_ended_lines: Callable[[], bool]) -> bool:
    """The parts of a dataset go by each other, and not by the table's last file."""
    if file.parts:
        earlier_ended_lines = cache(lambda: any(_ends_its_line(fetch.reader.folder, each.name) for each in file.parts))
    for entry in filter(cut_files.is_recent, file.parts or [file.entry]):
        with suppress(FileNotFoundError), fetch.reader.folder.local(entry.name) as local:
            if cut_files.looks_cut(entry.name, local, earlier_ended_lines):
                return True
    return False


def _last_file_ended_its_line(fetch: Fetch, table: str) -> bool:
    with fetch.reader.log() as delivered:
        last = delivered.last_good(table)
    return last is not None and _ends_its_line(fetch.stage.folder, fetch.stage.object_path(last))


def _ends_its_line(folder: Folder, name: str) -> bool:
    with suppress(FileNotFoundError), folder.local(name) as file:
        return cut_files.ends_its_last_line(file)
    return False


def _accepted_in_project(fetch: Fetch, found: Look) -> list[Delivery]:
    if not (checksums := accepted_checksums(fetch.step.project.root)):
        return []
    with fetch.reader.log() as delivered:
        doubted = [each for each, _ in doubts.waiting(delivered, fetch.step.unit) if each.checksum in checksums]
    unchanged = set(found.listing.present) - {each.file.place for each in found.arrivals if each.verdict == "new"}
    return [doubts.accepted(fetch.step.unit, each, ACCEPTED_FILES) for each in doubted if each.place in unchanged]


def _is_to_be_kept(arrival: Arrival) -> bool:
    return arrival.verdict == "new" and not arrival.file.is_too_large


def _kept(fetch: Fetch, arrival: Arrival) -> tuple[Delivery, ...] | None:
    """Copies the file to the stage, and returns its entries. None if it has gone or changed since it was judged."""
    file = arrival.file
    try:
        with inbox.local_file(fetch.reader.folder, file.entry, file.parts) as local:
            if file.parts:  # a part that has changed meanwhile is news to the next run
                return replace(arrival.entries[0], checksum=fetch.stage.keep(local)), *arrival.entries[1:]
            copy = shutil.copyfile(local, fetch.scratch / "copy")
    except FileNotFoundError:
        return None
    if not fetch.stage.keep_if_it_is(copy, file.checksum):
        log.warning("Changed while it was read, and left for the next run: %s", file.place[1])
        return None
    return _with_what_it_completes(fetch, arrival, copy)


def _with_what_it_completes(fetch: Fetch, arrival: Arrival, file: Path) -> tuple[Delivery, ...]:
    """Returns its entries. The last names the earlier delivery of this file, if that has turned out to be cut short."""
    earlier = arrival.follows
    if earlier and earlier.kind == "delivered" and earlier.size:
        with suppress(DataError), fetch.stage.content(earlier) as before:  # an erasure may have replaced its bytes
            if cut_files.is_completed_by(before, file):
                return *arrival.entries[:-1], replace(arrival.entries[-1], completes=earlier.delivery)
    return arrival.entries


def _note_of(file: InboxFile, settled_in: int | None) -> Note | None:
    return Note(file.entry.stamp, file.checksum, settled_in) if file.entry.stamp and file.checksum else None
