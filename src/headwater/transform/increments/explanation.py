"""Says how a model is built when an input changes, and whether its SQL allows what its `incremental` states."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from headwater.errors import Problem
from headwater.project.models.incremental import Incremental, whole_days
from headwater.project.models.model import Model
from headwater.sql.types import Columns
from headwater.transform.increments import limits
from headwater.transform.increments.proof.dependencies import Dependencies, Read
from headwater.transform.increments.remembered import dependencies_of
from headwater.transform.increments.routes import Route, route_from

_PYTHON = "a Python model is always built in full."


@dataclass(frozen=True)
class Explanation:
    model: Model
    own: Columns
    inputs: Mapping[str, Columns]
    keys: Mapping[str, Sequence[str]]
    """Of the inputs."""

    @property
    def dependencies(self) -> Dependencies:
        return dependencies_of(self.model, self.own, self.inputs)

    def routes(self) -> list[tuple[Read, Route | None]]:
        dependencies, key = self.dependencies, self.model.header.key
        return [(read, route_from(dependencies, at, key, self.keys)) for at, read in enumerate(dependencies.reads)]

    def lines(self) -> list[str]:
        if self.model.is_python:
            return [f"{self.model.table} is a Python model, and so is built in full."]
        routes, date = self.routes(), self.dependencies.date
        stopped = {read.table for read, route in routes if not route}
        lines = [
            self._reach(read, route, date)
            if route
            else f"A change in {read.table} builds it in full. {self._why(read)}"
            for read, route in routes
            if not route or read.table not in stopped
        ]
        if any(route for _, route in routes) and not self.model.header.incremental:
            lines.append(
                f"While its inputs have under {limits.SMALL_ROWS:,} rows, it is built in full, which is quicker."
            )
        return list(dict.fromkeys(lines)) or [f"{self.model.table} reads no table."]

    def _reach(self, read: Read, route: Route, date: str | None) -> str:
        values = f"its {' and '.join(route.grain)}" if route.grain else ""
        reached = ", and ".join(filter(None, [values, _days_of(route, date or "")]))
        through = ", then ".join(each.table for each in route.reads[1:])
        return (
            f"A changed row of {read.table} builds the rows with {reached}{through and f', found through {through}'}."
        )

    def _why(self, read: Read) -> Problem:
        line, reason = (read.obstacle.line, read.obstacle.reason) if read.obstacle else (None, "")
        return Problem(self.model.origin.path, line or read.line, reason)

    def unmet_requirements(self) -> Iterator[tuple[Problem, bool]]:
        """Yields each statement of `incremental` that the SQL does not prove, and whether that means builds in full."""
        if not (spec := self.model.header.incremental):
            return
        if self.model.is_python:
            yield self.model.origin.problem(("incremental",), f"this has no effect: {_PYTHON}"), False
            return
        routes, date = self.routes(), self.dependencies.date
        for table in dict.fromkeys(read.table for read, _ in routes):
            own = [(read, route) for read, route in routes if read.table == table]
            stopped = next((read for read, route in own if not route), None)
            for statement in _unproven(spec, table, self.inputs[table], self.dependencies):
                instead = " ".join(dict.fromkeys(self._reach(read, route, date) for read, route in own if route))
                outcome = f"A change there builds the model in full. {self._why(stopped)}" if stopped else instead
                message = f"the SQL does not prove `{statement}` for {table}. {outcome}"
                yield self.model.origin.problem(("incremental",), message), stopped is not None


def _days_of(route: Route, date: str) -> str:
    ranges = [each for read in route.reads for each in read.days] if route.has_days else []
    has_first, has_last = (any(getattr(each, end) is not None for each in ranges) for end in ("high", "low"))
    if any(each.low == each.high == 0 for each in ranges):
        return f"its day of {date}"
    if has_first and has_last:
        return f"a {date} near its own"
    return f"a {date} from its own on" if has_first else f"a {date} up to its own" if has_last else ""


def _unproven(spec: Incremental, table: str, columns: Columns, dependencies: Dependencies) -> Iterator[str]:
    reads = {at: each for at, each in enumerate(dependencies.reads) if each.table == table}
    for name in (each for each in spec.by if each in columns):
        if not all(name in read.values and read.values[name].column == name for read in reads.values()):
            yield f"by: [{name}]"
    if spec.start_of(table) is None:
        return
    reach, joined = spec.reach(table), {each.target for each in dependencies.joins if each.days}
    for at, read in reads.items():
        ranges = read.days if dependencies.date == spec.date else []
        ignores_later_rows = any(each.high is not None and each.high <= 0 for each in ranges)
        if isinstance(reach, timedelta):
            ignores_older_rows = any(each.low is not None and each.low >= -whole_days(reach) for each in ranges)
        else:
            ignores_older_rows = reach is None or at in joined or any(each.low is not None for each in ranges)
        if not (ignores_later_rows and ignores_older_rows):
            yield f"look_back: {spec.look_back[table]}" if table in spec.look_back else "ranges"
            return
