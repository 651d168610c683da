"""Text with a row a line. A quote is taken as the standard says, unless the lines show that it is only a character."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from statistics import multimode

from headwater.errors import AmbiguityError, DataError
from headwater.ingest.formats.grid import Batch, Grid, Misshape, Wanted, as_batches, batches
from headwater.ingest.formats.regular_blocks import Shape, split_if_regular
from headwater.ingest.formats.text import BYTE_ORDER_MARK, MAX_LINE_LENGTH, Text
from headwater.ingest.values import headers
from headwater.ingest.values.headers import Row
from headwater.project.declarations.bronze_tables import SourceTable

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))

_SEPARATORS = ",;\t|"
_TWO_LEVEL_LINES = 3
_SELDOM_QUOTED = "\t|"


def read_delimited(text: Text, table: SourceTable) -> Grid:
    separator, header, top = ",", headers.Header(-1, 0, ()), list[Row]()
    for each in _SEPARATORS:
        rows = list(islice(_roughly(text, each, table), 2 * headers.HEADER_WITHIN_LINES + _TWO_LEVEL_LINES))
        if (found := headers.find(table, _one_header(iter(rows)))).score > header.score:
            separator, header, top = each, found, rows
        if headers.is_perfect(table, header):
            break
    if not header.cells:
        raise DataError("it is empty.")
    splitter = _Splitter(text, separator, table, header, _usual_surplus(_one_header(iter(top)), header))

    def read(wanted: Wanted) -> Iterator[Batch]:
        if _has_two_levels(top):
            return splitter.in_batches(islice(_one_header(splitter.all_rows()), 1, None), list(wanted))
        return splitter.below_header(list(wanted))

    return Grid(header.cells, read, is_point_usual=separator == ",", may_have_totals=True)


def _roughly(text: Text, separator: str, table: SourceTable) -> Iterator[Row]:
    """Splits the rows well enough to find the header."""
    quote = None if table.quoted is False else '"'
    reader = csv.reader(text.lines(), delimiter=separator, skipinitialspace=True, quotechar=quote)
    line = 1
    with suppress(csv.Error):
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1


def _usual_surplus(top: Iterator[Row], header: headers.Header) -> int:
    """Some programs end every row with a separator, but not the header."""
    widths = [len(cells) for line, cells in top if line > header.line and any(cells)]
    return max(max(multimode(widths), default=0) - len(header.cells), 0)


def _one_header(rows: Iterator[Row]) -> Iterator[Row]:
    """pandas saves two levels of headers as three lines: `Price,Close`, `Ticker,7203.T`, `Date,`.

    Where the second level has one value, it becomes a column.
    """
    if not _has_two_levels(top := list(islice(rows, _TWO_LEVEL_LINES))):
        return chain(top, rows)
    (_, names), (_, level), (line, index) = top
    header: Row = (line, [level[0], index[0], *names[1:]])
    return chain([header], ((at, [level[1], *cells] if any(cells) else cells) for at, cells in rows))


def _has_two_levels(top: list[Row]) -> bool:
    if len(top) < _TWO_LEVEL_LINES:
        return False
    (_, names), (_, level), (_, index) = top[:_TWO_LEVEL_LINES]
    is_alike = len(names) == len(level) == len(index) > 1 and len(set(level[1:])) == 1
    return is_alike and all(level) and index[0].casefold() in ("date", "datetime") and not any(index[1:])


class _Splitter:
    """Goes through a file a block of lines at a time. Arrow splits a regular block, and this class any other."""

    def __init__(self, text: Text, separator: str, table: SourceTable, header: headers.Header, surplus: int) -> None:
        self._blocks = text.blocks()
        self._line_count = 0
        """Of the blocks that have been begun."""
        self._put_back: list[tuple[int, str]] = []
        """The lines of those blocks that are yet to be split, with the next one last."""
        self._separator, self._table, self._header = separator, table, header
        self._trims = all(each.trim is not False for each in table.columns.values())
        self._width = self._least_width = 0
        self._surplus, self._most_width = surplus, MAX_LINE_LENGTH
        self._flaws: dict[int, str] = {}
        padding, between = "[ ]*+" if separator == "\t" else "[ \t]*+", re.escape(separator)
        cell = rf'(?:[ ]*+"(?:[^"]|"")*+"{padding}|[ ]*+(?!")[^{between}\r\n]*+)'
        self._padded_row = re.compile(rf"{cell}(?:{between}{cell})*+[\r\n]*")
        if not header.line:
            self._expect(header.cells)

    def all_rows(self) -> Iterator[Row]:
        for block in self._blocks:
            self._begin(block)
            yield from self._rows_of_begun_blocks()

    def below_header(self, positions: list[int]) -> Iterator[Batch]:
        if self._header.line:
            next((line for line, _ in self.all_rows() if line >= self._header.line), None)
        rest = "".join(line for _, line in reversed(self._put_back))
        self._line_count, self._put_back = self._line_count - len(self._put_back), []
        shape = Shape(self._separator, self._table.quoted is not False, len(self._header.cells), self._surplus)
        for block in filter(None, chain([rest], self._blocks)):
            columns = split_if_regular(block, shape, positions) if self._width == shape.width else None
            if columns is None:
                self._begin(block)
                yield from self.in_batches(self._rows_of_begun_blocks(), positions)
            else:
                yield from as_batches(columns, self._line_count + 1)
                self._line_count += len(columns[positions[0]])

    def in_batches(self, rows: Iterator[Row], positions: list[int]) -> Iterator[Batch]:
        for batch in batches(rows, len(self._header.cells), positions):
            flaws, self._flaws = self._flaws, {}
            yield replace(batch, flaws={None: flaws})

    def _begin(self, block: str) -> None:
        lines = [line.removeprefix(BYTE_ORDER_MARK) for line in io.StringIO(block, newline="")]
        self._put_back = list(enumerate(lines, self._line_count + 1))[::-1]
        self._line_count += len(lines)

    def _rows_of_begun_blocks(self) -> Iterator[Row]:
        separator, heeds_quotes = self._separator, self._table.quoted is not False
        while self._put_back:
            number, line = self._put_back.pop()
            is_plain = '"' not in line or not heeds_quotes
            cells = line.rstrip("\r\n").split(separator) if is_plain else self._quoted_row(number, line)
            if len(cells) < self._least_width and line.strip():
                self._flaws[number] = Misshape.SHORT
            elif len(cells) > self._most_width and self._only_blanks_are_too_many(cells):
                self._flaws[number] = Misshape.SHIFTED
            elif number == self._header.line:
                self._expect(cells)
            yield number, cells

    def _expect(self, header: Sequence[str]) -> None:
        """A separator at the end of the header makes no column."""
        self._width, self._most_width = len(header), len(header) + self._surplus
        named = [at for at, name in enumerate(self._header.cells, 1) if name.strip()]
        unnamed_at_end = len(self._header.cells) - max(named, default=0)
        self._least_width = len(header) - unnamed_at_end

    def _only_blanks_are_too_many(self, cells: Sequence[str]) -> bool:
        """They may have been pushed there by a separator within a cell."""
        return bool(cells[self._width - 1].strip()) and not "".join(cells[self._width :]).strip()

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
        if self._has_swallowed_rows(line, taken):
            self._flaws[number] = Misshape.SWALLOWS_ROWS
        return cells

    def _irregular_row(self, number: int, line: str, taken: list[tuple[int, str]], error: csv.Error) -> list[str]:
        is_only_padded = not taken and self._padded_row.fullmatch(line)
        if not self._table.quoted and not is_only_padded and self._is_unquoted(line, taken):
            return self._unquoted(line, taken)
        self._put_back += reversed(taken)
        taken = []
        with suppress(csv.Error):
            cells = self._parse(line, taken, is_strict=False)
            if self._padded_row.fullmatch("".join([line, *(each for _, each in taken)])):
                return cells  # with spaces after a closing quote
        raise AmbiguityError(
            f"line {number} cannot be read: {error}. Check its quotes, and double those inside a cell, "
            "unless no cell is quoted.",
            "quoted: false",
        )

    def _parse(self, line: str, taken: list[tuple[int, str]], *, is_strict: bool) -> list[str]:
        """Notes the further lines that the row takes."""

        def lines() -> Iterator[str]:
            yield line
            while True:
                if not self._put_back:
                    self._begin(next(self._blocks, ""))
                if not self._put_back:
                    return
                taken.append(self._put_back.pop())
                yield taken[-1][1]

        return next(csv.reader(lines(), delimiter=self._separator, skipinitialspace=self._trims, strict=is_strict))

    def _is_unquoted(self, line: str, taken: list[tuple[int, str]]) -> bool:
        """Databases write tabs and bars with no quoting. Then this line is a whole row, and so is the next."""
        following = [each for _, each in taken if each.strip()][:1]
        is_a_row = self._is_as_wide(line) and all(self._is_like_a_row(each, line) for each in following)
        return self._separator in _SELDOM_QUOTED and is_a_row

    def _unquoted(self, line: str, taken: list[tuple[int, str]]) -> list[str]:
        self._put_back += reversed(taken)
        return line.rstrip("\r\n").split(self._separator)

    def _has_swallowed_rows(self, line: str, taken: list[tuple[int, str]]) -> bool:
        following = [each for _, each in taken if each.strip()]
        rows = sum(self._is_like_a_row(each, line) for each in following)
        return self._width > 1 and self._is_as_wide(line) and 2 * rows >= len(following) > 0

    def _is_like_a_row(self, line: str, first: str) -> bool:
        """Tells a row from a line of an address or a note, which may have as many separators."""
        start = line.lstrip('" ')[:1]
        starts_alike = start.isdigit() if first.lstrip('" ')[:1].isdigit() else start != self._separator
        return starts_alike and line.count(self._separator) + 1 >= self._width

    def _is_as_wide(self, line: str) -> bool:
        return line.count(self._separator) + 1 == self._width
