"""A BigQuery transaction can only move rows. These steps around it let a table with other columns take part.

Before it, the table loses the columns that go or are retyped. In it, the other columns get their new rows. After it,
the table is replaced by the same rows with all their columns. A reader may miss a column meanwhile, and that is an
error. No reader finds a table empty, or tables of two releases.
"""

from dataclasses import dataclass
from typing import Any

from headwater.engines.bigquery.datasets import standard_name


@dataclass(frozen=True)
class Reshaping:
    """The change of columns from the table that readers have, if there is one, to its pending twin.

    Both are the client's.
    """

    live: Any
    pending: Any
    sets_partitions: bool = False
    """The model says how it is partitioned, so the table may not keep what it has."""

    @property
    def needs_new_partitions(self) -> bool:
        return self.sets_partitions and _partitions(self.live) != _partitions(self.pending)

    @property
    def kept(self) -> list[str]:
        """Returns the columns that can get their rows in the transaction. None can, if the table must be made anew."""
        if self.live is None or self.needs_new_partitions:
            return []
        shared = [name for name, kind in _fields(self.live) if (name, kind) in _fields(self.pending)]
        return shared if partitioned_by(self.live) in (None, *shared) else []

    @property
    def lost(self) -> list[str]:
        return [name for name, _ in _fields(self.live) if name not in self.kept]

    @property
    def has_same_columns(self) -> bool:
        return bool(self.kept) and _fields(self.live) == _fields(self.pending)


def partitioned_by(table: Any) -> str | None:
    return table.time_partitioning.field if table.time_partitioning else None


def _partitions(table: Any) -> tuple[str, str] | None:
    return (table.time_partitioning.field, table.time_partitioning.type_) if table.time_partitioning else None


def _fields(table: Any) -> list[tuple[str, str]]:
    return [(each.name, standard_name(each.field_type)) for each in table.schema]
