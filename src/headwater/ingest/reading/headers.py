"""Finds a file's header, and matches it to a table's declared columns."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import PurePosixPath
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from headwater.errors import DataError
from headwater.ingest.reading.grid import MAX_COLUMNS, Batch, Grid, Row
from headwater.project.sources import SourceTable

HEADER_WITHIN_LINES = 50
_COMPLETE = 1_000_000
"""The least score of a row that names every required column."""


class Header(NamedTuple):
    score: int
    """How much it looks like the table's header."""
    line: int
    """0 if the file has none, and the table says what its columns are."""
    cells: Sequence[str]


def find(table: SourceTable, rows: Iterable[Row]) -> Header:
    """The best among the first rows. Title rows above it are passed over."""
    top = [(line, cells) for line, cells in islice(rows, HEADER_WITHIN_LINES) if any(cells)]
    if table.header and top:
        line, first = top[0]
        fitting = sum(len(cells) == len(table.header) for _, cells in top)
        is_in_file = sorted(map(plain, first)) == sorted(map(plain, table.header))
        return Header(fitting, line, first) if is_in_file else Header(fitting, 0, table.header)
    candidates = (Header(_score(table, cells[:MAX_COLUMNS]), line, cells) for line, cells in top)
    return max(candidates, key=lambda each: each.score, default=Header(-1, 0, ()))


def lacking(table: SourceTable, header: Sequence[str]) -> list[str]:
    found = _positions(table, header)
    unpivoted = (table.unpivot.name, table.unpivot.value) if table.unpivot and _unpivoted(table, header) else ()
    return [name for name, column in table.columns.items() if name not in (*found, *unpivoted) and not column.default]


def spelling_of(table: SourceTable, column: str, header: Sequence[str]) -> str | None:
    return next((header[at] for at in _positions(table, header).get(column, ())), None)


def could_hold_rows(table: SourceTable, header: Sequence[str]) -> bool:
    """It has every required column and, if the table has any, one besides the key."""
    others = table.columns.keys() - set(table.key) or table.columns.keys()
    has_values = bool(others & _positions(table, header).keys() or _unpivoted(table, header))
    return has_values and not _missing(table, header)


@lru_cache(maxsize=4096)
def plain(header: str) -> str:
    """
    >>> plain(" Adj Close** ") == plain("adj_close") == plain("adjClose")
    True
    """
    return re.sub(r"[\W_]+", "", header.casefold()) or _exact(header)


def _exact(header: str) -> str:
    return header.strip().casefold()


def _score(table: SourceTable, header: Sequence[str]) -> int:
    found = _positions(table, header)
    return len(found) + len(_unpivoted(table, header)) + (0 if _missing(table, header) else _COMPLETE)


def _positions(table: SourceTable, header: Sequence[str]) -> dict[str, list[int]]:
    """A column's own name beats its aliases, and an earlier alias a later one.

    Punctuation matters only where it tells `Change` from `Change %`.
    """
    exact, loose = [_exact(each) for each in header], [plain(each) for each in header]
    declared = {_exact(each) for name, column in table.columns.items() for each in (name, *column.aliases)}
    positions = {}
    for name, column in table.columns.items():
        own = [name, *column.aliases]
        others = declared - set(map(_exact, own))
        for spelling in own:
            alike = [at for at, each in enumerate(loose) if each == plain(spelling) and exact[at] not in others]
            if alike:
                positions[name] = [at for at in alike if exact[at] == _exact(spelling)] or alike
                break
    return positions


def _unpivoted(table: SourceTable, header: Sequence[str]) -> list[int]:
    """The headers that are values. None, if the file already has a column of those values."""
    found = _positions(table, header)
    if table.unpivot is None or table.unpivot.value in found:
        return []
    taken = {at for each in found.values() for at in each}
    pattern = table.unpivot.headers
    return [at for at, each in enumerate(header) if at not in taken and re.fullmatch(pattern, each.strip())]


def _missing(table: SourceTable, header: Sequence[str]) -> list[str]:
    return list(filter(table.is_required, lacking(table, header)))


