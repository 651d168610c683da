"""What a query's SQL proves about the input rows that a row of its result depends on."""

from dataclasses import dataclass, field, replace

from headwater.sql.types import Columns
from headwater.transform.increments.proof.obstacles import Obstacle


@dataclass(frozen=True)
class Term:
    """An expression on the columns of one table."""

    sql: str
    kind: str
    column: str | None = None
    """If the term is just a column, this is its name."""


@dataclass(frozen=True)
class DayRange:
    """The term's day is from `low` to `high` days after some other day. None sets no limit."""

    term: Term
    low: int | None
    high: int | None


@dataclass(frozen=True)
class RowsBack:
    """Of the rows before a day, only the last few of each partition are read."""

    date: Term
    partition: list[Term]
    count: int


@dataclass(frozen=True)
class Read:
    """One way in which the query reads a table. A row of the result depends only on rows that meet all its bounds."""

    name: str
    """What the table is called at this place in the query, once its reads are numbered."""
    table: str
    line: int | None
    columns_used: list[str]
    values: dict[str, Term] = field(default_factory=dict)
    """For a column of the result, the term that has the same value. Two nulls are the same."""
    days: list[DayRange] = field(default_factory=list)
    """These are counted from the result's date."""
    rows_back: RowsBack | None = None
    obstacle: Obstacle | None = None
    """Where the last of the result's columns was lost on the way here."""


@dataclass(frozen=True)
class Join:
    """A row of the target matters only if it matches a row of the source that matters. Both are places in `reads`."""

    source: int
    target: int
    equal: list[tuple[Term, Term]]
    """Each has a term of the source, and then one of the target."""
    days: list[tuple[Term, DayRange]]
    """Each has a term of the source, and a range of the target's that is counted from it."""


@dataclass(frozen=True)
class Dependencies:
    reads: list[Read]
    joins: list[Join] = field(default_factory=list)
    types: Columns = field(default_factory=dict)
    """Of those columns of the result that some read has a bound for, the key first."""
    date: str | None = None
    """The column of the result that days are counted from."""
    window_orders: list[tuple[str, Term]] = field(default_factory=list)
    """The days of the reads hold only while each of these tables has no null in that term."""

    def without_days(self) -> "Dependencies":
        return replace(self, reads=[replace(each, days=[], rows_back=None) for each in self.reads], date=None)
