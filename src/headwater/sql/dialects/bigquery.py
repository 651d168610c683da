"""The last changes that any statement needs before BigQuery is sent it."""

from typing import TypeVar

from sqlglot import exp

from headwater.sql.dialects.shorthands import rename_tables_that_hide_columns
from headwater.sql.types import decimal_size

E = TypeVar("E", bound=exp.Expr)
_TYPES = {
    "text": "STRING",
    "label": "STRING",
    "json": "STRING",  # its own JSON type can be neither compared nor grouped
    "integer": "INT64",
    "double": "FLOAT64",
    "boolean": "BOOL",
    "date": "DATE",
    "timestamp": "DATETIME",
}


def type_of(kind: str) -> str:
    """
    >>> type_of("timestamp"), type_of("decimal(18,2)"), type_of("decimal(38,2)")
    ('DATETIME', 'NUMERIC', 'BIGNUMERIC')
    """
    if kind in _TYPES:
        return _TYPES[kind]
    precision, scale = decimal_size(kind)
    return "NUMERIC" if scale <= 9 and precision - scale <= 29 else "BIGNUMERIC"


def quoted(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("bigquery")


def adapt(statement: E) -> E:
    """Changes the statement in place.

    >>> adapt(exp.maybe_parse("select price.price from gold.items as price")).sql()
    'SELECT _hw_price.price FROM gold.items AS _hw_price'
    """
    for kind in statement.find_all(exp.DataType):
        if kind.is_type("json"):
            kind.set("this", exp.DataType.Type.TEXT)
        elif kind.is_type("decimal") and len(kind.expressions) == 2:  # a cast takes no precision there
            name = type_of(f"decimal({','.join(each.name for each in kind.expressions)})")
            kind.set("this", exp.DataType.build(name, dialect="bigquery").this)
            kind.set("expressions", None)
    for column in statement.find_all(exp.Column):
        column.set("db", None)
    for each in reversed(list(statement.find_all(exp.StructExtract))):
        each.replace(exp.Dot(this=each.this, expression=exp.to_identifier(each.expression.name, quoted=True)))
    _name_unnested_values(statement)
    rename_tables_that_hide_columns(statement)
    return statement


def _name_unnested_values(statement: exp.Expr) -> None:
    """There, `unnest` gives a value that has a name, and no table."""
    for at, parts in enumerate(list(statement.find_all(exp.Unnest))):
        if select := parts.parent_select:
            for column in [each for each in select.find_all(exp.Column) if each.table == parts.alias]:
                column.replace(exp.column(f"_hw_value_{at}"))
            parts.set("alias", exp.TableAlias(columns=[exp.to_identifier(f"_hw_value_{at}")]))
