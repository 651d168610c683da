"""Finds the input rows that some rows of a model were made of, by running it a step at a time in an embedded DuckDB."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp
from sqlglot.errors import UnsupportedError

from headwater.project.columns import Columns
from headwater.project.queries import DIALECT, qualified
from headwater.project.selects import joins_of, own_nodes, sources_of, step_named_by, subqueries_of
from headwater.transform.increments.windows import function_of
from headwater.warehouse.duckdb_engine import DuckDBTransaction
from headwater.warehouse.engine import as_arrow, quote, quote_table

_STEPS = "steps"


@dataclass
class Traced:
    """Of one input, by DuckDB's `rowid`."""

    rows: set[int] = field(default_factory=set)
    is_aggregated: bool = False
    """Rows were taken together, and any of them may be what decides a value."""
    has_other_rows: bool = False
    """A window or a subquery reads more of it than these."""


def trace(
    db: DuckDBTransaction,
    query: exp.Query,
    inputs: Mapping[str, Columns],
    keys: Sequence[Mapping[str, Any]],
    key: Columns,
) -> dict[str, Traced]:
    """The inputs are tables of `db`. Raises duckdb.Error or SqlglotError for SQL that cannot be taken apart."""
    tracer = _Tracer(db)
    db.create_schema(_STEPS)
    last = tracer.make_step(qualified(query, inputs))
    db.create_table("main.wanted", key)
    db.insert_arrow("main.wanted", key, as_arrow(keys, key))
    same_key = " and ".join(f"t.{quote(name)} = w.{quote(name)}" for name in key)
    found = db.rows(f"select t.rowid from {last} as t semi join wanted as w on {same_key}")
    tracer.traced[last].rows.update(each for (each,) in found)
    for name in reversed(tracer.steps):
        tracer.follow(name)
    return {name: tracer.traced[name] for name in inputs}


@dataclass
class _Tracer:
    db: DuckDBTransaction
    steps: dict[str, exp.Expr] = field(default_factory=dict)
    """Each is a table, made by a query that reads only tables."""
    traced: defaultdict[str, Traced] = field(default_factory=lambda: defaultdict(Traced))
    _of_with: dict[int, str] = field(default_factory=dict)

    def make_step(self, query: exp.Expr) -> str:
        query = query.unnest()
        if isinstance(query, exp.SetOperation):
            for side in (query.left, query.right):
                side.replace(exp.select("*").from_(self.make_step(side)))
        else:
            self._read_from_steps(query)
        name, plain = f"{_STEPS}.s{len(self.steps)}", query.copy()
        plain.set("with_", None)
        self.db.execute(f"create table {name} as {plain.sql(DIALECT)}")
        self.steps[name] = plain
        return name

    def _read_from_steps(self, query: exp.Expr) -> None:
        assert isinstance(query, exp.Select)
        for source in sources_of(query):
            if not isinstance(source, exp.Table):
                name = self.make_step(source) if isinstance(source, exp.Subquery) else self._make_constant(source)
                source.replace(exp.to_table(name).as_(source.alias, quoted=True))
        in_subqueries = (table for inner in subqueries_of(query) for table in inner.find_all(exp.Table))
        for table in [*sources_of(query), *in_subqueries]:
            if isinstance(table, exp.Table) and not table.db and (step := step_named_by(table)):
                if step.parent and step.parent.args.get("recursive"):
                    raise UnsupportedError("a recursive step cannot be made on its own")
                if id(step) not in self._of_with:
                    self._of_with[id(step)] = self.make_step(step.this)
                table.replace(exp.to_table(self._of_with[id(step)]).as_(table.alias_or_name, quoted=True))

    def _make_constant(self, source: exp.Expr) -> str:
        name = f"{_STEPS}.s{len(self.steps)}"
        self.db.execute(f"create table {name} as {exp.select('*').from_(source.copy()).sql(DIALECT)}")
        self.steps[name] = exp.select()
        return name

    def follow(self, name: str) -> None:
        """From the step's rows to those of the tables that it reads."""
        query, own = self.steps[name], self.traced[name]
        if isinstance(query, exp.SetOperation):
            for side in (query.left, query.right):
                kept = side is query.left or not isinstance(query, exp.Except)
                self._follow_select(name, side, own, takes_rows=kept)
        elif isinstance(query, exp.Select):
            self._follow_select(name, query, own, takes_rows=True)

    def _follow_select(self, name: str, select: exp.Expr, own: Traced, *, takes_rows: bool) -> None:
        assert isinstance(select, exp.Select)
        only_tested = {id(join.this) for join in joins_of(select) if join.kind in ("SEMI", "ANTI")}
        joined = [each for each in sources_of(select) if id(each) not in only_tested and takes_rows]
        windowed = {id(function_of(each)) for each in own_nodes(select, exp.Window) if each.this}
        aggregates = [each for each in own_nodes(select, exp.AggFunc) if id(each) not in windowed]
        is_grouped = bool(select.args.get("group") or aggregates)
        has_window = bool(own_nodes(select, exp.Window) or select.args.get("limit"))
        is_reached = bool(own.rows) or own.has_other_rows
        for table in select.find_all(exp.Table) if is_reached else ():
            is_joined = any(table is each for each in joined)
            self.traced[_name_of(table)].has_other_rows |= own.has_other_rows or has_window or not is_joined
        for source in joined if own.rows else ():
            theirs = self.traced[_name_of(source)]
            theirs.rows |= self._rows_of(name, select, source.alias_or_name, own, is_grouped=is_grouped)
            theirs.is_aggregated |= own.is_aggregated or is_grouped

    def _rows_of(self, name: str, select: exp.Select, alias: str, own: Traced, *, is_grouped: bool) -> set[int]:
        """Runs the step again, with the rows of this source that each of its own was made of."""
        ids = f"list({quote(alias)}.rowid)" if is_grouped else f"[{quote(alias)}.rowid]"
        again = select.select(f"{ids} as _ids", dialect=DIALECT)
        if (distinct := again.args.get("distinct")) and not distinct.args.get("on"):
            again.set("distinct", None)
        described = self.db.rows(f"describe {name}")
        renamed = ", ".join([*(quote(column) for column, *_ in described), "_ids"])
        has_sums = select.find(exp.AggFunc) is not None  # whose last digits need not come out the same again
        compared = [column for column, kind, *_ in described if kind != "DOUBLE" or not has_sums]
        same = " and ".join(f"t.{quote(each)} is not distinct from w.{quote(each)}" for each in compared) or "true"
        wanted = f"select * from {quote_table(name)} where rowid in ({', '.join(map(str, own.rows))})"
        sql = f"select unnest(_ids) from ({again.sql(DIALECT)}) as t({renamed}) semi join ({wanted}) as w on {same}"
        return {each for (each,) in self.db.rows(sql) if each is not None}


def _name_of(table: exp.Expr) -> str:
    return f"{table.text('db')}.{table.name}"
