"""The rows that failed a check can be read for as long as their release is open. The ledger keeps the queries."""

from dataclasses import dataclass, field

from headwater.engines.interface import quote_table
from headwater.ledger.ledger import Ledger
from headwater.privacy.origins import Origins, decoded
from headwater.sql.parsing import parse_select
from headwater.sql.queries import DIALECT
from headwater.sql.query import Query, Relation
from headwater.sql.verbatim import as_written
from headwater.tables.checks import Verdict


@dataclass(frozen=True)
class _Saved:
    table: str
    check: str
    sql: str
    inputs: dict[str, Relation]
    origins: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Left:
    """What stands in the place of the result of a task that has not finished."""

    failed_checks: list[_Saved] = field(default_factory=list)


def note_of(verdict: Verdict, moved: tuple[str, str] | None = None) -> object:
    """Returns the note to leave in the ledger.

    `moved` is the table in which the rows were checked, and that in which they are kept.
    """

    def as_kept(rows: Relation) -> Relation:
        if not moved:
            return rows
        checked_in, kept_in = map(quote_table, moved)
        return Relation(rows.columns, rows.select.replace(checked_in, kept_in))

    saved = [
        _Saved(
            verdict.table,
            each.check,
            as_written(each.rows.tree, {name: f"select * from {name}" for name in each.rows.inputs}).sql(DIALECT),
            {name: as_kept(rows) for name, rows in each.rows.inputs.items()},
            {name: verdict.origins.mask(name).origins.encoded() for name in each.rows.inputs},
        )
        for each in verdict.failures
        if each.rows
    ]
    return _Left(saved)


def queries(ledger: Ledger, unit: str) -> list[tuple[str, str, Query, dict[str, Origins]]]:
    """Returns each after its table and its check, and before the origins of its inputs."""
    release = ledger.releases.uncommitted(unit)
    return [
        (
            each.table,
            each.check,
            Query(parse_select(each.sql, each.check), each.inputs),
            {name: decoded(text) for name, text in each.origins.items()},
        )
        for left in (ledger.tasks.left_unfinished(release, _Left) if release else ())
        for each in left.failed_checks
    ]
