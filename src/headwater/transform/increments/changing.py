"""A query, and the tables that it reads as they were and as they are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from headwater.sql.query import Query, Relation, nothing
from headwater.sql.types import Columns
from headwater.sql.verbatim import with_numbered_reads
from headwater.tables.versions import TableState
from headwater.transform.increments.proof.dependencies import Dependencies


@dataclass(frozen=True)
class Changed:
    """The rows in which a table differs. A row whose values have changed is in both SELECTs."""

    added: str
    removed: str
    at_least: int = 0


@dataclass(frozen=True)
class ChangingTable:
    columns: Columns
    key: Sequence[str]
    rows: int
    now: Sequence[str]
    """Together, these SELECTs have its rows. They are kept apart so that a server can look rows up in each."""
    ever: str
    """This SELECT has at least the rows that it had, and those that it has."""
    changed: Changed | None = None
    stored_as: str | None = None

    @property
    def relation(self) -> Relation:
        return Relation(self.columns, " union all ".join(self.now))


def between(before: TableState | None, after: TableState | None, columns: Columns) -> ChangingTable:
    """Both are states of one stored table, or else the table has had no release yet."""
    if before is None or after is None:
        return ChangingTable(columns, (), 0, [nothing(columns).select], nothing(columns).select)
    counted = max(after.added + after.changed + after.removed, abs(after.rows - before.rows))
    is_changed = before.version != after.version
    changed = Changed(after.only_in(before), before.only_in(after), counted) if is_changed else None
    return ChangingTable(
        columns, after.key, after.rows, after.parts(), after.ever_with(before), changed, after.stored_as
    )


@dataclass(frozen=True)
class ChangingQuery:
    """A model's SELECT, or one of its checks."""

    query: Query
    dependencies: Dependencies
    tables: Mapping[str, ChangingTable]
    key: Sequence[str] = ()
    """Of its result."""
    stored_as: str | None = None
    """The table that has its result so far, if that is stored."""

    @cached_property
    def numbered(self) -> Query:
        """Returns the same query, in which each read has the name that the dependencies give it."""
        tree, tables = with_numbered_reads(self.query.tree)
        return replace(self.query, tree=tree, inputs={name: self.query.inputs[each] for name, each in tables.items()})

    @property
    def input_rows(self) -> int:
        return sum(self.tables[name].rows for name in {each.table for each in self.dependencies.reads})

    @property
    def keys(self) -> dict[str, Sequence[str]]:
        return {name: each.key for name, each in self.tables.items()}
