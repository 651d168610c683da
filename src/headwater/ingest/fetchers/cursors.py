"""How far a sql or http table has been fetched."""

import json
import math
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from headwater.ingest.fetchers.job import Job, as_text
from headwater.project.spec import digest

Position = int | date | datetime


class Progress:
    """Says where to start, and watches the rows go by to learn where the next fetch should."""

    def __init__(self, job: Job, name: str) -> None:
        source, table = job.source, job.source.tables[name]
        assert table.cursor is not None
        self.cursor = table.cursor
        self.spellings = [table.cursor.column, *table.columns[table.cursor.column].aliases]
        self._kind = table.columns[table.cursor.column].type
        self._zone = ZoneInfo(source.timezone)
        # A position means nothing to another query, and stored rows lack a column that was added since.
        asked = (source.connection, source.url, table.table, table.query, table.path, table.parameters)
        self._of = digest(asked, table.cursor.column, self._kind, sorted(table.columns))
        stored = json.loads(job.history.cursor(name) or "{}")
        self._position = self._parse(stored["position"]) if stored.get("of") == self._of else None

    @property
    def start(self) -> Position | None:
        """Rows at this position are fetched too, since more of them may have come."""
        overlap, position = self.cursor.overlap_for(self._kind), self._position
        if isinstance(position, date) and isinstance(overlap, timedelta):
            return position - overlap
        return position - overlap if isinstance(position, int) and isinstance(overlap, int) else None

    def see(self, values: Iterable[object]) -> None:
        """One row dated 2099 must not hide every row until then, so a time in the future is passed over."""
        limit = math.inf if self._kind == "integer" else time.time()
        seen = [self._position, *map(self._parse, set(map(as_text, values)))]
        past = (each for each in seen if each is not None and self._rank(each) <= limit)
        self._position = max(past, key=self._rank, default=None)

    def column_in(self, names: Sequence[str]) -> str | None:
        from headwater.ingest.reading.headers import plain

        return next((name for each in self.spellings for name in names if plain(name) == plain(each)), None)

    def saved(self) -> str | None:
        return None if self._position is None else json.dumps({"position": str(self._position), "of": self._of})

    def _parse(self, text: str | None) -> Position | None:
        with suppress(ValueError):
            if text and self._kind == "integer":
                return int(text)
            if text and (moment := datetime.fromisoformat(text)).year > 100:
                return moment.date() if self._kind == "date" else moment.astimezone(UTC) if moment.tzinfo else moment
        return None

    def _rank(self, position: Position) -> float:
        if isinstance(position, int):
            return position
        moment = position if isinstance(position, datetime) else datetime.fromisoformat(position.isoformat())
        return (moment if moment.tzinfo else moment.replace(tzinfo=self._zone)).timestamp()
