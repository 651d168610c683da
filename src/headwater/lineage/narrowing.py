"""The rows of each input that some rows of a model can depend on at all, as far as its SQL proves."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from math import inf
from typing import Any

from sqlglot import exp
from sqlglot.errors import SqlglotError

from headwater.project.columns import Columns
from headwater.project.models import Model
from headwater.project.queries import qualified
from headwater.transform.parts import as_date
from headwater.transform.promises.bounds import EQUAL, Span
from headwater.transform.promises.reach import reads_behind
from headwater.warehouse.engine import quote, standard_literal

Row = dict[str, Any]


def conditions_for(model: Model, rows: Sequence[Row], inputs: Mapping[str, Columns]) -> dict[str, str]:
    """For each input, a condition on its rows."""
    found: dict[str, list[str]] = {name: [] for name in inputs}
    try:
        query = qualified(model.query, inputs)
    except SqlglotError:
        return dict.fromkeys(inputs, "1 = 1")
    for column in (each for each in model.header.key if isinstance(rows[0].get(each), str | int | date)):
        values = {row[column] for row in rows}
        for table, name, span in _bounds(query, column, inputs, is_date=isinstance(rows[0][column], date)):
            if condition := _within(name, inputs[table][name], values, span):
                found[table].append(f"({condition} or {quote(name)} is null)")
    return {table: " and ".join(each) or "1 = 1" for table, each in found.items()}


def _bounds(
    query: exp.Query, column: str, inputs: Mapping[str, Columns], *, is_date: bool
) -> list[tuple[str, str, Span]]:
    reads = reads_behind(query, column, is_date=is_date)
    found = []
    for table, columns in inputs.items():
        for name in columns:
            if spans := [each.span(name) for each in reads if each.table == table]:
                found.append((table, name, Span(min(each.low for each in spans), max(each.high for each in spans))))
    return found


def _within(column: str, kind: str, values: set[Any], span: Span) -> str | None:
    first = next(iter(values))
    if not isinstance(first, date):
        is_alike = kind == ("text" if isinstance(first, str) else "integer")
        listed = ", ".join(map(standard_literal, sorted(values)))
        return f"{quote(column)} in ({listed})" if span == EQUAL and is_alike and not isinstance(first, bool) else None
    days = [day for each in values if (day := as_date(each))]
    limits = []
    if span.low > -inf and (min(days) - date.min).days > -span.low:
        limits.append(f"{quote(column)} >= cast('{min(days) + timedelta(span.low)}' as date)")
    if span.high < inf and (date.max - max(days)).days > span.high:
        limits.append(f"{quote(column)} < cast('{max(days) + timedelta(span.high + 1)}' as date)")
    return " and ".join(limits) if kind in ("date", "timestamp") else None
