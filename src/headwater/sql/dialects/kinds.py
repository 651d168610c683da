"""Works out the type that DuckDB gives each expression, since a rewrite often depends on it.

sqlglot's own annotator takes `1.5` for a double, where DuckDB has a decimal.
"""

from collections.abc import Iterable, Mapping

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from headwater.sql.types import Columns, decimal_size

_T = exp.DataType.Type
CAST_KINDS = {
    **dict.fromkeys((_T.TINYINT, _T.SMALLINT, _T.INT, _T.BIGINT), "integer"),
    **dict.fromkeys((_T.TEXT, _T.VARCHAR), "text"),
    **dict.fromkeys((_T.TIMESTAMP, _T.TIMESTAMPNTZ, _T.DATETIME), "timestamp"),
    _T.DOUBLE: "double",
    _T.DECIMAL: "decimal",
    _T.BOOLEAN: "boolean",
    _T.DATE: "date",
}
UNKNOWN = "unknown"
"""The kind of a function or a type that is not listed here, and of whatever is made from one."""
NUMBERS = ("integer", "decimal", "double")
CONDITIONS = (exp.Predicate, exp.Connector, exp.Not)
DOUBLE_FUNCTIONS = (exp.Avg, exp.Exp, exp.Ln, exp.Sqrt, exp.Stddev, exp.StddevSamp)
DATE_PARTS = (exp.Year, exp.Quarter, exp.Month, exp.Day, exp.Hour, exp.Minute, exp.Second)
WEEKDAYS = (exp.DayOfWeek, exp.DayOfWeekIso)
RANKS = (exp.RowNumber, exp.Rank, exp.DenseRank)

_FIXED: dict[str, tuple[type, ...]] = {
    "boolean": (*CONDITIONS, exp.Boolean, exp.RegexpLike, exp.RegexpFullMatch),
    "double": (*DOUBLE_FUNCTIONS, exp.Div, exp.Log, exp.Pow),
    "integer": (*DATE_PARTS, *WEEKDAYS, *RANKS, exp.Count, exp.DateDiff, exp.Extract, exp.Length, exp.Sign),
    "text": (
        *(exp.Concat, exp.DPipe, exp.Lower, exp.Replace, exp.Trim, exp.Upper, exp.Substring, exp.Left),
        *(exp.MD5, exp.SplitPart, exp.TimeToStr, exp.RegexpExtract, exp.RegexpReplace, exp.JSONExtractScalar),
    ),
    "date": (exp.DateFromParts, exp.Date, exp.LastDay),
    "timestamp": (exp.DateTrunc, exp.TimestampTrunc),
    "interval": (exp.Interval,),
}
_OF_THEIR_OPERAND = (
    *(exp.Alias, exp.Paren, exp.Window, exp.Filter, exp.Ordered, exp.IgnoreNulls, exp.Neg, exp.Abs, exp.Round),
    *(exp.Nullif, exp.Sum, exp.Min, exp.Max, exp.AnyValue, exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue),
    *(exp.ArgMax, exp.ArgMin),
)
_OF_THEIR_WIDEST = (exp.Add, exp.Sub, exp.Mul, exp.Mod, exp.IntDiv, exp.Coalesce, exp.Greatest, exp.Least, exp.Distinct)
_WIDEST_FIRST = (UNKNOWN, "timestamp", "date", "double", "decimal", "integer", "boolean", "json", "text")


def kind_of(node: exp.Expr) -> str:
    """Call `mark_kinds` first. A bare null, and what is no value, has the kind ''."""
    return str(node.meta.get("kind", "")).partition(":")[0]


def unit_of(node: exp.Expr) -> str:
    """Returns the unit of an interval or of a function on dates, in capitals and in the singular."""
    return (node.name if isinstance(node, exp.Extract) else node.text("unit")).upper().removesuffix("S")


def scale_of(node: exp.Expr) -> int:
    """A decimal's places, which its mark holds after a colon."""
    return int(node.meta.get("kind", "").partition(":")[2] or 0)


def mark_kinds(tree: exp.Query, inputs: Mapping[str, Columns]) -> None:
    """The tree's columns must be qualified."""
    marker = _Marker({id(scope.expression): scope for scope in traverse_scope(tree)}, inputs)
    for node in tree.walk():
        marker.kind(node)


