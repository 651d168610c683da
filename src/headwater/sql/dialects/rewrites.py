"""Spells out what DuckDB means, wherever another engine would read the same words differently.

A rule is given a node whose children are already rewritten.
"""

from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import reduce
from typing import Any

from sqlglot import exp

from headwater.sql.dialects import texts, times
from headwater.sql.dialects.kinds import DOUBLE_FUNCTIONS, kind_of, scale_of
from headwater.sql.dialects.templates import build, build_in, call, tight

_OWN_CASES = {"upper": {"ß": "ẞ"}, "lower": {"İ": "i", "\u03a3": "\u03c3"}}
_SPACES = " \xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


Rules = Sequence[tuple[type | tuple[type, ...], Callable[[Any, str], exp.Expr]]]


def rewrite(tree: exp.Query, dialect: str, own_rules: Rules = ()) -> exp.Query:
    """A dialect's `own_rules` come before the shared ones."""
    root, rules = exp.Paren(this=tree), [*own_rules, *_RULES]
    for node in reversed(list(tree.dfs())):
        if (new := _by_first_of(rules, node, dialect)) is not node:
            new.meta["kind"] = node.meta.get("kind", "")
            node.replace(new)
    return root.this.pop()  # type: ignore[no-any-return]


def by_shared_rule(node: exp.Expr, dialect: str) -> exp.Expr:
    return _by_first_of(_RULES, node, dialect)


def _by_first_of(rules: Rules, node: exp.Expr, dialect: str) -> exp.Expr:
    return next((rule(node, dialect) for classes, rule in rules if isinstance(node, classes)), node)


def _double(node: exp.Expr) -> exp.Expr:
    if isinstance(node, exp.Distinct):
        return exp.Distinct(expressions=[_double(each) for each in node.expressions])
    return node.copy() if kind_of(node) == "double" and not node.is_number else exp.cast(node, "double")


def _in_doubles(node: exp.Func, dialect: str) -> exp.Expr:
    """T-SQL averages integers to an integer, and PostgreSQL and BigQuery keep decimals exact."""
    kind = exp.Stddev if isinstance(node, exp.StddevSamp) else type(node)
    return kind(**{name: _double(value) for name, value in node.args.items() if isinstance(value, exp.Expr)})


def _whole_number(node: exp.Floor | exp.Ceil, dialect: str) -> exp.Expr:
    return _in_doubles(node, dialect) if kind_of(node.this) == "integer" else node


def _sign(node: exp.Sign, dialect: str) -> exp.Expr:
    """Other engines give a number of their operand's type, which they would spell as 1.0."""
    return node if kind_of(node.this) == "integer" else exp.cast(node, "bigint")


def _text_value(node: exp.Literal, dialect: str) -> exp.Expr:
    """With no column beside it, PostgreSQL would sort it by the database's locale."""
    place = node.parent.parent if isinstance(node.parent, exp.If) and node.arg_key == "true" else node.parent
    is_value = isinstance(place, exp.Tuple) or (isinstance(place, exp.Alias | exp.Case) and kind_of(place) == "text")
    return build(':x collate "C"', x=node) if dialect == "postgres" and node.is_string and is_value else node


def _divide(node: exp.Div, dialect: str) -> exp.Expr:
    # `typed` keeps sqlglot from adding a cast of its own.
    return exp.Div(this=_double(node.left), expression=node.right, typed=dialect != "bigquery")


def _log(node: exp.Log, dialect: str) -> exp.Expr:
    def log10(value: exp.Expr) -> exp.Expr:
        return exp.Anonymous(this="LOG10", expressions=[_double(value)])

    if node.expression is None or node.this.name == "10":
        return log10(node.expression or node.this)
    return build(":x / :base", x=log10(node.expression), base=log10(node.this))


def _round(node: exp.Round, dialect: str) -> exp.Expr:
    """Halves go away from zero. PostgreSQL takes a double's to the even neighbour."""
    places = int(node.args["decimals"].to_py()) if node.args.get("decimals") else 0
    if kind_of(node.this) != "double":
        return build("round(:x, :places)", x=node.this, places=places)
    scale = exp.cast(exp.convert(10 ** abs(places)), "double")
    if not places:
        return _nearest(node.this)
    if places < 0:
        scaled = build(":x / :scale", x=node.this, scale=scale)
        lost = build(":x - :scaled * :scale", x=node.this, scaled=scaled, scale=scale)
    else:
        scaled = build(":x * :scale", x=node.this, scale=scale)
        # Dekker's way to get a product's rounding error: each half of the digits of x can be multiplied exactly.
        high = build(":x * :split - (:x * :split - :x)", x=node.this, split=exp.cast(exp.convert(2**27 + 1), "double"))
        lost = build(
            "(:high * :scale - :scaled) + (:x - :high) * :scale", x=node.this, high=high, scaled=scaled, scale=scale
        )
    # DuckDB rounds the double's exact value. That of 2.675 is just below the half, though 2.675 * 100 gives 267.5.
    too_far = "case when :scaled - floor(:scaled) <> 0.5 then 0 when :lost * sign(:x) < 0 then sign(:x) else 0 end"
    whole = build(f":nearest - {too_far}", nearest=_nearest(scaled), scaled=scaled, lost=lost, x=node.this)
    return build(":whole * :scale" if places < 0 else ":whole / :scale", whole=whole, scale=scale)


