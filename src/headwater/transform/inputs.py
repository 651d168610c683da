"""What a model is built from, and its rows as a query on that."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from headwater.project.models.model import Model
from headwater.sql.query import Query, Relation, rows_of
from headwater.tables.versions import TableState

Relations = Mapping[str, Relation]


@dataclass(frozen=True)
class Inputs:
    relations: Relations
    """Of all that the model and its checks read."""
    states: Mapping[str, TableState]
    """Of the stored tables that its SELECT reads."""
    call_python: Callable[[Relations], Relation]
    """Gives what a Python model makes of these rows."""

    @property
    def rows(self) -> int:
        return sum(each.rows for each in self.states.values())

    def query(self, model: Model) -> Query:
        if model.is_python:
            return rows_of(self.call_python(self.relations))
        return Query(model.query, self.relations, model.origin.path, input_rows=self.rows)
