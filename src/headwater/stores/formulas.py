"""A spreadsheet runs text that starts like a formula, so CSV for people gets an apostrophe in front of it."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

_START, _GUARDED = r"^([=+\-@\t\r])", r"'\1"


def inert(value: object) -> object:
    """
    >>> inert("=1+1"), inert(-1)
    ("'=1+1", -1)
    """
    return re.sub(_START, _GUARDED, value) if isinstance(value, str) else value


def inert_rows(rows: "pa.RecordBatch") -> "pa.RecordBatch":
    """The names of the columns are made inert too."""
    import pyarrow as pa
    import pyarrow.compute as pc

    columns = [
        pc.replace_substring_regex(each, _START, _GUARDED) if pa.types.is_string(each.type) else each
        for each in rows.columns
    ]
    return pa.record_batch(columns, names=list(map(inert, rows.schema.names)))