def _nearest(double: exp.Expr) -> exp.Expr:
    """Rounds to a whole number, with halves away from zero.

    Adding exactly 0.5 would round the double just below it up too.
    """
    return build("sign(:x) * floor(abs(:x) + cast('0.49999999999999994' as double))", x=double)


def _cast(node: exp.Cast, dialect: str) -> exp.Expr:
    value, kinds = node.this, (kind_of(node.this), kind_of(node))
    if texts.is_parsed(node):
        return texts.parsed(node, dialect)
    match kinds:
        case ("double", "integer") if not isinstance(value, exp.Floor | exp.Ceil):  # halves go to the even one
            rounded = "case when :x - floor(:x) = 0.5 then 2 * floor(:x * 0.5 + 0.5) else :nearest end"
            return build(f"cast({rounded} as bigint)", x=value, nearest=_nearest(value.copy()))
        case ("double", "decimal"):
            return _double_as_decimal(node, dialect)
        case ("decimal", "integer"):
            return build("cast(round(:x, 0) as bigint)", x=value)
        case ("boolean", "integer"):
            return build("case when :x then 1 when not :x then 0 end", x=value)
        case ("integer", "boolean"):
            return build(":x <> 0", x=value)
        case (_, "decimal") if dialect == "bigquery":  # which takes no precision in a cast
            places = scale_of(node)
            return build("round(cast(:x as bigdecimal), :places)", x=value, places=places)
        case (_, "integer" | "text"):
            return exp.cast(value, {"integer": "bigint", "text": "text"}[kinds[1]])
    return node


def _double_as_decimal(node: exp.Cast, dialect: str) -> exp.Expr:
    """DuckDB multiplies and rounds. The others go by the digits that they would print, and make 1.01 of 1.005."""
    places = scale_of(node)
    units = exp.cast(
        _nearest(build(":x * :scale", x=node.this, scale=exp.cast(exp.convert(10**places), "double"))), "bigint"
    )
    unit = exp.cast(
        exp.convert(f"{Decimal(1).scaleb(-places):f}"), "bigdecimal" if dialect == "bigquery" else "decimal(10, 9)"
    )
    exact = build(":units * :unit", units=units, unit=unit)
    return exact if dialect == "bigquery" else exp.Cast(this=exact, to=node.to)


def _extreme(node: exp.Greatest | exp.Least, dialect: str) -> exp.Expr:
    """Nulls are ignored. BigQuery returns null for them, and SQL Server has neither function before 2022."""
    if dialect == "postgres":
        return node
    sql = f"case when :b is null or :a {'>=' if isinstance(node, exp.Greatest) else '<='} :b then :a else :b end"
    return reduce(lambda a, b: build(sql, a=a, b=b), node.expressions, node.this)  # type: ignore[no-any-return]


def _is(node: exp.Is, dialect: str) -> exp.Expr:
    if not isinstance(node.expression, exp.Boolean):
        return node
    return build(f"case when {'' if node.expression.this else 'not'} :x then 1 else 0 end = 1", x=node.this)


def _is_distinct(node: exp.NullSafeEQ | exp.NullSafeNEQ, dialect: str) -> exp.Expr:
    sql = "case when :a = :b or (:a is null and :b is null) then 1 else 0 end = :wanted"
    return build(sql, a=node.left, b=node.right, wanted=int(isinstance(node, exp.NullSafeEQ)))


def _filter(node: exp.Filter, dialect: str) -> exp.Expr:
    aggregate = node.this.copy()
    value = aggregate.this.expressions[0] if isinstance(aggregate.this, exp.Distinct) else aggregate.this
    kept = 1 if isinstance(value, exp.Star) else value.copy()
    value.replace(build("case when :condition then :kept end", condition=node.expression.this, kept=kept))
    return aggregate  # type: ignore[no-any-return]


