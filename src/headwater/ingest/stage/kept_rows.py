"""Converts a stage from before format 4, once, so that no reader needs a mode for an earlier version.

Today's readers refuse some files, and reject some rows, that an earlier version loaded. For each such delivery, this
keeps a copy of its cells as that version took them, and from then on the copy is read in its place. All other
deliveries are read from their own bytes, so a reader that has been mended mends their rows.
"""

import io
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from headwater.errors import DataError
from headwater.files import unicode_form
from headwater.ingest.formats import copies
from headwater.ingest.formats.grid import Batch, Grid, Settled, Wanted
from headwater.ingest.formats.text import Opener, Text, text_of
from headwater.ingest.stage import staged
from headwater.ingest.stage.manifests import Manifest, Stage
from headwater.ingest.values import dates
from headwater.ingest.values.cells import tidied
from headwater.ingest.values.reader import read_rows
from headwater.project.declarations.bronze_tables import SourceTable
from headwater.temporary import temporary_folder

log = logging.getLogger(__name__)

_BETWEEN_SAVES = 200


@dataclass(frozen=True)
class _Copy:
    first_format: int
    """The format under which its delivery was logged."""
    name: str
    """Within the source's folder, so that the folder can be renamed."""


@dataclass
class _Progress:
    through: int = 0
    """The last delivery that has been looked at."""
    is_done: bool = False
    copies: dict[int, _Copy] = field(default_factory=dict)
    """By delivery."""
    settings: list[str] = field(default_factory=list)
    """Those that the copies were made under."""


def with_kept_rows(stage: Stage) -> Stage:
    """Converts what is yet to be converted, and returns the stage with its copies. A kill only loses some progress."""
    try:
        progress = msgspec.json.decode(stage.folder.read(_progress_path(stage)), type=_Progress)
    except (FileNotFoundError, msgspec.DecodeError):
        progress = _Progress()
    if not progress.is_done:
        _convert(stage, progress)
    if progress.copies and progress.settings != _settings(stage):
        _copy_again(stage, progress)
    return replace(stage, kept=frozenset(f"{stage.unit.name}/{each.name}" for each in progress.copies.values()))


def _convert(stage: Stage, progress: _Progress) -> None:
    for number in range(progress.through + 1, stage.last_listed() + 1):
        if (manifest := stage.manifest(number)) and _may_have_been_loaded(stage, manifest):
            _keep_if_needed(stage, manifest, progress)
        progress.through = number
        if number % _BETWEEN_SAVES == 0:
            _save(stage, progress)
    progress.is_done, progress.settings = True, _settings(stage)
    _save(stage, progress)


def _copy_again(stage: Stage, progress: _Progress) -> None:
    """A setting such as `encoding` decides a file's cells, so declaring it must mend these deliveries too."""
    for number, copy in list(progress.copies.items()):
        manifest, old = stage.manifest(number), f"{stage.unit.name}/{copy.name}"
        if (
            manifest
            and manifest.delivery.table_name in stage.unit.source.tables
            and stage.kept_path(manifest.delivery) != old
        ):
            stage.folder.delete(old)
            _keep_if_needed(stage, replace(manifest, first_format=copy.first_format), progress)
    progress.settings = _settings(stage)
    _save(stage, progress)


def _settings(stage: Stage) -> list[str]:
    return list(map(stage.settings_for_cells, stage.unit.source.tables))


def _save(stage: Stage, progress: _Progress) -> None:
    stage.folder.write(_progress_path(stage), msgspec.json.encode(progress))


def _progress_path(stage: Stage) -> str:
    return f"{stage.unit.name}/converted.json"


def _may_have_been_loaded(stage: Stage, manifest: Manifest) -> bool:
    """Before format 3, a manifest did not always say."""
    delivery, load = manifest.delivery, manifest.load
    is_readable = bool(delivery.checksum) and delivery.table_name in stage.unit.source.tables
    return is_readable and (manifest.first_format < 3 or (manifest.first_format == 3 and bool(load and not load.error)))


def _keep_if_needed(stage: Stage, manifest: Manifest, progress: _Progress) -> None:
    """Keeps a copy if that has fewer rejects than the delivery's own bytes have today."""
    with suppress(*staged.UNREADABLE), staged.open_staged(stage, manifest.delivery) as file:
        rejects, is_before_0_3 = _count_rejects(file), manifest.first_format < 3
        rejected_then = manifest.load.invalid_count if manifest.load and not is_before_0_3 else 0
        if rejects <= rejected_then:
            return
        with temporary_folder() as folder:
            _write_as_it_was_read(file, copy := folder / "rows", is_before_0_3=is_before_0_3)
            if _count_rejects(replace(file, file=copy, is_copy=True)) < rejects:
                stage.folder.write(stage.kept_path(manifest.delivery), copy)
                log.info("Kept the rows of %s as an earlier version read them.", manifest.delivery.path)
                name = stage.kept_path(manifest.delivery).removeprefix(f"{stage.unit.name}/")
                progress.copies[manifest.delivery.delivery] = _Copy(manifest.first_format, name)


