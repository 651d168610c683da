"""Runs a table's checks on its pending rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, cast

from sqlglot import exp

from headwater.errors import DataError, count
from headwater.privacy.messages import Message, attach, joined, own_words
from headwater.privacy.result_origins import TableOrigins
from headwater.project.models.checks import Check, Restated, RowCountChange, TableChecks
from headwater.sql.queries import DIALECT
from headwater.sql.query import Query, Relation
from headwater.sql.types import Columns, typed_literal
from headwater.tables.versions import pending_name

SAMPLE_SIZE = 3
_MOST_COUNTED = 10_000

Reader = Callable[[Query, int], list[dict[str, Any]]]
Result = Literal["passed", "warned", "failed", "doubted", "accepted"]


@dataclass(frozen=True)
class Evidence:
    text: Message
    """Follows the name of its check."""
    content: str | None = None
    """If a person may accept it: stands for exactly what they would accept."""
    rows: Query | None = None
    """All that fail, the worst first."""


@dataclass(frozen=True)
class Earlier:
    """An earlier release of the table, for the checks that compare with one."""

    rows: int
    find_restated: Callable[[Restated], Evidence | None] = lambda spec: None


@dataclass(frozen=True)
class Past:
    releases: Sequence[Earlier] = ()
    """Such a check passes if it does against any of them, and else speaks of the first."""
    hash_rows: Callable[[], str] = str
    """Of those that were built."""

    def restated(self, spec: Restated) -> Evidence | None:
        return _against_all(each.find_restated(spec) for each in self.releases)

    def row_count(self, limits: RowCountChange, rows: int) -> Evidence | None:
        if not self.releases or any(limits.allows(each.rows, rows) for each in self.releases):
            return None
        change = f"{self.releases[0].rows:,} rows became {rows:,}"
        return Evidence(own_words(f": {change}."), f"{change} {self.hash_rows()}")


def _against_all(findings: Iterator[Evidence | None]) -> Evidence | None:
    first = next(findings, None)
    return first if first and all(findings) else None


@dataclass(frozen=True)
class Finding:
    check: str
    result: Result
    message: Message = field(default_factory=Message)
    content: str | None = None
    rows: Query | None = None


@dataclass(frozen=True)
class Verdict:
    table: str
    findings: list[Finding]
    origins: TableOrigins
    """Of the table that was checked, and of those that its checks can read."""
    row_count: int | None = None
    """If a check counted them."""

    def having(self, *results: Result) -> list[Finding]:
        return [each for each in self.findings if each.result in results]

    @property
    def outcomes(self) -> list[tuple[str, str]]:
        """Returns the outcomes in the form that the ledger records."""
        return [(each.check, each.result) for each in self.findings]

    @property
    def warnings(self) -> dict[str, Message]:
        """Returns the warnings by check."""
        return {each.check: each.message for each in self.having("warned")}

    @property
    def failures(self) -> list[Finding]:
        """Returns what keeps the rows from being released."""
        return self.having("failed", "doubted")


class FailedChecks(DataError):
    def __init__(self, verdict: Verdict, ways_out: str | None = None) -> None:
        lines: list[str | Message] = [each.message for each in verdict.failures]
        if verdict.having("failed"):
            lines.append("Readers still see the last release. Correct the input or the model, and run again.")
            lines.append(f"To see all the rows that fail: headwater failing {verdict.table}")
        else:
            look = f'headwater sql "select * from {pending_name(verdict.table)}"'
            lines.append(f"Readers still see the last release. To see the new rows: {look}")
        message = joined("\n", [*lines, *filter(None, [ways_out])])
        super().__init__(str(message))
        attach(self, message)
        self.verdict = verdict


def check_queries(
    checks: TableChecks, own: Relation, inputs: Mapping[str, Relation], built: Relation | None = None
) -> list[tuple[Check, Query]]:
    """`own` is the whole table as it would be, and `built` the part of it that is new."""
    queries = []
    for check in (*checks.checks, *_finite(checks, own.columns)):
        visible = {**inputs, checks.table: built if built and check.is_local else own}
        queries.append((check, Query(_typed(check, own.columns), visible, checks.path, check.line)))
    return queries


def run_checks(
    read: Reader,
    checks: TableChecks,
    queries: list[tuple[Check, Query]],
    past: Past,
    origins: TableOrigins,
    *,
    are_none_built: bool = False,
    still_passes: Callable[[Check, Query], bool] = lambda check, query: False,
) -> Verdict:
    findings: list[Finding] = []
    row_count = None
    all_pass = are_none_built or _all_pass(read, [each for each in queries if each[0].is_local])
    for check, query in queries:
        if check.restated:
            evidence = past.restated(check.restated)
        elif check.row_count:
            row_count = read(query, 1)[0]["row_count"]
            evidence = past.row_count(check.row_count, row_count)
        else:
            is_known_to_pass = all_pass if check.is_local else still_passes(check, query)
            has_failing_rows = not is_known_to_pass and read(query, 1)
            evidence = _failing_rows(read, check, query, checks.key, origins) if has_failing_rows else None
        findings.append(_finding(check, query, evidence))
    return Verdict(checks.table, findings, origins, row_count)


def worst_first(check: Check, query: Query, key: Sequence[str]) -> Query:
    """A user's own query stays as it is: its columns may share names, and then it cannot be a subquery."""
    if check.is_users_query:
        return query
    by_key = [exp.column(name, quoted=True) for name in key if query.tree.is_star]
    order: list[str | exp.Expr] = [check.worst_first, *by_key] if check.worst_first else [*by_key]
    return replace(
        query, tree=exp.select("*").from_(query.tree.subquery("_hw_failing")).order_by(*order, dialect=DIALECT)
    )


