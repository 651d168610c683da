"""Gives the columns of a typed file, such as Parquet, their declared types. No value is changed on the way.

A column whose values all fit is cast by Arrow. Any other is spelled out in full, so that the rules for text can reject
just the rows that do not fit, and say why.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from headwater.engines.interface import arrow_type
from headwater.errors import DataError
from headwater.ingest.formats.grid import Batch, Grid, Wanted, no_rows
from headwater.ingest.values import dates
from headwater.ingest.values.numbers import LIKE_THOUSANDS
from headwater.ingest.values.records import as_text, whole_digits
from headwater.ingest.values.text_bytes import has_byte, has_only_bytes
from headwater.json_values import to_json
from headwater.project.declarations.bronze_tables import SourceTable
from headwater.project.declarations.columns import Column
from headwater.stores.decimals import decimals_as_text

FieldPath = tuple[str, ...]
"""The name of a column, and then those of the struct fields that lead to a value."""
ReadColumns = Callable[[list[str]], Iterator[pa.RecordBatch]]

_NO_TEXT = "holds bytes that are not text (set its hex: true to load them as hexadecimal digits)"
_POWERS = {"s": 0, "ms": -3, "us": -6, "ns": -9}
_CAST_FROM: dict[str, tuple[Callable[[pa.DataType], bool], ...]] = {
    "integer": (pa.types.is_integer,),
    "double": (pa.types.is_float64, pa.types.is_integer),
    "decimal": (pa.types.is_decimal, pa.types.is_integer),
    "date": (pa.types.is_date32,),
    "timestamp": (pa.types.is_timestamp, pa.types.is_date32),
    "boolean": (pa.types.is_boolean,),
    "text": (),
    "json": (),
}


def typed_grid(table: SourceTable, schema: pa.Schema, read_columns: ReadColumns) -> Grid:
    """The field `name` of the struct `buyer` is headed `buyer.name`, as in JSON."""
    paths, types = zip(*(each for field in schema for each in _paths(field)), strict=True) if schema.names else ((), ())
    header = [".".join(path) for path in paths]

    def read(wanted: Wanted) -> Iterator[Batch]:
        first_line = 1
        for rows in read_columns(list(dict.fromkeys(paths[at][0] for at in wanted))):
            lines = pa.arange(first_line, first_line + len(rows))
            batch = Batch({}, lines, no_rows(len(rows)))
            for at, name in wanted.items():
                try:
                    batch.columns[at], is_no_text = _cells(_values_at(rows, paths[at]), table.columns[name])
                except (pa.ArrowException, ValueError, KeyError, OverflowError) as error:
                    raise DataError(f"its column '{'.'.join(paths[at])}' cannot be read: {error}") from None
                if is_no_text is not None:
                    batch.flaws[at] = dict.fromkeys(lines.filter(is_no_text).to_pylist(), f"{name} {_NO_TEXT}")
            yield batch
            first_line += len(rows)

    return Grid(header, read, is_typed=True, types=dict(zip(header, types, strict=True)))


def formatted(values: pa.Array) -> pa.Array:
    """Returns each value as text, with all its digits.

    >>> formatted(pa.array([4001234567891.0, 0.25, None])).to_pylist()
    ['4001234567891', '0.25', None]
    >>> formatted(pa.array([["red", "sale"], []])).to_pylist()
    ['["red", "sale"]', '[]']
    """
    kind = values.type
    if pa.types.is_floating(kind):
        return _floats_as_text(values)
    if pa.types.is_decimal(kind):
        return decimals_as_text(values)
    if pa.types.is_interval(kind):  # in the form of ISO 8601, as PostgreSQL's are
        return _formatted_by_python(
            values, lambda each: f"P{each.months}M{each.days}DT{Decimal(each.nanoseconds).scaleb(-9):f}S"
        )
    if pa.types.is_nested(kind) or pa.types.is_fixed_size_binary(kind) or isinstance(kind, pa.UuidType):
        return _formatted_by_python(values)
    if pa.types.is_duration(kind):
        return _formatted_by_python(
            values.cast(pa.int64()), lambda count: f"PT{Decimal(count).scaleb(_POWERS[kind.unit]):f}S"
        )
    return _times_as_text(values) if pa.types.is_temporal(kind) else values.cast(pa.string())


def formatted_for(values: pa.Array, column: Column) -> pa.Array:
    """Returns each value as a text that this column reads as that value."""
    kind = values.type
    if column.type == "timestamp" and pa.types.is_timestamp(kind) and kind.tz:
        return pc.binary_join_element_wise(formatted(values.view(pa.timestamp(kind.unit))), "Z", "")
    if column.is_number and pa.types.is_duration(kind):
        return values.cast(pa.string())  # in the file's own unit
    if column.type == "json" and not _is_text(kind):
        return _formatted_by_python(values, to_json)
    if column.is_number and (pa.types.is_floating(kind) or pa.types.is_decimal(kind)):
        return pc.replace_substring_regex(formatted(values), f"^({LIKE_THOUSANDS.pattern})$", r"\10")
    return formatted(values)


def _paths(field: pa.Field, above: FieldPath = ()) -> Iterator[tuple[FieldPath, pa.DataType]]:
    yield (path := (*above, field.name)), field.type
    for inner in field.type if pa.types.is_struct(field.type) else ():
        yield from _paths(inner, path)


def _values_at(rows: pa.RecordBatch, path: FieldPath) -> pa.Array:
    values = rows[path[0]]
    for name in path[1:]:
        values = pc.struct_field(values, [values.type.get_field_index(name)])
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    is_wrapped = isinstance(values, pa.ExtensionArray) and not isinstance(values.type, pa.UuidType)
    return values.storage if is_wrapped else values


def _cells(values: pa.Array, column: Column) -> tuple[pa.Array, pa.Array | None]:
    """Returns the values in the column's type or as text, and which of them are bytes that are not text."""
    if column.decimals is None and any(is_so(values.type) for is_so in _CAST_FROM[column.kind]):
        with suppress(pa.ArrowInvalid):
            return _cast_exactly(values, column), None
    if _is_bytes(values.type):
        return (_formatted_by_python(values), None) if column.hex else _decoded(values)
    text = formatted_for(values, column)
    if not has_only_bytes(text, b"\0", b"\x7f"):
        text.validate(full=True)  # a Parquet file's text is not checked to be UTF-8 when it is read
    return text, None


