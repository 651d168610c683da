"""Whatever is claimed of a random query holds: without the rows beyond its bounds, DuckDB gives the same answer."""

import os
from datetime import date, timedelta
from math import inf
from random import Random

import duckdb
import pytest
from sqlglot import exp

from headwater.project.parsing import parse_select
from headwater.project.queries import qualified, redirect
from headwater.transform.promises.reach import reads_behind

SEEDS = range(int(os.environ.get("HEADWATER_TEST_SEEDS", "1")))
COLUMNS = {"k": "integer", "d": "date", "v": "integer"}
TABLES = dict.fromkeys(["bronze.a", "bronze.b", "bronze.c"], COLUMNS)
DAY = date(2024, 1, 6)


class Queries:
    """Each has the columns k, d and v, and one answer."""

    def __init__(self, seed):
        self.choose = Random(seed).choice

    def source(self, depth):
        return f"({self.query(depth - 1)})" if depth and self.choose([0, 1]) else self.choose(list(TABLES))

    def query(self, depth):
        return self.choose([self.join, self.join, self.window, self.group, self.union, self.subquery, self.step])(depth)

    def condition(self, one, other):
        keys = [f"{one}.k = {other}.k"] * 3 + [f"{one}.k = {other}.v", f"{one}.k <= {other}.k", f"{one}.v = {other}.v"]
        dates = [
            f"{one}.d {sign} {other}.d{days}" for sign in ("=", "=", "<", ">=") for days in ("", "", " + 1", " - 2")
        ]
        dates.append(f"{one}.d between {other}.d - 2 and {other}.d")
        return f"{self.choose(keys)} {self.choose(['and'] * 9 + ['or'])} {self.choose(dates)}"

    def join(self, depth):
        aliases, sql = ["x"], f"{self.source(depth)} as x"
        for alias in "yz"[: self.choose([1, 2])]:
            kind = self.choose(["inner", "left", "left", "right", "full", "anti", "semi"])
            sql += f" {kind} join {self.source(depth)} as {alias} on {self.condition(self.choose(aliases), alias)}"
            aliases += [alias] if kind not in ("anti", "semi") else []
        if self.choose([0, 0, 0, 1]):
            sql += f" where {self.condition(self.choose(aliases), self.choose(aliases))}"
        key, day = (
            self.choose(
                [
                    *(f"{each}.{name}" for each in aliases),
                    f"coalesce({', '.join(f'{each}.{name}' for each in aliases)})",
                ]
            )
            for name in "kd"
        )
        value = " + ".join(f"coalesce({each}.v, 7)" for each in aliases)
        if self.choose([0, 0, 1]):
            value = f"sum({value}) over (partition by {self.choose(aliases)}.{self.choose('kd')})"
        return f"select {key} as k, {day} as d, cast({value} as bigint) as v from {sql}"

    def window(self, depth):
        partition = self.choose(["partition by k", "partition by k", "partition by d", "partition by v", ""])
        order = self.choose(["d", "d", "d desc", "v", "d + 1"])
        frames = ["", "range between current row and unbounded following"]
        frames += (
            []
            if order == "v"
            else [
                f"range between interval 2 days preceding and {end}"
                for end in ("current row", "interval 1 day following")
            ]
        )
        function = self.choose(["sum(v)", "sum(v)", "rank()", "cume_dist()"])
        value = f"cast(10 * {function} over ({partition} order by {order} {self.choose(frames)}) as bigint)"
        return f"select k, d, {value} as v from {self.source(depth)} as t"

    def group(self, depth):
        key, day = self.choose(["k", "k", "v", "max(k)"]), self.choose(["d", "d", "d - 1", "min(d)"])
        return f"select {key} as k, {day} as d, count(*) as v from {self.source(depth)} as t group by all"

    def union(self, depth):
        operator, columns = self.choose(["union", "union all", "except"]), self.choose(["k, d, v", "v, d + 1, k"])
        return f"select * from {self.source(depth)} as t {operator} select {columns} from {self.source(depth)} as t"

    def subquery(self, depth):
        inner = f"from {self.source(depth)} as y"
        condition = self.choose(
            [
                f"{self.choose(['', 'not'])} exists (select 1 {inner} where {self.condition('x', 'y')})",
                f"x.v < (select sum(y.v) {inner} where {self.condition('y', 'x')})",
                f"x.k {self.choose(['', 'not'])} in (select y.{self.choose('kv')} {inner} where y.k + y.v > 4)",
            ]
        )
        return f"select * from {self.source(depth)} as x where {condition}"

    def step(self, depth):
        joined = f"s as x left join s as y on {self.condition('x', 'y')}"
        return f"with s as (select * from {self.source(depth)} as t) select x.k, x.d, y.v from {joined}"


def within(column, spans):
    """As a build in part reads a table: with the rows that have a null there."""
    low, high = min(each.low for each in spans), max(each.high for each in spans)
    if column == "k":
        return "k = 2 or k is null" if (low, high) == (0, 0) else "true"
    first, last = (DAY + timedelta(max(-99, min(99, days))) for days in (low, high))
    return "true" if (low, high) == (-inf, inf) else f"d between '{first}' and '{last}' or d is null"


@pytest.mark.parametrize("seed", SEEDS)
def test_the_rows_beyond_a_bound_do_not_matter(seed):
    db, chance, queries, narrowed = duckdb.connect(config={"threads": 1}), Random(seed), Queries(seed), 0
    db.execute("create schema bronze")
    for table in TABLES:
        db.execute(f"create table {table} (k bigint, d date, v bigint)")
        days = [None, *(DAY + timedelta(each) for each in range(-4, 5))]
        rows = [(chance.choice([None, 1, 2, 2, 3]), chance.choice(days), chance.randint(1, 3)) for _ in range(14)]
        db.executemany(f"insert into {table} values (?, ?, ?)", rows)

    for _ in range(60):
        query = parse_select(queries.query(depth=1), "random.sql")
        for column, value in (("k", 2), ("d", f"'{DAY}'")):
            reads = reads_behind(qualified(query, TABLES), column, is_date=column == "d")
            spans = {each.table: [read.span(column) for read in reads if read.table == each.table] for each in reads}
            conditions = {table: within(column, each) for table, each in spans.items()}
            if set(conditions.values()) != {"true"}:
                narrowed += 1
                fewer = {table: exp.var(f"select * from {table} where {each}") for table, each in conditions.items()}
                from_all, from_fewer = (
                    db.sql(f"select * from ({each.sql('duckdb')}) where {column} = {value} order by all").fetchall()
                    for each in (query, redirect(query, fewer))
                )
                assert from_all == from_fewer, (query.sql("duckdb"), conditions)
    assert narrowed > 40
