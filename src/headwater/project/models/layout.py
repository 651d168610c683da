"""`bigquery` in a mart's header: how its table is partitioned and clustered there."""

from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import Field

from headwater.errors import suggest
from headwater.project.spec import Location, Spec
from headwater.sql.types import Columns

_TIMES = ("date", "timestamp")
_MOST_CLUSTERED = 4


def date_of(columns: Columns, key: Sequence[str]) -> str | None:
    """Returns the first date or timestamp of a table's key, or else its first date, or else its first timestamp.

    Where a model has made a date of a timestamp, it is the date that its readers go by.
    """
    dates_first = sorted(columns, key=lambda name: columns[name] != "date")
    return next((name for name in (*key, *dates_first) if columns[name] in _TIMES), None) if key else None


class Layout(Spec):
    """How BigQuery partitions and clusters a table."""

    partition_by: str | None = None
    """The date column to partition by."""
    partition_size: Literal["day", "month", "year"] = "month"
    """The span of one partition. A job may write 4,000 of them, which is 11 years of days."""
    cluster_by: list[str] | None = Field(None, max_length=_MOST_CLUSTERED)
    """The columns to cluster by."""

    @property
    def sets_partitions(self) -> bool:
        return bool(self.model_fields_set & {"partition_by", "partition_size"})

    def partitioned_by(self, columns: Columns, key: Sequence[str]) -> str | None:
        return self.partition_by or next((name for name in key if columns[name] in _TIMES), None)

    def clustered_by(self, columns: Columns, key: Sequence[str]) -> list[str]:
        if self.cluster_by is not None:
            return self.cluster_by
        date = self.partitioned_by(columns, key)
        return [name for name in key if name != date and columns[name] != "double"][:_MOST_CLUSTERED]

    def misfits(self, columns: Columns, key: Sequence[str]) -> Iterator[tuple[Location, str]]:
        for setting, names in (("partition_by", [self.partition_by]), ("cluster_by", self.cluster_by or [])):
            for name in filter(None, names):
                if name not in columns:
                    yield (setting,), f"unknown column '{name}'.{suggest(name, columns)}"
                elif columns[name] == "double" or (setting == "partition_by" and columns[name] not in _TIMES):
                    yield (setting,), f"{name} is {columns[name]}, which BigQuery cannot use for `{setting}`."
        if self.sets_partitions and not self.partitioned_by(columns, key):
            yield (), "the key has no date or timestamp, so give `partition_by`."
