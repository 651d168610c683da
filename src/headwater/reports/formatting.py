"""Values as people read them, and rows as CSV that is safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import TextIO

from headwater.stores.formulas import inert


def format_value(value: object) -> str:
    if value is None:
        return "null"
    return f"{value:.13g}" if isinstance(value, float) else str(value)


def is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def write_csv(file: TextIO, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    csv.writer(file, lineterminator="\n").writerows(map(inert, row) for row in (columns, *rows))
