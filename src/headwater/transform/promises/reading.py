"""What a model's SQL shows of each promise in its `incremental`: that it holds, that it is false, or neither."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from math import inf
from pathlib import Path
from typing import Literal

from sqlglot.errors import SqlglotError

from headwater.errors import Problem
from headwater.project.columns import Columns
from headwater.project.incremental import KEY_TYPES, Incremental, whole_days
from headwater.project.models import Model
from headwater.project.outlines import remembered, version_of
from headwater.project.queries import qualified, tables_read
from headwater.transform.promises.bounds import EQUAL
from headwater.transform.promises.reach import Read, reads_behind

_SLACK_DAYS = 1
"""A bound takes `<` for `<=`, and so may be a day wider than the SQL."""


@dataclass(frozen=True)
class Promise:
    """That a row depends on no row of the table with another value in a column, or from too early, or too late."""

    table: str
    kind: Literal["by", "earlier", "later"]
    column: str | None = None

    def spelled(self, spec: Incremental) -> str:
        if self.kind == "by":
            return f"`by: [{self.column}]` for {self.table}"
        if self.table in spec.ranges and (self.kind == "later" or self.table not in spec.look_back):
            return f"`ranges: {{{self.table}: [{', '.join(spec.ranges[self.table])}]}}`"
        return f"`look_back: {{{self.table}: {spec.look_back[self.table]}}}`"

    @property
    def breach(self) -> str:
        return {"by": f"rows with another {self.column}", "earlier": "earlier rows", "later": "later rows"}[self.kind]


@dataclass(frozen=True)
class Promises:
    proven: list[Promise] = field(default_factory=list)
    unproven: list[Promise] = field(default_factory=list)
    refutations: list[tuple[int | None, str]] = field(default_factory=list)
    """A line and a message for each of the unproven that the SQL shows to be false."""
    provable_keys: list[str] = field(default_factory=list)
    """The columns that `by` could have, whether or not it does."""

    @property
    def open_dates(self) -> list[Promise]:
        """The unproven ones that are about dates."""
        return [each for each in self.unproven if each.kind != "by"]

    @property
    def relied_on(self) -> list[Promise]:
        """A false `by` can change the row of any key, where no sample would look. So it counts only with a proof."""
        return [*self.proven, *self.open_dates]

    def problems(self, model: Model) -> list[Problem]:
        return [Problem(model.origin.path, line, message) for line, message in self.refutations]


def read_promises(model: Model, own: Columns, inputs: Mapping[str, Columns]) -> Promises:
    """The model binds, with these columns. `inputs` may have other tables too."""
    types = {name: inputs[name] for name in sorted(model.reads)}
    subject = (version_of(Path(__file__).parent), model.full_text, own, types)
    return remembered(Promises, subject, lambda: _read(model, own, types))


def _read(model: Model, own: Columns, types: Mapping[str, Columns]) -> Promises:
    inputs = {name: types[name] for name in sorted(tables_read(model.query))}
    try:
        query = None if model.is_python else qualified(model.query, inputs)
    except SqlglotError:
        query = None

    def reads(column: str, *, is_date: bool) -> dict[str, list[Read]]:
        found = reads_behind(query, column, is_date=is_date) if query else []
        return {name: [each for each in found if each.table == name] or [Read(name, None, {}, {})] for name in inputs}

    by_key = {
        column: {name: each for name, each in reads(column, is_date=False).items() if inputs[name].get(column) == kind}
        for column, kind in own.items()
        if column in model.header.key and kind in KEY_TYPES
    }
    provable = [
        column
        for column, by_table in by_key.items()
        if by_table and all(read.span(column) == EQUAL for each in by_table.values() for read in each)
    ]
    promises = Promises(provable_keys=provable)
    if not (spec := model.header.incremental):
        return promises
    for column in spec.by:
        for table, found in by_key[column].items():
            promise = Promise(table, "by", column)
            holds = all(each.span(column) == EQUAL for each in found)
            (promises.proven if holds else promises.unproven).append(promise)
            promises.refutations.extend(_against_key(spec, promise, found, provable))
    for table, found in reads(spec.date, is_date=True).items() if spec.date else ():
        for promise, holds in _about_dates(spec, table, found):
            (promises.proven if holds else promises.unproven).append(promise)
        if table in spec.look_back and table not in spec.ranges:
            promises.refutations.extend(_against_look_back(spec, table, found))
    return promises


def _about_dates(spec: Incremental, table: str, reads: list[Read]) -> Iterator[tuple[Promise, bool]]:
    start, end, reach = spec.start_of(table), spec.end_of(table), spec.reach(table)
    if not start or not end:
        return
    ignores_later_rows = all(each.span(start).high <= 0 for each in reads)
    # Moving the end of a range is taken to change nothing before it.
    only_compares_end = table not in spec.ranges or all(end.lower() not in each.beyond_comparing for each in reads)
    yield Promise(table, "later"), ignores_later_rows and only_compares_end
    if reach is not None:
        days = whole_days(reach) if isinstance(reach, timedelta) else 0
        yield Promise(table, "earlier"), all(each.span(end).low >= -days for each in reads)


def _against_key(
    spec: Incremental, promise: Promise, reads: list[Read], provable: list[str]
) -> Iterator[tuple[int | None, str]]:
    column = promise.column or ""
    advice = f"`by: [{', '.join(provable)}]` holds." if provable else f"Take {column} out of `by`."
    for read in (each for each in reads if each.span(column) != EQUAL):
        use = read.uses.get(column.lower())
        if read.bounds:
            line, why = read.line, f"a row's {column} is that table's {next(iter(read.bounds))}, not its {column}"
        elif use and use.kind == "joined":
            line, why = use.line, f"that table's {column} is joined to {use.other}, not to the row's own {column}"
        elif window := next((each for each in read.uses.values() if each.kind == "unpartitioned"), None):
            line, why = window.line, f"this window has no `partition by {column}`"
        else:
            continue
        yield line, f"{promise.spelled(spec)} is false: {why}. {advice}"
        return


def _against_look_back(spec: Incremental, table: str, reads: list[Read]) -> Iterator[tuple[int | None, str]]:
    reach, is_false = spec.reach(table), f"{Promise(table, 'earlier').spelled(spec)} is false"
    for read in reads:
        low, high = read.span(spec.date or "")
        uses = {each.kind: each for each in read.uses.values()}
        total = uses.get("running total")
        if _SLACK_DAYS < high < inf:
            yield read.line, f"{is_false}: a row reads {high:.0f} days ahead. Take {table} out of `look_back`."
        elif high == inf and "lead" in uses:
            yield uses["lead"].line, f"{is_false}: `lead` reads a later row. Take {table} out of `look_back`."
        elif not isinstance(reach, timedelta):
            continue
        elif whole_days(reach) + _SLACK_DAYS < -low < inf:
            yield read.line, f"{is_false}: a row reads {-low:.0f} days back. Give it {-low:.0f} days."
        elif low == -inf and high < inf and total and total.other in ("", *map(str.lower, spec.by)):
            yield total.line, f"{is_false}: a running total reads every earlier row. Give it `all`."
        else:
            continue
        return
