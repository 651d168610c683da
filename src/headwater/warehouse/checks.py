"""Runs a table's checks on its pending rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

from sqlglot import exp

from headwater.project.checks import Check, TableChecks, typed_literal
from headwater.project.columns import Columns
from headwater.warehouse.query import Query, Relation
from headwater.warehouse.tables import pending_name

SAMPLE_SIZE = 3

Reader = Callable[[Query, int], list[dict[str, Any]]]


@dataclass(frozen=True)
class Verdict:
    outcomes: list[tuple[str, str]] = field(default_factory=list)
    """For `ledger.record_checks`."""
    warnings: dict[str, str] = field(default_factory=dict)
    """By check."""
    failures: list[str] = field(default_factory=list)
    row_count: int | None = None
    """If a check counted them."""

    def explain(self, table: str) -> str:
        look = f'headwater sql "select * from {pending_name(table)}"'
        return "\n".join([*self.failures, f"Readers still see the last release. To see the new rows: {look}"])


def check_queries(
    checks: TableChecks, own: Relation, inputs: Mapping[str, Relation], built: Relation | None = None
) -> list[tuple[Check, Query]]:
    """`own` is the whole table as it would be, and `built` the part of it that is new."""
    queries = []
    for check in (*checks.checks, *_finite(checks, own.columns)):
        visible = {**inputs, checks.table: built if built and check.is_local else own}
        queries.append((check, Query(_typed(check, own.columns), visible, checks.path, check.line)))
    return queries


def run_checks(read: Reader, queries: list[tuple[Check, Query]], rows_before: int) -> Verdict:
    outcomes, warnings, failures, row_count = [], {}, [], None
    together = [query for check, query in queries if check.is_by_row and check.is_local]
    all_pass = len(together) > 1 and _all_pass(read, together)
    for check, query in queries:
        rows = [] if all_pass and check.is_by_row and check.is_local else read(query, SAMPLE_SIZE)
        if check.row_count:
            row_count = rows[0]["row_count"]
            has_failed = not check.row_count.allows(rows_before, row_count)
            detail = f": {rows_before:,} rows became {row_count:,}. If that is right, loosen the check for one run."
        else:
            has_failed, detail = bool(rows), ", for example on" + "".join(f"\n    {_spell(row)}" for row in rows)
        message = f"{query.path}:{check.line}: check '{check.name}' failed{detail}"
        if not has_failed:
            outcomes.append((check.name, "passed"))
        elif check.is_warning:
            outcomes.append((check.name, "warned"))
            warnings[check.name] = message
        else:
            outcomes.append((check.name, "failed"))
            failures.append(message)
    return Verdict(outcomes, warnings, failures, row_count)


def _all_pass(read: Reader, queries: list[Query]) -> bool:
    """In one scan of the rows, which is all that they need on nearly every run."""
    tree = queries[0].tree.copy()
    tree.set("where", exp.Where(this=exp.or_(*(each.tree.args["where"].this for each in queries))))
    return not read(replace(queries[0], tree=tree), 1)


def _typed(check: Check, columns: Columns) -> exp.Query:
    if not check.allowed:
        return check.query
    kind = {name.lower(): kind for name, kind in columns.items()}[check.allowed.column.lower()]
    return cast(
        exp.Query, check.query.transform(lambda node: typed_literal(node.name, kind) if node.is_string else node)
    )


def _finite(checks: TableChecks, columns: Columns) -> list[Check]:
    """DuckDB gives infinity for 1/0 and sorts NaN above it, where other engines raise."""
    doubles = [exp.column(name, quoted=True) for name, kind in columns.items() if kind == "double"]
    if not doubles:
        return []
    tests = [exp.GT(this=exp.Abs(this=each), expression=exp.Literal.number("1.7e308")) for each in doubles]
    schema, _, table = checks.table.partition(".")
    rows = exp.select(exp.Star()).from_(exp.table_(table, schema, quoted=True), copy=False)
    query = rows.where(exp.or_(*tests, copy=False), copy=False)
    return [Check("no NaN or infinity", 1, query, is_local=True, is_by_row=True)]


def _spell(row: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={'null' if value is None else value}" for name, value in row.items())
