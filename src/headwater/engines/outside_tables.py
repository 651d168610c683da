"""Tables and views that another program keeps in the warehouse, such as Fivetran, Datastream, dbt or Dataform."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple

from sqlglot import exp

from headwater.sql.query import Relation

ANY_DECIMAL = "decimal(38,9)"
"""Stands for a decimal that has no stated size, or more digits than Headwater's. Its values may not fit this type."""
_KINDS = {
    r"u?(tiny|small)?int(eger)?|bigint|int64": "integer",
    r"double( precision)?|float64": "double",
    r"bool(ean)?": "boolean",
    r"date": "date",
    r"(small)?datetime2?|timestamp(_[mn]?s|\(\d+\))?( with(out)? time zone)?": "timestamp",
    r"jsonb?|(struct|map|row|array)\(.*|.*\[\d*\]": "json",
}
"""By the engine's name for a type. Any other is read as text."""


class OutsideColumn(NamedTuple):
    kind: str
    stored: str
    """SQL for the column as it is. Only a condition on this lets an engine skip partitions."""
    value: str
    """SQL for its value in the type `kind`."""
    has_zone: bool = False

    def fits(self, kind: str) -> bool:
        """Returns whether each of its values is sure to stay the same in that type."""
        return kind == self.kind != ANY_DECIMAL or (self.kind, kind) == ("json", "text")

    def since(self, least: int | date) -> str:
        """Returns a condition for the rows whose value is at least this one."""
        if isinstance(least, int):
            return f"{self.stored} >= {least}"
        if self.kind == "date":
            bound = f"cast('{least:%Y-%m-%d}' as date)"
        else:
            moment = f"{least:%Y-%m-%d %H:%M:%S}" if isinstance(least, datetime) else f"{least} 00:00:00"
            bound = f"cast('{moment}+00:00' as timestamptz)" if self.has_zone else f"cast('{moment}' as timestamp)"
        return f"{self.stored} >= {bound}"


@dataclass(frozen=True)
class OutsideTable:
    parts: tuple[str, ...]
    """The parts of the table's full name, such as its schema and its own name."""
    columns: Mapping[str, OutsideColumn]
    stamp: str | None = None
    """The stamp changes whenever the rows do. Most engines have none, since they would have to read the rows."""

    def find(self, *names: str) -> OutsideColumn | None:
        """Returns the first of these columns that it has, in any case."""
        in_any_case = {name.lower(): each for name, each in self.columns.items()}
        return next(filter(None, (self.columns.get(name) or in_any_case.get(name.lower()) for name in names)), None)

    def rows(self, columns: Mapping[str, OutsideColumn], condition: str = "1 = 1") -> Relation:
        """Returns these columns under these names. Its SELECT is DuckDB's, which a `Query` translates."""
        listed = ", ".join(f"{each.value} as {quoted(name)}" for name, each in columns.items())
        select = f"select {listed} from {'.'.join(map(quoted, self.parts))} as _hw_outside where {condition}"
        return Relation({name: each.kind for name, each in columns.items()}, select, is_outside=True)


def quoted(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql()


def column_of(stored: str, own_type: str, precision: int | None = None, scale: int | None = None) -> OutsideColumn:
    """Takes the SQL for a column, and its type as INFORMATION_SCHEMA has it.

    >>> column_of("at", "timestamp with time zone")
    OutsideColumn(kind='timestamp', stored='at', value='cast(at as timestamp)', has_zone=True)
    >>> column_of("id", "uuid").value, column_of("price", "numeric", 10, 2).kind
    ('cast(id as text)', 'decimal(10,2)')
    """
    own_type = own_type.lower()
    if re.fullmatch(r"(decimal|(big)?numeric|money)(\(.*\))?", own_type) and precision:
        is_sized = 0 <= (scale or 0) <= precision <= 38
        return OutsideColumn(f"decimal({precision},{scale or 0})" if is_sized else ANY_DECIMAL, stored, stored)
    if own_type in ("numeric", "bignumeric"):
        return OutsideColumn(ANY_DECIMAL, stored, stored)
    if own_type in ("ubigint", "hugeint", "uhugeint"):
        return OutsideColumn("decimal(38,0)", stored, stored)
    if own_type in ("real", "float"):  # as a double, its 19.99 would gain digits
        return OutsideColumn("double", stored, f"cast(cast({stored} as text) as double)")
    kind = next((kind for names, kind in _KINDS.items() if re.fullmatch(names, own_type)), "text")
    value = f"cast({stored} as {'bigint' if kind == 'integer' else kind})"
    return OutsideColumn(kind, stored, value, own_type.endswith("with time zone"))
