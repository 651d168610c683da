"""The ledger's copy of a source's log. It grows for ever, so a run asks for the entries that it needs, by key."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime, timedelta

from headwater.engines.interface import in_batches, placeholders, quote_all
from headwater.ledger.deliveries import LOADED_KINDS, Delivery, History, Load, Place, as_runs
from headwater.ledger.statements import LedgerStatements
from headwater.project.spec import digest

_COLUMNS = quote_all(each.name for each in fields(Delivery))
NOTED_BY_A_LOAD = ("time_offsets", "declared", "truncated_at", "error_parts")
_NOTES = ", ".join(NOTED_BY_A_LOAD)
_IS_REFUSED = "state in ('refused', 'doubted')"
_ALL_DAYS = 36500


@dataclass(frozen=True)
class DeliveryLog:
    _sql: LedgerStatements
    unit: str
    withdrawn: frozenset[int]

    def last_number(self) -> int:
        return max((each.delivery for each in self._tail().received), default=0)

    def append(self, deliveries: Sequence[Delivery]) -> None:
        self._sql.insert("deliveries", *(as_row(self.unit, each, None) for each in deliveries))

    def rewrite(self, deliveries: Sequence[Delivery], loads: Mapping[int, Load]) -> None:
        for some in in_batches(each.delivery for each in deliveries):
            self._sql.delete("deliveries", f"unit = ? and delivery in ({placeholders(some)})", self.unit, *some)
        rows = [as_row(self.unit, each, loads.get(each.delivery)) for each in deliveries]
        self._sql.insert("deliveries", *rows)

    def entry(self, number: int) -> Delivery:
        last = [each for each in self._tail().received if each.delivery == number]
        return (last or self._numbered([number]).received)[0]

    def history(self, since: int = 1, table: str | None = None) -> History:
        if table is None:
            return self._history([("delivery >= ?", [since])])
        return self._history([("delivery >= ? and table_name = ?", [since, table])])

    def waiting(self) -> list[Delivery]:
        """Returns the deliveries that no committed release has read."""
        tail = self._tail()
        return [each for each in tail.deliveries if each.delivery not in tail.loads]

    def _tail(self) -> History:
        """Returns the last entry, and those that wait. Every run asks for both."""
        last = "select max(delivery) from ledger.deliveries where unit = ?"
        return self._history([(f"(state = 'waiting' or delivery = ({last}))", [self.unit])])

    def newest_at(self, places: Collection[Place]) -> History:
        return self._numbered(self._newest_numbers_at(places))

    def around_contents(self, places: Collection[Place], contents: Collection[tuple[str, str]]) -> History:
        """Returns the deliveries with these tables and checksums, and the newest at their places and the given ones."""
        keys = in_batches(digest(*each) for each in contents)
        alike = self._history((f"content_key in ({placeholders(some)})", some) for some in keys).received
        newest = self._newest_numbers_at({*places, *(each.place for each in alike)})
        return self._numbered({*newest, *(each.delivery for each in alike)})

    def with_bytes(self, checksum: str | None) -> list[Delivery]:
        return self._history([("checksum = ?", [checksum])]).received

    def refusals(self) -> list[tuple[Delivery, Load]]:
        """Returns those that nothing has replaced at their place, each with the path that its file has now."""
        sql = f"select max(delivery) from ledger.deliveries where unit = ? and {_IS_REFUSED} and {self._stands}"
        refused = self._numbered([number for (number,) in self._sql.rows(f"{sql} group by path_key", self.unit)])
        if not refused.received:
            return []
        renames = self._history([("state = 'noted' and delivery > ?", [refused.received[0].delivery])]).received
        last_renames = {each.origin: each for each in renames if each.kind == "renamed"}
        now = [(each, last_renames.get(each.delivery, each)) for each in refused.received]
        newest = self._numbered(self._newest_numbers_at((last.place for _, last in now), self._stands)).current
        return [
            (replace(each, path=last.path), refused.load_of(each))
            for each, last in now
            if newest.get(last.place, last).delivery <= last.delivery
        ]

    def first_of_last_days(self, moment: datetime, days: int | None) -> int:
        """All that came after it counts as of those days too, whatever its time. None is all days."""
        start = moment - timedelta(days=min(days or _ALL_DAYS, _ALL_DAYS))
        return self._number("min", "received_at >= ?", start) or self.last_number() + 1

    def last_good(self, table: str | None = None) -> Delivery | None:
        """A difference counts for all the rows of its fetch."""
        has_rows = "(valid_count > 0 or (row_count > invalid_count and state = 'loaded'))"
        return self._last(f"{has_rows} and table_name = ?", table) if table else self._last(has_rows)

    def last_good_at(self, place: Place) -> Delivery | None:
        return self._last("path_key = ? and valid_count > 0", path_key(place))

    def offsets(self, table: str) -> dict[str, bool]:
        """Returns, for each of the table's columns of times, whether those that were last loaded had an offset."""
        last = self._number("max", f"table_name = ? and time_offsets is not null and {self._stands}", table)
        return self._numbered([last]).loads[last].has_offset if last else {}

    def truncations(self, table: str) -> list[str]:
        """Returns the positions at which the loaded deliveries have emptied a table of the source."""
        found = self._history([(f"table_name = ? and truncated_at is not null and {self._stands}", [table])])
        return [position for each in found.loads.values() for position in json.loads(each.truncated_at or "[]")]

    def last_declared(self, table: str) -> Load | None:
        """Returns the last load that has noted how the table was declared."""
        last = self._number(
            "max", f"table_name = ? and state = 'loaded' and declared is not null and {self._stands}", table
        )
        return self._numbered([last]).loads[last] if last else None

    def acknowledged_through(self, table: str) -> int:
        """Returns the last delivery of which someone has accepted that its updates were rejected."""
        return max((each.origin or 0 for each in self._acknowledgements() if each.table_name == table), default=0)

    def has_acknowledged(self, number: int | None) -> bool:
        return any(each.origin == number for each in self._acknowledgements())

    def _acknowledgements(self) -> list[Delivery]:
        found = self._history([("state = 'noted' and kind = 'acknowledged'", [])])
        return [each for each in found.received if each.delivery not in self.withdrawn]

    def last_of(self, table: str) -> tuple[Delivery, Load] | None:
        found = self._numbered([self._number("max", f"table_name = ? and {self._stands}", table) or 0])
        return next(((each, found.load_of(each)) for each in found.received), None)

    def cursor(self, table: str) -> str | None:
        """A refused delivery does not move it, so that its rows are asked for again."""
        last = self._last(f"table_name = ? and source_cursor is not null and not {_IS_REFUSED}", table)
        return last.source_cursor if last else None

    def shared_cursor(self) -> str | None:
        """Returns the cursor of the last fetch that had no table refused.

        None if the last one gave none, or was cut short.

        Only a fetch's last delivery has the cursor.
        """
        end = self._last("1 = 1")
        while end and end.source_cursor:
            before = self._last("source_cursor is not null and delivery < ?", end.delivery)
            span = (before.delivery if before else 0, end.delivery)
            if not self._last(f"{_IS_REFUSED} and delivery > ? and delivery <= ?", *span):
                return end.source_cursor
            end = before
        return None

    def every_cursor(self) -> set[str]:
        sql = "select distinct source_cursor from ledger.deliveries where unit = ? and source_cursor is not null"
        return {cursor for (cursor,) in self._sql.rows(sql, self.unit)}

    @property
    def _stands(self) -> str:
        """Returns the condition for a delivery that bronze is made of."""
        runs = (f"delivery not between {first} and {last}" for first, last in as_runs(self.withdrawn))
        return " and ".join(["state <> 'noted'", *runs])

    def _number(self, function: str, condition: str, *values: object) -> int | None:
        sql = f"select {function}(delivery) from ledger.deliveries where unit = ? and {condition}"
        number: int | None = self._sql.rows(sql, self.unit, *values)[0][0]
        return number

    def _last(self, condition: str, *values: object) -> Delivery | None:
        last = f"select max(delivery) from ledger.deliveries where unit = ? and {condition} and {self._stands}"
        return next(iter(self._history([(f"delivery = ({last})", [self.unit, *values])]).received), None)

    def _newest_numbers_at(self, places: Iterable[Place], condition: str = "1 = 1") -> set[int]:
        found: set[int] = set()
        for some in in_batches(map(path_key, places)):
            these = f"unit = ? and path_key in ({placeholders(some)}) and {condition}"
            sql = f"select max(delivery) from ledger.deliveries where {these} group by path_key"
            found.update(number for (number,) in self._sql.rows(sql, self.unit, *some))
        return found

    def _numbered(self, numbers: Iterable[int]) -> History:
        return self._history((f"delivery in ({placeholders(some)})", some) for some in in_batches(numbers))

    def _history(self, conditions: Iterable[tuple[str, Sequence[object]]]) -> History:
        received, loads = [], {}
        sql = f"select state, valid_count, invalid_count, error, {_NOTES}, {_COLUMNS} from ledger.deliveries"
        for condition, values in conditions:
            rows = self._sql.recall(["deliveries"], f"{sql} where unit = ? and {condition}", self.unit, *values)
            for state, valid, invalid, error, *rest in rows:
                notes, own = rest[: len(NOTED_BY_A_LOAD)], rest[len(NOTED_BY_A_LOAD) :]
                received.append(delivery := Delivery(*own))
                if valid is not None:
                    loads[delivery.delivery] = Load(
                        delivery.delivery, valid, invalid, error, state == "doubted", *notes
                    )
        return History(sorted(received, key=lambda each: each.delivery), loads, self.withdrawn)


def path_key(place: Place) -> str:
    """A path can be too long for an index."""
    return digest(*place)


def as_row(unit: str, delivery: Delivery, load: Load | None) -> dict[str, object]:
    return {
        "unit": unit,
        **vars(delivery),
        "path_key": path_key(delivery.place),
        "content_key": digest(delivery.table_name, delivery.file_checksum) if delivery.file_checksum else None,
        "state": _state(delivery, load),
        **{name: getattr(load, name, None) for name in ("valid_count", "invalid_count", "error", *NOTED_BY_A_LOAD)},
    }


def _state(delivery: Delivery, load: Load | None) -> str:
    if delivery.kind not in LOADED_KINDS:
        return "noted"
    if load is None:
        return "waiting"
    if load.is_doubted:
        return "doubted"
    return "refused" if load.error else "loaded"
