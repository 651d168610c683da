"""Collects statements, so that one job runs them all together with the next query whose answer is needed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from google.cloud import bigquery
from sqlglot import exp, parse_one

from headwater.engines.bigquery.datasets import Datasets
from headwater.sql.dialects.bigquery import adapt
from headwater.sql.dialects.translate import to_sql
from headwater.sql.queries import DIALECT

_PARAMETER_TYPES = {
    bool: "BOOL",
    int: "INT64",
    float: "FLOAT64",
    Decimal: "NUMERIC",
    str: "STRING",
    date: "DATE",
    datetime: "DATETIME",
}


@dataclass
class Script:
    datasets: Datasets
    statements: list[str] = field(default_factory=list)
    parameters: list[Any] = field(default_factory=list)
    has_users_sql: bool = False
    """A script with a user's SQL may fail because BigQuery refuses the translation."""

    def parse(self, sql: str, values: Sequence[object] = ()) -> exp.Expr:
        """Reads a statement in the SQL that all engines share. Its values become parameters of this script."""
        tree = parse_one(sql, read=DIALECT)
        places = list(tree.find_all(exp.Placeholder, bfs=False))
        for place, value in zip(places, values, strict=True):
            place.replace(self._parameter(value))
        return adapt(tree)

    def _parameter(self, value: object) -> exp.Expr:
        if value is None:
            return exp.null()
        name = f"p{len(self.parameters)}"
        self.parameters.append(bigquery.ScalarQueryParameter(name, _PARAMETER_TYPES[type(value)], value))
        return exp.Parameter(this=exp.var(name))

    def spell(self, tree: exp.Expr) -> str:
        """Returns the statement in BigQuery's SQL, with each schema's dataset in its place. It changes the tree."""
        for table in (each for each in tree.find_all(exp.Table) if each.db and not each.catalog):
            table.set("db", exp.to_identifier(self.datasets.prefix + table.db))
            table.set("catalog", exp.to_identifier(self.datasets.client.project))
        return to_sql(tree, "bigquery")

    @property
    def text(self) -> str:
        return ";\n".join(self.statements)
