"""Turns a column's values into those of a document. Firestore has fewer types than a table."""

import json
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from functools import cache
from typing import Any

from headwater.sql.types import Columns

_INNER_LIST = "items"


def converters(columns: Columns) -> dict[str, Callable[[Any], object]]:
    """Returns a function for each column whose values cannot go into a document as they are."""
    found: dict[str, Callable[[Any], object]] = {}
    for name, kind in columns.items():
        if kind == "json":
            found[name] = as_nested
        elif kind.startswith("decimal"):
            found[name] = as_served
        elif kind in ("date", "timestamp"):
            found[name] = cache(as_served)  # every root has much the same dates
    return found


def as_served(value: object) -> object:
    """Firestore has no date and no decimal. Both become text, which keeps them exact."""
    if isinstance(value, date):
        return value.isoformat()
    return format(value, "f") if isinstance(value, Decimal) else value


def as_nested(text: str | None) -> object:
    """A number that Firestore would round becomes text. It has no list directly in a list, so that gets a map.

    >>> as_nested('{"path": [[1, 2.5]], "id": 12345678901234567890123}')
    {'path': [{'items': [1, 2.5]}], 'id': '12345678901234567890123'}
    """
    if text is None:
        return None
    return _without_inner_lists(json.loads(text, parse_int=_integer, parse_float=_double, parse_constant=str))


def _integer(digits: str) -> int | str:
    return int(digits) if len(digits) <= 20 and -(2**63) <= int(digits) < 2**63 else digits


def _double(digits: str) -> float | str:
    return float(digits) if Decimal(repr(float(digits))) == Decimal(digits) else digits


def _without_inner_lists(value: object) -> object:
    if isinstance(value, dict):
        return {name: _without_inner_lists(each) for name, each in value.items()}
    if isinstance(value, list):
        items = map(_without_inner_lists, value)
        return [{_INNER_LIST: each} if isinstance(each, list) else each for each in items]
    return value
