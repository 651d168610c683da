"""Finds the files of the inbox that need a look. The ledger remembers the others, so that they are not read again."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from headwater.ingest.files import datasets
from headwater.ingest.stage.manifests import checksum
from headwater.ledger.deliveries import Place
from headwater.ledger.records.loads import Note
from headwater.project.declarations.bronze_tables import SourceTable
from headwater.project.declarations.sources import Source
from headwater.project.spec import digest
from headwater.stores.folders import Entry, Folder
from headwater.temporary import temporary_folder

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
    parts: tuple[Entry, ...] = ()
    """The files of a dataset. Its entry has their total size and the newest time, and its stamp is its checksum."""


@dataclass(frozen=True)
class Listing:
    present: Collection[Place]
    unsettled: list[InboxFile]
    notes: dict[Place, Note]
    datasets: list[InboxFile]
    """Their parts are among the files too."""
    has_changed_dataset: bool

    @property
    def needs_reading(self) -> bool:
        return any(each.checksum is None and not each.is_too_large for each in self.unsettled)


def size_limit(source: Source, path: str) -> int:
    """Returns the limit in megabytes."""
    usual = _MAX_MEGABYTES_READ_WHOLE if path.lower().endswith(_READ_WHOLE) else MAX_MEGABYTES
    return source.max_file_megabytes or usual


def path_of(entry: Entry) -> str:
    """A name that is not UTF-8 can be opened, but not stored."""
    return entry.name if entry.name.isascii() else entry.name.encode(errors="backslashreplace").decode()


def files_of(table: SourceTable, inbox: Folder) -> tuple[list[Entry], dict[Entry, tuple[Entry, ...]]]:
    """Returns the files in the table's folder, and each dataset that some of them are the parts of."""
    if table.file:
        return [each for each in inbox.entries() if each.name == table.file], {}
    entries = inbox.entries(table.folder or "")
    marked = {folder for each in entries for folder, _, name in [each.name.rpartition("/")] if name == datasets.SUCCESS}
    files = [each for each in entries if not datasets.is_marker(each.name)]
    parts: dict[str, list[Entry]] = {}
    for entry in files if table.apply == "replace" else ():
        if name := datasets.dataset_of(table, entry.name, marked):
            parts.setdefault(name, []).append(entry)
    return files, {_as_one(name, each): tuple(each) for name, each in parts.items()}


def _as_one(name: str, parts: list[Entry]) -> Entry:
    stamp = digest([(path_of(each), each.stamp) for each in parts]) if all(each.stamp for each in parts) else None
    return Entry(name, sum(each.size for each in parts), max(each.saved_at for each in parts), stamp)


@contextmanager
def local_file(inbox: Folder, entry: Entry, parts: Sequence[Entry]) -> Iterator[Path]:
    """Gives a file of the inbox on this machine, or a dataset packed as one. Raises FileNotFoundError."""
    if not parts:
        with inbox.local(entry.name) as file:
            yield file
        return

    def each_part() -> Iterator[tuple[str, Path]]:
        for part in parts:
            with inbox.local(part.name) as file:
                yield path_of(part).removeprefix(datasets.root_of(path_of(entry))), file

    with temporary_folder() as folder:
        datasets.pack(each_part(), packed := folder / "dataset")
        yield packed


def list_files(source: Source, inbox: Folder, notes: dict[Place, Note], revision: int) -> Listing:
    """The unsettled files come oldest first, so that of two dropped together the newer one wins."""
    entries: dict[Place, Entry] = {}
    wholes = []
    for name, table in source.tables.items():
        files, parts_by_dataset = files_of(table, inbox)
        entries |= {(name, path_of(entry)): entry for entry in files}
        for whole, parts in parts_by_dataset.items():
            is_too_large = any(_is_too_large(source, each) for each in parts)
            wholes.append(InboxFile((name, path_of(whole)), whole, is_too_large, whole.stamp, parts))
    unsettled = []
    for place, entry in entries.items():
        note = notes.get(place)
        if note is None or note.stamp != entry.stamp:
            unsettled.append(InboxFile(place, entry, _is_too_large(source, entry), checksum=None))
        elif note.settled_in != revision:
            unsettled.append(InboxFile(place, entry, is_too_large=False, checksum=note.checksum))
    unsettled.sort(key=lambda each: (each.entry.saved_at, each.entry.name))
    changed = [each for each in wholes if notes.get(each.place) != Note(each.entry.stamp, each.checksum, revision)]
    return Listing({*entries, *(each.place for each in wholes)}, unsettled, notes, wholes, bool(changed))


def _is_too_large(source: Source, entry: Entry) -> bool:
    return entry.size > size_limit(source, entry.name) * 2**20


def with_checksums(listing: Listing, inbox: Folder) -> Listing:
    files = []
    for file in listing.unsettled:
        if file.checksum or file.is_too_large:
            files.append(file)
            continue
        with suppress(FileNotFoundError), inbox.local(file.entry.name) as local:  # it may have gone since the listing
            files.append(replace(file, checksum=checksum(local)))
    return replace(listing, unsettled=files)
