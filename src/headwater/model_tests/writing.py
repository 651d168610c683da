"""Spells rows as a test file has them."""

import json
import re
from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal

from headwater.model_tests.cases import Row


def format_row(row: Row) -> str:
    """Spells a row as a test file has it.

    >>> print(format_row({"a": "Oslo", "b": "null", "c": None, "d": 0.5, "e": "x, y", "f": True}))
    {a: Oslo, b: "null", c: null, d: 0.5, e: "x, y", f: true}
    """
    return "{" + ", ".join(f"{format_value(name)}: {format_value(value)}" for name, value in row.items()) + "}"


def format_value(value: object) -> str:
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, datetime):
        return value.isoformat()
    if not isinstance(value, str):
        return f"{value:f}" if isinstance(value, Decimal) else str(value)
    if value != "null" and re.fullmatch(r"\w[\w.+/-]*( [\w.+/-]+)*", value):
        return value
    return '"' + "".join(map(_escaped, value)) + '"'


def _escaped(character: str) -> str:
    if character.isascii():
        return json.dumps(character)[1:-1].replace("\x7f", "\\x7f")
    return character if character.isprintable() else f"\\U{ord(character):08x}"


def format_test(name: str, given: Mapping[str, list[Row]], expected: list[Row], today: date | None = None) -> str:
    def listed(key: str, rows: list[Row], indent: str) -> str:
        lines = "".join(f"\n{indent}  - {format_row(row)}" for row in rows)
        return f"{indent}{key}:{lines or ' []'}\n"

    inputs = "".join(listed(table, rows, "    ") for table, rows in given.items())
    day = f"  today: {today}\n" if today else ""
    return f"{format_value(name)}:\n{day}  given:\n{inputs}{listed('expect', expected, '  ')}"
