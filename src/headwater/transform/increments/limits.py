"""When a build in part is not worth its overhead. None of these numbers can change a result."""

SMALL_ROWS = 20_000
"""A query on fewer input rows takes less time than finding out what has changed."""
SMALL_ROWS_FOR_CLUSTERS = 100_000
"""On a distributed engine, where the least statement takes a part of a second, the same holds up to this many."""
SMALL_ROWS_FOR_JOBS = 1_000_000
"""And up to this many where each question is a job, with a least bill for each table that it names."""
LARGEST_SHARE = 0.25
"""Beyond this share of a table, picking the rows out takes about as long as reading them all."""
MOST_VALUES = 500_000
"""The values that a change reaches are sorted into parts in memory."""


class BuildInFull(Exception):
    """Its text completes the sentence "It is built in full, since …"."""


def most_of(rows: int) -> int:
    """Returns how many of a table's rows can still count as a part of it."""
    return max(SMALL_ROWS, int(LARGEST_SHARE * rows))
