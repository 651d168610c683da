"""Picks the cells of a table's declared columns out of a grid, and passes over the rows that are not data."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, reduce
from itertools import product
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc

from headwater.errors import DataError
from headwater.ingest.formats.grid import Batch, Grid, Misshape
from headwater.ingest.formats.partitions import partition_values
from headwater.ingest.values import headers
from headwater.ingest.values.read_table import HASHES, declared_names
from headwater.ingest.values.text_bytes import has_byte, has_only_bytes
from headwater.project.declarations.bronze_tables import SourceTable

NO_VALUE = ("", "-", "--", "null", "none", "nan", "nat", "na", "n/a", "#n/a", "<na>", "\N{EN DASH}", "\N{EM DASH}")
_REASONS: dict[str, str] = {
    Misshape.SHORT: "fewer cells than the header (if only empty ones are left off its end, set allow_short_rows)",
    Misshape.SHIFTED: "more cells than the header and the other rows",
    Misshape.SWALLOWS_ROWS: "a quoted cell holds lines that look like rows (set quoted to true or false)",
}
_BLANKS = {"text": ("",), "json": ("", "null")}


def folder_columns(table: SourceTable, path: str, header: Sequence[str]) -> dict[str, str | None]:
    """Returns the declared columns that the file lacks and that its folders have, like `region=north/`."""
    values = {headers.column_for(table, name): value for name, value in partition_values(path).items()}
    in_file = headers.wanted_of(table, header).values() if values else ()
    return {name: value for name, value in values.items() if name and name not in in_file}


def declared_cells(
    table: SourceTable, path: str, name: str, grid: Grid, *, keeps_blank_rows: bool
) -> Iterator[pa.RecordBatch]:
    """Yields the cells of each declared column that the file has, with `_line` and what is wrong with each row.

    `name` is the same as `path`, unless the file was in an archive.
    """
    header, wanted = grid.header, headers.wanted_of(table, grid.header)
    headers.require_columns(table, [*header, *folder_columns(table, path, header)])
    if set(wanted.values()) <= HASHES.keys():
        listed = ", ".join(declared_names(table))
        raise DataError(f"it has none of the columns {listed}. If it has no header, set `header`.")
    wide = headers.unpivoted(table, header)
    plain = {at: column for at, column in wanted.items() if at not in wide}

    for batch in grid.read(wanted):
        own = {column: _cleaned(table, column, batch.columns[at], grid) for at, column in plain.items()}
        constants = _from_name(table, batch.part or name, own) | folder_columns(table, path, header)
        constants |= folder_columns(table, batch.part or "", header)
        shared = {column: _repeated(table, column, text, batch, grid) for column, text in constants.items()}
        if table.unpivot is None or not wide:
            yield _data_rows(table, grid, batch, own, shared, plain, keeps_blank_rows)
            continue
        for at in wide:
            label = {table.unpivot.name: _repeated(table, table.unpivot.name, header[at].strip(), batch, grid)}
            value = {table.unpivot.value: _cleaned(table, table.unpivot.value, batch.columns[at], grid)}
            yield _data_rows(table, grid, batch, own | label | value, shared, [*plain, at], keeps_blank_rows)


def tidied(text: pa.Array) -> pa.Array:
    """Removes the spaces around each text, and NUL, with which fixed-width exports pad."""
    if has_only_bytes(text, b"!", b"~"):
        return text
    return pc.utf8_trim_whitespace(pc.replace_substring(text, "\0", "") if has_byte(text, b"\0") else text)


def _from_name(table: SourceTable, name: str, in_file: Iterable[str]) -> dict[str, str | None]:
    lacking = [column for column, each in table.columns.items() if each.default and column not in in_file]
    # A browser saves a second download as "SAP.DE (1).csv".
    return dict.fromkeys(lacking, re.sub(r" ?\(\d+\)$", "", PurePosixPath(name).stem).strip()) if lacking else {}


def _repeated(table: SourceTable, column: str, text: str | None, batch: Batch, grid: Grid) -> pa.Array:
    return _cleaned(table, column, pa.repeat(pa.scalar(text, pa.string()), len(batch.lines)), grid)


def _cleaned(table: SourceTable, name: str, cells: pa.Array, grid: Grid) -> pa.Array:
    """Puts nulls for blanks. `NA` is no value in a number, and a ticker in text.

    Nobody typed a stray space around a program's text, and there an empty text is not a null.
    """
    column = table.columns[name]
    if not pa.types.is_string(cells.type):
        return cells
    if not column.is_verbatim(is_typed=grid.is_typed):
        cells = tidied(cells)
    elif grid.is_typed and not table.is_required(name):
        return cells
    blanks = _BLANKS.get(column.type, NO_VALUE)
    if (pc.min(pc.binary_length(cells)).as_py() or 0) > max(map(len, blanks)):
        return cells
    is_blank = pc.is_in(cells, _in_any_case(blanks))
    return pc.if_else(is_blank, pa.scalar(None, pa.string()), cells) if is_blank.true_count else cells


@cache
def _in_any_case(words: tuple[str, ...]) -> pa.Array:
    spellings = ("".join(letters) for word in words for letters in product(*({each, each.upper()} for each in word)))
    return pa.array(list(spellings), pa.string())


def _data_rows(
    table: SourceTable,
    grid: Grid,
    batch: Batch,
    own: dict[str, pa.Array],
    shared: dict[str, pa.Array],
    positions: Iterable[int],
    keeps_blank_rows: bool,
) -> pa.RecordBatch:
    """`own` are the cells of the rows, and `shared` those that come from the file's path."""
    notes = {"_line": batch.lines, "_is_too_wide": batch.is_too_wide, "_flaw": _flaws(table, batch, positions)}
    notes["_is_misshapen"] = misshapen_rows(table, batch)
    rows = pa.record_batch(own | shared | notes)
    skips_keys = table.skip_empty_rows or table.unpivot  # a wide table's empty cell is no row
    valued = [cells for name, cells in own.items() if not (skips_keys and name in (*table.key, *HASHES))] or list(
        own.values()
    )
    tests = [] if grid.is_typed else _other_than_header(batch, grid.header)
    if (skips_keys or not keeps_blank_rows) and all(each.null_count for each in valued):
        tests.append(reduce(pc.or_, map(pc.is_valid, valued), batch.is_too_wide))
    return rows.filter(reduce(pc.and_, tests)) if tests else rows


