"""Takes the rows that have changed in a query's inputs to the values and days of its result that they can reach."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from typing import Any

from headwater.transform.increments import limits
from headwater.transform.increments.changing import Changed, ChangingQuery
from headwater.transform.increments.days import ALWAYS, Stretch, day_of
from headwater.transform.increments.dependencies import DayRange, Join, Read, Term
from headwater.transform.increments.limits import BuildInFull
from headwater.transform.increments.lookups import is_large, prepare_lookup, query_of
from headwater.transform.increments.obstacles import Obstacle
from headwater.transform.increments.routes import Route, route_from
from headwater.warehouse.engine import Transaction, quote_all
from headwater.warehouse.query import Query, Relation, rows_of, whole

Values = tuple[Any, ...]
Reached = dict[tuple[str, ...], set[tuple[Values, Stretch]]]
"""For each grain, the values that are reached, and on which days."""


def find_reached(db: Transaction, subject: ChangingQuery) -> Reached:
    """Raises BuildInFull."""
    for name in dict.fromkeys(each.table for each in subject.dependencies.reads):
        table = subject.tables[name]
        if table.changed and table.changed.at_least > limits.most_of(table.rows):
            raise BuildInFull(f"much of {name} has changed")
    routes = []
    for at, read in enumerate(subject.dependencies.reads):
        if not subject.tables[read.table].changed:
            continue
        if route := route_from(subject.dependencies, at, subject.key, subject.keys):
            routes.append(route)
        elif db.records(rows_of(_changed_rows(subject, read)), 1):
            raise BuildInFull(f"{read.table} has changed, and {_spelled(read.obstacle)}")

    reached: Reached = defaultdict(set)
    most = min(limits.MOST_VALUES, limits.most_of(subject.input_rows))
    for trace in dict.fromkeys(_Trace(subject, each) for each in routes):
        rows = trace.run(db, most + 1)
        if len(rows) > most:
            raise BuildInFull(f"the change in {trace.route.reads[0].table} reaches over {most:,} values")
        reached[trace.route.grain].update(trace.reached_by(rows))
    return reached


def _spelled(obstacle: Obstacle | None) -> str:
    where = f"line {obstacle.line}" if obstacle and obstacle.line else "the SQL"
    return f"{where} lets that reach any row"


def _changed_rows(subject: ChangingQuery, read: Read) -> Relation:
    """A row that has changed only in columns which the read does not use is no change."""
    table = subject.tables[read.table]
    changed, used = table.changed, quote_all(read.columns_used)
    assert isinstance(changed, Changed)
    both = (
        f"select {used}, 1 as _hw_sign from ({changed.added}) as a "
        f"union all select {used}, -1 as _hw_sign from ({changed.removed}) as r"
    )
    columns = {name: table.columns[name] for name in read.columns_used}
    return Relation(columns, f"select {used} from ({both}) as c group by {used} having sum(_hw_sign) <> 0")


class _Trace:
    """The query that follows one route. Two are equal if they would send the same statement."""

    def __init__(self, subject: ChangingQuery, route: Route) -> None:
        self.subject, self.route = subject, route
        self.ranges: list[DayRange] = []
        self.types: dict[str, str] = {}
        """Of what the query gives: `v0` is the first column of the grain, and `d0` the day of the first range."""
        self.inputs = {"route.t0": _changed_rows(subject, route.reads[0])}
        self.sql = ""
        for at in range(len(route.reads)):
            self._go_on_to(at)

    def _identity(self) -> tuple[object, ...]:
        return self.sql, self.route.grain, *self.ranges, *(each.select for each in self.inputs.values())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Trace) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _go_on_to(self, at: int) -> None:
        """Joins the next read to the query so far, and keeps what it tells and what the next join needs."""
        read, carried = self.route.reads[at], [f"p._hw_{name}" for name in self.types]
        onward = _target_terms(self.route.joins[at]) if at < len(self.route.joins) else []
        own = self._told_by(read) | {f"j{number}": sql for number, sql in enumerate(onward)}
        listed = ", ".join([*carried, *(f"{sql} as _hw_{name}" for name, sql in own.items())])
        if not at:
            self.sql = f"select distinct {listed} from route.t0 as t"
            return
        table = self.subject.tables[read.table]
        self.inputs[f"route.t{at}"] = Relation(table.columns, table.ever)
        matches = " and ".join(_matches(self.route.joins[at - 1]))
        self.sql = f"select distinct {listed} from ({self.sql}) as p inner join route.t{at} as t on {matches}"

    def _told_by(self, read: Read) -> dict[str, str]:
        told = {}
        for number, name in enumerate(self.route.grain):
            if name in read.values and f"v{number}" not in self.types:
                told[f"v{number}"] = read.values[name].sql
                self.types[f"v{number}"] = self.subject.dependencies.types[name]
        for each in read.days if self.route.has_days else ():
            told[f"d{len(self.ranges)}"] = _day(each.term)
            self.types[f"d{len(self.ranges)}"] = "date"
            self.ranges.append(each)
        return told

    def run(self, db: Transaction, limit: int) -> list[dict[str, Any]]:
        tables = [self.subject.tables[each.table] for each in self.route.reads[1:]]
        query: Query = query_of(self.sql, self.inputs, tables, most_rows=limit)
        if not any(map(is_large, tables)):
            return db.records(query)
        for table, join in zip(tables, self.route.joins, strict=True):
            prepare_lookup(db, table, [source for source, _ in join.equal or join.days])
        columns = {f"_hw_{name}": kind for name, kind in self.types.items()}
        return db.records(rows_of(whole(db.scratch_from(columns, query).table, columns)))

    def reached_by(self, rows: list[dict[str, Any]]) -> Iterator[tuple[Values, Stretch]]:
        names = [f"_hw_v{number}" for number in range(len(self.route.grain))]
        days = [f"_hw_d{number}" for number in range(len(self.ranges))]
        times = [name for name in names if self.types[name.removeprefix("_hw_")] in ("date", "timestamp")]
        known: dict[Values, Stretch] = {}
        for row in rows:
            if any(row[name] is not None and day_of(row[name]) is None for name in times):
                raise BuildInFull(f"a changed row has a time that is not between the years {date.min.year} and 9999")
            if (dates := tuple(map(row.get, days))) not in known:
                known[dates] = self._days_reached(dates)
            if known[dates].since <= known[dates].until:
                yield tuple(map(row.get, names)), known[dates]

    def _days_reached(self, dates: Values) -> Stretch:
        since, until = ALWAYS
        for value, each in zip(dates, self.ranges, strict=True):
            if (day := day_of(value)) is not None:
                around = Stretch(day, day).widened(_negative(each.high), _negative(each.low))
                since, until = max(since, around.since), min(until, around.until)
        return Stretch(since, until)


def _negative(days: int | None) -> int | None:
    return None if days is None else -days


def _day(term: Term) -> str:
    return term.sql if term.kind == "date" else f"cast({term.sql} as date)"


def _target_terms(join: Join) -> list[str]:
    return [*(target.sql for _, target in join.equal), *(_day(each.term) for _, each in _ranges_of(join))]


def _ranges_of(join: Join) -> list[tuple[Term, DayRange]]:
    """Leaves out those that an equality says already."""
    return [(source, each) for source, each in join.days if (source, each.term) not in join.equal]


def _matches(join: Join) -> Iterator[str]:
    """Yields conditions on the source's row, and on the terms of the target that the query `p` has."""
    for number, (source, _) in enumerate(join.equal):
        yield f"p._hw_j{number} = {source.sql}"
    for number, (source, each) in enumerate(_ranges_of(join), len(join.equal)):
        for sign, days in ((">=", each.low), ("<=", each.high)):
            if days is not None:
                shift = f" {'+' if days > 0 else '-'} {abs(days)}" if days else ""
                yield f"p._hw_j{number} {sign} {_day(source)}{shift}"
