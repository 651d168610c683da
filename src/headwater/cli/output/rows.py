"""Prints a query's rows as a table, CSV or JSON."""

import json
import math
import sys
from collections.abc import Callable, Sequence
from datetime import date, time
from functools import partial
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from headwater.cli.output.printing import note, text
from headwater.errors import UsageError
from headwater.reports.formatting import format_value, is_number, write_csv

TABLE_ROWS = 1000
Rows = Sequence[Sequence[Any]]


def print_rows(columns: list[str], rows: Rows, output: str) -> None:
    printers: dict[str, Callable[[list[str], Rows], None]] = {
        "table": print_table,
        "csv": partial(write_csv, sys.stdout),
        "json": _json,
    }
    printers[output](columns, rows)


def print_table(columns: list[str], rows: Rows, /, limit: int | None = TABLE_ROWS, indent: int = 0) -> None:
    shown = rows[:limit]
    are_numbers = [any(is_number(row[at]) for row in shown) for at in range(len(columns))]
    headers = (Column(text(name), justify="right" if are_numbers[at] else "left") for at, name in enumerate(columns))
    table = Table(*headers, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in shown:
        table.add_row(*(text(format_value(each), "dim" if each is None else "") for each in row))
    console = Console(width=100_000)  # a cut number is a wrong number: let the terminal wrap
    with console.capture() as drawn:
        console.print(table)
    print("\n".join(" " * indent + line.rstrip() for line in drawn.get().rstrip("\n").split("\n")))
    if len(rows) > len(shown):
        note(f"The first {len(shown):,} of {len(rows):,} rows. Use --format csv for all.")


def _json(columns: list[str], rows: Rows) -> None:
    if twice := [name for name in columns if columns.count(name) > 1]:
        raise UsageError(f"two columns are named '{twice[0]}', and a JSON object can hold only one. Rename one.")
    records = [{name: _for_json(value) for name, value in zip(columns, row, strict=True)} for row in rows]
    print_json(records)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, ensure_ascii=False, default=_formatted))


def _for_json(value: object) -> object:
    if isinstance(value, dict):  # a map's keys can be of any type
        return {_formatted(key): _for_json(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_for_json, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _formatted(value: object) -> str:
    """A decimal becomes text, which keeps it exact."""
    return value.isoformat() if isinstance(value, date | time) else str(value)
