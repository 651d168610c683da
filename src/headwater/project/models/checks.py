"""The checks in a model's header. Each becomes a query for the rows that fail it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, Literal, NamedTuple, Self, cast

from pydantic import Field, model_validator
from sqlglot import exp

from headwater.errors import ProjectError, suggest
from headwater.project.declarations.columns import Bound
from headwater.project.spec import Duration, Spec, Text
from headwater.sql.included import Included
from headwater.sql.parsing import meaning_of, parse_condition, parse_select, parse_tree
from headwater.sql.queries import DIALECT, on_day
from headwater.sql.sql_text import SqlText
from headwater.sql.types import Columns, typed_literal

_KINDS = ("not_null", "unique", "range", "allowed", "relationship", "row_count_change", "restated", "expect", "sql")


class Range(Spec):
    """A column's values must lie between these bounds. A null passes."""

    column: str
    """The column to check."""
    min: Bound | None = None
    """The least value that passes."""
    max: Bound | None = None
    """The greatest value that passes."""

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("a range needs a `min` or a `max`.")
        low, high = cast(Any, (self.min, self.max))
        if None not in (low, high) and (type(low) is not type(high) or low > high):
            raise ValueError("no value is both at least `min` and at most `max`.")
        return self


class Allowed(Spec):
    """A column may have only these values. A null passes."""

    column: str
    """The column to check."""
    values: list[Text] = Field(min_length=1)
    """The values that pass."""


class Relationship(Spec):
    """Each row's `columns` must be found in the table `to`, under the same names unless `to_columns` gives others."""

    columns: list[str] = Field(min_length=1)
    """The columns of this model."""
    to: str = Field(pattern=r"^\w+\.\w+$")
    """The table that must have their values."""
    to_columns: list[str] | None = None
    """The columns of that table, if they have other names."""

    @model_validator(mode="after")
    def _pairs_up(self) -> Self:
        if len(self.to_columns or self.columns) != len(self.columns):
            raise ValueError("give as many `to_columns` as `columns`.")
        return self


class RowCountChange(Spec):
    """The number of rows may change by at most these shares of the last release's."""

    max_drop: float | None = Field(None, ge=0, le=1)
    """The share by which it may fall."""
    max_rise: float | None = Field(None, ge=0)
    """The share by which it may rise."""

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.max_drop is None and self.max_rise is None:
            raise ValueError("row_count_change needs a `max_drop` or a `max_rise`.")
        return self

    @property
    def rule(self) -> str:
        limits = {"fall": self.max_drop, "rise": self.max_rise}
        moves = (f"{verb} by at most {limit * 100:g}%" for verb, limit in limits.items() if limit is not None)
        return f"the number of rows may {' and '.join(moves)}"

    def allows(self, before: int, after: int) -> bool:
        """A table that was empty may grow to any size.

        >>> [RowCountChange(max_drop=0.3).allows(10, after) for after in (6, 7, 1000)]
        [False, True, True]
        """
        limit = self.max_drop if after < before else self.max_rise
        return not before or limit is None or abs(after - before) / before <= limit


class Restated(Spec):
    """Rows that are older than this, by their `date`, must stay as the last release has them."""

    date: str
    """The column that has a row's date."""
    older_than: Duration
    """The age from which a row must stay as it is."""
    columns: list[str] | None = Field(None, min_length=1)
    """The columns that are compared. By default, all are."""
    max_change: Decimal | None = Field(None, ge=0, max_digits=30)
    """How far a number may move, in its own units."""
    max_share: Decimal | None = Field(None, ge=0, max_digits=30)
    """How far a number may move, as a share of its last value."""
    allow_new_rows: bool = False
    """Whether new rows with such an old date may appear."""

    @property
    def rule(self) -> str:
        limits = [] if self.max_change is None else [f"{self.max_change:f}"]
        limits += [] if self.max_share is None else [f"{float(self.max_share) * 100:g}%"]
        what = f"{', '.join(self.columns)} of rows" if self.columns else "rows"
        beyond = f" by more than {' or '.join(limits)}" if limits else ""
        return f"{what} older than {self.older_than / timedelta(days=1):g} days may not change{beyond}"


