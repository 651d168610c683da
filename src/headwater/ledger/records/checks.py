"""What each check of each table found in each release."""

from collections.abc import Sequence

from headwater.ledger.records.releases import OF_RELEASE, Release
from headwater.ledger.statements import Records

Outcomes = list[tuple[str, str]]
"""Each check's name, and whether it passed, warned, was accepted, was doubted or failed."""


class Checks(Records):
    def record(self, release: Release, table: str, outcomes: Sequence[tuple[str, str]], *, replaces: bool) -> None:
        place = {"unit": release.unit, "release": release.release, "table_name": table}
        if replaces:
            self._sql.delete("checks", f"{OF_RELEASE} and table_name = ?", *place.values())
        rows = (
            {**place, "check_name": name, "outcome": outcome, "check_number": number}
            for number, (name, outcome) in enumerate(outcomes, 1)
        )
        self._sql.insert("checks", *rows)

    def of_release(self, release: Release, table: str | None = None) -> Outcomes:
        sql = f"select table_name, check_name, outcome from ledger.checks where {OF_RELEASE} order by check_number"
        rows = self._sql.recall(["checks"], sql, release.unit, release.release)
        return [(check, outcome) for name, check, outcome in rows if table in (None, name)]

    def of_builds(self, unit: str, table: str, fingerprint: str, since: int) -> Outcomes:
        """Returns those of the table's builds, from that release on, that had exactly this code and these inputs."""
        sql = (
            "select c.check_name, c.outcome from ledger.checks as c inner join ledger.tables as t "
            "on c.unit = t.unit and c.release = t.release and c.table_name = t.table_name "
            "where c.unit = ? and c.release >= ? and c.table_name = ? and t.fingerprint = ?"
        )
        return self._sql.rows(sql, unit, since, table, fingerprint)
