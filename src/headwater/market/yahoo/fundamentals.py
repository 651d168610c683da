"""Turns Yahoo's `info` into a snapshot with the columns that the source declares."""

import math
from datetime import UTC, datetime
from typing import Any

from headwater.extensions import SourceTable, plain
from headwater.market.exchanges import WHOLE_UNITS


def snapshot(info: dict[str, Any], table: SourceTable) -> dict[str, Any]:
    """Keys come and go, so each is optional. A value of the wrong kind, such as 'Infinity', is left out."""
    given = {plain(key): value for key, value in info.items()}
    row: dict[str, Any] = {}
    for name, column in table.columns.items():
        value = next((given[key] for key in map(plain, [name, *column.aliases]) if key in given), None)
        if column.type == "text":
            row[name] = value if isinstance(value, str) else None
        elif isinstance(value, int | float) and math.isfinite(value):
            row[name] = datetime.fromtimestamp(value, UTC).date() if column.type == "date" else float(value)
    if row.get("dividend_yield") and _is_yield_a_fraction(info):
        row["dividend_yield"] *= 100
    return row


def _is_yield_a_fraction(info: dict[str, Any]) -> bool:
    """`info` is two replies in one. The quote's yield is a percent, and covers the summary's, which is a fraction."""
    if "regularMarketPrice" not in info:
        return True
    rate = info.get("dividendRate")
    if not isinstance(rate, int | float) or info.get("currency") in WHOLE_UNITS:
        return False
    return bool(0.5 < rate / info["currentPrice"] / info["dividendYield"] < 2)
