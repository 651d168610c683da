"""Files that are dropped in a folder."""

import shutil
from contextlib import nullcontext
from dataclasses import dataclass, replace

from headwater.ingest import inbox
from headwater.ingest.arrivals import Arrival, Judge, history_for
from headwater.ingest.deliveries import Delivery, Place
from headwater.ingest.fetchers.fetch import Fetch, SourceReader
from headwater.ingest.inbox import InboxFile, Listing, Note
from headwater.project.accepted import accepted_checksums
from headwater.releases.intent import Backfill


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


def look(reader: SourceReader, backfill: Backfill | None = None) -> Look:
    """Judges each file that is not known to need nothing. It changes nothing."""
    source, folder = reader.unit.source, reader.folder
    accepted = accepted_checksums(reader.services.root)
    with reader.log() as log:
        notes = inbox.read_notes(log.db, log.unit)
        again = (
            {each.delivery: each.checksum for each in log.doubted() if each.checksum in accepted} if accepted else {}
        )
    listing = inbox.list_files(source, folder, notes, reader.extent.revision, set(again.values()))
    with reader.left_free() if listing.needs_reading else nullcontext():
        listing = inbox.with_checksums(listing, folder)
    if not listing.unsettled:
        return Look(listing, [])
    with reader.log() as log:
        judge = Judge(source, listing, history_for(log, source, listing), again, is_bucket=folder.times_every_write)
    if backfill is None:
        return Look(listing, [judge.judge(file) for file in listing.unsettled])

    # It takes the new files from before its range too: coming later, they would win over newer ones.
    start, end = backfill.interval(source.timezone)
    files = [file for file in listing.unsettled if file.entry.saved_at < end]
    restores = backfill.restores_withdrawn
    return Look(listing, [judge.judge(file, restores=restores and file.entry.saved_at >= start) for file in files])


def gather(fetch: Fetch) -> Gathered:
    """Copies the new files to the stage."""
    found = look(fetch.reader, fetch.backfill)
    deliveries: list[Delivery] = []
    notes: dict[Place, Note | None] = dict.fromkeys(found.listing.notes.keys() - found.listing.present)
    with fetch.reader.left_free() if any(map(_is_to_be_kept, found.arrivals)) else nullcontext():
        for arrival in found.arrivals:
            try:
                deliveries += _kept(fetch, arrival) if _is_to_be_kept(arrival) else arrival.entries
            except FileNotFoundError:
                continue  # it has gone since it was read
            note = _note_of(arrival.file, None if arrival.verdict == "withdrawn" else fetch.reader.extent.revision)
            if note != found.listing.notes.get(arrival.file.place):
                notes[arrival.file.place] = note
    return Gathered(deliveries, frozenset(each.restores for each in found.arrivals if each.restores), notes)


def _is_to_be_kept(arrival: Arrival) -> bool:
    return arrival.verdict == "new" and not arrival.file.is_too_large


def _kept(fetch: Fetch, arrival: Arrival) -> tuple[Delivery, ...]:
    with fetch.reader.folder.local(arrival.file.entry.name) as local:
        # A copy, since the file in the inbox may be saved again at any moment.
        kept = fetch.stage.keep(shutil.copyfile(local, fetch.scratch / "copy"))
    *moves, own = arrival.entries
    return (*moves, replace(own, checksum=kept, file_checksum=kept))


def _note_of(file: InboxFile, settled_in: int | None) -> Note | None:
    return Note(file.entry.stamp, file.checksum, settled_in) if file.entry.stamp and file.checksum else None
