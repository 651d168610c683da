"""JSON as Headwater reads it, from a file or from a web service."""

import json
import math
import re
from decimal import Decimal
from typing import Any

import msgspec

from headwater.errors import DataError

MAX_NESTING = 32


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


def to_json(value: object) -> bytes:
    return _ENCODER.encode(value)


def as_text(value: object) -> str | None:
    """
    >>> as_text(parse_json('{"p": 1.10, "q": [2.5, "1.10"]}')), as_text(parse_json("1.10"))
    ('{"p": 1.10, "q": [2.5, "1.10"]}', '1.10')
    """
    match value:
        case None | str():
            return value
        case msgspec.Raw():
            return bytes(value).decode()
        case float() if math.isnan(value):
            return None
        case Decimal():
            return f"{value:f}"
        case bytes():
            return value.hex()
        case dict() | list() | bool():
            return msgspec.json.format(to_json(value), indent=0).decode()
    return str(value)


class MalformedJson(DataError):
    """From a web service, it is usually a reply that was cut short."""


_DECODER = json.JSONDecoder(parse_float=msgspec.Raw, parse_constant=str)
_ENCODER = msgspec.json.Encoder(enc_hook=str, decimal_format="number")
_ESCAPES = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)
_NESTS = (dict, list)
_TOO_DEEP = f"its JSON nests deeper than {MAX_NESTING} levels."
