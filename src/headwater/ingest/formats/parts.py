"""Reads the parts of a dataset as one grid, whose lines count on from one part to the next."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from shutil import copyfileobj

import pyarrow as pa
import pyarrow.compute as pc

from headwater.errors import DataError
from headwater.ingest.formats.grid import Batch, Grid, Wanted, require_few
from headwater.ingest.formats.signatures import format_of
from headwater.ingest.values import headers
from headwater.project.declarations.bronze_tables import SourceTable
from headwater.temporary import temporary_folder

_LARGEST_EMPTY_GZIP = 300

OpenGrid = Callable[[str, Path], AbstractContextManager[tuple[str, Grid]]]
_Slot = tuple[str, int]
"""What a position of a header stands for in every part: a declared column or another name, and which one of those."""


def read_dataset(file: Path, table: SourceTable, open_grid: OpenGrid) -> Grid:
    with zipfile.ZipFile(file) as archive:
        names = [each.filename for each in archive.infolist() if not _is_empty(archive, each)]
    if not names:
        return Grid(list(table.columns), lambda _: iter(()))
    header: dict[_Slot, str] = {}
    declared: dict[str, set[str]] = {}
    for name in reversed(names):
        with _opened(file, name, open_grid) as first:
            if first.objection:
                raise first.objection
            header |= dict(zip(_slots(table, first), first.header, strict=True))
            declared[name] = set(headers.wanted_of(table, first.header).values())
            require_few(header)
    if not first.is_typed:  # a JSON file has no field for a column that is null in all its rows
        _require_alike(declared)
    position_of = {slot: at for at, slot in enumerate(header)}

    def read(wanted: Wanted) -> Iterator[Batch]:
        lines_before = 0
        for name in names:
            with _opened(file, name, open_grid) as grid:
                positions = {at: position_of[slot] for at, slot in enumerate(_slots(table, grid))}
                own = {at: wanted[shared] for at, shared in positions.items() if shared in wanted}
                if not own:
                    raise DataError(f"it has none of the columns {', '.join(table.columns)}.")
                last_line = 0
                for batch in grid.read(own):
                    yield _in_dataset(batch, name, positions, wanted, lines_before)
                    last_line = batch.lines[-1].as_py() if len(batch.lines) else last_line
            lines_before += last_line

    return replace(first, header=list(header.values()), read=read)


def _is_empty(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> bool:
    """Spark leaves empty parts. A gzip file ends with the checksum and the size of its content."""
    content = archive.read(part) if part.file_size < _LARGEST_EMPTY_GZIP else None
    return content is not None and (not content or (format_of(content) == "gzip" and content.endswith(bytes(8))))


@contextmanager
def _opened(dataset: Path, name: str, open_grid: OpenGrid) -> Iterator[Grid]:
    with temporary_folder() as folder:
        copy = folder / "part"
        with zipfile.ZipFile(dataset) as archive, archive.open(name) as content, copy.open("wb") as target:
            copyfileobj(content, target, 2**20)
        try:
            with open_grid(name, copy) as (_, grid):
                yield grid
        except DataError as error:
            error.args = (f"in its part {name}, {error}",)
            raise


def _slots(table: SourceTable, grid: Grid) -> list[_Slot]:
    wide = headers.unpivoted(table, grid.header)
    columns = {at: name for at, name in headers.wanted_of(table, grid.header).items() if at not in wide}
    seen: dict[str, int] = {}
    slots = []
    for at, name in enumerate(grid.header):
        meaning = columns.get(at, name)
        seen[meaning] = seen.get(meaning, 0) + 1
        slots.append((meaning, seen[meaning]))
    return slots


def _require_alike(columns_by_part: dict[str, set[str]]) -> None:
    everything = set().union(*columns_by_part.values())
    for name, columns in columns_by_part.items():
        if lacking := sorted(everything - columns):
            raise DataError(f"its part {name} has no column '{lacking[0]}', which other parts have.")


def _in_dataset(batch: Batch, name: str, positions: dict[int, int], wanted: Wanted, lines_before: int) -> Batch:
    given = {positions[at]: cells for at, cells in batch.columns.items()}
    columns = {at: given[at] if at in given else pa.nulls(len(batch.lines), pa.string()) for at in wanted}
    flaws = {
        None if at is None else positions[at]: {line + lines_before: flaw for line, flaw in by_line.items()}
        for at, by_line in batch.flaws.items()
    }
    return Batch(columns, pc.add(batch.lines, lines_before), batch.is_too_wide, flaws, name)
