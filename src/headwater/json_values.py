"""JSON as Headwater reads and writes it, so that no number loses a digit."""

import json
import re
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

import msgspec

from headwater.errors import DataError

MAX_NESTING = 32
_DECODER = json.JSONDecoder(parse_float=msgspec.Raw, parse_constant=str)
_ENCODER = msgspec.json.Encoder(enc_hook=str, decimal_format="number")
_ESCAPES = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)
_NESTS = (dict, list)
_TOO_DEEP = f"its JSON nests deeper than {MAX_NESTING} levels."


class MalformedJson(DataError):
    """From a web service, it is usually a reply that was cut short."""


@dataclass(frozen=True)
class StoredJson:
    """A value of a database's own JSON type. Its text may nest too deeply to be parsed."""

    text: str

    def value(self) -> object:
        try:
            return parse_json(self.text)
        except DataError:
            return msgspec.Raw(self.text)


def parse_json(text: str) -> Any:
    """A number with a point stays as it was written, so that none loses a digit."""
    if "\\u" in text:  # a service that cuts text short can leave half an emoji, which UTF-8 cannot hold
        text = _ESCAPES.sub(lambda found: r"\ufffd" if found[1] else found[0], text)
    try:
        value = _DECODER.decode(text)
    except RecursionError:
        raise DataError(_TOO_DEEP) from None
    except ValueError as error:
        raise MalformedJson(f"it is not valid JSON: {error}.") from None
    if text.count("{") + text.count("[") > MAX_NESTING:
        level = [value]
        for _ in range(MAX_NESTING):
            inner = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, _NESTS))
            level = [each for values in inner for each in values if isinstance(each, _NESTS)]
        if level:
            raise DataError(_TOO_DEEP)
    return value


def to_json(value: object) -> str:
    """Returns compact JSON. A value that JSON has no type for becomes a string.

    >>> to_json({"amounts": [Decimal("1.50"), Decimal("NaN")], "stamp": b"\\0A"})
    '{"amounts":[1.50,"NaN"],"stamp":"0041"}'
    """
    return _ENCODER.encode(_in_json_types(value)).decode()


def _in_json_types(value: Any) -> object:
    match value := as_python(value):
        case None | str() | int() | msgspec.Raw():
            return value
        case dict():
            return {_as_name(name): _in_json_types(each) for name, each in value.items()}
        case list() | tuple() | set() | frozenset():
            return list(map(_in_json_types, value))
        case float() | Decimal() if not (number := Decimal(value)).is_finite():
            return str(number)
        case StoredJson():
            return value.value()
        case bytes():
            return value.hex()
        case datetime() if type(value) is not datetime:  # pandas' has nanoseconds
            return value.isoformat()
    return value


def as_python(value: Any) -> Any:
    """Returns a value of numpy or pandas as one of Python's own, without importing either."""
    if type(value).__module__.partition(".")[0] not in ("numpy", "pandas"):
        return value
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    if getattr(value, "ndim", 0):
        return list(map(as_python, value))
    if str(value) in ("<NA>", "NaT") and kind != "U":
        return None
    if kind == "M":  # `item` would turn a time in nanoseconds into a number
        return str(value)
    if kind == "f":  # `item` would give a float32's 0.1 more digits
        return float(value if value.is_integer() else str(value))
    return value.item() if kind else value


def _as_name(key: object) -> str:
    return key if isinstance(key, str) else to_json(key).strip('"')


def compact_json(text: str) -> str:
    """Returns the text as a `json` column stores it. Raises DataError if it is not JSON.

    >>> compact_json('{"p": 1.10, "q": [ ]}')
    '{"p":1.10,"q":[]}'
    """
    return to_json(parse_json(text))