def undeclared(table: SourceTable, header: Sequence[str]) -> list[str]:
    """A JSON object is known by its fields, unless it is declared whole."""
    used = {header[at] for each in (*_positions(table, header).values(), _unpivoted(table, header)) for at in each}
    objects = {each.rpartition(".")[0] for each in header}
    inside = tuple(f"{each}." for each in used)
    known = used | objects
    return [each.strip() for each in header if each.strip() and each not in known and not each.startswith(inside)]


def wanted_of(table: SourceTable, header: Sequence[str]) -> dict[int, str]:
    """The declared column that each position fills."""
    unpivoted = dict.fromkeys(_unpivoted(table, header), table.unpivot.value) if table.unpivot else {}
    return dict(sorted(({at: name for name, [at, *_] in _positions(table, header).items()} | unpivoted).items()))


def declared_cells(table: SourceTable, path: str, grid: Grid, untrimmed: Collection[str]) -> Iterator[pa.RecordBatch]:
    """The text of each declared column that the file has, with `_line`, `_is_too_wide` and `_flaw`."""
    header = grid.header
    if missing := _missing(table, header):
        seen = ", ".join(each.strip()[:30] for each in header[:15] if each.isprintable())
        raise DataError(
            f"it has no column {', '.join(map(repr, missing))}; its header reads [{seen}]. "
            "Rename the column, or list its name under `aliases`. If the file has no header, set `header`."
        )
    found, wide = _positions(table, header), _unpivoted(table, header)
    for positions in found.values():
        if len(positions) > 1:
            raise DataError(f"it has {len(positions)} columns named '{header[positions[0]]}'. Keep one.")
    # A browser saves a second download as "SAP.DE (1).csv".
    stem = re.sub(r" ?\(\d+\)$", "", PurePosixPath(path).stem)
    defaults = [name for name, column in table.columns.items() if column.default and name not in found]
    if not (found or wide):
        raise DataError(f"it has none of the columns {', '.join(table.columns)}. If it has no header, set `header`.")

    wanted = {at: name for name, [at] in found.items()}
    for batch in grid.read(wanted_of(table, header)):
        count = len(batch.lines)
        cells = {name: _tidy(batch.columns[at], trims=name not in untrimmed) for at, name in wanted.items()}
        cells |= {name: _tidy(pa.repeat(stem, count)) for name in defaults}
        cells |= {"_line": batch.lines, "_is_too_wide": batch.is_too_wide}
        is_data = pc.invert(_repeats_header(batch, header))
        if table.unpivot and wide:
            for at in wide:
                cells[table.unpivot.name] = pa.repeat(header[at].strip(), count)
                cells[table.unpivot.value] = _tidy(batch.columns[at])
                yield pa.record_batch(cells | {"_flaw": _flaws(batch, [*wanted, at])}).filter(is_data)
        else:
            yield pa.record_batch(cells | {"_flaw": _flaws(batch, wanted)}).filter(is_data)


def _repeats_header(batch: Batch, header: Sequence[str]) -> pa.Array:
    """As joined exports and printed pages do. One column could say its own name by chance."""
    repeats = pa.repeat(len(batch.columns) > 1, len(batch.lines))
    for at, text in batch.columns.items():
        if repeats.true_count:
            repeats = pc.and_(repeats, pc.equal(text, header[at]).fill_null(False))
    return repeats


def _flaws(batch: Batch, positions: Iterable[int]) -> pa.Array:
    by_line = {line: flaw for at in (*positions, None) for line, flaw in batch.flaws.get(at, {}).items()}
    places = pc.index_in(batch.lines, pa.array(list(by_line), pa.int64()))
    return pa.array(list(by_line.values()), pa.string()).take(places)


def _tidy(text: pa.Array, *, trims: bool = True) -> pa.Array:
    """Fixed-width exports pad with NUL, which PostgreSQL cannot store."""
    storable = pc.replace_substring(text, "\0", "")
    return pc.utf8_trim_whitespace(storable) if trims else storable
