"""Proposes a column's type from all its values. The rules that will load them decide whether they fit it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from headwater import clock
from headwater.errors import AmbiguityError, DataError
from headwater.ingest.values import dates, numbers
from headwater.ingest.values.cells import NO_VALUE
from headwater.ingest.values.rules import Conventions, convert
from headwater.project.declarations.bronze_tables import DateOrder, SourceTable
from headwater.project.declarations.columns import Column
from headwater.scaffolding.new_files import NewColumn

_NUMBER = r"^[-+(\x{2212}]?\p{Sc}? ?-?[.,]?\d[\d.,'\pZ]*([eE][-+]?\d+)?\pZ?\p{Sc}?[-)]?$"
_CODE = r"^([-+]?0\d|\+\d[\d -]{3,}$|\d+[eE]\d+$)"
_DAY = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d\b"
    r"|\d\d?[-. ]+\pL{3,9}[-. ]+\d\d|\pL{3,9}\.? \d\d?,? \d{4})"
)
_DAY_OR_MONTH_FIRST = r"^\d\d?[-/.]\d\d?[-/.]"
_ORDERS: Sequence[DateOrder] = ("day_first", "month_first")
_AMBIGUOUS = {
    "date_order": "Its dates can be read in two ways. Set the table's date_order to day_first or month_first.",
    "decimal_mark": "Its numbers can be read in two ways. Set the table's decimal_mark to point or comma.",
}


@dataclass(frozen=True)
class Proposal:
    column: NewColumn
    table_settings: dict[str, str] = field(default_factory=dict)
    """What these values prove of how the table is written, which a later file might leave open."""


def from_texts(values: pa.Array, *, is_point_usual: bool) -> Proposal:
    """`values` are the column's distinct texts."""
    values = values.filter(pc.invert(pc.is_in(pc.utf8_lower(values), pa.array(NO_VALUE))))
    if not len(values):
        return _text("It has no values in this file.")
    if _share(values, "(?i)^(true|false|yes|no)$") == 1 and values.to_pylist() != ["NO"]:  # which may be Norway
        return Proposal(NewColumn("boolean"))
    if _share(values, r"^[\[{]") == 1 and _fits(values, "json"):
        return Proposal(NewColumn("json"))
    for pattern, what, propose in ((_DAY, "dates", _of_times), (_NUMBER, "numbers", _of_numbers)):
        if (share := _share(values, pattern)) == 1:
            return propose(values, is_point_usual) or _text(f"It looks like {what}, but not all can be read as such.")
        if share > 0.5 and not _share(values, _CODE):
            return _text(f"Most values are {what}. If you give it that type, the other rows go to the quarantine.")
    return _text()


def _text(comment: str = "") -> Proposal:
    return Proposal(NewColumn("text", comment=comment))


def _share(values: pa.Array, pattern: str) -> float:
    return float(pc.match_substring_regex(values, pattern).true_count / len(values))


def _fits(values: pa.Array, kind: str, marks: numbers.Marks = ("point",), order: DateOrder = "year_first") -> bool:
    table = SourceTable(apply="replace", columns={"value": Column(type=kind)})
    found = convert(table, "value", values, Conventions(marks, order, clock.now(), is_typed=False))
    return not any(rows.true_count for rows, _ in found.breaches)


def _of_times(values: pa.Array, is_point_usual: bool) -> Proposal | None:
    kind = "timestamp" if _share(values, r"\d:\d\d") else "date"
    try:
        order = dates.settle_order([values], None)
    except AmbiguityError:
        return Proposal(NewColumn(kind, comment=_AMBIGUOUS["date_order"]))
    except DataError:
        return None
    # A day such as 01/01/2024 reads the same in both orders, and proves neither.
    is_proven = _share(values, _DAY_OR_MONTH_FIRST) and not all(_fits(values, kind, order=each) for each in _ORDERS)
    settings: dict[str, str] = {"date_order": order} if is_proven else {}
    has_short_years = _share(values, r"^\d\d?\D+\w+\D+\d\d\b")
    comment = (
        "Its years have two digits, so 65 may be read as 2065. If that is wrong, load it as text."
        if has_short_years
        else ""
    )
    return Proposal(NewColumn(kind, comment=comment), settings) if _fits(values, kind, order=order) else None


def _of_numbers(values: pa.Array, is_point_usual: bool) -> Proposal | None:
    if _share(values, _CODE) or _share(values, r"^\d+( \d+)+$") == 1:
        return _text("As numbers, these would lose their leading zeros or their spelling.")
    if _share(values, r"^-?\d+$") == 1:
        return (
            Proposal(NewColumn("integer")) if _fits(values, "integer") else _text("These are too long for an integer.")
        )
    try:
        marks = numbers.settle_marks(lambda: [("value", values)], None, is_point_usual=is_point_usual)
    except AmbiguityError:
        return Proposal(NewColumn("double", comment=_AMBIGUOUS["decimal_mark"]))
    if _share(values, r"^\d+\.\d+$") == 1 and len(pc.unique(numbers.doubles(values))) < len(values):
        return _text("Some differ only in their last zeros, as versions do. If they are numbers, write double.")
    settings: dict[str, str] = (
        {"decimal_mark": marks[0]} if len(marks) == 1 and (marks[0] == "comma" or not is_point_usual) else {}
    )
    is_money = _share(values, r"\p{Sc}") or _share(values, r"[.,]\d\d[-)]?$") == 1
    if is_money and _fits(values, "decimal(18,2)", marks):
        return Proposal(
            NewColumn("decimal(18,2)", comment="It is taken for money. A value with more decimals is rejected."),
            settings,
        )
    comment = "A double is not exact. For money, write a type like decimal(18,2)."
    return Proposal(NewColumn("double", comment=comment), settings) if _fits(values, "double", marks) else None


def from_arrow(kind: pa.DataType) -> NewColumn:
    """A typed file, such as Parquet, says its types itself."""
    if pa.types.is_dictionary(kind):
        return from_arrow(kind.value_type)
    if pa.types.is_decimal(kind):
        return decimal_column(kind.precision, kind.scale)
    if pa.types.is_uint64(kind):
        return NewColumn("decimal(20,0)")
    tests = {
        "integer": pa.types.is_integer,
        "double": pa.types.is_floating,
        "boolean": pa.types.is_boolean,
        "date": pa.types.is_date,
        "timestamp": pa.types.is_timestamp,
        "json": pa.types.is_nested,
    }
    return NewColumn(next((name for name, is_so in tests.items() if is_so(kind)), "text"))


def decimal_column(precision: int | None, scale: int | None) -> NewColumn:
    if precision is None or precision > 38 or not 0 <= (scale or 0) < 38:
        return NewColumn("decimal(38,9)", comment="The source allows more digits. A value that has them is rejected.")
    return NewColumn(f"decimal({max(precision, (scale or 0) + 1)},{scale or 0})")
