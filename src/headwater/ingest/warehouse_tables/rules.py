"""The query that gives a table's rows their declared types, and says of each why it stays out of bronze, if it does."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from operator import sub

from sqlglot import exp, parse_one

from headwater import clock
from headwater.engines.interface import quote, quote_all, standard_literal
from headwater.engines.outside_tables import ANY_DECIMAL, OutsideColumn, OutsideTable
from headwater.errors import UsageError, count, suggest
from headwater.project.declarations.bronze_tables import MAX_KEY_LENGTH, SourceTable
from headwater.project.declarations.columns import Column
from headwater.sql.queries import DIALECT
from headwater.sql.query import Query
from headwater.sql.types import decimal_size
from headwater.tables.pairing import same_key

REASON, DELETED = "_hw_reason", "deleted"
"""A valid row has no reason."""
HAS_TWIN = "another row has the same key"
Breach = tuple[str, str]
"""A condition for the rows that break a rule, and what is then said of the column."""
_LARGEST_DOUBLE = "1.7976931348623157e308"
_DIGITS_OF_A_DOUBLE = 15
_CALENDAR = {"date": ("0001-01-01", "9999-12-31"), "timestamp": ("0001-01-01 00:00:00", "9999-12-31 23:59:59.999999")}
_CASTS = {
    "integer": ("decimal", "double", "text"),
    "decimal": ("decimal", "integer", "double"),
    "date": ("timestamp", "text"),
    "timestamp": ("date",),
    "json": ("text",),
}
"""What else each type can be declared as. For any other, no portable SQL could tell which values it would alter."""


def judged_rows(table: SourceTable, outside: OutsideTable, since: int | date | None, *, has_twins: bool) -> Query:
    """Reads all rows, or those of the keys that have one whose cursor is at least `since`.

    It `has_twins` if rows are known to share a key. Raises UsageError if a column does not fit.
    """
    given = {name: _given(table, outside, name) for name in table.columns}
    casts = {name: _cast(quote(name), given[name].kind, each) for name, each in table.columns.items()}
    inputs, source, of_recent_keys = {"outside.every": outside.rows(given)}, "outside.every", "1 = 1"
    if table.cursor and since is not None:
        cursor, is_in_order = given[table.cursor.column], table.newest_by[:1] == [table.cursor.column]
        is_recent = cursor.since(since) if is_in_order else f"({cursor.since(since)} or {cursor.stored} is null)"
        inputs["outside.recent"] = outside.rows(given, is_recent)
        if is_in_order or not (table.newest_by or has_twins):  # then a key's older rows cannot matter
            source = "outside.recent"
        else:
            keys = ", ".join(f"{casts[name][0]} as {quote(name)}" for name in table.key)
            is_same = same_key(table.key, "r", "typed")
            of_recent_keys = f"exists (select 1 from (select {keys} from outside.recent) as r where {is_same})"

    typed = [f"{value} as {quote(name)}" for name, (value, _) in casts.items()]
    typed.append(f"{_first_of({name: breaches for name, (_, breaches) in casts.items()})} as _hw_misfit")
    # A value that does not fit is null, which must not pass for a deletion.
    deciding = {each.name.lower() for each in parse_one(table.deleted_when or "1", read=DIALECT).find_all(exp.Column)}
    unreadable = _first_of({name: breaches for name, (_, breaches) in casts.items() if name.lower() in deciding})
    typed.append(f"{unreadable} as _hw_undecided")
    order = {f"_hw_order_{at}": name for at, name in enumerate(table.newest_by)}  # as it is, even if it does not fit
    typed += [f"{quote(name)} as {alias}" for alias, name in order.items()]
    breach = _first_of({name: list(_breaches(table, name)) for name in table.columns})
    key, has_key = quote_all(table.key), " and ".join(f"{quote(name)} is not null" for name in table.key)
    newest_first = ", ".join(f"{alias} desc" for alias in order)
    sql = f"""
        with typed as (select {"distinct" if order else ""} {", ".join(typed)} from {source}),
        placed as (
            select
                *,
                count(*) over (partition by {quote_all([*table.key, *order])}) as _hw_twins,
                {f"rank() over (partition by {key} order by {newest_first})" if order else 1} as _hw_place
            from typed
            where {of_recent_keys}
        )
        select
            {quote_all(table.columns)},
            case
                when {has_key} and _hw_twins > 1 then {standard_literal(_twins(table))}
                when {has_key} and _hw_undecided is null and (\n{table.deleted_when or "1 = 0"}\n) then '{DELETED}'
                else coalesce(_hw_misfit, {breach})
            end as {REASON}
        from placed
        where _hw_place = 1 or not ({has_key})
    """
    return Query(parse_one(sql, read=DIALECT, into=exp.Select), inputs, table.table or "")


def _twins(table: SourceTable) -> str:
    if table.newest_by:
        return f"{HAS_TWIN} and the same {' and '.join(table.newest_by)}"
    return f"{HAS_TWIN} (set newest_by if they are versions of one row)"


def _given(table: SourceTable, outside: OutsideTable, name: str) -> OutsideColumn:
    column = table.columns[name]
    if not (found := outside.find(name, *column.aliases)):
        raise UsageError(f"{table.table} has no column '{name}'.{suggest(name, outside.columns)}")
    if (own := outside.find(name)) and (
        other := next((each for each in column.aliases if outside.find(each) not in (None, own)), None)
    ):
        advice = f"Give the declared column a name that the table lacks, or take {other} out of its `aliases`."
        raise UsageError(f"{table.table} has both {name} and {other}, and either could be meant. {advice}")
    kind = found.kind.partition("(")[0]
    is_too_long = (kind, column.type) == ("decimal", "double") and decimal_size(found.kind)[0] > _DIGITS_OF_A_DOUBLE
    if is_too_long or column.kind not in (kind, *_CASTS.get(kind, ())):
        advice = f"Declare it as {found.kind}, and cast it in a model."
        raise UsageError(f"the column {name} of {table.table} is {found.kind}, and not {column.type}. {advice}")
    return found


def _first_of(breaches: dict[str, list[Breach]]) -> str:
    cases = [
        f"when {condition} then {standard_literal(f'{name} {what}')}"
        for name, some in breaches.items()
        for condition, what in some
    ]
    return f"case {' '.join(cases)} end" if cases else "nullif('', '')"


def _cast(value: str, kind: str, column: Column) -> tuple[str, list[Breach]]:
    """Returns the value in its column's type, which is null where it would not be the same value."""
    misfits = list(_misfits(value, kind, column))
    cast = value if kind == column.type else f"cast({value} as {column.type.replace('integer', 'bigint')})"
    cast = f"nullif(trim({cast}), '')" if column.trim else cast
    cast = f"upper({cast})" if column.upper_case else cast
    unless = " ".join(f"when {condition} then null" for condition, _ in misfits)
    return f"case {unless} else {cast} end" if misfits else cast, misfits


