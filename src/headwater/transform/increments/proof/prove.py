"""Reads a query's SQL, and returns its `Dependencies`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isinf

from sqlglot import exp
from sqlglot.errors import SqlglotError

from headwater.engines.interface import quote
from headwater.sql.dialects.kinds import kind_of, mark_kinds, mark_of_type
from headwater.sql.queries import DIALECT, line_of, names_used, qualified, tables_read
from headwater.sql.selects import aliases_in
from headwater.sql.types import Columns
from headwater.sql.verbatim import with_numbered_reads
from headwater.transform.increments.proof import obstacles
from headwater.transform.increments.proof.bounds import EQUAL, Bounds, Link, Span, links_within, spread, tighten
from headwater.transform.increments.proof.dependencies import DayRange, Dependencies, Join, Read, RowsBack, Term
from headwater.transform.increments.proof.following import Follower, origins_in
from headwater.transform.increments.proof.obstacles import Obstacle
from headwater.transform.increments.proof.query_tree import (
    CannotFollow,
    Node,
    Selection,
    TableRead,
    children_of,
    reads_below,
    tree_of,
)
from headwater.transform.increments.proof.rows_back import few_rows_behind
from headwater.transform.increments.proof.terms import TIMES, as_term, type_of, without_source


def prove(
    query: exp.Query, inputs: Mapping[str, Columns], own: Columns | None = None, key: Sequence[str] = ()
) -> Dependencies:
    """`own` has the columns of the result as they are stored, if it is stored."""
    numbered, tables = with_numbered_reads(query)
    used = names_used(query)
    types = {name: {each.lower(): kind for each, kind in inputs[table].items()} for name, table in tables.items()}
    try:
        plain = qualified(numbered, types)
        mark_kinds(plain, types)
        tree = tree_of(plain)
    except CannotFollow as error:
        obstacle = error.obstacle
    except (SqlglotError, ValueError, IndexError, RecursionError):
        what = "a pivot" if query.find(exp.Pivot) else "columns whose table it cannot tell"
        obstacle = Obstacle(None, obstacles.UNSUPPORTED.format(what))
    else:
        unnamed = {each.output_name.lower() for each in query.selects if not isinstance(each, exp.Alias | exp.Column)}
        return _Proof(plain, tree, tables, inputs, own, key, unnamed).dependencies()
    lines = tables_read(query)
    return Dependencies(
        [
            Read(name, table, lines[table], _among(inputs[table], used), obstacle=obstacle)
            for name, table in tables.items()
        ]
    )


def _among(columns: Columns, names: set[str] | None) -> list[str]:
    return [each for each in columns if names is None or each.lower() in names] or list(columns)[:1]


@dataclass
class _Proof:
    query: exp.Query
    tree: Node
    tables: Mapping[str, str]
    """The table that each numbered read stands for."""
    inputs: Mapping[str, Columns]
    own: Columns | None
    key: Sequence[str]
    unnamed: set[str]
    """sqlglot has these names for expressions with no `as`. DuckDB names them otherwise."""

    @cached_property
    def _places(self) -> dict[TableRead, int]:
        return {read: at for at, read in enumerate(reads_below(self.tree))}

    @cached_property
    def _columns(self) -> dict[str, exp.Column]:
        """Returns those columns of the result whose type is known, the key first."""
        outputs, names = self.query.selects, self.query.named_selects
        marks = {name: type_of(each) for name, each in zip(names, outputs, strict=False) if names.count(name) == 1}
        marks = {
            name: mark for name, mark in marks.items() if name not in self.unnamed and not name.startswith("_col_")
        }
        if self.own is not None:
            in_order = {name: self.own[name] for name in (*self.key, *self.own)}
            marks = {
                name: mark for name, kind in in_order.items() if (mark := mark_of_type(kind)) == marks.get(name.lower())
            }
        columns = {name: exp.column(name.lower(), quoted=True) for name, mark in marks.items() if mark}
        for name, column in columns.items():
            column.meta["kind"] = marks[name]
        return columns

    def dependencies(self) -> Dependencies:
        by_value = {name: _followed(self.tree, column, is_date=False) for name, column in self._columns.items()}
        dates = [name for name, column in self._columns.items() if kind_of(column) in TIMES]
        by_date = {name: _followed(self.tree, self._columns[name], is_date=True) for name in dates}
        bounded = [name for name in dates if by_date[name].bounds]
        date = max(bounded, key=lambda name: (name in self.key, len(by_date[name].bounds)), default=None)
        days = by_date[date] if date else Follower(is_date=True)
        reads = [self._read(each, by_value, days) for each in self._places]
        if date and (few := few_rows_behind(self.tree, date.lower())) and few.read in days.bounds:
            day, *partition = (self._term(few.read, exp.column(each)) for each in (few.date, *sorted(few.partition)))
            at = self._places[few.read]
            reads[at] = replace(reads[at], rows_back=RowsBack(day, partition, few.rows))
        named = {date, *(name for read in reads for name in read.values)}
        orders = ((each.read, as_term(each.term, is_date=True)[0]) for each in days.window_orders)
        return Dependencies(
            reads,
            list(self._joins(self.tree, {})),
            {name: _storable(column) for name, column in self._columns.items() if name in named},
            date,
            list(dict.fromkeys((self._table(read), self._term(read, term)) for read, term in orders)),
        )

    def _read(self, read: TableRead, by_value: Mapping[str, Follower], days: Follower) -> Read:
        table = self._table(read)
        terms = {name: self._equal_term(read, each.bounds.get(read, {})) for name, each in by_value.items()}
        losses = [each.lost[read] for each in by_value.values() if read in each.lost]
        furthest = max(losses, key=lambda each: each.depth, default=None)
        return Read(
            f"{read.table.db}.{read.table.name}",
            table,
            line_of(read.table),
            _among(self.inputs[table], read.names_used),
            {name: term for name, term in terms.items() if term},
            self._ranges(read, days.bounds.get(read, {})),
            obstacle=furthest.obstacle if furthest else obstacles.at(self.query.selects[0], obstacles.COMPUTED),
        )

    def _table(self, read: TableRead) -> str:
        return self.tables[f"{read.table.db}.{read.table.name}"]

    def _term(self, read: TableRead, node: exp.Expr) -> Term:
        if isinstance(node, exp.Column):
            for name, kind in self.inputs[self._table(read)].items():
                if name.lower() == node.name:
                    return Term(quote(name), kind, name)
        return Term(f"({node.sql(DIALECT, comments=False)})", kind_of(node))

    def _equal_term(self, read: TableRead, bounds: Bounds) -> Term | None:
        """A plain column is the quickest to look up. The places of a computed decimal are not known for sure."""
        terms = sorted((self._term(read, each) for each in bounds), key=lambda each: each.column is None)
        return next((each for each in terms if each.column or each.kind != "decimal"), None)

    def _ranges(self, read: TableRead, bounds: Bounds) -> list[DayRange]:
        days: Bounds = {}
        for node, span in bounds.items():
            term, shift = as_term(node, is_date=True)
            tighten(days, term, span.moved(-shift, -shift))
        days = spread(days, list(links_within(node for term in days for node in term.walk())))
        return [DayRange(self._term(read, term), *map(_whole, span)) for term, span in days.items()]

    def _joins(self, node: Node, around: Mapping[str, Selection]) -> Iterator[Join]:
        """`around` has the SELECTs whose sources a correlated subquery can name, by their aliases."""
        if not isinstance(node, Selection):
            for child in children_of(node):
                yield from self._joins(child, around)
            return
        scopes = {**around, **dict.fromkeys(node.for_values.aliases, node)}
        for alias, rows in node.sources.items():
            by_value, by_date = (each.links_into(alias) for each in (node.for_values, node.for_dates))
            yield from self._joins_into(rows, by_value, by_date, scopes)
            yield from self._joins(rows, {})
        for inner, rows in node.subqueries:
            yield from self._joins_into(rows, list(node.for_values.links_to_members(inner)), [], scopes)
            yield from self._joins(rows, scopes)

    def _joins_into(
        self, rows: Node, by_value: list[Link], by_date: list[Link], scopes: Mapping[str, Selection]
    ) -> Iterator[Join]:
        equal: defaultdict[tuple[int, int], dict[tuple[Term, Term], None]] = defaultdict(dict)
        days: defaultdict[tuple[int, int], dict[tuple[Term, DayRange], None]] = defaultdict(dict)
        for link, is_date in [*((each, False) for each in by_value), *((each, True) for each in by_date)]:
            scope = scopes.get(min(aliases_in(link.source)))
            origins = origins_in(scope, link.source) if scope and not link.matches_nulls else []
            if len(origins) != 1:
                continue
            source, term = origins[0].read, self._term(origins[0].read, origins[0].term)
            found = _followed(rows, without_source(link.target), link.span, is_date=is_date, trusts_order=False)
            for target, bounds in found.bounds.items():
                pair = self._places[source], self._places[target]
                if is_date:
                    days[pair] |= dict.fromkeys((term, each) for each in self._ranges(target, bounds))
                elif other := self._equal_term(target, bounds):
                    equal[pair][term, other] = None
        for pair in [*equal, *(each for each in days if each not in equal)]:
            yield Join(*pair, list(equal.get(pair, ())), list(days.get(pair, ())))


def _followed(tree: Node, term: exp.Expr, span: Span = EQUAL, *, is_date: bool, trusts_order: bool = True) -> Follower:
    follower = Follower(is_date, trusts_order)
    follower.follow(tree, {term: span}, {})
    return follower


def _whole(days: float) -> int | None:
    return None if isinf(days) else int(days)


def _storable(column: exp.Column) -> str:
    """Returns a type that holds each value that the column's terms can have."""
    kind, _, places = str(type_of(column)).partition(":")
    return f"decimal(38,{int(places)})" if places else kind
