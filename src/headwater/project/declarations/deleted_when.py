"""A source's `deleted_when`: a condition in SQL on the values of one row."""

from collections.abc import Collection, Iterator

from sqlglot import exp

from headwater.errors import ProjectError, suggest
from headwater.sql.parsing import parse_condition


def _parsed(condition: str) -> exp.Expr:
    tested: exp.Expr = parse_condition("select 1 from bronze.t", condition, "deleted_when").args["where"]
    return tested


def columns_read(condition: str) -> set[str]:
    """Returns their names in lower case."""
    return {each.name.lower() for each in _parsed(condition).find_all(exp.Column)}


def mistakes_in(condition: str, columns: Collection[str]) -> Iterator[str]:
    """A replay must delete the same rows, so the condition may look at nothing but the row."""
    try:
        tested = _parsed(condition)
    except ProjectError as error:
        yield from (each.message for each in error.problems)
        return
    if tested.find(exp.Query, exp.AggFunc, exp.Window, exp.CurrentDate):
        yield "the condition can only look at the row's own values, like `op = 'D'` or `deleted_at is not null`."
        return
    declared = {name.lower() for name in columns}
    for name in (each.name for each in tested.find_all(exp.Column) if each.name.lower() not in declared):
        yield f"unknown column '{name}'.{suggest(name, columns) or ' Declare it under `columns`.'}"
