"""A delivery's bytes in the stage, or the copy that an erasure has left in their place.

The copy is `objects/<checksum>.erased`: a zip file, with a member for each table that could read those bytes.
"""

import zipfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from headwater.errors import DataError
from headwater.ingest.files.inbox import size_limit
from headwater.ingest.formats import copies
from headwater.ingest.formats.any_file import open_grid
from headwater.ingest.formats.grid import Grid, Settled, without_last_row
from headwater.ingest.formats.text import Decode, text_of
from headwater.ingest.merge import declarations
from headwater.ingest.stage.manifests import ERASED, Stage
from headwater.ingest.values.read_table import read_table
from headwater.ingest.values.reader import Reading, Screen, read_rows
from headwater.ledger.deliveries import Delivery
from headwater.project.declarations.bronze_tables import SourceTable
from headwater.temporary import temporary_folder

UNREADABLE = (DataError, ValueError, OverflowError)
EMPTY_COPY = b"PK\x05\x06" + bytes(18)
"""A zip file without members."""


@dataclass(frozen=True)
class Staged:
    stage: Stage
    delivery: Delivery
    file: Path | None
    """None if an erasure has dropped it."""
    is_copy: bool = False
    is_left_by_erasure: bool = False

    @cached_property
    def table(self) -> SourceTable:
        """Returns the table as this delivery is read for it."""
        source, then = self.stage.unit.source, declarations.noted_in(self.stage.loads.get(self.delivery.delivery))
        table = source.tables[self.delivery.table_name]
        return read_table(
            declarations.with_rules_of(table, then),
            earlier_key=declarations.earlier_key(table, then),
            with_hashes=source.type in ("sql", "http", "python") and not table.correct and not table.unpivot,
        )

    @property
    def table_to_copy(self) -> SourceTable:
        """The table as it is read for a copy, which also has the cells and the events that it does not load today."""
        tables = self.stage.unit.source.tables
        others = (each for name, each in tables.items() if name != self.delivery.table_name and each.changes)
        patterns = tuple(each.changes_of for each in others if each.changes_of and each.folder == self.table.folder)
        whole = copies.with_any_text(self.table)
        return whole.model_copy(update={"events_in_other_copies": patterns}) if whole.changes else whole

    @contextmanager
    def rows(self, screen: Screen | None = None, *, is_cut: bool = False) -> Iterator[Reading]:
        """This, or going through the rows, raises one of UNREADABLE if the file as a whole cannot be read."""
        with self.grid(self.table) as (name, grid):
            grid = without_last_row(grid) if is_cut else grid
            yield read_rows(
                self.table,
                self.delivery,
                grid,
                screen if self.table.screen else None,
                name=name,
                source_type=self.stage.unit.source.type,
            )

    @contextmanager
    def grid(self, table: SourceTable, decode: Decode = text_of) -> Iterator[tuple[str, Grid]]:
        if self.file is None:
            raise DataError("it could not be read, and was dropped since it mentioned an erased value. Mend the file.")
        if self.is_copy:
            name, grid = copies.read_copy(self.file, self.stage.unit.source.type)
            yield name or self.delivery.path, grid
            return
        limit = partial(size_limit, self.stage.unit.source)
        with open_grid(self.delivery.path, self.file, table, limit, decode) as found:
            yield found


@contextmanager
def open_staged(stage: Stage, delivery: Delivery, *, prefers_copy: bool = True) -> Iterator[Staged]:
    """The copy counts, even if the bytes have been delivered again since. Most tables have none to look for."""
    with ExitStack() as stack:
        copy = _kept_copy(stack, stage, delivery) or (_copy_of(stack, stage, delivery) if prefers_copy else None)
        if copy is None or copy.file is None:
            try:
                copy = Staged(stage, delivery, stack.enter_context(stage.content(delivery)))
            except DataError:
                if not (copy := copy or _copy_of(stack, stage, delivery)):
                    raise
        yield copy