class CheckSpec(Spec):
    """One check of a model. It has exactly one condition."""

    name: str | None = None
    """What messages call the check."""
    severity: Literal["error", "warning"] = "error"
    """An error keeps the rows from being released. A warning only alerts."""
    only_changed: bool = False
    """It has no effect, since every check looks only at what a change can reach."""
    not_null: list[str] | None = Field(None, min_length=1)
    """These columns must have a value in each row."""
    unique: list[str] | None = Field(None, min_length=1)
    """No two rows may have the same values in these columns."""
    range: Range | None = None
    """A column must lie between two bounds."""
    allowed: Allowed | None = None
    """A column may have only some values."""
    relationship: Relationship | None = None
    """Another table must have each row's values."""
    row_count_change: RowCountChange | None = None
    """The number of rows must not jump."""
    restated: Restated | None = None
    """Old rows must not change."""
    expect: str | None = None
    """A condition in SQL that each row must meet. A null passes."""
    sql: str | None = None
    """A SELECT that returns the rows that fail."""

    @model_validator(mode="after")
    def _is_one_check(self) -> Self:
        if sum(bool(getattr(self, kind)) for kind in _KINDS) != 1:
            raise ValueError(f"a check is exactly one of {', '.join(_KINDS)}.")
        return self


@dataclass(frozen=True)
class Check:
    name: str
    line: int
    query: exp.Query
    """Gives the rows that fail, the count that `row_count` judges, or the columns that `restated` compares."""
    is_warning: bool = False
    is_local: bool = False
    """Whether, in a build in part, it is enough to check the rows that were built."""
    row_count: RowCountChange | None = None
    allowed: Allowed | None = None
    relationship: Relationship | None = None
    is_by_row: bool = False
    """Whether its query is the table's rows, where one condition holds."""
    restated: Restated | None = None
    rule: str = ""
    """What it asks, with its limits."""
    worst_first: str | None = None
    """An order for the rows that fail it."""
    is_users_query: bool = False
    unique: tuple[str, ...] = ()

    def on(self, day: date | None) -> "Check":
        if day is None:
            return self
        query = on_day(self.query, day)
        is_by_condition = self.worst_first and self.query.find(exp.CurrentDate)
        return replace(
            self, query=query, worst_first=_worst_of_condition(query) if is_by_condition else self.worst_first
        )

    @property
    def meaning(self) -> tuple[object, ...]:
        settings = self.row_count or self.restated
        limits = settings.model_dump() if settings else None
        return self.name, meaning_of(self.query), self.is_warning, self.is_local, limits


class TableChecks(NamedTuple):
    table: str
    path: str
    """The file that declares them."""
    checks: Sequence[Check]
    key: Sequence[str]


class _CheckSql(NamedTuple):
    name: str
    rule: str
    sql: str
    worst_first: str | None = None


def type_mistakes(check: Check, own: Columns, inputs: Mapping[str, Columns]) -> Iterator[str]:
    """Finds the mistakes that binding lets pass, and that the first row would trip over. Every name is known by now."""

    def kind(columns: Columns, name: str) -> str:
        return next((each for column, each in columns.items() if column.lower() == name.lower()), "")

    for value in check.allowed.values if check.allowed else ():
        try:
            typed_literal(value, kind(own, check.allowed.column if check.allowed else ""))
        except ValueError as error:
            yield str(error)
    if check.restated:
        if unknown := [each for each in (check.restated.date, *(check.restated.columns or ())) if each not in own]:
            yield f"unknown column '{unknown[0]}'.{suggest(unknown[0], own)}"
        elif own[check.restated.date] not in ("date", "timestamp"):
            yield f"{check.restated.date} is {own[check.restated.date]}, and a row's age needs a date or a timestamp."
    if link := check.relationship:
        for ours, theirs in zip(link.columns, link.to_columns or link.columns, strict=True):
            one, other = kind(own, ours), kind(inputs.get(link.to.lower(), own), theirs)
            if (one == "text") != (other == "text"):
                yield f"{ours} is {one}, and {link.to}.{theirs} is {other}. Cast one of them."


def make_check(spec: CheckSpec, table: str, path: str, line: int, macros: Sequence[Included] = ()) -> Check:
    spelled = _sql_of(spec, _table(table))
    try:
        if spec.expect:
            query = parse_condition(spelled.sql, spec.expect, path, macros)
        elif spec.sql:
            query = parse_select(spec.sql, path, macros)
        else:
            query = parse_tree(SqlText.of_file(spelled.sql, path))
    except ProjectError as error:
        own = (replace(each, line=line) if each.path == path else each for each in error.problems)
        raise ProjectError(*own) from None
    is_by_row = bool(spec.not_null or spec.range or spec.allowed or spec.expect) and not query.find(
        exp.Subquery, exp.Exists
    )
    # Rows that failed a warning are stored, so it has to look at them again.
    is_warning = spec.severity == "warning"
    is_local = is_by_row and not is_warning
    return Check(
        spec.name or spelled.name,
        line,
        query,
        is_warning,
        is_local,
        spec.row_count_change,
        spec.allowed,
        spec.relationship,
        is_by_row,
        spec.restated,
        rule=spelled.rule,
        worst_first=_worst_of_condition(query) if spec.expect and is_by_row else spelled.worst_first,
        is_users_query=bool(spec.sql),
        unique=tuple(spec.unique or ()),
    )


