"""How far back the last changes of a table have reached, so that a statement about them can skip all older rows.

An engine that bills by the bytes read skips partitions and blocks only for a literal bound.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from headwater.engines.interface import quote
from headwater.project.models.layout import date_of
from headwater.sql.types import Columns

Bounds = Mapping[str, int | str]
"""No row that was added or closed is below these values: a whole number, or a day as ISO text."""
_CHANGES_REMEMBERED = 20
_ROUNDED_TO = 4096
"""A bound is rounded down to this or to a month, so that the ledger has nobody's id or date of birth."""


class Reach(NamedTuple):
    after: int
    """The release in which the table had last changed before."""
    release: int
    bounds: Bounds


def bounded_columns(columns: Columns, key: Sequence[str]) -> list[str]:
    """Returns the table's date, and the first column of its key if that is a whole number."""
    return [*filter(None, [date_of(columns, key)]), *(name for name in key[:1] if columns[name] == "integer")]


def bounds_of(least: Mapping[str, object]) -> Bounds:
    """
    >>> bounds_of({"day": date(2024, 2, 29), "id": 10_000, "other": None})
    {'day': '2024-02-01', 'id': 8192}
    """
    bounds: dict[str, int | str] = {}
    for name, value in least.items():
        if isinstance(value, date):
            bounds[name] = date(value.year, value.month, 1).isoformat()
        elif isinstance(value, int) and value >= 0:
            bounds[name] = value - value % _ROUNDED_TO
    return bounds


def with_change(reaches: Sequence[Reach], change: Reach) -> tuple[Reach, ...]:
    return (*reaches, change)[-_CHANGES_REMEMBERED:]


def since(reaches: Sequence[Reach], release: int, changed_in: int) -> Bounds:
    """Returns the bounds of all changes after that release, or none if one of them is not remembered.

    >>> reaches = [Reach(1, 3, {"id": 0, "day": "2024-01-01"}), Reach(3, 7, {"id": 4096})]
    >>> since(reaches, 5, changed_in=7), since(reaches, 2, changed_in=7), since(reaches, 0, changed_in=7)
    ({'id': 4096}, {'id': 0}, {})
    """
    later = [each for each in reaches if each.release > release]
    is_unbroken = [each.after for each in later[1:]] + [changed_in] == [each.release for each in later]
    if not is_unbroken or later[0].after > release:
        return {}
    shared = [name for name in later[0].bounds if all(name in each.bounds for each in later)]
    return {name: min(each.bounds[name] for each in later) for name in shared}


def conditions(bounds: Bounds, key: Sequence[str], table: str = "") -> Iterable[str]:
    """A date outside the key may be null."""
    for name, least in bounds.items():
        column = f"{table}.{quote(name)}" if table else quote(name)
        is_within = f"{column} >= {least}" if isinstance(least, int) else f"{column} >= cast('{least}' as date)"
        yield is_within if name in key else f"({is_within} or {column} is null)"
