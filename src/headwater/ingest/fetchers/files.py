"""Files that are dropped in a folder."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC
from itertools import pairwise
from pathlib import Path, PurePosixPath

from headwater.ingest.deliveries import MOVED, TOO_LARGE, Delivery, History
from headwater.ingest.fetchers.job import MAX_MEGABYTES, Job
from headwater.ingest.stage import checksum
from headwater.orders import Interval
from headwater.project.accepted import accepted_checksums
from headwater.project.sources import Source
from headwater.storage import Entry, Folder
from headwater.warehouse.ledger import now

_READ_WHOLE = (".json", ".xlsx", ".xlsm", ".xls", ".ods")
_MAX_MEGABYTES_READ_WHOLE = 64
_COVERS = "covers:"
"""Starts the cursor of earlier rows that followed a withdrawn file to its new name. Its checksum comes next."""


@dataclass(frozen=True)
class Arrival:
    delivery: Delivery
    """It has no number yet."""
    file: Path | None = None
    """Until the next arrival is asked for. None if there is nothing to keep."""
    is_withdrawn: bool = False
    """It is a withdrawn file under a new name, and only a backfill delivers it."""


def fetch(job: Job) -> Iterator[Delivery]:
    again = newly_accepted(job.step.project.root, job.history)
    for arrival in arrivals(job.source, job.folder, job.history, again, job.backfill):
        if arrival.is_withdrawn:
            continue
        if arrival.file is None:
            yield arrival.delivery
            continue
        with suppress(FileNotFoundError):
            # A copy, since the file in the inbox may be saved again at any moment.
            copy = shutil.copyfile(arrival.file, job.scratch / "copy")
            yield replace(arrival.delivery, checksum=job.stage.keep(copy))


def newly_accepted(root: Path, history: History) -> list[Delivery]:
    """Doubted deliveries that have since been accepted. Their files are delivered again, as the newest."""
    doubted = history.doubted()
    accepted = accepted_checksums(root) if doubted else frozenset()
    return [each for each in doubted if each.checksum in accepted]


def restorable(job: Job) -> list[Delivery]:
    """Withdrawn files that were saved in a backfill's range, and still lie in the inbox as they were."""
    assert job.backfill is not None
    found, (start, end) = [], job.backfill
    for delivery in last_seen(job.history).values():
        if delivery.delivery in job.history.withdrawn and start <= delivery.saved_at.replace(tzinfo=UTC) < end:
            with suppress(FileNotFoundError), job.folder.local(delivery.path) as file:
                found += [delivery] if checksum(file) == delivery.checksum else []
    return found


def last_seen(history: History) -> dict[tuple[str, str], Delivery]:
    """A withdrawn file has been seen, and does not come back by itself. A withdrawn move is to be made again."""
    moves = {each.delivery for each in history.received if each.checksum == MOVED} & history.withdrawn
    seen = (each for each in history.received if moves.isdisjoint((each.delivery, each.delivery - 1)))
    return {(each.table_name, each.path): each for each in seen}


def size_limit(source: Source, path: str) -> int:
    """In megabytes."""
    usual = _MAX_MEGABYTES_READ_WHOLE if path.lower().endswith(_READ_WHOLE) else MAX_MEGABYTES
    return source.max_file_megabytes or usual


