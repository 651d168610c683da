"""How far a sql or http table has been fetched."""

import json
import logging
import math
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from headwater.ingest.fetchers.fetch import Fetch
from headwater.ingest.values import headers
from headwater.ingest.values.records import as_text
from headwater.project.declarations.columns import PER_SECOND
from headwater.project.spec import digest

Position = int | date | datetime
_LONGEST_CLOCK_CHANGE = timedelta(hours=2)
_FIRST_HOLD = timedelta(days=1)
"""How far back the second fetch starts, if a transaction of unknown age was writing during the first."""

log = logging.getLogger(__name__)


class OpenTransactions(NamedTuple):
    """The open transactions of the source's database, as far as the login can see them."""

    oldest_start: datetime | None
    writers: dict[str, datetime | None]
    """By its id, the start of each that is writing to a table that the fetch reads, if that is known."""


class _Waiting(NamedTuple):
    """A position that the cursor moves to once all these transactions have ended."""

    position: str
    writers: list[str]


class Progress:
    """Says where to start, and watches the rows go by to learn where the next fetch should."""

    def __init__(self, fetch: Fetch, name: str) -> None:
        source, table = fetch.source, fetch.source.tables[name]
        assert table.cursor is not None
        self.cursor = table.cursor
        self._table = table
        self._counted_in = table.columns[table.cursor.column].epoch
        self._sent_in = table.cursor.epoch or self._counted_in
        self._kind = table.columns[table.cursor.column].type
        self._backfill = fetch.interval
        self._zone = ZoneInfo(source.timezone)
        # A position means nothing to another query, and stored rows lack a column that was added since.
        self._of = digest(fetch.origin_of(name), table.cursor.column, self._kind, sorted(table.columns))
        with fetch.reader.log() as delivered:
            stored = json.loads(delivered.cursor(name) or "{}")
        stored = stored if stored.get("of") == self._of and not fetch.is_full_refresh else {}
        self._position = self._last_position = self._parse(stored.get("position"))
        self._waiting: _Waiting | None = _Waiting(*stored["waiting"]) if "waiting" in stored else None
        self._open = OpenTransactions(None, {})

    @property
    def start(self) -> Position | None:
        """Rows at this position are fetched too, since more of them may have come."""
        if self._backfill:
            return self._backfill[0].date() if self._kind == "date" else self._as_sent(self._backfill[0])
        overlap, position = self.cursor.overlap_for(self._kind), self._position
        if isinstance(position, datetime) and isinstance(overlap, timedelta):
            return self._as_sent(position - overlap - self._clock_change(position, overlap))
        if isinstance(position, date) and isinstance(overlap, timedelta):
            return position - overlap
        if isinstance(position, int) and isinstance(overlap, int):
            return max(position - overlap, min(position, 0))  # a web service may refuse a negative id
        return None

    @property
    def end(self) -> Position | None:
        """Returns the end of a backfill's range. Rows at this position are left out."""
        if self._backfill and self._kind == "date":
            return (self._backfill[1] - timedelta.resolution).date() + timedelta(days=1)
        return self._as_sent(self._backfill[1]) if self._backfill else None

    def _as_sent(self, moment: datetime) -> Position:
        return math.floor(self._rank(moment) * PER_SECOND[self._sent_in]) if self._sent_in else moment

    def _clock_change(self, position: datetime, overlap: timedelta) -> timedelta:
        """Around a change of summer time, a later row can have an earlier local time, and the overlap is shorter."""
        if position.tzinfo:
            return timedelta(0)
        before = self._zone.utcoffset(position - overlap - _LONGEST_CLOCK_CHANGE)
        after = self._zone.utcoffset(position.replace(fold=1))
        return abs((after or timedelta(0)) - (before or timedelta(0)))

    def write_like(self, value: object) -> None:
        """A column without offsets must be asked for a backfill's range without them too."""
        if self._backfill and isinstance(sample := self._parse(as_text(value)), datetime) and not sample.tzinfo:
            self._backfill = self._backfill[0].replace(tzinfo=None), self._backfill[1].replace(tzinfo=None)

    def see(self, values: Iterable[object]) -> None:
        """One row dated 2099 must not hide every row until then, so a time in the future is passed over."""
        texts = set(filter(None, map(as_text, self._highest_of(values))))
        seen = [self._position, *map(self._parse, texts)]
        if texts and all(each is None for each in seen):
            hint = "If they count from 1970, set the column's epoch."
            log.warning("The cursor cannot move, since values like '%s' are not in ISO form. %s", min(texts)[:40], hint)
        past = (each for each in seen if each is not None and self._is_past(each))
        self._position = max(past, key=self._rank, default=None)

    def _is_past(self, position: Position | None) -> bool:
        return position is not None and (isinstance(position, int) or self._rank(position) <= time.time())

    def stay_behind(self, open_transactions: OpenTransactions) -> None:
        """Takes those that were open just before the rows were read. Their rows may yet come, with lower values."""
        self._open = open_transactions

    def column_in(self, names: Sequence[str]) -> str | None:
        return headers.spelling_of(self._table, self.cursor.column, names)

    def saved(self) -> str | None:
        """A backfill leaves the cursor where it is."""
        if self._position is None or self._backfill:
            return None
        position = self._before(self._position, self._open.oldest_start)
        # Only a time with an offset can safely be compared with the start of a transaction.
        is_exact = isinstance(position, datetime) and position.tzinfo is not None
        writers = sorted(name for name, start in self._open.writers.items() if not (start and is_exact))
        if not writers:
            return json.dumps({"position": str(position), "of": self._of})
        safe, waiting = self._last_position, self._waiting
        if waiting and set(writers).isdisjoint(waiting.writers):
            safe, waiting = self._parse(waiting.position), None
        if safe is None and not isinstance(position, int):
            safe = position - _FIRST_HOLD
        waiting = waiting or _Waiting(str(position), writers)
        return json.dumps({"position": None if safe is None else str(safe), "of": self._of, "waiting": waiting})

    def _before(self, position: Position, moment: datetime | None) -> Position:
        if isinstance(position, int) or moment is None or moment.timestamp() >= self._rank(position):
            return position
        local = moment.astimezone(self._zone)
        if not isinstance(position, datetime):
            return local.date()
        return moment.astimezone(UTC) if position.tzinfo else local.replace(tzinfo=None)

    def _highest_of(self, values: Iterable[object]) -> list[object]:
        """Most batches have values of one type that are all past, and then only the highest needs a look."""
        given: list[Any] = [each for each in values if each is not None]
        if len(kinds := set(map(type, given))) == 1 and kinds <= {int, date, datetime}:
            with suppress(TypeError):  # some have an offset, and some have none
                if self._is_past(self._parse(as_text(highest := max(given)))):
                    return [highest]
        return given

    def _parse(self, text: str | None) -> Position | None:
        with suppress(ValueError, OverflowError, OSError):
            if text and self._kind == "integer":
                return int(text)
            if text and self._counted_in and text.replace(".", "", 1).isdecimal():
                return datetime.fromtimestamp(float(text) / PER_SECOND[self._counted_in], UTC)
            if text and (moment := datetime.fromisoformat(text)).year > 100:
                return self._as_position(moment)
        return None

    def _as_position(self, moment: datetime) -> Position:
        if self._kind == "date":
            return moment.date()
        return moment.astimezone(UTC) if moment.tzinfo else moment

    def _rank(self, position: Position) -> float:
        if isinstance(position, int):
            return position
        moment = position if isinstance(position, datetime) else datetime.fromisoformat(position.isoformat())
        return (moment if moment.tzinfo else moment.replace(tzinfo=self._zone)).timestamp()
