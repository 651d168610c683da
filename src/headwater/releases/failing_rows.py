"""The rows that failed a check can be read for as long as their release is open. The ledger keeps the queries."""

from dataclasses import dataclass, field

from headwater.project.queries import DIALECT, parse_select
from headwater.releases import ledger
from headwater.releases.ledger import Release
from headwater.warehouse.checks import Verdict
from headwater.warehouse.engine import Statements
from headwater.warehouse.query import Query, Relation


@dataclass(frozen=True)
class _Saved:
    table: str
    check: str
    sql: str
    inputs: dict[str, Relation]


@dataclass(frozen=True)
class _Left:
    """In the place of the result of a task that has not finished."""

    failed_checks: list[_Saved] = field(default_factory=list)


def leave(db: Statements, release: Release, task: str, verdict: Verdict, moved_to: Relation | None = None) -> None:
    """`moved_to` is where the table's rows are kept, if they were checked elsewhere."""
    moved = {verdict.table: moved_to} if moved_to else {}
    saved = [
        _Saved(verdict.table, each.check, each.rows.tree.sql(DIALECT), {**each.rows.inputs, **moved})
        for each in verdict.failures
        if each.rows
    ]
    ledger.leave_unfinished(db, release, task, _Left(saved))


def queries(db: Statements, unit: str) -> list[tuple[str, str, Query]]:
    """Each with its table and its check."""
    release = ledger.uncommitted(db, unit)
    return [
        (each.table, each.check, Query(parse_select(each.sql, each.check), each.inputs))
        for left in (ledger.left_unfinished(db, release, _Left) if release else ())
        for each in left.failed_checks
    ]
