"""A value that someone has typed, in a test file or a command, as one of its column's type."""

import math
import re
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

from headwater.errors import DataError
from headwater.json_values import compact_json
from headwater.sql.types import BOOLEANS, decimal_size

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?", re.IGNORECASE | re.ASCII)


def parse_value(text: str, kind: str) -> object:
    """It rounds nothing. Raises ValueError or KeyError.

    >>> parse_value("1.50", "decimal(4,1)"), parse_value("2024-01-31", "timestamp")
    (Decimal('1.50'), datetime.datetime(2024, 1, 31, 0, 0))
    """
    match kind:
        case "text":
            return text.encode("utf-16", "surrogatepass").decode("utf-16")  # JSON writes an emoji as two escapes
        case "json":
            with suppress(DataError):
                return compact_json(text)
        case "boolean":
            return BOOLEANS[text.lower()]
        case "date":
            return date.fromisoformat(text)
        case "timestamp" if not (moment := datetime.fromisoformat(text)).tzinfo:
            return moment
        case "double" if _NUMBER.fullmatch(text) and math.isfinite(float(text)):
            return float(text)
        case "integer" if re.fullmatch(r"[-+]?[0-9]+", text) and -(2**63) <= int(text) < 2**63:
            return int(text)
        case _ if kind.startswith("decimal") and _NUMBER.fullmatch(text) and _fits(Decimal(text), *decimal_size(kind)):
            return Decimal(text)
    raise ValueError(text)


def _fits(number: Decimal, precision: int, scale: int) -> bool:
    numerator, denominator = number.as_integer_ratio()
    units, rest = divmod(abs(numerator) * 10**scale, denominator)
    return bool(not rest and units < 10**precision)
