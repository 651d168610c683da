"""Finds the files of the inbox that need a look. The ledger remembers the others, so that they are not read again."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from headwater.ingest.deliveries import Place
from headwater.ingest.delivery_log import path_key
from headwater.ingest.stage import checksum
from headwater.project.sources import Source
from headwater.services.folders import Entry, Folder
from headwater.warehouse.engine import Statements, in_batches, insert_rows, placeholders

MAX_MEGABYTES = 512
_READ_WHOLE = (".json", ".xlsx", ".xlsm", ".xls", ".ods")
_MAX_MEGABYTES_READ_WHOLE = 64


@dataclass(frozen=True)
class InboxFile:
    place: Place
    entry: Entry
    is_too_large: bool
    checksum: str | None
    """None until it has been read."""


class Note(NamedTuple):
    """What the last look at a file found. It holds for as long as the file has that stamp."""

    stamp: str | None
    checksum: str | None
    settled_in: int | None
    """The revision of the source's withdrawals under which the file needs nothing more."""


@dataclass(frozen=True)
class Listing:
    present: Collection[Place]
    unsettled: list[InboxFile]
    notes: dict[Place, Note]

    @property
    def needs_reading(self) -> bool:
        return any(each.checksum is None and not each.is_too_large for each in self.unsettled)


def size_limit(source: Source, path: str) -> int:
    """In megabytes."""
    usual = _MAX_MEGABYTES_READ_WHOLE if path.lower().endswith(_READ_WHOLE) else MAX_MEGABYTES
    return source.max_file_megabytes or usual


def path_of(entry: Entry) -> str:
    """A name that is not UTF-8 can be opened, but not stored."""
    return entry.name if entry.name.isascii() else entry.name.encode(errors="backslashreplace").decode()


def read_notes(db: Statements, unit: str) -> dict[Place, Note]:
    rows = db.rows("select table_name, path, stamp, checksum, settled_in from ledger.inbox where unit = ?", unit)
    return {row[:2]: Note._make(row[2:]) for row in rows}


def write_notes(db: Statements, unit: str, changes: dict[Place, Note | None]) -> None:
    for some in in_batches(map(path_key, changes)):
        db.execute(f"delete from ledger.inbox where unit = ? and path_key in ({placeholders(some)})", unit, *some)
    rows = [
        {"unit": unit, "path_key": path_key(place), "table_name": place[0], "path": place[1], **note._asdict()}
        for place, note in changes.items()
        if note
    ]
    insert_rows(db, "ledger.inbox", rows)


def list_files(source: Source, inbox: Folder, notes: dict[Place, Note], revision: int) -> Listing:
    """The unsettled files come oldest first, so that of two dropped together the newer one wins."""
    entries = {
        (name, path_of(entry)): entry
        for name, table in source.tables.items()
        for entry in inbox.entries(table.folder or "")
    }
    unsettled = []
    for place, entry in entries.items():
        note = notes.get(place)
        if note is None or note.stamp != entry.stamp:
            is_too_large = entry.size > size_limit(source, entry.name) * 2**20
            unsettled.append(InboxFile(place, entry, is_too_large, checksum=None))
        elif note.settled_in != revision:
            unsettled.append(InboxFile(place, entry, is_too_large=False, checksum=note.checksum))
    unsettled.sort(key=lambda each: (each.entry.saved_at, each.entry.name))
    return Listing(entries.keys(), unsettled, notes)


def with_checksums(listing: Listing, inbox: Folder) -> Listing:
    files = []
    for file in listing.unsettled:
        if file.checksum or file.is_too_large:
            files.append(file)
            continue
        with suppress(FileNotFoundError), inbox.local(file.entry.name) as local:  # it may have gone since the listing
            files.append(replace(file, checksum=checksum(local)))
    return replace(listing, unsettled=files)
