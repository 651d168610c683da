"""Spells Arrow's decimals with all their digits. Arrow itself writes a small one with an exponent, such as `0E-8`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

_MOST_PLAIN_DECIMALS = 6
"""Up to this scale, Arrow writes no exponent."""


def with_plain_decimals(rows: "pa.RecordBatch") -> "pa.RecordBatch":
    """Returns the rows with text for each column of decimals that Arrow might write with an exponent."""
    import pyarrow as pa

    def is_fine(values: pa.Array) -> bool:
        return bool(pa.types.is_decimal(values.type) and values.type.scale > _MOST_PLAIN_DECIMALS)

    return pa.record_batch(
        [decimals_as_text(each) if is_fine(each) else each for each in rows.columns], rows.schema.names
    )


def decimals_as_text(values: "pa.Array") -> "pa.Array":
    """
    >>> import pyarrow as pa
    >>> decimals_as_text(pa.array(["0", "1.5"]).cast(pa.decimal128(18, 8))).to_pylist()
    ['0.00000000', '1.50000000']
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    text = values.cast(pa.string())
    if 0 <= values.type.scale <= _MOST_PLAIN_DECIMALS:
        return text
    has_exponent = pc.match_substring(text, "E").fill_null(False)
    in_full = [f"{each:f}" for each in values.filter(has_exponent).to_pylist()]
    return pc.replace_with_mask(text, has_exponent, pa.array(in_full, pa.string()))
