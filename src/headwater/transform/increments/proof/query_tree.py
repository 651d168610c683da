"""A query as a tree that ends in tables. A `with` step that is named twice is in the tree twice."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from sqlglot import exp

from headwater.sql.queries import conjuncts, is_whole_row
from headwater.sql.selects import Steps, joins_of, sources_of, subqueries_of
from headwater.transform.increments.proof import obstacles
from headwater.transform.increments.proof.obstacles import Obstacle
from headwater.transform.increments.proof.select_rules import SelectRules

_MOST_NODES = 2000


class CannotFollow(Exception):
    """No row of the query can be followed."""

    def __init__(self, obstacle: Obstacle) -> None:
        self.obstacle = obstacle


@dataclass(eq=False)
class TableRead:
    table: exp.Table
    names_used: set[str] | None
    """In lower case. None stands for all the table's columns."""


@dataclass(eq=False)
class Selection:
    select: exp.Select
    for_values: SelectRules
    for_dates: SelectRules
    sources: dict[str, "Node"]
    subqueries: list[tuple[exp.Expr, "Node"]]
    """Those in its expressions, and the lateral ones. They can name the columns of its sources."""

    def rules(self, *, is_date: bool) -> SelectRules:
        return self.for_dates if is_date else self.for_values


@dataclass(eq=False)
class Branches:
    """A `union`, `except` or `intersect`."""

    operation: exp.SetOperation
    sides: list[tuple[exp.Query, "Node"]]


@dataclass(eq=False)
class Limited:
    limit: exp.Expr
    rows: "Node"


@dataclass(eq=False)
class Opaque:
    """Any of its rows can depend on any row of these tables."""

    obstacle: Obstacle
    reads: list[TableRead]


Node = TableRead | Selection | Branches | Limited | Opaque


def children_of(node: Node) -> list[Node]:
    match node:
        case Selection():
            return [*node.sources.values(), *(each for _, each in node.subqueries)]
        case Branches():
            return [each for _, each in node.sides]
        case Limited():
            return [node.rows]
        case Opaque():
            return list(node.reads)
    return []


def reads_below(node: Node) -> Iterator[TableRead]:
    if isinstance(node, TableRead):
        yield node
    for child in children_of(node):
        yield from reads_below(child)


def tree_of(query: exp.Query) -> Node:
    """The query is qualified: each column names its source. Raises CannotFollow."""
    for node in query.walk():
        if what := _hides_columns(node):
            raise CannotFollow(obstacles.at(node, obstacles.UNSUPPORTED.format(what)))
    steps = Steps(query)
    for table in query.find_all(exp.Table):
        if not table.db and isinstance(table.this, exp.Identifier) and not steps.named_by(table):
            raise CannotFollow(obstacles.at(table, obstacles.UNSUPPORTED.format("a step that is named here")))
    return _Builder(steps).query(query)


def _hides_columns(node: exp.Expr) -> str | None:
    if isinstance(node, exp.Collate) or (isinstance(node, exp.DataType) and node.args.get("collate")):
        return "a collation"
    if isinstance(node, exp.Columns | exp.PositionalColumn) or (
        isinstance(node, exp.Join) and node.method == "NATURAL"
    ):
        return "columns that are not named"
    if isinstance(node, exp.TableColumn) or is_whole_row(node):
        return "a whole row"
    if isinstance(node, exp.Count) and isinstance(node.this, exp.Column) and node.this.is_star:
        return "a whole row"
    return None