def _arg_max(node: exp.ArgMax | exp.ArgMin, dialect: str) -> exp.Expr:
    """A row in which either value is null does not count."""
    order = f"order by :by {'desc' if isinstance(node, exp.ArgMax) else 'asc'}"
    if dialect == "postgres":
        sql = f"(array_agg(:x {order}) filter (where :x is not null and :by is not null))[1]"
    else:
        sql = f"array_agg(case when :by is not null then :x end ignore nulls {order} limit 1)[safe_offset(0)]"
    return build_in(dialect, sql, x=node.this, by=node.expression)


def _concat(node: exp.Concat | exp.DPipe, dialect: str) -> exp.Expr:
    """concat() skips nulls, and || passes them on."""
    parts: list[exp.Expr] = [
        each if kind_of(each) == "text" else exp.cast(each, "text") for each in node.iter_expressions()
    ]
    if isinstance(node, exp.Concat):
        parts = [each if each.is_string else build("coalesce(:x, '')", x=each) for each in parts]
    return tight(reduce(lambda a, b: exp.DPipe(this=a, expression=b), parts))


def _letter_case(node: exp.Upper | exp.Lower, dialect: str) -> exp.Expr:
    """DuckDB turns each letter into one, whatever is around it. In the collation C, PostgreSQL knows only ASCII."""
    text = node.this
    for letter, changed in _OWN_CASES[node.key].items():
        text = exp.Replace(this=text, expression=exp.convert(letter), replacement=exp.convert(changed))
    if dialect != "postgres":
        return type(node)(this=text)
    return build(f'{node.key}(:x collate "und-x-icu") collate "C"', x=text)


def _trim(node: exp.Trim, dialect: str) -> exp.Expr:
    """DuckDB trims Unicode's spaces, and not tabs. SQL Server before 2017 cannot be told which."""
    if dialect == "tsql":
        return node
    return exp.Anonymous(
        this="BTRIM" if dialect == "postgres" else "TRIM", expressions=[node.this, exp.convert(_SPACES)]
    )


def _left(node: exp.Left, dialect: str) -> exp.Expr:
    return exp.Substring(this=node.this, start=exp.convert(1), length=node.expression)


def _window_order(node: exp.Window, dialect: str) -> exp.Expr:
    """Nulls sort last. In a window, T-SQL and BigQuery can be told so only with one more key."""
    for part in (node.args.get("partition_by") or ()) if dialect == "bigquery" else ():
        if kind_of(part) == "double":  # which it cannot partition by. Adding zero makes 0 of -0.
            part.replace(call("FORMAT", "%.17g", build(":x + 0", x=part.copy())))
    if dialect != "postgres" and (order := node.args.get("order")):
        keys = []
        for key in order.expressions:
            is_descending, wants_first = bool(key.args.get("desc")), bool(key.args.get("nulls_first"))
            if wants_first == is_descending:
                is_null = build("case when :x is null then :a else 0 end", x=key.this, a=-1 if wants_first else 1)
                keys.append(exp.Ordered(this=is_null, nulls_first=True))
            keys.append(exp.Ordered(this=key.this, desc=is_descending or None, nulls_first=not is_descending))
        order.set("expressions", keys)
    return node


def _qualify(select: exp.Select, dialect: str) -> exp.Expr:
    """Filters in an outer query. Every output has its alias by now."""
    if not select.args.get("qualify"):
        return select
    inner = select.copy()
    outer_parts = {name: inner.args.pop(name, None) for name in ("with_", "distinct", "order", "limit")}
    is_kept = build("case when :condition then 1 else 0 end", condition=inner.args.pop("qualify").this)
    outer = exp.select(*(exp.column(name, quoted=True) for name in inner.named_selects))
    outer = outer.from_(inner.select(is_kept.as_("_hw_is_kept")).subquery("qualified")).where("_hw_is_kept = 1")
    for name, part in outer_parts.items():
        outer.set(name, part)
    return outer


_RULES: Rules = [
    ((*DOUBLE_FUNCTIONS, exp.Pow), _in_doubles),
    ((exp.Floor, exp.Ceil), _whole_number),
    (exp.Sign, _sign),
    (exp.Literal, _text_value),
    (exp.Div, _divide),
    (exp.Log, _log),
    (exp.Round, _round),
    (exp.Cast, _cast),
    ((exp.Greatest, exp.Least), _extreme),
    (exp.Is, _is),
    ((exp.NullSafeEQ, exp.NullSafeNEQ), _is_distinct),
    (exp.Filter, _filter),
    ((exp.Concat, exp.DPipe), _concat),
    ((exp.Upper, exp.Lower), _letter_case),
    (exp.Left, _left),
    (exp.Trim, _trim),
    ((exp.ArgMax, exp.ArgMin), _arg_max),
    *texts.RULES,
    *times.RULES,
    (exp.Window, _window_order),
    (exp.Select, _qualify),
]