def arrivals(
    source: Source, inbox: Folder, history: History, again: Collection[Delivery], backfill: Interval | None = None
) -> Iterator[Arrival]:
    """Oldest first, so that of two files dropped together the newer one wins. Those in `again` count as new.

    A backfill takes the new files from before its range too: coming later, they would win over newer ones.
    """
    last = {place: each for place, each in last_seen(history).items() if each not in again and each.checksum != MOVED}
    files = [(entry, name) for name, table in source.tables.items() for entry in inbox.entries(table.folder or "")]
    present = {(table, path_of(entry)) for entry, table in files}
    gone: dict[tuple[str, str, str], list[Delivery]] = {}
    for place, each in last.items():
        if place not in present:
            gone.setdefault(_identity(source, each), []).append(each)

    for entry, table in sorted(files, key=lambda each: (each[0].saved_at, each[0].name)):
        seen, saved_at = last.get((table, path_of(entry))), entry.saved_at.replace(tzinfo=None)
        if backfill and entry.saved_at >= backfill[1]:
            continue
        if seen and not seen.checksum.startswith(TOO_LARGE):
            is_untouched = seen.saved_at == saved_at if inbox.times_every_write else seen.source_cursor == entry.stamp
            if is_untouched and (inbox.times_every_write or entry.stamp):
                continue
        delivery = Delivery(
            0, table, path_of(entry), f"{TOO_LARGE}{entry.size}", min(saved_at, now()), now(), entry.stamp
        )
        if entry.size > size_limit(source, entry.name) * 2**20:
            if not seen or seen.checksum != delivery.checksum:
                yield Arrival(delivery)
            continue
        with suppress(FileNotFoundError), inbox.local(entry.name) as file:  # it may have gone since the listing
            delivery = replace(delivery, checksum=checksum(file))
            origins = [] if seen else gone.get(_identity(source, delivery), [])
            replaces_file = source.tables[table].apply == "replace_file"
            if not replaces_file:
                # Tidying a file away must not apply it again, over the corrections that came after it. But a new
                # file may say what an old one said. Only a bucket gives a renamed file a new time.
                origins = [each for each in origins if inbox.times_every_write or _is_same_file(each, delivery)]
            origin = (origins.pop() if replaces_file else origins[-1]) if origins else None
            covered = _COVERS + delivery.checksum
            is_withdrawn = origin.delivery in history.withdrawn if origin else seen and seen.source_cursor == covered
            # Its rows follow it, so that a correction at the new place replaces them.
            left = _rows_under_names(history, origin or delivery) if replaces_file else []
            left = [each for each in left if (table, each.path) not in present]
            moves = [Arrival(replace(delivery, path=each.path, checksum=MOVED)) for each in left]
            if is_withdrawn and not (backfill and entry.saved_at >= backfill[0]):
                yield Arrival(delivery, is_withdrawn=True)
                if left:
                    yield from (*moves, Arrival(replace(delivery, checksum=left[0].checksum, source_cursor=covered)))
            elif seen.checksum != delivery.checksum if seen else replaces_file or is_withdrawn or not origin:
                yield from (*moves, Arrival(delivery, file))


def _rows_under_names(history: History, file: Delivery) -> list[Delivery]:
    """The deliveries whose rows stand under a file's name, or under an earlier one that a rollback has brought back."""
    names = {file.path: history.through + 1}
    for move, arrival in reversed(list(pairwise(history.received))) if history.withdrawn else ():
        is_undone = move.checksum == MOVED and move.delivery in history.withdrawn
        if is_undone and arrival.table_name == file.table_name and arrival.path in names:
            names.setdefault(move.path, move.delivery)
    standing = ((history.current.get((file.table_name, name)), until) for name, until in names.items())
    return [each for each, until in standing if each and each.delivery < until and history.load_of(each).valid_count]


def _is_same_file(one: Delivery, other: Delivery) -> bool:
    return one.saved_at == other.saved_at or PurePosixPath(one.path).name == PurePosixPath(other.path).name


def path_of(entry: Entry) -> str:
    """A name that is not UTF-8 can be opened, but not stored."""
    return entry.name.encode(errors="backslashreplace").decode()


def _identity(source: Source, delivery: Delivery) -> tuple[str, str, str]:
    """What decides a file's rows: its bytes, its format and, where a column defaults to it, its name."""
    path, table = PurePosixPath(delivery.path), source.tables.get(delivery.table_name)
    is_named = table is not None and any(column.default for column in table.columns.values())
    return delivery.table_name, delivery.checksum, path.name if is_named else path.suffix
