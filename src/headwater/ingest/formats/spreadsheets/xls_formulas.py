"""Finds the formulas of an .xls file that were never worked out. No library tells them from those that give nothing.

Such a file is a row of records, as Microsoft's [MS-XLS] describes them. Each starts with its type and its length.
"""

import struct
from collections.abc import Iterator
from mmap import mmap

_FORMULA, _END, _SHEET, _CALCULATED_BY = 0x0006, 0x000A, 0x0085, 0x01C1
_BEGINNINGS = (0x0809, 0x0409, 0x0209, 0x0009)
_EMPTY_TEXT, _ZERO = b"\x03\0\0\0\0\0\xff\xff", bytes(8)
_TO_BE_CALCULATED = 0b11


def uncalculated_cells(stream: bytes | mmap, start: int, sheet_number: int) -> set[tuple[int, int]]:
    """Returns their rows and columns, from 0.

    A program that cannot calculate gives every formula an empty text, or a zero and a request to calculate it. A
    spreadsheet notes which version of it has done so.
    """
    book = list(_records(stream, start))
    worksheets = [content for kind, content in book if kind == _SHEET and content[5] == 0]
    if any(kind == _CALCULATED_BY for kind, _ in book) or sheet_number >= len(worksheets):
        return set()
    found = set()
    for kind, content in _records(stream, start + int.from_bytes(worksheets[sheet_number][:4], "little")):
        if kind == _FORMULA:
            row, column, _, result, flags = struct.unpack_from("<3H8sH", content)
            if result != _EMPTY_TEXT and not (result == _ZERO and flags & _TO_BE_CALCULATED):
                return set()
            found.add((row, column))
    return found


def _records(stream: bytes | mmap, position: int) -> Iterator[tuple[int, bytes]]:
    """Yields those of the workbook or the sheet that begins there. A chart within it has a beginning and an end too."""
    depth = 0
    while position + 4 <= len(stream):
        kind, length = struct.unpack_from("<HH", stream, position)
        yield kind, stream[position + 4 : position + 4 + length]
        position += 4 + length
        if not (depth := depth + (kind in _BEGINNINGS) - (kind == _END)):
            return
