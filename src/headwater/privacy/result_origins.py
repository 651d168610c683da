"""Follows the origins of a query's inputs to the columns of its result."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from sqlglot import exp

from headwater.privacy.marks import Marks
from headwater.privacy.masks import Mask
from headwater.privacy.origins import Origin, Origins, union
from headwater.sql.column_lineage import lineage_of
from headwater.sql.query import Query
from headwater.sql.types import Columns


@dataclass(frozen=True)
class TableOrigins:
    """The origins of the tables that a query can read."""

    marks: Marks
    tables: Mapping[str, Origins]

    def with_table(self, name: str, origins: Origins) -> "TableOrigins":
        return TableOrigins(self.marks, {**self.tables, name: origins})

    def mask(self, table: str) -> Mask:
        return Mask(self.marks, self.tables.get(table, Origins()))

    def through(self, tree: exp.Query, own: Iterable[str], inputs: Mapping[str, Columns]) -> Origins:
        """Returns the origins of the result, whose columns are `own`."""
        found: dict[str, Origin] = {}
        for name, value in lineage_of(tree, dict.fromkeys(own, "text"), inputs).columns.items():
            same_name = found.get(name.lower(), Origin())
            found[name.lower()] = self.marks.noted_in(union([same_name, *map(self._of_column, value.sources)]))
        return Origins(found)

    def from_everything(self, tables: Iterable[str]) -> Origins:
        """Returns the origins of what cannot be followed, such as the output of dbt."""
        return Origins(others=self.marks.noted_in(union(self.mask(each).origins.of_all for each in tables)))

    def mask_of_result(self, query: Query, own: Iterable[str]) -> Mask:
        inputs = {name: each.columns for name, each in query.inputs.items()}
        return Mask(self.marks, self.through(query.tree, own, inputs))

    def _of_column(self, full_name: str) -> Origin:
        layer, table, column = full_name.split(".", 2)
        return self.mask(f"{layer}.{table}").origins.of(column)
