"""Works out which parts of an incremental model's table the changes in its inputs can reach."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from sqlglot import exp

from headwater.project.incremental import Incremental
from headwater.project.models import Model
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

    def condition(
        self, date_column: str | None, table: str, literal: Callable[[object], str] = standard_literal
    ) -> str:
        terms = [f"{table}.{quote(date_column)} >= {_day(self.since)}"] if date_column and self.since > date.min else []
        if self.column:
            terms.append(f"{table}.{quote(self.column)} in ({', '.join(map(literal, self.values))})")
        return " and ".join(terms) or "1 = 1"


def find_parts(
    db: Transaction,
    model: Model,
    own: TableState,
    changed: Mapping[str, tuple[TableState, TableState]],
    days: int | None = None,
) -> list[Part] | None:
    """None if that is the whole table. `days` adds that many of its last days."""
    spec = model.header.incremental
    assert spec is not None
    last = _as_date(db.rows(f"select max({quote(spec.date)}) from ({own.select()}) as t")[0][0]) if spec.date else None
    everyone = _earlier(last or date.min, timedelta(days=days - 1)) if days else date.max
    listed: defaultdict[str, dict[object, date]] = defaultdict(dict)
    used = _names_used(model.query)
    for name, (before, after) in changed.items():
        column = next((each for each in reversed(spec.by) if after.columns.get(each) == own.columns[each]), None)
        for value, since in _changes(db, spec, used, name, before, after, column):
            if column is None or value is None or (last and since > _earlier(last, _RECENT)):
                everyone = min(everyone, since)
            else:
                listed[column][value] = min(since, listed[column].get(value, since))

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
    is one from the earlier of its two ends.
    """
    start, end = spec.start_of(name), spec.end_of(name) if name in spec.ranges else None
    named = {column, start, *(each for each in after.columns if used is None or each.lower() in used)}
    alike = quote_all(each for each in after.columns if each in after.key or (each in named and each != end))
    value, first = quote(column) if column else "0", quote(start) if start else "null"
    ends = f"min({quote(end)}) <> max({quote(end)}) or count({quote(end)}) = 1" if end else "1 = 0"
    since = f"case when count(*) = 2 then min({quote(end)}) else {first} end" if end else first
    rows = f"{after.only_in(before)} union all {before.only_in(after)}"
    changes = f"select {value} as v, {since} as since from ({rows}) as t group by {alike} having count(*) = 1 or {ends}"
    sql = f"select v, {'min(since)' if start else 'null'}, count(*) - count({'since' if start else 'v'})"
    for found, day, undated in db.rows(f"{sql} from ({changes}) as c group by v"):
        yield found, date.min if undated else _as_date(day) or date.min


def _names_used(query: exp.Query) -> set[str] | None:
    """None if the SELECT has any way to use a column without its name."""
    names, rows, bare = set(), set(), set()
    for node in query.walk():
        if isinstance(node, exp.Identifier):
            names.add(node.name.lower())
        elif isinstance(node, exp.Column):
            bare.add("" if node.table else node.name.lower())
        elif isinstance(node, exp.Table) and node.db and not node.alias_column_names:
            rows.add(node.alias_or_name.lower())
        elif (
            isinstance(node, exp.Columns | exp.Pivot | exp.PositionalColumn)
            or (isinstance(node, exp.Table) and node.db)
            or (isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count))
            or (isinstance(node, exp.Join) and node.method)
        ):
            return None
    return None if rows & bare else names


def narrowed(
    db: Transaction, spec: Incremental, part: Part, own: TableState, inputs: Mapping[str, TableState]
) -> dict[str, Relation]:
    """Each input, less the rows that the part cannot depend on."""

    def select(name: str, since: date) -> str:
        state, end, terms = inputs[name], spec.end_of(name), []
        if end and since > date.min:
            terms.append((end, f">= {_day(since)}"))
        if part.column and state.columns.get(part.column) == own.columns[part.column]:
            terms.append((part.column, f"in ({', '.join(map(standard_literal, part.values))})"))
        # A null says nothing about whom a row concerns, or until when.
        tests = (f"{quote(c)} {test}" + f" or {quote(c)} is null" * (c not in state.key) for c, test in terms)
        return " and ".join([state.select(), *(f"({each})" for each in tests)])

    def first_needed(name: str) -> date:
        match spec.reach(name):
            case timedelta() as length:
                return _earlier(part.since, length)
            case (table, column):
                rows = {"input.source": Relation(inputs[table].columns, select(table, date.min))}
                within = exp.condition(Part(part.since).condition(spec.date, "source"))
                tree = exp.select(exp.Min(this=exp.column(column, quoted=True)).as_("first")).from_("input.source")
                [row] = db.records(Query(tree.where(within), rows))
                return min(part.since, _as_date(row["first"]) or part.since)
        return date.min

    return {name: Relation(state.columns, select(name, first_needed(name))) for name, state in inputs.items()}


def _as_date(value: date | None) -> date | None:
    return value.date() if isinstance(value, datetime) else value


def _earlier(day: date, length: timedelta) -> date:
    return day - min(timedelta(days=-(-length // timedelta(days=1))), day - date.min)


def _day(day: date) -> str:
    return f"cast('{day.isoformat()}' as date)"
