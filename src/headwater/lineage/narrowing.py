"""The rows of each input that some rows of a model can depend on at all, as far as its SQL proves."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any

from headwater.engines.interface import standard_literal
from headwater.project.models.model import Model
from headwater.sql.types import Columns
from headwater.transform.increments.days import FIRST, LAST, Stretch, condition_on, day_of, joined
from headwater.transform.increments.proof.dependencies import Dependencies, Read
from headwater.transform.increments.proof.prove import prove

Row = dict[str, Any]


def conditions_for(model: Model, rows: Sequence[Row], inputs: Mapping[str, Columns]) -> dict[str, str]:
    """Returns a condition on the rows of each input."""
    dependencies = prove(model.query, inputs, key=[each.lower() for each in model.header.key])
    rows = [{name.lower(): value for name, value in row.items()} for row in rows]
    found: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for read in dependencies.reads:
        found[read.table][f"({' and '.join(_conditions(dependencies, read, rows)) or '1 = 1'})"] = None
    return {table: " or ".join(found[table]) or "1 = 1" for table in inputs}


def _conditions(dependencies: Dependencies, read: Read, rows: Sequence[Row]) -> Iterator[str]:
    """They name only plain columns, since the warehouse is sent them as they are."""
    for name, term in read.values.items():
        values = {row.get(name) for row in rows} if term.column and term.kind in ("text", "integer") else {None}
        if None not in values:
            yield f"{term.sql} in ({', '.join(sorted(map(standard_literal, values)))})"
    dates = [row.get(dependencies.date or "") for row in rows]
    if all(isinstance(each, date) for each in dates):
        days = [Stretch(day_of(each) or FIRST, day_of(each) or LAST) for each in dates]
        for each in (each for each in read.days if each.term.column):
            if within := condition_on(each.term.sql, joined(day.widened(each.low, each.high) for day in days)):
                yield f"({within} or {each.term.sql} is null)"
