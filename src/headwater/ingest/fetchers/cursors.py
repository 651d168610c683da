"""How far a sql or http table has been fetched."""

import json
import logging
import math
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from headwater.ingest.fetchers.fetch import Fetch
from headwater.ingest.reading import headers
from headwater.ingest.records import as_text
from headwater.project.columns import PER_SECOND
from headwater.project.spec import digest

Position = int | date | datetime
_LONGEST_CLOCK_CHANGE = timedelta(hours=2)

log = logging.getLogger(__name__)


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
        asked = (source.connection, source.url, table.table, table.query, table.path, table.parameters)
        asked += (table.body,) if table.body else ()  # type: ignore[assignment]
        self._of = digest(asked, table.cursor.column, self._kind, sorted(table.columns))
        with fetch.reader.log() as delivered:
            stored = json.loads(delivered.cursor(name) or "{}")
        self._position = self._parse(stored["position"]) if stored.get("of") == self._of else None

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
        return position - overlap if isinstance(position, int) and isinstance(overlap, int) else None

    @property
    def end(self) -> Position | None:
        """Of a backfill. Rows at this position are left out."""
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
        limit = math.inf if self._kind == "integer" else time.time()
        texts = set(filter(None, map(as_text, values)))
        seen = [self._position, *map(self._parse, texts)]
        if texts and all(each is None for each in seen):
            hint = "If they count from 1970, set the column's epoch."
            log.warning("The cursor cannot move, since values like '%s' are not in ISO form. %s", min(texts)[:40], hint)
        past = (each for each in seen if each is not None and self._rank(each) <= limit)
        self._position = max(past, key=self._rank, default=None)

    def column_in(self, names: Sequence[str]) -> str | None:
        return headers.spelling_of(self._table, self.cursor.column, names)

    def saved(self) -> str | None:
        """A backfill leaves the cursor where it is."""
        return (
            None
            if self._position is None or self._backfill
            else json.dumps({"position": str(self._position), "of": self._of})
        )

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
