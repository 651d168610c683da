"""Turns the records of a file, a web service or a database into cells."""

import math
from decimal import Decimal
from typing import Any

import msgspec

from headwater.json_values import StoredJson, as_python, to_json

_PLAIN = (str, int, float, type(None), msgspec.Raw)


def flattened(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """
    >>> flattened({"id": 1, "buyer": {"name": "Ada"}})
    {'id': 1, 'buyer': {'name': 'Ada'}, 'buyer.name': 'Ada'}
    """
    flat = {prefix + name: value for name, value in record.items()}
    for name, value in record.items():
        if isinstance(value, dict):
            flat |= flattened(value, f"{prefix}{name}.")
    return flat


def as_text(value: Any) -> str | None:
    """Returns a value as the text of a cell, with all its digits.

    >>> from headwater.json_values import parse_json
    >>> as_text(parse_json('{"p": 1.10, "q": [2.5, "1.10"]}')), as_text(parse_json("1.10"))
    ('{"p": 1.10, "q": [2.5, "1.10"]}', '1.10')
    """
    value = value if type(value) in _PLAIN else as_python(value)
    match value:
        case None | str():
            return value
        case msgspec.Raw():
            return bytes(value).decode()
        case StoredJson():
            return as_text(value.value())
        case float() if math.isnan(value):
            return None
        case float() if 1e16 <= abs(value) < 1e38:  # Python would write it with an exponent
            return whole_digits(value)
        case Decimal():
            return f"{value:f}"
        case bytes():
            return value.hex()
        case dict() | list() | tuple() | bool():
            return msgspec.json.format(to_json(value), indent=0)
    return str(value)


def whole_digits(number: float) -> str:
    """Beyond the integers of 64 bits, it stands for the shortest number that gives it.

    >>> whole_digits(2.0**60), whole_digits(1e23)
    ('1152921504606846976', '100000000000000000000000')
    """
    return str(int(number if abs(number) < 2**64 else Decimal(repr(number))))


def as_json_text(value: object) -> str | None:
    """Returns a database's value as the cell of a `json` column. Its text is taken to be JSON already."""
    if isinstance(value, StoredJson):
        return value.text
    return value if value is None or isinstance(value, str) else to_json(value)
