"""What each release made of each delivery that it read, and what is known of the files in the inbox."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from headwater.engines.interface import in_batches, placeholders
from headwater.ledger.deliveries import Load, Place
from headwater.ledger.records.delivery_log import NOTED_BY_A_LOAD, path_key
from headwater.ledger.records.releases import OF_RELEASE, Release
from headwater.ledger.statements import Records
from headwater.privacy.marks import Marks
from headwater.privacy.messages import Message


class Loads(Records):
    def between(self, unit: str, first_release: int, last_release: int) -> dict[int, Load]:
        """Returns them by delivery, each as the newest of these releases that read it found it."""
        sql = (
            f"select delivery, valid_count, invalid_count, error, is_doubted, {', '.join(NOTED_BY_A_LOAD)} "
            "from ledger.loads where unit = ? and release between ? and ? order by release, delivery"
        )
        return {row[0]: Load(*row) for row in self._sql.rows(sql, unit, first_release, last_release)}

    def paths_with_rows(self, unit: str, *, after: int, through: int) -> dict[int, str]:
        """Returns the path of each delivery that had valid rows in these releases, by its number."""
        sql = (
            "select distinct d.delivery, d.path from ledger.loads as l "
            "join ledger.deliveries as d on d.unit = l.unit and d.delivery = l.delivery "
            "where l.unit = ? and l.release > ? and l.release <= ? and l.valid_count > 0"
        )
        return dict(self._sql.rows(sql, unit, after, through))

    def record(self, release: Release, found: list[Load]) -> None:
        self._sql.delete("loads", OF_RELEASE, release.unit, release.release)
        self._sql.insert("loads", *({"unit": release.unit, "release": release.release, **vars(each)} for each in found))

    def commit(self, release: Release) -> None:
        """Gives each delivery that the release has read the outcome of that."""
        own, place = f"from ledger.loads where {OF_RELEASE}", (release.unit, release.release)
        first = self._sql.value(f"select min(delivery) {own}", *place)
        state = "case when is_doubted = ? then 'doubted' when error is not null then 'refused' else 'loaded' end"
        copied = ("valid_count", "invalid_count", "error", *NOTED_BY_A_LOAD)
        read = f"select delivery as n, {state} as s, {', '.join(f'{name} as new_{name}' for name in copied)} {own}"
        sql = (
            f"update ledger.deliveries set state = r.s, {', '.join(f'{name} = r.new_{name}' for name in copied)} "
            f"from ({read}) as r where unit = ? and delivery >= ? and delivery = r.n"
        )
        self._sql.write("deliveries", sql, True, *place, release.unit, first or 0)

    def mask_errors(self, unit: str, marks: Marks) -> None:
        """The view `metrics.loads` cannot mask an error as it shows it, so the text that it reads is rewritten."""
        sql = "select release, delivery, error, error_parts from ledger.loads where unit = ? and error is not null"
        for release, delivery, error, parts in self._sql.rows(sql, unit):
            if (shown := Load(delivery, error=error, error_parts=parts).message.shown(marks)) != error:
                self._sql.update("loads", {"error": shown}, f"{OF_RELEASE} and delivery = ?", unit, release, delivery)

    def rewrite_errors(self, unit: str, rewrite: Callable[[Message], Message]) -> None:
        for table in ("loads", "deliveries"):
            sql = (
                f"select distinct delivery, error, error_parts from ledger.{table} where unit = ? and error is not null"
            )
            for delivery, error, parts in self._sql.rows(sql, unit):
                message = rewrite(Load(delivery, error=error, error_parts=parts).message)
                changes = {"error": str(message), "error_parts": message.encoded()}
                self._sql.update(table, changes, "unit = ? and delivery = ? and error = ?", unit, delivery, error)


class Note(NamedTuple):
    """What the last look at a file found. It holds for as long as the file has that stamp."""

    stamp: str | None
    checksum: str | None
    settled_in: int | None
    """The revision of the source's withdrawals under which the file needs nothing more."""


class InboxNotes(Records):
    def read(self, unit: str) -> dict[Place, Note]:
        sql = "select table_name, path, stamp, checksum, settled_in from ledger.inbox where unit = ?"
        return {row[:2]: Note._make(row[2:]) for row in self._sql.rows(sql, unit)}

    def write(self, unit: str, changes: Mapping[Place, Note | None]) -> None:
        for some in in_batches(map(path_key, changes)):
            self._sql.delete("inbox", f"unit = ? and path_key in ({placeholders(some)})", unit, *some)
        rows = (
            {"unit": unit, "path_key": path_key(place), "table_name": place[0], "path": place[1], **note._asdict()}
            for place, note in changes.items()
            if note
        )
        self._sql.insert("inbox", *rows)