@dataclass
class _Builder:
    steps: Steps
    _rules: dict[int, tuple[SelectRules, SelectRules]] = field(default_factory=dict)
    _size: int = 0

    def query(self, node: exp.Expr) -> Node:
        self._size += 1
        if self._size > _MOST_NODES:
            raise CannotFollow(Obstacle(None, f"its steps come to over {_MOST_NODES:,} SELECTs. Split the model."))
        rows = self._unlimited(node)
        limit = node.args.get("limit") or node.args.get("offset")
        return Limited(limit, rows) if limit else rows

    def _unlimited(self, node: exp.Expr) -> Node:
        if any(node.args.get(each) for each in ("pivots", "laterals", "connect", "sample")):
            return self._opaque(node, "a pivot")
        if isinstance(node, exp.Select):
            return self._selection(node)
        modifiers = (
            [] if isinstance(node, exp.Select) else filter(None, map(node.args.get, ("order", "limit", "offset")))
        )
        if any(each.find(exp.Table) for each in modifiers):
            return self._opaque(node, "a subquery in this `order by` or `limit`")
        if isinstance(node, exp.SetOperation):
            return Branches(node, [(side, self.query(side)) for side in (node.left, node.right)])
        if isinstance(node, exp.Subquery) and isinstance(node.this, exp.Query) and not node.args.get("joins"):
            return self.query(node.this)
        return self._opaque(node, "this kind of source")

    def _selection(self, select: exp.Select) -> Node:
        for join in joins_of(select):
            if _is_unusual(join):
                return self._opaque(select, "this kind of join")
        sources = sources_of(select)
        if len({each.alias_or_name for each in sources}) < len(sources):
            return self._opaque(select, "two sources with one name")
        if id(select) not in self._rules:
            self._rules[id(select)] = SelectRules(select, is_date=False), SelectRules(select, is_date=True)
        lateral = [each for each in sources if isinstance(each, exp.Lateral) and isinstance(each.this, exp.Query)]
        plain = {each.alias_or_name: self._source(each, select) for each in sources if each not in lateral}
        inner = [*subqueries_of(select), *(each.this for each in lateral)]
        return Selection(select, *self._rules[id(select)], plain, [(each, self.query(each)) for each in inner])

    def _source(self, source: exp.Expr, select: exp.Select) -> Node:
        if source.alias_column_names or source.args.get("pivots") or source.args.get("joins"):
            return self._opaque(source, "nested joins, or names for columns after a table's name")
        if not isinstance(source, exp.Table):
            return self.query(source)
        if source.db:
            return TableRead(source, _names_used(select, source.alias_or_name))
        step = self.steps.named_by(source)
        if step is None:
            return self._opaque(source, "a table function")
        if step.alias_column_names or (step.parent and step.parent.args.get("recursive")):
            return self._opaque(source, "a recursive step")
        return self.query(step.this)

    def _opaque(self, node: exp.Expr, what: str) -> Opaque:
        reads, waiting, seen = [], [node], set()
        while waiting:
            for table in waiting.pop().find_all(exp.Table):
                if table.db:
                    reads.append(TableRead(table, None))
                elif (step := self.steps.named_by(table)) and id(step) not in seen:
                    seen.add(id(step))
                    waiting.append(step.this)
        return Opaque(obstacles.at(node, obstacles.UNSUPPORTED.format(what)), reads)


def _is_unusual(join: exp.Join) -> bool:
    keeps_right_side = join.side in ("RIGHT", "FULL")
    if join.method == "ASOF":
        return keeps_right_side or any(each.find(exp.Query) for each in conjuncts(join.args.get("on")))
    return join.method == "POSITIONAL" or (keeps_right_side and join.kind in ("SEMI", "ANTI"))


def _names_used(select: exp.Select, alias: str) -> set[str]:
    """Returns every name in the SELECT, but for those that are known to be columns of its other sources."""
    others = {each.alias_or_name for each in sources_of(select)} - {alias}
    steps = select.args.get("with_")

    def is_elsewhere(node: exp.Expr) -> bool:
        return node is steps or (isinstance(node, exp.Column) and node.table in others and not node.db)

    nodes = select.walk(prune=is_elsewhere)
    return {each.name.lower() for each in nodes if isinstance(each, exp.Identifier) and each.arg_key != "alias"}
