"""Takes the rows that have changed in a query's inputs to the values and days of its result that they can reach."""

from collections.abc import Iterator
from datetime import date
from typing import Any, NamedTuple

from headwater.engines.interface import Transaction, quote_all
from headwater.sql.query import Relation, rows_of, whole
from headwater.sql.types import Columns
from headwater.transform.increments import limits
from headwater.transform.increments.changing import Changed, ChangingQuery
from headwater.transform.increments.days import ALWAYS, Stretch, day_of
from headwater.transform.increments.limits import BuildInFull
from headwater.transform.increments.lookups import least_ids, prepare_lookup, query_of
from headwater.transform.increments.proof.dependencies import DayRange, Join, Read, Term
from headwater.transform.increments.proof.obstacles import Obstacle
from headwater.transform.increments.routes import Route, route_from

Values = tuple[Any, ...]
Grain = tuple[str, ...]
Reached = set[tuple[Values, Stretch]]
"""Values of a grain, each with the days on which it is reached."""


def find_reached(db: Transaction, subject: ChangingQuery) -> Iterator[tuple[Grain, Reached]]:
    """Yields what each route reaches, the widest routes first. Raises BuildInFull."""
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
            raise BuildInFull(f"{read.table} has changed, and {_formatted(read.obstacle)}")

    routes.sort(key=lambda each: (each.has_days, len(each.reads), len(each.grain)))
    for trace in {each.statements: each for each in (_Trace(subject, route) for route in routes)}.values():
        yield trace.route.grain, set(trace.reached_by(trace.run(db)))


def _formatted(obstacle: Obstacle | None) -> str:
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


class _Step(NamedTuple):
    """A query on `route.own`, which is one read of a route, and on `route.earlier`, which is the step before."""

    sql: str
    own: Relation
    gives: Columns


class _Trace:
    """The queries that follow one route.

    They give `_hw_v0` for the first column of the grain, `_hw_d0` for the day of the first range, and `_hw_j0` for the
    first term that the next step joins on.
    """

    def __init__(self, subject: ChangingQuery, route: Route) -> None:
        self.subject, self.route = subject, route
        self.ranges: list[DayRange] = []
        self.types: Columns = {}
        self.steps = [self._step_to(at) for at in range(len(route.reads))]

    @property
    def statements(self) -> tuple[object, ...]:
        """Two reads of one table often come to the same."""
        return self.route.grain, *self.ranges, *((each.sql, each.own.select) for each in self.steps)

    def _step_to(self, at: int) -> _Step:
        read, carried = self.route.reads[at], [f"p.{name}" for name in self.types]
        onward = _target_terms(self.route.joins[at]) if at < len(self.route.joins) else []
        joined_on = {f"_hw_j{number}": term for number, term in enumerate(onward)}
        own = self._told_by(read) | {name: term.sql for name, term in joined_on.items()}
        sql = f"select distinct {', '.join([*carried, *(f'{sql} as {name}' for name, sql in own.items())])}"
        gives = self.types | {name: term.kind for name, term in joined_on.items()}
        if not at:
            return _Step(f"{sql} from route.own as t", _changed_rows(self.subject, read), gives)
        table, matches = self.subject.tables[read.table], " and ".join(_matches(self.route.joins[at - 1]))
        joined = f"route.earlier as p inner join route.own as t on {matches}"
        return _Step(f"{sql} from {joined}", Relation(table.columns, table.ever), gives)

    def _told_by(self, read: Read) -> dict[str, str]:
        told = {}
        for number, name in enumerate(self.route.grain):
            if name in read.values and f"_hw_v{number}" not in self.types:
                told[f"_hw_v{number}"] = read.values[name].sql
                self.types[f"_hw_v{number}"] = self.subject.dependencies.types[name]
        for each in read.days if self.route.has_days else ():
            told[f"_hw_d{len(self.ranges)}"] = _day(each.term).sql
            self.types[f"_hw_d{len(self.ranges)}"] = "date"
            self.ranges.append(each)
        return told

    def run(self, db: Transaction) -> list[dict[str, Any]]:
        """Each step's rows go into a table, so that the planner knows how few there are. Raises BuildInFull."""
        most = min(limits.MOST_VALUES, limits.most_of(self.subject.input_rows))
        too_many = BuildInFull(f"the change in {self.route.reads[0].table} reaches over {most:,} values")
        first, *later = self.steps
        query, gives = query_of(first.sql, {"route.own": first.own}, most_rows=most + 1), first.gives
        for step, read, join in zip(later, self.route.reads[1:], self.route.joins, strict=True):
            earlier = db.scratch_from(gives, query)
            joined_on = [Term(f"_hw_j{at}", target.kind) for at, (_, target) in enumerate(join.equal)]
            least = zip(join.equal, least_ids(db, whole(earlier.table, gives), joined_on), strict=True)
            bounds = [f" and {source.sql} >= {value}" for (source, _), value in least if value is not None]
            if earlier.rows > most:
                raise too_many
            db.update_statistics(earlier.table)
            table = self.subject.tables[read.table]
            prepare_lookup(db, table, [source for source, _ in join.equal] or [source for source, _ in join.days])
            inputs = {"route.own": step.own, "route.earlier": whole(earlier.table, gives)}
            query, gives = query_of(step.sql + "".join(bounds), inputs, [table], most_rows=most + 1), step.gives
        if query.is_selective:
            query = rows_of(whole(db.scratch_from(gives, query).table, gives))
        if len(rows := db.records(query)) > most:
            raise too_many
        return rows

    def reached_by(self, rows: list[dict[str, Any]]) -> Iterator[tuple[Values, Stretch]]:
        names = [f"_hw_v{number}" for number in range(len(self.route.grain))]
        days = [f"_hw_d{number}" for number in range(len(self.ranges))]
        times = [name for name in names if self.types[name] in ("date", "timestamp")]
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


def _day(term: Term) -> Term:
    return term if term.kind == "date" else Term(f"cast({term.sql} as date)", "date")


def _target_terms(join: Join) -> list[Term]:
    return [*(target for _, target in join.equal), *(_day(each.term) for _, each in _ranges_of(join))]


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
                yield f"p._hw_j{number} {sign} {_day(source).sql}{shift}"