def _count_rejects(file: staged.Staged) -> float:
    """A refusal counts as infinitely many."""
    try:
        with file.rows() as reading:
            return sum(len(rows) - rows["_reason"].null_count for rows in reading.batches)
    except staged.UNREADABLE:
        return float("inf")


def _write_as_it_was_read(file: staged.Staged, copy: Path, *, is_before_0_3: bool) -> None:
    table, decode = file.table, _text_as_in_0_2 if is_before_0_3 else text_of

    was_trimmed = is_before_0_3 or file.stage.unit.source.type != "sql"
    make_lenient = partial(_lenient, is_before_0_3=is_before_0_3, was_trimmed=was_trimmed)

    def settled_under(settings: SourceTable) -> Settled:
        with file.grid(table, decode) as (name, grid):
            lenient = make_lenient(table, grid)
            reading = read_rows(
                settings, file.delivery, lenient, None, name=name, source_type=file.stage.unit.source.type
            )
            return staged.settled_by(reading)

    try:
        settled = settled_under(table)
    except DataError:  # 0.2 went by a single value that was against a setting
        settled = settled_under(table.model_copy(update={"date_order": None, "decimal_mark": None}))
    if is_before_0_3:
        settled = replace(settled, totals=[each for each in settled.totals if each[1] and table.total_rows == "skip"])
    settled = replace(settled, settings=(table.decimal_mark, table.date_order))
    with file.grid(whole := copies.with_any_text(table), decode) as (name, grid):
        inner_name = "" if name == file.delivery.path else name
        copies.write_copy(table, inner_name, make_lenient(whole, grid), settled, (), copy)


def _lenient(table: SourceTable, grid: Grid, *, is_before_0_3: bool, was_trimmed: bool) -> Grid:
    def read(wanted: Wanted) -> Iterator[Batch]:
        for batch in grid.read(wanted):
            batch = _without_flaws(table, batch, wanted) if is_before_0_3 else batch
            batch = replace(
                batch,
                columns={at: _as_taken(table, name, batch.columns[at], was_trimmed) for at, name in wanted.items()},
            )
            yield _without_empty_rows(batch) if grid.is_typed and any(map(table.is_required, table.columns)) else batch

    return replace(grid, read=read, objection=None)


def _as_taken(table: SourceTable, name: str, cells: pa.Array, was_trimmed: bool) -> pa.Array:
    """Up to 0.3, nanoseconds were cut off and NUL was dropped. Text is trimmed only where a rule would reject it."""
    column = table.columns[name]
    if not pa.types.is_string(cells.type):
        return cells
    if column.type == "timestamp":
        return dates.without_nanoseconds(cells)
    is_checked = name in table.key or column.pattern or column.allowed or column.prefix
    return (
        tidied(cells)
        if was_trimmed and is_checked and column.trim is not False
        else pc.replace_substring(cells, "\0", "")
    )


def _without_empty_rows(batch: Batch) -> Batch:
    has_a_value = reduce(pc.or_, map(pc.is_valid, batch.columns.values()))
    columns = {at: cells.filter(has_a_value) for at, cells in batch.columns.items()}
    return replace(
        batch, columns=columns, lines=batch.lines.filter(has_a_value), is_too_wide=batch.is_too_wide.filter(has_a_value)
    )


def _without_flaws(table: SourceTable, batch: Batch, wanted: Wanted) -> Batch:
    """0.2 took a short row as it was, an error in a sheet for no value, and `5 m` for five million."""
    columns = {}
    for at, cells in batch.columns.items():
        if pa.types.is_string(cells.type):
            is_flawed = pc.is_in(batch.lines, pa.array(list(batch.flaws.get(at, ())), pa.int64()))
            cells = pc.if_else(is_flawed, "", cells)
            if table.columns[wanted[at]].is_number:
                cells = pc.replace_substring_regex(pc.ascii_upper(tidied(cells)), r"(\d) ([KMBT])$", r"\1\2")
        columns[at] = cells
    return replace(batch, columns=columns, flaws={})


def _text_as_in_0_2(open_bytes: Opener, code_page: str | None) -> Text:
    """That version refused nothing, and let the first megabyte that was not ASCII decide."""
    with open_bytes() as file:
        encoding = unicode_form(file.read(4))
        file.seek(0)
        blocks = iter(lambda: file.read(2**20) + file.readline(2**20), b"")
        sample = next((each for each in blocks if not each.isascii()), b"")
    if encoding == "utf-8" and not Text(partial(io.BytesIO, sample), encoding).is_valid():
        encoding = code_page or "windows-1252"
    return Text(open_bytes, encoding, errors="replace")
