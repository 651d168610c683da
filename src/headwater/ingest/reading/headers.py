"""Matches a file's headers to a table's declared columns."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc

from headwater.errors import DataError
from headwater.ingest.reading.formats import COMPLETE, Grid
from headwater.project.sources import SourceTable


@lru_cache(maxsize=4096)
def plain(header: str) -> str:
    """
    >>> plain(" Adj Close** ") == plain("adj_close") == plain("adjClose")
    True
    """
    return re.sub(r"[\W_]+", "", header.casefold()) or _exact(header)


def _exact(header: str) -> str:
    return header.strip().casefold()


def score(table: SourceTable, header: Sequence[str]) -> int:
    found = _positions(table, header)
    return len(found) + len(_unpivoted(table, header)) + (0 if _missing(table, header) else COMPLETE)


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
    found = set(_positions(table, header))
    if table.unpivot and _unpivoted(table, header):
        found |= {table.unpivot.name, table.unpivot.value}
    return [
        name
        for name, column in table.columns.items()
        if table.is_required(name) and name not in found and not column.default
    ]


def undeclared(table: SourceTable, header: Sequence[str]) -> list[str]:
    """A JSON object is known by its fields, unless it is declared whole."""
    used = {header[at] for each in (*_positions(table, header).values(), _unpivoted(table, header)) for at in each}
    objects = {each.rpartition(".")[0] for each in header}
    inside = tuple(f"{each}." for each in used)
    known = used | objects
    return [each.strip() for each in header if each.strip() and each not in known and not each.startswith(inside)]


def declared_cells(table: SourceTable, path: str, grid: Grid) -> Iterator[pa.RecordBatch]:
    """The text of each declared column that the file has, with `_line` and `_is_too_wide`."""
    header = grid.header
    if missing := _missing(table, header):
        seen = ", ".join(each.strip()[:30] for each in header[:15] if each.isprintable())
        raise DataError(
            f"it has no column {', '.join(map(repr, missing))}; its header reads [{seen}]. "
            "Rename the column, or list its name under `aliases`."
        )
    found, wide = _positions(table, header), _unpivoted(table, header)
    for positions in found.values():
        if len(positions) > 1:
            raise DataError(f"it has {len(positions)} columns named '{header[positions[0]]}'. Keep one.")
    # A browser saves a second download as "SAP.DE (1).csv".
    stem = re.sub(r" ?\(\d+\)$", "", PurePosixPath(path).stem)
    defaults = [name for name, column in table.columns.items() if column.default and name not in found]
    if not (found or wide):
        raise DataError(f"it has none of the columns {', '.join(table.columns)}.")

    for batch in grid.read(sorted({at for [at] in found.values()}.union(wide))):
        count = len(batch.lines)
        cells = {name: _tidy(batch.columns[at]) for name, [at] in found.items()}
        cells |= {name: _tidy(pa.repeat(stem, count)) for name in defaults}
        cells |= {"_line": batch.lines, "_is_too_wide": batch.is_too_wide}
        if table.unpivot and wide:
            for at in wide:
                cells[table.unpivot.name] = pa.repeat(header[at].strip(), count)
                cells[table.unpivot.value] = _tidy(batch.columns[at])
                yield pa.record_batch(cells)
        else:
            yield pa.record_batch(cells)


def _tidy(text: pa.Array) -> pa.Array:
    """Fixed-width exports pad with NUL, which PostgreSQL cannot store."""
    return pc.utf8_trim_whitespace(pc.replace_substring(text, "\0", ""))