class _Marker:
    def __init__(self, scopes: Mapping[int, Scope], inputs: Mapping[str, Columns]) -> None:
        self._scopes = scopes
        self._inputs = inputs

    def kind(self, node: exp.Expr) -> str:
        if "kind" not in node.meta:
            node.meta["kind"] = UNKNOWN  # for a recursive step, which is made from itself
            node.meta["kind"] = self._work_out(node)
        return str(node.meta["kind"])

    def _widest(self, nodes: Iterable[object]) -> str:
        marks = sorted(self.kind(node) for node in nodes if isinstance(node, exp.Expr))
        return next((mark for kind in _WIDEST_FIRST for mark in reversed(marks) if mark.startswith(kind)), "")

    def _work_out(self, node: exp.Expr) -> str:
        if fixed := next((kind for kind, classes in _FIXED.items() if isinstance(node, classes)), None):
            return fixed
        match node:
            case exp.Literal(is_string=True):
                return "text"
            case exp.Literal() if "e" in node.name.lower():
                return "double"
            case exp.Literal():
                _, point, places = node.name.partition(".")
                return _decimal(len(places)) if point else "integer"
            case exp.Cast() if node.to.is_type("decimal"):
                return _decimal(int(node.to.expressions[1].name) if len(node.to.expressions) > 1 else 0)
            case exp.Mul() if self._widest([node.left, node.right]).startswith("decimal"):
                return _decimal(scale_of(node.left) + scale_of(node.right))
            case exp.Round() if self.kind(node.this).startswith("decimal"):
                return _decimal(max(0, int(node.args["decimals"].to_py())) if node.args.get("decimals") else 0)
            case exp.Cast():
                return CAST_KINDS.get(node.to.this, UNKNOWN)
            case exp.Column():
                return self._column(node)
            case exp.Subquery():
                return self._output(node.unnest(), 0)
            case exp.Add() | exp.Sub() if {self.kind(node.left), self.kind(node.right)} == {"date"}:
                return "integer"
            case exp.Add() | exp.Sub() if "interval" in (self.kind(node.left), self.kind(node.right)):
                return "timestamp"
            case exp.Floor() | exp.Ceil():
                return _decimal(0) if self.kind(node.this).startswith("decimal") else "double"
            case exp.Case():
                return self._widest([*node.args["ifs"], node.args.get("default")])
            case exp.If():
                return self._widest([node.args.get("true"), node.args.get("false")])
            case _ if isinstance(node, _OF_THEIR_WIDEST):
                return self._widest(node.iter_expressions())
            case _ if isinstance(node, _OF_THEIR_OPERAND):
                return self._widest([node.this])
        is_value = isinstance(node, exp.Func | exp.Binary | exp.Unary | exp.Bracket | exp.AtTimeZone | exp.WithinGroup)
        return UNKNOWN if is_value else ""

    def _column(self, column: exp.Column) -> str:
        query = column.find_ancestor(exp.Select, exp.SetOperation)
        if query is not None and not column.table and column.name in query.named_selects:
            return self._output(query, query.named_selects.index(column.name))
        scope = self._scopes.get(id(query))
        while scope and column.table not in scope.sources:
            scope = scope.parent
        source = scope.sources[column.table] if scope else None
        if isinstance(source, exp.Table):
            return mark_of_type(self._inputs.get(f"{source.db}.{source.name}", {}).get(column.name, UNKNOWN))
        if isinstance(source, Scope) and isinstance(rows := source.expression, exp.Values):
            position = rows.alias_column_names.index(column.name)
            return self._widest(row.expressions[position] for row in rows.expressions)
        if isinstance(source, Scope) and isinstance(parts := source.expression, exp.Unnest):
            return "text" if isinstance(parts.expressions[0], exp.Split) else UNKNOWN
        if isinstance(source, Scope) and isinstance(rows := source.expression, exp.Query):
            names = rows.named_selects
            return self._output(rows, names.index(column.name)) if column.name in names else UNKNOWN
        return UNKNOWN if source else ""

    def _output(self, query: exp.Expr, position: int) -> str:
        outputs = [each for select in _branches(query) for each in select.selects[position : position + 1]]
        return self._widest(outputs) if outputs else UNKNOWN


def mark_of_type(kind: str) -> str:
    """Returns the mark of a column that has this type in a table."""
    return _decimal(decimal_size(kind)[1]) if kind.startswith("decimal") else kind


def _decimal(scale: int) -> str:
    return f"decimal:{scale:02}"


def _branches(query: exp.Expr) -> list[exp.Select]:
    query = query.unnest()
    if isinstance(query, exp.SetOperation):
        return _branches(query.left) + _branches(query.right)
    return [query] if isinstance(query, exp.Select) else []