def _failing_rows(read: Reader, check: Check, query: Query, key: Sequence[str], origins: TableOrigins) -> Evidence:
    if check.is_users_query:
        rows = read(query, _MOST_COUNTED + 1)
        number = f"over {_MOST_COUNTED:,} rows" if rows[_MOST_COUNTED:] else count(len(rows), "row", "rows")
    else:
        counting = exp.select("count(*) as row_count").from_(query.tree.subquery("failing"))
        [counted] = read(replace(query, tree=counting), 1)
        what = ("repeated value", "repeated values") if query.tree.args.get("group") else ("row", "rows")
        number, query = count(counted["row_count"], *what), worst_first(check, query, key)
        rows = read(query, SAMPLE_SIZE)
    which = "The worst" if check.worst_first else "The first"
    mask = origins.mask_of_result(query, rows[0])
    heading = f" on {number}.\n    The rule: {check.rule}.{f' {which}:' if rows[1:] else ''}"
    return Evidence(joined("\n      ", [heading, *map(mask.quote_row, rows[:SAMPLE_SIZE])]), rows=query)


def _finding(check: Check, query: Query, evidence: Evidence | None) -> Finding:
    if evidence is None:
        return Finding(check.name, "passed")
    rule = "" if evidence.rows else f"\n    The rule: {check.rule}."
    message = f"{query.path}:{check.line}: check '{check.name}' failed" + evidence.text + rule
    if check.is_warning:
        return Finding(check.name, "warned", message)
    return Finding(check.name, "doubted" if evidence.content else "failed", message, evidence.content, evidence.rows)


def _all_pass(read: Reader, queries: list[tuple[Check, Query]]) -> bool:
    """In one statement, which is all that they need on nearly every run. The key's nulls are always among them."""
    by_row = [query for check, query in queries if check.is_by_row]
    in_one_scan = by_row[0].tree.copy()
    in_one_scan.set("where", exp.Where(this=exp.or_(*(each.tree.args["where"].this for each in by_row))))
    failing = [in_one_scan, *(query.tree.copy() for check, query in queries if not check.is_by_row)]
    marks = [cast(exp.Select, each).select("1 as fails", append=False, copy=False) for each in failing]
    any_mark = (exp.union(*marks, distinct=False, copy=False) if marks[1:] else marks[0]).subquery(
        "failing", copy=False
    )
    return not read(replace(by_row[0], tree=exp.select("*").from_(any_mark, copy=False)), 1)


def _typed(check: Check, columns: Columns) -> exp.Query:
    if not check.allowed:
        return check.query
    kind = {name.lower(): kind for name, kind in columns.items()}[check.allowed.column.lower()]
    return cast(
        exp.Query, check.query.transform(lambda node: typed_literal(node.name, kind) if node.is_string else node)
    )


def _finite(checks: TableChecks, columns: Columns) -> list[Check]:
    """DuckDB sorts NaN above infinity. On Trino and BigQuery it is neither above nor below any number."""
    doubles = [exp.column(name, quoted=True) for name, kind in columns.items() if kind == "double"]
    if not doubles:
        return []
    tests = [exp.not_(exp.LTE(this=exp.Abs(this=each), expression=exp.Literal.number("1.7e308"))) for each in doubles]
    schema, _, table = checks.table.partition(".")
    rows = exp.select(exp.Star()).from_(exp.table_(table, schema, quoted=True), copy=False)
    query = rows.where(exp.or_(*tests, copy=False), copy=False)
    return [Check("no NaN or infinity", 1, query, is_local=True, is_by_row=True, rule="every double must be finite")]
