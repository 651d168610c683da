"""Rows as a pandas DataFrame."""

from typing import TYPE_CHECKING

import pyarrow as pa

if TYPE_CHECKING:
    import pandas as pd


def as_frame(rows: pa.Table) -> "pd.DataFrame":
    """With one null, pandas' own choice would turn integers into doubles, which lose the last digits of an id."""
    import pandas as pd

    nullable = {pa.int64(): pd.Int64Dtype(), pa.int32(): pd.Int32Dtype(), pa.bool_(): pd.BooleanDtype()}
    return rows.to_pandas(types_mapper=nullable.get, date_as_object=False)