def key_checks(table: str, key: list[str], path: str, line: int) -> list[Check]:
    specs = (
        CheckSpec(name="the key has no nulls", not_null=key),
        CheckSpec(name="the key is unique", unique=key),
    )
    return [replace(make_check(each, table, path, line), is_local=True) for each in specs]


def _sql_of(spec: CheckSpec, own: str) -> _CheckSql:
    rows = f"select * from {own} where"
    if spec.not_null:
        nulls, names = " or ".join(f"{_column(name)} is null" for name in spec.not_null), ", ".join(spec.not_null)
        return _CheckSql(f"not_null: {names}", f"{names} must not be null", f"{rows} {nulls}")
    if spec.unique:
        listed, names = ", ".join(map(_column, spec.unique)), ", ".join(spec.unique)
        sql = f"select {listed}, count(*) as copies from {own} group by {listed} having count(*) > 1"
        return _CheckSql(f"unique: {names}", f"no two rows may have the same {names}", sql, "copies desc")
    if spec.range:
        return _sql_of_range(spec.range, rows)
    if spec.allowed:
        column, values = (
            spec.allowed.column,
            ", ".join(exp.Literal.string(each).sql(DIALECT) for each in spec.allowed.values),
        )
        return _CheckSql(
            f"allowed: {column}", f"{column} must be one of {values}", f"{rows} {_column(column)} not in ({values})"
        )
    if link := spec.relationship:
        names = ", ".join(link.columns)
        return _CheckSql(
            f"relationship: {names} to {link.to}", f"{names} must be found in {link.to}", _orphans(link, own)
        )
    if spec.row_count_change:
        return _CheckSql("row_count_change", spec.row_count_change.rule, f"select count(*) as row_count from {own}")
    if spec.restated:
        named = dict.fromkeys([spec.restated.date, *(spec.restated.columns or ())])
        return _CheckSql("restated", spec.restated.rule, f"select {', '.join(map(_column, named))} from {own}")
    if spec.expect:
        return _CheckSql(spec.expect, f"{' '.join(spec.expect.split())} must hold", f"select * from {own}")
    return _CheckSql("sql", "its query must return no rows", spec.sql or "")


def _sql_of_range(limits: Range, rows: str) -> _CheckSql:
    column = _column(limits.column)
    low, high = (None if each is None else _bound(each) for each in (limits.min, limits.max))
    outside = [f"{column} {sign} {bound}" for sign, bound in (("<", low), (">", high)) if bound]
    within = [f"at {word} {bound}" for word, bound in (("least", low), ("most", high)) if bound]
    if low and high and isinstance(limits.min, float):
        worst_first = f"abs({column} - ({low} + {high}) / 2) desc"
    else:
        worst_first = f"{column} desc" if high else column
    rule = f"{limits.column} must be {' and '.join(within)}"
    return _CheckSql(f"range: {limits.column}", rule, f"{rows} {' or '.join(outside)}", worst_first)


def _worst_of_condition(query: exp.Query) -> str | None:
    """For `expect: price < 1000`, selects the rows that are furthest from passing."""
    negation = query.args["where"].this if query.args.get("where") else None
    condition = negation.this.unnest() if isinstance(negation, exp.Not) else None
    if not isinstance(condition, exp.LT | exp.LTE | exp.GT | exp.GTE):
        return None
    has_fixed_limit = not condition.expression.find(exp.Column, exp.Query)
    has_plain_names = all(not each.table for each in condition.find_all(exp.Column))
    if not (has_fixed_limit and has_plain_names):
        return None
    direction = "desc" if isinstance(condition, exp.LT | exp.LTE) else "asc"
    return f"{condition.this.sql(DIALECT)} {direction}"


def _orphans(link: Relationship, own: str) -> str:
    """A join, since BigQuery refuses a correlated subquery. As with a foreign key, a null passes."""
    ours = [f"child.{_column(name)}" for name in link.columns]
    theirs = [f"parent.{_column(name)}" for name in link.to_columns or link.columns]
    same = " and ".join(f"{one} = {other}" for one, other in zip(ours, theirs, strict=True))
    given = " and ".join(f"{each} is not null" for each in ours)
    joined = f"{own} as child left join {_table(link.to)} as parent on {same}"
    return f"select child.* from {joined} where {given} and {theirs[0]} is null"


def _bound(value: Bound) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return f"timestamp '{value}'" if any(value.timetuple()[3:6]) else f"date '{value:%Y-%m-%d}'"


def _column(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql()


def _table(name: str) -> str:
    return ".".join(map(_column, name.split(".")))
