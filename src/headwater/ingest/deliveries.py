"""The ledger's record of deliveries, and of what became of each."""

from dataclasses import asdict, dataclass, fields
from datetime import datetime, timedelta
from functools import cached_property
from itertools import dropwhile

from headwater.warehouse import ledger
from headwater.warehouse.engine import Transaction, insert_row, quote_all
from headwater.warehouse.ledger import Release

_ALL_DAYS = 36500
TOO_LARGE = "too-large:"
"""Starts the checksum of a file that was refused unread."""
MOVED = "moved"
"""The checksum of a path whose file went elsewhere, and took its rows along."""


@dataclass(frozen=True)
class Delivery:
    """One file, or one table of a fetch. Numbers rise in the order that deliveries apply."""

    delivery: int
    table_name: str
    path: str
    checksum: str
    saved_at: datetime
    received_at: datetime
    source_cursor: str | None = None


@dataclass(frozen=True)
class Load:
    delivery: int
    valid_count: int = 0
    invalid_count: int = 0
    error: str | None = None
    """Why the delivery was refused whole."""
    is_doubted: bool = False
    """It could be read, and is refused only until someone accepts it."""


@dataclass(frozen=True)
class History:
    received: list[Delivery]
    loads: dict[int, Load]
    """As of the newest committed release."""
    withdrawn: frozenset[int]
    """By a rollback. They stay in the stage, and are no part of bronze."""

    @cached_property
    def deliveries(self) -> list[Delivery]:
        return [each for each in self.received if each.delivery not in self.withdrawn]

    @property
    def through(self) -> int:
        return self.received[-1].delivery if self.received else 0

    @cached_property
    def current(self) -> dict[tuple[str, str], Delivery]:
        """The newest for each table and path."""
        return {(each.table_name, each.path): each for each in self.deliveries}

    def since(self, moment: datetime, days: int | None) -> list[Delivery]:
        """Those of the days before that moment, with all that came after them. None is all days."""
        start = moment - timedelta(days=min(days or _ALL_DAYS, _ALL_DAYS))
        return list(dropwhile(lambda each: each.received_at < start, self.deliveries))

    def load_of(self, delivery: Delivery) -> Load:
        return self.loads.get(delivery.delivery) or Load(delivery.delivery)

    def doubted(self) -> list[Delivery]:
        """Those that wait to be accepted."""
        return [each for each in self.current.values() if self.load_of(each).is_doubted]

    def cursor(self, table: str) -> str | None:
        """A refused delivery does not move it, so that its rows are asked for again."""
        own = (each for each in reversed(self.deliveries) if each.table_name == table and each.source_cursor)
        return next((each.source_cursor for each in own if not self.load_of(each).error), None)

    def last_good(self) -> Delivery | None:
        return next((each for each in reversed(self.deliveries) if self.load_of(each).valid_count), None)


def history(db: Transaction, unit: str, release: Release | None = None) -> History:
    """With the withdrawals of that release, or else of the newest."""
    columns = quote_all(each.name for each in fields(Delivery))
    rows = db.rows(f"select {columns} from ledger.deliveries where unit = ? order by delivery", unit)
    last = ledger.newest(db, unit)
    withdrawn = extent(db, own)[1] if (own := release or last) else frozenset()
    return History([Delivery(*row) for row in rows], loads(db, unit, 1, last.release if last else 0), withdrawn)


def extent(db: Transaction, release: Release) -> tuple[int, frozenset[int]]:
    """A release is made of the deliveries through this number, but for these."""
    fetched = ledger.results(db, release)["fetch"]
    return fetched["through"], frozenset(fetched.get("withdrawn", ()))


def record(db: Transaction, unit: str, delivery: Delivery) -> None:
    insert_row(db, "ledger.deliveries", unit=unit, **asdict(delivery))


def loads(db: Transaction, unit: str, first_release: int, last_release: int) -> dict[int, Load]:
    """By delivery, as the newest of these releases that read it found it."""
    rows = db.rows(
        "select delivery, valid_count, invalid_count, error, is_doubted from ledger.loads "
        "where unit = ? and release between ? and ? order by release, delivery",
        unit,
        first_release,
        last_release,
    )
    return {row[0]: Load(*row) for row in rows}


def record_loads(db: Transaction, release: Release, found: list[Load]) -> None:
    db.execute("delete from ledger.loads where unit = ? and release = ?", release.unit, release.release)
    for load in found:
        insert_row(db, "ledger.loads", unit=release.unit, release=release.release, **asdict(load))