def _misfits(value: str, kind: str, column: Column) -> Iterator[Breach]:
    if kind == "double":  # on some engines, NaN is neither above nor below any number
        yield f"not ({value} between -{_LARGEST_DOUBLE} and {_LARGEST_DOUBLE})", "is not a number"
    if kind in ("date", "timestamp"):  # such as PostgreSQL's infinity
        first, last = (f"cast('{each}' as {kind})" for each in _CALENDAR[kind])
        yield f"{value} not between {first} and {last}", "is not in the years 1 to 9999"
    if column.type == "double" and kind == "integer":
        yield f"{value} not between -{2**53} and {2**53}", "has more digits than a double holds"
    elif column.type == "integer" and kind != "integer":
        if _whole_digits(kind) > _whole_digits("integer") - 1:
            yield f"{value} not between -{2**63 - 1} and {2**63 - 1}", "is too large for integer"
        yield f"{value} <> floor({value})", "is not a whole number"
    elif column.kind == "decimal":
        if (digits := sub(*decimal_size(column.type))) < _whole_digits(kind):
            # With its point, a long number is a decimal on every engine that has such literals.
            limit = f"1e{digits}" if digits > 28 else f"{10**digits}{'.' * (digits > 18)}"
            yield f"({value} >= {limit} or {value} <= -{limit})", f"is too large for {column.type}"
        yield _more_places(value, decimal_size(column.type)[1])
    elif (kind, column.type) == ("timestamp", "date"):
        yield f"{value} <> cast(cast({value} as date) as timestamp)", "is not a date"


def _whole_digits(kind: str) -> int:
    """Returns how many digits a value of this type can have before its point."""
    if kind == "integer":
        return len(str(2**63))
    precision, scale = decimal_size(kind)
    return 99 if kind == ANY_DECIMAL else precision - scale


def _more_places(value: str, most: int) -> Breach:
    return f"{value} <> round({value}, {most})", f"has more than {count(most, 'decimal', 'decimals')}"


def _breaches(table: SourceTable, name: str) -> Iterator[Breach]:
    column, value = table.columns[name], quote(name)
    if table.is_required(name):
        yield f"{value} is null" + (f" or {value} = ''" if column.type == "text" else ""), "is missing"
    if name in table.key and column.type == "text":
        yield f"length({value}) > {MAX_KEY_LENGTH}", f"is over {MAX_KEY_LENGTH} characters long"
    if column.decimals is not None:
        yield _more_places(value, column.decimals)
    for sign, bound, what in column.bounds():
        yield f"{value} {sign} {_literal(bound)}", what
    if column.not_future:  # east of Greenwich it may be tomorrow already
        yield f"{value} > {_literal(clock.now() + timedelta(days=1))}", "is in the future"
    if prefix := column.prefix:
        yield f"left({value}, {len(prefix)}) <> {standard_literal(prefix)}", f"does not start with '{prefix}'"
    if pattern := column.pattern:
        yield f"not regexp_full_match({value}, {standard_literal(pattern)})", f"does not match {pattern}"
    if column.allowed:
        allowed = [each.upper() if column.upper_case else each for each in column.allowed]
        listed = ", ".join(f"{Decimal(each):f}" if column.is_number else standard_literal(each) for each in allowed)
        yield f"{value} not in ({listed})", column.not_allowed


def _literal(value: float | datetime) -> str:
    return f"cast('{value}' as timestamp)" if isinstance(value, datetime) else repr(value)
