"""The header setting `incremental`: how a model is required to be built in part.

It changes no row. `headwater check` compares it with what the SQL proves.
"""

import re
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, Field

from headwater.errors import suggest
from headwater.project.spec import Location, Spec, parse_duration
from headwater.sql.types import Columns

KEY_TYPES = ("text", "integer", "date")
"""Those that a model can be built `by`."""
_TIMES = ("date", "timestamp")


def whole_days(length: timedelta) -> int:
    """Rounds up."""
    return -(-length // timedelta(days=1))


def _look_back(text: str) -> str:
    if text != "all" and not re.fullmatch(r"[a-z]\w*\.\w+\.\w+", text):
        parse_duration(text)
    return text


class Incremental(Spec):
    """How you expect a model to be built in part. It changes no row."""

    by: list[str] = Field(default_factory=list)
    """A row depends only on input rows with the same values here, where an input has these columns."""
    date: str | None = None
    """The column that has a row's date."""
    look_back: dict[str, Annotated[str, AfterValidator(_look_back)]] = Field(default_factory=dict)
    """For an input whose rows affect no earlier date: a length of time, `all`, or a column with the first date."""
    ranges: dict[str, tuple[str, str]] = Field(default_factory=dict)
    """For an input whose rows hold from one date until another: those two columns."""

    def mistakes(self) -> Iterator[tuple[Location, str]]:
        if not self.by and not self.date:
            yield (), "say how the model can be built in part: `by` some key columns, by `date`, or both."
        if (self.look_back or self.ranges) and not self.date:
            yield (), "look_back and ranges need a `date`."

    def start_of(self, table: str) -> str | None:
        """Returns the input's column with the first date that a row can affect. None if it can affect any."""
        if table in self.ranges:
            return self.ranges[table][0]
        return self.date if table in self.look_back else None

    def end_of(self, table: str) -> str | None:
        return self.ranges[table][1] if table in self.ranges else self.start_of(table)

    def reach(self, table: str) -> timedelta | tuple[str, str] | None:
        """Returns how far back the input is read: a length of time, to a table's column, or without limit."""
        text = self.look_back.get(table, "0 days" if table in self.ranges else "all")
        if text[0].isdigit():
            return parse_duration(text)
        other, _, column = text.rpartition(".")
        return (other, column) if other else None

    def misfits(self, key: list[str], own: Columns, inputs: Mapping[str, Columns]) -> Iterator[tuple[Location, str]]:
        """Against the model's columns, and those of the tables that its SELECT reads."""
        for setting, name in [*(("by", each) for each in self.by), *([("date", self.date)] if self.date else [])]:
            if name not in key:
                yield (setting,), f"'{name}' is not in the key.{suggest(name, key)}"
            elif own[name] not in (_TIMES if setting == "date" else KEY_TYPES):
                yield (setting,), f"a model cannot be built by {name}, which is {own[name]}."
        for table in {**self.look_back, **self.ranges}:
            place = ("ranges" if table in self.ranges else "look_back", table)
            needed = [(table, self.start_of(table) or ""), (table, self.end_of(table) or "")]
            if isinstance(reach := self.reach(table), tuple):
                needed += [reach, (reach[0], self.date or "")]
            for name, column in dict.fromkeys(needed):
                if name not in inputs:
                    yield place, f"the model does not read {name}.{suggest(name, inputs)}"
                    break
                if inputs[name].get(column) not in _TIMES:
                    times = [each for each, kind in inputs[name].items() if kind in _TIMES]
                    yield place, f"{name} has no date or timestamp '{column}'.{suggest(column, times)}"
