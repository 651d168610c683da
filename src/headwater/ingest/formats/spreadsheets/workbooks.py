"""One sheet of a workbook, read as a person sees it."""

import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from headwater.errors import AmbiguityError, DataError
from headwater.ingest.formats.grid import Batch, Grid, Wanted, batches
from headwater.ingest.formats.spreadsheets.sheet_details import Details, Range, details_of
from headwater.ingest.values import headers
from headwater.ingest.values.headers import Row
from headwater.ingest.values.numbers import unmistakable
from headwater.project.declarations.bronze_tables import SourceTable

MAX_UNPACKED_MEGABYTES = 1024
_MERGED_NUMBER = "is merged over several rows (set merged_numbers to each_row or first_row)"


def read_workbook(file: Path, table: SourceTable) -> Grid:
    try:
        _require_small(file)
        with file.open("rb") as content:
            book = CalamineWorkbook.from_filelike(content)
        sheet, header, objection = _choose(book, table)
        details = _details(file, book, sheet.name)
        cells = _Cells(sheet, details, table, header.line)
    except (CalamineError, zipfile.BadZipFile, SyntaxError, LookupError) as error:
        raise DataError(f"it is not a workbook that can be opened: {error}.") from None

    def read(wanted: Wanted) -> Iterator[Batch]:
        rows = cells.rows(wanted)
        for batch in batches(rows, len(header.cells), list(wanted)):
            yield replace(batch, flaws=cells.take_flaws())

    objection = objection or _uncalculated(details, table, header)
    sheets = sorted(book.sheet_names, key=lambda name: name != sheet.name)
    return Grid(header.cells, read, may_have_totals=True, objection=objection, sheets=sheets)


def _uncalculated(details: Details, table: SourceTable, header: headers.Header) -> DataError | None:
    wanted = headers.wanted_of(table, header.cells)
    if not (lacking := [(row, at) for row, at in details.uncalculated if at in wanted and row >= header.line]):
        return None
    row, at = min(lacking)
    return DataError(
        f"its formulas have no saved values, such as that of {wanted[at]} in row {row + 1}. "
        "Open it in a spreadsheet, and save it again."
    )


def _require_small(file: Path) -> None:
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as packed:
            if sum(each.file_size for each in packed.infolist()) > MAX_UNPACKED_MEGABYTES * 2**20:
                raise DataError(f"it unpacks to over {MAX_UNPACKED_MEGABYTES:,} MB. Save it as CSV.")


def _choose(book: CalamineWorkbook, table: SourceTable) -> tuple[CalamineSheet, headers.Header, DataError | None]:
    """Returns the sheet with the rows, its header, and why it may be the wrong one.

    Notes have none of the columns, and a sheet to look things up in has only the key.
    """
    names = book.sheet_names
    if table.sheet is not None:
        names = [each for each in names if each.strip().casefold() == table.sheet.strip().casefold()]
        if not names:
            raise DataError(f"it has no sheet '{table.sheet}', only {', '.join(book.sheet_names)}.")
    sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    found = {name: headers.find(table, _top(sheet)) for name, sheet in sheets.items()}
    best = max(found, key=lambda name: found[name].score)
    if not found[best].cells:
        raise DataError("it is empty.")
    if len(rivals := [name for name in found if headers.could_hold_rows(table, found[name].cells)]) > 1:
        raise AmbiguityError(f"the sheets {', '.join(rivals)} all hold such rows, and only one is read.", "sheet")
    chosen = rivals[0] if rivals else best
    visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    objection = None
    if chosen not in visible and any(found[name].cells for name in found.keys() & visible):
        objection = AmbiguityError(f"only the hidden sheet {chosen} has the table's columns.", "sheet")
    return sheets[chosen], found[chosen], objection


def _details(file: Path, book: CalamineWorkbook, sheet: str) -> Details:
    details = details_of(file, sheet)
    with suppress(MergedCellsNotSupported):
        details.merged = book.get_sheet_by_name(sheet, load_merged_cells=True).merged_cell_ranges
    return details


def _top(sheet: CalamineSheet) -> Iterator[Row]:
    rows = sheet.to_python(skip_empty_area=False, nrows=headers.HEADER_WITHIN_LINES)
    return ((line, list(map(_text, cells))) for line, cells in enumerate(rows, 1))


def _text(value: object) -> str:
    """A sheet keeps the ticker 7203 as 7203.0, and 3 * 0.1 as 0.30000000000000004."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.15g}"
    return str(value)


@dataclass(frozen=True)
class _Covered:
    """A cell below or beside the first of a merged range."""

    first: tuple[int, int]


def _undeclared_text(value: object) -> str:
    return "" if isinstance(value, _Covered) else _text(value)


class _Cells:
    def __init__(self, sheet: CalamineSheet, details: Details, table: SourceTable, header_line: int) -> None:
        self._table, self._header_line = table, header_line
        self._values: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        self._details = details
        self._flaws: defaultdict[int | None, dict[int, str]] = defaultdict(dict)
        for merged in details.merged:
            self._mark_covered(merged)

    def rows(self, wanted: Wanted) -> Iterator[Row]:
        for row in range(self._header_line, len(self._values)):
            values = self._values[row]
            cells = [
                self._read(row, at, wanted[at]) if at in wanted else _undeclared_text(value)
                for at, value in enumerate(values)
            ]
            yield row + 1, cells

    def take_flaws(self) -> dict[int | None, dict[int, str]]:
        flaws, self._flaws = self._flaws, defaultdict(dict)
        return flaws

    def _mark_covered(self, merged: Range) -> None:
        (top, left), (bottom, right) = merged
        if not self._header_line <= top < len(self._values) or left >= len(self._values[top]):
            return
        for row in range(top, min(bottom + 1, len(self._values))) if self._values[top][left] != "" else ():
            for column in range(left, min(right + 1, len(self._values[row]))):
                if (row, column) != (top, left):
                    self._values[row][column] = _Covered((top, left))

    def _read(self, row: int, at: int, name: str) -> str:
        value = self._values[row][at]
        if isinstance(value, _Covered):
            return self._read_covered(row, at, name, value)
        if error := self._error_at(row, at):
            self._flaws[at][row + 1] = f"{name} is the error {error}"
            return error
        if self._table.columns[name].type == "text" and (shown := self._details.shown.get((row, at))):
            return shown
        is_amount = isinstance(value, float) and self._table.columns[name].is_number
        return unmistakable(_text(value)) if is_amount else _text(value)

    def _error_at(self, row: int, at: int) -> str | None:
        value = self._values[row][at]
        return value.value if isinstance(value, CellError) else self._details.errors.get((row, at))

    def _read_covered(self, row: int, at: int, name: str, covered: _Covered) -> str:
        """A name that is merged over some rows is that of each. An amount may be theirs together."""
        top, left = covered.first
        if at != left:
            self._flaws[at][row + 1] = f"{name} is merged with another column"
            return ""
        is_amount = self._table.columns[name].is_number and name not in self._table.key
        if is_amount and self._table.merged_numbers is None:
            self._flaws[at][row + 1] = f"{name} {_MERGED_NUMBER}"
        if is_amount and self._table.merged_numbers != "each_row":
            return ""
        text = self._read(top, left, name)
        if flaw := self._flaws[at].get(top + 1):
            self._flaws[at][row + 1] = flaw
        return text
