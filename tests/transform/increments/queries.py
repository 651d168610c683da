"""Random queries with the columns id, k, s, d and v. Each has one answer, whatever order an engine works in."""

from random import Random

TABLES = ("bronze.a", "bronze.b", "bronze.c")
NAMES = ("id", "k", "s", "d", "v")
ALL = ", ".join(NAMES)


class Queries:
    def __init__(self, seed):
        self.choose = Random(seed).choice

    def query(self, depth):
        kinds = [self.projection, self.join, self.join, self.join, self.window, self.window, self.group, self.group]
        kinds += [self.qualify, self.union, self.subquery, self.step, self.as_of, self.rolling]
        return self.choose(kinds)(depth)

    def source(self, depth):
        if depth and self.choose([0, 1]):
            return f"({self.query(depth - 1)})"
        if self.choose(range(8)):
            return self.choose(TABLES)
        day = self.choose(["cast(at_time as date)", "cast(at_time + interval 5 hours as date)"])
        return f"(select id, k, s, {day} as d, v from {self.choose(TABLES)})"

    def day(self, of):
        unusual = [f"{of}d - 1", f"{of}d + 3", f"coalesce({of}d, date '2024-01-03')"]
        unusual += [f"cast(date_trunc('{unit}', {of}d) as date)" for unit in ("week", "month")]
        return self.choose([f"{of}d"] * 12 + [*unusual, f"cast({of}d + interval 1 month as date)"])

    def number(self, of):
        return self.choose([f"{of}k"] * 9 + [f"{of}v", f"coalesce({of}k, 2)", f"{of}k % 2", f"{of}k + 1"])

    def condition(self, one, other):
        one, other = f"{one}.", f"{other}."
        keys = [f"{self.number(one)} = {self.number(other)}"] * 5 + [f"{one}id = {other}id", f"{one}v = {other}id"] * 2
        keys += [f"{one}s = {other}s", f"{one}k <= {other}k", f"{one}k is not distinct from {other}k"]
        dates = [f"{self.day(one)} {sign} {self.day(other)}" for sign in ("=", "=", "<", ">=")]
        dates += [f"{one}d between {other}d - 2 and {other}d", f"{other}d between {one}d - 3 and {one}d + 1"]
        key, date = self.choose(keys), self.choose(dates)
        return self.choose([key] * 8 + [f"{key} and {date}"] * 10 + [date, f"({key} or {date})"])

    def projection(self, depth):
        where = self.choose(["", "where v > 1", "where k is null or k <> 2"])
        listed = f"id, {self.number('')} as k, s, {self.day('')} as d, v"
        return f"select {self.choose(['', '', 'distinct'])} {listed} from {self.source(depth)} as t {where}"

    def join(self, depth):
        aliases, sql = ["x"], f"{self.source(depth)} as x"
        for alias in "yz"[: self.choose([1, 1, 2])]:
            kind = self.choose(["inner", "inner", "left", "left", "left", "right", "full", "anti", "semi"])
            sql += f" {kind} join {self.source(depth)} as {alias} on {self.condition(self.choose(aliases), alias)}"
            aliases += [alias] if kind not in ("anti", "semi") else []
        if not self.choose(range(5)):
            sql += f" where {self.condition(self.choose(aliases), self.choose(aliases))}"

        def either(name):
            each = [f"{alias}.{name}" for alias in aliases]
            return self.choose([each[0], *each, f"coalesce({', '.join(each)})"])

        value = " + ".join(f"coalesce({each}.v, 7) * {at + 1}" for at, each in enumerate(aliases))
        listed = [either(name) for name in NAMES[:-1]]
        if not self.choose(range(4)):
            kept = self.choose([(1,), (3,), (1, 3), (0,), (2, 3)])
            keys = ", ".join(listed[at] for at in kept)
            listed = [each if at in kept else self._least(each, at) for at, each in enumerate(listed)]
            value, sql = f"sum({value})", f"{sql} group by {keys}"
        elif not self.choose(range(5)):
            value = f"sum({value}) over (partition by {either(self.choose('kd'))})"
        outputs = ", ".join(f"{each} as {name}" for each, name in zip(listed, NAMES, strict=False))
        return f"select {outputs}, cast({value} as bigint) as v from {sql}"

    def _least(self, column, at):
        return f"{self.choose(['min', 'max'])}({column})" if NAMES[at] != "s" else "cast(null as S_TYPE)"

    def partition(self):
        return self.choose(["k", "k", "k", "s", "k, s", "d", "v", "k, date_trunc('month', d)", "k % 2", ""])

    def window(self, depth):
        def one():
            partition = (keys := self.partition()) and f"partition by {keys}"
            order = self.choose(["d", "d", "d", "d desc", "d nulls first", "v"])
            frames = ["", "", "range between current row and unbounded following"]
            if order != "v":
                ends = ("current row", "interval 1 day following")
                frames += [f"range between interval 2 days preceding and {end}" for end in ends]
            function = self.choose(["sum(v)", "sum(v)", "count(*)", "rank()", "cume_dist()"])
            frame = self.choose(frames) if "()" not in function else ""
            return f"cast(10 * {function} over ({partition} order by {order} {frame}) as bigint)"

        value = one() if self.choose(range(4)) else f"{one()} + {one()}"
        return f"select id, k, s, d, {value} as v from {self.source(depth)} as t"

    def rolling(self, depth):
        partition = self.choose(["partition by k", "partition by k", "partition by s", ""])
        over = f"{partition} order by d, id, k, s, v"
        value = self.choose(
            [
                f"lag(v, {self.choose([1, 2])}) over ({over})",
                f"lead(v) over ({over})",
                f"sum(v) over ({over} rows between 2 preceding and {self.choose(['current row', '1 following'])})",
                f"sum(v) over ({over} rows between 1 preceding and current row)",
            ]
        )
        where = self.choose(["", "", "", "where v > 1"])
        return f"select id, k, s, d, cast({value} as bigint) as v from {self.source(depth)} as t {where}"

    def qualify(self, depth):
        keys, order = self.partition() or "id", f"d {self.choose(['', 'desc'])}, id, k, s, v"
        rows = f"{ALL} from {self.source(depth)} as t"
        if not self.choose(range(4)):
            return f"select distinct on ({keys}) {rows} order by {order}"
        return f"select {rows} qualify row_number() over (partition by {keys} order by {order}) <= {self.choose('12')}"

    def group(self, depth):
        kept = self.choose([("k",), ("d",), ("k", "d"), ("s",), ("s", "d"), ("id",)])
        written = {"id": "id", "k": self.number("t."), "s": "s", "d": self.day("t.")}
        listed = [written[name] if name in kept else self._least(f"t.{name}", at) for at, name in enumerate(NAMES[:-1])]
        outputs = ", ".join(f"{each} as {name}" for each, name in zip(listed, NAMES, strict=False))
        value = self.choose(["count(*)", "sum(v)", "count(distinct v)", "2 * median(v)"])
        keys = self.choose(["all", *[", ".join(written[name] for name in kept)] * 3])
        having = self.choose(["", "", "having count(*) > 1"])
        return f"select {outputs}, cast({value} as bigint) as v from {self.source(depth)} as t group by {keys} {having}"

    def union(self, depth):
        operator = self.choose(["union", "union all", "union all", "except", "intersect"])
        other = self.choose([ALL, ALL, "id, v, s, d + 1, k", "id, 1, s, d, v"])
        return f"select {ALL} from {self.source(depth)} as t {operator} select {other} from {self.source(depth)} as t"

    def subquery(self, depth):
        inner, outer = f"from {self.source(depth)} as y", f"from {self.source(depth)} as x"
        if not self.choose(range(4)):
            value = f"(select cast(sum(y.v) as bigint) {inner} where {self.condition('y', 'x')})"
            return f"select id, k, s, d, {value} as v {outer}"
        if not self.choose(range(6)):
            newest = f"select y.v {inner} where {self.condition('y', 'x')} order by y.d desc, y.v limit 1"
            return f"select x.id, x.k, x.s, x.d, n.v {outer}, lateral ({newest}) as n"
        member = self.choose("kkvd")
        condition = self.choose(
            [
                *[f"{self.choose(['', 'not'])} exists (select 1 {inner} where {self.condition('x', 'y')})"] * 2,
                f"x.v < (select sum(y.v) {inner} where {self.condition('y', 'x')})",
                f"x.{member} {self.choose(['', '', 'not'])} in (select y.{member} {inner} where y.k + y.v > 4)",
            ]
        )
        return f"select {ALL} {outer} where {condition}"

    def step(self, depth):
        total = "select k, d, cast(sum(v) as bigint) as v from rows_1 group by k, d"
        joined = self.choose(
            [
                f"rows_1 as x left join rows_1 as y on {self.condition('x', 'y')}",
                f"rows_1 as x {self.choose(['inner', 'left'])} join totals as y using (k, d)",
                "rows_1 as x left join totals as y on x.k is not distinct from y.k and y.d <= x.d",
            ]
        )
        steps = f"with rows_1 as (select * from {self.source(depth)} as t), totals as ({total})"
        return f"{steps} select x.id, x.k, x.s, x.d, y.v from {joined}"

    def as_of(self, depth):
        grouped = f"(select k, d, cast(sum(v) as bigint) as v from {self.source(depth)} as t group by k, d)"
        kind, sign = self.choose(["asof", "asof left"]), self.choose([">=", ">=", ">", "<="])
        joined = f"{self.source(depth)} as x {kind} join {self.choose(['bronze.b', grouped])} as y"
        day, where = (
            self.choose(["x.d", "x.d", "y.d"]),
            self.choose(["", "", "where y.d >= x.d - 3", "where y.v = x.id"]),
        )
        return f"select x.id, x.k, x.s, {day} as d, y.v from {joined} on x.k = y.k and x.d {sign} y.d {where}"
