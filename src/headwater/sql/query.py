"""A SELECT, with the rows and columns that each table it names stands for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from sqlglot import exp

from headwater.sql.queries import DIALECT, redirect
from headwater.sql.types import Columns, typed_literal
from headwater.sql.verbatim import as_written


@dataclass(frozen=True)
class Relation:
    columns: Columns
    select: str
    is_outside: bool = False
    """It reads a table that another program keeps in the warehouse."""


@dataclass(frozen=True)
class Query:
    tree: exp.Query
    inputs: Mapping[str, Relation]
    path: str = ""
    line: int | None = None
    """Where to report a problem, for a query that has no lines of its own in the file."""
    input_rows: int = 0
    """In all the tables that it reads, if that is known."""
    is_selective: bool = False
    """It is known to give few rows out of many."""
    most_rows: int | None = None
    """If it has more, it gives any that many of them."""

    def as_written(self) -> str:
        """Returns the query for DuckDB, which takes each input's SELECT as it is."""
        selects = {name: each.select for name, each in self.inputs.items()}
        tree = redirect(as_written(self.tree, selects), {name: exp.var(each) for name, each in selects.items()})
        sql = tree.sql(DIALECT, copy=False, comments=False)
        return sql if self.most_rows is None else f"{sql} limit {self.most_rows}"

    def formatted(self, names: list[str]) -> list[str]:
        """Result columns as their tables spell them: translation puts names in lower case."""
        known = {name.lower(): name for each in self.inputs.values() for name in each.columns}
        return [known.get(name.lower(), name) for name in names]


def whole(table: str, columns: Columns) -> Relation:
    return Relation(columns, exp.select("*").from_(exp.to_table(table, quoted=True)).sql())


def nothing(columns: Columns) -> Relation:
    """Returns a table at release 0: its declared columns, and no rows."""
    nulls = (
        exp.cast(exp.null(), "bigint" if kind == "integer" else kind).as_(name, quoted=True)
        for name, kind in columns.items()
    )
    return Relation(columns, exp.select("*").from_(exp.select(*nulls).subquery("t")).where("1 = 0").sql())


def matching(relation: Relation, values: Mapping[str, object]) -> Query:
    """Returns its rows that have these values. One of another type than its column matches none."""
    conditions = [_has_value(name, relation.columns[name], value) for name, value in values.items()]
    return Query(exp.select("*").from_("input.source").where(*conditions), {"input.source": relation})


def _has_value(column: str, kind: str, value: object) -> exp.Expr:
    text = value.isoformat() if isinstance(value, date) else str(value)
    try:
        return exp.column(column, quoted=True).eq(
            typed_literal(f"{Decimal(text):f}" if isinstance(value, float | Decimal) else text, kind)
        )
    except ValueError:
        return exp.condition("1 = 0")


def ascending(key: Iterable[str]) -> list[exp.Ordered]:
    return [exp.Ordered(this=exp.column(name, quoted=True), nulls_first=False) for name in key]


def rows_of(relation: Relation, *order_by: exp.Ordered) -> Query:
    tree = exp.select("*").from_("input.source")
    return Query(tree.order_by(*order_by) if order_by else tree, {"input.source": relation})
