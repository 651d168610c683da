"""Finds the input rows that some rows of a model were made of, by running it a step at a time in an embedded DuckDB."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp
from sqlglot.errors import UnsupportedError

from headwater.engines.duckdb.engine import DuckDBTransaction
from headwater.engines.interface import as_arrow, quote, quote_table
from headwater.sql.queries import DIALECT, qualified
from headwater.sql.selects import Steps, aliases_in, joins_of, own_nodes, sources_of, subqueries_of
from headwater.sql.types import Columns
from headwater.transform.increments.proof.windows import function_of

_STEPS = "steps"


@dataclass
class Traced:
    """The rows that were traced in one input, by DuckDB's `rowid`."""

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
    names = [
        *(name for columns in inputs.values() for name in columns),
        *(each.name for each in query.find_all(exp.Identifier)),
    ]
    if "rowid" in map(str.lower, names):
        raise UnsupportedError("a column named rowid hides the numbers by which rows are followed")
    tree = qualified(query, inputs)
    tracer = _Tracer(db, Steps(tree))
    db.create_schema(_STEPS)
    last = tracer.make_step(tree)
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
    with_steps: Steps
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
            if not isinstance(source, exp.Table) or isinstance(source.this, exp.Func):
                name = self.make_step(source) if isinstance(source, exp.Subquery) else self._make_constant(source)
                source.replace(exp.to_table(name).as_(source.alias, quoted=True))
        in_subqueries = (table for inner in subqueries_of(query) for table in inner.find_all(exp.Table))
        for table in [*sources_of(query), *in_subqueries]:
            if isinstance(table, exp.Table) and not table.db and (step := self.with_steps.named_by(table)):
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
        """Goes from the step's rows to those of the tables that it reads."""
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
        has_window = bool(own_nodes(select, exp.Window) or select.args.get("limit"))
        is_reached = bool(own.rows) or own.has_other_rows
        scalars = list(filter(None, map(_scalar_select, subqueries_of(select)))) if takes_rows else []
        followed = [*joined, *(source for inner in scalars for source in sources_of(inner))]
        for table in select.find_all(exp.Table) if is_reached else ():
            is_followed = any(table is each for each in followed)
            self.traced[_name_of(table)].has_other_rows |= own.has_other_rows or has_window or not is_followed
        for source in joined if own.rows else ():
            self._add(source, self._rows_of(name, select, _ids_of(select, source), own), own, select)
        for inner in scalars if own.rows else ():
            for source in sources_of(inner):
                self._add(source, self._rows_of_scalar(name, select, inner, source, own), own, select, inner)

    def _add(self, source: exp.Expr, rows: set[int], own: Traced, *through: exp.Select) -> None:
        theirs = self.traced[_name_of(source)]
        theirs.rows |= rows
        theirs.is_aggregated |= own.is_aggregated or any(map(_is_grouped, through))

    def _rows_of_scalar(
        self, name: str, select: exp.Select, inner: exp.Select, source: exp.Expr, own: Traced
    ) -> set[int]:
        """Returns the rows of this source that the subquery's one value was made of."""
        ids = f"select _ids from ({inner.select(f'{_ids_of(inner, source)} as _ids', dialect=DIALECT).sql(DIALECT)})"
        if aliases_in(inner) - {""} <= {each.alias_or_name for each in inner.find_all(exp.Table)}:
            return {each for (each,) in self.db.rows(f"select unnest(_ids) from ({ids})") if each is not None}
        return self._rows_of(name, select, f"flatten(list(({ids})))" if _is_grouped(select) else f"({ids})", own)

    def _rows_of(self, name: str, select: exp.Select, ids: str, own: Traced) -> set[int]:
        """Runs the step again, with a list of the rows that each of its own was made of."""
        again = select.select(exp.alias_(exp.var(ids), "_ids"))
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


def _is_grouped(select: exp.Select) -> bool:
    windowed = {id(function_of(each)) for each in own_nodes(select, exp.Window) if each.this}
    return bool(select.args.get("group")) or any(id(each) not in windowed for each in own_nodes(select, exp.AggFunc))


def _ids_of(select: exp.Select, source: exp.Expr) -> str:
    rowid = f"{quote(source.alias_or_name)}.rowid"
    return f"list({rowid})" if _is_grouped(select) else f"[{rowid}]"


def _scalar_select(subquery: exp.Query) -> exp.Select | None:
    """Returns its SELECT if it gives one value, straight from tables."""
    inner = subquery.unnest()
    is_tested = isinstance(subquery.parent, exp.Exists | exp.Any | exp.All) or subquery.arg_key == "query"
    if is_tested or not isinstance(subquery, exp.Subquery) or not isinstance(inner, exp.Select):
        return None
    are_tables = all(isinstance(each, exp.Table) and each.db for each in sources_of(inner))
    is_plain = not any(each.kind in ("SEMI", "ANTI") for each in joins_of(inner)) and not inner.args.get("distinct")
    return inner if are_tables and is_plain and not own_nodes(inner, exp.Window) else None


def _name_of(table: exp.Expr) -> str:
    return f"{table.text('db')}.{table.name}"