def _other_than_header(batch: Batch, header: Sequence[str]) -> list[pa.Array]:
    """Returns a mask if the header comes again, as in joined exports. One column could say its name by chance."""
    repeats = None
    for at, text in batch.columns.items() if len(batch.columns) > 1 else ():
        is_name = pc.equal(text, pa.scalar(header[at], pa.string()))
        repeats = is_name if repeats is None else pc.and_(repeats, is_name)
        if not repeats.true_count:
            return []
    return [] if repeats is None else [pc.invert(repeats.fill_null(False))]


def _flaws_of_rows(table: SourceTable, batch: Batch) -> dict[int, str]:
    allowed = Misshape.SHORT if table.allow_short_rows else None
    return {line: flaw for line, flaw in batch.flaws.get(None, {}).items() if flaw != allowed}


def misshapen_rows(table: SourceTable, batch: Batch) -> pa.Array:
    """Returns a mask of the rows whose cells may not be in their columns."""
    lines = [line for line, flaw in _flaws_of_rows(table, batch).items() if flaw in _REASONS]
    return pc.or_(batch.is_too_wide, pc.is_in(batch.lines, pa.array(lines, pa.int64()))) if lines else batch.is_too_wide


def _flaws(table: SourceTable, batch: Batch, positions: Iterable[int]) -> pa.Array:
    by_line = {line: flaw for at in positions for line, flaw in batch.flaws.get(at, {}).items()}
    by_line |= {line: _REASONS.get(flaw, flaw) for line, flaw in _flaws_of_rows(table, batch).items()}
    if not by_line:
        return pa.nulls(len(batch.lines), pa.string())
    places = pc.index_in(batch.lines, pa.array(list(by_line), pa.int64()))
    return pa.array(list(by_line.values()), pa.string()).take(places)