def _cast_exactly(values: pa.Array, column: Column) -> pa.Array:
    """Raises ArrowInvalid unless every value fits."""
    is_zoned = pa.types.is_timestamp(values.type) and values.type.tz
    if pa.types.is_integer(values.type) and column.kind == "decimal":
        values = values.cast(pa.decimal128(38, 0))  # or Arrow would go by the largest that an integer could be
    cast = values.cast(pa.timestamp("us", "UTC") if is_zoned else arrow_type(column.type))
    if column.type == "double" and pc.is_finite(cast).false_count:
        cast = pc.if_else(pc.is_nan(cast), None, cast)
        if pc.any(pc.is_inf(cast)).as_py():
            raise pa.ArrowInvalid("a value is infinite")
    if column.type in ("date", "timestamp") and dates.within_calendar(cast).null_count > cast.null_count:
        raise pa.ArrowInvalid("a year is not from 1 to 9999")
    return cast


def _is_bytes(kind: pa.DataType) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind))


def _is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def _decoded(values: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Impala and older versions of Hive store text as plain bytes."""
    content = values.to_pylist()
    texts = [each if each is None else each.decode(errors="replace") for each in content]
    is_no_text = [
        bool(text) and (b"\0" in each or str(text).encode() != each) for each, text in zip(content, texts, strict=True)
    ]
    return pa.array(texts, pa.string()), pa.array(is_no_text, pa.bool_())


def _floats_as_text(values: pa.Array) -> pa.Array:
    """pandas stores whole numbers as doubles once one is missing. Arrow would write the long ones with an exponent."""
    doubles = values.cast(pa.float64())
    own = values if pa.types.is_float32(values.type) else doubles  # as a double, its 0.1 would gain digits
    text = pc.if_else(pc.is_nan(doubles), None, own.cast(pa.string()))
    is_long = pc.and_(pc.greater(pc.abs(doubles), 1e6), pc.less(pc.abs(doubles), 1e38)).fill_null(False)
    is_long = pc.and_(is_long, pc.equal(doubles, pc.trunc(doubles)).fill_null(False))
    return pc.replace_with_mask(text, is_long, _formatted_by_python(doubles.filter(is_long), whole_digits))


def _times_as_text(values: pa.Array) -> pa.Array:
    """Arrow gives a remark in place of a value that it cannot spell."""
    text = values.cast(pa.string())
    if not has_byte(text, b"<"):
        return text
    text = (
        pc.replace_substring_regex(text, "^<value out of range: 86400(000){0,3}>$", "24:00:00")
        if pa.types.is_time(values.type)
        else text
    )
    return pc.replace_substring_regex(text, r"^<value out of range: (.*)>$", rf"\1 as {values.type}")


def _formatted_by_python(values: pa.Array, format_value: Callable[[Any], str | None] = as_text) -> pa.Array:
    texts = [None if each is None else format_value(each) for each in values.to_pylist(maps_as_pydicts="strict")]
    return pa.array(texts, pa.string())
