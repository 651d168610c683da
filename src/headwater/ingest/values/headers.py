"""Finds a file's header, and matches it to a table's declared columns."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from statistics import median_low
from typing import NamedTuple

from headwater.errors import DataError
from headwater.ingest.values.read_table import OWN, declared_names
from headwater.project.declarations.bronze_tables import SourceTable

Row = tuple[int, Sequence[str]]
"""A row's line, and its cells."""

MAX_COLUMNS = 16_384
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
    """Returns the best among the first rows. Title rows above it are passed over."""
    top = [(line, cells) for line, cells in islice(rows, HEADER_WITHIN_LINES) if any(cells)]
    if not table.columns and top:
        return _by_shape(top)
    if table.header and top:
        line, first = top[0]
        fitting = sum(len(cells) == len(table.header) for _, cells in top)
        is_in_file = sorted(map(plain, first)) == sorted(map(plain, table.header))
        return Header(fitting, line, first) if is_in_file else Header(fitting, 0, table.header)
    best = Header(-1, 0, ())
    for line, cells in top:
        if (score := _score(table, cells[:MAX_COLUMNS])) > best.score:
            best = Header(score, line, cells)
        if is_perfect(table, best):
            break
    return best


def _by_shape(top: Sequence[Row]) -> Header:
    """`headwater add` knows no columns yet. It takes the first row that fills over half of the usual width."""
    reaches = [max(at for at, cell in enumerate(cells) if cell) for _, cells in top]
    usual = median_low(reaches)
    line, header = next((row for row in top if 2 * sum(map(bool, row[1])) > usual + 1), top[0])
    alike = sum(len(cells) == len(header) for _, cells in top) if usual else 0
    return Header(alike * 100 + min(len(header), 99) - 1, line, header)


def is_perfect(table: SourceTable, header: Header) -> bool:
    """Returns whether it names every declared column, so that no other row could be better."""
    return header.score == _COMPLETE + len(table.columns) and not table.unpivot


def column_for(table: SourceTable, name: str) -> str | None:
    """Returns the declared column that a field or a folder of this name would fill."""
    return next(iter(_positions(table, [name])), None)


def lacking(table: SourceTable, header: Sequence[str]) -> list[str]:
    found = _positions(table, header)
    from_headers = (table.unpivot.name, table.unpivot.value) if table.unpivot and unpivoted(table, header) else ()
    filled = [name for name, column in table.columns.items() if column.default or column.when_missing is not None]
    return [name for name in declared_names(table) if name not in (*found, *from_headers, *filled)]


def spelling_of(table: SourceTable, column: str, header: Sequence[str]) -> str | None:
    return next((header[at] for at in _positions(table, header).get(column, ())), None)


def could_hold_rows(table: SourceTable, header: Sequence[str]) -> bool:
    """It has every required column and, if the table has any, one besides the key."""
    others = table.columns.keys() - set(table.key) or table.columns.keys()
    has_values = bool(others & _positions(table, header).keys() or unpivoted(table, header))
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
    return len(found) + len(unpivoted(table, header)) + (0 if _missing(table, header) else _COMPLETE)


def _positions(table: SourceTable, header: Sequence[str]) -> dict[str, list[int]]:
    """A column's own name beats its aliases, and an earlier alias a later one.

    Punctuation matters only where it tells `Change` from `Change %`.
    """
    return _match(tuple((name, *column.aliases) for name, column in table.columns.items()), tuple(header))


@lru_cache(maxsize=64)
def _match(spellings: tuple[tuple[str, ...], ...], header: tuple[str, ...]) -> dict[str, list[int]]:
    exact, loose = [_exact(each) for each in header], [plain(each) for each in header]
    declared = {_exact(each) for own in spellings for each in own}
    positions = {}
    for own in spellings:
        name = own[0]
        others = declared - set(map(_exact, own))
        for spelling in own:
            alike = [at for at, each in enumerate(loose) if each == plain(spelling) and exact[at] not in others]
            if alike:
                positions[name] = [at for at in alike if exact[at] == _exact(spelling)] or alike
                break
    return positions


def unpivoted(table: SourceTable, header: Sequence[str]) -> list[int]:
    """Returns the headers that are values. None, if the file already has a column of those values."""
    found = _positions(table, header)
    if table.unpivot is None or table.unpivot.value in found:
        return []
    taken = {at for each in found.values() for at in each}
    pattern = table.unpivot.headers
    return [at for at, each in enumerate(header) if at not in taken and re.fullmatch(pattern, each.strip())]


def _missing(table: SourceTable, header: Sequence[str]) -> list[str]:
    return list(filter(table.must_be_in_header, lacking(table, header)))


def undeclared(table: SourceTable, header: Sequence[str]) -> list[str]:
    """A JSON object is known by its fields, unless it is declared whole."""
    used = {header[at] for each in (*_positions(table, header).values(), unpivoted(table, header)) for at in each}
    objects = {each.rpartition(".")[0] for each in header}
    inside = (OWN, *(f"{each}." for each in used))
    known = used | objects
    return [each.strip() for each in header if each.strip() and each not in known and not each.startswith(inside)]


def wanted_of(table: SourceTable, header: Sequence[str]) -> dict[int, str]:
    """Returns the declared column that each position fills."""
    values = dict.fromkeys(unpivoted(table, header), table.unpivot.value) if table.unpivot else {}
    return dict(sorted(({at: name for name, [at, *_] in _positions(table, header).items()} | values).items()))


def require_columns(table: SourceTable, header: Sequence[str]) -> None:
    """Raises unless the header has each required column, and no declared one twice."""
    if missing := _missing(table, header):
        seen = ", ".join(each.strip()[:30] for each in header[:15] if each.isprintable())
        raise DataError(
            f"it has no column {', '.join(map(repr, missing))}; its header reads [{seen}]. "
            "Rename the column, or list its name under `aliases`. If the file has no header, set `header`."
        )
    for positions in _positions(table, header).values():
        if len(positions) > 1:
            raise DataError(f"it has {len(positions)} columns named '{header[positions[0]]}'. Keep one.")
