"""The reasons why a table's rows cannot be followed to a model's result, each with what the user can do about it."""

from dataclasses import dataclass

from sqlglot import exp

from headwater.sql.queries import line_of

_SPLIT = "Move this step into a small model of its own, after the large one."
LIMIT = f"`limit` chooses among all rows. {_SPLIT}"
WHOLE_WINDOW = "this window runs over all rows. Give it a `partition by`, or move it into a small model of its own."
WINDOW = "the result has no column that every window here is partitioned by. Select one."
GROUP = "the result has no column that these rows are grouped by. Select one."
TOTALS = f"`rollup`, `cube` and `grouping sets` add totals over all rows. {_SPLIT}"
COMPUTED = (
    "no column of the result is taken from these rows as it is, or by a simple function. "
    "Select a column that identifies them, such as the one that they are grouped by."
)
OUTER_SIDE = (
    "the columns of the result are null for every row that an outer join finds no match for. "
    "Select a column from the side that is always there."
)
NOT_JOINED = (
    "nothing ties these rows to some rows of the result. Join them with `=` on columns of one type, or by dates."
)
SUBQUERY = "every row depends on all of this subquery. Tie it to the outer row with `=`, or make it a small model."
NOT_IN = "one null in this subquery makes `not in` fail for every row. Write `not exists`."
UNSUPPORTED = "Headwater cannot follow rows through {}. Move it into a model of its own."


@dataclass(frozen=True)
class Obstacle:
    line: int | None
    reason: str


def at(node: exp.Expr, reason: str) -> Obstacle:
    return Obstacle(line_of(node), reason)
