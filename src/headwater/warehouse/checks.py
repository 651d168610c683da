"""Runs a model's checks on its pending rows."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

from sqlglot import exp

from headwater.project.checks import Check
from headwater.project.columns import Columns
from headwater.project.models import Model
from headwater.project.queries import parse_select
from headwater.warehouse.engine import quote, quote_table
from headwater.warehouse.query import Query, Relation, whole
from headwater.warehouse.tables import pending_name

SAMPLE_SIZE = 3

Reader = Callable[[Query, int], list[dict[str, Any]]]


@dataclass(frozen=True)
class Verdict:
    passed: list[str] = field(default_factory=list)
    warnings: dict[str, str] = field(default_factory=dict)
    """By check."""
    failures: list[str] = field(default_factory=list)
    row_count: int | None = None
    """If a check counted them."""

    def explain(self, model: Model) -> str:
        look = f'headwater sql "select * from {pending_name(model.table)}"'
        return "\n".join([*self.failures, f"Readers still see the last release. To see the new rows: {look}"])


def check_queries(model: Model, own: Relation, inputs: Mapping[str, Relation]) -> list[tuple[Check, Query]]:
    visible = {**inputs, model.table: own}
    return [
        (check, Query(_typed(check, own.columns), visible, model.origin.path, check.line))
        for check in (*model.checks, *_finite(model, own.columns))
    ]


def run_checks(
    read: Reader, model: Model, columns: Columns, inputs: Mapping[str, Relation], rows_before: int
) -> Verdict:
    passed, warnings, failures, row_count = [], {}, [], None
    for check, query in check_queries(model, whole(pending_name(model.table), columns), inputs):
        rows = read(query, SAMPLE_SIZE)
        if check.row_count:
            row_count = rows[0]["row_count"]
            has_failed = not check.row_count.allows(rows_before, row_count)
            detail = f": {rows_before:,} rows became {row_count:,}. If that is right, loosen the check for one run."
        else:
            has_failed, detail = bool(rows), ", for example on" + "".join(f"\n    {_spell(row)}" for row in rows)
        message = f"{model.origin.path}:{check.line}: check '{check.name}' failed{detail}"
        if not has_failed:
            passed.append(check.name)
        elif check.is_warning:
            warnings[check.name] = message
        else:
            failures.append(message)
    return Verdict(passed, warnings, failures, row_count)


def _typed(check: Check, columns: Columns) -> exp.Query:
    """Allowed values are read as text, and only DuckDB would compare text with a number."""
    kinds = {name.lower(): kind for name, kind in columns.items()}
    if not check.allowed or (kind := kinds[check.allowed.column.lower()]) == "text":
        return check.query

    def convert(node: exp.Expr) -> exp.Expr:
        if not node.is_string:
            return node
        if kind == "boolean":
            return exp.Boolean(this=node.name.lower() == "true")
        is_number = re.fullmatch(r"-?\d+(\.\d+)?", node.name)
        return exp.Literal.number(node.name) if is_number else exp.cast(node, kind)

    return cast(exp.Query, check.query.transform(convert))


def _finite(model: Model, columns: Columns) -> list[Check]:
    """DuckDB gives infinity for 1/0 and sorts NaN above it, where other engines raise."""
    tests = [f"abs({quote(name)}) > 1.7e308" for name, kind in columns.items() if kind == "double"]
    if not tests:
        return []
    sql = f"select * from {quote_table(model.table)} where {' or '.join(tests)}"
    return [Check("no NaN or infinity", 1, parse_select(sql, model.origin.path))]


def _spell(row: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={'null' if value is None else value}" for name, value in row.items())
