"""Text with a row a line. A quote is taken as the standard says, unless the lines show that it is only a character."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

from headwater.errors import AmbiguityError, DataError
from headwater.ingest.reading import headers
from headwater.ingest.reading.grid import Batch, Grid, Row, Wanted, batches
from headwater.ingest.reading.text import MAX_LINE_LENGTH, Text
from headwater.project.sources import SourceTable

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))

_SEPARATORS = ",;\t|"
_SELDOM_QUOTED = "\t|"
_SHORT = "fewer cells than the header (if only empty ones are left off its end, set allow_short_rows)"
_SWALLOWS = "a quoted cell holds lines that look like rows (set quoted to true or false)"


def read_delimited(text: Text, table: SourceTable) -> Grid:
    found = {each: headers.find(table, _one_header(_roughly(text, each, table))) for each in _SEPARATORS}
    separator = max(found, key=lambda each: found[each].score)
    header = found[separator]
    if not header.cells:
        raise DataError("it is empty.")
    splitter = _Splitter(text, separator, table, header)

    def read(wanted: Wanted) -> Iterator[Batch]:
        rows = (row for row in _one_header(splitter.rows()) if row[0] > header.line)
        for batch in batches(rows, len(header.cells), list(wanted)):
            yield replace(batch, flaws={None: splitter.take_flaws()})

    return Grid(header.cells, read, is_point_usual=separator == ",", may_have_totals=True)


def _roughly(text: Text, separator: str, table: SourceTable) -> Iterator[Row]:
    """Well enough to find the header."""
    quote = None if table.quoted is False else '"'
    reader = csv.reader(text.lines(), delimiter=separator, skipinitialspace=True, quotechar=quote)
    line = 1
    with suppress(csv.Error):
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1


def _one_header(rows: Iterator[Row]) -> Iterator[Row]:
    """pandas saves two levels of headers as three lines: `Price,Close`, `Ticker,7203.T`, `Date,`.

    Where the second level has one value, it becomes a column.
    """
    top = list(islice(rows, 3))
    if len(top) == 3:
        (_, names), (_, level), (line, index) = top
        is_alike = len(names) == len(level) == len(index) > 1 and len(set(level[1:])) == 1
        if is_alike and all(level) and index[0].casefold() in ("date", "datetime") and not any(index[1:]):
            header: Row = (line, [level[0], index[0], *names[1:]])
            return chain([header], ((at, [level[1], *cells] if any(cells) else cells) for at, cells in rows))
    return chain(top, rows)


class _Splitter:
    def __init__(self, text: Text, separator: str, table: SourceTable, header: headers.Header) -> None:
        self._lines = enumerate(text.lines(), 1)
        self._put_back: list[tuple[int, str]] = []
        self._separator, self._table, self._header = separator, table, header
        self._width = self._least_width = 0
        self._flaws: dict[int, str] = {}
        padding, between = "[ ]*+" if separator == "\t" else "[ \t]*+", re.escape(separator)
        cell = rf'(?:[ ]*+"(?:[^"]|"")*+"{padding}|[ ]*+(?!")[^{between}\r\n]*+)'
        self._padded_row = re.compile(rf"{cell}(?:{between}{cell})*+[\r\n]*")

    def rows(self) -> Iterator[Row]:
        separator, heeds_quotes = self._separator, self._table.quoted is not False
        if not self._header.line:
            self._expect(self._header.cells)
        while found := self._put_back.pop() if self._put_back else next(self._lines, None):
            number, line = found
            cells = (
                self._quoted_row(number, line) if '"' in line and heeds_quotes else line.rstrip("\r\n").split(separator)
            )
            if len(cells) < self._least_width and line.strip():
                self._flaws[number] = _SHORT
            elif number == self._header.line:
                self._expect(cells)
            yield number, cells

    def take_flaws(self) -> dict[int, str]:
        flaws, self._flaws = self._flaws, {}
        return flaws

    def _expect(self, header: Sequence[str]) -> None:
        """A separator at the end of the header makes no column."""
        self._width = len(header)
        named = [at for at, name in enumerate(self._header.cells, 1) if name.strip()]
        unnamed_at_end = len(self._header.cells) - max(named, default=0)
        self._least_width = 0 if self._table.allow_short_rows else len(header) - unnamed_at_end

    def _quoted_row(self, number: int, line: str) -> list[str]:
        taken: list[tuple[int, str]] = []
        try:
            cells = self._parse(line, taken, is_strict=True)
        except csv.Error as error:
            return self._irregular_row(number, line, taken, error)
        if self._table.quoted or (not taken and len(cells) >= self._width):
            return cells
        if self._is_unquoted(line, taken):
            return self._unquoted(line, taken)
        if taken and self._are_rows([line, *(each for _, each in taken)]):
            self._flaws[number] = _SWALLOWS
        return cells

    def _irregular_row(self, number: int, line: str, taken: list[tuple[int, str]], error: csv.Error) -> list[str]:
        if (
            not self._table.quoted
            and self._is_unquoted(line, taken)
            and (taken or not self._padded_row.fullmatch(line))
        ):
            return self._unquoted(line, taken)
        self._put_back += reversed(taken)
        taken = []
        with suppress(csv.Error):
            cells = self._parse(line, taken, is_strict=False)
            if self._padded_row.fullmatch("".join([line, *(each for _, each in taken)])):
                return cells  # with spaces after a closing quote
        raise AmbiguityError(
            f"line {number} cannot be read: {error}. Check its quotes, unless no cell is quoted.", "quoted: false"
        )

    def _parse(self, line: str, taken: list[tuple[int, str]], *, is_strict: bool) -> list[str]:
        """Notes the further lines that the row takes."""

        def lines() -> Iterator[str]:
            yield line
            while found := self._put_back.pop() if self._put_back else next(self._lines, None):
                taken.append(found)
                yield found[1]

        return next(csv.reader(lines(), delimiter=self._separator, skipinitialspace=True, strict=is_strict))

    def _is_unquoted(self, line: str, taken: list[tuple[int, str]]) -> bool:
        """Databases write tabs and bars with no quoting. Then this line is a whole row, and so is the next."""
        following = [each for _, each in taken if each.strip()][:1]
        return self._separator in _SELDOM_QUOTED and all(map(self._is_as_wide, [line, *following]))

    def _unquoted(self, line: str, taken: list[tuple[int, str]]) -> list[str]:
        self._put_back += reversed(taken)
        return line.rstrip("\r\n").split(self._separator)

    def _are_rows(self, lines: list[str]) -> bool:
        """As against the lines of an address, which may have as many commas."""
        starts_with_digit = {line.lstrip('" ')[:1].isdigit() for line in lines}
        return self._width > 1 and len(starts_with_digit) == 1 and all(map(self._is_as_wide, lines))

    def _is_as_wide(self, line: str) -> bool:
        return line.count(self._separator) + 1 == self._width
