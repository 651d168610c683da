"""Finds an erased value where it may be someone else's: in another column, in a shifted row, or in a refused file.

None of that is removed until a person has seen it. Meanwhile the source needs attention.
"""

import html
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from headwater.ingest.formats import copies
from headwater.ingest.personal.erased_values import ErasedValues, is_distinctive
from headwater.ingest.personal.file_search import has_block_that
from headwater.ingest.stage.staged import Staged
from headwater.ingest.values import headers
from headwater.ingest.values.cells import misshapen_rows
from headwater.ingest.values.read_table import OWN
from headwater.ingest.values.typed import formatted
from headwater.ledger.deliveries import Delivery
from headwater.ledger.records.erasures import Mention

_EXAMPLES = 5
_JSON_ESCAPE = re.compile(r"\\u([0-9a-cA-CefEF][0-9a-fA-F]{3})")


@dataclass
class Found:
    delivery: Delivery
    mention: Mention
    examples: list[str] = field(default_factory=list)
    """The first few of its rows, to show to whoever decides."""
    where: str = "in a version that cannot be read as rows"


@dataclass(frozen=True)
class Search:
    found: list[Found]
    is_outside_cells: bool = False
    """The value is where no row is read from, as in an event's `before`. A copy of the rows leaves that out."""


def has_value(file: Path, erased: ErasedValues, *, only_distinctive: bool = False) -> bool:
    """Searches all the bytes of a file."""

    def test(block: bytes) -> bool:
        plain = block.replace(b"\0", b"")  # which is all that UTF-16 adds to most text
        texts = {plain.decode(each, "replace") for each in ("utf-8", erased.table.encoding or "cp1252")}
        texts |= {html.unescape(_JSON_ESCAPE.sub(lambda code: chr(int(code[1], 16)), each)) for each in texts}
        values = erased.mentioned_in(pa.array([line for each in texts for line in each.splitlines()], pa.string()))
        return any(is_distinctive(value) or not only_distinctive for _, value in values)

    return has_block_that(file, test)


def in_refused_file(file: Staged, erased: ErasedValues) -> list[Found]:
    whole = Mention(file.delivery.checksum or "")
    if file.file is None or whole in erased.kept or not has_value(file.file, erased):
        return []
    return [Found(file.delivery, whole)]


def in_rows(file: Staged, erased: ErasedValues, going: Collection[int], with_old_key: Collection[int]) -> Search:
    """Searches a file that can be read, but for the lines that are `going` anyway."""
    checksum, found = file.delivery.checksum or "", dict[str | None, Found]()
    kept_columns = {each.header for each in erased.kept if each.header}
    passed_over = {*going, *(line for each in erased.kept if each.checksum == checksum for line in each.lines)}
    cells = _Cells(file, erased)
    for line, header, text in cells.with_value():
        if line not in passed_over and header not in kept_columns:
            passed_over.add(line)
            where = f"under {header}" if header else "with the wrong number of cells"
            own = found.setdefault(header, Found(file.delivery, Mention(checksum, [], header), [], where))
            own.mention.lines.append(line)
            own.examples += [f"line {line}: {text}"][: _EXAMPLES - len(own.examples)]
    has_more = (file.table.changes or cells.has_wide_rows) and not file.is_copy and erased.has_distinctive
    is_outside = bool(has_more and file.file and not found and has_value(file.file, erased, only_distinctive=True))
    lines = sorted(set(with_old_key) - passed_over)
    by_key = Found(file.delivery, Mention(checksum, lines), [], "with what was the key of an erased row")
    return Search([*found.values(), *[by_key] * bool(lines)], is_outside)


@dataclass
class _Cells:
    file: Staged
    erased: ErasedValues
    has_wide_rows: bool = False

    def with_value(self) -> Iterator[tuple[int, str | None, str]]:
        """Yields the line, the column and the row of each. A row of the wrong shape has no column to go by.

        A value such as `2` is everywhere. It counts only where the erased column itself may have gone astray.
        """
        table = self.file.table
        with self.file.grid(self.file.table_to_copy) as (_, grid):
            declared = headers.wanted_of(table, grid.header)
            wanted = dict.fromkeys(range(len(grid.header)), copies.ANY_TEXT) | declared
            is_lacking = not self.erased.hashes.keys() <= set(declared.values()) and not grid.is_typed
            is_first = self.erased.hashes.keys() <= {declared.get(0)}
            for batch in grid.read(wanted):
                self.has_wide_rows |= bool(batch.is_too_wide.true_count)
                misshapen = misshapen_rows(table, batch)
                if not (self.erased.has_distinctive or is_lacking or (misshapen.true_count and not is_first)):
                    continue
                texts = {at: _as_text(each) for at, each in batch.columns.items() if not wanted[at].startswith(OWN)}
                for at, cells in texts.items():
                    for place, value in self.erased.mentioned_in(cells) if cells is not None else ():
                        is_shifted = misshapen[place].as_py()
                        has_strayed = (is_shifted and not is_first) or (is_lacking and at not in declared)
                        if is_distinctive(value) or has_strayed:
                            row = ", ".join(
                                str(formatted(each[place : place + 1])[0].as_py() or "")
                                for each in batch.columns.values()
                            )
                            yield batch.lines[place].as_py(), None if is_shifted else grid.header[at], row


def _as_text(cells: pa.Array) -> pa.Array | None:
    """Only a text or an integer can be erased."""
    if pa.types.is_integer(cells.type):
        return pc.cast(cells, pa.string())
    return cells if pa.types.is_string(cells.type) else None
