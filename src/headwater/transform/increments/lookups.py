"""The statements that pick a few rows out of a large table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from sqlglot import exp, parse_one

from headwater.engines.interface import LOOKUP_ROWS, Transaction
from headwater.sql.queries import DIALECT
from headwater.sql.query import Query, Relation
from headwater.transform.increments.changing import ChangingTable
from headwater.transform.increments.proof.dependencies import Term

_FOR_NULL = {
    "text": "''",
    "boolean": "false",
    "date": "cast('1900-01-01' as date)",
    "timestamp": "cast('1900-01-01' as timestamp)",
}


@dataclass(frozen=True)
class Match:
    """A term of the rows that are picked must equal a column of other rows."""

    term: Term
    column: str
    has_nulls: bool = False
    """If so, a null matches a null."""
    least: int | None = None
    """No value of the other rows is below this, which lets a distributed engine skip older rows."""

    @property
    def is_plain(self) -> bool:
        return self.term.column is not None and not self.has_nulls

    def __str__(self) -> str:
        """No server can hash on `is not distinct from`. A null is taken for some value, whose rows then come along."""
        sides = [f"_hw_other.{self.column}", self.term.sql]
        stand_in = _FOR_NULL.get(self.term.kind, "0")
        return " = ".join(f"coalesce({each}, {stand_in})" if self.has_nulls else each for each in sides)


def has_match(others: str, matches: Sequence[Match], *conditions: str) -> str:
    """Returns a condition. The names of the other rows' columns start with `_hw_`, so that none hides a term's."""
    return f"exists (select 1 from {others} as _hw_other where {' and '.join([*map(str, matches), *conditions])})"


def picking(others: str, matches: Sequence[Match]) -> list[str]:
    """Returns conditions for a large table. DuckDB skips blocks of rows only for a join on one column."""
    bounds = [f"{each.term.sql} >= {each.least}" for each in matches if each.least is not None and each.is_plain]
    return [*bounds, *(has_match(others, some) for some in ([matches[:1]] if matches[1:] else []) + [matches])]


def least_ids(db: Transaction, rows: Relation, terms: Sequence[Term]) -> list[int | None]:
    """Returns the least value of each term that is a whole number, if the engine is distributed."""
    asked = {f"least_{at}": each for at, each in enumerate(terms) if each.kind == "integer" and db.is_distributed}
    if not asked:
        return [None] * len(terms)
    listed = ", ".join(f"min({term.sql}) as {name}" for name, term in asked.items())
    [found] = db.records(query_of(f"select {listed} from others.t as t", {"others.t": rows}))
    return [found.get(f"least_{at}") for at in range(len(terms))]


def is_large(table: ChangingTable) -> bool:
    return table.rows > LOOKUP_ROWS


def query_of(
    sql: str, inputs: Mapping[str, Relation], picked_from: Sequence[ChangingTable] = (), most_rows: int | None = None
) -> Query:
    tree, rows = cast(exp.Query, parse_one(sql, read=DIALECT)), sum(each.rows for each in picked_from)
    return Query(tree, inputs, input_rows=rows, is_selective=any(map(is_large, picked_from)), most_rows=most_rows)


def prepare_lookup(db: Transaction, table: ChangingTable, terms: Sequence[Term]) -> None:
    """Has a server index the table by one of these terms, unless its key will do."""
    columns = [each.column for each in terms if each.column and each.kind != "boolean"]
    if not columns or not table.stored_as or not is_large(table):
        return
    in_key = [name for name in columns if name in table.key]
    if not any(name == table.key[0] or table.columns[name] in ("date", "timestamp") for name in in_key):
        db.index_for_lookups(table.stored_as, columns[0], table.columns[columns[0]])