def _kept_copy(stack: ExitStack, stage: Stage, delivery: Delivery) -> Staged | None:
    if stage.kept and (name := stage.kept_path(delivery)) in stage.kept:
        with suppress(FileNotFoundError):  # an erasure has replaced it
            return Staged(stage, delivery, stack.enter_context(stage.folder.local(name)), is_copy=True)
    return None


def _copy_of(stack: ExitStack, stage: Stage, delivery: Delivery) -> Staged | None:
    if not (archive := _archive(stack, stage, delivery)):
        return None
    if not (member := _member(archive, stage, delivery)):
        return Staged(stage, delivery, None)
    folder = stack.enter_context(temporary_folder())
    return Staged(stage, delivery, Path(archive.extract(member, folder)), is_copy=True, is_left_by_erasure=True)


def _archive(stack: ExitStack, stage: Stage, delivery: Delivery) -> zipfile.ZipFile | None:
    name = stage.object_path(delivery) + ERASED
    try:
        return stack.enter_context(zipfile.ZipFile(stack.enter_context(stage.folder.local(name))))
    except FileNotFoundError:
        return None
    except zipfile.BadZipFile:
        raise DataError(f"the stage's copy of {delivery.path} is damaged. Restore {name}.") from None


def _member(archive: zipfile.ZipFile, stage: Stage, delivery: Delivery) -> str | None:
    """A new table takes over the deliveries of one that had its folder, whatever it is said to be."""
    source = stage.unit.source
    gone = (former for former, name in source.former_tables.items() if name is None)
    members = (f"{name}.parquet" for name in (*source.names_of(delivery.table_name), *gone))
    return next((each for each in members if each in archive.namelist()), None)


def cut_out(stage: Stage, delivery: Delivery, lines: Collection[int], sharing: Iterable[Delivery]) -> None:
    """Replaces its bytes by a copy without those lines. `sharing` are all the deliveries that have those bytes."""
    readers = {each.table_name: each for each in (*sharing, delivery) if each.table_name in stage.unit.source.tables}
    with temporary_folder() as folder:
        with zipfile.ZipFile(packed := folder / "copy", "w") as archive:
            for table, each in readers.items():
                is_own = table == delivery.table_name
                with open_staged(stage, each) as staged, suppress(*() if is_own else UNREADABLE):
                    _copy(staged, lines if is_own else (), rows := folder / "rows")
                    archive.write(rows, f"{table}.parquet")
        stage.folder.write(stage.object_path(delivery) + ERASED, packed)
    _delete_all_but_what_is_left(stage, delivery)


def _delete_all_but_what_is_left(stage: Stage, delivery: Delivery) -> None:
    whole = stage.object_path(delivery)
    for name in (*(each for each in stage.kept if each.startswith(whole)), whole):
        stage.folder.delete(name)


def was_erased_from(stage: Stage, delivery: Delivery) -> bool:
    """Returns whether an erasure has replaced these bytes, for any table."""
    with ExitStack() as stack:
        return _archive(stack, stage, delivery) is not None


def drop(stage: Stage, delivery: Delivery, sharing: Iterable[Delivery]) -> None:
    """Call it for bytes that this table cannot read. Another table that can keeps its rows."""
    for other in (each for each in sharing if each.table_name != delivery.table_name):
        with suppress(*UNREADABLE):
            return cut_out(stage, other, (), sharing)
    stage.folder.write(stage.object_path(delivery) + ERASED, EMPTY_COPY)
    return _delete_all_but_what_is_left(stage, delivery)


def settled_by(reading: Reading) -> Settled:
    """Reads no further than it takes to know."""
    for _ in reading.batches:
        if reading.findings.settled:
            break
    assert reading.findings.settled is not None
    return reading.findings.settled


def _copy(staged: Staged, lines: Collection[int], file: Path) -> None:
    with staged.rows() as reading:
        settled = settled_by(reading)
    with staged.grid(staged.table_to_copy) as (name, grid):
        inner_name = "" if name == staged.delivery.path else name
        settled = replace(settled, erased_count=settled.erased_count + len(lines))
        copies.write_copy(staged.table, inner_name, grid, settled, lines, file)
