"""Splits lines of delimited text with Arrow, which is many times quicker, where that is sure to give the same cells.

A block of lines is *regular* if each line is one row, each row has the usual number of cells, and quotes stand only
around whole cells.
"""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from headwater.ingest.formats.text import BYTE_ORDER_MARK


@dataclass(frozen=True)
class Shape:
    separator: str
    heeds_quotes: bool
    width: int
    """The number of cells in the header."""
    surplus: int
    """The number of empty cells that each row has beyond those."""


def split_if_regular(block: str, shape: Shape, positions: list[int]) -> dict[int, pa.Array] | None:
    r"""Returns the cells at these positions of each row.

    >>> split_if_regular('1,"a, b"\n2,c\n', Shape(",", True, 2, 0), [1])[1].to_pylist()
    ['a, b', 'c']
    >>> split_if_regular('1,"a\nb"\n2,c\n', Shape(",", True, 2, 0), [1])
    """
    content, has_quotes = block.encode(), shape.heeds_quotes and '"' in block
    if BYTE_ORDER_MARK in block or (has_quotes and not _is_plainly_quoted(content, shape.separator)):
        return None
    names = list(map(str, range(shape.width + shape.surplus)))
    wanted = [*map(str, positions), *names[shape.width :]]
    try:
        rows = csv.read_csv(
            pa.BufferReader(content),
            csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
            csv.ParseOptions(delimiter=shape.separator, quote_char=has_quotes and '"', ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted, check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    if any(pc.max(pc.binary_length(rows[name])).as_py() for name in names[shape.width :]):
        return None
    return {at: _as_one_array(rows[str(at)]) for at in positions}


def _is_plainly_quoted(content: bytes, separator: str) -> bool:
    between = f"[{separator}\r\n]"
    cell = f'(?:"(?:[^"\r\n]|"")*"|[^{separator}" \r\n][^{separator}"\r\n]*)?'
    return bool(pc.match_substring_regex(pa.scalar(content), f"^{cell}(?:{between}{cell})*$").as_py())


def _as_one_array(cells: pa.ChunkedArray) -> pa.Array:
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
