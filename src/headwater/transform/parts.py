"""Works out which parts of an incremental model's table the changes in its inputs can reach."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

from sqlglot import exp

from headwater.project.incremental import Incremental, whole_days
from headwater.project.models import Model
from headwater.project.queries import names_used
from headwater.transform.inputs import Inputs
from headwater.transform.promises.reading import Promise
from headwater.warehouse.engine import Transaction, quote, quote_all, standard_literal
from headwater.warehouse.query import Query, Relation
from headwater.warehouse.tables import TableState

MAX_LISTED = 1000
"""Of the keys in one part. For more, all keys are built."""
_RECENT = timedelta(days=7)
"""A change this close to the table's last date is built for all keys, which saves a query of its own."""


@dataclass(frozen=True)
class Part:
    """The rows from a date on, with one of these values in a column, or with any."""

    since: date = date.min
    column: str | None = None
    values: tuple[object, ...] = ()
    until: date = date.max
    """Its last day."""

    def condition(
        self, date_column: str | None, table: str, literal: Callable[[object], str] = standard_literal
    ) -> str:
        terms = []
        if date_column and self.since > date.min:
            terms.append(f"{table}.{quote(date_column)} >= {_day(self.since)}")
        if date_column and self.until < date.max:
            terms.append(f"{table}.{quote(date_column)} < {_day(self.until + timedelta(days=1))}")
        if self.column:
            terms.append(f"{table}.{quote(self.column)} in ({', '.join(map(literal, self.values))})")
        return " and ".join(terms) or "1 = 1"


@dataclass(frozen=True)
class Change:
    """In an input: it reaches the rows from a date on, with a value in a column or, with no column, all of them."""

    table: str
    since: date
    column: str | None
    value: object


def find_changes(
    db: Transaction, model: Model, promises: Collection[Promise], changed: Mapping[str, tuple[TableState, TableState]]
) -> list[Change]:
    spec, used, found = model.header.incremental, names_used(model.query), []
    assert spec is not None
    for name, (before, after) in changed.items():
        column = next((each for each in reversed(spec.by) if Promise(name, "by", each) in promises), None)
        for value, since in _changes(db, spec, used, name, before, after, column):
            found.append(Change(name, since, None if value is None else column, value))
    return found


def find_parts(
    db: Transaction, spec: Incremental, own: TableState, changes: list[Change], days: int | None = None
) -> list[Part] | None:
    """None if that is the whole table. `days` adds that many of its last days."""
    last = as_date(db.rows(f"select max({quote(spec.date)}) from ({own.select()}) as t")[0][0]) if spec.date else None
    everyone = _earlier(last or date.min, timedelta(days=days - 1)) if days else date.max
    listed: defaultdict[str, dict[object, date]] = defaultdict(dict)
    for change in changes:
        if change.column is None or (last and change.since > _earlier(last, _RECENT)):
            everyone = min(everyone, change.since)
        else:
            values = listed[change.column]
            values[change.value] = min(change.since, values.get(change.value, change.since))

    for values in listed.values():
        if len(values) > MAX_LISTED:
            everyone = min(everyone, sorted(values.values())[MAX_LISTED])
    if everyone == date.min:
        return None
    parts = [Part(everyone)] if everyone < date.max else []
    for column, values in listed.items():
        if earlier := {value: since for value, since in values.items() if since < everyone}:
            parts.append(Part(min(earlier.values()), column, tuple(earlier)))
    return parts


def _changes(
    db: Transaction,
    spec: Incremental,
    used: set[str] | None,
    name: str,
    before: TableState,
    after: TableState,
    column: str | None,
) -> Iterator[tuple[object, date]]:
    """For each value of the column, the first date that a change reaches.

    A row whose columns changed only where the model does not look is no change. A range that only ends elsewhere
    is one from the earlier of its two ends, unless one is null, which may stand for no end or for no days at all.
    """
    start, end = spec.start_of(name), spec.end_of(name) if name in spec.ranges else None
    named = {column, start, *(each for each in after.columns if used is None or each.lower() in used)}
    alike = quote_all(each for each in after.columns if each in after.key or (each in named and each != end))
    value, first = quote(column) if column else "0", quote(start) if start else "null"
    ends = f"min({quote(end)}) <> max({quote(end)}) or count({quote(end)}) = 1" if end else "1 = 0"
    since = f"case when count({quote(end)}) = 2 then min({quote(end)}) else {first} end" if end else first
    rows = f"{after.only_in(before)} union all {before.only_in(after)}"
    changes = f"select {value} as v, {since} as since from ({rows}) as t group by {alike} having count(*) = 1 or {ends}"
    sql = f"select v, {'min(since)' if start else 'null'}, count(*) - count({'since' if start else 'v'})"
    for found, day, undated in db.rows(f"{sql} from ({changes}) as c group by v"):
        yield found, date.min if undated else as_date(day) or date.min


def query_for(
    db: Transaction, model: Model, part: Part, promises: Collection[Promise], inputs: Inputs, *conditions: str
) -> Query:
    """The part's rows, as `built`, from only the input rows that these promises leave it."""
    spec = model.header.incremental
    assert spec is not None
    rows = inputs.query(model, _narrowed(db, spec, part, promises, inputs.states))
    tree = exp.select("*").from_(rows.tree.subquery("built"), copy=False)
    return replace(rows, tree=tree.where(part.condition(spec.date, "built"), *conditions, copy=False))


def _narrowed(
    db: Transaction, spec: Incremental, part: Part, promises: Collection[Promise], inputs: Mapping[str, TableState]
) -> dict[str, Relation]:
    def select(name: str, since: date) -> str:
        state, start, end, terms = inputs[name], spec.start_of(name), spec.end_of(name), []
        if end and since > date.min:
            terms.append((end, f">= {_day(since)}"))
        if start and part.until < date.max and Promise(name, "later") in promises:
            terms.append((start, f"< {_day(part.until + timedelta(days=1))}"))
        if part.column and Promise(name, "by", part.column) in promises:
            terms.append((part.column, f"in ({', '.join(map(standard_literal, part.values))})"))
        # A null says nothing about whom a row concerns, or until when.
        tests = (f"{quote(c)} {test}" + f" or {quote(c)} is null" * (c not in state.key) for c, test in terms)
        return " and ".join([state.select(), *(f"({each})" for each in tests)])

    def first_needed(name: str) -> date:
        if part.since == date.min or Promise(name, "earlier") not in promises:
            return date.min
        match spec.reach(name):
            case timedelta() as length:
                return _earlier(part.since, length)
            case (table, column):
                rows = {"input.source": Relation(inputs[table].columns, select(table, date.min))}
                within = exp.condition(Part(part.since).condition(spec.date, "source"))
                tree = exp.select(exp.Min(this=exp.column(column, quoted=True)).as_("first")).from_("input.source")
                [row] = db.records(Query(tree.where(within), rows))
                return min(part.since, as_date(row["first"]) or part.since)
        return date.min

    return {name: Relation(state.columns, select(name, first_needed(name))) for name, state in inputs.items()}


def as_date(value: date | None) -> date | None:
    return value.date() if isinstance(value, datetime) else value


def _earlier(day: date, length: timedelta) -> date:
    return day - min(timedelta(days=whole_days(length)), day - date.min)


def _day(day: date) -> str:
    return f"cast('{day.isoformat()}' as date)"
