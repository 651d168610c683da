"""A row's *position* among the versions of its key is a text, so that one comparison serves every kind of order.

Positions are stored, so the way in which they are written must not change.
"""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_END = "\x01"
"""Ends each part of a position. It sorts before every character that a text may hold."""
JUST_AFTER = "!"
"""With this at its end, a position comes after itself, and before any other that does."""
UNKNOWN_DELETION = ""
"""Stands for the position of a deletion whose order cannot be read."""
_SIGN = np.uint64(1 << 63)
_POSTGRES_LSN = re.compile(r"([0-9A-F]{1,8})/([0-9A-F]{1,8})", re.IGNORECASE)


def of_columns(columns: Sequence[pa.Array], is_deleted: pa.Array) -> pa.Array:
    """Returns the positions for `newest_by`. A null is older than any value, and a deletion wins a tie.

    >>> low, high, deleted = of_columns([pa.array([-2, 10, 10])], pa.array([False, False, True])).to_pylist()
    >>> low < high < deleted
    True
    """
    parts = [_sortable(each).fill_null("") for each in columns]
    return pc.binary_join_element_wise(*parts, pc.if_else(is_deleted, "1", "0"), _END)


def of_event(parts: Iterable[object], table: str) -> str:
    """Returns the position of a change event, from the counters and the names of logs that say where it happened.

    It ends with the database's table, since a truncation removes only the rows of its own.

    >>> of_event([5, "9/FF"], "t") < of_event([5, "10/0"], "t") < of_event([10, "0/0"], "t")
    True
    >>> of_event(["bin.999999", 70], "t") < of_event(["bin.1000000", 4], "t")
    True
    """
    texts = ("" if each is None else str(each) for each in map(_lsn_as_number, parts))
    return _END.join(f"{len(each):03}{each}" for each in texts) + ending_of(table)


def ending_of(table: str) -> str:
    return _END + table


def table_of(position: str) -> str:
    return position.rpartition(_END)[2]


def tables_of(events: pa.Array) -> pa.Array:
    return pc.list_element(pc.split_pattern(events, _END, max_splits=1, reverse=True), 1)


def _lsn_as_number(part: object) -> object:
    found = _POSTGRES_LSN.fullmatch(part) if isinstance(part, str) else None
    return int(found[1], 16) << 32 | int(found[2], 16) if found else part


def _sortable(values: pa.Array) -> pa.Array:
    if pa.types.is_string(values.type):
        return values
    if pa.types.is_decimal(values.type):
        raised = pc.add(
            values.cast(pa.decimal256(39, values.type.scale)), pa.scalar(Decimal(10**38), pa.decimal256(39))
        )
        return pc.utf8_lpad(raised.cast(pa.string()), 80, "0")
    if pa.types.is_floating(values.type):
        bits = (values.fill_null(0).to_numpy() + 0.0).view(np.uint64)  # adding 0.0 turns -0.0 into 0.0
        unsigned = np.where(bits & _SIGN, ~bits, bits | _SIGN)
    else:
        whole = values.cast(pa.int32()) if pa.types.is_date32(values.type) else values
        unsigned = whole.cast(pa.int64()).fill_null(0).to_numpy().view(np.uint64) ^ _SIGN
    numbers = pa.array(unsigned, mask=values.is_null().to_numpy(zero_copy_only=False))
    return pc.utf8_lpad(numbers.cast(pa.string()), 20, "0")
