"""The types that a column can have, by the names that users write."""

import re
from contextlib import suppress
from datetime import date, datetime

from sqlglot import exp

Columns = dict[str, str]
"""Column names and their types, in order."""

BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
NUMBERS = ("integer", "double", "decimal")


def decimal_size(kind: str) -> tuple[int, int]:
    """
    >>> decimal_size("decimal(18,2)")
    (18, 2)
    """
    precision, scale = kind.removeprefix("decimal(").removesuffix(")").split(",")
    return int(precision), int(scale)


def is_number(kind: str) -> bool:
    return kind.partition("(")[0] in NUMBERS


def typed_literal(text: str, kind: str) -> exp.Expr:
    """Allowed values are read as text, and only DuckDB would compare text with a number. Raises ValueError."""
    if kind == "text":
        return exp.Literal.string(text)
    if kind == "boolean" and text.lower() in BOOLEANS:
        return exp.Boolean(this=BOOLEANS[text.lower()])
    if kind in ("date", "timestamp"):
        with suppress(ValueError):
            return exp.cast(exp.Literal.string((date if kind == "date" else datetime).fromisoformat(text)), kind)
    elif kind != "boolean" and re.fullmatch(r"-?\d+(\.\d+)?", text):
        return exp.Literal.number(text)
    raise ValueError(f"'{text}' is no value of a column that is {kind}.")
