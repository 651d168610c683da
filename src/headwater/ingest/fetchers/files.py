"""Files that are dropped in a folder."""

import hashlib
import logging
import shutil
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from headwater.errors import first_few
from headwater.ingest import doubts, inbox
from headwater.ingest.arrivals import Arrival, Judge, history_for
from headwater.ingest.deliveries import Delivery, Place
from headwater.ingest.fetchers.fetch import Fetch, SourceReader
from headwater.ingest.inbox import InboxFile, Listing, Note
from headwater.project.accepted import ACCEPTED_FILES, accepted_checksums
from headwater.releases.intent import Backfill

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
    cut: frozenset[int] = frozenset()
    """Deliveries that have turned out to end in the middle of a row."""


def look(
    reader: SourceReader, backfill: Backfill | None = None, before_reading: Callable[[], None] | None = None
) -> Look:
    """Judges each file that is not known to need nothing. It changes nothing."""
    source, folder = reader.unit.source, reader.folder
    with reader.transaction() as db:
        notes = inbox.read_notes(db, reader.unit.name)
    listing = inbox.list_files(source, folder, notes, reader.extent.revision)
    if listing.unsettled and before_reading:
        before_reading()
    with reader.left_free() if listing.needs_reading else nullcontext():
        listing = inbox.with_checksums(listing, folder)
    if not listing.unsettled:
        return Look(listing, [])
    with reader.log() as delivered:
        judge = Judge(source, listing, history_for(delivered, source, listing), is_bucket=folder.times_every_write)
    if backfill is None:
        return Look(listing, [judge.judge(file) for file in listing.unsettled])

    # It takes the new files from before its range too: coming later, they would win over newer ones.
    start, end = backfill.interval(source.timezone)
    files = [file for file in listing.unsettled if file.entry.saved_at < end]
    restores = backfill.restores_withdrawn
    return Look(listing, [judge.judge(file, restores=restores and file.entry.saved_at >= start) for file in files])


def gather(fetch: Fetch) -> Gathered:
    """Copies the new files to the stage."""
    found = _look_when_settled(fetch)
    deliveries, cut = _accepted_in_project(fetch, found), set[int]()
    notes: dict[Place, Note | None] = dict.fromkeys(found.listing.notes.keys() - found.listing.present)
    with fetch.reader.left_free() if any(map(_is_to_be_kept, found.arrivals)) else nullcontext():
        for arrival in found.arrivals:
            if _is_to_be_kept(arrival):
                if not (copy := _keep(fetch, arrival.file)):
                    continue
                if arrival.follows and _was_cut(fetch, arrival.follows, copy):
                    cut.add(arrival.follows.delivery)
            deliveries += arrival.entries
            note = _note_of(arrival.file, None if arrival.verdict == "withdrawn" else fetch.reader.extent.revision)
            if note != found.listing.notes.get(arrival.file.place):
                notes[arrival.file.place] = note
    restored = frozenset(each.restores for each in found.arrivals if each.restores)
    return Gathered(deliveries, restored, notes, frozenset(cut))


def _look_when_settled(fetch: Fetch) -> Look:
    """Leaves out the new files that are still being written after a few waits."""
    quiet_seconds = fetch.source.settle.total_seconds()
    for looks_left in reversed(range(_LOOKS)):
        found = look(fetch.reader, fetch.backfill, fetch.step.needs_compute)
        new = [each.file.entry.name for each in found.arrivals if each.verdict == "new"]
        if not new or not quiet_seconds:
            return found
        with fetch.reader.left_free():
            if not (busy := fetch.reader.folder.being_written(new, quiet_seconds)):
                return found
            time.sleep(quiet_seconds if looks_left else 0)
    log.warning("Still being written, and left for the next run: %s", first_few(sorted(busy), 5))
    return replace(found, arrivals=[each for each in found.arrivals if each.file.entry.name not in busy])


def _accepted_in_project(fetch: Fetch, found: Look) -> list[Delivery]:
    if not (checksums := accepted_checksums(fetch.step.project.root)):
        return []
    with fetch.reader.log() as delivered:
        doubted = [each for each, _ in doubts.waiting(delivered, fetch.step.unit) if each.checksum in checksums]
    unchanged = set(found.listing.present) - {each.file.place for each in found.arrivals if each.verdict == "new"}
    return [doubts.accepted(fetch.step.unit, each, ACCEPTED_FILES) for each in doubted if each.place in unchanged]


def _is_to_be_kept(arrival: Arrival) -> bool:
    return arrival.verdict == "new" and not arrival.file.is_too_large


def _keep(fetch: Fetch, file: InboxFile) -> Path | None:
    """Returns a copy of what is now in the stage. None if the file has gone or changed since it was judged."""
    try:
        with fetch.reader.folder.local(file.entry.name) as local:
            copy = shutil.copyfile(local, fetch.scratch / "copy")
    except FileNotFoundError:
        return None
    if not fetch.stage.keep_if_it_is(copy, file.checksum):
        log.warning("Changed while it was read, and left for the next run: %s", file.place[1])
        return None
    return copy


def _was_cut(fetch: Fetch, earlier: Delivery, file: Path) -> bool:
    """Whether the file goes on with the row in which an earlier delivery of it ended.

    Only an upsert would keep that row.
    """
    if fetch.source.tables[earlier.table_name].apply != "upsert" or not earlier.size or earlier.kind != "delivered":
        return False
    start = hashlib.sha256()
    with file.open("rb") as content:
        while block := content.read(min(2**20, earlier.size - content.tell())):
            start.update(block)
        content.seek(max(earlier.size - 2, 0))
        around = content.read(3)
    return start.hexdigest() == earlier.checksum and not _has_line_end(around)


def _has_line_end(around: bytes) -> bool:
    """At the cut, which lies before the last of three bytes. In UTF-16, a line ends with two."""
    return around[:2] == b"\n\0" or bool({*around[1:]} & {*b"\r\n"})


def _note_of(file: InboxFile, settled_in: int | None) -> Note | None:
    return Note(file.entry.stamp, file.checksum, settled_in) if file.entry.stamp and file.checksum else None
