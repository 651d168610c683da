"""A partitioned dataset keeps a column in the names of its folders, such as `region=north/`."""

from pathlib import PurePosixPath
from urllib.parse import unquote

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def partition_values(path: str) -> dict[str, str | None]:
    """
    >>> partition_values("sales/region=S%C3%BCd/day=__HIVE_DEFAULT_PARTITION__/a=1.parquet")
    {'region': 'Süd', 'day': None}
    """
    pairs = (folder.partition("=") for folder in PurePosixPath(path).parent.parts if "=" in folder[1:])
    return {unquote(name): None if value == _NO_VALUE else unquote(value) for name, _, value in pairs}
