"""Column lineage of one SELECT. It errs one way: a column that it does not name cannot change the result."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from sqlglot import exp
from sqlglot.errors import SqlglotError

from headwater.sql.queries import is_whole_row, qualified
from headwater.sql.selects import Steps, joins_of, sources_of
from headwater.sql.types import Columns

Names = frozenset[str]
"""Full ones, like bronze.prices.close."""


@dataclass(frozen=True)
class Value:
    sources: Names = frozenset()
    is_copy: bool = False
    """It is one of them, as it is."""


@dataclass(frozen=True)
class Lineage:
    columns: dict[str, Value]
    rows: Names = frozenset()
    """What decides which rows there are, and which are taken together: filters, joins and groups."""

    @property
    def everything(self) -> Names:
        return self.rows.union(*(each.sources for each in self.columns.values()))


class _CannotFollow(Exception):
    pass


def lineage_of(query: exp.Query, own: Columns, inputs: Mapping[str, Columns]) -> Lineage:
    try:
        tree = qualified(query, inputs)
        found = _Walk(inputs, Steps(tree)).query(tree, {})
    except (SqlglotError, _CannotFollow):
        return from_everything(own, inputs)
    if len(found.columns) != len(own):
        return from_everything(own, inputs)
    return Lineage(dict(zip(own, found.columns.values(), strict=True)), found.rows)


def from_everything(own: Columns, inputs: Mapping[str, Columns]) -> Lineage:
    """Stands in for what cannot be followed, such as a pivot or dbt."""
    names = frozenset(f"{table}.{column}" for table, columns in inputs.items() for column in columns)
    return Lineage(dict.fromkeys(own, Value(names)), names)


Visible = Mapping[str, Lineage]
"""The lineage of each source that an expression can name, by its alias."""


@dataclass
class _Walk:
    inputs: Mapping[str, Columns]
    steps: Steps
    _of_steps: dict[int, Lineage] = field(default_factory=dict)

    def query(self, node: exp.Expr, outer: Visible) -> Lineage:
        if any(node.args.get(each) for each in ("pivots", "laterals", "connect", "by_name")):
            raise _CannotFollow
        if isinstance(node, exp.Select):
            return self._select(node, outer)
        if isinstance(node, exp.SetOperation):
            found = self._set_operation(node, outer)
        elif isinstance(node, exp.Subquery) and not node.args.get("joins"):
            found = self.query(node.this, outer)
        else:
            raise _CannotFollow
        return Lineage(found.columns, found.everything) if _is_limited(node) else found

    def _set_operation(self, node: exp.SetOperation, outer: Visible) -> Lineage:
        left, right = self.query(node.left, outer), self.query(node.right, outer)
        if len(left.columns) != len(right.columns):
            raise _CannotFollow
        if not isinstance(node, exp.Union):
            return Lineage(left.columns, left.everything | right.everything)
        pairs = zip(left.columns.items(), right.columns.values(), strict=True)
        both = Lineage({name: _either([one, other]) for (name, one), other in pairs}, left.rows | right.rows)
        return Lineage(both.columns, both.everything) if node.args.get("distinct") else both

    def _select(self, select: exp.Select, outer: Visible) -> Lineage:
        own: dict[str, Lineage] = {}
        for source in sources_of(select):
            own[source.alias_or_name] = self._source(source, {**outer, **own})
        visible = {**outer, **own}
        columns = {each.alias_or_name: self._value(each, visible) for each in select.selects}
        if len(columns) != len(select.selects) or any(
            join.method in ("NATURAL", "POSITIONAL") for join in joins_of(select)
        ):
            raise _CannotFollow
        visible[""] = Lineage(columns)  # a later clause may name an output

        deciding = [select.args.get(each) for each in ("where", "group", "having", "qualify", "distinct")]
        deciding += [join.args.get("on") for join in joins_of(select)]
        deciding += [select.args.get(each) for each in ("order", "limit", "offset") if _is_limited(select)]
        group, distinct = select.args.get("group"), select.args.get("distinct")
        if distinct and not distinct.args.get("on"):
            deciding += select.selects
        elif distinct:
            deciding.append(select.args.get("order"))
        if group and group.args.get("all"):
            deciding += [each for each in select.selects if not each.find(exp.AggFunc)]
        rows = [each.rows for each in own.values()] + [self._value(each, visible).sources for each in deciding if each]
        return Lineage(columns, frozenset().union(*rows))

    def _source(self, source: exp.Expr, outer: Visible) -> Lineage:
        if source.args.get("pivots") or source.args.get("joins"):
            raise _CannotFollow
        if isinstance(source, exp.Values) and not source.find(exp.Column, exp.Query):
            return Lineage(dict.fromkeys(source.alias_column_names, Value()))
        if source.alias_column_names:
            raise _CannotFollow
        if not isinstance(source, exp.Table):
            return self.query(source, outer)
        if source.db:
            table = f"{source.db}.{source.name}"
            return Lineage({name.lower(): Value(frozenset([f"{table}.{name}"]), True) for name in self.inputs[table]})
        step = self.steps.named_by(source)
        if not step or step.alias_column_names or (step.parent and step.parent.args.get("recursive")):
            raise _CannotFollow
        if id(step) not in self._of_steps:
            self._of_steps[id(step)] = self.query(step.this, outer)
        return self._of_steps[id(step)]

    def _value(self, node: exp.Expr, visible: Visible) -> Value:
        if isinstance(node, exp.Alias | exp.Paren):
            return self._value(node.this, visible)
        if isinstance(node, exp.Column):
            if node.table not in visible or node.name not in visible[node.table].columns:
                raise _CannotFollow
            return visible[node.table].columns[node.name]
        if isinstance(node, exp.Query):
            return Value(self.query(node, visible).everything)
        if isinstance(node, exp.Columns | exp.TableColumn | exp.PositionalColumn) or is_whole_row(node):
            raise _CannotFollow
        if isinstance(node, exp.Dot) and isinstance(node.this, exp.Identifier):  # the column of `email.upper()`
            raise _CannotFollow
        operands = [self._value(each, visible) for each in node.iter_expressions()]
        is_one_column = isinstance(node, exp.Coalesce) and len({each.name for each in node.iter_expressions()}) == 1
        return _either(operands) if is_one_column else Value(frozenset().union(*(each.sources for each in operands)))


def _either(values: Iterable[Value]) -> Value:
    """A constant in one branch does not make the column something else."""
    sourced = [each for each in values if each.sources]
    return Value(
        frozenset().union(*(each.sources for each in sourced)), bool(sourced) and all(each.is_copy for each in sourced)
    )


def _is_limited(node: exp.Expr) -> bool:
    return bool(node.args.get("limit") or node.args.get("offset"))
